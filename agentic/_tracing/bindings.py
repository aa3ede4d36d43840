"""Finds the data that a callable carries with it: its `self`, its partial arguments and its closure.

That data decides a tool's effect as much as its arguments do, so a rerun compares it too.
The globals that it reads are only searched for secrets.
"""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from agentic._secrets.names import SecretNames
from agentic._values.carried import GlobalReads
from agentic._values.digests import CLOSURE, FUNCTION, hash_of
from agentic_exporters.support.interruptions import raise_if_interruption, suppress


class Bindings:
    """The data that one callable is bound to. It is located at decoration, and read at each call."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fixed: dict[str, Any] = {}
        filled_in: tuple[Any, ...] = ()
        while isinstance(fn, functools.partial):  # its keywords are among the call's own arguments
            filled_in = (*fn.args, *filled_in)
            fn = fn.func
        if filled_in:
            self._fixed |= _by_name(fn, filled_in)
        inner = inspect.unwrap(fn, stop=inspect.ismethod)
        if inspect.ismethod(inner):
            self._fixed["self"] = inner.__self__
            inner = inspect.unwrap(inner.__func__)
        elif not (inspect.isroutine(inner) or inspect.isclass(inner)):
            self._fixed["self"] = inner  # an object with `__call__`
        self._cells: dict[str, types.CellType] = {}
        self._lambda_names: tuple[str, ...] | None = None
        self._code_and_globals: tuple[types.CodeType, dict[str, Any]] | None = None
        self._globals: tuple[SecretNames | None, GlobalReads | None] = (None, None)  # for the latest names
        if inspect.isfunction(inner):
            code = inner.__code__
            # Not the function itself: `registry.py` would conclude from one more reference that a framework holds it.
            self._code_and_globals = (code, inner.__globals__)
            if code.co_name == "<lambda>":  # all have one name, so the names that it uses tell which it is
                self._lambda_names = (*code.co_names, *code.co_freevars)
            self._cells = dict(zip(code.co_freevars, inner.__closure__ or (), strict=True))
            self._cells.pop("__class__", None)  # `super()` makes this one
        self.has_data = bool(self._fixed or self._cells)

    def global_reads(self, names: SecretNames) -> GlobalReads | None:
        """Return the globals that the callable may read under one of these names. None if it mentions no such name."""
        if self._globals[0] is not names:
            reads = GlobalReads.of(*self._code_and_globals, names) if self._code_and_globals else None
            self._globals = (names, reads)
        return self._globals[1]

    def values(self, owner: Any, with_closure: bool) -> dict[str, Any]:
        """Return the bound data by name. `owner` is the first argument of a call of a method, or None."""
        values = dict(self._fixed)
        if owner is not None:
            values["self"] = owner
        if with_closure:
            if self._lambda_names is not None:
                values[FUNCTION] = hash_of(sorted(self._lambda_names))
            for name, cell in self._cells.items():
                with suppress(ValueError):  # the variable has no value yet
                    values[f"{CLOSURE}.{name}"] = cell.cell_contents
        return values

    def variables(self, owner: Any) -> dict[str, Any]:
        """Return the bound data under the names that the program's code uses."""
        values = self.values(owner, with_closure=False)
        for name, cell in self._cells.items():
            with suppress(ValueError):  # the variable has no value yet
                values[name] = cell.cell_contents
        return values


def _by_name(fn: Callable[..., Any], positional: tuple[Any, ...]) -> dict[str, Any]:
    """Return a partial's positional arguments by the names of their parameters."""
    try:
        return dict(inspect.signature(fn).bind_partial(*positional).arguments)
    except (TypeError, ValueError, NameError):  # it has no signature, or one whose annotations can't be read
        raise_if_interruption()
        return {"partial": positional}
