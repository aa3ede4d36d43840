"""The values that a node doesn't hold itself.

Generators, files and sockets close when their last reference goes, and a finished node must not be that one. A
loaded node's long values share what they repeat, and would fill memory if each were held whole.
"""

import io
import sys
import types
import weakref
from typing import Any

from agentic._tree.node import Node
from agentic._values import decode
from agentic._values.parts import whole


class ClosesItself:
    """Marks the tracer's own stand-ins for generators."""

    __slots__ = ()


class _Weak(weakref.ref[Any]):
    """A weak reference of ours, as opposed to one that the application passed."""


_CLOSING = (
    ClosesItself,
    types.GeneratorType,
    types.CoroutineType,
    types.AsyncGeneratorType,
    io.IOBase.__base__ or io.IOBase,
)


class ValueField:
    """Reads `params`, `output` or `raw_reply` of a node that has no attribute of that name itself.

    Such a node holds some of the value weakly, or has only its snapshot, which is then read anew each time.
    """

    def __init__(self, name: str, snapshot: str) -> None:
        self._name, self._snapshot = name, snapshot

    def __get__(self, node: Node | None, owner: type | None = None) -> Any:
        if node is None:
            return None
        weak = node.live.weak  # read once, as another thread may make the node let go
        if weak is None or self._name not in weak:
            return decode(whole(getattr(node.recorded, self._snapshot) or "null"))
        held = weak[self._name]
        return _strong(held) if self._name == "output" else {name: _strong(value) for name, value in held.items()}


SNAPSHOT_OF = {"params": "args", "output": "result", "raw_reply": "reply"}
"""For each value of a node, the field of its `Recorded` that has the snapshot."""
STORED_AS = {**SNAPSHOT_OF, "state": "state"}
"""For each field of a line that may have parts, the field of a node's `Recorded`."""
for _names in SNAPSHOT_OF.items():
    setattr(Node, _names[0], ValueField(*_names))


def hold_weakly(node: Node) -> None:
    """Let go of the arguments and the result that would close by themselves."""
    closing = (*_CLOSING, getattr(sys.modules.get("socket"), "socket", ClosesItself))
    for value in (node.output, *node.params.values()):
        if issubclass(type(value), closing):
            break
    else:
        return

    def weak(value: Any) -> Any:
        closes = issubclass(type(value), closing) and not issubclass(type(value), io.StringIO | io.BytesIO)
        return _Weak(value) if closes else value

    node.live.weak = {"params": {name: weak(value) for name, value in node.params.items()}, "output": weak(node.output)}
    del node.params, node.output


def _strong(value: Any) -> Any:
    return value() if type(value) is _Weak else value
