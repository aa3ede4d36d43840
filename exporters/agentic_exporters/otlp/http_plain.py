"""Posts over unencrypted HTTP with the standard library, as to a collector on the same machine or in the cluster.

That spares a program the import of `requests`, which takes as long as all of ours, and most of a request's CPU.
"""

import codecs
import http.client
import os
import sys
from typing import NamedTuple
from urllib.parse import urlsplit

from agentic_exporters.otlp.answers import MAX_BODY
from agentic_exporters.otlp.deadline import DeadlineConnection
from agentic_exporters.otlp.destination import Destination, credential_provider
from agentic_exporters.support.interruptions import raise_if_interruption

_PROXY_VARIABLES = ("http_proxy", "all_proxy")
_NETRC_FILES = ("~/.netrc", "~/_netrc")


class Response(NamedTuple):
    """A collector's answer. The names of its headers are in lower case, and `body` may be only the start."""

    status: int
    reason: str
    headers: dict[str, str]
    body: bytes


class BadHeaderError(Exception):
    """A header has a character that HTTP doesn't allow. The libraries' own errors quote the value."""


def is_plain(destination: Destination) -> bool:
    """Whether requests to this destination need no TLS, no proxy, and no credentials other than its headers."""
    parts = urlsplit(destination.url)
    if parts.scheme != "http" or "@" in parts.netloc or not destination.url.isascii():
        return False
    has_proxy = any(name.lower() in _PROXY_VARIABLES and os.environ[name] for name in os.environ)
    may_have_system_proxy = sys.platform != "linux" and parts.hostname not in ("localhost", "127.0.0.1", "::1")
    has_netrc = "NETRC" in os.environ or any(os.path.exists(os.path.expanduser(path)) for path in _NETRC_FILES)
    return not (has_proxy or may_have_system_proxy or has_netrc or credential_provider("HTTP"))


class PlainClient:
    """Posts to `http://` addresses, and keeps the connections open. Two threads may use it at once."""

    def __init__(self, destination: Destination, headers: dict[str, str]) -> None:
        codecs.lookup("idna")  # a first request would import it, and importing fails while Python finalizes
        self._timeout = destination.timeout
        self._headers = headers
        self._idle: dict[str, DeadlineConnection] = {}  # by host and port
        self._inherited: list[DeadlineConnection] = []  # a parent's, kept so that collection doesn't close them

    def post(self, url: str, body: bytes) -> Response:
        parts = urlsplit(url)
        connection = self._idle.pop(parts.netloc, None) or DeadlineConnection(parts.netloc, timeout=self._timeout)
        is_kept = False
        try:
            if _has_been_dropped(connection):
                connection.close()  # and the request connects again
            self._write(connection, parts._replace(scheme="", netloc="", fragment="").geturl() or "/", body)
            with connection.getresponse() as response:
                answer = response.read(MAX_BODY)
                if response.length and len(answer) < MAX_BODY:
                    raise http.client.IncompleteRead(answer, response.length)
                is_read_whole = response.isclosed()
            is_kept = is_read_whole and self._idle.setdefault(parts.netloc, connection) is connection
        finally:
            if not is_kept:
                connection.close()
        headers = {name.lower(): value for name, value in response.getheaders()}
        return Response(response.status, response.reason, headers, answer)

    def _write(self, connection: DeadlineConnection, path: str, body: bytes) -> None:
        try:
            connection.request("POST", path, body, self._headers)
        except (BrokenPipeError, ConnectionResetError):
            # A collector may hang up on a large request. Its answer, which says why, can often still be read.
            raise_if_interruption()
            if connection.sock is None:
                raise
        except ValueError:
            raise_if_interruption()
            raise BadHeaderError from None

    def disconnect(self, close: bool) -> None:
        connections = list(self._idle.values())
        self._idle = {}
        if not close:
            self._inherited += connections
            return
        for connection in connections:
            connection.close()


def _has_been_dropped(connection: DeadlineConnection) -> bool:
    """Whether the collector has closed an idle connection, or has sent on it what nobody asked for."""
    sock = connection.sock
    if sock is None:
        return False
    sock.settimeout(0)  # until the next write, which sets the time that is left
    try:
        sock.recv(1)
    except OSError as error:
        raise_if_interruption()
        return not isinstance(error, BlockingIOError)
    return True
