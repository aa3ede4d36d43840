"""Finds the class that a file names among those that the process has. A file never causes an import."""

import enum
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from agentic._values.classes import full_name
from agentic._values.readers import is_pydantic_model
from agentic._wrapping.target import signature_of, unpartial
from agentic_exporters.support.interruptions import suppress

_SCRIPTS = ("__main__", "__mp_main__")
_MAX_NEARBY = 1000


class ClassFinder:
    """Finds the classes that are named in the recorded outcome of a call of `fn`."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn

    def candidates(self, name: str) -> list[type]:
        """Return the classes that `module:qualified.name` may mean, the likeliest first."""
        module, _, qualified = name.partition(":")
        # A function that defines a class makes a new one at each call, so the tool's own comes first.
        nearby = [kind for kind in self._nearby if full_name(kind) == name]
        if nearby:
            return nearby + self._all_named(name) if "<locals>" in name else nearby
        in_module = _in_module(module, qualified)
        if in_module is not None:
            return [in_module]
        return self._all_named(name) or self._moved(module, qualified)

    def _all_named(self, name: str) -> list[type]:
        return [kind for kind in self._all if full_name(kind) == name]

    def _moved(self, module: str, qualified: str) -> list[type]:
        """Return the classes of this name in other modules, as a script's are once the script is imported."""
        nearby = [kind for kind in self._nearby if _qualified(kind) == qualified]
        if nearby:
            return nearby
        namesakes = [kind for kind in self._all if _qualified(kind) == qualified]
        if module not in _SCRIPTS:
            return [kind for kind in namesakes if kind.__module__ in _SCRIPTS]
        own_module = getattr(self._fn, "__module__", None)
        likeliest = [kind for kind in namesakes if kind.__module__ in (own_module, *_SCRIPTS)] or namesakes
        return likeliest if len({kind.__module__ for kind in likeliest}) == 1 else []

    @functools.cached_property
    def _nearby(self) -> list[type]:
        """The classes that the function's return annotation and its closure lead to."""
        return [*annotated_classes(self._fn).values(), *_in_closures(self._fn)]

    @functools.cached_property
    def _all(self) -> list[type]:
        """Every class of this process. Among the subclasses of one base, the latest comes first."""
        found: dict[int, type] = {}
        pending: list[type] = [object]
        while pending:
            kind = pending.pop()
            if id(kind) not in found:
                found[id(kind)] = kind
                pending += type.__subclasses__(kind)
        return [kind for kind in found.values() if hasattr(kind, "__module__")]


def _qualified(kind: type) -> str:
    return full_name(kind).partition(":")[2]


def _in_module(module: str, qualified: str) -> type | None:
    """Return the class with this qualified name, if a module that is already imported has it."""
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        if not issubclass(type(found), type | types.ModuleType):
            return None
        found = inspect.getattr_static(found, part, None)
    is_same = issubclass(type(found), type) and _qualified(found) == qualified
    return found if is_same else None


def _in_closures(fn: Callable[..., Any]) -> Iterator[type]:
    """Yield the classes in a function's closure and defaults, and the classes of the objects there."""
    pending: list[Any] = [fn]
    seen: set[int] = set()
    while pending and len(seen) < _MAX_NEARBY:
        value = pending.pop(0)
        if id(value) in seen:
            continue
        seen.add(id(value))
        kind = type(value)
        if kind is types.MethodType:
            pending.append(value.__func__)
        elif kind is types.FunctionType:
            pending += value.__defaults__ or ()
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # the cell is empty
                    pending.append(cell.cell_contents)
        else:
            yield value if issubclass(kind, type) else kind


def annotated_classes(fn: Callable[..., Any]) -> dict[str, type]:
    """Return, by name, the classes in a function's return annotation and their fields, with their subclasses."""
    found: dict[str, type] = {}
    pending = [_return_annotation(fn)]
    seen: dict[int, object] = {}  # it keeps each hint alive, so that no id is used again
    while pending:
        hint = pending.pop(0)
        if id(hint) in seen:
            continue
        seen[id(hint)] = hint
        origin = typing.get_origin(hint)
        if isinstance(hint, enum.Enum):  # in a `Literal`
            pending.append(type(hint))
        elif origin is not None:
            pending += (origin, *typing.get_args(hint))
        elif type(hint).__name__ == "TypeAliasType":
            pending.append(hint.__value__)
        elif hint is tuple:
            found["tuple"] = tuple
        elif isinstance(hint, type) and hint.__module__.partition(".")[0] not in sys.stdlib_module_names:
            found.setdefault(hint.__name__, hint)
            pending += (*_field_annotations(hint), *type.__subclasses__(hint))
    return found


def _return_annotation(fn: Callable[..., Any]) -> Any:
    """Evaluate only a function's return annotation: the others may name what only type checkers import."""
    inner = inspect.unwrap(unpartial(fn))
    if inspect.isclass(inner):
        return inner
    body: Any = inner if inspect.isroutine(inner) else inner.__call__
    with suppress(Exception):
        holder = types.SimpleNamespace(__annotations__={"return": signature_of(fn).return_annotation})
        nonlocals = dict(inspect.getclosurevars(body).nonlocals)
        return typing.get_type_hints(holder, body.__globals__, nonlocals)["return"]
    return None


def _field_annotations(kind: Any) -> Iterable[Any]:
    with suppress(Exception):
        if is_pydantic_model(kind):
            return [field.annotation for field in kind.model_fields.values()]
        return typing.get_type_hints(kind).values()
    return ()
