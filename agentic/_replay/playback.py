"""Acts out one recorded model call."""

import sys
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from agentic._tree.llm_call import LLMCall
from agentic._tree.usage import Reply

_GRACE = 5.0


class ReplayError(AssertionError):
    """A live run has left the saved one. The message has the node's path and the difference."""


class Playback:
    """One recorded model call, as the four methods of a `Source`."""

    def __init__(self, call: LLMCall, fail: Callable[[str], ReplayError]) -> None:
        self._recorded, self._fail = call, fail

    def call(self, *args: Any, **kwargs: Any) -> Reply:
        call = self._recorded
        if call.status == "running":
            raise self._fail("the saved run stops during this call")
        if call.status != "success":
            raise _rebuild(call)
        return Reply(call.reply or "", call.usage, call.response_model, call.finish_reason, call.response_id)

    async def async_call(self, *args: Any, **kwargs: Any) -> Reply:
        import asyncio

        call = self._recorded
        if call.status == "cancelled" and call.error_type.endswith("CancelledError"):
            # Whatever cancelled it then, a timeout for one, will do so again.
            await asyncio.sleep(call.end_time - call.start_time + _GRACE)
            raise self._fail("the recorded call was cancelled, and this one was not")
        await asyncio.sleep(0)
        return self.call()

    def _pieces(self) -> Generator[str | Reply, None, None]:
        call, at = self._recorded, 0
        text = call.reply or ""
        yield Reply("", call.usage, call.response_model, call.finish_reason, call.response_id)
        for size in (call.chunk_sizes or [])[:-1]:
            yield text[at : (at := at + size)]
        yield text[at:]
        if call.finish_reason == "abandoned":
            raise self._fail("the recorded stream was abandoned here, so it has no more")

    def stream(self, *args: Any, **kwargs: Any) -> Generator[str | Reply, None, None]:
        yield from self._pieces()
        self.call()

    async def async_stream(self, *args: Any, **kwargs: Any) -> AsyncGenerator[str | Reply, None]:
        for piece in self._pieces():
            yield piece
        await self.async_call()


def _rebuild(call: LLMCall) -> BaseException:
    """The recorded exception. Its class is looked for among loaded modules: a file never causes an import."""
    parts = call.error_type.split(".") if "." in call.error_type else ["builtins", call.error_type]
    for split in range(len(parts) - 1, 0, -1):
        found: Any = sys.modules.get(".".join(parts[:split]))
        for part in parts[split:]:
            found = getattr(found, "__dict__", {}).get(part)
        if isinstance(found, type) and issubclass(found, BaseException):
            with suppress(Exception):
                return _instance(found, call)
    return _instance(type(parts[-1] or "Error", (Exception,), {"__module__": ".".join(parts[:-1])}), call)


def _instance(kind: type[BaseException], call: LLMCall) -> BaseException:
    """Made without `__init__`, whose arguments are unknown."""
    if kind.__str__ is not BaseException.__str__ and kind.__str__ is not OSError.__str__:
        members = {"__str__": BaseException.__str__, "__module__": kind.__module__, "__qualname__": kind.__qualname__}
        kind = type(kind.__name__, (kind,), members)
    error = kind.__new__(kind)
    error.args = () if call.error == kind.__name__ else (call.error,)
    vars(error)["message"] = call.error
    if call.http_status is not None:
        response = SimpleNamespace(status_code=call.http_status, headers={}, text="")
        vars(error).update(status_code=call.http_status, response=response, body=None, code=None, request_id=None)
    return error
