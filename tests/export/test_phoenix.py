"""`make test-phoenix`"""

import json

import pytest

import agentic
from agentic import agentic_function
from agentic.providers import OpenAIRuntime
from support import REPO, free_port, get, serving, wait_for

pytestmark = pytest.mark.optin
# Phoenix has no setting for the address of its gRPC port, and would listen on every interface.
SERVE = """
from grpc.aio._server import Server
add = Server.add_insecure_port
Server.add_insecure_port = lambda self, address: add(self, address.replace("[::]", "127.0.0.1"))
from phoenix.server.main import main
main()
"""


def test_phoenix_understands_our_spans(server, tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    env = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(free_port()),
        "PHOENIX_WORKING_DIR": str(tmp_path),
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    runtime = OpenAIRuntime("m", base_url=server.url, provider="openai")
    tool = agentic_function(lambda city: "sunny", name="weather", kind="tool")
    step = agentic_function(lambda: runtime.exec("Umbrella?"), name="decide")
    agent = agentic_function(lambda: (tool("Oslo"), step()), name="helper", kind="agent")

    def arrived():
        spans = json.loads(get(f"{url}/v1/projects/default/spans") or '{"data": []}')["data"]
        return len(spans) == 4 and {span["name"]: span for span in spans}

    with serving([REPO / ".venv-phoenix/bin/python", "-c", SERVE, "serve"], f"{url}/healthz", 300, **env):
        agentic.configure(endpoint=url)
        with agentic.session("talk-1", user="ann"):
            agent()
        assert agentic.flush(30)
        spans = wait_for(arrived, 60)
    kinds = {name: span["span_kind"] for name, span in spans.items()}
    assert kinds == {"invoke_agent helper": "AGENT", "execute_tool weather": "TOOL", "chat m": "LLM", "decide": "CHAIN"}
    chat = spans["chat m"]["attributes"]
    assert [chat[f"llm.token_count.{n}"] for n in ("prompt", "completion", "prompt_details.cache_read")] == [100, 7, 60]
    assert "Umbrella?" in str([value for key, value in chat.items() if key.startswith("llm.input_messages")])
    assert "Hello there" in str([value for key, value in chat.items() if key.startswith("llm.output_messages")])
    assert json.loads(spans["execute_tool weather"]["attributes"]["input.value"]) == {"city": "Oslo"}
    assert {span["attributes"]["session.id"] for span in spans.values()} == {"talk-1"}
