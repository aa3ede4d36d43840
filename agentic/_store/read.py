"""JSON lines back into a tree. A file is data from outside: it is checked, and nothing in it is run."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeVar, cast

import msgspec

from agentic._snapshot import decode, encode
from agentic._store.references import Parts
from agentic._store.room import memory_left
from agentic._store.schema import FORMAT, MAX_LINE, NODE_FIELDS, RECORDED_FIELDS, PlainRecord, Record, copied
from agentic._store.scores import with_later
from agentic._tree.llm_call import snapshots
from agentic._tree.marks import NO_MARKS, Marks
from agentic._tree.node import Node, Origin, Recorded
from agentic._tree.stored import LoadError, Stored
from agentic._tree.usage import total
from agentic._tree.values import SNAPSHOT_OF, STORED_AS
from agentic_exporters.support.guard import logger
from agentic_exporters.support.interruptions import suppress

N = TypeVar("N", bound=Node)
R = TypeVar("R", bound=Record)
_BYTES_IN_MEMORY = 3  # for each of the file's, as it is read
_SURELY_FITS = 8 << 20
_MAX_NESTING = 150
_TOO_DEEP = f"nested more than {_MAX_NESTING} deep"
_DECODERS = {form: msgspec.json.Decoder(form).decode for form in (Record, PlainRecord)}


class _Torn(LoadError):
    """A line that stops short, as the last one does if its writer was killed."""


def read(path: str, node_class: type[N], strict: bool = True) -> N:
    """The tree in a file. A torn last line is to be expected in a journal; in a finished run `strict` refuses it."""
    if path.lower().endswith(".md"):
        raise LoadError(f"{path}: the .md is only a view; load the .jsonl beside it")
    size = os.path.getsize(path)
    if size < _SURELY_FITS or size * _BYTES_IN_MEMORY < memory_left():
        with suppress(MemoryError):
            return _read(path, node_class, strict)
    first_record(path)  # raises if it is no saved run at all
    raise LoadError(
        f"{path}: at {size >> 20:,} MiB, it doesn't fit in memory. It has a line for each call: try jq or grep"
    )


def _read(path: str, node_class: type[N], strict: bool) -> N:
    found: dict[str, Record] = {}
    folded: dict[str, dict[str, Stored]] = {}  # by path: the values that have parts
    torn, last, parts = None, 0, Parts()
    with open(path, "rb") as file:
        for last, raw in numbered_lines(file, path):
            if torn is not None:
                raise LoadError(str(torn))
            try:
                record = parse_line(raw, f"{path}, line {last}", Record)
            except _Torn as error:
                torn = error
                continue
            if problem := _misplaced(record, found):
                raise LoadError(f"{path}, line {last}: {problem}")
            folded[record.path] = {}
            if record.repeats:
                with located(f"{path}, line {last}"):
                    folded[record.path] = parts.restore(record)
            if record.llm_calls_from and record.path in found:
                record.llm_calls[:0] = found[record.path].llm_calls[: record.llm_calls_from]
            if record.logs_from and record.path in found:
                record.marks = _with_earlier_logs(record, found[record.path])
            found[record.path] = record  # in a journal, a later line replaces an earlier one
    if not found:
        raise LoadError(str(torn or f"{path}, line 1: the file is empty"))
    origin = next(iter(found.values())).run or Origin()
    if torn is not None:
        if strict and not origin.open:
            raise LoadError(str(torn))
        if not strict:
            logger.warning("agentic: %s. It is the last one, and was left out.", torn)
    elif not origin.open and len(found) < origin.calls - origin.lost:
        raise LoadError(f"{path}, line {last}: the file ends with {len(found)} of the run's {origin.calls} calls")
    with located(path):
        parts.check()
    root = _build(found, folded, origin, node_class)
    marks = root.recorded.marks or NO_MARKS
    if scores := with_later(marks.scores, path, root.trace_id):
        root.recorded.marks = msgspec.structs.replace(marks, scores=scores)
    return root


def _with_earlier_logs(record: Record, earlier: Record) -> Marks:
    """The marks of a journal's line, which has only the log lines from number `logs_from` on."""
    marks, before = record.marks or NO_MARKS, earlier.marks or NO_MARKS
    numbered = enumerate(before.logs, before.dropped_logs)
    kept = [line for number, line in numbered if marks.dropped_logs <= number < record.logs_from]
    return msgspec.structs.replace(marks, logs=kept + marks.logs)


@contextmanager
def located(where: str) -> Iterator[None]:
    try:
        yield
    except LoadError as error:
        raise LoadError(f"{where}: {error}") from None


def first_record(path: str, start: bytes = b"") -> PlainRecord:
    """The root's line, which has the run's totals unless the run was open when that was written.

    `start` is what the caller has read of the file already.
    """
    if start.startswith(b"{") and (end := start.find(b"\n")) > 0:
        return parse_line(start[:end], f"{path}, line 1", PlainRecord)
    with open(path, "rb", buffering=8192) as file:
        for number, raw in numbered_lines(file, path):
            return parse_line(raw, f"{path}, line {number}", PlainRecord)
    raise LoadError(f"{path}, line 1: the file is empty")


def numbered_lines(file: BinaryIO, path: str) -> Iterator[tuple[int, bytes]]:
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE + 8), b""), 1):
        if len(raw) >= MAX_LINE + 8:
            raise LoadError(f"{path}, line {number}: longer than {MAX_LINE >> 20} MiB")
        if number == 1 and (raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in raw[:2]):
            raise LoadError(f"{path}, line 1: not UTF-8 text. If it is UTF-16, save it as UTF-8")
        raw = raw.removeprefix(codecs.BOM_UTF8)
        if raw and not raw.isspace():
            yield number, raw


def parse_line(raw: bytes, where: str, form: type[R]) -> R:
    try:
        record = cast(R, _DECODERS[form](raw))
    except RecursionError:
        raise LoadError(f"{where}: {_TOO_DEEP}") from None
    except (msgspec.MsgspecError, UnicodeDecodeError):
        raise _diagnose(raw, where) from None
    _check_format(record.format, where)
    if not isinstance(record.params, dict):
        raise LoadError(f"{where}: `params` is not an object")
    if not isinstance(record.raw_reply, str | None):
        raise LoadError(f"{where}: `raw_reply` is not a string")
    if len(raw) > 900 and raw.count(b"[") + raw.count(b"{") > _MAX_NESTING and _is_too_deep(record):
        raise LoadError(f"{where}: {_TOO_DEEP}")
    return record


def _diagnose(raw: bytes, where: str) -> LoadError:
    try:
        plain = msgspec.json.decode(raw.rstrip(b"\r\n\0"))
    except RecursionError:
        return LoadError(f"{where}: {_TOO_DEEP}")
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        is_unfinished = "truncated" in str(error) or not raw.rstrip().endswith(b"}")
        if is_unfinished and raw.lstrip()[:1] in (b"{", b"\0"):
            return _Torn(f"{where}: the line is cut short")
        if "utf-8" in str(error).lower():
            return LoadError(f"{where}: not UTF-8 text")
        return LoadError(f"{where}: not one JSON object on one line ({error})")
    if not isinstance(plain, dict) or "format" not in plain:
        return LoadError(f"{where}: not a call of a saved run (it has no `format`)")
    _check_format(plain["format"], where)
    try:
        msgspec.convert(plain, Record)
    except msgspec.ValidationError as error:
        return LoadError(f"{where}: {error}")
    return _Torn(f"{where}: the line ends in NUL bytes")


def _check_format(version: Any, where: str) -> None:
    if type(version) is int and version > FORMAT:
        raise LoadError(f"{where}: format {version} is newer than this version reads ({FORMAT}); upgrade agentic-trace")
    if type(version) is not int or version < 1:
        raise LoadError(f"{where}: unknown format {str(version)[:40]!r}")


def _is_too_deep(record: Record) -> bool:
    level: list[Any] = [record.params, record.output, record.session, record.marks and record.marks.annotations]
    if isinstance(record, PlainRecord):
        level += record.llm_calls
    else:
        level += ([decode(str(json)) for json in snapshots(call).values()] for call in record.llm_calls)
    for _ in range(_MAX_NESTING):
        containers = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        if not (level := [child for container in containers for child in container]):
            return False
    return True


def _misplaced(record: Record, found: dict[str, Record]) -> str | None:
    earlier = found.get(record.path)
    if earlier is not None:
        if (earlier.span_id, earlier.parent) != (record.span_id, record.parent):
            return f"a second call with the path {record.path[:200]!r}; a file holds one run"
    elif found and record.parent is None:
        return "a second root; a file holds one run"
    elif found and record.parent not in found:
        return f"its parent {str(record.parent)[:200]!r} is on no earlier line"
    elif not found and record.parent is not None and record.run is None:
        return f"its parent {record.parent[:200]!r} is missing: a run starts with its root"
    return None


def node_from(record: Record, node_class: type[N], parent: N | None, folded: dict[str, Stored]) -> N:
    """The node that a line describes, without its children and totals. `folded` are its values with parts."""
    node = node_class(parent=parent, parent_span_id=record.parent_span_id or "", **copied(record, NODE_FIELDS))
    node.recorded = recorded = Recorded(**copied(record, RECORDED_FIELDS))
    recorded.usage, recorded.has_values = None, record.captured
    recorded.capture = "all" if record.captured else "none"
    recorded.args, recorded.result = encode(record.params), encode(record.output)
    recorded.reply = None if record.raw_reply is None else encode(record.raw_reply)
    recorded.state = None if record.state is None else encode(record.state)
    for name, stored in folded.items():
        setattr(recorded, STORED_AS[name], stored)
        if name in SNAPSHOT_OF:
            delattr(node, name)  # so that it is read from the snapshot
    return node


def _build(found: dict[str, Record], folded: dict[str, dict[str, Stored]], origin: Origin, node_class: type[N]) -> N:
    nodes: dict[str | None, N] = {}
    for number, record in enumerate(found.values()):
        node = nodes[record.path] = node_from(record, node_class, nodes.get(record.parent), folded[record.path])
        node.recorded.number = number
        if record.captured and origin.capture != "all":
            node.recorded.capture = "files"
        if node.parent is not None:
            node.parent.children.append(node)
    # Totals are added up again, as a journal's line for a running call is older than its children's.
    for node in reversed(nodes.values()):
        usage = total(node.recorded.usage, node.recorded.observed_usage)
        for call in node.llm_calls:
            usage = total(usage, call.counted())
        node.recorded.usage = usage
        if usage is not None and node.parent is not None:
            node.parent.recorded.usage = total(node.parent.recorded.usage, usage)
    root = next(iter(nodes.values()))
    root.recorded.origin = origin
    return root
