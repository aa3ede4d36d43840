"""An agent on a framework, with no decorator and no `instrument()`, as a test with the mark `agentic_replay`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from frameworks.stacks import SCRIPTS

from support import command
from support.launching import PYTHON, launch

pytestmark = pytest.mark.frameworks
TESTS = """
import runpy
import pytest

@pytest.mark.parametrize("recording", [
    pytest.param("own", marks=pytest.mark.agentic_replay),
    pytest.param("exported", marks=pytest.mark.agentic_replay("runs/production.jsonl")),
])
def test_agent(recording, capsys):
    runpy.run_path({script!r})
    assert capsys.readouterr().out == "Paid [1, 2, 3]\\n"
"""


def run_tests(*flags, **env):
    arguments = ["-q", "--tb=short", "-pagentic._pytest_plugin", "-pno:cacheprovider", f"-opythonpath={SCRIPTS}"]
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **env}
    done = subprocess.run([sys.executable, "-m", "pytest", *arguments, *flags], env=env, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["openai_agents", "langgraph", "pydantic_ai"])
def test_a_changed_prompt_is_taken_with_one_flag_and_pays_no_invoice_again(name, model, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    script = str(SCRIPTS / f"on_{name}.py")
    Path("test_agent.py").write_text(TESTS.format(script=script))
    launch("--", PYTHON, script)
    command("export", "-o", "runs/production.jsonl")
    per_run = len(model.requests)

    assert "updated" not in run_tests("--agentic-update")
    assert len(model.requests) == 2 * per_run
    ledger = Path("ledger").read_text()
    assert ledger.count('"paid"') == 6

    assert run_tests("--agentic-update", SHOP_INSTRUCTIONS="Pay kindly.").count("updated ") == 2
    run_tests(SHOP_INSTRUCTIONS="Pay kindly.")
    assert len(model.requests) == 2 * per_run + 2 * (per_run - 1)  # the triage's request hasn't changed
    assert Path("ledger").read_text() == ledger
