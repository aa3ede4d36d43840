"""What Windows does differently, simulated."""

import os
import time

import pytest

from agentic import agentic_function
from support import run, saved, wait_for


def test_a_run_is_saved_while_a_reader_has_its_journal_open(logs, monkeypatch, runs):
    def replace(source, target, real=os.replace):
        if os.path.exists(target):
            raise PermissionError(13, "Access is denied")
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    agentic_function(lambda: wait_for(lambda: saved(logs)) and "done", name="slow")()
    assert runs() == [[("slow", "done", "success")]]
    assert sorted(path.suffix for path in logs.glob("[!.]*")) == [".jsonl", ".md"]


def test_calls_stay_in_order_on_a_coarse_clock(monkeypatch):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() // 0.0156 * 0.0156)
    child = agentic_function(lambda: time.sleep(0.003), name="child")
    parent = agentic_function(lambda: [child(), child(), child()], name="parent")
    for _ in range(20):
        parent()
        root = parent.context
        inner = [moment for node in root.children for moment in (node.start_time, node.end_time)]
        moments = [root.start_time, *inner, root.end_time]
        assert moments == sorted(moments)


@pytest.mark.parametrize("step", [-3600, 3600])
def test_setting_the_clock_moves_later_calls_and_changes_no_duration(step, monkeypatch):
    @agentic_function
    def parent(real=time.time):
        monkeypatch.setattr(time, "time", lambda: real() + step)
        agentic_function(int)()

    parent()
    assert 0 <= parent.context.duration_ms < 600_000
    assert parent.context.children[0].start_time - parent.context.start_time == pytest.approx(step, abs=600)


def on_windows(*args):
    program = """
        import click.core, types, agentic.cli
        click.core.os = agentic.cli.os = types.SimpleNamespace(**{**vars(os), "name": "nt"})
        agentic.cli.main()
    """
    return run(program, *args).stdout


def test_a_name_pattern_is_not_expanded_to_file_names(tmp_path):
    agentic_function(int, name="planner")()
    (tmp_path / "plan.txt").touch()
    assert "planner" in on_windows("ls", "--name", "plan*")


def test_a_pattern_of_paths_is_expanded():
    agentic_function(int, name="planner")()
    assert "planner" in on_windows("show", "agentic/logs/*.jsonl")
    assert "planner" in on_windows("ls", "--dir", "agentic/l*")


def test_a_tree_prints_on_a_cp1252_pipe():
    program = """
        greet = agentic_function(lambda: "你", name="greet")
        greet()
        print(greet.context.tree(), greet.context.traceback(), greet.context, "✓" in greet.context.tree(), sep="|")
    """
    tree, traceback, node, is_unchanged = run(program, PYTHONIOENCODING="cp1252").stdout.split("|")
    assert (tree[:8], tree[-9:]) == ("greet ok", "-> \\u4f60")
    assert "greet() -> success" in traceback
    assert "greet() -> success" in node
    assert is_unchanged == "True\n"
