"""Runs each `examples/support_*.py` as it is, pointed at loopback by its SDK's own variables."""

import subprocess
import sys
from contextlib import closing

import pytest
from frameworks.runs import PROMPTS, REPLIES, TOTAL_TOKENS, Run, prompt_of, tokens_of, transcript
from frameworks.worker import clean_environment

from agentic._analysis.findings import find_all
from support import REPO
from support.support_server import ANSWER, SupportServer

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("name", ["openai", "anthropic", "gemini", "openai_agents", "langgraph", "pydantic_ai"])
def test_an_example_answers_and_saves_its_conversation_without_the_keys(name, collector, logs):
    with closing(SupportServer()) as server:
        environment = {**clean_environment(), **server.environment, "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        command = [sys.executable, REPO / "examples" / f"support_{name}.py"]
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=240)
    assert done.stderr == ""
    assert done.stdout == f"{ANSWER}\n"
    run = Run(done.stdout, [], logs, server, collector.spans)
    assert [prompt_of(call) for call in run.calls] == PROMPTS
    assert [transcript(call.output) for call in run.calls] == REPLIES
    assert tokens_of(run.root.usage) == TOTAL_TOKENS
    assert [node.name for node in run.root.walk() if node.kind == "tool"] == ["look_up_order", "refund", "refund"]
    assert find_all(run.root) == []
    assert run.files_with_a_secret() == []
    assert run.spans_with_a_secret() == []
