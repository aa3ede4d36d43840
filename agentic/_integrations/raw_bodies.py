"""Response bodies with the interface of `urllib3`'s, which `requests` and `botocore` both keep as `response.raw`."""

import functools
import io
import json
from collections.abc import Callable, Iterator
from typing import Any

import wrapt

from agentic._integrations.exchange import Exchange
from agentic._integrations.sending import reason_phrase
from agentic._runtime.intercept import Response
from agentic._tracing.waiting import paced

_TRACER_FRAME = True


def tapped(raw: Any, exchange: Exchange, status: int, rewrite: Callable[[bytes], bytes] = bytes) -> Any:
    """Make a body pass what the program reads to the exchange, and return the body.

    The program keeps the library's own object, whose class becomes a subclass that listens.
    `rewrite` changes the whole body before it is recorded.
    """
    exchange.responded(status, rewrite)
    if isinstance(getattr(raw, "_self_listener", None), _Listener):  # a mock has given the same body again
        raw._self_listener.end(is_complete=False)  # noqa: SLF001
        raw._self_listener = _Listener(exchange, status)  # noqa: SLF001
        return raw
    body_class: type = type(raw)
    if issubclass(body_class, io.IOBase) and hasattr(body_class, "stream"):
        raw.__class__ = _listening_class(body_class)
    else:
        raw = _listening_class(_OtherBody)(raw)
    raw._self_listener = _Listener(exchange, status)  # noqa: SLF001
    return raw


class _Listener:
    """Passes the reads of one body to its exchange.

    A body's methods call each other, so only the outermost call is passed on.
    """

    def __init__(self, exchange: Exchange, status: int) -> None:
        self._exchange = exchange
        self._status = status
        self._has_begun = False
        self.is_reading = False

    def begin(self, raw: Any, decode_content: bool | None) -> None:
        """At the first read, tell the exchange if the program takes the body in its compressed form."""
        if self._has_begun:
            return
        self._has_begun = True
        if decode_content is None:
            decode_content = getattr(raw, "decode_content", True)
        coding = None if decode_content else getattr(raw, "headers", {}).get("content-encoding")
        if coding:
            self._exchange.responded(self._status, functools.partial(_decompress, coding))

    def read(self, read: Callable[[], bytes | None]) -> bytes | None:
        """Make one read, and pass its bytes or its error to the exchange."""
        self.is_reading = True
        try:
            chunk = read()
        except BaseException as error:
            if not _is_wrong_call(error):
                self._exchange.end(error)
            raise
        finally:
            self.is_reading = False
        if chunk:
            self._exchange.received(chunk)
        return chunk

    def end(self, is_complete: bool) -> None:
        self._exchange.end(is_complete=is_complete)


def _is_wrong_call(error: BaseException) -> bool:
    """Whether an error refuses the way in which the program asked to read, and leaves the body as it was."""
    from urllib3.exceptions import BodyNotHttplibCompatible, ResponseNotChunked  # the client has imported it

    return isinstance(error, TypeError | ResponseNotChunked | BodyNotHttplibCompatible)


def _read(method: Callable[..., Any], raw: Any, *args: Any, **kwargs: Any) -> bytes | None:
    """Replace a method that returns bytes."""
    listener: _Listener = raw._self_listener  # noqa: SLF001
    read: Callable[[], bytes | None] = functools.partial(method, raw, *args, **kwargs)
    if listener.is_reading:
        return read()
    amount, decode_content = _read_options(*args, **kwargs)
    listener.begin(raw, decode_content)
    chunk = listener.read(read)
    takes_all = method.__name__ == "read" and (amount is None or amount < 0)
    if takes_all or (not chunk and amount != 0):
        listener.end(is_complete=True)
    return chunk


def _iterate(method: Callable[..., Any], raw: Any, *args: Any, **kwargs: Any) -> Iterator[bytes]:
    """Replace a method that yields bytes."""
    listener: _Listener = raw._self_listener  # noqa: SLF001
    chunks: Iterator[bytes] = iter(method(raw, *args, **kwargs))
    if listener.is_reading:
        return chunks
    amount, decode_content = _read_options(*args, **kwargs)
    if amount == 0:
        return chunks
    if method.__name__ == "read_chunked":  # it alone ignores the body's own `decode_content`
        decode_content = bool(decode_content)
    return _passed_on(listener, raw, chunks, decode_content)


def _passed_on(
    listener: _Listener, raw: object, chunks: Iterator[bytes], decode_content: bool | None
) -> Iterator[bytes]:
    """Yield chunks, and pass each to the listener. A program that stops early may go on with another iterator."""
    listener.begin(raw, decode_content)
    while True:
        chunk = listener.read(lambda: next(chunks, None))
        if chunk is None:
            break
        yield chunk
    listener.end(is_complete=True)


def _close(method: Callable[..., Any], raw: Any) -> None:
    """Replace `close` or `__del__`. A file that is dropped calls `close` only if its connection is still open."""
    listener: _Listener = raw._self_listener  # noqa: SLF001
    if not listener.is_reading:  # a read that fails closes the body before it raises
        listener.end(is_complete=False)
    method(raw)


def _read_options(
    amt: int | None = None, decode_content: bool | None = None, *_: object, **__: object
) -> tuple[int | None, bool | None]:
    """Return how many bytes a read asks for, and whether it asks to have them decompressed."""
    return amt, decode_content


# The rest of a body's interface, such as `data`, `readinto` and iteration, goes through these methods.
_REPLACEMENTS: dict[str, Callable[..., object]] = {
    "read": _read,
    "read1": _read,
    "readline": _read,
    "stream": _iterate,
    "read_chunked": _iterate,
    "close": _close,
    "__del__": _close,
}


@functools.lru_cache(32)
def _listening_class(base: type) -> type:
    """Return a subclass of a body's class that has the same name and the same methods, and listens to reads."""
    namespace: dict[str, object] = {"__slots__": (), "__module__": base.__module__}
    for name, replacement in _REPLACEMENTS.items():
        if callable(getattr(base, name, None)):
            namespace[name] = _method(replacement, getattr(base, name))
    return type(base.__name__, (base,), namespace)


def _method(replacement: Callable[..., object], original: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(original)
    def method(raw: object, *args: object, **kwargs: object) -> object:
        return replacement(original, raw, *args, **kwargs)

    return method


class _OtherBody(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A proxy for a body that is not of `urllib3`'s kind, such as a mock's plain file, whose class can't be changed.

    The proxy keeps attributes named `_self_…` for itself.
    """

    @property
    def stream(self) -> Callable[..., Iterator[bytes]]:
        """The body's `stream` method. A plain file has none, which `requests` checks for."""
        original = self.__wrapped__.stream

        def stream(_: object, *args: object, **kwargs: object) -> object:
            return original(*args, **kwargs)

        return functools.partial(_iterate, stream, self)

    def read(self, *args: object, **kwargs: object) -> Any:
        return self.__wrapped__.read(*args, **kwargs)

    def read1(self, *args: object, **kwargs: object) -> Any:
        return self.__wrapped__.read1(*args, **kwargs)

    def readline(self, *args: object, **kwargs: object) -> Any:
        return self.__wrapped__.readline(*args, **kwargs)

    def readlines(self, hint: int = -1) -> list[bytes]:
        lines: list[bytes] = self.__wrapped__.readlines(hint)
        self._self_listener.read(lambda: b"".join(lines))
        return lines

    def readinto(self, buffer: bytearray | memoryview) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        self.__wrapped__.close()

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        line: bytes = self.readline()
        if not line:
            raise StopIteration
        return line

    def __enter__(self) -> "_OtherBody":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        """Do nothing. The listening subclass replaces this, to end the exchange."""


def _decompress(coding: str, body: bytes) -> bytes:
    from urllib3 import HTTPResponse  # the client has imported it

    return HTTPResponse(io.BytesIO(body), {"content-encoding": coding}).data


class RecordedBody(io.BufferedIOBase):
    """The body of a response from a saved run. Like a connection, it gives one chunk at a time."""

    def __init__(self, recorded: Response) -> None:
        self.status = recorded.status
        self.reason = reason_phrase(recorded.status)
        self.headers = recorded.headers
        self._chunks = paced(recorded.chunks)
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def read1(self, amt: int | None = -1, decode_content: bool | None = None) -> bytes:
        """Return up to `amt` bytes of the current chunk, or of the next if that is used up."""
        piece = self._chunk.read(amt)
        if piece or amt == 0:
            return piece
        self._chunk = io.BytesIO(next(filter(None, self._chunks), b""))
        return self._chunk.read(amt)

    def read(self, amt: int | None = None, decode_content: bool | None = None) -> bytes:
        if amt is None or amt < 0:
            return b"".join(self.stream())
        return self.read1(amt)

    def stream(self, amt: int | None = None, decode_content: bool | None = None) -> Iterator[bytes]:
        return iter(functools.partial(self.read1, amt), b"")

    def read_chunked(self, amt: int | None = None, decode_content: bool | None = None) -> Iterator[bytes]:
        return self.stream(amt)

    @functools.cached_property
    def data(self) -> bytes:
        return self.read()

    def json(self) -> object:
        return json.loads(self.data)

    def release_conn(self) -> None:
        """Do nothing, as there is no connection."""
