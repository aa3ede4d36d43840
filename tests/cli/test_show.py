import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import agentic
from agentic import agentic_function
from support import run, saved
from support.cli import data_in_process, in_process


def test_show_gives_the_tree_the_traceback_and_one_call_in_full(record, logs):
    good, bad = record(1), record(1, -1)
    out = in_process("show").stdout
    assert bad.tree() in out
    assert "--path support/look_up_1" in out
    assert bad.traceback() in in_process("show", saved(logs)[1], "--traceback").stdout
    assert "raise KeyError" in in_process("show", "--path", "support/look_up_1").stdout
    call = good.children[-1].llm_calls[0]
    out = in_process("show", good.trace_id[:10].upper(), "--path", "answer").stdout.replace("\n  ", "\n")
    assert f"{call.context}\n\nBe brief." in out
    assert "Reply\n查询 42" in out
    assert data_in_process("show", good.trace_id, "--path", "answer")["llm_calls"][0]["context"] == call.context


def test_the_command_for_a_failed_call_can_be_pasted():
    with pytest.raises(ZeroDivisionError):
        agentic_function(lambda: 1 / 0, name="reset {token}; $x")()
    command = in_process("show").stdout.partition("see agentic ")[2].splitlines()[0]
    assert "division by zero" in in_process(*shlex.split(command)).stdout


def test_a_killed_run_shows_where_it_stopped(live):
    assert data_in_process("ls")[0]["status"] == "running"
    assert "Still running, in slow/waiting_0" in in_process("show").stdout
    live.kill()
    live.wait()
    assert [(row["status"], row["calls"]) for row in data_in_process("ls", "--status", "killed")] == [("killed", 2)]
    assert re.search("The process stopped after .*, in slow/waiting_0", in_process("show").stdout)


def test_follow_watches_a_live_run_to_its_end(live):
    with subprocess.Popen([sys.executable, "-m", "agentic", "show", "-f", "--json"], stdout=subprocess.PIPE) as follow:
        events = [json.loads(follow.stdout.readline()) for _ in range(2)]
        Path("go").touch()
        events += map(json.loads, follow.stdout)
    assert [(event["name"], event["status"]) for event in events] == [
        ("slow", "running"), ("waiting", "running"), ("waiting", "success"), ("last", "success"), ("slow", "success"),
    ]  # fmt: skip


def test_the_parts_of_a_trace_from_two_processes_are_joined(record):
    program = "import json\nwith agentic.resume(json.loads(sys.argv[1])): agentic_function(int)()"
    submit = agentic_function(lambda: run(program, json.dumps(agentic.inject())).returncode, name="submit")
    agentic_function(lambda: [submit(), submit()], name="main")()
    paths = [call["path"] for call in data_in_process("show")["calls"]]
    assert paths == ["main", "main/submit_0", "main/submit_0/int_0", "main/submit_1", "main/submit_1/int_0"]
