"""`client.interactions.create` of `google-genai` is recorded: sync and async, streamed or not."""

import asyncio
import base64
import hashlib
import json

import pytest
from google import genai

import agentic
from agentic import agentic_function
from agentic._tree.usage import Usage
from support import saved
from support.scripted import Script

BYTES = b"the bytes of a picture or a sound"
DATA = base64.b64encode(BYTES).decode()
MEDIA = {"type": "media", "size": len(BYTES), "sha256": hashlib.sha256(BYTES).hexdigest()}
IMAGE = {"type": "image", "mime_type": "image/png", "data": DATA}
IMAGE_PART = {**MEDIA, "modality": "image", "mime_type": "image/png"}
TOOL = {"type": "function", "name": "find", "description": "Finds an order.", "parameters": {"type": "object"}}
CALL = {"type": "function_call", "id": "c1", "name": "find", "arguments": {"id": 7}}
COUNTS = {"input": 100, "tool_use": 5, "cached": 40, "output": 7, "thought": 3}
USAGE = {f"total_{name}_tokens": count for name, count in COUNTS.items()}
ENDED = {"id": "i1", "model": "gemini-3", "status": "requires_action", "usage": USAGE}
PARTS = [
    {"type": "reasoning", "content": "Hmm.", "extra": {"signature": "c2ln"}},
    {"type": "text", "content": "Looking."},
    IMAGE_PART,
    {"type": "tool_call", "id": "c1", "name": "find", "arguments": {"id": 7}},
]


def text(words):
    return {"type": "text", "text": words}


def step(index, start, *deltas):
    """The events of one step."""
    return [
        {"event_type": "step.start", "index": index, "step": start},
        *({"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas),
        {"event_type": "step.stop", "index": index},
    ]


STEPS = [
    {"type": "thought", "summary": [text("Hmm.")], "signature": "c2ln"},
    {"type": "model_output", "content": [text("Looking."), IMAGE]},
    CALL,
]
CREATED = {"event_type": "interaction.created", "interaction": {"id": "i1", "status": "in_progress"}}
COMPLETED = {"event_type": "interaction.completed", "interaction": ENDED}
THOUGHTS = [{"type": "thought_summary", "content": text(piece)} for piece in ("Hm", "m.")]
ARGUMENTS = [{"type": "arguments_delta", "arguments": piece} for piece in ('{"id"', ": 7}")]
EVENTS = [
    CREATED,
    *step(0, {"type": "thought"}, *THOUGHTS, {"type": "thought_signature", "signature": "c2ln"}),
    *step(1, {"type": "model_output"}, text("Look"), text("ing."), IMAGE),
    *step(2, {**CALL, "arguments": {}}, *ARGUMENTS),
    COMPLETED,
]


def whole(**fields):
    return Script([json.dumps({**ENDED, "steps": STEPS, **fields}).encode()])


def streamed(*events):
    pieces = [f"event: {each['event_type']}\ndata: {json.dumps(each)}\n\n".encode() for each in events]
    return Script([*pieces, b"data: [DONE]\n\n"], headers={"Content-Type": "text/event-stream"})


@pytest.fixture
def gemini(scripted):
    options = {"base_url": scripted.url}
    with genai.Client(api_key="loopback7f3a9c1e5b2d", http_options=options) as made, agentic.instrument():
        yield made


@pytest.fixture
def record(gemini, scripted):
    """Makes one request, reads all of its reply, and returns the model call."""

    async def create_async(request):
        async with gemini.aio as client:
            reply = await client.interactions.create(**request)
            return [event async for event in reply] if request.get("stream") else reply

    def create(script, is_async=False, **options):
        scripted.scripts.append(script)
        request = {"input": "Hi", **({} if "agent" in options else {"model": "gemini"}), **options}

        @agentic_function
        def ask():
            reply = asyncio.run(create_async(request)) if is_async else gemini.interactions.create(**request)
            if request.get("stream"):
                list(reply)

        ask()
        (call,) = ask.context.llm_calls
        return call

    return create


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_reply_is_recorded_the_same_however_it_is_asked_for(record, logs, stream, is_async):
    call = record(streamed(*EVENTS) if stream else whole(), is_async, stream=stream)
    assert call.api == "gemini.interactions"
    assert call.provider == "127.0.0.1"
    assert call.model == "gemini"
    assert call.messages == [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]
    assert call.output == [{"role": "assistant", "parts": PARTS, "finish_reason": "tool_call"}]
    assert call.response_model == "gemini-3"
    assert call.response_id == "i1"
    assert call.usage == Usage(input_tokens=105, output_tokens=10, cache_read_tokens=40, reasoning_tokens=3)
    assert DATA not in saved(logs)[0].read_text()


def test_a_request_has_its_system_instruction_tools_and_settings(record):
    schema = {"type": "text", "mime_type": "application/json", "schema": {"type": "object"}}
    options = {"generation_config": {"max_output_tokens": 9}, "previous_interaction_id": "i0"}
    tools = [TOOL, {"type": "google_search"}]
    call = record(whole(), system_instruction="Be brief.", tools=tools, response_format=schema, **options)
    assert call.system == [{"type": "text", "content": "Be brief."}]
    assert call.tools == tools
    assert call.settings == {"max_tokens": 9, "previous_interaction_id": "i0"}
    assert call.response_format == schema


@pytest.mark.parametrize(
    ("result", "response"),
    [("Sent.", "Sent."), ([text("Sent.")], "Sent."), ({"sent": True}, {"sent": True}), ([IMAGE], [IMAGE_PART])],
)
def test_a_reply_that_is_sent_back_with_a_result_reads_as_it_did(record, gemini, scripted, result, response):
    scripted.scripts.append(whole())
    steps = gemini.interactions.create(model="gemini", input="Order 7?").steps
    asked = {"type": "user_input", "content": [text("Order 7?")]}
    call = record(whole(), input=[asked, *steps, {"type": "function_result", "call_id": "c1", "result": result}])
    assert call.messages == [
        {"role": "user", "parts": [{"type": "text", "content": "Order 7?"}]},
        {"role": "assistant", "parts": PARTS},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": response}]},
    ]


def test_media_in_a_request_is_a_hash_or_a_link(record):
    call = record(whole(), input=[IMAGE, {"type": "audio", "data": DATA}, {"type": "video", "uri": "gs://b/v"}])
    assert call.messages[0]["parts"] == [
        IMAGE_PART,
        {**MEDIA, "modality": "audio", "mime_type": None},
        {"type": "uri", "modality": "video", "uri": "gs://b/v"},
    ]


def test_media_with_no_mime_type_in_the_result_of_a_server_tool_is_a_hash(record):
    result = {"type": "mcp_server_tool_result", "call_id": "c1", "result": [{"type": "image", "data": DATA}]}
    (part,) = record(whole(steps=[result])).output[0]["parts"]
    assert part["value"]["result"] == [{**IMAGE_PART, "mime_type": None}]


def test_streamed_sound_is_one_part(record):
    pieces = [{"type": "audio", "data": base64.b64encode(each).decode()} for each in (BYTES[:4], BYTES[4:])]
    call = record(streamed(CREATED, *step(0, {"type": "model_output"}, *pieces), COMPLETED), stream=True)
    assert call.output[0]["parts"] == [{**MEDIA, "modality": "audio", "mime_type": None}]


def test_streamed_citations_go_on_their_text(record):
    cited = {"annotations": [{"type": "url_citation", "url": "https://example.com"}]}
    events = step(0, {"type": "model_output"}, text("So."), {"type": "text_annotation_delta", **cited})
    call = record(streamed(CREATED, *events, COMPLETED), stream=True)
    assert call.output[0]["parts"] == [{"type": "text", "content": "So.", "extra": cited}]


def test_the_headers_for_an_mcp_server_are_not_recorded(record):
    server = {"type": "mcp_server", "name": "shop"}
    assert record(whole(), tools=[{**server, "headers": {"X-Shop": "open sesame"}}]).tools == [server]


def test_an_agent_stands_for_the_model(record):
    assert record(whole(status="in_progress", steps=[]), agent="researcher", background=True).model == "researcher"


@pytest.mark.parametrize(
    ("status", "reason"), [("completed", "stop"), ("incomplete", "length"), ("cancelled", "cancelled")]
)
def test_the_status_is_the_finish_reason(record, status, reason):
    assert record(whole(status=status, steps=STEPS[:2])).finish_reason == reason


def test_a_failed_interaction_is_a_failed_call(record):
    call = record(whole(status="failed", errors=[{"code": "internal", "message": "Try later."}]))
    assert call.error_type == "ReplyError"
    assert "internal: Try later." in call.error


def test_an_error_event_fails_the_call_and_keeps_what_came(record):
    error = {"event_type": "error", "error": {"code": "internal", "message": "Try later."}}
    call = record(streamed(CREATED, *step(0, {"type": "model_output"}, text("So")), error), stream=True)
    assert "internal: Try later." in call.error
    assert call.reply == "So"


def test_a_stream_that_is_closed_early_is_abandoned(gemini, scripted):
    scripted.scripts.append(streamed(CREATED, *step(0, {"type": "model_output"}, text("So")), COMPLETED))

    @agentic_function
    def read():
        with gemini.interactions.create(model="gemini", input="Hi", stream=True) as events:
            next(event for event in events if event.event_type == "step.delta")

    read()
    (call,) = read.context.llm_calls
    assert call.reply == "So"
    assert call.finish_reason == "abandoned"
