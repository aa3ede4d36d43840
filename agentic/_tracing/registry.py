"""The decorated functions of this process. A rerun asks here whether a model's tool would be traced."""

import gc
import sys
import types
import weakref
from collections.abc import Callable, Collection, Iterator
from typing import Any

from agentic._tracing.spec import CallSpec

_WRAPPER_REFERENCES = 2  # how many a wrapper has to the undecorated function
_RUNNING_CODE = (types.CellType, types.FrameType, types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)


class _Entry(weakref.ref[CallSpec]):
    """A weak reference to the spec of one decorated function. It keeps neither the function nor its wrapper alive."""

    _bare: weakref.ref[Callable[..., Any]] | None = None
    _is_shared: bool | None = None

    def set_bare(self, bare: Callable[..., Any]) -> None:
        """Keep a weak reference to the undecorated function, if it is a plain function."""
        if type(bare) is types.FunctionType:
            self._bare = weakref.ref(bare)

    def is_of(self, bare: object) -> bool:
        """Whether this is the entry of an undecorated function."""
        return self._bare is not None and self._bare() is bare

    def is_shared(self) -> bool:
        """Whether something else holds the undecorated function, as a framework does whose decorator is below ours."""
        if self._is_shared is None:
            bare = self._bare and self._bare()
            unshared = object()  # counting adds references of its own, and how many depends on the Python version
            has_more = bare is not None and sys.getrefcount(bare) - sys.getrefcount(unshared) > _WRAPPER_REFERENCES
            self._is_shared = has_more and not all(map(_is_no_registry, gc.get_referrers(bare)))
        return self._is_shared


_by_name: dict[str, list[_Entry]] = {}


def register(spec: CallSpec, bare: Callable[..., Any]) -> None:
    """Add a decorated function to the registry by its name, until the function is collected."""
    entries = _by_name.setdefault(spec.name, [])
    entry = _Entry(spec, entries.remove)  # a built-in, as Python would drop a timeout raised in a callback of ours
    entry.set_bare(bare)
    entries.append(entry)


def named(name: str) -> Iterator[CallSpec]:
    """Return the specs of the decorated functions that have this name."""
    return (spec for _, spec in _entries(name))


def spec_of(bare: object) -> CallSpec | None:
    """Return the spec of an undecorated function, which a framework has if its decorator is below ours."""
    entries = (pair for name in list(_by_name) for pair in _entries(name))
    return next((spec for entry, spec in entries if entry.is_of(bare)), None)


def is_decorated(name: str, argument_names: Collection[str] = ()) -> bool:
    """Whether a decorated function has this name and takes these arguments."""
    return any(spec.takes(argument_names) for spec in named(name))


def is_only_decorated(name: str, argument_names: Collection[str] = ()) -> bool:
    """Whether such a decorated function exists, and no framework holds its undecorated original."""
    return any(spec.takes(argument_names) and not entry.is_shared() for entry, spec in _entries(name))


def _entries(name: str) -> Iterator[tuple[_Entry, CallSpec]]:
    for entry in list(_by_name.get(name, ())):
        spec = entry()
        if spec is not None:
            yield entry, spec


def _is_no_registry(holder: object) -> bool:
    """Whether an object that refers to a function is a wrapper of it, or only a variable."""
    if type(holder) is dict:
        return "__wrapped__" in holder or "__builtins__" in holder or "__module__" in holder
    return issubclass(type(holder), _RUNNING_CODE) or type(holder).__module__.startswith("agentic.")
