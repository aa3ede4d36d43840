"""Stand-ins for the calls of `grpc` and `grpc.aio`. Their stubs may be older than the patch, so channels won't do."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from agentic._formats.recognize import Outgoing, asks_model
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch

_TRACER_FRAME = True
_WAYS_TO_CALL = {
    "UnaryUnary": ("__call__", "with_call", "future"),
    "UnaryStream": ("__call__",),
    "StreamUnary": ("__call__", "with_call", "future"),
    "StreamStream": ("__call__",),
}


def call(grpc: ModuleType, stub: Any, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with watched(lambda: _outgoing(stub, args[0] if args else kwargs.get("request"))):
        return original(*args, **kwargs)


def _outgoing(stub: Any, message: Any) -> Outgoing:
    path = stub._method.decode()  # noqa: SLF001
    request = Outgoing("POST", path)
    if not asks_model(request):
        return request
    if hasattr(type(message), "pb"):  # Google's clients wrap their messages
        message = type(message).pb(message)
    return Outgoing("POST", path, body=MessageToDict(message) if isinstance(message, Message) else None)


PATCHES = [
    *(
        Patch("grpc._channel", f"_{kind}MultiCallable", way, call)
        for kind, ways in _WAYS_TO_CALL.items()
        for way in ways
    ),
    *(Patch("grpc.aio._channel", f"{kind}MultiCallable", "__call__", call) for kind in _WAYS_TO_CALL),
]
