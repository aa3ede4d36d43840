"""`max_log_bytes`"""

import os

import agentic
from agentic import agentic_function
from support import lines, run, saved, start, wait_for
from support.agents import work


def outputs(logs):
    return [lines(path)[0]["output"] for path in saved(logs)]


def save_runs(numbers):
    for number in numbers:
        work(number)
        assert agentic.flush()


def test_by_default_no_run_is_removed(logs):
    save_runs(range(30))
    assert outputs(logs) == list(range(30))


def test_the_oldest_runs_go_until_the_rest_fit(logs):
    agentic.configure(max_log_bytes=10_000)
    save_runs(range(40))
    kept = outputs(logs)
    assert kept == list(range(40 - len(kept), 40))
    assert 5_000 < sum(path.stat().st_size for path in logs.glob("[0-9]*")) <= 10_000
    assert [path.stem for path in sorted(logs.glob("*.md"))] == [path.stem for path in saved(logs)]


def test_exit_waits_for_the_removal_and_the_latest_run_stays(logs):
    save_runs(range(3))
    run("agentic.configure(max_log_bytes=1); agentic_function(int)(3)")
    assert outputs(logs) == [3]


def test_files_that_are_not_our_whole_runs_stay(logs):
    save_runs([0])
    (first,) = saved(logs)
    others = {
        logs / "notes.jsonl": b"{}\n",
        logs / "renamed.jsonl": first.read_bytes(),
        first.with_name("1" + first.name[1:]): first.read_bytes()[:50],
    }
    for path, content in others.items():
        path.write_bytes(content)
        os.utime(path, (0, 0))
    agentic.configure(max_log_bytes=1)
    save_runs([1])
    assert not first.exists()
    assert [path for path in others if not path.exists()] == []


def test_a_run_that_is_still_going_stays(logs):
    live = start("agentic_function(lambda: (agentic_function(int)(), agentic.flush(), time.sleep(100)))()")
    try:
        (journal,) = wait_for(lambda: saved(logs))
        agentic.configure(max_log_bytes=1)
        agentic_function(int)()
        save_runs(range(2))
        assert saved(logs)[:-1] == [journal]
    finally:
        live.kill()
        live.communicate()


def test_a_run_that_has_just_been_killed_pushes_out_no_newer_one(logs):
    killed = start("agentic_function(lambda text: (agentic.flush(), time.sleep(100)))('word ' * 4000)")
    wait_for(lambda: saved(logs))
    killed.kill()
    killed.communicate()
    agentic.configure(max_log_bytes=10_000)
    save_runs(range(3))
    assert outputs(logs) == [None, 0, 1, 2]
