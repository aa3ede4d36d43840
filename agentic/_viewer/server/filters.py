"""The filters of the list and the overview. They forgive more than a command's do, as they are typed by hand."""

import fnmatch
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated

import msgspec

from agentic._analysis.catalog import Entry
from agentic._analysis.run_filter import Filter
from agentic._analysis.where import Term, parse_terms
from agentic._tree.marks import Time, latest

_WITH_ERRORS = "errors"
"""A choice beside the statuses: the runs that had an error, even one that was caught."""


class QueryError(ValueError):
    """A request's parameters can't be used. The message is for the reader."""


class Filters(msgspec.Struct):
    """The parameters that pick runs. An empty parameter doesn't narrow the list."""

    status: str = ""
    name: str = ""
    session: str = ""
    user: str = ""
    where: str = ""
    since: Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None = None  # an age in seconds
    start: Time | None = None
    end: Time | None = None

    def time_range(self, now: float) -> tuple[float | None, float | None]:
        """Return the times between which a picked run has started. None is no bound."""
        if self.start is not None and self.end is not None and self.start >= self.end:
            raise QueryError("The time range must begin before it ends.")
        return (self.start if self.since is None else now - self.since), self.end

    def pick_at_any_time(self, traces: list[Entry]) -> list[Entry]:
        """Return the traces that meet every filter but the time range."""
        try:
            terms = parse_terms(self.where)
        except ValueError as error:
            raise QueryError(str(error)) from None
        picked = traces
        for text, values_of in ((self.name, _names), (self.session, Entry.all_sessions), (self.user, _users)):
            if text.strip():
                matches = _matcher(text, values_of, traces)
                picked = [trace for trace in picked if any(map(matches, values_of(trace)))]
        if self.status:
            wanted = Filter(has_errors=True) if self.status == _WITH_ERRORS else Filter(statuses=[self.status])
            picked = list(filter(wanted.picks, picked))
        for term in terms:
            picked = [trace for trace in picked if _holds_in_any_case(term, trace)]
        return picked


def between(traces: Iterable[Entry], start: float | None, end: float | None) -> list[Entry]:
    """Return the traces that started in a range, which includes its start and not its end."""
    return [
        trace
        for trace in traces
        if (start is None or trace.start_time >= start) and (end is None or trace.start_time < end)
    ]


def label_names(trace: Entry) -> list[str]:
    """Return the names that a condition can ask a trace about."""
    return [*trace.metadata, *trace.annotations, *latest(trace.scores)]


def _matcher(text: str, values_of: Callable[[Entry], Sequence[str]], traces: list[Entry]) -> Callable[[str], bool]:
    """Return the test of a typed text: equality if some run has just that value, and otherwise any part, in any case.

    So the link of the user `ann` leads to that user's runs and costs alone, and not to `joanne`'s too.
    """
    if any(text in values_of(trace) for trace in traces):
        return lambda value: value == text
    folded = text.strip().casefold()
    if "*" in folded:
        return lambda value: fnmatch.fnmatchcase(value.casefold(), folded)
    return lambda value: folded in value.casefold()


def _names(trace: Entry) -> list[str]:
    return [run.name for run in trace.runs]


def _users(trace: Entry) -> list[str]:
    trace.complete_labels()
    return trace.users


def _holds_in_any_case(term: Term, trace: Entry) -> bool:
    trace.complete_labels()
    names = {name for name in label_names(trace) if name.casefold() == term.name.casefold()}
    values = [value for name in names for value in trace.values_of(name)]
    folded = [value.casefold() if isinstance(value, str) else value for value in values]
    return replace(term, text=term.text.casefold()).holds(folded)
