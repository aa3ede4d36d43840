"""Totals over saved runs."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from agentic._tree.node import Node
from agentic._tree.usage import Usage, total


def by_function(roots: Iterable[Node]) -> list[dict[str, Any]]:
    """A row for each function, those with the most time of their own first."""
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    for root in roots:
        for node in root.walk():
            tallies[node.name].add(node)
    return sorted((tally.data(name) for name, tally in tallies.items()), key=lambda row: -row["own_ms"])


@dataclass
class _Tally:
    """The calls of one function so far."""

    calls: int = 0
    errors: int = 0
    own_ms: float = 0.0
    durations: list[float] = field(default_factory=list)
    usage: Usage | None = None

    def add(self, node: Node) -> None:
        self.calls += 1
        self.errors += node.status == "error"
        if node.status != "running":
            self.durations.append(node.duration_ms)
            self.own_ms += _own_ms(node)
        for usage in (node.recorded.observed_usage, *(call.counted() for call in node.llm_calls)):
            self.usage = total(self.usage, usage)

    def data(self, name: str) -> dict[str, Any]:
        durations, usage = sorted(self.durations), self.usage or Usage()
        return {
            "function": name,
            "calls": self.calls,
            "errors": self.errors,
            "error_rate": self.errors / self.calls,
            "median_ms": statistics.median(durations) if durations else None,
            "p95_ms": durations[math.ceil(0.95 * len(durations)) - 1] if durations else None,
            "own_ms": round(self.own_ms, 3),
            "tokens": usage.total_tokens,
            "cost": usage.cost,
        }


def _own_ms(node: Node) -> float:
    """Its time while no child ran. Concurrent children's time counts once."""
    covered, reached = 0.0, node.start_time
    for child in sorted(node.children, key=lambda child: child.start_time):
        end = min(child.end_time or node.end_time, node.end_time)
        covered += max(end - max(child.start_time, reached), 0)
        reached = max(reached, end)
    return max(node.duration_ms - covered * 1000, 0.0)
