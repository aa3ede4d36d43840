"""One line of a saved run: `Line`, and its form as JSON. docs/reference/file-format.md describes the format.

The JSON form is derived from the declarations of `CallRecord` and `LLMCall`, so a new field needs no change here.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, get_type_hints

import msgspec

from agentic._tree.llm_call import CONTENT_FIELDS, EMPTY_CALL, LLMCall, ModelCallFields
from agentic._tree.record import EMPTY_RECORD, FIELDS, FORMAT, SNAPSHOT_FIELDS, CallRecord, SpanId
from agentic._values import Count, LoadError, Path, Repeat, Snapshot

MAX_LINE = 64 << 20
MAX_NESTING = 150
TOO_DEEP = f"nested more than {MAX_NESTING} deep"

Spell = Callable[[Snapshot, Path], str]
"""Makes the JSON that a line has for the snapshot at a path."""


class Line(msgspec.Struct):
    """A call's record, with the call's place in the tree and its model calls."""

    record: CallRecord
    parent: str | None  # a path
    children: list[str]
    llm_calls: list[LLMCall]
    llm_calls_from: int = 0  # how many earlier model calls are on earlier lines of a journal
    logs_from: int = 0  # the same for log lines
    repeats: list[Repeat] = []  # what the placeholders in its values stand for, until a reader has restored them


class TornLineError(LoadError):
    """A line stops short, as the last one does if its writer was killed."""


# Every line has these fields of the record. The others are left out where they have their default.
_REQUIRED = (
    *("format", "path", "name", "status", "depth", "prompt", "params", "output", "error", "raw_reply", "render"),
    *("compress", "start_time", "end_time", "duration_ms", "trace_id", "span_id", "parent_span_id", "kind", "usage"),
    "session",
)
_OPTIONAL = tuple(name for name in FIELDS if name not in _REQUIRED)

# A model call leaves these out where they have their default. It has its other fields always, except empty snapshots.
_OPTIONAL_IN_CALL = (
    *("source", "api", "server_address", "server_port"),
    *("reused", "diverged", "decorated_tools", "framework_tools", "hidden_digest", "session"),
)
_SNAPSHOTS_ALWAYS_IN_CALL = ("context", "content", "response_format", "reply")

CALL_TYPES = get_type_hints(ModelCallFields)
"""The type of each field of a model call."""
_PLAIN_IN_CALL = tuple(name for name in CALL_TYPES if name not in CONTENT_FIELDS)
_CALL_DEFAULTS = {name: getattr(EMPTY_CALL, name) for name in CALL_TYPES}


def _json_type(name: str) -> Any:
    """The type that a field of the record is checked against. A snapshot stays raw bytes until it is needed."""
    if name in SNAPSHOT_FIELDS:
        return msgspec.Raw
    if name == "duration_ms":
        return float
    return SpanId | None if name == "parent_span_id" else FIELDS[name].type


_JsonCall: Any = msgspec.defstruct(
    "ModelCall",
    [
        *((name, CALL_TYPES[name], msgspec.UNSET) for name in _PLAIN_IN_CALL),
        *((name, msgspec.Raw, msgspec.UNSET) for name in CONTENT_FIELDS),
    ],
    gc=False,
)
_JsonLine: Any = msgspec.defstruct(
    "Line",
    [
        *((name, _json_type(name)) for name in _REQUIRED),
        ("parent", str | None),
        ("children", list[str]),
        ("llm_calls", list[_JsonCall]),
        *((name, _json_type(name), getattr(EMPTY_RECORD, name)) for name in _OPTIONAL),
        ("llm_calls_from", int, 0),
        ("logs_from", Count, 0),
        ("repeats", list[Repeat], []),
    ],
    omit_defaults=True,
    gc=False,
)
_required_of = attrgetter(*_REQUIRED)
_optional_of = attrgetter(*_OPTIONAL)
_record_fields_of = attrgetter(*FIELDS)
_encode = msgspec.json.Encoder().encode
_NULL = msgspec.Raw(b"null")
_EMPTY_IN_CALL = {name: msgspec.Raw(_encode(_CALL_DEFAULTS[name])) for name in CONTENT_FIELDS}


def encode_line(line: Line, spell: Spell) -> bytes:
    """A line as JSON, with no line break. `spell` may add to `line.repeats`."""
    record = line.record
    json = _JsonLine(*_required_of(record), line.parent, line.children, [], *_optional_of(record))
    json.parent_span_id = json.parent_span_id or None
    for name in SNAPSHOT_FIELDS:
        snapshot = getattr(json, name)
        if snapshot is not None:
            setattr(json, name, msgspec.Raw(spell(snapshot, [name])))
    if line.llm_calls:
        json.llm_calls = [_encode_call(call, number, spell) for number, call in enumerate(line.llm_calls)]
    json.llm_calls_from = line.llm_calls_from
    json.logs_from = line.logs_from
    json.repeats = line.repeats
    return _encode(json)


def _encode_call(call: LLMCall, number: int, spell: Spell) -> dict[str, Any]:
    own = vars(call)  # a call from an older file lacks the fields that are newer
    fields = {name: own[name] for name in _PLAIN_IN_CALL if name in own}
    for name in _OPTIONAL_IN_CALL:
        if fields.get(name) == _CALL_DEFAULTS[name]:
            fields.pop(name, None)
    for name in _SNAPSHOTS_ALWAYS_IN_CALL:
        fields[name] = _CALL_DEFAULTS[name]
    for name, snapshot in call.snapshots.items():
        fields[name] = msgspec.Raw(spell(snapshot, ["llm_calls", number, name]))
    return fields


def decode_line(raw: bytes, where: str) -> Line:
    """A line from its JSON. Its values aren't parsed yet. `where` starts the message of a `LoadError`."""
    json = _decode_json(raw, where)
    calls = [_call_of(each) for each in json.llm_calls]
    return Line(_record_of(json), json.parent, json.children, calls, json.llm_calls_from, json.logs_from, json.repeats)


def decode_record(raw: bytes, where: str) -> CallRecord:
    """As `decode_line`, for a reader that needs only the record."""
    return _record_of(_decode_json(raw, where))


def _decode_json(raw: bytes, where: str) -> Any:
    try:
        if not raw.isascii():
            raw.decode()  # the values stay raw bytes, which msgspec doesn't check
        json = msgspec.json.decode(raw, type=_JsonLine)
    except RecursionError:
        raise LoadError(f"{where}: {TOO_DEEP}") from None
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise _diagnose(raw, where, error) from None
    _check_format(json.format, where)
    if _first_byte(json.params) != b"{":
        raise LoadError(f"{where}: `params` is not an object")
    if _first_byte(json.raw_reply) not in (b'"', b"n"):
        raise LoadError(f"{where}: `raw_reply` is not a string")
    return json


def _first_byte(raw: msgspec.Raw) -> bytes:
    return bytes(memoryview(raw)[:1])


def _record_of(json: Any) -> CallRecord:
    record = CallRecord(*_record_fields_of(json))
    record.parent_span_id = record.parent_span_id or ""
    for name in SNAPSHOT_FIELDS:
        raw = getattr(record, name)
        setattr(record, name, getattr(EMPTY_RECORD, name) if raw is None or raw == _NULL else Snapshot(raw))
    return record


def _call_of(json: Any) -> LLMCall:
    fields = {name: value for name, value in msgspec.structs.asdict(json).items() if value is not msgspec.UNSET}
    snapshots = {}
    for name in CONTENT_FIELDS:
        raw = fields.pop(name, None)
        if raw is not None and raw != _EMPTY_IN_CALL[name]:
            snapshots[name] = Snapshot(raw)
    return LLMCall.of_saved(fields, snapshots)


def _diagnose(raw: bytes, where: str, failure: Exception) -> LoadError:
    """The error that says why a line couldn't be decoded."""
    try:
        plain = msgspec.json.decode(raw.rstrip(b"\r\n\0"))
    except RecursionError:
        return LoadError(f"{where}: {TOO_DEEP}")
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        if raw in (b"{\n", b"{\r\n"):
            return LoadError(f"{where}: the JSON is spread over lines. `jq -c` puts each call on one line again")
        is_unfinished = "truncated" in str(error) or not raw.rstrip().endswith(b"}")
        if is_unfinished and raw.lstrip()[:1] in (b"{", b"\0"):
            return TornLineError(f"{where}: the line is cut short")
        if "utf-8" in str(error).lower():
            return LoadError(f"{where}: not UTF-8 text")
        return LoadError(f"{where}: not one JSON object on one line ({error})")
    if not isinstance(plain, dict) or "format" not in plain:
        return LoadError(f"{where}: not a call of a saved run (it has no `format`)")
    _check_format(plain["format"], where)
    if isinstance(failure, msgspec.ValidationError):
        return LoadError(f"{where}: {failure}")
    return TornLineError(f"{where}: the line ends in NUL bytes")


def _check_format(version: object, where: str) -> None:
    if type(version) is int and version > FORMAT:
        raise LoadError(f"{where}: format {version} is newer than this version reads ({FORMAT}); upgrade agentic-trace")
    if type(version) is not int or version < 1:
        raise LoadError(f"{where}: unknown format {str(version)[:40]!r}")
