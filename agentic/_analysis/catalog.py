"""The listing of saved runs: a summary of each run, read from its file's first line where that will do."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec.structs import replace

from agentic._store.keys import run_key
from agentic._store.liveness import is_live
from agentic._store.log_folder import peek
from agentic._store.read import read, read_lines
from agentic._store.scores import with_later
from agentic._store.unrecovered import is_recovered
from agentic._tree.figures import figures_of
from agentic._tree.labels import MAX_SESSIONS, Label, Labels, LabelSet
from agentic._tree.llm_call import LLMCall
from agentic._tree.marks import NO_MARKS, Score, latest
from agentic._tree.node import Node
from agentic._tree.record import CallRecord, RunHeader
from agentic._tree.tally import Breakdown, Figures
from agentic._tree.usage import Usage, sum_of
from agentic._tree.view import labels_of, sessions_in, view_for_file
from agentic._values import LoadError
from agentic_exporters.support.interruptions import suppress

_NO_USAGE = Usage()


@dataclass
class Entry:
    """The summary of one saved run, as a listing shows it. `traces.merged` makes one for all the runs of a trace."""

    file: str
    trace_id: str
    span_id: str
    name: str
    status: str
    start_time: float
    duration_ms: float
    calls: int
    errors: int
    """Each error counts once, where it began. A model call that failed counts even if it was tried again."""
    usage: Usage
    header: RunHeader
    labels: Labels
    scores: list[Score]
    caller_trace_id: str
    """The trace in which a `root=True` call started this run. Empty for any other run."""
    caller_span_ids: tuple[str, ...]
    """The ids by which the run names the span that started it. Some may be empty."""
    known_breakdown: Breakdown | None = None
    joined: list["Entry"] = field(default_factory=list)
    """The runs that the entry of a whole trace stands for. Empty in the entry of one run."""

    @property
    def runs(self) -> list["Entry"]:
        """The runs that this entry stands for, each with one file."""
        return self.joined or [self]

    def is_recovered(self) -> bool:
        """Whether the run didn't succeed, and a recovery has finished it since. That takes a look at the disk."""
        unfinished = [run for run in self.runs if run.status not in ("success", "running")]
        return any(is_recovered(run.file, run.header, run_key(run)) for run in unfinished)

    def has_used_a_model(self) -> bool:
        """Whether the usage is that of some model call, and so takes part in a sum."""
        usage = self.usage
        return bool(usage.total_tokens or usage.cost is not None or usage.known_cost or usage.missing_tokens)

    def breakdown(self) -> Breakdown:
        """Return one run's totals by function and by model. Its whole file is read if the first line lacks them."""
        if self.known_breakdown is None:
            self.known_breakdown = breakdown_in(self.file)
        return self.known_breakdown

    @property
    def users(self) -> list[str]:
        """The users of the run's sessions."""
        return self.labels.users

    @property
    def metadata(self) -> dict[str, list[Label]]:
        """The metadata of the run's sessions, with each name's distinct values."""
        return self.labels.metadata

    @property
    def annotations(self) -> dict[str, list[Label]]:
        """The annotations of all the run's calls, with each name's distinct values."""
        return self.labels.annotations

    def values_of(self, name: str) -> list[Label]:
        """Return the values that `--where` sees under a name: metadata, annotations and the latest score."""
        values = [*self.metadata.get(name, ()), *self.annotations.get(name, ())]
        scores = latest(self.scores)
        if name in scores:
            values.append(scores[name])
        return values

    def complete_labels(self) -> None:
        """Read the whole file for the run's labels, if its first line lists only some of them."""
        if self.labels.is_cut and self.joined:
            for run in self.joined:
                run.complete_labels()
            self.gather_labels()
        elif self.labels.is_cut:
            with suppress(OSError, LoadError):  # then the first line is all there is to go by
                self.labels = labels_of(read(self.file, Node).walk(), math.inf)

    def gather_labels(self) -> None:
        """Give the entry of a whole trace the labels of its runs."""
        found = LabelSet(math.inf)
        for run in self.joined:
            for user in run.users:
                found.add_session({"user": user})
            found.add_session({"metadata": run.metadata})
            found.add_annotations(run.annotations)
        self.labels = replace(found.labels(), is_cut=any(run.labels.is_cut for run in self.joined))

    def all_sessions(self) -> list[str]:
        """Return the ids of the run's sessions. The whole file is read if its first line may not list them all."""
        if self.joined:
            return list(dict.fromkeys(session for run in self.joined for session in run.all_sessions()))
        if len(self.header.sessions) >= MAX_SESSIONS:
            with suppress(OSError, LoadError):
                return _sessions_in(read(self.file, Node))
        return self.header.sessions


def entry(file: str, needs_figures: bool = True) -> Entry:
    """Return the summary of a saved run. The whole file is read only if the first line doesn't say enough.

    Without `needs_figures`, the errors and the cost of a run that an earlier version saved may be inexact.
    """
    first, is_finished = peek(file)
    summary = entry_of_first_line(file, first)
    if not is_finished:
        _update_from_tree(summary, read(file, Node))
    elif needs_figures and summary.header.figures is None:
        with suppress(LoadError):  # then the first line is all there is to go by
            _update_from_lines(summary)
    return summary


def entry_of_first_line(file: str, first: CallRecord) -> Entry:
    """Return the summary of a run as its first line gives it, whatever the rest of the file holds."""
    header = first.run or RunHeader()
    caller_trace_id, caller_span_id = first.link or ("", "")
    summary = Entry(
        file=file,
        trace_id=first.trace_id,
        span_id=first.span_id,
        name=first.name,
        status=status(first, file),
        start_time=first.start_time,
        duration_ms=first.duration_ms,
        calls=header.calls,
        errors=header.errors,
        usage=first.usage or _NO_USAGE,
        header=header,
        labels=_listed_labels(first, header),
        scores=with_later((first.marks or NO_MARKS).scores, file, first.trace_id),
        caller_trace_id=caller_trace_id,
        caller_span_ids=(first.parent_span_id, first.remote_parent, caller_span_id),
    )
    if header.figures is not None:
        _use_figures(summary, header.figures)
    return summary


def _use_figures(summary: Entry, figures: Figures) -> None:
    summary.errors = figures.errors
    summary.known_breakdown = figures.breakdown
    if figures.late_end:
        summary.duration_ms = max(summary.duration_ms, round((figures.late_end - summary.start_time) * 1e6) / 1000)


@dataclass
class _SavedCall:
    """A call as the figures need it. Its values are not parsed, which a `Node`'s would be."""

    record: CallRecord
    llm_calls: list[LLMCall]
    children: list["_SavedCall"]


def _figures_in(file: str) -> tuple[Figures, Usage]:
    """Work out a run's figures and its usage from all its lines."""
    calls: dict[str | None, _SavedCall] = {}
    usages = []
    for line in read_lines(file):
        call = _SavedCall(line.record, line.llm_calls, [])
        if line.parent in calls:
            calls[line.parent].children.append(call)
        calls[line.record.path] = call
        usages.append(line.record.observed_usage)
        usages += [model_call.counted() for model_call in line.llm_calls]
    usage = sum_of([usage for usage in usages if usage is not None])
    return figures_of(list(calls.values()), attrgetter("record")), usage


def breakdown_in(file: str) -> Breakdown:
    """Work out a run's totals by function and by model from all its lines."""
    return _figures_in(file)[0].breakdown or Breakdown()


def _update_from_lines(summary: Entry) -> None:
    """Complete the entry of a finished run whose first line has no figures, as one of an earlier version doesn't."""
    figures, summary.usage = _figures_in(summary.file)
    _use_figures(summary, figures)


def _update_from_tree(summary: Entry, root: Node) -> None:
    """Replace what a journal's first line said with what the whole journal says."""
    nodes = list(root.walk())
    summary.status = status(root.record, summary.file)
    summary.duration_ms = root.duration_ms or (last_seen(root, summary.file) - root.start_time) * 1000
    summary.calls = len(nodes)
    _use_figures(summary, figures_of(nodes, view_for_file))
    summary.usage = root.usage
    summary.header.sessions = list(dict.fromkeys(summary.header.sessions + _sessions_in(root)))
    summary.labels = labels_of(root.walk(), math.inf)
    summary.scores = (root.record.marks or NO_MARKS).scores


def _sessions_in(root: Node) -> list[str]:
    """Return the distinct session ids of a tree's calls."""
    return list(dict.fromkeys(str(session.get("id")) for session in sessions_in(root)))


def _listed_labels(first: CallRecord, header: RunHeader) -> Labels:
    """Return the labels that a run's first line has."""
    if header.labels is not None:
        return header.labels
    if not (header.sessions or first.session):
        return Labels()
    found = LabelSet()  # an earlier version listed none, so only the root's are known
    found.add_session(first.session or {})
    return replace(found.labels(), is_cut=True)


def status(root: CallRecord, file: str) -> str:
    """Return a run's status, which is "killed" if its root is still running and its process is gone."""
    if root.status == "running" and not is_live(root.run or RunHeader(), file):
        return "killed"
    return root.status


def last_seen(root: Node, file: str) -> float:
    """Return the latest time at which a run is known to have been running."""
    if root.status == "running":  # a journal is touched for as long as its process lives
        return max(os.path.getmtime(file), root.start_time)
    calls: list[Node | LLMCall] = []
    for node in root.walk():
        calls += [node, *node.llm_calls]
    return max(max(call.start_time, call.end_time) for call in calls)


def newest_first(entries: Iterable[Entry]) -> list[Entry]:
    """Return entries in the order of a listing."""
    return sorted(entries, key=attrgetter("start_time", "file"), reverse=True)
