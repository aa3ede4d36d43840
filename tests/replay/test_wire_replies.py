"""A reply that is written from an answer reads as that answer, in each wire format, whole or streamed."""

import copy
import json
import zlib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic._formats import bodies
from agentic._formats.registry import WIRE_FORMATS, write_reply
from agentic._tree.messages import Answer, media_part, text_part

CHAT, RESPONSES, ANTHROPIC, GEMINI, INTERACTIONS = FORMATS = WIRE_FORMATS[:5]
URL = "http://127.0.0.1/v1?alt=sse"
SIGNATURE = "+/+/c2ln"
CITED = {"type": "url_citation", "url": "https://example.com", "title": "Shop", "start_index": 0, "end_index": 4}
TEXT = "Looking\u2028it up, café."


def chat(*choices, **message):
    """Each choice is a message and its finish word."""
    usage = {"prompt_tokens": 20, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 5}}
    choices = [{"message": each, "finish_reason": word} for each, word in choices or [(message, "stop")]]
    return {"id": "chat-1", "model": "m", "choices": choices, "usage": usage}


def chat_call(id, arguments):
    return {"id": id, "type": "function", "function": {"name": "find", "arguments": arguments}}


def responses(*output, status="completed", **fields):
    usage = {"input_tokens": 20, "output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 4}}
    return {"id": "resp_1", "model": "m", "status": status, "output": list(output), "usage": usage, **fields}


def said(id, *content, **fields):
    blocks = [{"type": "output_text", "text": each} if isinstance(each, str) else each for each in content]
    return {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": blocks, **fields}


def anthropic(*content, word="end_turn", **fields):
    usage = {"input_tokens": 20, "output_tokens": 9, "cache_read_input_tokens": 5, "cache_creation_input_tokens": 3}
    return {"id": "msg_1", "model": "m", "content": list(content), "stop_reason": word, "usage": usage, **fields}


def gemini(*parts, word="STOP", others=(), **fields):
    usage = {"promptTokenCount": 20, "candidatesTokenCount": 9, "thoughtsTokenCount": 4, "cachedContentTokenCount": 5}
    candidates = [{"content": {"parts": list(parts)}, "finishReason": word, **fields}, *others]
    return {"responseId": "r1", "modelVersion": "m", "candidates": candidates, "usageMetadata": usage}


def interaction(*steps, status="completed", **fields):
    usage = {"total_input_tokens": 20, "total_output_tokens": 9, "total_thought_tokens": 4, "total_cached_tokens": 5}
    return {"id": "i1", "model": "m", "status": status, "steps": list(steps), "usage": usage, **fields}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def output(*content):
    return {"type": "model_output", "content": list(content)}


_DETAILS = [{"type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": SIGNATURE}]
_CALLS = [chat_call("c1", '{"id": 1}'), {**chat_call("c2", "{}"), "extra_content": {"signature": SIGNATURE}}]
_SUMMARY = [{"type": "summary_text", "text": each} for each in ("Hmm.", "So.")]
_QUOTE = {"type": "char_location", "cited_text": "Shop", "document_index": 0, "start_char_index": 0}
RICH = {
    CHAT: chat(
        ({"reasoning": "Hmm.", "reasoning_details": _DETAILS, "content": TEXT, "tool_calls": _CALLS}, "tool_calls")
    ),
    RESPONSES: responses(
        {"type": "reasoning", "id": "rs_1", "summary": _SUMMARY, "encrypted_content": SIGNATURE},
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search", "query": "shop"}},
        {"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": SIGNATURE},
        said("msg_1", TEXT[:7], {"type": "output_text", "text": TEXT[7:], "annotations": [CITED]}, phase="commentary"),
        *(
            {
                "type": "function_call",
                "id": f"fc_{n}",
                "call_id": f"c{n}",
                "name": "find",
                "arguments": f'{{"id": {n}}}',
            }
            for n in (1, 2)
        ),
    ),
    ANTHROPIC: anthropic(
        {"type": "thinking", "thinking": "Hmm.", "signature": SIGNATURE},
        {"type": "redacted_thinking", "data": SIGNATURE},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "shop"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []},
        text(TEXT[:7]),
        text(TEXT[7:], citations=[_QUOTE]),
        *({"type": "tool_use", "id": f"c{n}", "name": "find", "input": {"id": n}} for n in (1, 2)),
        word="tool_use",
        container={"id": "box", "expires_at": "2030-01-01T00:00:00Z"},
    ),
    GEMINI: gemini(
        {"text": "Hmm.", "thought": True},
        {"executableCode": {"language": "PYTHON", "code": "1"}},
        {"text": TEXT, "thoughtSignature": SIGNATURE},
        {"functionCall": {"name": "find", "args": {"id": 1}}, "thoughtSignature": SIGNATURE},
        {"functionCall": {"id": "c2", "name": "find", "args": {}}},
        groundingMetadata={"webSearchQueries": ["shop"]},
    ),
    INTERACTIONS: interaction(
        {"type": "thought", "summary": [text("Hmm."), text("So.")], "signature": SIGNATURE},
        {"type": "google_search_call", "id": "s1", "arguments": {"queries": ["shop"]}},
        {"type": "thought", "signature": SIGNATURE},
        output(text(TEXT[:7], annotations=[CITED]), text(TEXT[7:]), {"type": "image", "uri": "https://example.com/a"}),
        *({"type": "function_call", "id": f"c{n}", "name": "find", "arguments": {"id": n}} for n in (1, 2)),
        status="requires_action",
    ),
}
_THINKING = {"type": "thinking", "thinking": [text("Hmm.")]}
_REASONED = {"type": "reasoning", "id": "rs_1", "summary": _SUMMARY, "content": [{"text": "Raw."}]}
_ERROR = {"code": "overloaded", "message": "Try later: soon."}
REPLIES = [
    *RICH.items(),
    (CHAT, chat(({"content": "One"}, "length"), ({"content": "Two"}, "stop"), ({"refusal": "No."}, "stop"))),
    (CHAT, chat(content=[_THINKING, text("Hi")], annotations=[CITED], audio={"id": "a1"})),
    (CHAT, chat(content="Hi", images=[{"type": "image_url", "image_url": {"url": "https://example.com/a"}}])),
    (CHAT, chat(({"function_call": {"name": "find", "arguments": '{"id'}}, "function_call"))),
    (CHAT, chat(tool_calls=[{"id": "c1", "type": "custom", "custom": {"name": "run", "input": "1"}}])),
    (CHAT, chat(tool_calls=[chat_call("", '"1"'), chat_call("", "")])),
    (CHAT, chat(({}, "content_filter"))),
    (CHAT, chat(({"content": "Hi"}, "insufficient_system_resource"))),
    (CHAT, {**chat(content="Hi"), "error": _ERROR}),
    (CHAT, {"error": "down"}),
    (RESPONSES, responses(said("msg_1", {"type": "refusal", "refusal": "No."}), said("msg_2", "Hi"))),
    (RESPONSES, responses(_REASONED, status="incomplete", incomplete_details={"reason": "max_output_tokens"})),
    (RESPONSES, responses(status="incomplete", incomplete_details={"reason": "content_filter"})),
    (RESPONSES, responses({"type": "custom_tool_call", "id": "ct_1", "call_id": "c1", "name": "run", "input": "1"})),
    (RESPONSES, responses({"type": "function_call_output", "call_id": "c1", "output": [text("a"), text("b")]})),
    (RESPONSES, responses(status="cancelled")),
    (RESPONSES, responses(said("msg_1", "Hi"), status="failed", error=_ERROR)),
    (ANTHROPIC, anthropic(text("Hi"), word="stop_sequence", stop_sequence="END")),
    (ANTHROPIC, anthropic(word="refusal", stop_details={"type": "refusal", "explanation": "No."})),
    (ANTHROPIC, anthropic({"type": "tool_use", "id": "c1", "name": "find", "input": '{"id'}, word="max_tokens")),
    (ANTHROPIC, anthropic(text("Hi"), word="pause_turn")),
    (ANTHROPIC, anthropic(text("Hi"), word="schema_enforcement_failed")),
    (ANTHROPIC, anthropic(text("Hi"), word=None, error=_ERROR)),
    (GEMINI, gemini({"text": "One"}, word="MAX_TOKENS", others=[{"finishReason": "RECITATION"}])),
    (GEMINI, gemini({"fileData": {"fileUri": "https://example.com/a", "mimeType": "image/png"}})),
    (GEMINI, gemini(word="MALFORMED_FUNCTION_CALL", finishMessage="find(")),
    (GEMINI, {"promptFeedback": {"blockReason": "SAFETY"}}),
    (GEMINI, {"error": {"code": 503, "message": "Try later."}}),
    (INTERACTIONS, interaction(output(text("Hi")), status="incomplete")),
    (INTERACTIONS, interaction({"type": "function_result", "call_id": "c1", "name": "find", "result": {"id": 1}})),
    (INTERACTIONS, interaction(status="failed", errors=[_ERROR])),
    (INTERACTIONS, interaction(output(text("Hi")), status="failed", error=_ERROR)),
]
every_api = pytest.mark.parametrize("api", FORMATS, ids=lambda api: api.name)


def read(api, chunks):
    return bodies.read(api, chunks, bytes).answer


def rewritten(api, answer, sizes, url=URL):
    before = copy.deepcopy(answer)
    _, chunks = write_reply(api.name, url, answer, sizes)
    assert answer == before
    return read(api, chunks)


def events_of(api, answer, sizes, url=URL):
    lines = b"".join(write_reply(api.name, url, answer, sizes)[1]).splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]


@pytest.mark.parametrize("sizes", [None, [], [2, 3, 1]], ids=str)
@pytest.mark.parametrize(("api", "body"), REPLIES, ids=lambda each: getattr(each, "name", ""))
def test_what_is_written_reads_the_same(api, body, sizes):
    answer = api.read_response(body)
    assert rewritten(api, answer, sizes) == answer
    unnamed = replace(answer, usage=None, model=None, id=None)
    assert rewritten(api, unnamed, sizes) == unnamed


@every_api
def test_a_stream_that_broke_off_at_any_event_does_so_again(api):
    _, chunks = write_reply(api.name, URL, api.read_response(RICH[api]), [2, 3, 1])
    for count in range(1, len(chunks)):
        answer = read(api, chunks[:count])
        reading = bodies.read(api, write_reply(api.name, URL, answer, [2, 3])[1], bytes)
        assert (reading.answer, reading.has_ended) == (answer, answer.finish_reason is not None)


@every_api
@pytest.mark.parametrize("sizes", [[2, 5, 4, 8], [2, 5, 4, 1], [2, 0, 5, 4, 99, 3]], ids=str)
def test_the_text_comes_in_its_pieces(api, sizes):
    pieces = map(api.stream_reader().feed, events_of(api, api.read_response(RICH[api]), sizes))
    assert list(filter(None, pieces)) == [TEXT[:2], TEXT[2:7], TEXT[7:11], TEXT[11:]]


@every_api
@pytest.mark.parametrize("sizes", [None, []], ids=str)
def test_inline_media_is_left_out(api, sizes):
    parts = [text_part("Hi"), media_part("image", "image/png", "AAAA")]
    answer = Answer(output=[{"role": "assistant", "parts": parts}], finish_reason="stop")
    assert rewritten(api, answer, sizes).output == [{"role": "assistant", "parts": parts[:1], "finish_reason": "stop"}]


def test_geminis_stream_is_a_list_unless_events_are_asked_for():
    answer = GEMINI.read_response(RICH[GEMINI])
    content_type, chunks = write_reply(GEMINI.name, "http://127.0.0.1/m:streamGenerateContent", answer, [2, 3])
    assert (content_type, len(json.loads(b"".join(chunks)))) == ("application/json", len(chunks))
    assert read(GEMINI, chunks) == answer


def test_bedrocks_stream_is_in_frames_with_lengths_and_checksums():
    answer, url = ANTHROPIC.read_response(RICH[ANTHROPIC]), "http://127.0.0.1/model/m/invoke-with-response-stream"
    content_type, frames = write_reply(ANTHROPIC.name, url, answer, [2, 3])
    assert (content_type, read(ANTHROPIC, frames)) == ("application/vnd.amazon.eventstream", answer)
    for frame in frames:
        numbers = [int.from_bytes(each, "big") for each in (frame[:4], frame[8:12], frame[-4:])]
        assert numbers == [len(frame), zlib.crc32(frame[:8]), zlib.crc32(frame[:-4])]


@pytest.mark.parametrize(("host", "choices"), [("api.openai.com", 0), ("api.deepseek.com", 1)])
def test_the_usage_of_a_chat_comes_where_its_server_puts_it(host, choices):
    last = events_of(CHAT, CHAT.read_response(RICH[CHAT]), [], f"https://{host}/chat/completions")[-1]
    assert (len(last["choices"]), last["usage"]["total_tokens"]) == (choices, 29)


def some(**fields):
    """Objects with these fields. Those whose names end in `_` may be missing."""
    given = {name: each if isinstance(each, st.SearchStrategy) else st.just(each) for name, each in fields.items()}
    optional = {name[:-1]: given.pop(name) for name in fields if name.endswith("_")}
    return st.fixed_dictionaries(given, optional=optional)


def lists(*choices):
    return st.lists(st.one_of(choices), max_size=4)


WORDS, IDS = st.text('a1 "\né', max_size=5), st.sampled_from(["a", "b"])
VALUES = st.dictionaries(WORDS, WORDS | st.integers(0, 9) | st.none(), max_size=2)
ARGUMENTS = WORDS | (WORDS | VALUES).map(json.dumps)
TEXTS, SIGNED = some(type="text", text=WORDS, annotations_=[CITED]), {"signature_": SIGNATURE}
BLOCKS = lists(some(type="output_text", text=WORDS, annotations_=[CITED]), some(type="refusal", refusal=WORDS))
BODIES = {
    CHAT: st.lists(
        st.tuples(
            some(
                content_=WORDS,
                reasoning_=WORDS,
                refusal_=WORDS,
                tool_calls_=lists(st.builds(chat_call, IDS, ARGUMENTS)),
            ),
            st.sampled_from(["stop", "length", "tool_calls", "model_length", "error", "eos"]),
        ),
        max_size=3,
    ).map(lambda choices: chat(*choices)),
    RESPONSES: lists(
        some(type="message", id_=IDS, content=BLOCKS, status_="incomplete"),
        some(type="reasoning", id_=IDS, summary=lists(TEXTS), content_=lists(TEXTS), encrypted_content_=SIGNATURE),
        some(type="function_call", id_=IDS, call_id=IDS, name="find", arguments_=ARGUMENTS),
        some(type="mcp_call", id=IDS, arguments=ARGUMENTS),
    ).map(lambda items: responses(*items)),
    ANTHROPIC: lists(
        some(type="text", text=WORDS, citations_=[_QUOTE]),
        some(type="thinking", thinking=WORDS, **SIGNED),
        some(type=st.sampled_from(["tool_use", "server_tool_use"]), id=IDS, name="find", input_=VALUES | WORDS),
    ).map(lambda blocks: anthropic(*blocks)),
    GEMINI: lists(
        some(text=WORDS, thought_=st.booleans(), thoughtSignature_=SIGNATURE),
        some(functionCall_=some(name="find", id_=IDS, args_=VALUES), thoughtSignature_=SIGNATURE),
    ).map(lambda parts: gemini(*parts)),
    INTERACTIONS: lists(
        some(type="model_output", content_=lists(TEXTS, some(type="image", uri="a")), error_=_ERROR),
        some(type="thought", summary_=lists(TEXTS), **SIGNED),
        some(type="function_call", id=IDS, name="find", arguments_=VALUES),
    ).map(lambda steps: interaction(*steps)),
}


@every_api
@given(data=st.data(), sizes=st.none() | st.lists(st.integers(0, 4), max_size=5))
def test_any_reply_reads_the_same(api, data, sizes):
    answer = api.read_response(data.draw(BODIES[api]))
    assert rewritten(api, answer, sizes) == answer
