"""The list, a run's page, the overview, `ls` and `stats` have the same figures, for runs of every format."""

import os
import shutil
import time

import pytest

import agentic
from agentic import Runtime
from support import REPO
from support.cli import data_in_process
from support.listed_runs import PRICES, deep_error, model, over_two_processes, record, retried
from support.pages import expect, figure

SAMPLES = sorted((REPO / "tests" / "samples").rglob("*.jsonl"))


@pytest.fixture
def runs(logs):
    agentic.configure(prices=PRICES)
    retried(), deep_error(), over_two_processes()
    record("partly priced", lambda: [model.exec("Hi"), model.exec("Hi", model="rare")])
    record("uncounted", lambda: Runtime(lambda blocks, **options: "ok").exec("Hi"))
    for number, sample in enumerate(SAMPLES):
        copy = shutil.copy(sample, logs / f"sample-{number}.jsonl")
        os.utime(copy, (time.time() - 3600,) * 2)  # a journal that was just written counts as running
    listed = data_in_process("ls")
    assert len(listed) == 5 + len(SAMPLES)
    return listed


def figures(status, ms, totals):
    usage = totals["usage"] or {}
    tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
    spending = [tokens, usage.get("cost"), usage.get("known_cost", 0)]
    return pytest.approx([status, round(ms, 1), totals["calls"], totals["errors"], *spending])


def test_the_server_and_the_commands_agree(runs, start_ui):
    ui = start_ui()
    rows = {row["id"]: row for group in ui.data("runs", flat="true")["groups"] for row in group["runs"]}
    for run in runs:
        counts = [run[key] for key in ("calls", "errors", "tokens", "cost", "known_cost")]
        in_ls = [run["status"], round(run["duration_ms"], 1), *counts]
        row = rows[run["trace_id"]]
        totals = ui.data("run", id=run["trace_id"])["trace"]["totals"]
        assert in_ls == figures(row["status"], row["ms"], row), run["file"]
        assert in_ls == figures(totals["status"], totals["ms"], totals), run["file"]

    overview = ui.data("overview")
    for by in ("function", "model"):
        stats = data_in_process("stats", "--by", by)
        assert [row["sides"][0] for row in overview[f"{by}s"]] == stats
        for key in ("tokens", "known_cost"):
            assert sum(row[key] for row in stats) == pytest.approx(sum(run[key] for run in runs))


@pytest.mark.service
def test_the_list_and_the_page_write_a_figure_alike(runs, start_ui, page):
    ui = start_ui()
    columns = ["Took", "Calls", "Errors", "Tokens", "Cost"]
    page.goto(ui.address.replace("#", "?flat=true#"))
    expect(page.locator("#runs tr")).to_have_count(len(runs))
    cells = [page.locator(f"#runs td.{column.lower()}").all_inner_texts() for column in columns]
    for run, listed in zip(runs, zip(*cells, strict=True), strict=True):
        page.goto(f"{ui.origin}/run?id={run['trace_id']}")
        expect(page.locator("#status")).to_have_text(run["status"])
        shown = ["".join(figure(page, column).all_inner_texts()).replace("unknown", "?") for column in columns]
        assert shown == list(listed), run["file"]
    assert "?" in cells[3]
