"""Generators, files and sockets close when their last reference goes. A finished node must not be that one."""

from __future__ import annotations

import io
import sys
import types
import weakref
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentic.context import Context


class Transient:
    """Marks the tracer's own stand-ins for generators."""

    __slots__ = ()


class _Weak(weakref.ref[Any]):
    pass


class Loosened:
    """`params` or `output` of a node that holds some of it weakly. Other nodes' own attribute hides this."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, node: Context | None, owner: type | None = None) -> Any:
        if node is None:
            return None
        held = node._loose[self._name]
        return _strong(held) if self._name == "output" else {name: _strong(value) for name, value in held.items()}


def loosen(node: Context) -> None:
    params = {name: _weak(value) for name, value in node.params.items()}
    output = _weak(node.output)
    node._loose = {"params": params, "output": output}
    if type(output) is _Weak:
        del node.output
    if any(type(value) is _Weak for value in params.values()):
        del node.params


def _weak(value: Any) -> Any:
    socket = getattr(sys.modules.get("socket"), "socket", Transient)
    kinds = (Transient, types.GeneratorType, types.AsyncGeneratorType, io.IOBase.__base__ or io.IOBase, socket)
    is_transient = issubclass(type(value), kinds) and not issubclass(type(value), io.StringIO | io.BytesIO)
    return _Weak(value) if is_transient else value


def _strong(value: Any) -> Any:
    return value() if type(value) is _Weak else value
