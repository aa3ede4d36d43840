"""Makes a value from its snapshot and an annotation. As in any rerun, no constructor or validator of a class runs."""

import collections.abc
import dataclasses
import datetime
import enum
import re
import types
import typing
from collections.abc import Iterator
from typing import Any

import pydantic
import typing_extensions

from agentic._replay.media import described_value
from agentic._tree.node import Node
from agentic._values import media
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

_JSON_TYPES = (str, int, float, bool, type(None))
_UNIONS = (typing.Union, types.UnionType)
_TIMEDELTA = re.compile(r"(?:(-?\d+) days?, )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def readings(data: Any, hint: Any, saved: Node) -> Iterator[Any]:
    """Yield the values of this type that a snapshot in a saved call may stand for."""
    hint = _bare(hint)
    for member in typing.get_args(hint) if typing.get_origin(hint) in _UNIONS else [hint]:
        try:
            value = _value(data, member, saved)
        except Exception:
            raise_if_interruption()
            continue
        yield value


def hints_of(owner: Any) -> dict[str, Any]:
    """Return a function's or a class's annotations, without those that only a type checker can evaluate."""
    with suppress(Exception):
        return typing.get_type_hints(owner)
    hints: dict[str, Any] = {}
    with suppress(Exception):
        for name, annotation in owner.__annotations__.items():
            with suppress(Exception):
                holder = types.SimpleNamespace(__annotations__={name: annotation})
                hints |= typing.get_type_hints(holder, owner.__globals__)
    return hints


def _bare(hint: Any) -> Any:
    """Return a type without the `Annotated`, the `NewType` or the alias around it."""
    if typing.get_origin(hint) is typing.Annotated:
        return _bare(typing.get_args(hint)[0])
    if type(hint).__name__ == "TypeAliasType":
        return _bare(hint.__value__)
    return _bare(hint.__supertype__) if isinstance(hint, typing.NewType) else hint


def _value(data: Any, hint: Any, saved: Node) -> Any:
    """Return the value of this type that a snapshot stands for. Raise if there is none."""
    hint = _bare(hint)
    kind = typing.get_origin(hint) or hint
    members = typing.get_args(hint)
    if type(data) is str and media.DESCRIPTION.fullmatch(data):
        return described_value(saved, data)
    if kind in _UNIONS:
        return next(readings(data, hint, saved))
    if kind is typing.Literal:
        return next(member for member in members if data == _snapshot_of_literal(member))
    if kind is Any or kind is object or not isinstance(kind, type):
        return _collection(data, type(data), (), saved) if type(data) in (list, dict) else data
    if data is None or (kind in _JSON_TYPES and type(data) is kind) or (kind is float and type(data) is int):
        return data
    if issubclass(kind, enum.Enum):
        return kind[data.partition(".")[2]]
    if _has_fields(kind):
        return _object(data, kind, saved)
    if type(data) in (list, dict):
        return _collection(data, kind, members, saved)
    if kind is datetime.timedelta:
        days, hours, minutes, seconds = (float(part or 0) for part in _TIMEDELTA.findall(data)[0])
        return datetime.timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    if kind in (datetime.datetime, datetime.date, datetime.time):
        return kind.fromisoformat(data)
    return pydantic.TypeAdapter(kind).validate_python(data)  # such as a `Decimal`, a `UUID` or a `Path`


def _snapshot_of_literal(value: object) -> object:
    return f"{type(value).__name__}.{value.name}" if isinstance(value, enum.Enum) else value


def _collection(data: Any, kind: type, members: tuple[Any, ...], saved: Node) -> Any:
    """Return a list, a tuple, a set or a dict."""
    if type(data) is dict:
        if not issubclass(kind, collections.abc.Mapping):
            raise TypeError("it is no mapping")
        key_hint, item_hint = members or (Any, Any)
        return {_value(key, key_hint, saved): _value(item, item_hint, saved) for key, item in data.items()}
    if kind is tuple and members and members[-1] is not ...:
        return tuple(_value(item, member, saved) for item, member in zip(data, members, strict=True))
    items = [_value(item, members[0] if members else Any, saved) for item in data]
    if kind in (tuple, set, frozenset, collections.deque):
        return kind(items)
    if not issubclass(list, kind):
        raise TypeError("it is no list")
    return items


def _has_fields(kind: type) -> bool:
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "__attrs_attrs__") or is_named_tuple
    return is_record or issubclass(kind, pydantic.BaseModel) or typing_extensions.is_typeddict(kind)


def _object(data: dict[str, Any], kind: Any, saved: Node) -> Any:
    """Return a dataclass, an attrs class, a pydantic model, a named tuple or a typed dict."""
    is_model = issubclass(kind, pydantic.BaseModel)
    hints = {name: field.annotation for name, field in kind.model_fields.items()} if is_model else hints_of(kind)
    values = {name: _value(item, hints.get(name, Any), saved) for name, item in data.items()}
    if typing_extensions.is_typeddict(kind):
        return values
    if issubclass(kind, tuple):
        return kind(**values)
    if is_model:
        required = {name for name, field in kind.model_fields.items() if field.is_required()}
        takes_any = kind.model_config.get("extra") == "allow"
        if not required <= values.keys() or not (takes_any or values.keys() <= hints.keys()):
            raise TypeError("its fields have changed")
        return kind.model_construct(**values)
    if dataclasses.is_dataclass(kind):
        values = _with_defaults(values, dataclasses.fields(kind))
    made: Any = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(made, name, value)
    return made


def _with_defaults(values: dict[str, Any], fields: tuple[dataclasses.Field[Any], ...]) -> dict[str, Any]:
    """Return the values of a dataclass's fields. A field that is newer than the record gets its default."""
    complete = dict(values)
    for field in fields:
        if field.name not in values and field.default is not dataclasses.MISSING:
            complete[field.name] = field.default
        elif field.name not in values and field.default_factory is not dataclasses.MISSING:
            complete[field.name] = field.default_factory()
    if complete.keys() != {field.name for field in fields}:
        raise TypeError("its fields have changed")
    return complete
