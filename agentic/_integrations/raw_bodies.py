"""Response bodies with the interface of `urllib3`'s, which `requests` and `botocore` both keep as `response.raw`."""

import functools
import io
from collections.abc import Callable, Iterator
from typing import Any

import wrapt

from agentic._integrations.exchange import Exchange
from agentic._integrations.sending import reason_phrase
from agentic._runtime.intercept import Response
from agentic._tracing.waiting import paced

_TRACER_FRAME = True


class Tap(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Wraps a body. It passes what is read to the exchange, and at once to the program.

    `rewrite` changes the whole body before it is recorded. The proxy keeps attributes named `_self_…` for itself.
    """

    def __init__(self, raw: object, exchange: Exchange, status: int, rewrite: Callable[[bytes], bytes] = bytes) -> None:
        super().__init__(raw)
        self._self_exchange = exchange
        self._self_status = status
        self._self_has_begun = False
        exchange.responded(status, rewrite)

    @property
    def stream(self) -> Callable[..., Iterator[bytes]]:
        """The body's `stream` method. A mock's body may be a plain file without one, which `requests` checks for."""
        return functools.partial(self._stream, self.__wrapped__.stream)

    def _stream(self, stream: Callable[..., Iterator[bytes]], *args: Any, **kwargs: Any) -> Iterator[bytes]:
        self._begin(*args, **kwargs)
        try:
            for chunk in stream(*args, **kwargs):
                self._self_exchange.received(chunk)
                yield chunk
        except GeneratorExit:  # the program may go on with another iterator
            raise
        except BaseException as error:
            self._self_exchange.end(error)
            raise
        self._self_exchange.end(is_complete=True)

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        chunk = self._read(self.__wrapped__.read, amt, *args, **kwargs)
        if amt is None or amt < 0:
            self._self_exchange.end(is_complete=True)
        return chunk

    def read1(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        return self._read(self.__wrapped__.read1, amt, *args, **kwargs)

    def readinto(self, buffer: bytearray | memoryview) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readline(self, size: int = -1) -> bytes:
        return self._read(self.__wrapped__.readline, size)

    def readlines(self) -> list[bytes]:
        return list(self)

    def __iter__(self) -> Iterator[bytes]:
        return self._stream(lambda decode_content: iter(self.__wrapped__), decode_content=True)

    def __enter__(self) -> "Tap":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._self_exchange.end()
        self.__wrapped__.close()

    def __del__(self) -> None:
        self._self_exchange.end()

    def _read(self, read: Callable[..., bytes], amt: int | None, *args: Any, **kwargs: Any) -> bytes:
        """Make one read, and pass its bytes, its error or the end of the body to the exchange."""
        self._begin(amt, *args, **kwargs)
        try:
            chunk = read(amt, *args, **kwargs)
        except BaseException as error:
            self._self_exchange.end(error)
            raise
        self._self_exchange.received(chunk)
        if not chunk and amt != 0:
            self._self_exchange.end(is_complete=True)
        return chunk

    def _begin(self, amt: int | None = None, decode_content: bool | None = None, *_: object, **__: object) -> None:
        """At the first read, tell the exchange if the program takes the body in its compressed form."""
        if self._self_has_begun:
            return
        self._self_has_begun = True
        raw = self.__wrapped__
        if decode_content is None:
            decode_content = getattr(raw, "decode_content", True)
        coding = None if decode_content else raw.headers.get("content-encoding")
        if coding:
            self._self_exchange.responded(self._self_status, functools.partial(_decompress, coding))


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

    def release_conn(self) -> None:
        """Do nothing, as there is no connection."""
