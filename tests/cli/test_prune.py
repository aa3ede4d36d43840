import json
import os
import shutil
import time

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
