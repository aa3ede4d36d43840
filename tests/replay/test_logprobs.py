"""A rerun gives the log probabilities that the server sent, and the record has none that spell a secret."""

import json

import httpx
import pytest

import agentic
from agentic import agentic_function, recover
from agentic.testing import ReplayError, fork, replay
from support.models import completion, completion_chunks
from support.replies import body, events, in_pieces, response_events

QUESTION = [{"role": "user", "content": "Hi"}]
CANARY = "Zq7mArKeR9xPlAnTeD4u"
login = agentic_function(lambda password: None, name="login")


def entry(token, number=0):
    data = token if isinstance(token, bytes) else token.encode()
    chosen = {"token": data.decode(errors="backslashreplace"), "logprob": -number / 7, "bytes": list(data)}
    return {**chosen, "top_logprobs": [chosen, {"token": "unlikely", "logprob": -9.5, "bytes": None}]}


def entries(tokens):
    return [entry(token, number) for number, token in enumerate(tokens)]


def chat_body(text, tokens=None):
    sent = completion({"content": text})
    sent["choices"][0]["logprobs"] = {"content": entries(tokens or in_pieces(text)), "refusal": None}
    return body(sent)


def chat_stream(*texts):
    """A stream with a choice for each text, whose pieces take turns."""
    streams = []
    for index, text in enumerate(texts):
        pieces = in_pieces(text)
        chunks = completion_chunks([{"content": piece} for piece in pieces])
        for chunk, each in zip(chunks, entries(pieces), strict=False):
            chunk["choices"][0]["logprobs"] = {"content": [each]}
        for chunk in chunks:
            chunk["choices"][0]["index"] = index
        streams.append(chunks)
    return events(*(chunk for turn in zip(*streams, strict=True) for chunk in turn))


def responses_stream(text):
    pieces = in_pieces(text)
    _, *deltas, done, completed = sent = response_events(pieces)
    for delta, each in zip(deltas, entries(pieces), strict=True):
        delta["logprobs"] = [each]
    done["logprobs"] = completed["response"]["output"][0]["content"][0]["logprobs"] = entries(pieces)
    return events(*sent)


def gemini_body(text):
    chosen = [{"token": piece, "tokenId": 7, "logProbability": -0.25} for piece in in_pieces(text)]
    result = {"topCandidates": [{"candidates": [each]} for each in chosen], "chosenCandidates": chosen}
    content = {"role": "model", "parts": [{"text": text}]}
    return body({"candidates": [{"content": content, "finishReason": "STOP", "logprobsResult": result}]})


CHAT = ("/chat/completions", {"model": "m", "messages": QUESTION, "logprobs": True})
CHAT_STREAM = (CHAT[0], {**CHAT[1], "stream": True})
RESPONSES = ("/responses", {"model": "m", "input": "Hi", "stream": True, "include": ["message.output_text.logprobs"]})
GEMINI = (
    "/v1beta/models/m:generateContent",
    {"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": {"responseLogprobs": True}},
)
FORMS = pytest.mark.parametrize(
    ("asked", "script_of"),
    [
        (CHAT, chat_body),
        (CHAT_STREAM, chat_stream),
        (CHAT_STREAM, lambda text: chat_stream(text, text.replace("It", "So"))),
        (RESPONSES, responses_stream),
        (GEMINI, gemini_body),
    ],
    ids=["chat", "stream", "two choices", "responses", "gemini"],
)
GOT = []


@pytest.fixture
def agent_of(scripted):
    """Makes an agent that notes the events of its reply in `GOT`, and then does something else."""
    GOT.clear()

    def make(asked, then=lambda: None):
        def agent():
            text = httpx.post(scripted.url.removesuffix("/v1") + asked[0], json=asked[1]).text
            lines = [line.removeprefix("data: ") for line in text.splitlines()]
            GOT.append([json.loads(line) for line in lines if line.startswith("{")])
            then()

        return agentic_function(lambda: agent(), name="agent")

    return make


@FORMS
@pytest.mark.parametrize("rerun", [replay, recover, fork])
def test_a_rerun_gives_the_log_probabilities_that_were_sent(scripted, record, agent_of, asked, script_of, rerun):
    scripted.scripts = [script_of("It is positive, token for token.")]
    agent = agent_of(asked, then=lambda: login(CANARY))  # a secret elsewhere takes nothing away
    with rerun(record(agent)):
        agent()
    live, again = GOT
    assert '"token": "It "' in json.dumps(live)
    assert again == live
    assert scripted.requests == 1


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("yes", ["yes", "<|im_end|>"]),
        ("a ☃ b", [b"a \xe2", b"\x98\x83", " b"]),
        ("Hi there", ["Hi", "Ġthere", "Ġ", "STOP"]),
    ],
)
def test_special_tokens_and_parts_of_characters_are_kept(scripted, record, agent_of, text, tokens):
    scripted.scripts = [chat_body(text, tokens)]
    with replay(record(agent_of(CHAT))):
        agent_of(CHAT)()
    assert GOT[1][0]["choices"][0]["logprobs"]["content"] == entries(tokens)


@FORMS
@pytest.mark.parametrize("is_known_before", [True, False])
def test_those_of_a_masked_reply_are_not_saved(scripted, record, agent_of, logs, asked, script_of, is_known_before):
    scripted.scripts = [script_of(f"It {CANARY}")]
    ask = agent_of(asked, then=lambda: login(CANARY))
    agent = agentic_function(lambda: (is_known_before and login(CANARY), ask()), name="main")
    path = record(agent)
    assert '"token"' not in "".join(file.read_text() for file in logs.glob("*.*"))
    with replay(path):
        agent()
    assert "[redacted]" in agentic.load(path).children[-1].llm_calls[0].reply
    assert '"token"' not in json.dumps(GOT[1])


def test_a_piece_with_an_infinite_number_is_not_lost(scripted, record, agent_of):
    script = chat_stream("Do not pay")
    script.pieces[0] = script.pieces[0].replace(b"-9.5", b"-Infinity", 1)
    scripted.scripts = [script]
    with replay(record(agent_of(CHAT_STREAM))):
        agent_of(CHAT_STREAM)()
    assert "".join(event["choices"][0]["delta"].get("content", "") for event in GOT[1]) == "Do not pay"


@pytest.mark.parametrize("spelled", [f"{CANARY} no", f"<{CANARY}>no", "correct horse battery no"])
def test_those_that_spell_another_text_stop_a_replay_and_are_asked_for_in_a_recovery(
    scripted, record, agent_of, spelled
):
    scripted.scripts = [chat_body("no", in_pieces(spelled)) for _ in range(2)]
    path = record(agent_of(CHAT))
    assert '"token"' not in path.read_text()
    with pytest.raises(ReplayError, match="log probabilities weren't saved"), replay(path):
        agent_of(CHAT)()
    with recover(path):
        agent_of(CHAT)()
    assert GOT[1] == GOT[0]
    assert scripted.requests == 2
