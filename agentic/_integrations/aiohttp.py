"""The integration for `aiohttp`.

It records at the public methods of `ClientSession`, as libraries such as vcrpy replace the private one below them.
It watches at that private method, `_request`, through which every request passes.
"""

from __future__ import annotations

import asyncio
import functools
import gzip
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import closing
from types import ModuleType
from typing import TYPE_CHECKING, Any

from agentic._formats.recognize import Outgoing, lowercase_headers
from agentic._integrations import sending
from agentic._integrations.base import Integration
from agentic._integrations.exchange import Exchange, may_record
from agentic._integrations.intercepting import check_sdk_request, watched
from agentic._integrations.patching import Patch
from agentic._runtime.intercept import Response
from agentic._tracing.waiting import async_paced
from agentic_exporters.support.interruptions import suppress

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession, StreamReader

_TRACER_FRAME = True
_MAX_LINE = 1 << 30  # a recorded body is in memory already
_Pending = Coroutine[Any, Any, "ClientResponse"]
"""What a session's methods return: a request that is sent when it is awaited, or entered with `async with`."""


def request(
    aiohttp: ModuleType,
    session: ClientSession,
    original: Callable[..., _Pending],
    method: str,
    url: object,
    **options: Any,
) -> _Pending:
    """Replace `ClientSession.request`."""
    return _wrapped(aiohttp, session, functools.partial(original, method, url), str(method).upper(), url, options)


def post(
    aiohttp: ModuleType, session: ClientSession, original: Callable[..., _Pending], url: object, **options: Any
) -> _Pending:
    """Replace `ClientSession.post`."""
    return _wrapped(aiohttp, session, functools.partial(original, url), "POST", url, options)


def get(
    aiohttp: ModuleType, session: ClientSession, original: Callable[..., _Pending], url: object, **options: Any
) -> _Pending:
    """Replace `ClientSession.get`."""
    return _wrapped(aiohttp, session, functools.partial(original, url), "GET", url, options)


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


def _wrapped(
    aiohttp: ModuleType,
    session: ClientSession,
    start: Callable[..., _Pending],
    method: str,
    url: object,
    options: dict[str, Any],
) -> _Pending:
    """Return a pending request, wrapped so that it is recorded if it proves to be a model call."""
    describe = functools.partial(_outgoing, aiohttp, session, method, url, options)
    if not may_record(method, _whole_url(session, url)):
        pending = start(**options)
        _check_sdk_request(pending, describe)
        return pending
    decompresses = options.get("auto_decompress")
    if decompresses is None:
        decompresses = session.auto_decompress
    check = _StatusCheck(session, options)
    pending = start(**{**options, "raise_for_status": check.run}) if check.is_wanted else start(**options)
    pending_class: Callable[[_Pending], _Pending] = type(pending)
    return pending_class(_recorded(aiohttp, pending, describe, decompresses, check))


class _StatusCheck:
    """A request's `raise_for_status`, which is a flag or a function. It keeps the response at which it raises."""

    def __init__(self, session: ClientSession, options: dict[str, Any]) -> None:
        self._setting = options.get("raise_for_status")
        if self._setting is None:
            self._setting = session.raise_for_status
        self.is_wanted = bool(self._setting)
        self.rejected: list[ClientResponse] = []

    async def run(self, response: ClientResponse) -> None:
        """Check a response as its session would."""
        try:
            if callable(self._setting):
                await self._setting(response)
            elif self._setting:
                response.raise_for_status()
        except Exception:
            self.rejected.append(response)
            raise


def _whole_url(session: ClientSession, url: object) -> str:
    text = str(url)
    if "://" in text:
        return text
    base = str(session._base_url or "")  # noqa: SLF001
    return f"{base.rstrip('/')}/{text.lstrip('/')}"


def _outgoing(
    aiohttp: ModuleType, session: ClientSession, method: str, url: object, options: dict[str, Any]
) -> Outgoing:
    body = options.get("data")
    if isinstance(body, aiohttp.BytesPayload):
        body = body._value  # noqa: SLF001
    elif isinstance(body, dict):  # a form
        body = None
    elif options.get("json") is not None:
        with suppress(Exception):  # the session will raise it again
            body = session.json_serialize(options["json"])
    headers = lowercase_headers(session.headers) | lowercase_headers(options.get("headers"))
    whole_url = _whole_url(session, url)
    if options.get("params"):
        from yarl import URL  # aiohttp has imported it

        with suppress(TypeError, ValueError):  # the session will raise it again
            whole_url = str(URL(whole_url).update_query(options["params"]))
    return Outgoing(str(method), whole_url, headers, body)


def _check_sdk_request(pending: _Pending, describe: Callable[[], Outgoing]) -> None:
    """Call `check_sdk_request`. If that raises, close the pending request, which will never be awaited."""
    try:
        check_sdk_request(describe)
    except BaseException:
        pending.close()
        raise


async def _recorded(
    aiohttp: ModuleType, pending: _Pending, describe: Callable[[], Outgoing], decompresses: bool, check: _StatusCheck
) -> ClientResponse:
    """Await a request. A model call is recorded, and a replay or a recovery may answer it."""
    with sending.Attempt() as attempt:
        exchange = attempt.begin(describe)
        if exchange is None:
            _check_sdk_request(pending, describe)
            return await pending
        with closing(pending):
            return await sending.async_send(
                exchange,
                send_live=lambda: pending,
                make_response=functools.partial(_replayed, aiohttp, exchange, check),
                rejected=check.rejected,
                listen=functools.partial(_listen, aiohttp, decompresses),
            )


def _listen(aiohttp: ModuleType, decompresses: bool, response: ClientResponse, exchange: Exchange) -> None:
    """Pass a response's body to the exchange: now if it has been read, or else as the program reads it."""
    body = response._body  # noqa: SLF001
    if body is not None:
        exchange.received_whole(response.status, body)
        return
    is_gzip = not decompresses and response.headers.get("content-encoding") == "gzip"
    exchange.responded(response.status, gzip.decompress if is_gzip else bytes)
    reader = response.content
    if reader.exception() is not None:
        exchange.end(_real_error(aiohttp, reader.exception()))
    elif reader.at_eof():  # this includes the one empty reader that all responses share
        exchange.end(is_complete=True)
    else:
        tap = _Tap(exchange)
        reader.__class__ = _listening_class(aiohttp, type(reader), tap)
        tap.watch(response, reader)


def _real_error(aiohttp: ModuleType, error: BaseException | None) -> BaseException | None:
    """Return a reader's exception, or None if it only says that the program has released the response."""
    if error is not None and type(error) is aiohttp.ClientConnectionError and error.args == ("Connection closed",):
        return None
    return error


class _Tap:
    """Passes the bytes that leave a response's `StreamReader` to the exchange."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange: Exchange | None = exchange
        self._position = 0
        self._response: weakref.ref[ClientResponse] | None = None
        self.is_taking = False
        """Whether bytes are leaving the buffer. That makes room, so the end of the body may arrive meanwhile."""
        self.was_cancelled = False
        """Whether the last read was cancelled. The program may read again, as after `wait_for` has timed out."""

    def watch(self, response: ClientResponse, reader: StreamReader) -> None:
        """Ask to be told when the program drops the response."""
        self._response = weakref.ref(response, lambda _: self._response_dropped(reader))

    def received(self, chunk: bytes, position: int) -> None:
        """Pass on a chunk that starts at `position` in the body, less any bytes that were put back and read again."""
        self.was_cancelled = False
        new = chunk[max(self._position - position, 0) :]
        self._position += len(new)
        if new and self._exchange is not None:
            self._exchange.received(new)

    def end(self, error: BaseException | None = None, is_complete: bool = False) -> None:
        exchange = self._exchange
        self._exchange = None
        self._response = None
        if error is None and self.was_cancelled and not is_complete:
            error = asyncio.CancelledError()
        if exchange is not None:
            exchange.end(error, is_complete)

    def end_if_all_is_read(self, reader: StreamReader) -> None:
        if reader.at_eof() and not self.is_taking:
            self.end(is_complete=True)

    def _response_dropped(self, reader: StreamReader) -> None:
        """End the exchange with the unread rest of a body that has all arrived.

        The program may have kept the reader or not. An idle connection keeps it too, so we can't wait to see.
        """
        self._response = None
        if reader.is_eof() and not self.is_taking and not self.was_cancelled:
            rest = b"".join(reader._buffer)[reader._buffer_offset :]  # noqa: SLF001
            self.received(rest, reader._cursor)  # noqa: SLF001
            self.end(is_complete=True)


def _listening_class(aiohttp: ModuleType, base: type, tap: _Tap) -> type:
    """Return a subclass of a reader's class that reports to `tap`, from below all the ways to read.

    Each reader gets a class of its own, as a `StreamReader` has no room for another attribute.
    """

    class StreamReader(base):  # type: ignore[misc]
        __slots__ = ()

        def _read_nowait_chunk(self, n: int) -> bytes:
            position = self._cursor
            tap.is_taking = True
            try:
                chunk: bytes = super()._read_nowait_chunk(n)
            finally:
                tap.is_taking = False
            tap.received(chunk, position)
            tap.end_if_all_is_read(self)
            return chunk

        def _read_nowait(self, n: int) -> bytes:
            try:
                chunk: bytes = super()._read_nowait(n)
            except Exception as error:  # the request's time is up
                tap.end(error)
                raise
            return chunk

        async def _wait(self, func_name: str) -> None:
            try:
                await super()._wait(func_name)
            except asyncio.CancelledError:
                tap.was_cancelled = True
                raise
            except Exception as error:
                tap.end(error)
                raise

        def feed_eof(self) -> None:
            super().feed_eof()
            tap.end_if_all_is_read(self)

        def set_exception(self, exc: BaseException, *args: object, **kwargs: object) -> None:
            super().set_exception(exc, *args, **kwargs)
            tap.end(_real_error(aiohttp, exc))

        def __del__(self) -> None:
            tap.end()

    return StreamReader


async def _replayed(aiohttp: ModuleType, exchange: Exchange, check: _StatusCheck, recorded: Response) -> ClientResponse:
    """Return a response from a saved run, after the request's `raise_for_status` has seen it."""
    response = _response(aiohttp, exchange, recorded)
    await check.run(response)
    return response


def _response(aiohttp: ModuleType, exchange: Exchange, recorded: Response) -> ClientResponse:
    """Make a real `ClientResponse` with no connection behind it, for a request that is answered from a saved run.

    The constructor is passed over, as it takes the parts of a connection, and other ones in each release.
    """
    from multidict import CIMultiDict, CIMultiDictProxy  # aiohttp has imported both
    from yarl import URL

    url = URL(exchange.url)
    response: ClientResponse = aiohttp.ClientResponse.__new__(aiohttp.ClientResponse)
    vars(response).update(
        method=exchange.method,
        version=aiohttp.HttpVersion11,
        status=recorded.status,
        reason=sending.reason_phrase(recorded.status),
        content=_recorded_reader_class(aiohttp)(async_paced(recorded.chunks)),
        _url=url,
        _real_url=url,
        _headers=CIMultiDictProxy(CIMultiDict(recorded.headers)),
        _raw_headers=tuple((name.encode(), value.encode()) for name, value in recorded.headers.items()),
        _request_info=aiohttp.RequestInfo(url, exchange.method, CIMultiDictProxy(CIMultiDict()), url),
        _loop=asyncio.get_running_loop(),
        _cache={},
        _traces=[],
    )
    return response


class _NoConnection:
    """Stands in for the protocol whose flow a `StreamReader` controls."""

    _reading_paused = False

    def pause_reading(self) -> None:
        pass

    def resume_reading(self, *args: object, **kwargs: object) -> None:
        pass


@functools.cache
def _recorded_reader_class(aiohttp: ModuleType) -> type:
    """Return a subclass of `StreamReader` that takes the next recorded chunk whenever it would wait for data."""

    class RecordedReader(aiohttp.StreamReader):  # type: ignore[misc, name-defined]
        def __init__(self, chunks: AsyncIterator[bytes]) -> None:
            super().__init__(_NoConnection(), limit=_MAX_LINE, loop=asyncio.get_running_loop())
            self._recorded_chunks = chunks

        async def _wait(self, func_name: str) -> None:
            chunk = await anext(self._recorded_chunks, None)
            if chunk is None:
                self.feed_eof()
            else:
                self.feed_data(chunk)

    return RecordedReader


AIOHTTP = Integration(
    module="aiohttp",
    tested_versions=("3.14",),
    patches={
        "record": [
            Patch("aiohttp", "ClientSession", "request", request),
            Patch("aiohttp", "ClientSession", "post", post),
            Patch("aiohttp", "ClientSession", "get", get),
        ],
        "watch": [Patch("aiohttp", "ClientSession", "_request", send)],
    },
)
