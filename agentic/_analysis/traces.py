"""Traces as the list and `agentic ls` show them: one entry for all the runs of a trace, with its page's figures."""

import dataclasses
import datetime
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from agentic._analysis import join
from agentic._analysis.catalog import Entry, newest_first
from agentic._analysis.run_filter import Filter
from agentic._store import log_folder
from agentic._tree.figures import figures_of
from agentic._tree.node import Node
from agentic._tree.usage import Usage, sum_of
from agentic._tree.view import view_for_file
from agentic._values import LoadError
from agentic_exporters.support.interruptions import suppress

_WORST_FIRST = ("killed", "error", "running", "unfinished", "cancelled", "success")
_FIRST_BATCH = 100  # files, if there is no limit to go by


@dataclass
class Totals:
    """The figures of a whole trace."""

    status: str
    ms: float
    calls: int
    errors: int
    usage: Usage | None


@dataclass
class Progress:
    """How far one run of a trace has come."""

    root: Node
    open_status: str
    """The status to show for a call that hasn't ended: `running`, `killed`, or `unfinished` if that can't be told."""
    last_seen: float
    """The latest time at which such a call is known to have been running."""


def totals_of(tops: Sequence[Node], runs: Sequence[Progress]) -> Totals:
    """Return the figures of a trace that is loaded and joined. `tops` are the roots that have no caller in it."""
    nodes = [node for top in tops for node in top.walk()]
    figures = figures_of(nodes, view_for_file, with_breakdown=False)
    statuses: set[str] = {top.status for top in tops if top.status != "running"}
    statuses |= {run.open_status for run in runs if run.root.status == "running"}
    start = min(run.root.start_time for run in runs)
    end = max(nodes[0].end_time, figures.late_end, *(run.last_seen for run in runs if _has_open_call(run.root)))
    usages = [top.record.usage for top in tops if top.record.usage is not None]
    return Totals(
        status=min(statuses, key=_WORST_FIRST.index),
        ms=round(max(end - start, 0) * 1e6) / 1000,
        calls=len(nodes),
        errors=figures.errors,
        usage=sum_of(usages) if usages else None,
    )


def _has_open_call(root: Node) -> bool:
    if root.record.run is not None and not root.record.run.open:
        return root.status == "running"
    nodes = root.walk()
    return any(node.status == "running" or any(call.status == "running" for call in node.llm_calls) for node in nodes)


def by_trace(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Group runs by their trace, each trace's earliest first. A run and a copy that `save()` made count once."""
    groups: dict[str, dict[str, Entry]] = {}
    for run in entries:
        group = groups.setdefault(run.trace_id or run.file, {})
        if run.span_id not in group or log_folder.has_own_name(run.file):
            group[run.span_id] = run
    return [sorted(group.values(), key=lambda run: run.start_time) for group in groups.values()]


def merged(runs: list[Entry]) -> Entry:
    """Return one entry for the runs of a trace, of which the earliest is first."""
    if len(runs) == 1:
        return runs[0]
    # Clocks differ between machines, so the run that nothing called needn't be the earliest.
    first = next((run for run in runs if not any(run.caller_span_ids)), runs[0])
    start = runs[0].start_time
    sessions = [session for run in (first, *runs) for session in run.header.sessions]
    trace = dataclasses.replace(
        first,
        status=min((run.status for run in runs), key=_WORST_FIRST.index),
        start_time=start,
        duration_ms=round(max((run.start_time - start) * 1000 + run.duration_ms for run in runs), 3),
        calls=sum(run.calls for run in runs),
        errors=sum(run.errors for run in runs),
        usage=sum_of([run.usage for run in runs if run.has_used_a_model()]),
        header=replace(first.header, sessions=list(dict.fromkeys(sessions))),
        scores=sorted({score for run in runs for score in run.scores}, key=lambda score: score.time),
        joined=runs,
    )
    trace.gather_labels()
    if not all(map(_simply_adds_up, runs)):
        with suppress(OSError, LoadError):  # then the sums are all there is to go by
            _correct_by_joining(trace)
    return trace


def _simply_adds_up(run: Entry) -> bool:
    """Whether a run adds to its trace's figures wherever it hangs. A caller may catch an error, or pass it on."""
    may_be_a_saved_subtree = not log_folder.has_own_name(run.file)
    return run.status == "success" and not may_be_a_saved_subtree


def _correct_by_joining(trace: Entry) -> None:
    parts = [join.read_part(run.file) for run in trace.runs]
    progress = [Progress(part.root, "running" if part.is_live else "killed", part.last_seen) for part in parts]
    tops = join.join(parts)
    totals = totals_of(tops, progress)
    trace.name = tops[0].name
    trace.status = totals.status
    trace.calls = totals.calls
    trace.errors = totals.errors
    trace.usage = totals.usage or Usage()
    kept = {node for top in tops for node in top.walk()}
    trace.joined = [run for run, part in zip(trace.runs, parts, strict=True) if part.root in kept]


def newest(
    folders: Sequence[str], wanted: Filter, limit: int | None, read: Callable[[list[str]], Iterable[Entry]]
) -> list[Entry]:
    """Return the traces that a filter picks, newest first. `read` gives the entries of some files.

    A file's name starts with its run's time. So with a `limit` or a `since`, the older files aren't opened.
    """
    index = log_folder.Index(folders)
    earliest = wanted.earliest_start()
    count = limit or _FIRST_BATCH
    if limit is None and earliest is None:
        count = len(index)
    entries = list(read(index.other_files))
    trace_ids = {run.trace_id for run in entries}
    picked: list[Entry] = []
    while True:
        entries += read(index.take_newest(count, trace_ids))
        picked += filter(wanted.picks, map(merged, by_trace(entries)))
        next_name = index.newest_name()
        if next_name is None:
            break
        unread_start = _start_in(next_name)
        is_full = limit is not None and sum(trace.start_time >= unread_start for trace in picked) >= limit
        if is_full or (earliest is not None and unread_start < earliest):
            break
        entries = []
        trace_ids = set()
        count *= 4
    return newest_first(picked)[:limit]


def _start_in(name: str) -> float:
    """Return the time with which the name of a run's file starts."""
    with suppress(ValueError):
        return datetime.datetime.strptime(name.partition("_")[0], "%Y%m%dT%H%M%S.%f%z").timestamp()
    return math.inf
