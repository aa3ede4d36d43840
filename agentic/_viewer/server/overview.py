"""Answers the overview: runs, errors, time and cost over time, and totals by function and by model."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from agentic._analysis.catalog import Entry
from agentic._analysis.stats import by_function, by_model, outcomes_of, spending_of
from agentic._tree.labels import Label
from agentic._tree.marks import Time
from agentic._tree.tally import Breakdown
from agentic._values import LoadError, encode
from agentic._viewer.server.filters import Filters, between, label_names
from agentic._viewer.server.library import Listing
from agentic._viewer.server.runs import about_folders, has_failed, totals_of, usage_of

_Json = dict[str, object]
_MINUTE = 60
_HOUR = 3600
_DAY = 86_400
_STEPS = (1, 5, 15, _MINUTE, 2 * _MINUTE, 5 * _MINUTE, 15 * _MINUTE, 30 * _MINUTE, _HOUR, 3 * _HOUR, 6 * _HOUR, _DAY)
_MAX_BARS = 48
_MIN_BARS = 12
_MAX_CHOICES = 100  # of labels, and of one label's values
_MAX_ROWS = 200


class Query(Filters):
    """The parameters of a request for the overview."""

    compare: Literal["", "previous", "split", "label"] = ""
    split: Time | None = None  # the time before and after which runs are compared
    label: str = ""
    a: str | None = None  # the label's two values
    b: str | None = None
    # With this, a day's bar starts at the reader's midnight.
    utc_offset: Annotated[int, msgspec.Meta(ge=-_DAY, le=_DAY)] = 0


@dataclass
class _Side:
    """One of the sets of traces that the tables show: those of a period, or those with one value of a label."""

    traces: list[Entry]
    start: float | None = None
    end: float | None = None
    value: str | None = None


def answer(listing: Listing, query: Query) -> _Json:
    """Return the charts and the tables that a request asks for."""
    now = time.time()
    at_any_time = query.pick_at_any_time(listing.traces)
    start, end = query.time_range(now)
    traces = between(at_any_time, start, end)
    times = [trace.start_time for trace in traces if trace.start_time]
    first = min(times, default=now) if start is None else start
    latest = max(times, default=now) if start is None else max(now, first, *times)
    last = latest if end is None else end

    values = _values_of_label(traces, query.label)
    if query.compare == "label":
        sides = _sides_by_label(traces, query, values)
    elif query.compare == "previous" and start is not None:
        earlier = max(start - (last - start), 0)
        sides = [_Side(between(at_any_time, earlier, start), earlier, start), _Side(traces, start, end)]
    elif query.compare:
        split = (first + last) / 2 if query.split is None else query.split
        sides = [_Side(between(traces, None, split), start, split), _Side(between(traces, split, None), split, end)]
    else:
        sides = [_Side(traces)]

    problems = list(listing.problems)
    breakdowns = [_breakdowns(side.traces, problems) for side in sides]
    return {
        "totals": totals_of(traces),
        "all": _summary(traces),
        **_chart(traces, min(first, last), last, query.utc_offset),
        "labels": sorted({name for trace in traces for name in label_names(trace)})[:_MAX_CHOICES],
        "values": values,
        "sides": [{"start": side.start, "end": side.end, "value": side.value} for side in sides],
        "runs": [{"name": "All runs", "sides": [_summary(side.traces) for side in sides]}],
        "functions": _table(breakdowns, by_function, "function"),
        "models": _table(breakdowns, by_model, "model"),
        **about_folders(listing, problems),
    }


def _summary(traces: Sequence[Entry]) -> _Json:
    """Return the figures of whole runs, in the form that a function's have."""
    durations_ms = [trace.duration_ms for trace in traces if trace.status != "running"]
    return {**outcomes_of(len(traces), sum(map(has_failed, traces)), durations_ms), **spending_of(usage_of(traces))}


def _chart(traces: Sequence[Entry], first: float, last: float, utc_offset: int) -> _Json:
    """Return the figures of each step of time from `first` to `last`."""
    shortest = (last - first) / _MAX_BARS
    step = next((step for step in _STEPS if step >= shortest), math.ceil(shortest / _DAY) * _DAY)
    by_number = defaultdict(list)
    for trace in traces:
        by_number[(trace.start_time + utc_offset) // step].append(trace)
    last_number = int((last + utc_offset) // step)
    first_number = min(int((first + utc_offset) // step), last_number - _MIN_BARS + 1)
    bars = []
    for number in range(first_number, last_number + 1):
        inside = by_number[number]
        errors = sum(trace.errors for trace in inside)
        bars.append({"start": number * step - utc_offset, "all_errors": errors, **_summary(inside)})
    return {"step": step, "bars": bars}


def _texts_of_label(trace: Entry, name: str) -> list[str]:
    trace.complete_labels()
    return list(map(_as_text, trace.values_of(name)))


def _as_text(value: Label) -> str:
    return value if isinstance(value, str) else encode(value)


def _values_of_label(traces: Sequence[Entry], name: str) -> list[str]:
    """Return a label's values in the order in which they first appeared, as a deploy's versions do."""
    if not name:
        return []
    values = dict.fromkeys(text for trace in reversed(traces) for text in _texts_of_label(trace, name))
    return list(values)[-_MAX_CHOICES:]


def _sides_by_label(traces: list[Entry], query: Query, values: list[str]) -> list[_Side]:
    """Return the traces of two values of a label. Unless they are named, the latest two are taken."""
    b = query.b
    if b is None:
        b = next((value for value in reversed(values) if value != query.a), None)
    a = query.a
    if a is None:
        a = next((value for value in reversed(values) if value != b), None)
    return [
        _Side([trace for trace in traces if value in _texts_of_label(trace, query.label)], value=value)
        for value in (a, b)
    ]


def _breakdowns(traces: Iterable[Entry], problems: list[str]) -> list[Breakdown]:
    """Return the breakdown of each run of these traces, and add to `problems` why any can't be read."""
    found = []
    for trace in traces:
        for run in trace.runs:
            try:
                found.append(run.breakdown())
            except (LoadError, OSError) as error:
                problems.append(str(error))
    return found


def _table(
    sides: list[list[Breakdown]], rows_of: Callable[[list[Breakdown]], Sequence[Mapping[str, object]]], key: str
) -> list[_Json]:
    """Return a row for each name, with its figures on each side. Those are None on a side that lacks the name."""
    by_name = [{row[key]: row for row in rows_of(breakdowns)} for breakdowns in sides]
    names = dict.fromkeys(name for rows in reversed(by_name) for name in rows)
    return [{"name": name, "sides": [rows.get(name) for rows in by_name]} for name in list(names)[:_MAX_ROWS]]
