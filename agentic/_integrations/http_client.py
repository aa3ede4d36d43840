"""Stand-ins for the two ways to begin a request in `http.client`, through which `urllib` sends too."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from agentic._formats.recognize import Outgoing, lowered
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch

_TRACER_FRAME = True


def request(http: ModuleType, connection: Any, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with watched(lambda: _outgoing(connection, *args, **kwargs)):
        return original(*args, **kwargs)


def _outgoing(connection: Any, method: str, url: str, body: object = None, headers: Any = None, **_: Any) -> Outgoing:
    if url.startswith("/") and ":" not in connection.host:
        url = f"//{connection.host}{url}"
    return Outgoing(method, url, lowered(headers), body)


def putrequest(
    http: ModuleType, connection: Any, original: Callable[..., Any], method: str, url: str, *args: Any, **kwargs: Any
) -> Any:
    """A request that is written piece by piece is known by its path alone."""
    with watched(lambda: Outgoing(method, url)):
        return original(method, url, *args, **kwargs)


PATCHES = [
    Patch("http.client", "HTTPConnection", "request", request),
    Patch("http.client", "HTTPConnection", "putrequest", putrequest),
]
