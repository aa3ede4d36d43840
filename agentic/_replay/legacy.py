"""What exists only to rerun the files of formats 1 and 2.

`agentic._store.legacy.format_of` says what a file's format lacks. A caller that finds a lack comes here for the older
way to compare a request, to compare a tool's arguments, or to restore a result.
"""

import dataclasses
import datetime
import decimal
import enum
import hashlib
import pathlib
import re
import uuid
from collections.abc import Callable
from typing import Any

import msgspec

from agentic._formats.writing import pieces_of
from agentic._replay import comparison
from agentic._replay.comparison import between
from agentic._replay.errors import NotRestorable
from agentic._replay.find_class import annotated_classes
from agentic._secrets import CUT, MARK
from agentic._tree.record import CallRecord
from agentic._values import Fidelity, Form
from agentic._values.classes import class_member
from agentic._values.readers import is_pydantic_model, stored_attribute, type_name
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

_HIDDEN_VALUE = re.compile(rf'"?{re.escape(MARK)}"?|"<\w+>"')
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


# The requests of format 1


def without_sdk_replies(recorded: list[str], live: list[str]) -> list[str]:
    """Return a live request's lines without the replies in its context that only `instrument()` has seen."""
    if len(live) <= len(recorded):
        return live
    return [line for line in live if not line.lstrip().startswith("LLM reply: ") or line in recorded]


def is_same_line(recorded: str, live: str) -> bool:
    """Whether two lines of a request agree, though format 1 cut at other places and hid other values."""
    if CUT in recorded and CUT in live:
        shorter, longer = sorted((recorded.partition(CUT)[0], live.partition(CUT)[0]), key=len)
        if longer.startswith(shorter):
            return True
    if between(_HIDDEN_VALUE.split(recorded), live) is not None:
        return True
    return between(_HIDDEN_VALUE.split(live), recorded) is not None


# The masks of format 2


def is_same_but_for_masks(recorded: str, live: str) -> bool:
    """Whether two lines of a request agree, though format 2 shows some of what is masked now."""
    return comparison.is_same_line(recorded, live) or between(live.split(MARK), recorded) is not None


# The argument digests of format 2


def compare_digests(recorded: dict[str, str], params: dict[str, Any], key: bytes) -> dict[str, bool]:
    """Return whether each live argument has its recorded digest, by name.

    An argument is left out if it has no recorded digest, or can't be read whole, as a connection can't.
    """
    is_same = {}
    for name, value in params.items():
        if name in recorded:
            with suppress(Exception):
                digest = hashlib.blake2s(_encode((name, value)), digest_size=12, key=key).hexdigest()
                is_same[name] = digest == recorded[name]
    return is_same


def _content(value: Any) -> object:
    """Return what format 2 hashed of a value that msgpack has no form for."""
    kind = type(value)
    if is_pydantic_model(kind):
        return [vars(value), value.model_extra]
    if type_name(kind) in ("SecretStr", "SecretBytes"):
        return stored_attribute(value, "_secret_value")
    if issubclass(kind, pathlib.PurePath):
        return str(value)
    raise TypeError


_encode = msgspec.msgpack.Encoder(enc_hook=_content, order="deterministic").encode


# The results of formats 1 and 2


def result_fidelity(record: CallRecord, fn: Callable[..., Any]) -> Fidelity:
    """Return how exactly a record has the result of `fn`.

    A file that doesn't say is judged by its text, and is taken for plain JSON if the return annotation allows.
    """
    if record.fidelity:
        return record.fidelity
    if record.status != "success":
        return "exact"
    json = record.output.json()
    if CUT in json:
        return "cut"
    if '"<' in json or annotated_classes(fn):
        return ""
    return "masked" if MARK in json else "exact"


def restore_result(record: CallRecord, fn: Callable[..., Any]) -> Any:
    """Return a recorded result as the value that it was. Its classes are found through the return annotation of `fn`.

    No constructor or validator runs: they ran when the value was made, and may not give the same twice.
    """
    plain = record.output.value()
    form = record.form
    if form is None:
        return plain
    try:
        result = _restore(plain, form, annotated_classes(fn))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise_if_interruption()
        raise NotRestorable(f"its recorded result no longer fits its classes ({type(error).__name__})") from None
    if form.type == "pieces" and isinstance(result, str):
        return list(pieces_of(result, form.sizes))
    return result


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
    keys = map(int, plain) if form.type == "dict_by_int" else plain
    members = dict(zip(keys, values, strict=True))
    if form.type in ("dict", "dict_by_int"):
        return members
    return _object(_class(form, classes), members, form)


def _class(form: Form, classes: dict[str, type]) -> Any:
    kind = classes.get(form.name)
    if kind is None or not _IS_OF_TYPE[form.type](kind):
        raise NotRestorable(f"its result has a {form.name} in it, which its return annotation doesn't lead to")
    if class_member(kind, "__del__") is not None:
        raise NotRestorable(f"its result has a {form.name} in it, which is never made from a file")
    return kind


def _object(kind: Any, members: dict[Any, Any], form: Form) -> Any:
    """Make a pydantic model, a named tuple or a dataclass from its restored members."""
    if form.type == "model":
        names = list(kind.model_fields)
    elif form.type == "named_tuple":
        names = kind._fields
    else:
        names = [field.name for field in dataclasses.fields(kind)]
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
