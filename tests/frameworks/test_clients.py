"""One tool loop is recorded, replayed and recovered on each client, against a loopback server."""

import json
from contextlib import closing

import pytest
from frameworks.loops import CLAUDE, NOVA, TURNS, bedrock
from recovery.conftest import killed, record  # noqa: F401

import agentic
from agentic import agentic_function
from agentic.testing import replay
from support.effects import kill
from support.loop_model import ANSWER, ARGUMENTS, FRAMES, RESULT, LoopModel, frame
from support.scripted import Script

pytestmark = [pytest.mark.frameworks, pytest.mark.usefixtures("offline_clients")]

WAYS = [(name, is_stream) for name in TURNS for is_stream in (False, True) if (name, is_stream) != ("mistralai", True)]
each_way = pytest.mark.parametrize(("client", "is_stream"), WAYS)
HI = [{"role": "user", "content": [{"text": "Hi"}]}]
refunds = []


@pytest.fixture
def model():
    refunds.clear()
    with closing(LoopModel()) as server:
        yield server


@agentic_function(kind="tool")
def refund(order):
    refunds.append(order)
    return RESULT


@agentic_function
def agent(client, is_stream, url):
    turn, _ = TURNS[client]
    _, arguments = turn(url, None, is_stream)
    result = refund(**arguments)
    kill()
    text, _ = turn(url, result, is_stream)
    return text


@each_way
def test_a_tool_loop_is_recorded_once_and_replayed(client, is_stream, model, record):  # noqa: F811
    path = record(agent, client, is_stream, model.url)
    run = agentic.load(path)
    first, second = run.llm_calls
    assert (first.api, first.status, first.finish_reason) == (TURNS[client][1], "success", "tool_call")
    assert [part["arguments"] for part in first.output[0]["parts"] if part["type"] == "tool_call"] == [ARGUMENTS]
    assert [tool["name"] for tool in first.tools] == ["refund"]
    assert [message["role"] for message in second.messages] == ["user", "assistant", "tool"]
    assert (second.reply, second.finish_reason) == (ANSWER, "stop")
    assert [(call.usage.input_tokens, call.usage.output_tokens) for call in run.llm_calls] == [(20, 5)] * 2

    with replay(path):
        assert agent(client, is_stream, model.url) == ANSWER
    assert (model.requests, refunds) == (2, [7])


@each_way
def test_a_tool_loop_is_recovered_with_no_second_refund(client, is_stream, model, killed):  # noqa: F811
    path = killed(agent, client, is_stream, model.url)
    with agentic.instrument(), agentic.recover(path):
        assert agent(client, is_stream, model.url) == ANSWER
    assert (model.requests, refunds) == (2, [7])


@pytest.mark.parametrize("method", ["converse", "converse_stream"])
def test_an_error_of_bedrocks_is_replayed_with_its_class(method, scripted, record):  # noqa: F811
    headers = {"Content-Type": "application/json", "x-amzn-ErrorType": "ValidationException:http://internal/"}
    scripted.scripts.append(Script([b'{"message": "Too long"}'], status=400, headers=headers))

    @agentic_function
    def ask():
        client = bedrock(scripted.url)
        with pytest.raises(client.exceptions.ValidationException, match="Too long"):
            getattr(client, method)(modelId=NOVA, messages=HI)

    path = record(ask)
    assert [(call.status, call.http_status) for call in agentic.load(path).llm_calls] == [("error", 400)]
    with replay(path):
        ask()
    assert scripted.requests == 1


@pytest.mark.parametrize("is_converse", [True, False])
def test_an_error_inside_a_stream_of_bedrocks_is_replayed(is_converse, scripted, record):  # noqa: F811
    from botocore.exceptions import EventStreamError

    error = frame("throttlingException", {"message": "Slow down"}, "exception")
    scripted.scripts.append(Script([error], headers={"Content-Type": FRAMES}))

    @agentic_function
    def ask():
        client = bedrock(scripted.url)
        if is_converse:
            events = client.converse_stream(modelId=NOVA, messages=HI)["stream"]
        else:
            events = client.invoke_model_with_response_stream(modelId=CLAUDE, body='{"messages": []}')["body"]
        with pytest.raises(EventStreamError, match=r"throttlingException.*Slow down"):
            list(events)

    path = record(ask)
    assert [call.error for call in agentic.load(path).llm_calls] == ["throttlingException: Slow down"]
    with replay(path):
        ask()
    assert scripted.requests == 1


def test_reasoning_citations_and_cached_tokens_come_back_through_boto3(scripted, record):  # noqa: F811
    citation = {"title": "Terms", "location": {"documentPage": {"documentIndex": 0, "start": 1, "end": 2}}}
    deltas = [
        (0, {"reasoningContent": {"text": "Let me see."}}),
        (0, {"reasoningContent": {"signature": "c2lnbmVk"}}),
        (1, {"reasoningContent": {"redactedContent": "aGlkZGVu"}}),
        (2, {"text": "Thirty days."}),
        (2, {"citation": citation}),
    ]
    usage = {"inputTokens": 3, "outputTokens": 5, "totalTokens": 108}
    usage |= {"cacheReadInputTokens": 90, "cacheWriteInputTokens": 10}
    frames = [frame("messageStart", {"role": "assistant"})]
    for number in range(3):
        position = {"contentBlockIndex": number}
        frames += [frame("contentBlockDelta", {**position, "delta": delta}) for at, delta in deltas if at == number]
        frames.append(frame("contentBlockStop", position))
    frames.append(frame("messageStop", {"stopReason": "stop_sequence"}))
    frames.append(frame("metadata", {"usage": usage, "metrics": {"latencyMs": 9}}))
    scripted.scripts.append(Script(frames, headers={"Content-Type": FRAMES}))
    got = []
    ask = agentic_function(
        lambda: got.append(list(bedrock(scripted.url).converse_stream(modelId=NOVA, messages=HI)["stream"])), name="ask"
    )

    path = record(ask)
    with replay(path):
        ask()
    (call,) = agentic.load(path).llm_calls
    assert (call.model, call.reply) == (NOVA, "Thirty days.")
    assert (call.usage.input_tokens, call.usage.cache_read_tokens, call.usage.cache_write_tokens) == (103, 90, 10)
    assert got[1] == got[0]


def test_another_models_own_format_through_invoke_model_is_not_misread(scripted, record):  # noqa: F811
    body = json.dumps({"schemaVersion": "messages-v1", "messages": HI})
    ask = agentic_function(lambda: bedrock(scripted.url).invoke_model(modelId=NOVA, body=body)["body"].read())
    assert agentic.load(record(ask)).llm_calls == []


@pytest.mark.parametrize("client", ["httpx", "requests", "aiohttp", "boto3 converse"])
def test_a_reply_from_a_cassette_of_vcrpy_is_recorded(client, model, tmp_path):
    import vcr

    turn, _ = TURNS[client]
    ask = agentic_function(lambda: turn(model.url, RESULT, False)[0], name="ask")
    for _ in ("from the server", "from the cassette"):
        with agentic.instrument(), vcr.use_cassette(str(tmp_path / "cassette.yaml")):
            assert ask() == ANSWER
        assert [call.reply for call in ask.context.llm_calls] == [ANSWER]
    assert model.requests == 1
