"""The integration for `aiohttp`, which hooks two methods of `ClientSession`.

It records at `request`, with which `google-genai` makes its async calls.
It watches at `_request`, through which every request passes.
"""

from __future__ import annotations

import functools
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import closing
from types import ModuleType
from typing import TYPE_CHECKING, Any

from agentic._formats.recognize import Outgoing, lowercase_headers
from agentic._integrations.base import Integration
from agentic._integrations.exchange import Exchange, Sent, begin, is_from_sdk
from agentic._integrations.intercepting import check_sdk_request, interceptors, response_to, watched
from agentic._integrations.patching import Patch
from agentic._runtime.intercept import Response
from agentic._tracing.current import attached
from agentic._tracing.model_call import recording
from agentic._tracing.waiting import async_paced, async_wait

if TYPE_CHECKING:
    from aiohttp import ClientSession, StreamReader

_TRACER_FRAME = True


def request(
    aiohttp: ModuleType, session: ClientSession, original: Callable[..., Any], method: str, url: object, **kwargs: Any
) -> object:
    """Replace `ClientSession.request`. An SDK's POST is wrapped, to be recorded when it is awaited."""
    pending = original(method, url, **kwargs)
    with recording:
        given_headers = kwargs.get("headers")
        body = kwargs.get("data")
        if str(method).upper() == "POST" and isinstance(given_headers, dict) and isinstance(body, str | bytes):
            headers = {str(name).lower(): str(value) for name, value in given_headers.items()}
            if is_from_sdk(headers):
                # The result keeps its class, so that it can be awaited or used in `async with`.
                return type(pending)(_traced(aiohttp, pending, Sent(str(url), headers, body)))
    _check_sdk_request(pending, lambda: _outgoing(aiohttp, session, method, url, kwargs))
    return pending


async def send(
    aiohttp: ModuleType,
    session: ClientSession,
    original: Callable[..., Any],
    method: str,
    str_or_url: object,
    **kwargs: Any,
) -> object:
    """Replace `ClientSession._request`, to watch for unrecorded requests."""
    with watched(lambda: _outgoing(aiohttp, session, method, str_or_url, kwargs)):
        return await original(method, str_or_url, **kwargs)


def _outgoing(
    aiohttp: ModuleType, session: ClientSession, method: str, url: object, options: dict[str, Any]
) -> Outgoing:
    body = options.get("data") if options.get("json") is None else options["json"]
    if isinstance(body, aiohttp.BytesPayload):
        body = body._value  # noqa: SLF001
    elif isinstance(options.get("data"), dict):  # a form
        body = None
    headers = lowercase_headers(session.headers) | lowercase_headers(options.get("headers"))
    if "://" not in str(url):
        base = str(session._base_url or "")  # noqa: SLF001
        url = f"{base.rstrip('/')}/{str(url).lstrip('/')}"
    return Outgoing(str(method), str(url), headers, body)


def _check_sdk_request(pending: Coroutine[Any, Any, object], describe: Callable[[], Outgoing]) -> None:
    """Call `check_sdk_request`. If that raises, close the pending request, which will never be awaited."""
    try:
        check_sdk_request(describe)
    except BaseException:
        pending.close()
        raise


async def _traced(aiohttp: ModuleType, pending: Coroutine[Any, Any, Any], sent: Sent) -> object:
    """Await an SDK's request. If it asks a model it is recorded, and a replay or a recovery may answer it."""
    exchange = None
    with recording:
        exchange = begin(sent)
    if exchange is None:
        _check_sdk_request(pending, lambda: Outgoing("POST", sent.url, sent.headers, sent.body))
        return await pending
    try:
        with attached(exchange.context), closing(pending):
            active = interceptors()
            recorded = await async_wait(response_to(exchange, sent.url, active)) if active else None
            if recorded is None:
                response = await pending
            else:
                response = _recorded_response_class(aiohttp)(recorded)
    except BaseException as error:
        exchange.end(error)
        raise
    with recording:
        exchange.responded(response.status)
        response.content = _Tap(response.content, exchange)
    return response


class _Tap:
    """Wraps a response's `content`, and passes what is read to the exchange. It has the methods that the SDK calls."""

    def __init__(self, reader: StreamReader, exchange: Exchange) -> None:
        self._reader = reader
        self._exchange = exchange

    async def _tapped(self, reading: Awaitable[bytes]) -> bytes:
        """Await one read, and pass its bytes, its error or the end of the body to the exchange."""
        try:
            chunk = await reading
        except BaseException as error:
            self._exchange.end(error)
            raise
        self._exchange.received(chunk)
        if self._reader.at_eof():
            self._exchange.end(is_complete=True)
        return chunk

    def read(self, *args: Any, **kwargs: Any) -> Awaitable[bytes]:
        return self._tapped(self._reader.read(*args, **kwargs))

    def readline(self, *args: Any, **kwargs: Any) -> Awaitable[bytes]:
        return self._tapped(self._reader.readline(*args, **kwargs))

    async def iter_any(self) -> AsyncIterator[bytes]:
        while True:
            chunk = await self._tapped(self._reader.readany())
            if not chunk:
                return
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            line = await self.readline()
            if not line:
                return
            yield line

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """End the exchange. The response calls this when it is released or closed."""
        self._exchange.end()
        self._reader.set_exception(*args, **kwargs)

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_reader"), name)

    def __del__(self) -> None:
        self._exchange.end()


@functools.cache
def _recorded_response_class(aiohttp: ModuleType) -> type:
    """Return a `_RecordedResponse` that subclasses `ClientResponse`, as the SDK checks."""
    return type("Given", (_RecordedResponse, aiohttp.ClientResponse), {})


class _RecordedResponse:
    """A response from a saved run, with no connection behind it. It has the methods that the SDK calls."""

    headers: Any = None  # in place of the real class's property
    reason = ""

    def __init__(self, recorded: Response) -> None:
        self.status = recorded.status
        self.headers = recorded.headers
        self.content: Any = _RecordedContent(recorded)  # a `_Tap` is put around it

    async def text(self) -> str:
        return b"".join([chunk async for chunk in self.content.iter_any()]).decode()

    async def json(self) -> object:
        text = await self.text()
        return json.loads(text) if "json" in self.headers["content-type"] else {"message": text}

    def release(self) -> None:
        self.content.set_exception(None)

    close = release

    def __repr__(self) -> str:
        return f"<recorded response {self.status}>"

    def __del__(self) -> None:
        """Do nothing: the real class would look for a connection to close."""


class _RecordedContent:
    """The body of a `_RecordedResponse`, with the methods of `StreamReader` that reading it needs."""

    def __init__(self, recorded: Response) -> None:
        self._chunks = async_paced(recorded.chunks)
        self._is_over = False

    async def readany(self) -> bytes:
        chunk = await anext(self._chunks, b"")
        self._is_over = not chunk
        return chunk

    def at_eof(self) -> bool:
        return self._is_over

    def set_exception(self, error: object) -> None:
        pass


AIOHTTP = Integration(
    module="aiohttp",
    tested_versions=("3.14",),
    patches={
        "record": [Patch("aiohttp", "ClientSession", "request", request)],
        "watch": [Patch("aiohttp", "ClientSession", "_request", send)],
    },
)
