"""A stand-in for the opening handshake of `websockets`, which the SDKs' live sessions use."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from agentic._formats.recognize import Outgoing
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch

_TRACER_FRAME = True


def connect(websockets: ModuleType, protocol: object, original: Callable[..., Any]) -> Any:
    """The original only makes the handshake's request, which its caller then sends."""
    request = original()
    with watched(lambda: Outgoing("GET", "/" + request.path.lstrip("/"), {"upgrade": "websocket"})):
        return request


PATCHES = [Patch("websockets.client", "ClientProtocol", "connect", connect)]
