"""Whether the snapshot of a result is the whole of it, and which types its JSON stands for."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import pathlib
import uuid
from collections.abc import Callable, Iterable
from typing import Any, Literal

import msgspec

from agentic._snapshot.bounds import CUT
from agentic._snapshot.names import MARK
from agentic._snapshot.readers import Readers, is_pydantic_model, stored_attribute, type_name
from agentic._snapshot.walk import Walk

Fidelity = Literal["", "exact", "masked", "cut", "described"]
"""Empty if it isn't known."""
FROM_TEXT: dict[type, Callable[[str], Any]] = {
    **{kind: kind.fromisoformat for kind in (datetime.datetime, datetime.date, datetime.time)},
    **{kind: kind for kind in (float, decimal.Decimal, uuid.UUID, type(pathlib.Path()))},
}
"""The types whose snapshot is a text that says all, each with how to read that."""
_ESCAPED_SURROGATE = "\\\\ud"


class Form(msgspec.Struct, omit_defaults=True):
    """What a value was, where its JSON doesn't say. It holds names of classes and positions, and no data."""

    type: str
    name: str = ""  # of the class
    each: Form | None = None  # of every member,
    members: dict[int, Form] = {}  # or of some, by position
    unset: list[int] = []  # the fields of a pydantic model that were left to their defaults
    sizes: list[int] = []  # of the pieces in which a generator yielded a text


class _Described(Exception):
    """The snapshot doesn't hold all of this value."""


def judge(value: Any, json: str, walk: Walk, readers: Readers) -> tuple[Fidelity, Form | None]:
    """How true the snapshot that this walk took is, and the value's form unless it is plain JSON."""
    is_marked = CUT in json or MARK in json or _ESCAPED_SURROGATE in json
    if walk.is_json and (not is_marked or msgspec.json.decode(json) == value):  # a text may quote a mark
        return "exact", None
    if CUT in json:
        return "cut", None
    try:
        form = None if walk.is_json else _form(value, msgspec.json.decode(json), readers)
    except (_Described, RuntimeError, ValueError):  # the last two, if another thread is changing it
        return "described", None
    return "masked" if MARK in json else "described" if is_marked else "exact", form


def _form(value: Any, plain: Any, readers: Readers) -> Form | None:
    kind = type(value)
    if (kind is type(plain) and kind not in (list, dict)) or plain == MARK:
        return None
    if readers.encoder_of(kind):
        raise _Described
    if issubclass(kind, enum.Enum):
        return Form("enum", type_name(kind))
    if any(kind is known for known in FROM_TEXT):
        return Form("text", type_name(kind))
    if type(plain) is list and kind in (set, frozenset) and all(type(item) in (str, int) for item in value):
        return Form(kind.__name__)
    if type(plain) is list and kind in (list, tuple):
        form = _with_members(Form(kind.__name__), value, plain, readers)
    elif type(plain) is dict and kind is dict:
        form = _with_members(Form(_dict_type(value)), value.values(), plain.values(), readers)
    elif type(plain) is dict:
        form, fields = _record(value, plain)
        form = _with_members(form, fields, plain.values(), readers)
    else:
        raise _Described
    return None if form.type in ("list", "dict") and not (form.each or form.members) else form


def _with_members(form: Form, values: Iterable[Any], plain: Iterable[Any], readers: Readers) -> Form:
    forms = [_form(*pair, readers) for pair in zip(values, plain, strict=True)]
    if forms and forms.count(forms[0]) == len(forms):
        form.each = forms[0]
    else:
        form.members = {position: each for position, each in enumerate(forms) if each is not None}
    return form


def _dict_type(value: dict[Any, Any]) -> str:
    if all(type(key) is str for key in value):
        return "dict"
    if all(type(key) is int for key in value):
        return "dict_by_int"
    raise _Described


def _record(value: Any, plain: dict[str, Any]) -> tuple[Form, list[Any]]:
    """The form of an object with declared fields, and their values. It must have no state beside them."""
    kind = type(value)
    if is_pydantic_model(kind):
        extra, given = stored_attribute(value, "__pydantic_extra__"), stored_attribute(value, "__pydantic_fields_set__")
        if type(private := stored_attribute(value, "__pydantic_private__")) is dict and private:
            raise _Described
        unset = [position for position, name in enumerate(plain) if name not in given]
        fields = [*vars(value).values(), *(extra.values() if type(extra) is dict else ())]
        return Form("model", type_name(kind), unset=unset), fields
    is_named_tuple = issubclass(kind, tuple)
    if not (is_named_tuple or dataclasses.is_dataclass(kind)):
        raise _Described
    if kind.__dictoffset__ and vars(value).keys() - {*plain, "__orig_class__"}:
        raise _Described
    form = Form("named_tuple" if is_named_tuple else "dataclass", type_name(kind))
    return form, [stored_attribute(value, name) for name in plain]
