"""Totals over saved runs."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from agentic._store.schema import Line
from agentic._tree.llm_call import LLMCall
from agentic._tree.record import CallRecord
from agentic._tree.usage import Usage, total

UNNAMED = "(unnamed)"


def by_function(runs: Iterable[list[Line]]) -> list[dict[str, Any]]:
    """A row for each function, those with the most time of their own first. A reused call didn't run."""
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
            tally.count(record.status, record.duration_ms)
            if record.status != "running":
                tally.own_ms += _own_ms(record, children.get(record.path, []))
            tally.usage = total(tally.usage, record.observed_usage)
            for call in line.llm_calls:
                tally.usage = total(tally.usage, call.counted())
    rows = [
        {"function": name, **tally.outcomes(), "own_ms": round(tally.own_ms, 3), **tally.spending()}
        for name, tally in tallies.items()
    ]
    return sorted(rows, key=lambda row: -row["own_ms"])


def by_model(runs: Iterable[list[Line]]) -> list[dict[str, Any]]:
    """A row for each model, the costliest first. A call that a recovery answered from the record isn't counted."""
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    for line in (line for lines in runs for line in lines):
        if line.record.observed_usage is not None:
            tallies[UNNAMED].usage = total(tallies[UNNAMED].usage, line.record.observed_usage)
        for asked in line.llm_calls:
            if not asked.reused:
                tally = tallies[_model(asked)]
                tally.count(asked.status, round(max(asked.end_time - asked.start_time, 0) * 1000, 3))
                tally.usage = total(tally.usage, asked.counted())
    rows = [
        {"model": name, **tally.outcomes(), **vars(tally.usage or Usage()), **tally.spending()}
        for name, tally in tallies.items()
    ]
    return sorted(rows, key=lambda row: (-(row["cost"] or 0), -row["tokens"]))


@dataclass
class _Tally:
    """The calls of one function or one model so far."""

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

    def outcomes(self) -> dict[str, Any]:
        durations = sorted(self.durations)
        return {
            "calls": self.calls,
            "errors": self.errors,
            "error_rate": self.errors / max(self.calls, 1),
            "median_ms": statistics.median(durations) if durations else None,
            "p95_ms": durations[math.ceil(0.95 * len(durations)) - 1] if durations else None,
        }

    def spending(self) -> dict[str, Any]:
        usage = self.usage or Usage()
        return {"tokens": usage.total_tokens, "cost": usage.cost}


def _model(call: LLMCall) -> str:
    """The one that was asked for, as a failed call has no other; unless that is a `Runtime`'s placeholder."""
    return (call.response_model if call.model in ("", "default") else None) or call.model or UNNAMED


def _own_ms(call: CallRecord, children: list[CallRecord]) -> float:
    """Its time while no child ran. Concurrent children's time counts once."""
    covered, reached = 0.0, call.start_time
    for child in sorted(children, key=lambda child: child.start_time):
        end = min(child.end_time or call.end_time, call.end_time)
        covered += max(end - max(child.start_time, reached), 0)
        reached = max(reached, end)
    return max(call.duration_ms - covered * 1000, 0.0)
