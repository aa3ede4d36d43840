"""A reply in each wire format, whole or streamed, read into the one form of a conversation."""

import base64
import copy
import hashlib
import time

import anthropic
import openai
import pytest
from google import genai

from agentic import Usage
from agentic._formats.registry import WIRE_FORMATS
from support.models import Verbatim, completion, completion_chunks, message, message_events

CHAT, RESPONSES, ANTHROPIC, GEMINI = FORMATS = WIRE_FORMATS[:4]  # Gemini's Interactions has a file of its own
SIGNATURE = "+/+/c2ln"
HI = {"role": "user", "content": "Hi"}


def chat_reply():
    def call(n, arguments):
        return {"id": f"c{n}", "type": "function", "function": {"name": "find", "arguments": arguments}}

    details = {"type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": SIGNATURE}
    whole = {"reasoning": "Hmm.", "reasoning_details": [details], "content": "Looking.", "annotations": []}
    deltas = [
        {"role": "assistant", "content": "", "reasoning": "Hm", "reasoning_details": [{**details, "text": "Hm"}]},
        {"reasoning": "m.", "reasoning_details": [{**details, "text": "m."}]},
        {"content": "Look"},
        {"content": "ing."},
        {"tool_calls": [{"index": 0, **call(1, '{"id"')}, {"index": 1, **call(2, '{"id": 2}')}]},
        {"tool_calls": [{"index": 0, "id": None, "function": {"name": None, "arguments": ": 1}"}}]},
    ]
    usage = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
    body = completion({**whole, "tool_calls": [call(1, '{"id": 1}'), call(2, '{"id": 2}')]}, "tool_calls", usage=usage)
    return body, completion_chunks(deltas, "tool_calls", usage=usage)


def responses_reply():
    def event(kind, index, **fields):
        return {"type": f"response.{kind}", "output_index": index, **fields}

    summary, text = {"type": "summary_text", "text": "Hmm."}, {"type": "output_text", "text": "Looking."}
    call = {"type": "function_call", "name": "find", "status": "completed"}
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": [summary], "encrypted_content": SIGNATURE},
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]},
        *({**call, "id": f"fc_{n}", "call_id": f"c{n}", "arguments": f'{{"id": {n}}}'} for n in (1, 2)),
    ]
    head = {"id": "resp_1", "object": "response", "model": "m"}
    body = {**head, "status": "completed", "output": items, "usage": {"input_tokens": 20, "output_tokens": 10}}
    return body, [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": [], "error": None}},
        event("output_item.added", 0, item={**items[0], "summary": []}),
        event("reasoning_summary_text.delta", 0, summary_index=0, delta="Hmm."),
        event("output_item.done", 0, item=items[0]),
        event("output_item.added", 1, item={**items[1], "content": []}),
        event("output_text.delta", 1, content_index=0, delta="Look"),
        event("output_text.delta", 1, content_index=0, delta="ing."),
        *(event("output_item.added", n, item={**items[n], "arguments": ""}) for n in (2, 3)),
        *(event("function_call_arguments.delta", n, delta=items[n]["arguments"]) for n in (3, 2)),
        {"type": "response.completed", "response": body},
    ]


def anthropic_reply():
    calls = [{"type": "tool_use", "id": f"c{n}", "name": "find", "input": {"id": n}} for n in (1, 2)]
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": SIGNATURE}
    body = message([thinking, {"type": "text", "text": "Looking."}, *calls], "tool_use")
    return body, message_events(body)


def generated(*parts, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}], "modelVersion": "m"}


def gemini_reply():
    calls = [{"functionCall": {"id": f"c{n}", "name": "find", "args": {"id": n}}} for n in (1, 2)]
    thought, signed = {"text": "Hmm.", "thought": True}, {"thoughtSignature": SIGNATURE}
    usage = {"usageMetadata": {"promptTokenCount": 20, "candidatesTokenCount": 10}}
    body = {**generated(thought, {"text": "Looking.", **signed}, *calls, finishReason="STOP"), **usage}
    pieces = [thought, {"text": "Look"}, {"text": "ing."}, {"text": "", **signed}]
    return body, [*map(generated, pieces), {**generated(*calls, finishReason="STOP"), **usage}]


REPLIES = {CHAT: chat_reply, RESPONSES: responses_reply, ANTHROPIC: anthropic_reply, GEMINI: gemini_reply}


@pytest.fixture(params=FORMATS, ids=lambda api: api.name)
def api(request):
    return request.param


def streamed(api, events):
    reader = api.stream_reader()
    for event in events:
        reader.feed(event)
    return reader.answer()


def plain_parts(answer):
    return [{name: part[name] for name in part if name != "extra"} for part in answer.output[0]["parts"]]


def test_one_reply_reads_the_same_in_every_format(api):
    answer = api.read_response(REPLIES[api]()[0])
    assert plain_parts(answer) == [
        {"type": "reasoning", "content": "Hmm."},
        {"type": "text", "content": "Looking."},
        {"type": "tool_call", "id": "c1", "name": "find", "arguments": {"id": 1}},
        {"type": "tool_call", "id": "c2", "name": "find", "arguments": {"id": 2}},
    ]
    assert SIGNATURE in str(answer.output)
    assert answer.finish_reason == "tool_call"
    assert answer.usage == Usage(input_tokens=20, output_tokens=10)
    assert answer.model == "m"


def test_a_stream_reads_as_the_whole_reply_however_often_it_is_asked(api):
    body, events = REPLIES[api]()
    before, reader = copy.deepcopy(events), api.stream_reader()
    texts, answers = zip(*((reader.feed(event), reader.answer()) for event in events), strict=True)
    assert answers[-1] == api.read_response(body)
    assert [answer.text for answer in answers] == ["".join(texts[: n + 1]) for n in range(len(events))]
    assert answers[-3].finish_reason is None
    assert events == before


def test_a_response_that_is_cut_before_its_last_event_has_its_tool_calls():
    body, events = responses_reply()
    assert streamed(RESPONSES, events[:-1]).output[0]["parts"] == RESPONSES.read_response(body).output[0]["parts"]


def send_back(api, url, stream):
    """Ask through the SDK, and send the reply back as its documentation does."""
    if api is GEMINI:
        with genai.Client(api_key="k", http_options={"base_url": url}) as client:
            chat = client.chats.create(model="m")
            list(chat.send_message_stream("Hi")) if stream else chat.send_message("Hi")
            chat.send_message("Go on")
    elif api is ANTHROPIC:
        with anthropic.Anthropic(api_key="k", base_url=url) as client:
            if stream:
                with client.messages.stream(model="m", max_tokens=9, messages=[HI]) as events:
                    reply = events.get_final_message()
            else:
                reply = client.messages.create(model="m", max_tokens=9, messages=[HI])
            turn = {"role": "assistant", "content": reply.content}
            client.messages.create(model="m", max_tokens=9, messages=[HI, turn])
    else:
        with openai.OpenAI(api_key="k", base_url=url) as client:
            if api is CHAT:
                reply = client.chat.completions.parse(model="m", messages=[HI])
                client.chat.completions.create(model="m", messages=[HI, reply.choices[0].message])
            else:
                reply = client.responses.parse(model="m", input=[HI])
                client.responses.create(model="m", input=[HI, *reply.output])


@pytest.mark.parametrize(("api", "stream"), [*((api, False) for api in FORMATS), (ANTHROPIC, True), (GEMINI, True)])
def test_a_reply_that_an_sdk_sends_back_reads_as_it_did(api, stream, server):
    body, events = REPLIES[api]()
    server.turns = [Verbatim(events if stream else body), Verbatim(body)]
    send_back(api, server.url, stream)
    prompt = api.read_request("/models/m:generateContent", server.requests[1])
    (reply,) = api.read_response(body).output
    assert {**prompt.messages[1], "finish_reason": "tool_call"} == reply


def test_an_error_event_fails_the_reply_and_keeps_what_came(api):
    error = {"code": "overloaded", "message": "Try later."}
    event = {RESPONSES: {"type": "error", **error}, ANTHROPIC: {"type": "error", "error": error}}
    answer = streamed(api, [*REPLIES[api]()[1][:-2], event.get(api, {"error": error})])
    assert answer.error == "overloaded: Try later."
    assert answer.finish_reason == "error"
    assert answer.text == "Looking."


@pytest.mark.parametrize("body", [{}, {"status": "ok"}, [], "<html>"])
def test_a_body_of_another_shape_is_no_reply(api, body):
    with pytest.raises(ValueError, match="the server's answer"):
        api.read_response(body)


def nulled(value):
    """Every copy of the JSON that has one of its values null."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        for each in (None, *nulled(value[key])):
            changed = copy.copy(value)
            changed[key] = each
            yield changed


def test_a_stream_with_any_one_field_null_still_gives_a_message(api):
    for events in nulled(REPLIES[api]()[1]):
        assert streamed(api, filter(None, events)).output[0]["parts"]


def test_reading_a_stream_takes_time_in_proportion_to_its_length(api):
    text = "word " * 200
    event = {
        CHAT: completion_chunks([{"content": text}])[0],
        RESPONSES: {"type": "response.output_text.delta", "delta": text},
        ANTHROPIC: {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}},
        GEMINI: generated({"text": text}),
    }[api]

    def seconds(count):
        start = time.thread_time()
        streamed(api, [event] * count)
        return time.thread_time() - start

    assert min(seconds(10_000) for _ in range(2)) < 40 * seconds(1_000)


@pytest.mark.parametrize("api", [CHAT, GEMINI], ids=lambda api: api.name)
def test_each_choice_is_a_message_and_only_the_first_is_the_text(api):
    def event(index, text):
        choice = {"choices": [{"index": index, "delta": {"content": text}}]}
        return choice if api is CHAT else generated({"text": text}, index=index)

    reader = api.stream_reader()
    assert [reader.feed(event(*each)) for each in [(1, "N"), (0, "Y"), (1, "o"), (0, "es")]] == ["", "Y", "", "es"]
    assert [each["parts"][0]["content"] for each in reader.answer().output] == ["Yes", "No"]


def test_streamed_tool_calls_with_no_index_are_told_apart_by_their_ids():
    calls = [{"id": f"c{n}", "function": {"name": "find", "arguments": "{}"}} for n in (1, 2)]
    answer = streamed(CHAT, completion_chunks([{"tool_calls": [call]} for call in calls]))
    assert [(part["id"], part["arguments"]) for part in plain_parts(answer)] == [("c1", {}), ("c2", {})]


def test_streamed_audio_is_hashed_as_one_sound():
    deltas = [{"audio": {"data": base64.b64encode(piece).decode(), "transcript": "la"}} for piece in (b"a", b"bc")]
    (part,) = streamed(CHAT, completion_chunks(deltas)).output[0]["parts"]
    assert part["sha256"] == hashlib.sha256(b"abc").hexdigest()
    assert part["extra"] == {"transcript": "lala"}


def test_arguments_that_vertex_streams_by_path_are_put_together():
    pieces = [("$.to.city", {"stringValue": "Os"}), ("$.to.city", {"stringValue": "lo"})]
    pieces += [("$.seats[0]", {"numberValue": 4}), ("$['one way']", {"boolValue": False})]
    calls = [{"partialArgs": [{"jsonPath": path, **value}], "willContinue": True} for path, value in pieces]
    events = [generated({"functionCall": call}) for call in ({"name": "book", "willContinue": True}, *calls, {})]
    arguments = {"to": {"city": "Oslo"}, "seats": [4], "one way": False}
    assert streamed(GEMINI, events).output[0]["parts"] == [
        {"type": "tool_call", "id": None, "name": "book", "arguments": arguments}
    ]


def test_anthropics_own_tools_citations_and_hidden_thinking_survive_a_stream():
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "tides"}}
    text = {"type": "text", "text": "At six.", "citations": [{"cited_text": "06:00"}]}
    answer = streamed(ANTHROPIC, message_events(message([{"type": "redacted_thinking", "data": "abc"}, search, text])))
    assert answer.output[0]["parts"] == [
        {"type": "reasoning", "content": "", "extra": {"type": "redacted_thinking", "data": "abc"}},
        {"type": "other", "value": search},
        {"type": "text", "content": "At six.", "extra": {"citations": text["citations"]}},
    ]


def test_a_providers_less_usual_word_for_an_ending_is_kept():
    (reply,) = ANTHROPIC.read_response(message([], "stop_sequence", stop_sequence="END")).output
    assert reply["finish_reason"] == "stop"
    assert reply["extra"] == {"stop_reason": "stop_sequence", "stop_sequence": "END"}


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (RESPONSES, {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}),
        (GEMINI, {"promptFeedback": {"blockReason": "SAFETY", "blockReasonMessage": "No."}}),
        (GEMINI, generated(finishReason="RECITATION", finishMessage="No.")),
    ],
)
def test_a_refusal_gives_its_reason(api, body):
    assert api.read_response(body).refusal == "No."


CUT = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}


@pytest.mark.parametrize(
    ("api", "body", "error"),
    [
        (RESPONSES, {"status": "failed", "output": [], "error": {"message": "It broke."}}, "It broke."),
        (RESPONSES, {**CUT, "output": [{"type": "reasoning", "summary": []}]}, "while reasoning"),
        (GEMINI, generated(finishReason="MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        (GEMINI, generated({"text": "Hmm", "thought": True}, finishReason="MAX_TOKENS"), "while reasoning"),
    ],
)
def test_an_unusable_reply_says_why(api, body, error):
    assert error in api.read_response(body).error
