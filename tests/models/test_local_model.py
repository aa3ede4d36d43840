"""`make test-model`"""

import json
import urllib.request

import pytest

import agentic
from agentic.providers import OpenAIRuntime
from support import REPO, command, free_port, saved, serving

pytestmark = pytest.mark.optin
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def url():
    address = f"http://127.0.0.1:{(port := free_port())}"
    serve = [REPO / ".venv-model/bin/transformers", "serve", MODEL, "--host", "127.0.0.1", "--port", port]
    serve += ["--device", "cpu", "--dtype", "float32"]
    with serving(serve, f"{address}/health", 600, HF_HUB_DISABLE_TELEMETRY="1"):
        yield address


def test_the_demo_runs_on_a_real_model_and_counts_what_the_server_counts(url, server, logs):
    usages = []

    def relay(path, turn, request):
        """Passes each request on, and notes what the server itself reports."""
        forward = urllib.request.Request(url + path, json.dumps(request).encode(), {"Content-Type": "application/json"})
        with urllib.request.urlopen(forward, timeout=300) as reply:
            body = json.load(reply)
        usages.append((body["usage"]["prompt_tokens"], body["usage"]["completion_tokens"]))
        return body

    server.answer = relay
    print(command("demo", "--base-url", f"{server.url}/v1", "--model", MODEL).stdout)
    runtime = OpenAIRuntime(MODEL, base_url=f"{url}/v1", options={"max_tokens": 10})
    assert len(list(runtime.stream("Count to ten."))) > 1
    root = agentic.load(*saved(logs))
    calls = [call for node in root.walk() for call in node.llm_calls]
    assert sorted((call.usage.input_tokens, call.usage.output_tokens) for call in calls) == sorted(usages)
    assert len(usages) >= 3 and root.usage.total_tokens == sum(map(sum, usages)) and root.output


def test_a_real_server_takes_tools_and_a_conversation_with_their_results(url):
    """Whether a model this small calls the tool is up to it, so that is printed."""

    def weather(city: str):
        """Get the weather in a city."""
        return "17 degrees and raining"

    runtime = OpenAIRuntime(MODEL, base_url=f"{url}/v1", options={"max_tokens": 80, "temperature": 0})
    ask = agentic.agentic_function(runtime.exec, name="ask")
    ask("What is the weather in Oslo? Use the tool.", context="", tools=[weather])
    print(ask.context.tree())

    question = {"role": "user", "content": "What is the weather in Oslo?"}
    call = {"type": "tool_call", "id": "1", "name": "weather", "arguments": {"city": "Oslo"}}
    tokens = []
    for response in ("rain", "rain " * 50):
        result = {"type": "tool_call_response", "id": "1", "response": response}
        history = [question, {"role": "assistant", "parts": [call]}, {"role": "tool", "parts": [result]}]
        assert ask("", context="", tools=[weather], history=history)
        tokens.append(ask.context.llm_calls[0].usage.input_tokens)
    assert tokens[1] - tokens[0] >= 49  # so the result reached the model
