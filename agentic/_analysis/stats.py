"""Totals over saved runs, by function and by model, for `agentic stats` and the overview."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypedDict

from agentic._tree.tally import Breakdown, Tally
from agentic._tree.usage import Usage, sum_of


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


def outcomes_of(calls: int, errors: int, durations_ms: Iterable[float]) -> Outcomes:
    """Return the error rate and the times of some calls."""
    ordered = sorted(durations_ms)
    return {
        "calls": calls,
        "errors": errors,
        "error_rate": errors / max(calls, 1),
        "median_ms": statistics.median(ordered) if ordered else None,
        "p95_ms": ordered[math.ceil(0.95 * len(ordered)) - 1] if ordered else None,
    }


def cost_rank(spending: Spending) -> float:
    """Return the number by which a cost is ranked. A cost that is wholly unknown may be any, and so ranks highest."""
    is_unknown = spending["cost"] is None and (spending["tokens"] or spending["missing_tokens"])
    return math.inf if is_unknown and not spending["known_cost"] else spending["known_cost"]


def by_function(runs: Iterable[Breakdown]) -> list[FunctionRow]:
    """Return a row for each function, the one with the most time of its own first."""
    rows: list[FunctionRow] = []
    for name, tallies in _by_name(run.functions for run in runs).items():
        own_ms = sum(sum(tally.durations_ms) - tally.children_ms for tally in tallies)
        spending = spending_of(_usage(tallies))
        rows.append({"function": name, **_outcomes(tallies), "own_ms": round(max(own_ms, 0.0), 3), **spending})
    return sorted(rows, key=lambda row: -row["own_ms"])


def by_model(runs: Iterable[Breakdown]) -> list[ModelRow]:
    """Return a row for each model, the costliest first."""
    rows = [_model_row(name, tallies) for name, tallies in _by_name(run.models for run in runs).items()]
    return sorted(rows, key=lambda row: (-cost_rank(row), -row["tokens"]))


def _model_row(name: str, tallies: Sequence[Tally]) -> ModelRow:
    usage = _usage(tallies)
    return {
        "model": name,
        **_outcomes(tallies),
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "reasoning_tokens": usage.reasoning_tokens,
        **spending_of(usage),
    }


def _by_name(runs: Iterable[dict[str, Tally]]) -> dict[str, list[Tally]]:
    groups = defaultdict(list)
    for tallies in runs:
        for name, tally in tallies.items():
            groups[name].append(tally)
    return groups


def _outcomes(tallies: Sequence[Tally]) -> Outcomes:
    durations_ms = [duration for tally in tallies for duration in tally.durations_ms]
    return outcomes_of(sum(tally.calls for tally in tallies), sum(tally.errors for tally in tallies), durations_ms)


def _usage(tallies: Sequence[Tally]) -> Usage:
    return sum_of([tally.usage for tally in tallies if tally.usage is not None])
