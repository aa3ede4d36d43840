"""Embeddings, compaction, and background responses that are fetched later."""

import base64
import json
import struct

import httpx
import pytest
from google import genai
from recovery.conftest import killed  # noqa: F401

import agentic
from agentic import Runtime, agentic_function
from agentic.testing import replay
from support import saved, text_in
from support.effects import kill
from support.instrumented import recorded
from support.scripted import Script, completion

VECTORS = [[0.1234567890123, -1e-9, 0], [0.5, 0.25, 1.0]]
USAGE = {"input_tokens": 40, "output_tokens": 2, "total_tokens": 42}


def reply(body):
    return Script([json.dumps(body).encode()])


def embeddings(vectors):
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    usage = {"prompt_tokens": 15, "total_tokens": 15}
    return {"object": "list", "data": data, "model": "text-embedding-3-small", "usage": usage}


def as_base64(vector):
    return base64.b64encode(struct.pack("<3f", *vector)).decode()


def response(status, **fields):
    block = {"type": "output_text", "text": "Done", "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [block]}
    if status == "completed":
        fields |= {"output": [message], "usage": USAGE}
    return reply({"id": "resp_1", "object": "response", "model": "gpt-4o", "status": status, "output": [], **fields})


def live_and_replayed(logs, work):
    """Return what `work` gives when it is recorded and when it is replayed, and the recorded model calls."""
    results = []
    calls = recorded(logs, lambda: results.append(work()))
    with replay(saved(logs)[0]):
        agentic_function(lambda: results.append(work()), name="work")()
    return *results, calls


@pytest.mark.parametrize("vectors", [VECTORS, list(map(as_base64, VECTORS)), [[1, -128, 7]] * 2000])
def test_embeddings_are_counted_and_replayed_exactly(vectors, client, scripted, logs):
    scripted.scripts.append(reply(embeddings(vectors)))
    live, replayed, (call,) = live_and_replayed(
        logs, lambda: client.embeddings.create(model="text-embedding-3-small", input=["a cat", "a dog"])
    )
    assert replayed == live
    assert (call.api, call.usage.input_tokens, scripted.requests) == ("openai.embeddings", 15, 1)
    assert [message["parts"][0]["content"] for message in call.messages] == ["a cat", "a dog"]
    assert saved(logs)[0].stat().st_size < 5000


def test_a_recovery_gives_embeddings_back_without_asking_again(client, scripted, killed):  # noqa: F811
    scripted.scripts += [reply(embeddings(VECTORS)), reply(embeddings([[1.0, 2.0]]))]

    @agentic_function
    def index():
        before = client.embeddings.create(model="small", input=["a cat", "a dog"])
        kill()
        after = client.embeddings.create(model="small", input="a bird")
        return [item.embedding for item in before.data + after.data]

    with agentic.recover(killed(index)):
        assert index() == [*VECTORS, [1.0, 2.0]]
    assert scripted.requests == 2


def test_geminis_embeddings_are_replayed(client, scripted, logs):
    scripted.scripts.append(reply({"embeddings": [{"values": vector} for vector in VECTORS]}))
    gemini = genai.Client(api_key="key", http_options={"base_url": scripted.url})
    live, replayed, (call,) = live_and_replayed(
        logs, lambda: gemini.models.embed_content(model="gemini-embedding-001", contents=["a cat", "a dog"]).embeddings
    )
    assert [embedding.values for embedding in replayed] == VECTORS
    assert replayed == live
    assert (call.model, len(call.messages)) == ("gemini-embedding-001", 2)


@pytest.mark.parametrize(
    ("path", "request_body", "body"),
    [
        (
            "/model/amazon.titan-embed-text-v2%3A0/invoke",
            {"inputText": "a cat"},
            {"embedding": VECTORS[0], "inputTextTokenCount": 3, "embeddingsByType": {"float": VECTORS[0]}},
        ),
        (
            "/v1/publishers/google/models/text-embedding-005:predict",
            {"instances": [{"content": "a cat"}]},
            {"predictions": [{"embeddings": {"values": VECTORS[0], "statistics": {"token_count": 3}}}]},
        ),
    ],
)
def test_the_embeddings_of_bedrock_and_vertex_are_counted_and_replayed(
    path, request_body, body, client, scripted, logs
):
    scripted.scripts.append(reply(body))
    _, replayed, (call,) = live_and_replayed(logs, lambda: httpx.post(scripted.url + path, json=request_body).json())
    assert replayed == body
    assert (call.usage.input_tokens, call.messages[0]["parts"][0]["content"]) == (3, "a cat")


def test_an_embedding_has_a_span_of_its_kind_and_leaves_the_nodes_reply_alone(ask, client, scripted, collector):
    agentic.configure(endpoint=collector.url)
    scripted.scripts += [completion(), reply(embeddings(VECTORS))]

    @agentic_function(name="work")
    def work():
        ask()
        client.embeddings.create(model="small", input="a")

    work()
    assert agentic.flush()
    assert work.context.raw_reply == "Hello"
    assert sorted(span.name for span in collector.spans) == ["chat m", "embeddings small", "work"]


def test_an_embedding_inside_a_runtime_is_not_taken_for_its_answer(client, scripted, logs):
    scripted.scripts.append(reply(embeddings(VECTORS)))
    runtime = Runtime(lambda blocks, **_: client.embeddings.create(model="small", input="a") and "From the cache")
    calls = recorded(logs, lambda: runtime.exec("Hi"))
    assert [(call.api, call.reply) for call in calls] == [("", "From the cache"), ("openai.embeddings", None)]


def test_token_ids_are_recorded_as_a_hash(client, scripted, logs):
    scripted.scripts.append(reply(embeddings(VECTORS)))
    (call,) = recorded(logs, lambda: client.embeddings.create(model="small", input=[[9999991, 9999992]]))
    assert call.messages[0]["parts"][0]["value"]["length"] == 2
    assert "9999991" not in text_in(logs)


def test_an_embedding_outside_a_run_makes_no_run(client, scripted, logs):
    scripted.scripts.append(reply(embeddings(VECTORS)))
    client.embeddings.create(model="small", input="a")
    assert agentic.flush()
    assert saved(logs) == []


def test_a_compaction_is_counted_and_replayed(client, scripted, logs):
    question = {"type": "message", "id": "msg_0", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}
    output = [question, {"type": "compaction", "id": "cmp_1", "encrypted_content": "summary"}]
    scripted.scripts.append(reply({"id": "resp_2", "object": "response.compaction", "output": output, "usage": USAGE}))
    live, replayed, (call,) = live_and_replayed(logs, lambda: client.responses.compact(model="gpt-4o", input="Hi"))
    assert replayed.output == live.output
    assert (call.api, call.reply, call.usage.total_tokens) == ("openai.responses.compact", "", 42)


def test_a_background_response_is_counted_once_however_often_it_is_fetched(client, scripted, logs):
    agentic.configure(prices={"gpt-4o": {"input": 2.5, "output": 10}})
    statuses = ["queued", "in_progress", "completed", "completed"]
    scripted.scripts += [response(status, background=True) for status in statuses]

    def work():
        started = client.responses.create(model="gpt-4o", input="Hi", background=True)
        fetched = [client.responses.retrieve(started.id) for _ in range(3)]
        return [(each.status, each.output_text) for each in [started, *fetched]]

    live, replayed, calls = live_and_replayed(logs, work)
    assert replayed == live == [("queued", ""), ("in_progress", ""), ("completed", "Done"), ("completed", "Done")]
    assert [call.usage and call.usage.total_tokens for call in calls] == [None, None, 42, 0]
    assert agentic.load(saved(logs)[0]).usage.cost == calls[2].usage.cost > 0
    assert scripted.requests == 4


def test_fetching_a_response_that_was_not_in_the_background_counts_nothing(client, scripted, logs):
    scripted.scripts += [response("completed"), response("completed")]
    calls = recorded(logs, lambda: client.responses.retrieve(client.responses.create(model="gpt-4o", input="Hi").id))
    assert [call.usage.total_tokens for call in calls] == [42, 0]
