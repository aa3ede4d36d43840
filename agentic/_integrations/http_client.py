"""The integration for `http.client`, through which `urllib` sends too. It watches for unrecorded requests."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from agentic._formats.recognize import Outgoing, lowercase_headers
from agentic._integrations.base import Integration
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch

if TYPE_CHECKING:
    from http.client import HTTPConnection

_TRACER_FRAME = True


def request(
    http: ModuleType, connection: HTTPConnection, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> object:
    with watched(lambda: _outgoing(connection, *args, **kwargs)):
        return original(*args, **kwargs)


def _outgoing(
    connection: HTTPConnection, method: str, url: str, body: object = None, headers: object = None, **_: object
) -> Outgoing:
    if url.startswith("/") and ":" not in connection.host:
        url = f"//{connection.host}{url}"
    return Outgoing(method, url, lowercase_headers(headers), body)


def putrequest(
    http: ModuleType,
    connection: HTTPConnection,
    original: Callable[..., Any],
    method: str,
    url: str,
    *args: Any,
    **kwargs: Any,
) -> object:
    """Watch a request that is written piece by piece, of which only the path is known yet."""
    with watched(lambda: Outgoing(method, url)):
        return original(method, url, *args, **kwargs)


HTTP_CLIENT = Integration(
    module="http.client",
    tested_versions=("3.10", "3.15"),  # of Python
    patches={
        "watch": [
            Patch("http.client", "HTTPConnection", "request", request),
            Patch("http.client", "HTTPConnection", "putrequest", putrequest),
        ]
    },
)
