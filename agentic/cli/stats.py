"""`agentic stats`"""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import click

from agentic import Context, Usage
from agentic._render.outline import plain
from agentic._store import read as loading
from agentic._store.catalog import Selection, with_selection
from agentic._tree.usage import total
from agentic.cli.terminal import dollars, duration, emit, emit_json, json_option, table

_HEADER = ("FUNCTION", "CALLS", "ERRORS", "MEDIAN", "P95", "OWN", "TOKENS", "COST")


@dataclass
class _Tally:
    calls: int = 0
    errors: int = 0
    own_ms: float = 0.0
    durations: list[float] = field(default_factory=list)
    usage: Usage | None = None

    def add(self, node: Context) -> None:
        self.calls += 1
        self.errors += node.status == "error"
        if node.status != "running":
            self.durations.append(node.duration_ms)
            self.own_ms += _own_ms(node)
        for usage in (node._observed, *(call.counted() for call in node.llm_calls)):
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


def _own_ms(node: Context) -> float:
    """Its time while no child ran. Concurrent children's time counts once."""
    covered, reached = 0.0, node.start_time
    for child in sorted(node.children, key=lambda child: child.start_time):
        end = min(child.end_time or node.end_time, node.end_time)
        covered += max(end - max(child.start_time, reached), 0)
        reached = max(reached, end)
    return max(node.duration_ms - covered * 1000, 0.0)


@click.command(epilog="Example: agentic stats --name survey --since 1d")
@with_selection
@json_option
def stats(selection: Selection, as_json: bool) -> None:
    """Sum up the calls of each function, those with the most time of their own first.

    Own time, tokens and cost leave out a call's children, so each column adds up.
    """
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    files = [run.file for run in selection.newest_first()]
    for root in selection.each(files, lambda file: loading.read(file, strict=True)):
        for node in root.walk():
            tallies[node.name].add(node)
    rows = sorted((tally.data(name) for name, tally in tallies.items()), key=lambda row: -row["own_ms"])
    if as_json:
        emit_json(rows)
    elif rows:
        emit(table(_HEADER, [_row(row) for row in rows], 0, ("COST", "TOKENS", "MEDIAN", "P95", "OWN")))
    else:
        click.echo("No runs.", err=True)


def _row(row: dict[str, Any]) -> list[str]:
    times = ["-" if row[key] is None else duration(row[key]) for key in ("median_ms", "p95_ms", "own_ms")]
    errors = f"{row['error_rate']:.1%}" if row["errors"] else "-"
    spent = [str(row["tokens"] or "-"), dollars(row["cost"], row["tokens"])]
    return [plain(row["function"], 60), str(row["calls"]), errors, *times, *spent]
