import os
import stat
from contextlib import suppress
from pathlib import Path

import pytest

import agentic
from agentic import agentic_function
from support import REPO, lines, run, saved


@agentic_function
def step(fail=False):
    if fail:
        raise ValueError("no")
    return "完成"


@agentic_function
def job(fail=False):
    return step(fail)


def test_both_files_are_there_when_the_root_returns(logs):
    job()
    (path,) = saved(logs)
    assert "_job_" in path.name
    assert path.with_suffix(".md").read_text(encoding="utf-8") == f"```text\n{job.context.tree()}\n```\n"
    root, child = lines(path)
    assert (root["format"], root["parent"], root["children"], root["depth"]) == (3, None, ["job/step_0"], 0)
    assert (child["parent"], child["parent_span_id"], child["output"]) == ("job", root["span_id"], "完成")
    assert (logs / ".gitignore").read_text() == "*\n"
    assert {stat.S_IMODE(file.stat().st_mode) for file in logs.glob("2*")} == {0o600}


def test_names_sort_by_time_and_do_not_collide(logs):
    ids = [job() and job.context.trace_id for _ in range(50)]
    assert [lines(path)[0]["trace_id"] for path in saved(logs)] == ids


@pytest.mark.parametrize(("save", "statuses"), [("errors", ["error"]), ("never", [])])
def test_save_picks_the_runs(logs, save, statuses):
    agentic.configure(save=save)
    job()
    with suppress(ValueError):
        job(fail=True)
    assert [lines(path)[0]["status"] for path in saved(logs)] == statuses


def test_the_folder_is_fixed_at_first_use(logs):
    run("""
        job = agentic_function(lambda: 1)
        job(); os.mkdir("elsewhere"); os.chdir("elsewhere"); agentic.configure(save="always"); job()
    """)
    assert len(saved(logs)) == 2


def test_nothing_is_saved_into_site_packages(tmp_path):
    done = run('os.mkdir("site-packages"); os.chdir("site-packages"); agentic_function(print)()', HOME=str(tmp_path))
    assert not os.listdir("site-packages") and len(saved(".local/state/agentic/logs")) == 1
    assert "site-packages" in done.stderr


def test_a_shared_folders_other_files_are_not_hidden_from_git(tmp_path):
    Path("source.py").touch()
    agentic.configure(log_dir=".")
    job()
    assert "*" not in Path(".gitignore").read_text().split()


def test_a_deleted_folder_is_made_again(logs):
    job()
    logs.rename("gone")
    job()
    assert len(saved(logs)) == 1


@pytest.mark.guard_warns("save a run")
def test_a_folder_that_cannot_be_written_costs_one_warning(warnings):
    Path("file").touch()
    agentic.configure(log_dir="file/logs")
    assert [job(), job()] == ["完成"] * 2
    (warning,) = warnings()
    assert "could not save a run" in warning and "file/logs" in warning
    assert agentic.flush() is False


@pytest.mark.parametrize("sample", sorted((REPO / "tests/samples").glob("format-*.jsonl")), ids=lambda path: path.stem)
def test_a_run_of_each_released_format_opens_whole(sample):
    root = agentic.load(sample)
    assert f"```text\n{root.tree()}\n```\n" == sample.with_suffix(".md").read_text(encoding="utf-8")
    root.save("again.jsonl")
    for old, new in zip(lines(sample), lines("again.jsonl"), strict=True):
        shared = {"repeats", *(repeat["path"][0] for repeat in old.get("repeats", ()))}
        added = ("known_cost", "is_estimate", "missing_prices", "missing_tokens") if old["format"] < 3 else ()
        for holder in (new, *new["llm_calls"]):
            for usage in filter(None, (holder["usage"], holder.get("observed_usage"))):
                for key in added:
                    usage.pop(key, None)
        assert {key: new[key] for key in old.keys() - shared} == {key: old[key] for key in old.keys() - shared}


def test_what_the_sample_of_format_2_keeps_once_is_whole_everywhere():
    policy = "\n".join(f"Rule {n}: an order that is {n} days late gets {n} percent off." for n in range(1, 25))
    root = agentic.load(REPO / "tests/samples/format-2.jsonl")
    look_up, first, second = root.children
    assert [call.system for call in root.llm_calls] == [[{"type": "text", "content": policy}]] * 3
    assert root.llm_calls[2].messages[2]["parts"][0]["response"] == look_up.output["policy"] == policy
    assert first.params["messages"][0] == {"role": "system", "content": policy}
    assert second.params["messages"] == [*first.params["messages"], {"role": "user", "content": "And?"}]
    assert second.llm_calls[0].context.startswith(first.llm_calls[0].context.partition("  <-- Current Call")[0])
