"""Stand-ins for `Client.send` and `AsyncClient.send`, of `httpx` and of `httpx2`."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from opentelemetry.context import attach, get_current

from agentic._llm.exchange import Exchange, Sent, begin, is_from_sdk
from agentic._llm.hooks.intercepting import check_sdk_request, interceptors, response_to, watched
from agentic._llm.hooks.patching import Patch
from agentic._llm.intercept import Response
from agentic._llm.recognize import Outgoing, lowered
from agentic._settings import configuration
from agentic._tracing.current import attached
from agentic._tracing.ending import EndingOnError
from agentic._tracing.model_call import recording
from agentic._tracing.scope import Scope
from agentic._tracing.waiting import async_paced, async_wait, paced, wait
from agentic_exporters.support.interruptions import suppress

_TRACER_FRAME = True


def send(
    httpx: ModuleType, client: object, original: Callable[..., Any], request: Any, *args: Any, **kwargs: Any
) -> Any:
    outer = get_current()
    exchange = _begin(httpx, request)
    if exchange is None:
        with _watched(httpx, client, request):
            return original(request, *args, **kwargs)
    try:
        attach(exchange.context)
        if (active := interceptors()) and (given := wait(response_to(exchange, str(request.url), active))):
            response = httpx.Response(given.status, headers=given.headers, content=_Given(given), request=request)
            if not kwargs.get("stream"):
                response.read()
        else:
            response = original(request, *args, **kwargs)
        attach(outer)
        _listen(httpx, response, exchange)
    except BaseException as error:
        attach(outer)
        exchange.end(error)
        raise
    return response


async def async_send(
    httpx: ModuleType, client: object, original: Callable[..., Any], request: Any, *args: Any, **kwargs: Any
) -> Any:
    if (exchange := _begin(httpx, request)) is None:
        with _watched(httpx, client, request):
            return await original(request, *args, **kwargs)
    try:
        with attached(exchange.context):
            if (active := interceptors()) and (
                given := await async_wait(response_to(exchange, str(request.url), active))
            ):
                content = _AsyncGiven(given)
                response = httpx.Response(given.status, headers=given.headers, content=content, request=request)
                if not kwargs.get("stream"):
                    await response.aread()
            else:
                response = await original(request, *args, **kwargs)
        _listen(httpx, response, exchange)
    except BaseException as error:
        exchange.end(error)
        raise
    return response


def _begin(httpx: ModuleType, request: Any) -> Exchange | None:
    begun: list[Scope] = []
    with EndingOnError(begun), recording:
        if request.method == "POST" and configuration.is_instrumented:
            headers = {name.lower().decode("latin-1"): value.decode("latin-1") for name, value in request.headers.raw}
            if not (is_from_sdk(headers) and "json" in headers.get("content-type", "")):
                return None
            return begin(Sent(str(request.url), headers, _body(httpx, request)), begun)
    return None


def _body(httpx: ModuleType, request: Any) -> bytes:
    """A body that is still to be streamed can't be read without using it up."""
    return b"".join(request.stream) if isinstance(request.stream, httpx.ByteStream) else b""


def _watched(httpx: ModuleType, client: object, request: Any) -> AbstractContextManager[None]:
    def describe() -> Outgoing:
        return Outgoing(request.method, str(request.url), lowered(request.headers), _body(httpx, request))

    check_sdk_request(describe)
    # A test client hands the request to an ASGI or WSGI app in this process, which may be the agent itself.
    is_in_process = hasattr(getattr(client, "_transport", None), "app")
    return watched(lambda: None if is_in_process else describe())


def _listen(httpx: ModuleType, response: Any, exchange: Exchange) -> None:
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
    exchange.end()


def _decompress(httpx: ModuleType, coding: str, raw: bytes) -> bytes:
    """As much as can be read: an SDK stops at a stream's last event, before the compression's own ending."""
    found = []
    with suppress(httpx.DecodingError):
        for piece in httpx.Response(200, headers={"content-encoding": coding}, content=iter([raw])).iter_bytes():
            found.append(piece)
    return b"".join(found)


class _Given:
    """The body of a recorded response. As with a connection's, a second reading goes on where the first stopped."""

    def __init__(self, given: Response) -> None:
        self._chunks = given.chunks

    def __iter__(self) -> Iterator[bytes]:
        return paced(self._chunks)


class _AsyncGiven:
    """As `_Given`, for an async client."""

    def __init__(self, given: Response) -> None:
        self._chunks = given.chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        return async_paced(self._chunks)


@functools.cache
def _tap_class(httpx: ModuleType) -> type:
    """A response checks that its stream is of its own package's classes."""
    return type("Tap", (_Tap, httpx.SyncByteStream, httpx.AsyncByteStream), {})


class _Tap:
    """A response's stream that shows each chunk to the exchange, and hands it on at once."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = stream, exchange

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

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __del__(self) -> None:
        self._exchange.end()


PATCHES = [
    Patch("httpx", "Client", "send", send),
    Patch("httpx", "AsyncClient", "send", async_send),
    Patch("httpx2", "Client", "send", send),
    Patch("httpx2", "AsyncClient", "send", async_send),
]
