import threading

import pytest

import agentic
from agentic import agentic_function
from support import command
from support.cli import data


def test_stats_sums_up_each_function(record):
    runs = [record(1, 2, 3), record(-1)]
    rows = {row["function"]: row for row in data("stats")}
    times = sorted(node.duration_ms for run in runs for node in run.children if node.name == "look_up")
    assert [rows["look_up"][key] for key in ("calls", "error_rate", "p95_ms")] == [4, 0.25, times[-1]]
    assert rows["look_up"]["median_ms"] == pytest.approx((times[1] + times[2]) / 2)
    assert [(rows[name]["tokens"], rows[name]["cost"]) for name in ("answer", "support")] == [(110, 0.002), (0, None)]
    assert sum(row["own_ms"] for row in rows.values()) == pytest.approx(sum(r.duration_ms for r in runs), abs=0.05)
    assert "25.0%" in command("stats").stdout


def test_own_time_counts_concurrent_children_once(record):
    barrier = threading.Barrier(3)
    wait = agentic_function(lambda: barrier.wait() and threading.Event().wait(0.05), name="wait")

    @agentic_function
    def fan_out():
        threads = [threading.Thread(target=agentic.bind(wait)) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]

    fan_out()
    root = fan_out.context
    busy = max(child.end_time for child in root.children) - min(child.start_time for child in root.children)
    (row,) = (row for row in data("stats") if row["function"] == "fan_out")
    assert row["own_ms"] == pytest.approx(root.duration_ms - busy * 1000, abs=0.05)
