"""The integration for `grpc` and `grpc.aio`, which watches for unrecorded requests.

It hooks the callables of a stub, and not the channels that make them, as a stub may be older than the hook.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from agentic._formats.base import Json
from agentic._formats.recognize import Outgoing, asks_model
from agentic._integrations.base import Integration
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch

_TRACER_FRAME = True
_METHODS_BY_KIND = {
    "UnaryUnary": ("__call__", "with_call", "future"),
    "UnaryStream": ("__call__",),
    "StreamUnary": ("__call__", "with_call", "future"),
    "StreamStream": ("__call__",),
}


def call(grpc: ModuleType, stub: Any, original: Callable[..., Any], *args: object, **kwargs: object) -> object:
    with watched(lambda: _outgoing(stub, args[0] if args else kwargs.get("request"))):
        return original(*args, **kwargs)


def _outgoing(stub: Any, message: object) -> Outgoing:
    path = stub._method.decode()  # noqa: SLF001
    request = Outgoing("POST", path)
    if not asks_model(request):
        return request
    return Outgoing("POST", path, body=_as_json(message))


def _as_json(message: Any) -> Json | None:
    """Return the fields of a protobuf message, or None for anything else, such as a stream of messages."""
    # Imported here, since `instrument()` loads this module and has no use for protobuf.
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import Message

    if hasattr(type(message), "pb"):  # Google's clients wrap their messages
        message = type(message).pb(message)
    return MessageToDict(message) if isinstance(message, Message) else None


def _patches() -> list[Patch]:
    patches = []
    for kind, methods in _METHODS_BY_KIND.items():
        patches += [Patch("grpc._channel", f"_{kind}MultiCallable", method, call) for method in methods]
        patches.append(Patch("grpc.aio._channel", f"{kind}MultiCallable", "__call__", call))
    return patches


GRPC = Integration(module="grpc", tested_versions=("1.86",), patches={"watch": _patches()})
