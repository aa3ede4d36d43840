"""Makes a call that returns a Starlette streaming response last until the body ends.

The response stays the same object. Its `body_iterator` becomes a proxy, as a returned generator does.
"""

import sys
import types
import weakref
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import Any

from agentic._tracing.call import Call
from agentic._wrapping.proxies import AsyncGenerator, AsyncIterator, drop_finalizer
from agentic_exporters.support.guard import Guard

_TRACER_FRAME = True
_following = Guard("follow a streaming response")


def follow_body(result: Any, call: Call) -> bool:
    """If the result is a streaming response, leave it to its body to end the call, and return True."""
    responses = sys.modules.get("starlette.responses")
    if responses is None:
        return False
    with _following:
        if not issubclass(type(result), getattr(responses, "Response", ())):  # the module may be half imported
            return False
        # A streaming response is known by this attribute, since sse-starlette's is no `StreamingResponse`.
        body = vars(result).get("body_iterator")
        if not isinstance(body, AsyncIterable):
            return False
        call.has_returned_response()
        proxy_class = AsyncGenerator if isinstance(body, types.AsyncGeneratorType) else AsyncIterator
        result.body_iterator = proxy_class(body, call)
        if issubclass(type(result), responses.StreamingResponse):
            result.stream_response = _StreamResponseWrapper(result, call)
        return True
    return False


class _StreamResponseWrapper:
    """Replaces a response's `stream_response`, to end the call when sending stops.

    When a client leaves, Starlette drops the body without closing it.

    It holds the response, its body and the call weakly, so that a response which is never sent is freed at once.
    """

    def __init__(self, response: Any, call: Call) -> None:
        self._response = weakref.ref(response)
        self._body = weakref.ref(response.body_iterator)
        self._call = weakref.ref(call)
        self._previous: Callable[..., Awaitable[None]] | None = vars(response).get("stream_response")

    async def __call__(self, *args: Any, **kwargs: Any) -> None:
        response: Any = self._response()
        stream = self._previous or types.MethodType(type(response).stream_response, response)
        try:
            await stream(*args, **kwargs)
        finally:
            call = self._call()
            if call is not None:
                call.end(None, GeneratorExit())  # as cancelled, unless the body has ended it already
            body = self._body()
            if body is not None:
                drop_finalizer(body)
