"""A tree as JSON lines."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

import msgspec

from agentic._snapshot import cut_text, encode, fit
from agentic._store.read import node_from
from agentic._store.references import Parts
from agentic._store.schema import MAX_LINE, NODE_FIELDS, RECORDED_FIELDS, Record
from agentic._tree.digests import view_digests
from agentic._tree.folding import Folder
from agentic._tree.labels import MAX_LISTED, NO_LABELS
from agentic._tree.llm_call import CONTENT, LLMCall, snapshots
from agentic._tree.marks import NO_MARKS, Marks
from agentic._tree.node import Live, Node, Origin, Owner
from agentic._tree.stored import Path, Repeat, Stored, in_file, whole
from agentic._tree.view import labels_of, shows_values, view, view_causes, view_fidelity, view_model_call

_MAX_CHILDREN_BYTES = 24 << 20
_encode = msgspec.json.Encoder().encode
_FILLED = ("prompt", "params", "output", "raw_reply", "error", "session", "llm_calls")  # by `_fill`, from a view
_SOURCES = {name: name for name in NODE_FIELDS if name not in _FILLED} | {
    name: f"recorded.{name}" for name in RECORDED_FIELDS
}
# All the fields in one step, which is three times as quick as by name. The others have a stand-in until they are set.
_fields_of = attrgetter(*(_SOURCES.get(name, "name") for name in Record.__struct_fields__))
_CALL_FACTS = {each.name for each in dataclasses.fields(LLMCall)}.difference(CONTENT)
_ALWAYS_WRITTEN: dict[str, Any] = {"context": "", "content": [], "response_format": None, "reply": None}
_LEFT_OUT = {"source": "runtime", "api": "", "server_address": "", "server_port": None, "reused": ""}
_LEFT_OUT |= {"decorated_tools": None, "hidden_digest": ""}
Spell = Callable[[Stored, Path], str]
"""Makes the JSON that a line has for a snapshot at this path."""


def lines(root: Node) -> Iterator[bytes]:
    """A file for a tree that is whole in memory."""
    nodes = list(root.walk())
    statuses = Counter(node.status for node in nodes)
    origin = msgspec.structs.replace(
        root.recorded.origin or Origin(), calls=len(nodes), errors=statuses["error"], open=statuses["running"], lost=0
    )
    if root.recorded.origin is None or origin.labels is not None:  # a loaded file that listed none stays as it was
        labels = labels_of(nodes, MAX_LISTED)
        origin.labels = labels if root.session or origin.sessions or labels != NO_LABELS else None
    folder = Folder()
    for node in nodes:
        yield line(node, origin if node is root else None, folder=folder)


def line(
    node: Node,
    origin: Origin | None = None,
    journal: bool = False,
    refer: bool = False,
    folder: Folder | None = None,
    call_count: int | None = None,
) -> bytes:
    """One node. With `refer`, it leaves out what it repeats of other lines.

    Without `refer`, a line that would be too long leaves out what it repeats of itself. The lines of one file must
    share a `folder` for that.

    In a journal a running node lists no children and only its new model calls and log lines, or each line
    would repeat them all. With a `call_count`, it has only so many of the model calls that are in memory.
    """
    status = node.status  # read first: the node may be ending on another thread
    recorded, path = node.recorded, node.path
    is_partial = journal and status == "running"
    forgotten = node.live.forgotten_calls
    skipped = max(node.live.journalled_calls if is_partial else 0, forgotten)
    calls = node.llm_calls[skipped - forgotten :][:call_count]
    if journal and calls:
        finished = next((n for n, call in enumerate(calls) if call.status == "running"), len(calls))
        node.live.journalled_calls = skipped + finished
    record = Record(*_fields_of(node))
    record.status, record.path, record.run, record.llm_calls_from = status, path, origin, skipped
    record.logs_from = 0
    if is_partial and (marks := record.marks) is not None:
        record.logs_from, node.live.journalled_logs = node.live.journalled_logs, marks.dropped_logs + len(marks.logs)
    record.parent = None if node.parent is None else node.parent.path
    record.children = [] if is_partial or call_count is not None else _children(node)
    record.duration_ms, record.parent_span_id = node.duration_ms, node.parent_span_id or None
    record.captured = shows_values(node, "file")
    if node.live.digests is not None:
        record.digests, record.changed = view_digests(node)
    if recorded.path is None:
        record.depth = path.count("/")
    return _with_content(record, node, calls, None if refer else folder or Folder())


def masked_again(encoded: bytes, run: Owner) -> bytes:
    """A line that the run wrote earlier, less the secrets that it has learnt since."""
    redactor = run.snapshotter.redactor
    if not (encoded and redactor.version and redactor.may_be_in(encoded.decode())):
        return encoded
    record, node = _reopen(encoded, Parts())
    node.live = Live(run=run)
    return _with_content(record, node, node.llm_calls, None)


def without_references(lines: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    """The lines of a run with what they repeat written out. It goes through them twice, and keeps only their parts."""
    parts = Parts()
    folder = Folder()
    for encoded in lines():
        if b'"repeats":' in encoded:
            _reopen(encoded, parts)
    for encoded in lines():
        if b'"repeats":' in encoded:
            record, node = _reopen(encoded, parts)
            encoded = _with_content(record, node, node.llm_calls, folder)
        yield encoded


def _reopen(encoded: bytes, parts: Parts) -> tuple[Record, Node]:
    record = msgspec.json.decode(encoded, type=Record)
    return record, node_from(record, Node, None, parts.restore(record))


def _with_content(record: Record, node: Node, calls: list[LLMCall], folder: Folder | None) -> bytes:
    """The line, once the record has the fields that may hold the application's values.

    With no `folder` it refers to other lines as the run does. With one, it stands by itself.
    """
    if folder is None:
        encoded = _if_it_fits(record, node, calls, lambda stored: stored)
    else:
        parts: list[Stored] = []  # a folder knows only the parts that are alive

        def folded_anew(stored: Stored) -> Stored:
            parts.append(folder.fold(whole(stored), is_lasting=True))
            return parts[-1]

        encoded = _if_it_fits(record, node, calls, whole) or _if_it_fits(record, node, calls, folded_anew)
        folder.forget()
    return (encoded or _shrink(record, node, calls)) + b"\n"


def _if_it_fits(record: Record, node: Node, calls: list[LLMCall], prepare: Callable[[Stored], Stored]) -> bytes:
    """The line with each snapshot as `prepare` makes it. Empty if that is too long."""
    repeats: list[Repeat] = []
    room = MAX_LINE

    def spell(stored: Stored, path: Path) -> str:
        nonlocal room
        json = "null" if room <= 0 else in_file(prepare(stored), path, repeats)
        room -= len(json)
        return json

    _fill(record, node, calls, spell)
    record.repeats = repeats
    encoded = _encode(record) if room > 0 else b""
    return encoded if len(encoded) < MAX_LINE else b""


def _fill(record: Record, node: Node, calls: list[LLMCall], spell: Spell) -> None:
    shown = view(node, "file")
    record.prompt, record.error, record.stacktrace, record.session = shown.doc, shown.error, shown.stack, shown.session
    record.causes = view_causes(node, "file") if record.causes else ""
    if record.marks is not None:
        record.marks = _marks_from(shown.marks, record.logs_from)
    record.params = msgspec.Raw(spell(shown.stored_args or "{}", ["params"]))
    record.output = msgspec.Raw(spell(shown.stored_result or "null", ["output"]))
    record.state = shown.stored_state and msgspec.Raw(spell(shown.stored_state, ["state"]))
    record.fidelity = view_fidelity(node, shown)
    record.raw_reply = shown.stored_reply and msgspec.Raw(spell(shown.stored_reply, ["raw_reply"]))
    record.llm_calls = [_model_call(view_model_call(node, call, "file"), n, spell) for n, call in enumerate(calls)]


def _marks_from(marks: Marks, first_log: int) -> Marks | None:
    marks = msgspec.structs.replace(marks, logs=marks.logs[max(first_log - marks.dropped_logs, 0) :])
    return None if marks == NO_MARKS and not first_log else marks


def _model_call(call: LLMCall, number: int, spell: Spell) -> Any:
    facts = {name: fact for name, fact in vars(call).copy().items() if name in _CALL_FACTS}
    for name, default in _LEFT_OUT.items():
        if facts.get(name) == default:
            facts.pop(name, None)
    content = {name: msgspec.Raw(spell(kept, ["llm_calls", number, name])) for name, kept in snapshots(call).items()}
    return facts | _ALWAYS_WRITTEN | content


def _children(node: Node) -> list[str]:
    index = node.live.children
    if index is None or index.names is None:
        return [child.path for child in tuple(node.children)] if node.children else []
    paths, counts, size = [], Counter[str](), 0
    for name in index.names:
        paths.append(f"{node.path}/{name}_{counts[name]}")
        counts[name] += 1
        if (size := size + len(paths[-1])) > _MAX_CHILDREN_BYTES:
            break
    return paths


def _shrink(record: Record, node: Node, calls: list[LLMCall]) -> bytes:
    """Cut a line that `load` would refuse. Each child still names its parent, so the tree stays whole."""
    share, calls = MAX_LINE // 8, calls[-20_000:]
    record.children = record.children[: share // (4 * max(map(len, record.children), default=1) + 4)]
    record.repeats = []
    keep = max(share // max(len(calls), 1), 256)

    def spell(stored: Stored, path: Path) -> str:
        if path[0] == "state":
            return whole(stored)
        if path[0] != "llm_calls":
            return fit(whole(stored), share)
        json = fit(whole(stored), keep, lambda mark, depth: {"type": "text", "text": mark} if depth == 0 else mark)
        empty = encode(CONTENT[str(path[2])][0]())
        return json if empty in ("null", '""') or json[0] == empty[0] else empty  # a field keeps its type

    while True:
        _fill(record, node, calls, spell)
        if record.fidelity and len(whole(node.recorded.result)) * 4 > share:
            record.fidelity = "cut"
            record.form = None
            record.state = None
        record.prompt = cut_text(record.prompt, share // 8)
        written: list[Any] = record.llm_calls
        for call in written:
            call.update(error=cut_text(call["error"], keep), chunk_sizes=None)
        if len(encoded := _encode(record)) < MAX_LINE or keep < 32:
            return encoded
        keep //= 2
