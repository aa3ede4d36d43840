"""Reads a saved run. A file is data from outside: it is checked, and nothing in it is run.

`read_lines` gives the lines with their values unparsed, which is enough for times and tokens. `read` gives the tree.
"""

import codecs
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeVar

import msgspec

from agentic._settings import Capture
from agentic._store.available_memory import available_memory
from agentic._store.schema import (
    CALL_TYPES,
    MAX_LINE,
    MAX_NESTING,
    TOO_DEEP,
    Line,
    TornLineError,
    decode_line,
    decode_record,
)
from agentic._store.scores import with_later
from agentic._tree.marks import NO_MARKS, Marks
from agentic._tree.node import VALUE_FIELDS, Node
from agentic._tree.record import CallRecord, RunHeader
from agentic._tree.usage import total
from agentic._values import LoadError, References, Snapshot
from agentic_exporters.support import disk
from agentic_exporters.support.guard import logger
from agentic_exporters.support.interruptions import suppress

N = TypeVar("N", bound=Node)
_BYTES_IN_MEMORY = 3  # for each byte of the file, as it is read
_SURELY_FITS = 8 << 20


def read(path: str, node_class: type[N], strict: bool = True) -> N:
    """The tree in a file. A torn last line is to be expected in a journal; in a finished run `strict` refuses it."""
    if path.lower().endswith(".md"):
        raise LoadError(f"{path}: the .md is only a view; load the .jsonl beside it")
    size = os.path.getsize(path)
    if size < _SURELY_FITS or size * _BYTES_IN_MEMORY < available_memory():
        with suppress(MemoryError):
            return _read_tree(path, node_class, strict)
    first_record(path)  # raises if it is no saved run at all
    raise LoadError(
        f"{path}: at {size >> 20:,} MiB, it doesn't fit in memory. It has a line for each call: try jq or grep"
    )


def _read_tree(path: str, node_class: type[N], strict: bool) -> N:
    references = References()
    lines = read_lines(path, strict, references)
    with located(path):
        references.check()
    root = build_tree(lines, node_class)
    root.loaded_from = os.path.dirname(disk.real_path(path))
    _add_up_usage(root)
    marks = root.record.marks or NO_MARKS
    scores = with_later(marks.scores, path, root.trace_id)
    if scores:
        root.record.marks = msgspec.structs.replace(marks, scores=scores)
    return root


def read_lines(path: str, strict: bool = True, references: References | None = None) -> list[Line]:
    """One line for each call, parents first. A journal's several lines for a call are merged.

    With `references`, each value is checked and gets back what it repeats. Without, the values must not be used.
    """
    found: dict[str, Line] = {}
    torn: TornLineError | None = None
    number = 0
    with open(path, "rb", buffering=1 << 16) as file:
        for number, raw in numbered_lines(file, path):
            where = f"{path}, line {number}"
            if torn is not None:
                raise LoadError(str(torn))
            try:
                line = decode_line(raw, where) if references is None else checked_line(raw, references, where)
            except TornLineError as error:
                torn = error
                continue
            _check_place(line, found, where)
            earlier = found.get(line.record.path)
            if earlier is not None:
                _add_earlier(line, earlier)
            found[line.record.path] = line
    if not found:
        raise LoadError(str(torn or f"{path}, line 1: the file is empty"))

    lines = list(found.values())
    header = lines[0].record.run or RunHeader()
    if torn is not None and not strict:
        logger.warning("agentic: %s. It is the last one, and was left out.", torn)
    elif torn is not None and not header.open:
        raise LoadError(str(torn))
    elif torn is None and not header.open and len(lines) < header.calls - header.lost:
        raise LoadError(f"{path}, line {number}: the file ends with {len(lines)} of the run's {header.calls} calls")
    return lines


def first_record(path: str, start: bytes = b"") -> CallRecord:
    """The root's record, which has the run's totals unless the run was open when that was written.

    `start` is what the caller has read of the file already.
    """
    end = start.find(b"\n")
    if start.startswith(b"{") and end > 0:
        return decode_record(start[:end], f"{path}, line 1")
    with open(path, "rb", buffering=8192) as file:
        for number, raw in numbered_lines(file, path):
            return decode_record(raw, f"{path}, line {number}")
    raise LoadError(f"{path}, line 1: the file is empty")


def numbered_lines(file: BinaryIO, path: str) -> Iterator[tuple[int, bytes]]:
    """The lines of a file that aren't blank, each with its number."""
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE + 8), b""), 1):
        if len(raw) >= MAX_LINE + 8:
            raise LoadError(f"{path}, line {number}: longer than {MAX_LINE >> 20} MiB")
        if number == 1 and (raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in raw[:2]):
            raise LoadError(f"{path}, line 1: not UTF-8 text. If it is UTF-16, save it as UTF-8")
        raw = raw.removeprefix(codecs.BOM_UTF8)
        if raw and not raw.isspace():
            yield number, raw


@contextmanager
def located(where: str) -> Iterator[None]:
    """Start the message of a `LoadError` in this block with a place."""
    try:
        yield
    except LoadError as error:
        raise LoadError(f"{where}: {error}") from None


def checked_line(raw: bytes, references: References, where: str) -> Line:
    """One line, with its values checked and ready to use."""
    line = decode_line(raw, where)
    _check_values(line, raw, where)
    restore_values(line, references, where)
    return line


def restore_values(line: Line, references: References, where: str) -> None:
    """Tie the placeholders in a line's values to what they repeat, so that each value reads whole."""
    if not line.repeats:
        return
    of_record = line.record.snapshots()
    by_path: dict[tuple[str | int, ...], Snapshot] = {(name,): snapshot for name, snapshot in of_record.items()}
    for number, call in enumerate(line.llm_calls):
        by_path |= {("llm_calls", number, name): snapshot for name, snapshot in call.snapshots.items()}
    with located(where):
        restored = references.restore(by_path, line.repeats)
    for path, snapshot in restored.items():
        if len(path) == 1:
            setattr(line.record, str(path[0]), snapshot)
        else:
            line.llm_calls[int(path[1])].set_snapshot(str(path[2]), snapshot)
    line.repeats = []


def node_of(line: Line, node_class: type[N], parent: N | None, run_capture: str = "all") -> N:
    """The node that a line describes, without its children. `run_capture` is the setting that its run had."""
    record = line.record
    capture: Capture = "all" if run_capture == "all" else "files"
    node = node_class.of_record(record, parent, capture if record.captured else "none")
    node.llm_calls = line.llm_calls
    for name in VALUE_FIELDS:
        snapshot = getattr(record, name)
        if snapshot is not None and not snapshot.is_long():  # long ones would fill memory if each were held whole
            setattr(node, name, snapshot.value())
    return node


def build_tree(lines: Iterable[Line], node_class: type[N]) -> N:
    """The tree of some lines whose values are restored. The root's must be first."""
    nodes: dict[str | None, N] = {}
    header = None
    for number, line in enumerate(lines):
        if header is None:
            header = line.record.run = line.record.run or RunHeader()
        node = node_of(line, node_class, nodes.get(line.parent), header.capture)
        node.number = number
        nodes[line.record.path] = node
        if node.parent is not None:
            node.parent.children.append(node)
    return next(iter(nodes.values()))


def _add_up_usage(root: Node) -> None:
    """Work out the totals again, as a journal's line for a running call is older than its children's lines."""
    for node in reversed(list(root.walk())):
        usage = None
        for child in sorted(node.children, key=lambda child: -child.number):
            usage = total(usage, child.record.usage)
        usage = total(usage, node.record.observed_usage)
        for call in node.llm_calls:
            usage = total(usage, call.counted())
        node.record.usage = usage


def _check_place(line: Line, found: dict[str, Line], where: str) -> None:
    """Raise unless the line fits into the tree of the earlier lines."""
    record = line.record
    earlier = found.get(record.path)
    if earlier is not None:
        if (earlier.record.span_id, earlier.parent) != (record.span_id, line.parent):
            raise LoadError(f"{where}: a second call with the path {record.path[:200]!r}; a file holds one run")
    elif found and line.parent is None:
        raise LoadError(f"{where}: a second root; a file holds one run")
    elif found and line.parent not in found:
        raise LoadError(f"{where}: its parent {str(line.parent)[:200]!r} is on no earlier line")
    elif not found and line.parent is not None and record.run is None:
        raise LoadError(f"{where}: its parent {line.parent[:200]!r} is missing: a run starts with its root")


def _check_values(line: Line, raw: bytes, where: str) -> None:
    """Raise unless each value is valid JSON of its field's type, and not nested too deep."""
    record = line.record
    values: list[Any] = [record.session, record.marks and record.marks.annotations]
    try:
        values += [snapshot.parse() for snapshot in record.snapshots().values()]
        for number, call in enumerate(line.llm_calls):
            values.append(call.session)
            content = {name: snapshot.parse() for name, snapshot in call.snapshots.items()}
            for name, value in content.items():
                _check_type(value, CALL_TYPES[name], f"{where}: `llm_calls[{number}].{name}`")
            values.append(list(content.values()))
    except RecursionError:
        raise LoadError(f"{where}: {TOO_DEEP}") from None
    except UnicodeDecodeError:
        raise LoadError(f"{where}: not UTF-8 text") from None
    except msgspec.MsgspecError as error:
        raise LoadError(f"{where}: {error}") from None
    may_be_deep = len(raw) > 900 and raw.count(b"[") + raw.count(b"{") > MAX_NESTING
    if may_be_deep and _is_too_deep(values):
        raise LoadError(f"{where}: {TOO_DEEP}")


def _check_type(value: object, expected: Any, where: str) -> None:
    try:
        msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        raise LoadError(f"{where}: {error}") from None


def _is_too_deep(level: list[Any]) -> bool:
    for _ in range(MAX_NESTING):
        containers = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        level = [child for container in containers for child in container]
        if not level:
            return False
    return True


def _add_earlier(line: Line, earlier: Line) -> None:
    """Complete a journal's line, which has only the model calls and log lines that were new."""
    if line.llm_calls_from:
        line.llm_calls[:0] = earlier.llm_calls[: line.llm_calls_from]
    if line.logs_from:
        line.record.marks = _with_earlier_logs(line, earlier.record.marks or NO_MARKS)


def _with_earlier_logs(line: Line, before: Marks) -> Marks:
    marks = line.record.marks or NO_MARKS
    numbered = enumerate(before.logs, before.dropped_logs)
    kept = [log for number, log in numbered if marks.dropped_logs <= number < line.logs_from]
    return msgspec.structs.replace(marks, logs=kept + marks.logs)
