"""Stand-ins for two methods of `aiohttp.ClientSession`.

`request` records, as `google-genai` makes its async calls with it. `_request` watches, as every request passes there.
"""

import functools
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import closing
from types import ModuleType
from typing import Any

from agentic._formats.recognize import Outgoing, lowered
from agentic._integrations.exchange import Exchange, Sent, begin, is_from_sdk
from agentic._integrations.intercepting import check_sdk_request, interceptors, response_to, watched
from agentic._integrations.patching import Patch
from agentic._runtime.intercept import Response
from agentic._tracing.current import attached
from agentic._tracing.model_call import recording
from agentic._tracing.waiting import async_paced, async_wait

_TRACER_FRAME = True


def request(
    aiohttp: ModuleType, session: Any, original: Callable[..., Any], method: str, url: Any, **kwargs: Any
) -> Any:
    pending = original(method, url, **kwargs)
    with recording:
        given, body = kwargs.get("headers"), kwargs.get("data")
        if str(method).upper() == "POST" and isinstance(given, dict) and isinstance(body, str | bytes):
            headers = {str(name).lower(): str(value) for name, value in given.items()}
            if is_from_sdk(headers):
                # Of the same class as it was, so that it can be awaited or used in `async with`.
                return type(pending)(_traced(aiohttp, pending, Sent(str(url), headers, body)))
    _check_sdk_request(pending, lambda: _outgoing(aiohttp, session, method, url, kwargs))
    return pending


async def send(
    aiohttp: ModuleType, session: Any, original: Callable[..., Any], method: str, str_or_url: Any, **kwargs: Any
) -> Any:
    with watched(lambda: _outgoing(aiohttp, session, method, str_or_url, kwargs)):
        return await original(method, str_or_url, **kwargs)


def _outgoing(aiohttp: ModuleType, session: Any, method: str, url: Any, options: dict[str, Any]) -> Outgoing:
    body = options.get("data") if options.get("json") is None else options["json"]
    if isinstance(body, aiohttp.BytesPayload):
        body = body._value  # noqa: SLF001
    elif isinstance(options.get("data"), dict):  # a form
        body = None
    headers = lowered(session.headers) | lowered(options.get("headers"))
    if "://" not in str(url):
        base = str(session._base_url or "")  # noqa: SLF001
        url = f"{base.rstrip('/')}/{str(url).lstrip('/')}"
    return Outgoing(str(method), str(url), headers, body)


def _check_sdk_request(pending: Any, describe: Callable[[], Outgoing]) -> None:
    try:
        check_sdk_request(describe)
    except BaseException:
        pending.close()
        raise


async def _traced(aiohttp: ModuleType, pending: Any, sent: Sent) -> Any:
    exchange = None
    with recording:
        exchange = begin(sent)
    if exchange is None:
        _check_sdk_request(pending, lambda: Outgoing("POST", sent.url, sent.headers, sent.body))
        return await pending
    try:
        with attached(exchange.context), closing(pending):
            if (active := interceptors()) and (given := await async_wait(response_to(exchange, sent.url, active))):
                response = _given_class(aiohttp)(given)
            else:
                response = await pending
    except BaseException as error:
        exchange.end(error)
        raise
    with recording:
        exchange.responded(response.status)
        response.content = _Tap(response.content, exchange)
    return response


class _Tap:
    """A response's `content` that shows what is read to the exchange. It covers the ways in which the SDK reads."""

    def __init__(self, reader: Any, exchange: Exchange) -> None:
        self._reader, self._exchange = reader, exchange

    async def _shown(self, reading: Awaitable[bytes]) -> bytes:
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
        return self._shown(self._reader.read(*args, **kwargs))

    def readline(self, *args: Any, **kwargs: Any) -> Awaitable[bytes]:
        return self._shown(self._reader.readline(*args, **kwargs))

    async def iter_any(self) -> AsyncIterator[bytes]:
        while chunk := await self._shown(self._reader.readany()):
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while line := await self.readline():
            yield line

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """The response calls this as it is released or closed."""
        self._exchange.end()
        self._reader.set_exception(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_reader"), name)

    def __del__(self) -> None:
        self._exchange.end()


@functools.cache
def _given_class(aiohttp: ModuleType) -> type:
    """The SDK checks a response's class."""
    return type("Given", (_Given, aiohttp.ClientResponse), {})


class _Given:
    """A response that came over no connection. It covers the ways in which the SDK reads one."""

    headers: Any = None  # in place of the real class's property
    reason = ""

    def __init__(self, given: Response) -> None:
        self.status, self.headers = given.status, given.headers
        self.content: Any = _GivenContent(given)

    async def text(self) -> str:
        return b"".join([chunk async for chunk in self.content.iter_any()]).decode()

    async def json(self) -> Any:
        text = await self.text()
        return json.loads(text) if "json" in self.headers["content-type"] else {"message": text}

    def release(self) -> None:
        self.content.set_exception(None)

    close = release

    def __repr__(self) -> str:
        return f"<recorded response {self.status}>"

    def __del__(self) -> None:
        pass


class _GivenContent:
    """What a `_Tap` reads of a `_Given`."""

    def __init__(self, given: Response) -> None:
        self._chunks, self._is_over = async_paced(given.chunks), False

    async def readany(self) -> bytes:
        chunk = await anext(self._chunks, b"")
        self._is_over = not chunk
        return chunk

    def at_eof(self) -> bool:
        return self._is_over

    def set_exception(self, error: object) -> None:
        pass


RECORDING_PATCHES = [Patch("aiohttp", "ClientSession", "request", request)]
PATCHES = [Patch("aiohttp", "ClientSession", "_request", send)]
