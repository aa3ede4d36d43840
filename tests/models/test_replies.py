"""What our providers make of each kind of reply, through the real SDK clients."""

import asyncio
import enum
import json
from types import SimpleNamespace
from unittest.mock import MagicMock

import openai
import pydantic
import pytest

from agentic import Usage, agentic_function
from agentic.providers import AnthropicRuntime, OpenAIRuntime, UnusableReplyError
from support.models import Verbatim, completion, completion_chunks, message, message_events

pytestmark = pytest.mark.usefixtures("agentic_capture")
COUNTS = {"prompt_tokens": 20, "completion_tokens": 10}
TEXT = {"type": "text", "text": "Four."}
THINKING = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
TOOL_CALL = {"index": 0, "id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a": 2}'}}
TOOL_USE = {"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 2}}


def chat(fields, finish_reason="stop", usage=COUNTS):
    """A runtime's class, and a reply for it: whole, and as events."""
    body = completion(fields, finish_reason, usage=usage)
    return OpenAIRuntime, body, completion_chunks([fields], finish_reason, usage=usage)


def claude(content, stop_reason="end_turn", **fields):
    body = message(content, stop_reason, **fields)
    return AnthropicRuntime, body, message_events(body)


@pytest.fixture(params=["exec", "async_exec", "stream", "async_stream"])
def ask(request, server):
    """Ask a runtime that gets the given reply. `ask.call` is then the model call."""
    way = request.param

    async def drain(runtime):
        return "".join([piece async for piece in runtime.async_stream("Hi")])

    @agentic_function
    def traced(runtime):
        if way.startswith("async"):
            return asyncio.run(drain(runtime) if way == "async_stream" else runtime.async_exec("Hi"))
        return "".join(getattr(runtime, way)("Hi"))

    def ask(kind, body, events, pause=0.0, pause_after=1, **options):
        server.turns = [Verbatim(events if "stream" in way else body, pause, pause_after)]
        try:
            return traced(kind("m", base_url=server.url, api_key="test-key", options=options))
        finally:
            (ask.call,) = traced.context.llm_calls

    return ask


def parts_of(call):
    return [(part["type"], part.get("content")) for part in call.output[0]["parts"]]


@pytest.mark.parametrize("reply", [chat({"content": "Four."}), claude([TEXT])])
def test_the_options_are_recorded_but_not_those_of_the_transport(ask, reply, server):
    transport = {"timeout": 5, "extra_headers": {"X-Mine": "1"}, "extra_query": None}
    ask(*reply, system="Be brief.", max_tokens=9, extra_body={"temperature": 0.5}, **transport)
    assert ask.call.system == [{"type": "text", "content": "Be brief."}]
    assert ask.call.settings == {"max_tokens": 9, "temperature": 0.5}
    assert f"http://{ask.call.server_address}:{ask.call.server_port}" == server.url


def test_tools_among_the_options_are_recorded_and_an_omitted_option_is_not(ask):
    tools = ({"type": "function", "function": {"name": "add"}},)
    ask(*chat({"content": "Four."}), tools=tools, temperature=0.5, seed=openai.omit)
    assert [tool["name"] for tool in ask.call.tools] == ["add"]
    assert ask.call.settings == {"temperature": 0.5}


@pytest.mark.parametrize("reply", [chat({"tool_calls": [TOOL_CALL]}, "tool_calls"), claude([TOOL_USE], "tool_use")])
def test_a_reply_that_is_a_tool_call_is_recorded(ask, reply):
    assert ask(*reply) == ""
    assert ask.call.output[0]["parts"] == [{"type": "tool_call", "id": "c1", "name": "add", "arguments": {"a": 2}}]
    assert ask.call.finish_reason == "tool_call"


@pytest.mark.parametrize(
    "reply",
    [
        chat({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}, TEXT]}),
        chat({"content": "Four.", "reasoning_content": "Hmm."}),
        chat({"content": "Four.", "reasoning": "Hmm."}),
        chat({"content": "Four.", "reasoning": "Hmm.", "reasoning_content": "Hmm."}),
        claude([THINKING, TEXT]),
    ],
)
def test_reasoning_is_recorded_apart_from_the_reply(ask, reply):
    assert ask(*reply) == "Four."
    assert parts_of(ask.call) == [("reasoning", "Hmm."), ("text", "Four.")]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (chat({"content": "Fo"}, "error"), "ended the reply with an error"),
        (chat({"content": "Fo"}, "insufficient_system_resource"), "ran out of resources"),
        (chat({"reasoning_content": "Hmm."}, "length"), "while reasoning"),
        (chat({}, "length", {**COUNTS, "completion_tokens_details": {"reasoning_tokens": 10}}), "while reasoning"),
        (claude([TEXT], "schema_enforcement_failed"), "doesn't match its schema"),
        (claude([THINKING], "max_tokens"), "while reasoning"),
    ],
)
def test_an_unusable_reply_raises_and_its_tokens_count(ask, reply, reason):
    with pytest.raises(UnusableReplyError, match=reason):
        ask(*reply)
    assert ask.call.status == "error"
    assert ask.call.usage.total_tokens == 30


def test_a_reply_that_reasons_and_is_then_cut_is_its_text(ask):
    assert ask(*claude([THINKING, TEXT], "max_tokens")) == "Four."


@pytest.mark.parametrize("ask", ["exec"], indirect=True)
@pytest.mark.parametrize("kind", [OpenAIRuntime, AnthropicRuntime])
@pytest.mark.parametrize("body", [{"error": {"message": "No credit."}}, {"detail": "No credit."}])
def test_a_success_that_holds_no_reply_raises_with_what_it_holds(ask, kind, body):
    with pytest.raises(UnusableReplyError, match="No credit"):
        ask(kind, body, None)


@pytest.mark.parametrize(
    ("counts", "differences"),
    [
        pytest.param({"total_tokens": 430}, {"output_tokens": 410, "reasoning_tokens": 400}, id="Gemini"),
        pytest.param(
            {"total_tokens": 430, "completion_tokens": None},
            {"output_tokens": 410, "reasoning_tokens": 410},
            id="Gemini, with no completion",
        ),
        pytest.param({"prompt_cache_hit_tokens": 8}, {"cache_read_tokens": 8}, id="DeepSeek"),
        pytest.param({"num_cached_tokens": 8}, {"cache_read_tokens": 8}, id="Mistral"),
        pytest.param({"total_tokens": 30}, {}, id="Ollama"),
        pytest.param({"total_tokens": 30, "prompt_tokens_details": None}, {}, id="vLLM"),
        pytest.param(
            {"prompt_tokens_details": {"cache_write_tokens": 8}, "completion_tokens_details": {"reasoning_tokens": 4}},
            {"cache_write_tokens": 8, "reasoning_tokens": 4},
            id="OpenRouter",
        ),
    ],
)
@pytest.mark.parametrize("ask", ["exec", "stream"], indirect=True)
def test_other_servers_counts_are_read(ask, counts, differences):
    ask(*chat({"content": "Four."}, usage={**COUNTS, **counts}))
    assert ask.call.usage == Usage(**{"input_tokens": 20, "output_tokens": 10, **differences})


def test_what_anthropic_spent_on_compaction_is_counted(ask):
    counts = {"input_tokens": 20, "output_tokens": 10}
    iterations = [{"type": "compaction", "input_tokens": 500, "output_tokens": 50}, {"type": "message", **counts}]
    ask(*claude([TEXT], usage={**counts, "iterations": iterations}))
    assert ask.call.usage == Usage(input_tokens=520, output_tokens=60)


def test_a_server_may_send_nothing_but_the_text(ask):
    events = [
        {"choices": None},
        {"choices": [{"delta": {"content": "Four."}}]},
        {"choices": [{"finish_reason": "eos"}]},
    ]
    assert ask(OpenAIRuntime, {"choices": [{"message": {"content": "Four."}}]}, events) == "Four."


@pytest.mark.parametrize("ask", ["exec", "async_exec"], indirect=True)
def test_a_limit_that_anthropics_sdk_will_only_stream_is_streamed(ask, server):
    kind, _, events = claude([TEXT])
    assert ask(kind, events, events, max_tokens=32000) == "Four."
    assert [request["stream"] for request in server.requests] == [True]
    assert ask.call.usage.total_tokens == 30


@pytest.mark.parametrize("ask", ["stream", "async_stream"], indirect=True)
@pytest.mark.parametrize(
    ("reply", "events"), [(chat({"tool_calls": [TOOL_CALL]}, "tool_calls"), 1), (claude([THINKING, TEXT]), 3)]
)
def test_the_first_chunk_is_timed_before_any_text(ask, reply, events):
    ask(*reply, pause=0.4, pause_after=events)
    assert (ask.call.end_time - ask.call.start_time) * 1000 - ask.call.first_chunk_ms > 100


@pytest.mark.parametrize("ask", ["stream"], indirect=True)
def test_a_streams_opening_event_is_not_its_first_chunk(ask):
    ask(*claude([TEXT]), pause=0.2)
    assert ask.call.first_chunk_ms >= 200


class Size(enum.Enum):
    SMALL = "small"


class Order(pydantic.BaseModel, extra="forbid"):
    size: Size = pydantic.Field(description="How big.")


class Chain(pydantic.BaseModel, extra="forbid"):
    rest: "Chain" = pydantic.Field(description="What follows.")


def sent_format(server, response_format):
    OpenAIRuntime("m", base_url=server.url).exec("Hi", response_format=response_format)
    return server.requests[0]["response_format"]["json_schema"]


def test_a_described_enum_is_sent_as_strict_mode_takes_it(server):
    sent = sent_format(server, Order)
    assert sent["strict"]
    assert sent["schema"] == openai.pydantic_function_tool(Order)["function"]["parameters"]


def test_a_described_field_of_the_models_own_type_has_nothing_beside_its_reference(server):
    objects = []
    json.loads(json.dumps(sent_format(server, Chain)), object_hook=objects.append)
    assert {len(each) for each in objects if "$ref" in each} == {1}


@pytest.mark.parametrize("make", [MagicMock, SimpleNamespace])
@pytest.mark.parametrize("kind", [OpenAIRuntime, AnthropicRuntime])
def test_a_mock_of_a_client_is_read_by_its_attributes(kind, make):
    client = MagicMock()
    choices, usage = [make(message=make(content="Four."))], make(**COUNTS, input_tokens=20, output_tokens=10)
    client.chat.completions.create.return_value = make(choices=choices, usage=usage)
    client.messages.create.return_value = make(content=[make(**TEXT)], usage=usage)
    ask = agentic_function(lambda: kind("m", client=client).exec("Hi"))
    assert ask() == "Four."
    assert ask.context.usage.total_tokens == 30


def test_a_mock_may_be_set_up_through_its_first_choice():
    client = MagicMock()
    client.chat.completions.create.return_value.choices[0].message.content = "Four."
    assert OpenAIRuntime("m", client=client).exec("Hi") == "Four."


@pytest.mark.parametrize("make", [MagicMock, SimpleNamespace])
def test_a_mock_of_anthropics_stream_is_read_by_its_attributes(make):
    client = MagicMock()
    client.messages.create.return_value.__enter__.return_value = [
        make(type="content_block_delta", delta=make(type="text_delta", text="Four.")),
        make(type="message_delta", delta=make(stop_reason="end_turn")),
    ]
    assert list(AnthropicRuntime("m", client=client).stream("Hi")) == ["Four."]


def test_a_known_host_is_named_as_the_conventions_name_it():
    assert OpenAIRuntime("m", base_url="https://api.deepseek.com").provider == "deepseek"
