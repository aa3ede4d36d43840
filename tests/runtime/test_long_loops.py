"""A tool loop describes only its new messages at each turn, and still records each request as it was sent."""

import copy
import json

import pytest

import agentic
from agentic import Reply, Runtime, agentic_function
from agentic._tracing import conversation
from support import saved

CANARY = "q8Zt3vLw0XbN5mKd7RyH"


def search(topic: int):
    """Search the notes."""
    return f"Finding {topic}. " + "Nothing new here. " * 20


def run(turns, tools=(search,), arguments=lambda turn: {"topic": turn}, history=None):
    """The root of a loop whose model calls the tools in turn, and the messages of each request."""
    sent = []

    def model(blocks, messages, **options):
        sent.append(copy.deepcopy(messages))
        if len(sent) == turns:
            return "Done."
        name = tools[(len(sent) - 1) % len(tools)].__name__
        return Reply("", tool_calls=[{"name": name, "arguments": arguments(len(sent))}])

    @agentic_function
    def agent():
        return Runtime(model).exec("Go.", context="", tools=list(tools), history=history, max_turns=turns)

    agent()
    return agent.context, sent


def parts(messages):
    return [message["parts"] for message in messages]


@pytest.mark.parametrize("has_history", [False, True])
def test_each_message_is_described_once_and_each_request_is_saved_whole(logs, monkeypatch, has_history):
    described = []
    recordable = conversation.recordable
    monkeypatch.setattr(conversation, "recordable", lambda *args: described.append(args) or recordable(*args))
    _, sent = run(30, history=[] if has_history else None)
    assert len(described) == len(sent[-1])
    calls = agentic.load(*saved(logs)).llm_calls
    assert [parts(call.messages) for call in calls] == [parts(messages) for messages in sent]


def test_a_message_that_the_program_changes_is_recorded_as_it_was_sent_each_time():
    history = [{"role": "user", "parts": [{"type": "text", "content": "The first wording."}]}]

    def edit(topic: int):
        history[0]["parts"][0]["content"] = f"Wording {topic}."

    root, sent = run(6, tools=(search, edit), history=history)
    assert [parts(call.messages) for call in root.llm_calls] == [parts(messages) for messages in sent]
    assert root.llm_calls[-1].messages[0]["parts"][0]["content"] == "Wording 4."


def test_a_secret_that_is_named_later_is_masked_in_the_earlier_messages(logs):
    def fetch(**arguments):
        return f"Here you are: {CANARY}"

    def log_in(**arguments):
        return "Welcome."

    root, _ = run(6, (fetch, search, log_in), lambda turn: {"password": CANARY} if turn == 3 else {"topic": turn})
    assert "Here you are: [redacted]" in str(root.llm_calls[-1].messages)
    assert root.llm_calls[-1].hidden_digest
    assert CANARY not in saved(logs)[0].read_text(encoding="utf-8")


@pytest.mark.parametrize("learns_a_secret", [False, True])
def test_the_span_of_a_long_conversation_has_its_first_and_its_latest_messages(agentic_capture, learns_a_secret):
    def note(topic: int, password: str = ""):
        return f"Note {topic} has {CANARY}."

    agentic.configure(max_attribute_bytes=4000)
    run(140, (note,), lambda turn: {"topic": turn, "password": CANARY if learns_a_secret and turn == 139 else ""})
    last = [span for span in agentic_capture.spans if span.name.startswith("chat")][-1]
    text = last.attributes["gen_ai.input.messages"]
    first, gap, *_, latest = parts(json.loads(text))
    assert first[0]["content"] == "Go."
    assert "279" in gap[0]["content"]
    assert latest[0]["response"] == f"Note 139 has {'[redacted]' if learns_a_secret else CANARY}."
    assert 3500 < len(text.encode()) <= 4000
