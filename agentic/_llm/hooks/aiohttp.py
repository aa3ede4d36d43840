"""A stand-in for `aiohttp.ClientSession.request`, which `google-genai` uses for async calls where it is installed."""

from collections.abc import AsyncIterator, Awaitable, Callable
from types import ModuleType
from typing import Any

from agentic._llm.exchange import Exchange, Sent, begin, is_from_sdk
from agentic._tracing.current import attached
from agentic._tracing.model_call import recording

_TRACER_FRAME = True


def request(
    aiohttp: ModuleType, original: Callable[..., Any], session: Any, method: str, url: Any, **kwargs: Any
) -> Any:
    pending = original(session, method, url, **kwargs)
    with recording:
        given, body = kwargs.get("headers"), kwargs.get("data")
        if str(method).upper() == "POST" and isinstance(given, dict) and isinstance(body, str | bytes):
            headers = {str(name).lower(): str(value) for name, value in given.items()}
            if is_from_sdk(headers):
                # Of the same class as it was, so that it can be awaited or used in `async with`.
                return type(pending)(_traced(pending, Sent(str(url), headers, body)))
    return pending


async def _traced(pending: Awaitable[Any], sent: Sent) -> Any:
    exchange = None
    with recording:
        exchange = begin(sent)
    if exchange is None:
        return await pending
    try:
        with attached(exchange.context):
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
