"""From a RUN on the command line to its files, and from those to one tree."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from agentic._analysis import catalog
from agentic._store import liveness, log_folder
from agentic._store.log_folder import NotFoundError
from agentic._store.read import first_record, read
from agentic._tree.marks import NO_MARKS
from agentic._tree.node import Node
from agentic._tree.record import CallRecord, RunHeader
from agentic._tree.usage import total


@dataclass
class TraceFile:
    """One file's share of a trace."""

    file: str
    root: Node
    status: str
    is_live: bool

    @property
    def last_seen(self) -> float:
        return catalog.last_seen(self.root, self.file)

    @property
    def origin(self) -> RunHeader:
        return self.root.record.run or RunHeader()


def find(run: str | None, folders: Sequence[str], whole_trace: bool = True) -> list[str]:
    """The files that RUN names, the named one first."""
    if run is None:
        named = _latest(folders)
    elif os.path.isfile(run):
        named = os.path.realpath(
            run[:-3] + ".jsonl" if run.endswith(".md") and os.path.isfile(run[:-3] + ".jsonl") else run
        )
        folders = [os.path.dirname(named), *folders]
    elif re.fullmatch("[0-9a-fA-F]{1,32}", run):
        return _by_prefix(run.lower(), folders)
    else:
        raise NotFoundError(f"{run} is neither a file nor the start of a trace id")
    if not whole_trace:
        return [named]
    first = first_record(named)
    others = [file for file in log_folder.files(folders) if file != named and _is_other_part(file, first)]
    return [named, *sorted(others)]


def _is_other_part(file: str, root: CallRecord) -> bool:
    """Whether a file has another run of this root's trace. A copy of the same run, perhaps damaged, isn't read."""
    if own := log_folder.OWN_NAME.fullmatch(os.path.basename(file)):
        return own["trace"] == root.trace_id
    ids = log_folder.ids_of(file)
    return ids.trace_id == root.trace_id != "" and ids.span_id != root.span_id


def _latest(folders: Sequence[str]) -> str:
    files = log_folder.files(folders)
    own = [file for file in files if log_folder.OWN_NAME.fullmatch(os.path.basename(file))]
    if not files:
        raise NotFoundError("no runs have been saved in that folder")
    return max(own, key=os.path.basename) if own else max(files, key=os.path.getmtime)


def _by_prefix(prefix: str, folders: Sequence[str]) -> list[str]:
    found = {
        file: trace for file in log_folder.files(folders) if (trace := log_folder.trace_id_of(file)).startswith(prefix)
    }
    traces = sorted(set(found.values()))
    if not traces:
        raise NotFoundError(f"no saved run has a trace id that starts with {prefix}")
    if len(traces) > 1:
        some = ", ".join(trace[: len(prefix) + 6] for trace in traces[:4])
        raise NotFoundError(f"{prefix} is ambiguous: {len(traces)} traces start with it, such as {some}")
    return sorted(found)


def is_live(file: str) -> bool:
    return liveness.is_live(first_record(file).run or RunHeader(), file)


def read_part(file: str) -> TraceFile:
    live = is_live(file)  # asked first: the run may end while it is read
    root = read(file, Node)
    return TraceFile(file, root, catalog.status(root, file), live)


def join(parts: list[TraceFile]) -> list[Node]:
    """Hang each part under the call that caused it. Returns the roots that are left."""
    if len(parts) == 1:
        return [parts[0].root]
    own = {node.span_id for part in parts for node in part.root.walk() if node is not part.root}
    parts = [part for part in parts if part.root.span_id not in own]  # a saved subtree of another part
    anchors = {
        span_id: node
        for part in parts
        for node in part.root.walk()
        for span_id in (node.span_id, *(node.record.outgoing or ()), *(call.span_id for call in node.llm_calls))
        if span_id
    }
    tops: list[Node] = []
    for part in parts:
        root = part.root
        caller = anchors.get(root.parent_span_id) or anchors.get(root.record.remote_parent) or _around(root, parts)
        if caller is None or _top(caller) is root:
            tops.append(root)
        else:
            _graft(root, caller)
    names = [top.name for top in tops]
    for number, top in enumerate(tops):
        earlier = names[:number].count(top.name)
        _repath(top, f"{top.name}#{earlier + 1}" if earlier else top.name)
    return tops


def _around(root: Node, parts: list[TraceFile]) -> Node | None:
    """For want of ids: the one call of another process that had a request out while this part ran."""
    callers = [
        node
        for part in parts
        if (part.origin.host, part.origin.pid) != ((origin := root.record.run or RunHeader()).host, origin.pid)
        for node in part.root.walk()
        if node.record.outgoing and node.start_time <= root.start_time <= (node.end_time or root.start_time)
    ]
    return callers[0] if len(callers) == 1 else None


def _top(node: Node) -> Node:
    while node.parent is not None:
        node = node.parent
    return node


def _graft(root: Node, caller: Node) -> None:
    if root.record.marks is not None:  # a later score is for the whole trace, so each part has it
        shown = (_top(caller).record.marks or NO_MARKS).scores
        own = [score for score in root.record.marks.scores if score not in shown]
        root.record.marks = replace(root.record.marks, scores=own)
    root.parent = caller
    caller.children.append(root)
    caller.children.sort(key=lambda child: child.start_time)
    above: Node | None = caller
    while above is not None:
        above.record.usage, above = total(above.record.usage, root.record.usage), above.parent


def _repath(top: Node, path: str) -> None:
    top.record.path, top.record.depth = path, 0
    for node in top.walk():
        counts: dict[str, int] = {}
        for child in node.children:
            counts[child.name] = (index := counts.get(child.name, 0)) + 1
            child.record.path, child.record.depth = (
                f"{node.record.path}/{child.name}_{index}",
                node.record.depth + 1,
            )
