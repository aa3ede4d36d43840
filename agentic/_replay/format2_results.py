"""A result of format 2 as the value that it was. Its classes are found through the function's annotation."""

import dataclasses
import datetime
import decimal
import enum
import inspect
import pathlib
import sys
import types
import typing
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from agentic._replay.errors import NotRestorable
from agentic._snapshot import MARK, Form
from agentic._snapshot.classes import class_member
from agentic._snapshot.readers import is_pydantic_model
from agentic._wrapping.target import signature_of, unpartial
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_READ_TEXT: dict[str, Callable[[str], Any]] = {
    **{kind.__name__: kind.fromisoformat for kind in (datetime.datetime, datetime.date, datetime.time)},
    **{kind.__name__: kind for kind in (float, decimal.Decimal, uuid.UUID, type(pathlib.Path()))},
}
_IS_OF_TYPE: dict[str, Callable[[type], bool]] = {
    "enum": lambda kind: issubclass(kind, enum.Enum),
    "dataclass": dataclasses.is_dataclass,
    "model": is_pydantic_model,
    "named_tuple": lambda kind: issubclass(kind, tuple) and hasattr(kind, "_fields"),
}


def restore(plain: Any, form: Form | None, fn: Callable[..., Any]) -> Any:
    """No constructor or validator runs: they ran when the value was made, and may not give the same twice."""
    try:
        return plain if form is None else _restore(plain, form, annotated_classes(fn))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise_if_interruption()
        raise NotRestorable(f"its recorded result no longer fits its classes ({type(error).__name__})") from None


def _restore(plain: Any, form: Form | None, classes: dict[str, type]) -> Any:
    if form is None or form.type == "pieces" or (isinstance(plain, str) and MARK in plain):
        return plain
    if form.type == "text":
        return _READ_TEXT[form.name](plain)
    if form.type == "enum":
        return _class(form, classes)[plain.partition(".")[2]]
    listed = plain.values() if isinstance(plain, dict) else plain
    values = [_restore(item, form.each or form.members.get(n), classes) for n, item in enumerate(listed)]
    if form.type in _COLLECTIONS:
        return _COLLECTIONS[form.type](values)
    members = dict(zip(map(int, plain) if form.type == "dict_by_int" else plain, values, strict=True))
    return members if form.type in ("dict", "dict_by_int") else _object(_class(form, classes), members, form)


def _class(form: Form, classes: dict[str, type]) -> Any:
    kind = classes.get(form.name)
    if kind is None or not _IS_OF_TYPE[form.type](kind):
        raise NotRestorable(f"its result has a {form.name} in it, which its return annotation doesn't lead to")
    if class_member(kind, "__del__") is not None:
        raise NotRestorable(f"its result has a {form.name} in it, which is never made from a file")
    return kind


def _object(kind: Any, members: dict[Any, Any], form: Form) -> Any:
    if form.type == "model":
        names = list(kind.model_fields)
    else:
        names = kind._fields if form.type == "named_tuple" else [field.name for field in dataclasses.fields(kind)]
    fields = {name: members.pop(name) for name in names if name in members}
    takes_extra = form.type == "model" and kind.model_config.get("extra") == "allow"
    if len(fields) < len(names) or (members and not takes_extra):
        raise NotRestorable(f"the fields of {form.name} have changed since its result was recorded")
    if form.type == "named_tuple":
        return kind._make(fields.values())
    made = object.__new__(kind)
    if form.type == "model":  # as unpickling does it
        given = {name for position, name in enumerate([*fields, *members]) if position not in form.unset}
        # What an SDK has put in `__dict__`, such as `_request_id`, is listed with the extra fields but is never set.
        private = {name: members.pop(name) for name in list(members) if name.startswith("_") and name not in given}
        state = {"__dict__": fields | private, "__pydantic_fields_set__": given, "__pydantic_private__": None}
        made.__setstate__({**state, "__pydantic_extra__": members if takes_extra else None})
    else:
        for name, value in fields.items():
            object.__setattr__(made, name, value)
    return made


def annotated_classes(fn: Callable[..., Any]) -> dict[str, type]:
    """By name: the classes in a function's return annotation, those in their fields, and their subclasses."""
    found: dict[str, type] = {}
    pending, seen = [_return_annotation(fn)], {}
    while pending:
        if id(hint := pending.pop(0)) in seen:
            continue
        seen[id(hint)] = hint
        if isinstance(hint, enum.Enum):  # in a `Literal`
            pending.append(type(hint))
        elif (origin := typing.get_origin(hint)) is not None:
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
    """The others aren't evaluated, as they may name what is imported only for type checkers."""
    inner = inspect.unwrap(unpartial(fn))
    if inspect.isclass(inner):
        return inner
    body: Any = inner if inspect.isroutine(inner) else inner.__call__
    with suppress(Exception):
        holder = types.SimpleNamespace(__annotations__={"return": signature_of(fn).return_annotation})
        return typing.get_type_hints(holder, body.__globals__, dict(inspect.getclosurevars(body).nonlocals))["return"]
    return None


def _field_annotations(kind: Any) -> Iterable[Any]:
    with suppress(Exception):
        if is_pydantic_model(kind):
            return [field.annotation for field in kind.model_fields.values()]
        return typing.get_type_hints(kind).values()
    return ()
