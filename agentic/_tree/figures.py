"""A run's figures: its errors, and its calls' totals by function and by model.

The list, the overview, the page and the commands all take their numbers from `figures_of`. A finished run has
the result in its first line, so that a listing needn't read the rest.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Protocol, TypeVar

from typing_extensions import Self

from agentic._tree.llm_call import LLMCall
from agentic._tree.record import CallRecord
from agentic._tree.tally import Breakdown, Figures, Tally
from agentic._tree.usage import total

UNNAMED = "(unnamed)"
"""The model of tokens that were reported without a model's name."""
MAX_CALLS_IN_HEADER = 1000
"""A run with more calls and model calls has no breakdown in its first line, which must stay quick to read."""
_NOT_FAILED = ("success", "running", "cancelled")
_start_time = attrgetter("record.start_time")


class Call(Protocol):
    """What the figures need of a call. A `Node` has it."""

    @property
    def record(self) -> CallRecord: ...
    @property
    def llm_calls(self) -> Sequence[LLMCall]: ...
    @property
    def children(self) -> Sequence[Self]: ...


C = TypeVar("C", bound=Call)


def figures_of(calls: Sequence[C], saved: Callable[[C], CallRecord], with_breakdown: bool = True) -> Figures:
    """Return the figures of a run's calls, of which the root is first. `saved` gives a record as a file has it."""
    errors = 0
    last_end = 0.0
    for call in calls:
        record = call.record
        if record.end_time > last_end:
            last_end = record.end_time
        if record.status == "error":
            errors += is_error_origin(call, saved)
        for model_call in call.llm_calls:
            errors += has_failed(model_call)
            last_end = max(last_end, model_call.end_time)
    late_end = last_end if last_end > calls[0].record.end_time else 0.0
    return Figures(errors, late_end, _breakdown_of(calls) if with_breakdown else None)


def has_failed(call: LLMCall) -> bool:
    """Whether a model call failed, even if it was then tried again."""
    return call.status not in _NOT_FAILED


def is_error_origin(call: C, saved: Callable[[C], CallRecord]) -> bool:
    """Whether a call failed with an error of its own, and not with that of a child or of its model call."""
    record = saved(call)
    if record.status != "error" or model_call_that_failed(record, call.llm_calls) is not None:
        return False
    alike = (child for child in call.children if child.record.error and child.record.error_type == record.error_type)
    return not any(saved(child).error == record.error for child in alike)


def model_call_that_failed(record: CallRecord, model_calls: Sequence[LLMCall]) -> LLMCall | None:
    """Return a call's last model call, if the call failed with that model call's error."""
    if record.status == "success" or not model_calls:
        return None
    last = model_calls[-1]
    if last.status == "success":
        return None
    # An SDK makes an exception of its own from the response that was recorded.
    is_quoted = last.http_status is not None and str(last.http_status) in record.error
    return last if is_quoted or last.error_type == record.error_type else None


def _breakdown_of(calls: Iterable[Call]) -> Breakdown:
    """Return the totals by function and by model. Calls that a rerun took from a saved run aren't counted."""
    functions: dict[str, Tally] = {}
    models: dict[str, Tally] = {}
    for call in calls:
        record = call.record
        if not record.reused:
            _count_call(call, _tally_in(functions, record.name))
        if record.observed_usage is not None:
            unnamed = _tally_in(models, UNNAMED)
            unnamed.usage = total(unnamed.usage, record.observed_usage)
        for model_call in call.llm_calls:
            if not model_call.reused:
                _count_model_call(model_call, _tally_in(models, _model_name(model_call)))
    return Breakdown(functions, models)


def _tally_in(tallies: dict[str, Tally], name: str) -> Tally:
    tally = tallies.get(name)
    if tally is None:
        tally = tallies[name] = Tally()
    return tally


def _count_call(call: Call, tally: Tally) -> None:
    record = call.record
    tally.calls += 1
    tally.errors += record.status == "error"
    if record.status != "running":
        duration_ms = record.duration_ms
        tally.durations_ms.append(duration_ms)
        if call.children:
            tally.children_ms = round(tally.children_ms + min(_children_ms(call), duration_ms), 3)
    if record.observed_usage is not None:
        tally.usage = total(tally.usage, record.observed_usage)
    for model_call in call.llm_calls:
        tally.usage = total(tally.usage, model_call.counted())


def _count_model_call(call: LLMCall, tally: Tally) -> None:
    tally.calls += 1
    tally.errors += has_failed(call)
    if call.status != "running":
        tally.durations_ms.append(round(max(call.end_time - call.start_time, 0.0) * 1000, 3))
    tally.usage = total(tally.usage, call.counted())


def _model_name(call: LLMCall) -> str:
    """Return the model that was asked for, which a failed call has too. If none was named, the one that answered."""
    if call.model in ("", "default") and call.response_model:
        return call.response_model
    return call.model or UNNAMED


def _children_ms(call: Call) -> float:
    """Return for how much of a call's time a child was running. Concurrent children's time counts once."""
    seconds = 0.0
    counted_until = call.record.start_time
    call_end = call.record.end_time
    for child in sorted(call.children, key=_start_time):
        start = max(child.record.start_time, counted_until)
        end = min(child.record.end_time or call_end, call_end)
        if end > start:
            seconds += end - start
            counted_until = end
    return seconds * 1000
