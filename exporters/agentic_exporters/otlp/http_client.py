"""What the two HTTP clients have in common: their interface, their response, and their TLS under gevent."""

import ssl
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import msgspec

from agentic_exporters.otlp.answers import MAX_BODY


class Response(msgspec.Struct):
    """A collector's response, with only the start of its body."""

    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes


class InvalidHeaderError(Exception):
    """A header can't be sent. It stands in for the library's error, whose message quotes the value."""


class Client(Protocol):
    """Posts to one collector. It connects at the first request."""

    def post(self, url: str, body: bytes) -> Response:
        """Send one request, and follow no redirect. With no answer, raise `OSError` or urllib3's `HTTPError`."""

    def disconnect(self, close: bool) -> None:
        """Start afresh at the next request. A forked child mustn't close what is its parent's."""


def start_of_body(chunks: Iterable[bytes]) -> bytes:
    """Return the start of a body that may have no end."""
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) >= MAX_BODY:
            break
    return bytes(body[:MAX_BODY])


def gevent_pool_options() -> dict[str, Any]:
    """Return a pool's own TLS context, if gevent has patched `ssl`. Those of a urllib3 imported earlier recurse."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey is not None and monkey.is_module_patched("ssl"):
        return {"ssl_context": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
    return {}
