"""The integrations for `httpx` and `httpx2`. The two have one interface, so each hook is given the module to use.

The hooks are on the step below `Client.send`. OpenAI's SDK retries differently if `send` itself is wrapped.
Any step further down would miss a custom transport, or the replies of a library such as vcrpy.
"""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from types import ModuleType
from typing import TYPE_CHECKING, Any

from agentic._formats.recognize import Outgoing, lowercase_headers
from agentic._integrations import sending
from agentic._integrations.base import Integration
from agentic._integrations.exchange import Exchange, may_record
from agentic._integrations.intercepting import check_sdk_request, watched
from agentic._integrations.patching import Patch
from agentic._runtime.intercept import Response, calling_sdk
from agentic._tracing.waiting import async_paced, paced
from agentic_exporters.support.interruptions import suppress

if TYPE_CHECKING:
    from httpx import Request as HttpxRequest
    from httpx import Response as HttpxResponse

_TRACER_FRAME = True
# While a client with response hooks sends a model call: a list for the response that the hooks are given.
_hooked: ContextVar[list[HttpxResponse] | None] = ContextVar("agentic.hooked_response", default=None)


def send(
    httpx: ModuleType,
    client: object,
    original: Callable[..., HttpxResponse],
    request: HttpxRequest,
    *args: object,
    **kwargs: object,
) -> HttpxResponse:
    """Send a request of a `Client`. A model call is recorded, and a replay or a recovery may answer it."""
    with sending.Attempt() as attempt:
        exchange = _begin(attempt, httpx, client, request)
        if exchange is None:
            with _watched(httpx, client, request):
                return original(request, *args, **kwargs)
        with _keeping_hooked_response(client) as hooked:
            return sending.send(
                exchange,
                send_live=functools.partial(original, request, *args, **kwargs),
                make_response=functools.partial(_replayed, httpx, client, request),
                listen=functools.partial(_listen, httpx),
                rejected=hooked,
            )


async def async_send(
    httpx: ModuleType,
    client: object,
    original: Callable[..., Awaitable[HttpxResponse]],
    request: HttpxRequest,
    *args: object,
    **kwargs: object,
) -> HttpxResponse:
    """Send a request of an `AsyncClient`, as `send` does for the sync client."""
    with sending.Attempt() as attempt:
        exchange = _begin(attempt, httpx, client, request)
        if exchange is None:
            with _watched(httpx, client, request):
                return await original(request, *args, **kwargs)
        with _keeping_hooked_response(client) as hooked:
            return await sending.async_send(
                exchange,
                send_live=functools.partial(original, request, *args, **kwargs),
                make_response=functools.partial(_async_replayed, httpx, client, request),
                listen=functools.partial(_listen, httpx),
                rejected=hooked,
            )


def send_once(
    httpx: ModuleType, client: object, original: Callable[..., HttpxResponse], request: HttpxRequest
) -> HttpxResponse:
    """Replace the step just below a `Client`'s hooks, to keep the response in case a hook raises."""
    _keep_for_hooks(request, None)
    response = original(request)
    _keep_for_hooks(request, response)
    return response


async def async_send_once(
    httpx: ModuleType, client: object, original: Callable[..., Awaitable[HttpxResponse]], request: HttpxRequest
) -> HttpxResponse:
    """Do as `send_once` does, for an `AsyncClient`."""
    _keep_for_hooks(request, None)
    response = await original(request)
    _keep_for_hooks(request, response)
    return response


def _response_hooks(client: Any) -> list[Callable[[HttpxResponse], Any]]:
    return list(client.event_hooks["response"])


@contextmanager
def _keeping_hooked_response(client: object) -> Iterator[list[HttpxResponse]]:
    """Yield a list that will hold the response which the client's hooks are given, if it has any."""
    hooked: list[HttpxResponse] = []
    if not _response_hooks(client):
        yield hooked
        return
    token = _hooked.set(hooked)
    try:
        yield hooked
    finally:
        _hooked.reset(token)


def _keep_for_hooks(request: HttpxRequest, response: HttpxResponse | None) -> None:
    """Keep a model call's latest response, or forget it when the request is sent again. A redirect is no answer."""
    hooked = _hooked.get()
    if hooked is None or not may_record(request.method, request.url):
        return
    hooked.clear()
    if response is not None and not response.is_redirect:
        hooked.append(response)


def _replayed(httpx: ModuleType, client: object, request: HttpxRequest, recorded: Response) -> HttpxResponse:
    """Return a response from a saved run, after the client's response hooks have seen it."""
    response = _response(httpx, request, recorded, _RecordedBody(recorded))
    _keep_for_hooks(request, response)
    try:
        for hook in _response_hooks(client):
            hook(response)
    except BaseException:
        response.close()
        raise
    return response


async def _async_replayed(
    httpx: ModuleType, client: object, request: HttpxRequest, recorded: Response
) -> HttpxResponse:
    """Do as `_replayed` does, for an `AsyncClient`."""
    response = _response(httpx, request, recorded, _AsyncRecordedBody(recorded))
    _keep_for_hooks(request, response)
    try:
        for hook in _response_hooks(client):
            await hook(response)
    except BaseException:
        await response.aclose()
        raise
    return response


def _begin(attempt: sending.Attempt, httpx: ModuleType, client: object, request: HttpxRequest) -> Exchange | None:
    """Begin to record a request if it is a model call. Return None for any other."""
    if not may_record(request.method, request.url):
        return None
    if _is_in_process(client) and not calling_sdk():
        return None
    return attempt.begin(lambda: _outgoing(httpx, request))


def _is_in_process(client: object) -> bool:
    """Whether a client hands its requests to an ASGI or WSGI app in this process, which may be the agent itself."""
    return hasattr(getattr(client, "_transport", None), "app")


def _outgoing(httpx: ModuleType, request: HttpxRequest) -> Outgoing:
    return Outgoing(request.method, str(request.url), lowercase_headers(request.headers.raw), _body(httpx, request))


def _body(httpx: ModuleType, request: HttpxRequest) -> bytes:
    """Return a request's body, or no bytes if the body is a stream: reading that would use it up."""
    return b"".join(request.stream) if isinstance(request.stream, httpx.ByteStream) else b""


def _watched(httpx: ModuleType, client: object, request: HttpxRequest) -> AbstractContextManager[None]:
    """Return the context manager in which to send a request that isn't recorded."""
    check_sdk_request(lambda: _outgoing(httpx, request))
    return watched(lambda: None if _is_in_process(client) else _outgoing(httpx, request))


def _response(httpx: ModuleType, request: HttpxRequest, recorded: Response, body: object) -> HttpxResponse:
    """Make the response to a request that is answered from a saved run."""
    response: HttpxResponse = httpx.Response(recorded.status, headers=recorded.headers, content=body, request=request)
    response.elapsed = timedelta()
    return response


def _listen(httpx: ModuleType, response: HttpxResponse, exchange: Exchange) -> None:
    """Pass a response's body to the exchange: now if it has been read, or else as the program reads it."""
    if hasattr(response, "_content"):
        exchange.received_whole(response.status_code, response.content)
        return
    coding = response.headers.get("content-encoding")
    exchange.responded(response.status_code, functools.partial(_decompress, httpx, coding) if coding else bytes)
    response.stream = _tap_class(httpx)(response.stream, exchange)


def _decompress(httpx: ModuleType, coding: str, raw: bytes) -> bytes:
    """Decompress as much as can be read. An SDK stops at a stream's last event, before the compression's own end."""
    pieces = []
    with suppress(httpx.DecodingError):
        for piece in httpx.Response(200, headers={"content-encoding": coding}, content=iter([raw])).iter_bytes():
            pieces.append(piece)
    return b"".join(pieces)


class _RecordedBody:
    """The body of a recorded response. As with a connection's, a second reading goes on where the first stopped."""

    def __init__(self, recorded: Response) -> None:
        self._chunks = recorded.chunks

    def __iter__(self) -> Iterator[bytes]:
        return paced(self._chunks)


class _AsyncRecordedBody:
    """The body of a recorded response, for an async client."""

    def __init__(self, recorded: Response) -> None:
        self._chunks = recorded.chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        return async_paced(self._chunks)


@functools.cache
def _tap_class(httpx: ModuleType) -> type:
    """Return a `_Tap` that subclasses this module's stream classes, as its responses check."""
    return type("Tap", (_Tap, httpx.SyncByteStream, httpx.AsyncByteStream), {})


@functools.cache
def _with_finalizer(tap_class: type) -> type:
    """Return the class of a `_Tap` whose exchange has yet to end. Dropping such a tap ends the exchange."""

    class Tap(tap_class):  # type: ignore[misc]
        def __del__(self) -> None:
            self.end_exchange()

    return Tap


class _Tap:
    """Wraps a response's stream. It passes each chunk to the exchange, and at once to the program."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange
        self._ended_class = type(self)
        self.__class__ = _with_finalizer(self._ended_class)  # type: ignore[arg-type]  # a class is hashable

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._exchange.received(chunk)
                yield chunk
        except BaseException as error:
            self.end_exchange(error)
            raise
        self.end_exchange(is_complete=True)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._exchange.received(chunk)
                yield chunk
        except BaseException as error:
            self.end_exchange(error)
            raise
        self.end_exchange(is_complete=True)

    def close(self) -> None:
        self.end_exchange()
        self._stream.close()

    async def aclose(self) -> None:
        self.end_exchange()
        await self._stream.aclose()

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def end_exchange(self, error: BaseException | None = None, is_complete: bool = False) -> None:
        """End the exchange, and drop the finalizer, in which Python would swallow a signal handler's exception."""
        self._exchange.end(error, is_complete)
        self.__class__ = self._ended_class


def _integration(module: str, tested_versions: tuple[str, ...]) -> Integration:
    patches = [
        Patch(module, "Client", "_send_handling_auth", send),
        Patch(module, "AsyncClient", "_send_handling_auth", async_send),
    ]
    below_hooks = [
        Patch(module, "Client", "_send_single_request", send_once),
        Patch(module, "AsyncClient", "_send_single_request", async_send_once),
    ]
    return Integration(
        module=module, tested_versions=tested_versions, patches={"record": patches + below_hooks, "watch": patches}
    )


HTTPX = _integration("httpx", tested_versions=("0.29",))
HTTPX2 = _integration("httpx2", tested_versions=("2.14", "2.18"))
