"""JSON lines back into a tree. A file is data from outside: it is checked, and nothing in it is run."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec

from agentic._snapshot import encode
from agentic._store.write import FORMAT, MAX_LINE, Origin, Record
from agentic._tree.usage import total
from agentic.context import Context
from agentic_exporters.support.guard import logger

_MAX_NESTING = 150
_TOO_DEEP = f"nested more than {_MAX_NESTING} deep"
_decode = msgspec.json.Decoder(Record).decode


class LoadError(ValueError):
    """A file is not a saved run. The message names the file, the line and the cause."""


class _Torn(LoadError):
    """A line that stops short, as the last one does if its writer was killed."""


def load(path: str | os.PathLike[str]) -> Context:
    """Open a saved run, or the journal of one that is still running or was killed."""
    return read(os.fspath(path))


def read(path: str, strict: bool = False) -> Context:
    """With `strict`, a torn last line is an error in a finished run, and in a journal it is to be expected."""
    if path.lower().endswith(".md"):
        raise LoadError(f"{path}: the .md is only a view; load the .jsonl beside it")
    found: dict[str, Record] = {}
    torn, last = None, 0
    with open(path, "rb") as file:
        for last, raw in _lines(file, path):
            if torn is not None:
                raise LoadError(str(torn))
            try:
                record = _parse(raw, f"{path}, line {last}")
            except _Torn as error:
                torn = error
                continue
            if problem := _misplaced(record, found):
                raise LoadError(f"{path}, line {last}: {problem}")
            if record.llm_calls_from and record.path in found:
                record.llm_calls[:0] = found[record.path].llm_calls[: record.llm_calls_from]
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
    return _build(found, origin)


def first_record(path: str, start: bytes = b"") -> Record:
    """The root's line, which has the run's totals unless the run was open when that was written.

    `start` is what the caller has read of the file already.
    """
    if start.startswith(b"{") and (end := start.find(b"\n")) > 0:
        return _parse(start[:end], f"{path}, line 1")
    with open(path, "rb", buffering=8192) as file:
        for number, raw in _lines(file, path):
            return _parse(raw, f"{path}, line {number}")
    raise LoadError(f"{path}, line 1: the file is empty")


def _lines(file: BinaryIO, path: str) -> Iterator[tuple[int, bytes]]:
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE + 8), b""), 1):
        if len(raw) >= MAX_LINE + 8:
            raise LoadError(f"{path}, line {number}: longer than {MAX_LINE >> 20} MiB")
        if number == 1 and (raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in raw[:2]):
            raise LoadError(f"{path}, line 1: not UTF-8 text. If it is UTF-16, save it as UTF-8")
        raw = raw.removeprefix(codecs.BOM_UTF8)
        if raw and not raw.isspace():
            yield number, raw


def _parse(raw: bytes, where: str) -> Record:
    try:
        record = _decode(raw)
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
    if version != FORMAT:
        raise LoadError(f"{where}: unknown format {str(version)[:40]!r}")


def _is_too_deep(record: Record) -> bool:
    level: list[Any] = [record.params, record.output, record.session]
    level += ([call.content, call.response_format] for call in record.llm_calls)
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


def _build(found: dict[str, Record], origin: Origin) -> Context:
    nodes: dict[str | None, Context] = {}
    for number, record in enumerate(found.values()):
        parent = nodes.get(record.parent)
        node = nodes[record.path] = Context(
            record.name, record.prompt, record.params, parent, [], record.render, record.compress,
            record.start_time, record.kind, record.session, record.trace_id, record.span_id,
            record.parent_span_id or "", record.output, record.error, record.error_type, record.status,
            record.end_time, record.raw_reply, record.llm_calls,
        )  # fmt: skip
        node._path, node._number, node._ended, node._depth = record.path, number, record.end_order, record.depth
        node._args, node._result, node._code = encode(record.params), encode(record.output), record.code
        if record.raw_reply is not None:
            node._reply = encode(record.raw_reply)
        if not record.captured:
            node._hidden = node._blank = True
        if record.stacktrace or record.link or record.observed_usage:
            node._stack, node._link, node._observed = record.stacktrace, record.link, record.observed_usage
        if record.outgoing or record.remote_parent:
            node._outgoing, node._remote_parent = record.outgoing, record.remote_parent
        if parent is not None:
            parent.children.append(node)
    # Totals are added up again, as a journal's line for a running call is older than its children's.
    for node in reversed(nodes.values()):
        usage = total(node._usage, node._observed)
        for call in node.llm_calls:
            usage = total(usage, call.counted())
        if usage is not None:
            node._usage = usage
            if node.parent is not None:
                node.parent._usage = total(node.parent._usage, usage)
    root = next(iter(nodes.values()))
    root._origin = origin
    return root
