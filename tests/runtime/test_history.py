"""A conversation that the caller keeps, and what goes to the provider with it."""

import base64
import hashlib
import json

import pytest

import agentic
from agentic import agentic_function
from support import saved
from support.models import Turn, Verbatim, message
from support.tool_models import WIRE_FORMATS, Said, ToolModel, calls

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(64))


def add(a: int, b: int = 1):
    return a + b


@pytest.mark.parametrize("other", WIRE_FORMATS)
def test_a_history_survives_json_and_goes_on_with_any_provider(model, other):
    model.says(Said("Adding.", [("a.b:0", "add", {"a": 1})], reasoning="Hm."), "Two.", "Yes.")
    history = [{"role": "system", "content": "Be brief."}]
    model.runtime.exec("One and one?", tools=[add], history=history)
    history = json.loads(json.dumps(history))
    then = ToolModel(model.server, other)
    assert then.runtime.exec("Sure?", tools=[add], history=history) == "Yes."
    assert [each["role"] for each in history] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
    ]
    assert then.results() == {"a_b_0" if other == "anthropic" else "a.b:0": "2"}
    sent = json.dumps(model.server.requests[-1])
    assert all(text in sent for text in ("Be brief.", "One and one?", "Adding.", "Two.", "Sure?"))
    assert ("Hm." in sent) == (other == model.api)
    assert "origin" not in sent


def test_reasoning_goes_back_as_it_came(model, way):
    model.says(Said("Adding.", [("c1", "add", {"a": 1})], reasoning="Hm."), "Two.")
    agentic_function(lambda: model.ask(way, "Go.", tools=[add]))()
    request = model.server.requests[1]
    if model.api == "chat":
        assert request["messages"][1]["reasoning_content"] == "Hm."
    elif model.api == "anthropic":
        assert request["messages"][1]["content"][0] == {"type": "thinking", "thinking": "Hm.", "signature": "sealed"}
    else:
        reasoning, said, call = request["input"][1:4]
        summary = [{"type": "summary_text", "text": "Hm."}]
        assert reasoning == {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"}
        assert (said["id"], said["phase"], call["id"]) == ("msg_1", "commentary", "fc_c1")


def test_the_context_is_sent_with_the_latest_question_and_not_stored(model):
    @agentic_function
    def turn(question):
        """Help out."""
        return model.runtime.exec(question, history=history)

    history = []
    model.says(Said("One.", reasoning="Hm."), "Two.")
    turn("First?"), turn("Second?")
    sent = json.dumps(model.server.requests[1])
    assert "Help out." not in json.dumps(history)
    assert sent.count("Help out.") == 1
    assert sent.index("One.") < sent.index("Help out.") < sent.rindex("Second?")
    assert ("Hm." in sent) == (model.api != "anthropic")  # which refuses thinking whose prefix has changed


def test_a_failed_request_leaves_what_had_finished_and_nothing_else(model):
    model.says(Turn(status=400), calls(("add", {"a": 1})), Turn(status=400))
    history = []
    for expected in ([], ["user", "assistant", "tool"]):
        with pytest.raises(Exception, match="400"):
            model.runtime.exec("Go.", tools=[add], history=history)
        assert [each["role"] for each in history] == expected


def test_a_turn_that_anthropic_pauses_goes_on(server):
    model = ToolModel(server, "anthropic")
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "x"}}
    model.says(Verbatim(message([search], "pause_turn")), "Found.")
    own = {"type": "web_search_20250305", "name": "web_search"}
    assert model.runtime.exec("Go.", tools=[add], options={"tools": [own]}) == "Found."
    assert [tool["name"] for tool in server.requests[1]["tools"]] == ["web_search", "add"]
    assert server.requests[1]["messages"][1] == {"role": "assistant", "content": [search]}


def test_options_hold_for_one_call_and_are_recorded(model):
    model.says("One.", "Two.")
    ask = agentic_function(lambda **more: model.runtime.exec("Go.", **more))
    ask(options={"metadata": {"user_id": "7"}, "system": "Be brief."})
    (call,) = ask.context.llm_calls
    ask()
    assert [request.get("metadata") for request in model.server.requests] == [{"user_id": "7"}, None]
    assert (call.settings["metadata"], call.system[0]["content"]) == ({"user_id": "7"}, "Be brief.")
    with pytest.raises(ValueError, match="options can't set 'stream'"):
        ask(options={"stream": True})


@pytest.mark.parametrize("history", [None, []])
def test_an_image_may_be_bytes_or_a_url_and_is_recorded_without_its_content(model, history, logs):
    model.says("Two cats.")
    blocks = [{"type": "image", "data": PNG}, {"type": "image", "url": "https://example.com/cat.png"}]
    agentic_function(lambda: model.runtime.exec(blocks, context="", history=history))()
    encoded, sent = base64.b64encode(PNG).decode(), json.dumps(model.server.requests)
    assert encoded in sent
    assert "https://example.com/cat.png" in sent
    assert encoded not in saved(logs)[0].read_text()
    digest = hashlib.sha256(PNG).hexdigest()
    assert agentic.load(*saved(logs)).llm_calls[0].messages[0]["parts"] == [
        {"type": "media", "modality": "image", "mime_type": "image/png", "size": len(PNG), "sha256": digest},
        {"type": "uri", "modality": "image", "uri": "https://example.com/cat.png"},
    ]


def test_the_responses_api_takes_a_schema_and_asks_for_reasoning_that_it_will_not_store(server):
    model = ToolModel(server, "responses", options={"store": False})
    model.says("{}")
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    model.runtime.exec("Go.", response_format=schema, history=[])
    assert server.requests[0]["text"]["format"] == {
        "type": "json_schema",
        "name": "reply",
        "schema": schema,
        "strict": True,
    }
    assert server.requests[0]["include"] == ["reasoning.encrypted_content"]


def marked(request, mark):
    """The numbers of the messages that have a mark for the cache."""
    return [number for number, each in enumerate(request.get("input") or request["messages"]) if mark in str(each)]


def test_anthropic_is_told_to_cache_the_growing_conversation(server):
    model, history = ToolModel(server, "anthropic"), []
    model.says(calls(("add", {"a": 1})), "Two.", calls(("add", {"a": 2})), "Three.")
    for question in ("First?", "Second?"):
        model.runtime.exec(question, context="Now.", tools=[add], history=history)
    assert [marked(request, "cache_control") for request in server.requests] == [[0], [0, 2], [3, 4], [3, 4, 6]]


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_openai_gets_a_breakpoint_after_each_question_and_result(server, api):
    model = ToolModel(server, api, cache=True)
    model.says(calls(("add", {"a": 1})), "Two.")
    model.runtime.exec("First?", tools=[add])
    assert [marked(request, "prompt_cache_breakpoint") for request in server.requests] == [[0], [0, 2]]


@pytest.mark.parametrize("own", [1, 2, 4])
def test_anthropic_gets_no_more_than_four_marks_with_the_applications_own(server, own):
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}] * own
    model = ToolModel(server, "anthropic", options={"system": system})
    model.says(calls(("add", {"a": 1})), "Two.")
    model.runtime.exec("Go.", tools=[add], history=[{"role": "user", "content": "Hi."}])
    assert json.dumps(server.requests[1]).count("cache_control") == 4


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_reasoning_that_led_to_no_answer_is_not_sent_back(server, api):
    model, history = ToolModel(server, api), []
    model.says(Said(reasoning="Hm."), "Sorry.")
    assert model.runtime.exec("Go.", history=history) == ""
    model.runtime.exec("Well?", history=history)
    request = server.requests[1]
    assert [each["role"] for each in request.get("input") or request["messages"]] == ["user", "user"]


@pytest.mark.parametrize(
    ("kept", "problem"),
    [
        ([2, 3], r"history\[0\] has a tool's result without its call"),
        ([0, 1], r"history\[1\] has a tool call without its result"),
        ([0, 1, 0, 2], r"history\[1\] has a tool call without its result"),
    ],
)
def test_a_history_that_parts_a_call_from_its_result_is_refused(chat, kept, problem):
    chat.says(calls(("add", {"a": 1})), "Two.")
    history = []
    chat.runtime.exec("Go.", tools=[add], history=history)
    with pytest.raises(ValueError, match=problem):
        chat.runtime.exec("More.", history=[history[number] for number in kept])


def test_the_context_is_still_marked_after_a_system_message(server):
    model = ToolModel(server, "anthropic")

    @agentic_function
    def step():
        return model.runtime.exec("Go.", history=[{"role": "system", "content": "Be brief."}])

    model.says("One.", "Two.")
    agentic_function(lambda: [step(), step()])()
    blocks = server.requests[1]["messages"][0]["content"]
    assert ["cache_control" in block for block in blocks if 'return "One."' in block["text"]] == [True]
