"""The integration for `urllib3`, through which `requests` sends too. It watches for unrecorded requests."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from agentic._formats.recognize import Outgoing, lowercase_headers
from agentic._integrations.base import Integration
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch

if TYPE_CHECKING:
    from urllib3 import HTTPConnectionPool

_TRACER_FRAME = True


def urlopen(
    urllib3: ModuleType, pool: HTTPConnectionPool, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> object:
    with watched(lambda: _outgoing(pool, *args, **kwargs)):
        return original(*args, **kwargs)


def _outgoing(
    pool: HTTPConnectionPool,
    method: str,
    url: str,
    body: object = None,
    headers: object = None,
    *_: object,
    **__: object,
) -> Outgoing:
    if url.startswith("/") and ":" not in pool.host:
        url = f"{pool.scheme}://{pool.host}{url}"
    return Outgoing(method, url, lowercase_headers(headers or pool.headers), body)


URLLIB3 = Integration(
    module="urllib3",
    tested_versions=("2.8",),
    patches={"watch": [Patch("urllib3.connectionpool", "HTTPConnectionPool", "urlopen", urlopen)]},
)
