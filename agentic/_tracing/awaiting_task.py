"""Keeps a `with` block of ours in force when a sync generator yields inside it on one of AnyIO's threads.

Starlette and FastAPI run each step of a streamed body, and of a dependency, as a job with a new copy of the request's
context. What a block sets in one copy is gone in the next. So it is also set in the task that awaits the job.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextvars import Context as Variables
from typing import Any

from opentelemetry import context
from opentelemetry.context import Context

from agentic_exporters.support.guard import Guard

_TRACER_FRAME = True
_ANYIO = "anyio._backends._asyncio"
_carrying = Guard("keep a block open between the steps of a generator")


def carry(outer: Context, inner: Context) -> Callable[[], None] | None:
    """Note that `inner` has replaced `outer` here. If the awaiting task gets it too, return what takes it back."""
    if _ANYIO not in sys.modules:
        return None
    with _carrying:
        job = _job_of_generator()
        if job is not None:
            return _AwaitingTask(job, outer, inner).take_back
    return None


def _job_of_generator() -> Any:
    """Return the future of the AnyIO job that is running, if it runs a generator of the application's."""
    is_in_generator = False
    frame = inspect.currentframe()
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if frame.f_code.co_flags & inspect.CO_COROUTINE:  # this is an event loop's thread
            return None
        if module == _ANYIO:
            return frame.f_locals.get("future") if is_in_generator else None
        if frame.f_code.co_flags & inspect.CO_GENERATOR and not module.startswith("agentic."):
            is_in_generator = True
        frame = frame.f_back
    return None


class _AwaitingTask:
    """The task that awaits a job. Its context is changed on its own loop, ahead of the job's result."""

    def __init__(self, job: Any, outer: Context, inner: Context) -> None:
        self._loop = job.get_loop()
        self._outer = outer
        self._inner = inner
        self._variables: list[Variables] = []
        self._loop.call_soon_threadsafe(self._give, job)

    def take_back(self) -> None:
        with _carrying:
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._replace, self._inner, self._outer)

    def _give(self, job: Any) -> None:
        with _carrying:
            self._variables = list(_variables_of_waiters(job))
        self._replace(self._outer, self._inner)

    def _replace(self, old: Context, new: Context) -> None:
        with _carrying:
            for variables in self._variables:
                if variables.run(context.get_current) is old:
                    variables.run(context.attach, new)


def _variables_of_waiters(future: Any) -> Iterator[Variables]:
    """Yield the context variables of each task that waits for a future, itself or through `asyncio.wait`."""
    import asyncio

    for callback, variables in future._callbacks or ():  # noqa: SLF001
        if isinstance(getattr(callback, "__self__", None), asyncio.Task):
            yield variables
        elif getattr(callback, "__module__", "") == "asyncio.tasks":
            yield from _variables_of_waiters(inspect.getclosurevars(callback).nonlocals["waiter"])
