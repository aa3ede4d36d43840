import json
import os
import shutil
import time

import pytest

import agentic
from agentic import agentic_function
from support import saved
from support.cli import in_process


def test_prune_by_age_removes_only_our_own_finished_runs(record, logs, live, monkeypatch):
    with monkeypatch.context() as patch:
        long_ago = time.time() - 10 * 86_400
        patch.setattr(time, "time", lambda: long_ago)
        record(1).save(logs / "kept by hand.jsonl")
    record(2)
    old = saved(logs)[0]
    (logs / "notes.md").write_text("mine")
    shutil.copy(old, logs / old.name.replace(old.name[-14:], "00000000.jsonl"))
    before = set(logs.iterdir())
    assert str(old) in in_process("prune", "--older-than", "7d", "--dry-run").stdout
    assert set(logs.iterdir()) == before
    in_process("prune", "--older-than", "7d")
    assert before - set(logs.iterdir()) == {old, old.with_suffix(".md")}


def test_prune_by_size_takes_the_oldest_and_a_killed_run_but_no_live_one(record, logs, live):
    (journal,) = saved(logs)
    record(1), record(2)
    newest = saved(logs)[-1]
    size = sum(path.stat().st_size for path in (journal, newest, newest.with_suffix(".md")))
    assert json.loads(in_process("prune", "--max-size", f"{size + 200}b", "--json").stdout)["runs"] == 1
    assert saved(logs) == [journal, newest]
    in_process("prune", "--max-size", "0b")
    assert saved(logs) == [journal]
    live.kill()
    live.wait()
    os.utime(journal, (1, 1))
    in_process("prune", "--max-size", "0b")
    assert not saved(logs)


def test_a_run_that_has_just_been_killed_pushes_out_no_newer_one(record, logs, live):
    live.kill()
    live.wait()
    record(1), record(-2)
    before = saved(logs)
    size = sum(file.stat().st_size for path in before[1:] for file in (path, path.with_suffix(".md")))
    assert "for 30 seconds after a kill" in in_process("prune", "--max-size", f"{size}b").stdout
    assert saved(logs) == before


def test_prune_counts_the_runs_of_evaluations_and_holds_them_to_the_size_apart(logs, live):
    large = agentic_function(lambda: [f"line {number}" for number in range(900)], name="large")
    for _ in range(8):
        large()
    agentic.flush()
    (logs / "evals").mkdir()
    for file in logs.glob("*_large_*"):
        file.rename(logs / "evals" / file.name)
    megabytes = sum(file.stat().st_size for file in (logs / "evals").iterdir()) / 1e6
    reported = in_process("prune", "--older-than", "1d").stdout.split()[-2]
    assert float(reported) == pytest.approx(megabytes, abs=0.01)
    assert "don't fit yet" in in_process("prune", "--max-size", "1b").stdout
    assert saved(logs / "evals") == []
