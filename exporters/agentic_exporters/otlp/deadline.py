"""One deadline for a whole HTTP request.

The `timeout` of `requests` bounds each read and each write, so a peer that moves one byte at a time never trips it.
"""

import contextlib
import functools
import http.client
import io
import math
import socket
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import requests

_TLS_RECORD_BYTES = 16 << 10
_SLACK_SECONDS = 0.1
_deadline: ContextVar[float | None] = ContextVar("agentic.http_deadline", default=None)


@contextlib.contextmanager
def deadline_in(seconds: float) -> Iterator[None]:
    """Make the requests in this block fail once so many seconds have passed. See `enable_deadlines`."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def enable_deadlines(session: requests.Session) -> None:
    """Make a session obey `deadline_in`. Its adapters stay, since a credential provider may have mounted its own."""
    for adapter in session.adapters.values():
        if isinstance(adapter, requests.adapters.HTTPAdapter):
            _enable_on_adapter(adapter)


def _enable_on_adapter(adapter: Any) -> None:
    """Hook `cert_verify`, which an adapter calls with the connection pool of each request, direct or proxied."""
    cert_verify = adapter.cert_verify

    def prepare_pool(pool: Any, *args: object, **options: object) -> None:
        pool.ConnectionCls = _with_deadline(pool.ConnectionCls)
        cert_verify(pool, *args, **options)

    adapter.cert_verify = prepare_pool


@functools.cache
def _with_deadline(connection_class: type) -> type:
    if issubclass(connection_class, _Connection):
        return connection_class
    return type(connection_class.__name__, (connection_class, _Connection), {})


def _set_timeout(sock: socket.socket) -> None:
    """Let the socket's next operation take only the time that is left."""
    deadline = _deadline.get()
    if deadline is None:
        return
    remaining = deadline - time.monotonic()
    if remaining <= 0:
        raise TimeoutError("timed out")
    if abs((sock.gettimeout() or math.inf) - remaining) > _SLACK_SECONDS:  # setting it lets go of the GIL
        sock.settimeout(remaining)


class _Reader(io.RawIOBase):
    """The incoming bytes of a socket. No read goes past the deadline."""

    def __init__(self, stream: io.BufferedReader, sock: socket.socket) -> None:
        self._stream = stream
        self._sock = sock

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        _set_timeout(self._sock)
        return self._stream.raw.readinto(buffer)

    def fileno(self) -> int:
        return self._stream.fileno()

    def close(self) -> None:
        self._stream.close()
        super().close()


class _Response(http.client.HTTPResponse):
    """A response whose status line, headers and body are all read within the deadline."""

    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp = io.BufferedReader(_Reader(self.fp, sock))


class _Connection(http.client.HTTPConnection):
    """A base for urllib3's connections that writes and reads within the deadline."""

    response_class = _Response

    def send(self, data: Any) -> None:
        """Write in as few pieces as can be. Beside a busy program, each piece waits some milliseconds for the GIL."""
        if not isinstance(data, bytes) or not data:
            super().send(data)
            return
        # A plain socket's timeout bounds a whole write. With TLS it bounds only one record.
        size = len(data) if type(self.sock) is socket.socket else _TLS_RECORD_BYTES
        for start in range(0, len(data), size):
            if self.sock is not None:  # else `send` connects first
                _set_timeout(self.sock)
            super().send(data[start : start + size])
