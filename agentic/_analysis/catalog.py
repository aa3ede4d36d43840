"""The runs in a log folder, as far as their first lines tell."""

import fnmatch
import math
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from agentic._analysis.where import Term
from agentic._store.liveness import is_live
from agentic._store.log_folder import (
    peek,
)
from agentic._store.read import read
from agentic._store.scores import with_later
from agentic._tree.labels import MAX_SESSIONS, Label, Labels, LabelSet
from agentic._tree.llm_call import LLMCall
from agentic._tree.marks import NO_MARKS, Score, latest
from agentic._tree.node import Node
from agentic._tree.record import CallRecord, RunHeader
from agentic._tree.usage import Usage
from agentic._tree.view import labels_of
from agentic._values import LoadError
from agentic_exporters.support.interruptions import suppress

STATUSES = ("success", "error", "cancelled", "running", "killed")
_NO_USAGE = Usage()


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
    origin: RunHeader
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


def entry(file: str) -> Entry:
    """A finished run's first line has all that is needed, so only a journal is read whole."""
    first, is_whole = peek(file)
    origin = first.run or RunHeader()
    caller = first.link[0] if first.link else ""
    if is_whole:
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
    labels, scores = labels_of(root.walk(), math.inf), (root.record.marks or NO_MARKS).scores
    return Entry(file, root.trace_id, root.span_id, root.name, *so_far, origin, labels, scores, caller)


def _labels(first: CallRecord, origin: RunHeader) -> Labels:
    if origin.labels is not None or not (origin.sessions or first.session):
        return origin.labels or Labels()
    found = LabelSet()  # an earlier version listed none, so only the root's are known
    found.add_session(first.session or {})
    return replace(found.labels(), is_cut=True)


def status(root: Node, file: str) -> str:
    is_dead = root.status == "running" and not is_live(root.record.run or RunHeader(), file)
    return "killed" if is_dead else root.status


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
