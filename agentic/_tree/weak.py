"""Generators, files and sockets close when their last reference goes. A finished node must not be that one."""

import io
import sys
import types
import weakref
from typing import Any

from agentic._tree.node import Node


class ClosesItself:
    """Marks the tracer's own stand-ins for generators."""

    __slots__ = ()


class _Weak(weakref.ref[Any]):
    """A weak reference of ours, as opposed to one that the application passed."""


_CLOSING = (ClosesItself, types.GeneratorType, types.AsyncGeneratorType, io.IOBase.__base__ or io.IOBase)


class WeakField:
    """Reads `params` or `output` of a node that holds some of it weakly. Other nodes' own attribute hides this."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, node: Node | None, owner: type | None = None) -> Any:
        if node is None or node.live.weak is None:
            return None
        held = node.live.weak[self._name]
        return _strong(held) if self._name == "output" else {name: _strong(value) for name, value in held.items()}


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
