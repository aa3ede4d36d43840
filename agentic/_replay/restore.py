"""Makes a recorded value again from its data and its shape.

A file is data from outside. No constructor, validator or other method of a class that it names is run: those ran when
the value was first made, and may not give the same twice.
"""

import collections
import enum
import itertools
import sys
from collections.abc import Callable
from typing import Any

from agentic._replay.errors import NotRestorable
from agentic._replay.find_class import ClassFinder
from agentic._replay.media import described_value
from agentic._replay.saved_errors import with_message
from agentic._secrets import MARK
from agentic._tree.node import Node
from agentic._values import classes, forms, left_out
from agentic._values.classes import ClassPlan
from agentic._values.codecs import CODECS, codec_name
from agentic._values.forms import Shape
from agentic_exporters.support.interruptions import raise_if_interruption

_EMPTY_SLOTS: dict[str, Callable[[], Any]] = {"set": set, "dict": dict, "NoneType": lambda: None}
_FLAGS_OF: Any = vars(enum.Flag)["_missing_"].__func__


class Restorer:
    """Restores the result or the error of a saved call of `fn`. If `is_masked`, a mask may stand for an object."""

    def __init__(self, saved: Node, fn: Callable[..., Any], is_masked: bool) -> None:
        self._saved = saved
        self._finder = ClassFinder(fn)
        self._is_masked = is_masked
        self._shared: dict[int, Any] = {}
        self._classes: dict[tuple[str, str], type] = {}
        self.has_left_out = False
        """Whether a `LeftOut` stands for one of the outcome's objects."""

    def restore(self, data: Any, shape: Shape | None) -> Any:
        """Return the value with this data and this shape. Raise `NotRestorable` if it can't be made."""
        try:
            return self._value(data, shape)
        except NotRestorable:
            raise
        except Exception as error:
            raise_if_interruption()
            problem = f"{type(error).__name__}: {str(error)[:200]}"
            raise NotRestorable(f"its recorded result no longer fits its classes ({problem})") from None

    def _value(self, data: Any, shape: Shape | None) -> Any:
        if shape is None:
            return data
        if self._is_masked and type(data) is str and MARK in data and not _is_text(shape):
            return data
        match shape.type:
            case "same":
                return self._shared[shape.id]
            case "list":
                made = self._share([], shape)
                made += self._members(data, shape)
                return made
            case "dict" | "dict_by_int" | "pairs":
                return self._dict(data, shape)
            case "tuple":
                return tuple(self._members(data, shape))
            case "set":
                made = self._share(set(), shape)
                made.update(map(_as_key, self._members(data, shape)))
                return made
            case "frozenset":
                return frozenset(map(_as_key, self._members(data, shape)))
            case "media":
                return self._share(described_value(self._saved, data), shape)
            case "enum" | "flags":
                return self._enum(data, shape)
            case "sentinel":
                return self._sentinel(data, shape)
            case "constant":
                return self._constant(data, shape)
            case "object":
                return self._object(data, shape)
            case _:
                return self._share(self._from_parts(self._value(data, shape.member(0)), shape), shape)

    def _from_parts(self, parts: Any, shape: Shape) -> Any:
        """Return a value that is saved as plain parts, such as a date, a path or an HTTP response."""
        if not all(map(_is_inert, _parts_in_use(parts, shape))):
            raise TypeError(f"a {shape.type} is made from plain data")
        match shape.type:
            case "pieces":
                starts = [0, *itertools.accumulate(shape.sizes[:-1])]
                # The last piece has the rest, as a mask may have changed the length.
                return [parts[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
            case "message":
                return with_message(shape.name.replace(":", "."), parts)
            case "response":
                return left_out.join_response(shape.name, parts)
            case "left_out":
                self.has_left_out = True
                return left_out.LeftOut(shape.name, bool(shape.detail), parts)
            case _:
                return CODECS[shape.type].join(parts, shape.detail)

    def _share(self, made: Any, shape: Shape) -> Any:
        """Remember a value that the outcome holds more than once, and return it."""
        if shape.id:
            self._shared[shape.id] = made
        return made

    def _members(self, data: list[Any], shape: Shape) -> list[Any]:
        if type(data) is not list:
            raise TypeError(f"a {shape.type} is written as a list")
        return [self._value(item, shape.member(position)) for position, item in enumerate(data)]

    def _dict(self, data: Any, shape: Shape) -> Any:
        made = self._share({}, shape)
        if shape.type == "pairs":
            for key, item in map(tuple.__iter__, self._members(data, shape)):
                made[_as_key(key)] = item
        else:
            keys = map(int, data) if shape.type == "dict_by_int" else data
            made.update(zip(keys, self._members(list(data.values()), shape), strict=True))
        return made

    def _class(self, shape: Shape) -> Any:
        key = (shape.name, shape.layout)
        if key not in self._classes:
            self._classes[key] = self._find(shape)
        return self._classes[key]

    def _find(self, shape: Shape) -> type:
        """Return the class that a shape names, if this process has it with the same fields."""
        module, _, name = shape.name[:200].partition(":")
        candidates = self._finder.candidates(shape.name)
        if not candidates:
            raise NotRestorable(
                f"its recorded outcome has a {name} of {module} in it, and this process has no such class yet. "
                "Import or define it before the rerun"
            )
        for kind in candidates:
            plan = classes.plan_of(kind)
            if issubclass(kind, enum.Enum) or (plan is not None and plan.layout == shape.layout):
                return kind
        if classes.plan_of(candidates[0]) is None:
            raise NotRestorable(f"its recorded outcome has a {name} in it, which is never made from a file")
        raise NotRestorable(f"the fields of {name} have changed since its result was recorded")

    def _enum(self, data: str, shape: Shape) -> Any:
        kind = self._class(shape)
        if shape.type == "enum" and issubclass(kind, enum.Enum):
            return kind._member_map_[data.partition(".")[2]]
        if not issubclass(kind, enum.Flag):
            raise TypeError(f"{shape.name} is no enum")
        value = int(shape.detail)
        known = kind._value2member_map_
        return known[value] if value in known else _FLAGS_OF(kind, value)

    def _constant(self, name: str, shape: Shape) -> Any:
        """Return a module's marker object, such as a sentinel for "not given"."""
        kind = self._class(shape)
        marker = vars(sys.modules[kind.__module__])[name]
        if type(marker) is not kind or not classes.has_identity_only(marker):
            raise TypeError(f"{name} is no longer a marker")
        return marker

    def _sentinel(self, name: str, shape: Shape) -> Any:
        """Return a module's built-in sentinel. The shape names the module."""
        marker = vars(sys.modules[shape.name])[name]
        if not classes.is_builtin_sentinel(marker):
            raise TypeError(f"{name} is no longer a sentinel")
        return marker

    def _object(self, data: dict[str, Any], shape: Shape) -> Any:
        kind = self._class(shape)
        plan = classes.plan_of(kind)
        if plan is None:
            raise TypeError(f"{shape.name} has become an enum")
        places = shape.places or forms.IN_DICT * len(data)
        attributes = list(zip(data, places, data.values(), strict=True))
        count = places.count(forms.AS_CONTENT) + places.count(forms.AS_FIELD)
        content = self._members([item for _, _, item in attributes[:count]], shape)
        made = self._share(_new_object(kind, plan, content, shape), shape)
        if plan.is_model:
            _prepare_model(made, plan, shape, list(data))
        for position, (name, place, item) in enumerate(attributes[count:], count):
            if place == forms.AS_CAUSE:
                value = self._cause(item, shape.member(position))
            else:
                value = self._value(item, shape.member(position))
            _set_attribute(made, plan, name, place, value)
        return made

    def _cause(self, data: Any, shape: Shape | None) -> Any:
        """Restore an exception's cause. Its class may be missing, if only the skipped tool imports that library."""
        if shape is not None and shape.type == "object" and not self._finder.candidates(shape.name):
            return with_message(shape.name.replace(":", "."), ", ".join(map(str, data["<args>"])))
        return self._value(data, shape)


def _is_text(shape: Shape) -> bool:
    """Whether a value of this shape can hold a mask."""
    return shape.type in ("pieces", "message", "builtins.bytes", "builtins.bytearray")


def _parts_in_use(parts: Any, shape: Shape) -> list[Any]:
    """Return the parts that are looked into while a value is put together. The others are only stored in it."""
    match shape.type:
        case "datetime.datetime" | "datetime.time" if type(parts) is list:
            return parts[:1]
        case "left_out" if type(parts) is dict:
            return []
        case "response" if type(parts) is dict:
            return [parts["status_code"], parts["headers"]]
        case "pydantic_core.ValidationError" if type(parts) is dict:
            used = [parts["title"]]
            for error in map(dict.copy, list.copy(parts["errors"])):
                context = dict.copy(error.get("ctx", {}))
                used += [error["type"], error["loc"], *(item for key, item in context.items() if key != "error")]
            return used
        case _:
            return [parts]


def _is_inert(value: Any) -> bool:
    """Whether using a value runs no method of a class that a file has chosen."""
    kind = type(value)
    if kind is list or kind is tuple:
        return all(map(_is_inert, value))
    if kind is dict:
        return all(map(_is_inert, value.items()))
    return value is None or kind is str or kind is bool or codec_name(kind) in CODECS


def _as_key(value: Any) -> Any:
    """Return a value for use as a key or a set's member. Raise if hashing it could run a class's own code."""
    if not classes.is_plain_key(value):
        raise TypeError(f"a {type(value).__name__} is never made a key from a file")
    return value


def _new_object(kind: type, plan: ClassPlan, content: list[Any], shape: Shape) -> Any:
    """Make an object with its content and no attributes. Only methods of its built-in base are called."""
    base: Any = plan.base
    if base is tuple and plan.fields:
        if len(content) != len(plan.fields):
            raise ValueError(f"{plan.name} has {len(plan.fields)} fields")
        return tuple.__new__(kind, content)
    if base not in (*classes.IMMUTABLES, *classes.CONTAINERS) and not classes.is_exception_group(base):
        return base.__new__(kind)
    held: Any = content[0]
    if not _is_content_of(base, held):  # another type's own methods would be asked for its items
        raise TypeError(f"the content of {plan.name} is a {type(held).__name__}")
    if classes.is_exception_group(base):
        message, members = held
        return base.__new__(kind, message, list.copy(members))
    if base in classes.IMMUTABLES:
        return base.__new__(kind, held)
    made = base.__new__(kind)
    if base is collections.deque:
        base.__init__(made, held, int(shape.detail) if shape.detail else None)
    elif issubclass(base, dict):
        for key, item in held.items():
            base.__setitem__(made, key, item)
        if base is collections.defaultdict and shape.detail:
            vars(base)["default_factory"].__set__(made, classes.FACTORIES[shape.detail])
    else:
        base.__init__(made, held)
    return made


def _is_content_of(base: type, held: object) -> bool:
    """Whether a value has exactly the type in which the content of this built-in base is saved."""
    if issubclass(base, dict):
        return type(held) is dict
    if base is collections.deque or classes.is_exception_group(base):
        return type(held) is list
    return type(held) is (bytes if base is bytearray else base)


def _prepare_model(made: Any, plan: ClassPlan, shape: Shape, names: list[str]) -> None:
    """Fill the slots in which pydantic keeps what isn't a field."""
    for slot, held in zip(classes.PYDANTIC_SLOTS, shape.detail.split(), strict=True):
        if held != "unset":
            plan.slots[slot].__set__(made, _EMPTY_SLOTS[held]())
    unset = set(shape.unset)
    given = [name for position, name in enumerate(names) if position not in unset]
    if given:
        plan.slots["__pydantic_fields_set__"].__get__(made).update(given)


def _set_attribute(made: Any, plan: ClassPlan, name: str, place: str, value: Any) -> None:
    """Store an attribute where it was, past any `__setattr__` or property."""
    match place:
        case forms.IN_DICT if type(made).__dictoffset__:
            classes.instance_dict(made)[name] = value
        case forms.IN_SLOT:
            plan.slots[name].__set__(made, value)
        case forms.IN_EXTRA:
            plan.slots["__pydantic_extra__"].__get__(made)[name] = value
        case forms.IN_PRIVATE:
            plan.slots["__pydantic_private__"].__get__(made)[name] = value
        case forms.AS_ARGS:
            vars(BaseException)["args"].__set__(made, list.copy(value))
        case forms.AS_CAUSE:
            vars(BaseException)["__cause__"].__set__(made, value)
        case _:
            raise TypeError(f"{plan.name} has no place for {name}")
