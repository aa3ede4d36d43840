"""Holds a finished call's generators, files and sockets weakly.

Those close when their last reference goes, and a finished node must not be that reference.
"""

import io
import sys
import types
import weakref
from typing import Any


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


class WeakValues:
    """The arguments and the result of a call. One that closes itself reads as None once it is gone."""

    def __init__(self, params: dict[str, Any], output: Any) -> None:
        self._params = {name: _weak(value) for name, value in params.items()}
        self._output = _weak(output)

    @property
    def params(self) -> dict[str, Any]:
        return {name: _strong(value) for name, value in self._params.items()}

    @property
    def output(self) -> Any:
        return _strong(self._output)


def has_self_closing(params: dict[str, Any], output: Any) -> bool:
    """Whether an argument or the result is a generator, a coroutine, a file or a socket."""
    closing = _closing_types()
    for value in (output, *params.values()):  # noqa: SIM110  # it runs for each call, and a loop is quicker
        if issubclass(type(value), closing):
            return True
    return False


def _closing_types() -> tuple[type, ...]:
    return (*_CLOSING, getattr(sys.modules.get("socket"), "socket", ClosesItself))


def _weak(value: Any) -> Any:
    closes = issubclass(type(value), _closing_types()) and not issubclass(type(value), io.StringIO | io.BytesIO)
    return _Weak(value) if closes else value


def _strong(value: Any) -> Any:
    return value() if type(value) is _Weak else value
