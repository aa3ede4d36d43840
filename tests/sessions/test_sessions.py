import asyncio
import json

import httpx
from opentelemetry.sdk.trace import TracerProvider

import agentic
from agentic import agentic_function
from support import lines, saved
from support.agents import ask
from support.cli import in_process


def test_a_session_reaches_every_node_and_span_inside(collector, logs):
    agentic.configure(tracer_provider=(provider := TracerProvider()), endpoint=collector.url)

    @agentic_function(kind="agent")
    async def main():
        provider.get_tracer("other").start_span("theirs").end()
        with agentic.session("inner", step=2):
            await asyncio.to_thread(ask)

    with agentic.session(7, user="ann", plan="pro", api_key="abcdefgh"):
        asyncio.run(main())
    ask()
    assert agentic.flush()
    assert [(span.name, span.attributes.get("session.id")) for span in collector.spans] == [
        ("theirs", "7"), ("chat mine", "inner"), ("ask", "inner"), ("invoke_agent main", "7"),
        ("chat mine", None), ("ask", None),
    ]  # fmt: skip
    drawn_as_gen_ai = [span.name for span in collector.spans if "gen_ai.conversation.id" in span.attributes]
    assert drawn_as_gen_ai == ["chat mine", "invoke_agent main"]
    assert lines(saved(logs)[0])[1]["session"] == {
        "id": "inner",
        "user": "ann",
        "metadata": {"plan": "pro", "api_key": "[redacted]", "step": 2},
    }


def test_a_session_around_only_a_model_call_is_listed_and_erased(scripted, logs):
    login = agentic_function(lambda password: None, name="login")

    @agentic_function
    def handle(user):
        with agentic.session(f"of {user}", user=user, note="Zq7mArKeR9xPlAnTeD4u"):
            httpx.post(f"{scripted.url}/chat/completions", json={"model": "m", "messages": [{"role": "user"}]})
        login("Zq7mArKeR9xPlAnTeD4u")

    with agentic.instrument():
        handle("ann")
        handle("bob")
    anns, bobs = saved(logs)
    [call] = agentic.load(bobs).llm_calls
    assert call.session == {"id": "of bob", "user": "bob", "metadata": {"note": "[redacted]"}}
    assert "Zq7mArKeR9xPlAnTeD4u" not in bobs.read_text()
    assert [run["sessions"] for run in json.loads(in_process("ls", "--user", "bob", "--json").output)] == [["of bob"]]
    in_process("prune", "--user", "bob")
    assert saved(logs) == [anns]
