"""Totals over saved runs, by function and by model, for `agentic stats`."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypedDict

from agentic._store.schema import Line
from agentic._tree.llm_call import LLMCall
from agentic._tree.record import CallRecord
from agentic._tree.usage import Usage, total

UNNAMED = "(unnamed)"
"""The row for tokens that were reported without a model's name."""


class Outcomes(TypedDict):
    """How often a function or a model was called, how often it failed, and how long it took."""

    calls: int
    errors: int
    error_rate: float
    median_ms: float | None
    p95_ms: float | None


class Spending(TypedDict):
    """Tokens and cost, and what they lack. The fields mean what those of `Usage` do."""

    tokens: int
    cost: float | None
    known_cost: float
    is_estimate: bool
    missing_prices: tuple[str, ...]
    missing_tokens: tuple[str, ...]


def spending_of(usage: Usage) -> Spending:
    """Return a usage as the commands' JSON has it."""
    return {
        "tokens": usage.total_tokens,
        "cost": usage.cost,
        "known_cost": usage.known_cost,
        "is_estimate": usage.is_estimate,
        "missing_prices": usage.missing_prices,
        "missing_tokens": usage.missing_tokens,
    }


class FunctionRow(Outcomes, Spending):
    """The totals of one function. Its own time, tokens and cost leave out those of its children."""

    function: str
    own_ms: float


class ModelRow(Outcomes, Spending):
    """The totals of one model."""

    model: str
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int


def by_function(runs: Iterable[list[Line]]) -> list[FunctionRow]:
    """Return a row for each function, the one with the most time of its own first. Reused calls aren't counted."""
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    for lines in runs:
        children = defaultdict(list)
        for line in lines:
            children[line.parent].append(line.record)
        for line in lines:
            record = line.record
            if record.reused:
                continue
            tally = tallies[record.name]
            duration_ms = record.duration_ms
            tally.count(record.status, duration_ms)
            if record.status != "running":
                if record.path in children:
                    duration_ms = max(duration_ms - _children_ms(record, children[record.path]), 0.0)
                tally.own_ms += duration_ms
            if record.observed_usage is not None:
                tally.usage = total(tally.usage, record.observed_usage)
            for call in line.llm_calls:
                tally.usage = total(tally.usage, call.counted())
    rows = [tally.function_row(name) for name, tally in tallies.items()]
    return sorted(rows, key=lambda row: -row["own_ms"])


def by_model(runs: Iterable[list[Line]]) -> list[ModelRow]:
    """Return a row for each model, the costliest first. Model calls that a recovery reused aren't counted."""
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    for line in itertools.chain.from_iterable(runs):
        if line.record.observed_usage is not None:
            tallies[UNNAMED].usage = total(tallies[UNNAMED].usage, line.record.observed_usage)
        for call in line.llm_calls:
            if not call.reused:
                tally = tallies[_model_name(call)]
                tally.count(call.status, round(max(call.end_time - call.start_time, 0) * 1000, 3))
                tally.usage = total(tally.usage, call.counted())
    rows = [tally.model_row(name) for name, tally in tallies.items()]
    return sorted(rows, key=lambda row: (-row["known_cost"], -row["tokens"]))


@dataclass
class _Tally:
    """The running totals of one function or one model."""

    calls: int = 0
    errors: int = 0
    own_ms: float = 0.0
    durations: list[float] = field(default_factory=list)
    usage: Usage | None = None

    def count(self, status: str, duration_ms: float) -> None:
        self.calls += 1
        self.errors += status == "error"
        if status != "running":
            self.durations.append(duration_ms)

    def outcomes(self) -> Outcomes:
        durations = sorted(self.durations)
        return {
            "calls": self.calls,
            "errors": self.errors,
            "error_rate": self.errors / max(self.calls, 1),
            "median_ms": statistics.median(durations) if durations else None,
            "p95_ms": durations[math.ceil(0.95 * len(durations)) - 1] if durations else None,
        }

    def function_row(self, name: str) -> FunctionRow:
        usage = self.usage or Usage()
        return {
            "function": name,
            **self.outcomes(),
            "own_ms": round(self.own_ms, 3),
            **spending_of(usage),
        }

    def model_row(self, name: str) -> ModelRow:
        usage = self.usage or Usage()
        return {
            "model": name,
            **self.outcomes(),
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "cache_read_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
            "reasoning_tokens": usage.reasoning_tokens,
            **spending_of(usage),
        }


def _model_name(call: LLMCall) -> str:
    """Return the model that was asked for, which a failed call has too. If none was named, the one that answered."""
    if call.model in ("", "default") and call.response_model:
        return call.response_model
    return call.model or UNNAMED


def _children_ms(call: CallRecord, children: list[CallRecord]) -> float:
    """Return for how much of a call's time a child was running. Concurrent children's time counts once."""
    seconds = 0.0
    counted_until = call.start_time
    for child in sorted(children, key=lambda child: child.start_time):
        start = max(child.start_time, counted_until)
        end = min(child.end_time or call.end_time, call.end_time)
        if end > start:
            seconds += end - start
            counted_until = end
    return seconds * 1000
