"""The integrations for `httpx` and `httpx2`, which record the SDKs' model calls and watch for other requests.

The two libraries have one interface, so each hook is given the module to use.
"""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager
from types import ModuleType
from typing import TYPE_CHECKING, Any

from opentelemetry.context import attach, get_current

from agentic._formats.recognize import Outgoing, lowercase_headers
from agentic._integrations.base import Integration
from agentic._integrations.exchange import Exchange, Sent, begin, is_from_sdk
from agentic._integrations.intercepting import check_sdk_request, interceptors, response_to, watched
from agentic._integrations.patching import Patch
from agentic._runtime.intercept import Response
from agentic._settings import configuration
from agentic._tracing.current import attached
from agentic._tracing.ending import EndingOnError
from agentic._tracing.model_call import recording
from agentic._tracing.scope import Scope
from agentic._tracing.waiting import async_paced, async_wait, paced, wait
from agentic_exporters.support.interruptions import suppress

if TYPE_CHECKING:
    from httpx import Request as HttpxRequest
    from httpx import Response as HttpxResponse

_TRACER_FRAME = True


def send(
    httpx: ModuleType,
    client: object,
    original: Callable[..., HttpxResponse],
    request: HttpxRequest,
    *args: object,
    **kwargs: object,
) -> HttpxResponse:
    """Replace `Client.send`. A model request is recorded, and a replay or a recovery may answer it."""
    outer = get_current()
    exchange = _begin(httpx, request)
    if exchange is None:
        with _watched(httpx, client, request):
            return original(request, *args, **kwargs)
    try:
        attach(exchange.context)
        active = interceptors()
        recorded = wait(response_to(exchange, str(request.url), active)) if active else None
        if recorded is None:
            response = original(request, *args, **kwargs)
        else:
            body = _RecordedBody(recorded)
            response = httpx.Response(recorded.status, headers=recorded.headers, content=body, request=request)
            if not kwargs.get("stream"):
                response.read()
        attach(outer)
        _listen(httpx, response, exchange)
    except BaseException as error:
        attach(outer)
        exchange.end(error)
        raise
    return response


async def async_send(
    httpx: ModuleType,
    client: object,
    original: Callable[..., Awaitable[HttpxResponse]],
    request: HttpxRequest,
    *args: object,
    **kwargs: object,
) -> HttpxResponse:
    """Replace `AsyncClient.send`, as `send` does for the sync client."""
    exchange = _begin(httpx, request)
    if exchange is None:
        with _watched(httpx, client, request):
            return await original(request, *args, **kwargs)
    try:
        with attached(exchange.context):
            active = interceptors()
            recorded = await async_wait(response_to(exchange, str(request.url), active)) if active else None
            if recorded is None:
                response = await original(request, *args, **kwargs)
            else:
                body = _AsyncRecordedBody(recorded)
                response = httpx.Response(recorded.status, headers=recorded.headers, content=body, request=request)
                if not kwargs.get("stream"):
                    await response.aread()
        _listen(httpx, response, exchange)
    except BaseException as error:
        exchange.end(error)
        raise
    return response


def _begin(httpx: ModuleType, request: HttpxRequest) -> Exchange | None:
    """Begin to record a request if it is an SDK's request to a model. Return None for any other."""
    begun: list[Scope] = []
    with EndingOnError(begun), recording:
        if request.method == "POST" and configuration.is_instrumented:
            headers = {name.lower().decode("latin-1"): value.decode("latin-1") for name, value in request.headers.raw}
            if not (is_from_sdk(headers) and "json" in headers.get("content-type", "")):
                return None
            return begin(Sent(str(request.url), headers, _body(httpx, request)), begun)
    return None


def _body(httpx: ModuleType, request: HttpxRequest) -> bytes:
    """Return a request's body, or no bytes if the body is a stream: reading that would use it up."""
    return b"".join(request.stream) if isinstance(request.stream, httpx.ByteStream) else b""


def _watched(httpx: ModuleType, client: object, request: HttpxRequest) -> AbstractContextManager[None]:
    """Return the context manager in which to send a request that isn't recorded."""

    def describe() -> Outgoing:
        return Outgoing(request.method, str(request.url), lowercase_headers(request.headers), _body(httpx, request))

    check_sdk_request(describe)
    # A test client hands the request to an ASGI or WSGI app in this process, which may be the agent itself.
    is_in_process = hasattr(getattr(client, "_transport", None), "app")
    return watched(lambda: None if is_in_process else describe())


def _listen(httpx: ModuleType, response: HttpxResponse, exchange: Exchange) -> None:
    """Pass a response's body to the exchange: now if it has been read, or else as the program reads it."""
    with recording:
        if response.is_closed:  # it has been read
            exchange.responded(response.status_code)
            exchange.received(response.content)
            exchange.end(is_complete=True)
        else:
            coding = response.headers.get("content-encoding")
            exchange.responded(response.status_code, functools.partial(_decompress, httpx, coding) if coding else bytes)
            response.stream = _tap_class(httpx)(response.stream, exchange)
        return
    exchange.end()  # reached only if the guard caught an error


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


class _Tap:
    """Wraps a response's stream. It passes each chunk to the exchange, and at once to the program."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._exchange.received(chunk)
                yield chunk
        except BaseException as error:
            self._exchange.end(error)
            raise
        self._exchange.end(is_complete=True)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._exchange.received(chunk)
                yield chunk
        except BaseException as error:
            self._exchange.end(error)
            raise
        self._exchange.end(is_complete=True)

    def close(self) -> None:
        self._exchange.end()
        self._stream.close()

    async def aclose(self) -> None:
        self._exchange.end()
        await self._stream.aclose()

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __del__(self) -> None:
        self._exchange.end()


def _integration(module: str, tested_versions: tuple[str, ...]) -> Integration:
    patches = [Patch(module, "Client", "send", send), Patch(module, "AsyncClient", "send", async_send)]
    return Integration(module=module, tested_versions=tested_versions, patches={"record": patches, "watch": patches})


HTTPX = _integration("httpx", tested_versions=("0.29",))
HTTPX2 = _integration("httpx2", tested_versions=("2.14", "2.18"))
