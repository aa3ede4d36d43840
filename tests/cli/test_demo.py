import re
import shlex
import subprocess

import agentic
from support import command, saved


def test_the_demo_does_its_job_and_says_that_no_model_answered(logs, collector):
    out = command("demo", "--endpoint", collector.url, PYTHONUTF8="1").stdout
    (path,) = saved(logs)
    assert "scripted stand-in" in out
    assert "read ✗" in out
    assert "<-- Current Call" in out
    assert path.name in out
    assert f":16686/trace/{collector.spans[0].trace_id}" in out
    assert "survey.measure_all(" in out
    assert "survey.measure_all.measure" not in out


def test_the_demo_can_use_a_model(server):
    out = command("demo", "--base-url", server.url, "--model", "m", PYTHONUTF8="1").stdout
    assert "Tokens: 300 in, 21 out" in out
    assert "stand-in" not in out


def test_the_demos_model_calls_tools_and_answers_from_their_results(logs, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "cart.py").write_text("def add_item(): ...")
    command("demo", "shop", PYTHONUTF8="1")
    conclude = agentic.load(*saved(logs)).children[-1]
    assert [(call.name, call.output) for call in conclude.children] == [("definitions", ["add_item"])]
    assert conclude.output == "Start with add_item in cart.py."


def test_the_demo_ends_with_a_command_that_opens_its_run(logs):
    *program, run = shlex.split(command("demo", PYTHONUTF8="1").stdout.splitlines()[-1])
    assert agentic.load(*saved(logs)).trace_id.startswith(run)
    with subprocess.Popen([*program, run, "--no-browser"], stdout=subprocess.PIPE, text=True) as ui:
        address = ui.stdout.readline()
        ui.terminate()
    assert re.match(r"http://127\.0\.0\.1:\d+/run\?id=", address)
