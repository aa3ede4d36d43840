"""A stand-in for the `urlopen` of `urllib3`'s pools, through which `requests` sends too."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from agentic._formats.recognize import Outgoing, lowered
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch

_TRACER_FRAME = True


def urlopen(urllib3: ModuleType, pool: Any, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with watched(lambda: _outgoing(pool, *args, **kwargs)):
        return original(*args, **kwargs)


def _outgoing(
    pool: Any, method: str, url: str, body: object = None, headers: Any = None, *_: Any, **__: Any
) -> Outgoing:
    if url.startswith("/") and ":" not in pool.host:
        url = f"{pool.scheme}://{pool.host}{url}"
    return Outgoing(method, url, lowered(headers or pool.headers), body)


PATCHES = [Patch("urllib3.connectionpool", "HTTPConnectionPool", "urlopen", urlopen)]
