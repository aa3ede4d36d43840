"""Passes a reloader's edit of a wrapper on to the function that it wraps.

A reloader, such as IPython's `%autoreload`, updates a function in place: it assigns `__code__`, the defaults and
`__dict__` from the new definition. If that is decorated too, its `__dict__` has the new function and options.
"""

import functools
import inspect
import types
from typing import Any

PARTS = ("__code__", "__defaults__", "__kwdefaults__", "__closure__", "__globals__", "__dict__")
"""The attributes of a function that a reloader assigns."""
OPTIONS = "_agentic_options"
"""The key of the decorator's options in a wrapper's `__dict__`."""
_IDENTITY = ("__module__", "__name__", "__qualname__")


def assign(fn: Any, name: str, value: Any) -> Any:
    """Set one of the `PARTS` of a function. Return the function, or a copy that replaces it."""
    if name == "__dict__":
        new = value.get("__wrapped__")
        if OPTIONS in value and inspect.isfunction(new) and new.__code__ is fn.__code__:
            _copy_remaining_parts(fn, new)
    elif name == "__code__" and inspect.iscode(value) and _needs_other_cells(fn, value):
        # Python would refuse, and IPython would then write into the wrapper's memory as if it were a function's.
        return _with_code(fn, value)
    else:
        setattr(fn, name, value)
    return fn


def merged_attributes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Return a wrapper's `__dict__` after a reloader has assigned `new` to it.

    A wrapper keeps its name and docstring in its `__dict__`, unlike a real function, so they are carried over.
    """
    kept: dict[str, Any] = {name: old[name] for name in functools.WRAPPER_ASSIGNMENTS if name in old}
    identity = {name: old[name] for name in _IDENTITY if name in old}
    return {**kept, **new, **identity}


def _cells(fn: Any) -> dict[str, types.CellType]:
    """Return a function's closure cells by variable name."""
    return dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))


def _needs_other_cells(fn: Any, code: types.CodeType) -> bool:
    return type(fn) is types.FunctionType and code.co_freevars != fn.__code__.co_freevars


def _with_code(fn: Any, code: types.CodeType) -> Any:
    """Return a copy of a function with code that has other free variables. The new variables are unset."""
    cells = _cells(fn)
    closure = tuple(cells.get(name, types.CellType()) for name in code.co_freevars)
    copy = types.FunctionType(code, fn.__globals__, fn.__name__, fn.__defaults__, closure or None)
    copy.__module__ = fn.__module__
    copy.__qualname__ = fn.__qualname__
    copy.__kwdefaults__ = fn.__kwdefaults__
    return copy


def _copy_remaining_parts(fn: Any, new: Any) -> None:
    """Copy from `new` to `fn` what reloaders leave out: the closure, docstring, keyword defaults and attributes.

    The closure matters under another decorator, where it holds the edited function.
    """
    empty = types.CellType()
    cells = _cells(fn)
    for name, cell in _cells(new).items():
        # `super()` goes on meaning the class that the method is in.
        if cell != empty and (name != "__class__" or cells[name] == empty):
            cells[name].cell_contents = cell.cell_contents
    fn.__doc__ = new.__doc__
    fn.__kwdefaults__ = new.__kwdefaults__
    fn.__dict__ = dict(new.__dict__)
