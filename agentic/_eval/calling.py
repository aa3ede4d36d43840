"""Calls the user's functions to their end, whether they are plain, async or generators."""

import asyncio
import collections
import concurrent.futures
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from opentelemetry.context import Context

from agentic._tracing.current import attached

_TRACER_FRAME = True
_PATIENCE = 5.0  # seconds for which cancelled tasks may clean up


class Caller:
    """Runs all async code on one event loop, as a server does, so that it may share clients and locks."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="agentic-eval-loop", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with attached(Context()):
            self._loop.run_forever()

    def call(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        """Return a function's result. A generator is read to its end, and gives None."""
        result = function(*args, **kwargs)
        if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
            result = self._wait(result)
        if isinstance(result, Iterator):
            collections.deque(result, maxlen=0)
            return None
        return result

    def _wait(self, work: Awaitable[object] | AsyncIterator[object]) -> object:
        future = asyncio.run_coroutine_threadsafe(_outcome(work), self._loop)  # its task has this thread's context
        try:
            result, error = future.result()
        finally:
            future.cancel()
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """Cancel the tasks that are left, and end the loop."""
        cancelling = asyncio.run_coroutine_threadsafe(_cancel_others(), self._loop)
        concurrent.futures.wait([cancelling], _PATIENCE)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(_PATIENCE)
        if not self._thread.is_alive():
            self._loop.close()


async def _outcome(work: object) -> tuple[object, BaseException | None]:
    """Return the result of async work, or its error. A `SystemExit` that left the task would end the loop."""
    try:
        while inspect.isawaitable(work):
            work = await work
        if not isinstance(work, AsyncIterator):
            return work, None
        async for _ in work:
            pass
    except BaseException as error:
        return None, error
    return None, None


async def _cancel_others() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
    await asyncio.get_running_loop().shutdown_asyncgens()
