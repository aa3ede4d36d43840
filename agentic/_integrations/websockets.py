"""The integration for `websockets`, which the SDKs' live sessions use. It watches for unrecorded sessions."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

from agentic._formats.recognize import Outgoing
from agentic._integrations.base import Integration
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch

if TYPE_CHECKING:
    from websockets.http11 import Request

_TRACER_FRAME = True


def connect(websockets: ModuleType, protocol: object, original: Callable[[], Request]) -> Request:
    """Watch the opening handshake. The original method only makes the request, which its caller then sends."""
    request = original()
    with watched(lambda: Outgoing("GET", "/" + request.path.lstrip("/"), {"upgrade": "websocket"})):
        return request


WEBSOCKETS = Integration(
    module="websockets",
    tested_versions=("15.0", "16.1", "17.4"),
    patches={"watch": [Patch("websockets.client", "ClientProtocol", "connect", connect)]},
)
