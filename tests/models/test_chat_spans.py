"""What a model call's span says, as the GenAI conventions ask and as backends read it."""

import json

import anthropic
import openai
import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from support import saved
from support.models import Verbatim, completion, message, message_events

HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def span_of(server, collector):
    """The attributes of the span of one request, which gets this reply."""

    def span_of(request, reply, **options):
        agentic.configure(endpoint=collector.url)
        server.turns = [Verbatim(reply, **options)]
        with agentic.instrument():
            agentic_function(request)()
        assert agentic.flush()
        return next(span.attributes for span in collector.spans if span.name.startswith("chat"))

    return span_of


@pytest.fixture
def gpt(server):
    with openai.OpenAI(base_url=server.url, api_key="loopback7f3a9c1e5b2d") as client:
        yield client


@pytest.fixture
def claude(server):
    with anthropic.Anthropic(base_url=server.url, api_key="loopback7f3a9c1e5b2d") as client:
        yield client


def finish_reasons(span):
    return [reason.string_value for reason in span["gen_ai.response.finish_reasons"].values]


def response(*items):
    return {"id": "resp_1", "object": "response", "model": "m", "status": "completed", "output": list(items)}


@pytest.mark.parametrize(("format", "kind"), [({"type": "text"}, "text"), ({"type": "json_object"}, "json")])
def test_the_output_type_is_the_one_asked_for(span_of, gpt, format, kind):
    span = span_of(lambda: gpt.responses.create(model="m", input="Hi", text={"format": format}), response())
    assert span["gen_ai.output.type"] == kind


def test_each_choice_has_a_finish_reason(span_of, gpt):
    body = completion({"content": "One"})
    body["choices"].append({**body["choices"][0], "index": 1, "finish_reason": "length"})
    span = span_of(lambda: gpt.chat.completions.create(model="m", messages=HI, n=2), body)
    assert finish_reasons(span) == ["stop", "length"]


@pytest.mark.parametrize(
    ("kinds", "reason"),
    [
        (["computer_call"], "tool_call"),
        (["shell_call"], "tool_call"),
        (["apply_patch_call"], "tool_call"),
        (["mcp_approval_request"], "tool_call"),
        (["shell_call", "shell_call_output"], "stop"),
    ],
)
def test_a_reply_that_waits_on_the_program_ends_with_a_tool_call(span_of, gpt, kinds, reason):
    items = [{"type": kind, "id": kind, "call_id": "call_1"} for kind in kinds]
    span = span_of(lambda: gpt.responses.create(model="m", input="Hi"), response(*items))
    assert finish_reasons(span) == [reason]


def test_the_previous_response_and_the_reasoning_level_are_attributes(span_of, gpt):
    settings = {"previous_response_id": "resp_0", "reasoning": {"effort": "high"}}
    span = span_of(lambda: gpt.responses.create(model="m", input="Hi", **settings), response())
    assert span["gen_ai.request.previous_response.id"] == "resp_0"
    assert span["gen_ai.request.reasoning.level"] == "high"


def test_every_tool_definition_has_a_name(span_of, gpt):
    tools = [{"type": "web_search"}, {"type": "function", "name": "add", "parameters": {}}]
    span = span_of(lambda: gpt.responses.create(model="m", input="Hi", tools=tools), response())
    assert [tool["name"] for tool in json.loads(span["gen_ai.tool.definitions"])] == ["web_search", "add"]


def test_a_list_of_tools_that_is_cut_still_has_a_name_in_each(span_of, gpt):
    agentic.configure(max_attribute_bytes=2000)
    tools = [{"type": "function", "name": f"tool_{number}", "parameters": {}} for number in range(200)]
    span = span_of(lambda: gpt.responses.create(model="m", input="Hi", tools=tools), response())
    definitions = json.loads(span["gen_ai.tool.definitions"])
    assert 1 < len(definitions) < 200
    assert all(tool["name"] for tool in definitions)


@pytest.mark.parametrize("earlier_turns", [0, 100], ids=["whole", "cut"])
def test_each_tool_result_is_a_message(span_of, claude, earlier_turns):
    agentic.configure(max_attribute_bytes=2000)
    results = [{"type": "tool_result", "tool_use_id": id, "content": "Done"} for id in ("a", "b")]
    messages = [*HI * earlier_turns, {"role": "user", "content": results}]
    span = span_of(lambda: claude.messages.create(model="m", max_tokens=9, messages=messages), message([]))
    last_two = json.loads(span["gen_ai.input.messages"])[-2:]
    assert [[part["id"] for part in each["parts"]] for each in last_two] == [["a"], ["b"]]
    assert len(span["gen_ai.input.messages"].encode()) <= 2000


def test_a_servers_own_steps_are_the_conventions_parts(span_of, claude):
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "rain"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
    reply = message([{"type": "compaction", "content": "So far"}, search, found])
    span = span_of(lambda: claude.messages.create(model="m", max_tokens=9, messages=HI), reply)
    assert json.loads(span["gen_ai.output.messages"])[0]["parts"] == [
        {"type": "compaction", "id": None, "content": "So far"},
        {"type": "server_tool_call", "id": "s1", "name": "web_search", "server_tool_call": search},
        {"type": "server_tool_call_response", "id": "s1", "server_tool_call_response": found},
    ]


def test_a_streams_opening_event_is_not_its_first_chunk(span_of, claude):
    events = message_events(message([{"type": "text", "text": "Hello"}]))
    request = {"model": "m", "max_tokens": 9, "messages": HI, "stream": True}
    span = span_of(lambda: list(claude.messages.create(**request)), events, pause=0.3)
    assert span["gen_ai.response.time_to_first_chunk"] >= 0.3


def test_each_count_has_one_name_and_the_cost_is_where_langfuse_reads_it(span_of):
    usage = Usage(input_tokens=1000, cache_write_tokens=1000)
    runtime = Runtime(lambda blocks, **options: Reply("Hi", usage), "claude-sonnet-4-5")
    span = span_of(lambda: runtime.exec("Hi"), {})
    assert {name: value for name, value in span.items() if name.startswith("gen_ai.usage.")} == {
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 0,
        "gen_ai.usage.cache_creation.input_tokens": 1000,
        "gen_ai.usage.cost": 0.00375,
    }
    assert (span["agentic.cost"], span["agentic.cost_is_estimate"]) == (0.00375, True)


def test_a_retriever_has_a_retrieval_span_and_its_kind_is_saved(collector, logs):
    agentic.configure(endpoint=collector.url)

    @agentic_function(kind="retriever")
    def find(query):
        with agentic.step("index", kind="retriever"):
            return ["a page"]

    find("rain")
    assert agentic.flush()
    assert [span.name for span in collector.spans] == ["retrieval index", "retrieval find"]
    for span in collector.spans:
        assert span.attributes["gen_ai.operation.name"] == "retrieval"
        assert span.attributes["openinference.span.kind"] == "RETRIEVER"
    assert [node.kind for node in agentic.load(*saved(logs)).walk()] == ["retriever", "retriever"]
