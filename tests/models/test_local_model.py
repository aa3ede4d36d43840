"""`make test-model`"""

import json
import urllib.request

import pytest

import agentic
from agentic.providers import OpenAIRuntime
from support import REPO, command, free_port, saved, serving

pytestmark = pytest.mark.optin
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_the_demo_runs_on_a_real_model_and_counts_what_the_server_counts(server, logs):
    url = f"http://127.0.0.1:{(port := free_port())}"
    usages = []

    def relay(path, turn, request):
        """Passes each request on, and notes what the server itself reports."""
        forward = urllib.request.Request(url + path, json.dumps(request).encode(), {"Content-Type": "application/json"})
        with urllib.request.urlopen(forward, timeout=300) as reply:
            body = json.load(reply)
        usages.append((body["usage"]["prompt_tokens"], body["usage"]["completion_tokens"]))
        return body

    server.answer = relay
    serve = [REPO / ".venv-model/bin/transformers", "serve", MODEL, "--host", "127.0.0.1", "--port", port]
    with serving([*serve, "--device", "cpu", "--dtype", "float32"], f"{url}/health", 600, HF_HUB_DISABLE_TELEMETRY="1"):
        print(command("demo", "--base-url", f"{server.url}/v1", "--model", MODEL).stdout)
        runtime = OpenAIRuntime(MODEL, base_url=f"{url}/v1", options={"max_tokens": 10})
        assert len(list(runtime.stream("Count to ten."))) > 1
    root = agentic.load(*saved(logs))
    calls = [call for node in root.walk() for call in node.llm_calls]
    assert sorted((call.usage.input_tokens, call.usage.output_tokens) for call in calls) == sorted(usages)
    assert len(usages) == 3 and root.usage.total_tokens == sum(map(sum, usages)) and root.output
