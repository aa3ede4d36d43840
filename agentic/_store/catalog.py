"""The runs in a log folder, as far as their first lines tell."""

import fnmatch
import math
import os
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from agentic._settings import configuration
from agentic._store.liveness import is_live
from agentic._store.read import first_record, numbered_lines, read
from agentic._store.schema import Record
from agentic._store.scores import with_later
from agentic._store.where import Term
from agentic._tree.labels import MAX_SESSIONS, Label, Labels, LabelSet
from agentic._tree.llm_call import LLMCall
from agentic._tree.marks import NO_MARKS, Score, latest
from agentic._tree.node import Node, Origin
from agentic._tree.stored import LoadError
from agentic._tree.usage import Usage
from agentic._tree.view import labels_of
from agentic_exporters.support.interruptions import suppress

OWN_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z_[\w-]+_(?P<trace>[0-9a-f]{32})_[0-9a-f]{8}\.jsonl")
STATUSES = ("success", "error", "cancelled", "running", "killed")
_START = 1 << 16
_NO_USAGE = Usage()


class NotFoundError(LookupError):
    """No folder or run answers to a name. The message says what to do."""


@dataclass
class Entry:
    """One run in a listing."""

    file: str
    trace_id: str
    span_id: str
    name: str
    status: str
    start_time: float
    duration_ms: float
    calls: int
    errors: int
    usage: Usage
    origin: Origin
    labels: Labels
    scores: list[Score]
    caller_trace_id: str
    """Of the call inside which a `root=True` call started it. Otherwise empty."""

    @property
    def users(self) -> list[str]:
        return self.labels.users

    @property
    def metadata(self) -> dict[str, list[Label]]:
        """Of its sessions, with each name's distinct values."""
        return self.labels.metadata

    @property
    def annotations(self) -> dict[str, list[Label]]:
        """Of all its calls, with each name's distinct values."""
        return self.labels.annotations


def named_folders(folders: Sequence[str]) -> list[str]:
    """These folders, each once; or the log folder."""
    return list(dict.fromkeys(map(os.path.realpath, folders or [os.fspath(configuration.settings.log_dir)])))


def files(folders: Sequence[str]) -> list[str]:
    """The `.jsonl` files in these folders, or in the log folder."""
    found = []
    for folder in named_folders(folders):
        if not os.path.isdir(folder):
            raise NotFoundError(f"there is no folder {folder}. Name the runs' folder with --dir or AGENTIC_LOG_DIR")
        with os.scandir(folder) as listing:
            found += [each.path for each in listing if each.name.lower().endswith(".jsonl") and each.is_file()]
    return found


def entry(file: str) -> Entry:
    """A finished run's first line has all that is needed, so only a journal is read whole."""
    start, end = _start_and_end(file)
    first = first_record(file, start)
    origin = first.run or Origin()
    caller = first.link[0] if first.link else ""
    looks_whole = end == b"\n" and (len(start) == _START or start.count(b"\n") >= origin.calls)
    if first.run is not None and not origin.open and looks_whole:
        usage = first.usage or _NO_USAGE
        totals = (first.status, first.start_time, first.duration_ms, origin.calls, origin.errors, usage)
        scores = with_later((first.marks or NO_MARKS).scores, file, first.trace_id)
        return Entry(
            file, first.trace_id, first.span_id, first.name, *totals, origin, _labels(first, origin), scores, caller
        )
    root = read(file, Node)
    statuses = [node.status for node in root.walk()]
    sessions = [str(node.session.get("id")) for node in root.walk() if node.session]
    origin.sessions = list(dict.fromkeys(origin.sessions + sessions))
    lasted = root.duration_ms or (last_seen(root, file) - root.start_time) * 1000
    so_far = (status(root, file), root.start_time, lasted, len(statuses), statuses.count("error"), root.usage)
    labels, scores = labels_of(root.walk(), math.inf), (root.recorded.marks or NO_MARKS).scores
    return Entry(file, root.trace_id, root.span_id, root.name, *so_far, origin, labels, scores, caller)


def _labels(first: Record, origin: Origin) -> Labels:
    if origin.labels is not None or not (origin.sessions or first.session):
        return origin.labels or Labels()
    found = LabelSet()  # an earlier version listed none, so only the root's are known
    found.add_session(first.session or {})
    return replace(found.labels(), is_cut=True)


def trace_id_of(file: str) -> str:
    if own := OWN_NAME.fullmatch(os.path.basename(file)):
        return own["trace"]
    return ids_of(file).trace_id


class Ids(msgspec.Struct):
    """Those of a run's root. They are empty for a file that is no run."""

    trace_id: str = ""
    span_id: str = ""


def ids_of(file: str) -> Ids:
    """It reads no values, and doesn't look into what is wrong with a damaged file."""
    with (
        suppress(LoadError, OSError, msgspec.MsgspecError, UnicodeDecodeError, RecursionError),
        open(file, "rb") as opened,
    ):
        for _, line in numbered_lines(opened, file):
            return msgspec.json.decode(line, type=Ids)
    return Ids()


def first_of_trace(folder: str, trace_id: str) -> Record | None:
    """The first line of the trace's earliest run in a folder, if one can be read there."""
    with suppress(OSError, LoadError):
        if names := [name for name in os.listdir(folder) if trace_id in name and OWN_NAME.fullmatch(name)]:
            return first_record(os.path.join(folder, min(names)))
    return None


def status(root: Node, file: str) -> str:
    is_dead = root.status == "running" and not is_live(root.recorded.origin or Origin(), file)
    return "killed" if is_dead else root.status


def _start_and_end(file: str) -> tuple[bytes, bytes]:
    with open(file, "rb", buffering=0) as opened:
        start = opened.read(_START)
        if len(start) < _START:
            return start, start[-1:]
        opened.seek(-1, os.SEEK_END)
        return start, opened.read()


def last_seen(root: Node, file: str) -> float:
    """The run's latest known moment. An open run's journal is touched for as long as its process lives."""
    if root.status == "running":
        return max(os.path.getmtime(file), root.start_time)
    timed: list[Node | LLMCall] = [*root.walk(), *(call for node in root.walk() for call in node.llm_calls)]
    return max(max(each.start_time, each.end_time) for each in timed)


@dataclass
class Filter:
    """Which runs are wanted. Ages are in seconds."""

    statuses: Sequence[str] = ()
    name: str | None = None
    session: str | None = None
    since: float | None = None
    older_than: float | None = None
    user: str | None = None
    where: Sequence[Term] = ()
    """All must hold. `parse_term` makes one."""

    def newest_first(self, entries: Iterable[Entry]) -> list[Entry]:
        # A copy that `save()` made under another name is the same run.
        runs = {each.span_id or each.file: each for each in entries if self.picks(each)}
        return sorted(runs.values(), key=lambda each: (each.start_time, each.file), reverse=True)

    def narrows(self) -> bool:
        """Whether it has any condition."""
        has_age = self.since is not None or self.older_than is not None
        return has_age or bool(self.statuses) or self.name is not None or self.is_about_owner()

    def is_about_owner(self) -> bool:
        """Whether it picks runs by whose they are."""
        return self.user is not None or self.session is not None or bool(self.where)

    def picks(self, run: Entry) -> bool:
        age = time.time() - run.start_time
        return (
            (not self.statuses or run.status in self.statuses)
            and (self.name is None or fnmatch.fnmatchcase(run.name, self.name))
            and (self.session is None or self._has_session(run))
            and (self.since is None or age <= self.since)
            and (self.older_than is None or age > self.older_than)
            and ((self.user is None and not self.where) or self._picks_by_labels(run))
        )

    def _has_session(self, run: Entry) -> bool:
        listed = run.origin.sessions
        if self.session in listed or len(listed) < MAX_SESSIONS:
            return self.session in listed
        with suppress(OSError, LoadError):  # the first line lists only so many
            return any(node.session and node.session.get("id") == self.session for node in read(run.file, Node).walk())
        return False

    def _picks_by_labels(self, run: Entry) -> bool:
        if run.labels.is_cut:
            with suppress(OSError, LoadError):  # then its first line is all there is to go by
                run.labels = labels_of(read(run.file, Node).walk(), math.inf)
        scores = latest(run.scores)

        def values(name: str) -> list[Label]:
            scored = [scores[name]] if name in scores else []
            return [*run.metadata.get(name, ()), *run.annotations.get(name, ()), *scored]

        is_users = self.user is None or self.user in run.users
        return is_users and all(term.holds(values(term.name)) for term in self.where)
