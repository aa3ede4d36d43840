"""A replayed reply equals the live one, and what is saved for that is small and holds no secret."""

import json
import random
import string

import anthropic
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentic
from agentic import agentic_function
from agentic._formats import bodies
from agentic._formats.openai_chat import OpenAIChat
from agentic._formats.wire_replay import write_wire
from agentic.testing import replay
from support import text_in
from support.cli import in_process
from support.models import completion, completion_chunks, message, message_events
from support.replies import body, events, in_pieces, response, response_events

QUESTION = [{"role": "user", "content": "Hi"}]
CANARY = "Zq7mArKeR9xPlAnTeD4u"
USAGE = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11, "queue_time": 0.25}
DELETE = {"type": "tool_use", "id": "toolu_1", "name": "delete", "input": {}}


def call_deltas(arguments, id="call_1"):
    """The deltas of a chat stream's tool call, of which only the first has the id and the name."""
    first, *rest = in_pieces(arguments)
    opening = {"index": 0, "id": id, "type": "function", "function": {"name": "f", "arguments": first}}
    return [{"tool_calls": [call]} for call in (opening, *({"index": 0, "function": {"arguments": p}} for p in rest))]


def incomplete_call(partial_json):
    """Anthropic's stream of a tool call that the token limit cuts short."""
    start, *end = message_events(message([], "max_tokens"))
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in in_pieces(partial_json)]
    return events(
        start,
        {"type": "content_block_start", "index": 0, "content_block": DELETE},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0, "incomplete": True},
        *end,
    )


@pytest.fixture
def chat(client):
    return lambda **options: client.chat.completions.create(model="m", messages=QUESTION, **options)


@pytest.fixture
def chat_stream(chat):
    return lambda: [chunk.to_dict(warnings=False) for chunk in chat(stream=True)]


@pytest.fixture
def responses_stream(client):
    return lambda: [event.to_dict() for event in client.responses.create(model="m", input="Hi", stream=True)]


@pytest.fixture
def final_message(scripted):
    def ask():
        with client.beta.messages.stream(model="m", messages=QUESTION, max_tokens=9) as stream:
            return stream.get_final_message().to_dict()

    with anthropic.Anthropic(base_url=scripted.url, api_key="key") as client:
        yield ask


@pytest.fixture
def twice(scripted, record):
    """Returns what a function gets from the server, and then in a replay. Neither is saved as a call's result."""

    def run(ask, script):
        scripted.scripts = [script]
        got = []

        @agentic_function
        def agent():
            try:
                got.append(ask())
            except openai.APIError as error:
                got.append((type(error), error.message, error.body))

        run.path = record(agent)
        with replay(run.path, tools="live"):
            agent()
        assert scripted.requests == 1
        return got

    return run


def test_a_reply_has_its_times_tiers_usage_details_and_spacing(chat, twice):
    call = {"id": "call_1", "type": "function", "function": {"name": "f", "arguments": '{ "city":\n "K\\u00f6ln" }'}}
    sent = completion({"content": None, "tool_calls": [call]}, created=17, service_tier="flex", usage=USAGE)
    assert twice(lambda: chat().to_dict(), body(sent)) == [sent, sent]


@pytest.mark.parametrize(
    "sent",
    [
        completion_chunks([{"content": "Go"}, {"content": "od"}], usage=USAGE),
        completion_chunks([{"tool_calls": [{"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}]}]),
        completion_chunks([*call_deltas('{"a": 1}'), *call_deltas('{"a":  [2, 3]}', "call_2")]),
        completion_chunks([{"reasoning": "Hm"}, {"reasoning": "m"}, {"content": "A"}, {"news": "x"}, {"news": "y"}]),
    ],
    ids=["usage beside the last choice", "a call in one chunk", "two calls with one index", "several texts"],
)
def test_a_chat_stream_has_the_same_chunks(chat_stream, twice, sent):
    assert twice(chat_stream, events(*sent)) == [sent, sent]


@pytest.mark.parametrize("chunks_before", [0, 1])
def test_a_stream_raises_the_same_error(chat_stream, twice, chunks_before):
    error = {"message": "No such tool", "code": "tool_use_failed", "failed_generation": "<f>", "status_code": 400}
    before = completion_chunks([{"content": "Go"}])[:chunks_before]
    live, replayed = twice(chat_stream, events(*before, {"error": error}))
    assert live == replayed == (openai.APIError, "No such tool", error)


def test_a_responses_stream_has_the_same_events_and_settings(responses_stream, twice):
    tool = {"type": "function", "name": "login", "parameters": {"properties": {"password": {"type": "string"}}}}
    sent = response_events(["Go", "od"], instructions="Be brief.", tools=[tool], temperature=0.5, created_at=17)
    assert twice(responses_stream, events(*sent)) == [sent, sent]


def test_an_incomplete_tool_call_is_left_out_as_it_was_live(final_message, twice):
    live, replayed = twice(final_message, incomplete_call('{"dir": "/data", "only": "*.t'))
    assert replayed == live
    assert replayed["content"] == []
    assert agentic.load(twice.path).llm_calls[0].output[0]["parts"] == []


def test_an_incomplete_tool_call_of_an_older_file_is_left_out_too(final_message, twice):
    twice(final_message, incomplete_call('{"dir": "/data"'))
    line = json.loads(twice.path.read_text("utf-8"))
    [call] = line["llm_calls"]
    del call["wire"]
    part = {"type": "tool_call", "id": "toolu_1", "name": "delete", "arguments": {"dir": "/data"}}
    call["output"][0]["parts"] = [{**part, "extra": {"incomplete": True}}]
    twice.path.write_text(json.dumps(line) + "\n", "utf-8")
    got = []
    with replay(twice.path, tools="live"):
        agentic_function(lambda: got.append(final_message()), name="agent")()
    assert got[0]["content"] == []


def test_a_recovery_gets_the_same_chunks(chat_stream, scripted, record):
    sent = completion_chunks([{"content": "Go"}, {"content": "od"}], usage=USAGE, created=17)
    scripted.scripts = [events(*sent)]
    got = []

    @agentic_function
    def agent():
        got.append(chat_stream())
        if len(got) == 1:
            raise RuntimeError("the disk is full")

    with agentic.instrument(), agentic.recover(record(agent)):
        agent()
    assert got == [sent, sent]
    assert scripted.requests == 1


def test_empty_fields_beside_a_function_call_are_no_calls(chat, twice):
    function = {"name": "f", "arguments": "{}"}
    call = {"id": "call_1", "type": "function", "function": function, "custom": {"name": "", "input": ""}}
    sent = completion({"content": "", "tool_calls": [call], "function_call": {"name": "", "arguments": ""}})
    assert twice(lambda: chat().to_dict(), body(sent)) == [sent, sent]
    [recorded] = agentic.load(twice.path).llm_calls[0].output
    assert recorded["parts"] == [{"type": "tool_call", "id": "call_1", "name": "f", "arguments": {}}]


def test_a_code_interpreters_image_is_referred_to_and_comes_back(client, twice):
    image = {"type": "image", "url": "data:image/png;base64,iVBORw0KGgoAAAANSUhEUg=="}
    item = {"type": "code_interpreter_call", "id": "ci_1", "code": "plot()", "outputs": [image]}
    sent = response("", output=[item])
    assert twice(lambda: client.responses.create(model="m", input="Hi").to_dict(), body(sent)) == [sent, sent]
    [call] = agentic.load(twice.path).llm_calls
    path = [0, "parts", 0, "value", "outputs", 0, "url"]
    assert {"output": path, "base64_after": "data:image/png;base64,"} in call.wire["slots"]
    assert "iVBOR" not in twice.path.read_text("utf-8")


def test_a_reply_with_the_key_of_a_slot_is_still_replayed(chat_stream, twice):
    _, replayed = twice(chat_stream, events(*completion_chunks([{"content": "Go"}], odd={"$slot": 0})))
    assert [chunk["choices"][0]["delta"].get("content") for chunk in replayed] == ["", "Go", None]


@given(st.lists(st.tuples(st.sampled_from(["content", "reasoning", "other"]), st.text(), st.integers(0, 3))))
def test_any_stream_is_written_as_it_was_read_or_has_no_wire(steps):
    counts = sorted(count for _, _, count in steps)
    deltas = [{name: text, "count": count} for (name, text, _), count in zip(steps, counts, strict=True)]
    sent = completion_chunks(deltas)
    answer = bodies.read(OpenAIChat(), events(*sent).pieces, bytes).answer
    wire = answer.make_wire()
    if wire is None:
        assert "other" in [name for name, _, _ in steps]
    else:
        chunks = write_wire(wire, answer.output).chunks
        assert [json.loads(chunk.removeprefix(b"data: ")) for chunk in chunks] == sent


# Secrets


def has_part_of_secret(logs):
    saved_text = text_in(logs)
    return any(piece in saved_text for piece in in_pieces(CANARY, 4))


@pytest.mark.parametrize(("secret", "sign"), [(CANARY, "mArK"), (73910246, "7391024"), ({"a": ["Köln"]}, "ln")])
def test_a_password_in_streamed_arguments_is_masked(chat_stream, twice, secret, sign):
    arguments = json.dumps({"user": "ann", "password": secret})
    _, replayed = twice(chat_stream, events(*completion_chunks(call_deltas(arguments))))
    pieces = [chunk["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"] for chunk in replayed[:-1]]
    assert len(pieces) == len(in_pieces(arguments))
    assert json.loads("".join(pieces)) == {"user": "ann", "password": "[redacted]"}
    assert sign not in agentic.load(twice.path).llm_calls[0].json_of("wire")


def test_a_password_in_an_incomplete_tool_call_is_masked(final_message, twice, logs):
    twice(final_message, incomplete_call(f'{{"password": "{CANARY}'))
    assert not has_part_of_secret(logs)


def texts_so_far(text):
    """A chat stream in which each chunk also has all the text before it, as Perplexity's does."""
    chunks = completion_chunks([{"content": letter} for letter in text])
    for length, chunk in enumerate(chunks, 1):
        chunk["choices"][0]["message"] = {"content": text[:length]}
    return chunks


def with_logprobs(text):
    pieces = in_pieces(text, 4)
    chunks = completion_chunks([{"content": piece} for piece in pieces])
    for piece, chunk in zip(pieces, chunks, strict=False):
        chunk["choices"][0]["logprobs"] = {"content": [{"token": piece, "logprob": -0.5}]}
    return chunks


@pytest.mark.parametrize(
    "sent",
    [
        completion_chunks([{"content": piece} for piece in in_pieces(CANARY, 4)]),
        completion_chunks([{"content": CANARY[:8]}, {"content": [{"type": "text", "text": CANARY[8:]}]}]),
        texts_so_far(CANARY),
        with_logprobs(CANARY),
        completion_chunks([{"content": [{"type": "musing", "text": piece}]} for piece in in_pieces(CANARY, 4)]),
    ],
    ids=["text", "two forms of text", "texts so far", "logprobs", "unknown blocks"],
)
def test_a_secret_that_came_in_pieces_is_masked_when_it_is_learnt_late(chat_stream, scripted, record, logs, sent):
    scripted.scripts = [events(*sent)]
    login = agentic_function(lambda password: None, name="login")
    path = record(agentic_function(lambda: chat_stream() and login(CANARY)))
    assert "[redacted]" in agentic.load(path).llm_calls[0].json_of("output")
    assert not has_part_of_secret(logs)


def test_the_pieces_of_an_unknown_field_are_joined_and_masked(chat_stream, scripted, record):
    scripted.scripts = [events(*completion_chunks([{"unknown": piece} for piece in in_pieces(f"It is {CANARY} .")]))]
    login = agentic_function(lambda password: None, name="login")
    path = record(agentic_function(lambda: chat_stream() and login(CANARY)))
    [call] = agentic.load(path).llm_calls
    assert call.wire["texts"] == [{"unknown": "It is [redacted] ."}]
    assert "extra" not in call.output[0]


def test_a_text_beside_the_delta_is_replayed_and_refers_to_the_reply(chat_stream, twice):
    sent = completion_chunks([{"content": piece} for piece in in_pieces("It is a fine day")])
    for chunk in sent[:-1]:
        chunk["choices"][0]["text"] = chunk["choices"][0]["delta"]["content"]
    assert twice(chat_stream, events(*sent)) == [sent, sent]
    wire = agentic.load(twice.path).llm_calls[0].wire
    assert wire["texts"] == []
    assert len(wire["events"]) == 2


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ([115, 107, 45, 112], [0, 0, 0, 112]),
        ([[115, 107], [45, 112]], [[0, 0], [0, 112]]),
        ([-0.5, -0.1, -0.7], [0, 0, -0.7]),
        ([3, 3, 8, 20], [3, 3, 8, 20]),
        ([9.5, 4, 1], [9.5, 4, 1]),
    ],
)
def test_numbers_that_may_be_tokens_are_left_out(chat_stream, twice, sent, kept):
    deltas = [{"content": "a", "token_id": number} for number in sent]
    _, replayed = twice(chat_stream, events(*completion_chunks(deltas)))
    assert [chunk["choices"][0]["delta"]["token_id"] for chunk in replayed[:-1]] == kept
    assert "115" not in agentic.load(twice.path).llm_calls[0].json_of("output")


def test_thinking_blocks_in_pieces_are_only_in_the_wire(chat_stream, twice):
    blocks = [[{"type": "thinking", "thinking": piece}] for piece in in_pieces("Let me see")]
    deltas = [{"reasoning": b[0]["thinking"], "provider_specific_fields": {"thinking_blocks": b}} for b in blocks]
    sent = completion_chunks(deltas)
    assert twice(chat_stream, events(*sent)) == [sent, sent]
    [recorded] = agentic.load(twice.path).llm_calls[0].output
    assert recorded["extra"] == {"provider_specific_fields": {"thinking_blocks": None}}


@pytest.mark.parametrize("is_in_delta", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        ["none", f"sk-proj-{CANARY}{CANARY}", "none"],
        [{"credentials": {"a": "none"}}, {"credentials": {"a": CANARY}}],
        ["start", f"password={CANARY}", "end"],
    ],
    ids=["shape", "name of its object", "assignment"],
)
def test_joining_hides_no_secret_that_came_whole(chat_stream, scripted, record, logs, values, is_in_delta):
    chunks = completion_chunks([{"content": "la"} for _ in values])
    for value, chunk in zip(values, chunks, strict=False):
        holder = chunk["choices"][0]["delta"] if is_in_delta else chunk
        holder["unknown"] = value
    scripted.scripts = [events(*chunks)]
    record(agentic_function(lambda: len(chat_stream())))
    assert not has_part_of_secret(logs)


def with_secret_at_unknown_places(secret, chance):
    """A chat stream with a secret in pieces of 4 to 8 characters, at up to three places that no format defines."""
    pieces = []
    rest = secret
    while rest:
        size = chance.randint(4, 8)
        pieces.append(rest[:size])
        rest = rest[size:]
    content = chance.choice([pieces, ["la"] * len(pieces)])
    chunks = completion_chunks([{"content": text, "tool_calls": [{"index": 0}]} for text in content])
    for number in range(chance.randint(1, 3)):
        depth = chance.randrange(4)
        names = chance.choices(["x", "text", "id", "name", "message", "result", "data", "parts", None], k=depth)
        level = chance.randrange(4)
        for piece, chunk in zip(pieces, chunks, strict=False):
            value = piece
            for name in names:
                value = {name: value} if name else [value]
            [choice] = chunk["choices"]
            holders = [chunk, choice, choice["delta"], choice["delta"]["tool_calls"][0]]
            holders[level][f"unknown_{number}"] = value
    return chunks, pieces


@pytest.mark.parametrize("seed", range(4))
def test_a_secret_in_pieces_at_any_place_is_in_no_saved_file(chat_stream, scripted, record, logs, seed):
    chance = random.Random(seed)
    login = agentic_function(lambda password: None, name="login")
    agent = agentic_function(lambda: chat_stream() and login(secret), name="agent")
    wires = 0
    for _ in range(25):
        secret = "".join(chance.choices(string.ascii_uppercase, k=32))
        chunks, pieces = with_secret_at_unknown_places(secret, chance)
        scripted.scripts = [events(*chunks)] * (scripted.requests + 1)
        wires += bool(agentic.load(record(agent)).llm_calls[0].wire)
        saved_text = text_in(logs)
        assert [piece for piece in pieces if len(piece) >= 4 and piece in saved_text] == [], chunks[0]
    assert wires >= 20


def test_only_the_file_has_the_wire(chat, twice, collector):
    agentic.configure(endpoint=collector.url)
    twice(chat, body(completion({"content": "Hello"}, system_fingerprint="fp_Tromso")))
    assert agentic.flush()
    assert "fp_Tromso" in twice.path.read_text("utf-8")
    assert "fp_Tromso" not in str([span.raw for span in collector.spans])
    assert "fp_Tromso" not in in_process("report", twice.path, "--output", "-").output
    assert "No matches" in in_process("grep", "Tromso", code=1).output


# Size


def test_the_wire_of_a_long_stream_is_smaller_than_its_text(responses_stream, twice):
    pieces = [f" word{number % 99}" for number in range(2000)]
    sent = response_events(pieces)
    padded = [{**event, "obfuscation": f"pad{number}"} for number, event in enumerate(sent)]
    _, replayed = twice(responses_stream, events(*padded))
    assert replayed == [{**event, "obfuscation": ""} for event in sent]
    assert len(agentic.load(twice.path).llm_calls[0].json_of("wire")) < len("".join(pieces)) / 2


def test_the_settings_that_each_response_repeats_are_saved_once(client, scripted, record):
    instructions = "Answer in one line. " * 500
    tools = [{"type": "function", "name": f"tool_{number}", "description": "Finds it. " * 20} for number in range(40)]
    echoed = [{**tool, "strict": True} for tool in tools]
    scripted.scripts = [body(response("Hello", instructions=instructions, tools=echoed)) for _ in range(20)]

    @agentic_function
    def agent():
        for _ in range(20):
            client.responses.create(model="m", input="Hi", instructions=instructions, tools=tools)

    path = record(agent)
    assert agentic.load(path).llm_calls[-1].wire["echo"] == {"instructions": instructions, "tools": echoed}
    saved_text = path.read_text("utf-8")
    assert saved_text.count(instructions) <= 2  # the request's, and the reply's
    assert saved_text.count('"tool_39"') <= 2
