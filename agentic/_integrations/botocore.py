"""Stand-ins for the `send` of `botocore` and `aiobotocore`.

They take any error of the client below them for a lost connection, and retry. So a refusal is raised above that.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from agentic._formats.recognize import Outgoing, lowered
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch

_TRACER_FRAME = True


def send(botocore: ModuleType, session: object, original: Callable[..., Any], request: Any) -> Any:
    with watched(lambda: _outgoing(request)):
        return original(request)


async def async_send(botocore: ModuleType, session: object, original: Callable[..., Any], request: Any) -> Any:
    with watched(lambda: _outgoing(request)):
        return await original(request)


def _outgoing(request: Any) -> Outgoing:
    return Outgoing(request.method, request.url, lowered(request.headers), request.body)


PATCHES = [
    Patch("botocore.httpsession", "URLLib3Session", "send", send),
    Patch("aiobotocore.httpsession", "AIOHTTPSession", "send", async_send),
]
