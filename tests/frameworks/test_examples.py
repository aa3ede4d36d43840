"""Runs each `examples/support_*.py` as it is, pointed at loopback by its SDK's own variables."""

import re
import subprocess
import sys
from contextlib import closing

import pytest
from frameworks.in_process import in_turn
from frameworks.runs import PROMPTS, REPLIES, TOTAL_TOKENS, Run, prompt_of, tokens_of, transcript
from frameworks.worker import clean_environment

import support
from agentic._analysis.findings import find_all
from support import REPO
from support.findings import rules_of
from support.support_server import ANSWER, SupportServer

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize(
    "name", ["openai", "anthropic", "gemini", "openai_agents", "langgraph", "pydantic_ai", "google_adk", "mcp"]
)
def test_an_example_answers_and_saves_its_conversation_without_the_keys(name, collector, logs):
    with closing(SupportServer()) as server:
        environment = {**clean_environment(), **server.environment, "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        command = [sys.executable, REPO / "examples" / f"support_{name}.py"]
        if name == "openai_agents":  # it has no line of ours
            command = [sys.executable, "-m", "agentic", "run", "--", *command]
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=240)
    assert re.sub(r"agentic: (the run is in|open it with) .*\n", "", done.stderr) == ""
    assert done.stdout == f"{ANSWER}\n"
    run = Run(done.stdout, [], logs, server, collector.spans)
    addition = '\n\nYou are an agent. Your internal name is "support".' if name == "google_adk" else ""
    prompts = [[("system", system + addition), *rest] for (_, system), *rest in PROMPTS]
    assert [prompt_of(call) for call in run.calls] == prompts
    assert [transcript(call.output) for call in run.calls] == REPLIES
    assert tokens_of(run.root.usage) == TOTAL_TOKENS
    assert [node.name for node in run.root.walk() if node.kind == "tool"] == ["look_up_order", "refund", "refund"]
    assert find_all(run.root) == []
    assert run.files_with_a_secret() == []
    assert run.spans_with_a_secret() == []
    if name == "openai_agents":
        assert_the_readme_shows(support.command("show", PYTHONUTF8="1").stdout)


def assert_the_readme_shows(tree):
    def steady(text):
        return sorted(re.sub(r"\w{32}  [\d-]+ [\d:]+|\d+ms|\$0\.\d+", "", text).splitlines())  # two tools run at once

    [shown] = re.findall(r"\$ agentic show\n(.*?)```", (REPO / "README.md").read_text("utf-8"), re.DOTALL)
    assert steady(tree) == steady(shown)


def test_an_agent_remembers_its_earlier_answers_through_summarize(model, logs):
    model.reply = in_turn("Noted.", "A-1042.")
    command = [sys.executable, REPO / "examples" / "memory_openai_agents.py"]
    environment = {**clean_environment(), **model.environment}
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=240)
    assert (done.stdout, done.stderr) == ("Noted.\nA-1042.\n", "")
    first, second = (request["instructions"] for request in model.requests)
    assert "Noted." not in first
    assert "My order is A-1042." in second and "Noted." in second
    assert rules_of(logs) == []
