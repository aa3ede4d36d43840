"""Finds the files of the RUN on a command line, and joins the parts of a trace into one tree."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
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
    """One part of a trace: the run that one file holds, loaded."""

    file: str
    root: Node
    status: str
    is_live: bool

    @property
    def last_seen(self) -> float:
        """The latest time at which the run is known to have been running."""
        return catalog.last_seen(self.root, self.file)

    @property
    def header(self) -> RunHeader:
        """The run's header, which names its service, host and process."""
        return self.root.record.run or RunHeader()


def find(run: str | None, folders: Sequence[str], whole_trace: bool = True) -> list[str]:
    """Return the files of a RUN, which is a file, the start of a trace id, or None for the latest run.

    With `whole_trace`, a named file is followed by the files of its trace's other parts.
    """
    if run is not None and not os.path.isfile(run):
        if not re.fullmatch("[0-9a-fA-F]{1,32}", run):
            raise NotFoundError(f"{run} is neither a file nor the start of a trace id")
        return _by_prefix(run.lower(), folders)
    if run is None:
        named, candidates = _latest(folders)
    else:
        named = os.path.realpath(_data_file(run))
        candidates = _files_that_may_join(named, [os.path.dirname(named), *folders]) if whole_trace else []
    if not whole_trace:
        return [named]
    first = first_record(named)
    others = [file for file in candidates if file != named and _is_other_part(file, first)]
    return [named, *sorted(others)]


def _files_that_may_join(file: str, folders: Sequence[str]) -> list[str]:
    """Return the files whose names have the trace id of a file's run, or have none."""
    index = log_folder.Index(folders)
    return index.other_files + index.take_newest(0, [first_record(file).trace_id])


def _data_file(file: str) -> str:
    """Return the `.jsonl` beside a run's `.md`. Any other file stands for itself."""
    beside = file.removesuffix(".md") + ".jsonl"
    return beside if file.endswith(".md") and os.path.isfile(beside) else file


def _is_other_part(file: str, root: CallRecord) -> bool:
    """Whether a file has another run of this root's trace. A copy of the same run, perhaps damaged, doesn't count."""
    if log_folder.has_own_name(file):
        return log_folder.trace_id_of(file) == root.trace_id
    ids = log_folder.ids_of(file)
    return root.trace_id != "" and ids.trace_id == root.trace_id and ids.span_id != root.span_id


def _latest(folders: Sequence[str]) -> tuple[str, list[str]]:
    """Return the file of the run that started last, and the files that may hold other parts of its trace."""
    index = log_folder.Index(folders)
    own_files: list[str] = []
    while len(index) and not own_files:
        own_files = index.take_newest(1)
    if own_files:
        return max(own_files, key=os.path.basename), own_files + index.other_files  # such a name starts with the time
    if not index.other_files:
        raise NotFoundError("no runs have been saved in that folder")
    return max(index.other_files, key=os.path.getmtime), index.other_files


def _by_prefix(prefix: str, folders: Sequence[str]) -> list[str]:
    """Return the files of the one trace whose id starts with `prefix`."""
    files_by_trace: dict[str, list[str]] = {}
    for file in log_folder.files(folders):
        trace_id = log_folder.trace_id_of(file)
        if trace_id.startswith(prefix):
            files_by_trace.setdefault(trace_id, []).append(file)
    trace_ids = sorted(files_by_trace)
    if not trace_ids:
        raise NotFoundError(f"no saved run has a trace id that starts with {prefix}")
    if len(trace_ids) > 1:
        examples = ", ".join(trace_id[: len(prefix) + 6] for trace_id in trace_ids[:4])
        raise NotFoundError(f"{prefix} is ambiguous: {len(trace_ids)} traces start with it, such as {examples}")
    return sorted(files_by_trace[trace_ids[0]])


def is_live(file: str) -> bool:
    """Whether the run in a file is still running."""
    return liveness.is_live(first_record(file).run or RunHeader(), file)


def read_part(file: str) -> TraceFile:
    """Load the run in a file."""
    was_live = is_live(file)  # asked first: the run may end while it is read
    root = read(file, Node)
    return TraceFile(file, root, catalog.status(root.record, file), was_live)


def without_copies(parts: Iterable[TraceFile]) -> list[TraceFile]:
    """Return loaded runs, oldest first. Of a run and its copies, the one that is given first stays."""
    distinct: dict[str, TraceFile] = {}
    for part in parts:
        distinct.setdefault(part.root.span_id, part)
    return sorted(distinct.values(), key=lambda part: part.root.start_time)


def join(parts: list[TraceFile]) -> list[Node]:
    """Hang each part's root under the call that caused it, and return the roots whose caller wasn't found."""
    if len(parts) == 1:
        return [parts[0].root]
    inner_span_ids = {node.span_id for part in parts for node in part.root.walk() if node is not part.root}
    parts = [part for part in parts if part.root.span_id not in inner_span_ids]  # not a saved subtree of another
    calls: dict[str, Node] = {}
    for part in parts:
        calls.update(calls_by_span_id(part.root))

    roots: list[Node] = []
    for part in parts:
        root = part.root
        caller = calls.get(root.parent_span_id) or calls.get(root.record.remote_parent) or _caller_by_time(part, parts)
        if caller is None or _root_of(caller) is root:
            roots.append(root)
        else:
            _attach(root, caller)

    names = Counter[str]()
    for root in roots:
        names[root.name] += 1
        number = names[root.name]
        _assign_paths(root, root.name if number == 1 else f"{root.name}#{number}")
    return roots


def joined_paths(files: Sequence[str]) -> dict[tuple[str, str], str]:
    """Return the path that each call has in the joined trace, by its file and its path in that file."""
    parts = list(map(read_part, files))
    nodes = {(part.file, node.path): node for part in parts for node in part.root.walk()}
    join(parts)
    return {place: node.path for place, node in nodes.items()}


def calls_by_span_id(root: Node) -> dict[str, Node]:
    """Return a tree's calls by each span id that another run may name as its parent.

    Those are the ids of the call itself, of its outgoing requests and of its model calls.
    """
    calls = {}
    for node in root.walk():
        for span_id in (node.span_id, *(node.record.outgoing or ()), *(call.span_id for call in node.llm_calls)):
            if span_id:
                calls[span_id] = node
    return calls


def _caller_by_time(called: TraceFile, parts: list[TraceFile]) -> Node | None:
    """Return the call in another process that had a request out when a part started, if there is exactly one."""
    start = called.root.start_time
    callers = []
    for part in parts:
        if (part.header.host, part.header.pid) == (called.header.host, called.header.pid):
            continue
        for node in part.root.walk():
            if node.record.outgoing and node.start_time <= start <= (node.end_time or start):
                callers.append(node)
    return callers[0] if len(callers) == 1 else None


def _root_of(node: Node) -> Node:
    while node.parent is not None:
        node = node.parent
    return node


def _attach(root: Node, caller: Node) -> None:
    """Make a part's root a child of its caller, and add its usage to the calls above it."""
    if root.record.marks is not None:  # a later score is for the whole trace, so each part has it
        shown_above = (_root_of(caller).record.marks or NO_MARKS).scores
        own = [score for score in root.record.marks.scores if score not in shown_above]
        root.record.marks = replace(root.record.marks, scores=own)
    root.parent = caller
    caller.children.append(root)
    caller.children.sort(key=lambda child: child.start_time)
    for ancestor in root.ancestors():
        ancestor.record.usage = total(ancestor.record.usage, root.record.usage)


def _assign_paths(root: Node, path: str) -> None:
    """Give each call of a joined tree its path and depth in that tree."""
    root.record.path = path
    root.record.depth = 0
    for node in root.walk():
        earlier = Counter[str]()
        for child in node.children:
            child.record.path = f"{node.record.path}/{child.name}_{earlier[child.name]}"
            child.record.depth = node.record.depth + 1
            earlier[child.name] += 1
