"""`agentic eval`, as a CI job runs it."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import pytest

from agentic._viewer.server.library import Library
from support import command, saved, strict
from support.cli import in_process

pytestmark = pytest.mark.slow

APP = """
import os, signal, sys, threading
from agentic import Reply, Runtime, Usage, agentic_function

print("imported")
runtime = Runtime(lambda blocks, **options: Reply(blocks[-1]["text"], usage=Usage(input_tokens=9, cost=0.25)))

@agentic_function(kind="tool")
def refund(order):
    with open("refunds", "a") as file:
        file.write(f"{order}\\n")

@agentic_function
def support(order: int):
    print("working")
    os.write(1, b"below Python\\n")
    prompt = os.environ.get("PROMPT", "good")
    if prompt == "bad" and order == 1:
        raise ValueError("\\x1b[2Jgone\\nPassed.")
    if prompt == "interrupt" and order == 0:
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait(1)
    refund(order + (prompt == "bad" and order == 2))
    return runtime.exec(f"{prompt} {order}", context="")

def is_good(run):
    return "good" in run.output

if __name__ == "__main__":
    for order in range(4):
        support(order)
"""
REPORT = r"""
                     BEFORE    AFTER    CHANGE      95% INTERVAL  CASES
succeeded            100.0%    50.0%    -50.0%  -93.0% to +26.3%      4
is_good              100.0%     0.0%   -100.0%  -100.0% to -7.0%      4
cost                $0.2500  $0.2500  +$0.0000                 -      2
tokens                    9        9        +0                 -      2
changed tool calls        0      0.5      +0.5   -0.524 to +1.19      4

Got worse (3):
  ID  is_good True -> False
    agentic diff FILE FILE
  ID  succeeded True -> False; is_good True -> None; changed tool calls: 1; crashed: ValueError: \u001b[2Jgone\nPassed.
    agentic diff FILE FILE
  ID  is_good True -> False
    agentic diff FILE FILE

Crashed as before, or couldn't be judged (1):
  ID  changed tool calls: 1; diverged: WHY
    agentic diff FILE FILE

Runs: 2 ok, 1 crashed, 1 diverged. Paid: $0.5000 for 18 tokens.
To browse the new runs: agentic ui --dir agentic/logs/evals
Failed: succeeded is worse by 0.5, and the tolerance is 0.
Failed: is_good is worse by 1, and the tolerance is 0.
Failed: 1 of 4 runs couldn't be judged.
"""
EVAL = ("eval", "--call", "app:support", "--check", "app.py:is_good")


@pytest.fixture
def app():
    Path("app.py").write_text(APP)
    subprocess.run([sys.executable, "app.py"], check=True, capture_output=True)
    yield
    assert Path("refunds").read_text() == "0\n1\n2\n3\n"


def test_the_report_has_the_figures_the_cases_and_commands_that_work(app):
    done = command(*EVAL, PROMPT="bad", code=1)
    assert "Making 4 runs of support. The saved runs took $1.0000 and 36 tokens." in done.stderr
    shown = re.sub(r"(?m)^  [0-9a-f]{8}  ", "  ID  ", re.sub(r"\S+\.jsonl", "FILE", done.stdout))
    assert "\n" + re.sub("support/refund_0: .*--stub refund=JSON.*", "WHY", shown) == REPORT
    old, new = shlex.split(re.search(r"agentic diff (.*)", done.stdout)[1])
    assert "bad 3" in in_process("diff", old, new, code=1).stdout
    assert "reused" in in_process("show", new).stdout
    folder = re.search(r"agentic ui --dir (.*)", done.stdout)[1]
    assert [len(Library(folders).listing().traces) for folders in ([], [folder])] == [4, 4]


REPORTED_BY_SPAN = """
from opentelemetry import trace
import agentic

agentic.configure(set_global=True)
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 2}

@agentic.agentic_function
def support():
    trace.get_tracer("library").start_span("chat", attributes=CHAT).end()

if __name__ == "__main__":
    support()
"""


def test_a_model_call_that_only_another_library_reports_is_counted_but_not_exported(collector):
    Path("app.py").write_text(REPORTED_BY_SPAN)
    subprocess.run([sys.executable, "app.py"], check=True, capture_output=True)
    done = command("eval", "--call", "app:support", "--json", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    tokens = json.loads(done.stdout)["tokens"]
    assert (tokens["before"], tokens["after"], list(collector.spans)) == (9, 9, [])


def test_a_terminal_gets_a_progress_bar(app):
    ours, theirs = pty.openpty()
    variables = {**os.environ, "TERM": "xterm"}
    process = subprocess.Popen([sys.executable, "-m", "agentic", *EVAL], stdout=PIPE, stderr=theirs, env=variables)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    assert process.communicate()[0].endswith(b"Passed.\n")
    assert b"Evaluating" in shown and b"4/4" in shown


def test_json_is_alone_on_standard_output_and_a_budget_is_trouble(app):
    done = command(*EVAL, "--json", "--max-cost", "0.5", PROMPT="very good", code=2)
    data = strict(done.stdout)
    assert (data["passed"], data["stopped"], data["outcomes"]["ok"], data["paid"]["cost"]) == (False, "budget", 2, 0.5)
    assert data["checks"]["is_good"]["difference"] == 0
    assert [len(case["trials"]) for case in data["cases"]] == [1, 1, 0, 0]
    assert "below Python" in done.stderr


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_reports_what_was_done(app, jobs):
    data = json.loads(command(*EVAL, "--json", "--jobs", jobs, PROMPT="interrupt", code=130).stdout)
    assert (data["passed"], data["stopped"]) == (False, "interrupted")
    assert 2 <= data["outcomes"]["ok"] <= 3


def test_each_call_in_the_run_of_a_whole_process_is_a_case(logs):
    Path("app.py").write_text(APP)
    command("run", "--", sys.executable, "app.py")
    data = json.loads(command(*EVAL, "--json").stdout)
    assert (data["outcomes"]["ok"], data["paid"]["cost"], data["cost"]["after"], len(saved(logs))) == (4, 0, 0.25, 1)
    case = data["cases"][0]
    in_process("diff", case["file"], case["trials"][0]["file"])


def test_a_module_that_runs_its_agent_on_import_runs_no_tool():
    Path("app.py").write_text(APP.replace('__name__ == "__main__"', "True"))
    assert "while the module was imported" in command(*EVAL, code=2).stderr
    assert not Path("refunds").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--call", "json"], "takes a module and a function"),
        (["--call", "no_such_module:f"], "No module named 'no_such_module'"),
        (["--call", "json:nothing"], "json has no nothing"),
        (["--call", "json:__name__"], "Name a function"),
        (["--call", "json:loads"], "there is no saved run of loads"),
        (["--call", "json:loads", "--tolerance", "nan"], "tolerance must be a number"),
        (["--call", "json:loads", "missing.jsonl"], "neither a file"),
    ],
)
def test_bad_input_is_trouble_with_its_cause(arguments, message, logs, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    logs.mkdir(parents=True)
    assert message in in_process("eval", *arguments, code=2).stderr
