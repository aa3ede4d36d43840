"""Replay of the calls that an agent makes on a provider's SDK."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anthropic
import httpx
import openai
import pytest
from google import genai

import agentic
from agentic import agentic_function
from agentic.testing import ReplayError, capture, replay
from support.models import ModelServer, Verbatim, message, message_events
from support.replies import events
from support.scripted import END, Script, completion, stream

TOOL = {"type": "function", "function": {"name": "f", "parameters": {}}}


def ask(client, question="Hi", **options):
    request = {"model": "m", "messages": [{"role": "user", "content": question}], **options}
    return client.chat.completions.create(**request)


def test_a_reply_comes_back_with_its_ids_and_counts_and_no_request_goes_out(client, scripted, record):
    agent = agentic_function(lambda: ask(client))
    path = record(agent)
    with replay(path):
        reply = agent()
    assert (reply.id, reply.choices[0].message.content, reply.usage.total_tokens) == ("chat-1", "Hello", 107)
    assert scripted.requests == 1


def test_a_request_outside_any_decorated_call_replays_its_own_run(client, scripted, record):
    path = record(ask, client)
    with replay(path):
        assert ask(client).choices[0].message.content == "Hello"
    assert scripted.requests == 1


def test_a_stream_comes_in_its_recorded_pieces(client, scripted, record):
    scripted.scripts = [stream("Go", "od ", "day", END)]
    agent = agentic_function(lambda: [c.choices[0].delta.content for c in ask(client, stream=True) if c.choices])
    with replay(record(agent)):
        assert list(filter(None, agent())) == ["Go", "od ", "day"]


def test_a_stream_that_broke_off_breaks_off_again(client, scripted, record):
    scripted.scripts, pieces = [stream("Go", None)], []
    agent = agentic_function(lambda: [pieces.append(c.choices[0].delta.content) for c in ask(client, stream=True)])
    path = record(agent)
    with replay(path), pytest.raises(type(record.error)):
        agent()
    assert list(filter(None, pieces)) == ["Go", "Go"]


def test_an_sdk_may_read_the_request_of_a_replayed_connection_error(scripted, record):
    start, *_ = message_events(message([]))
    scripted.scripts = [Script([*events(start).pieces, None], headers={"Content-Type": "text/event-stream"})]

    @agentic_function
    def agent():
        with _anthropic(scripted.url) as client:
            list(client.messages.create(model="m", max_tokens=9, messages=MESSAGES, stream=True))

    with replay(record(agent)), pytest.raises(anthropic.APIConnectionError):
        agent()
    assert type(record.error) is anthropic.APIConnectionError


def test_an_abandoned_stream_has_no_more_than_was_read(client, scripted, record):
    scripted.scripts = [stream("Go", hold := threading.Event(), "od", END)]

    @agentic_function
    def agent(read=next):
        with ask(client, stream=True) as chunks:
            return read(filter(None, (chunk.choices[0].delta.content for chunk in chunks))) and None

    path = record(agent)
    hold.set()
    with replay(path):
        agent()
    with pytest.raises(ReplayError, match="abandoned here"), replay(path):
        agent(list)


def test_attempts_that_failed_fail_again(client, scripted, record):
    scripted.scripts = [Script([b"{}"], 429), completion(), Script([b'{"error": {"code": "too_long"}}'], 400)]
    agent = agentic_function(lambda: (ask(client), ask(client, "More")))
    path = record(agent)
    with capture() as got, replay(path), pytest.raises(openai.BadRequestError) as caught:
        agent()
    assert caught.value.code == "too_long"
    assert [call.http_status for call in got.runs[0].llm_calls] == [429, None, 400]
    assert scripted.requests == 3


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"question": "Bye"}, "+user: Bye"),
        ({"model": "n"}, "+model: n"),
        ({"temperature": 1}, '+settings: {"temperature": 1}'),
        ({"tools": [TOOL]}, "+tools: "),
    ],
)
def test_a_changed_request_is_an_error_with_a_diff_and_is_not_retried(client, record, change, shown):
    agent = agentic_function(lambda options: ask(client, **options))
    path = record(agent, {})
    with pytest.raises(ReplayError) as caught, capture() as got, replay(path):
        agent(change)
    assert type(caught.value) is ReplayError
    assert shown in str(caught.value)
    assert len(got.runs[0].llm_calls) == 1


def test_a_changed_interaction_is_an_error_that_geminis_sdk_lets_through(record):
    server, seen = ModelServer(), []
    server.turns = [Verbatim({"id": "i", "model": "m", "status": "completed", "steps": []})]

    @agentic_function
    def agent(question):
        try:
            client.interactions.create(model="m", input=question)
        except Exception as error:
            seen.append(type(error))

    with closing(server), _google(server.url) as client:
        path = record(agent, "Hi")
        with pytest.raises(ReplayError, match="Bye"), replay(path):
            agent("Bye")
    assert (seen, len(server.requests)) == ([ReplayError], 1)


def _anthropic(url):
    return anthropic.Anthropic(base_url=url, api_key="key")


def _google(url):
    return genai.Client(api_key="key", http_options={"base_url": url})


async def _google_on_aiohttp(url):
    async with _google(url).aio as client:
        await client.models.embed_content(model="m", contents="a")


MESSAGES = [{"role": "user", "content": "Hi"}]
REQUESTS = {
    "embeddings": lambda url: openai.OpenAI(base_url=url, api_key="key").embeddings.create(model="m", input="a"),
    "a GET": lambda url: openai.OpenAI(base_url=url, api_key="key").models.list(),
    "token counts": lambda url: _anthropic(url).messages.count_tokens(model="m", messages=MESSAGES),
    "gemini": lambda url: (client := _google(url)).models.embed_content(model="m", contents="a") and client,
    "aiohttp": lambda url: asyncio.run(_google_on_aiohttp(url)),
}


@pytest.mark.parametrize("send", REQUESTS.values(), ids=REQUESTS)
def test_a_request_that_is_not_recorded_names_the_way_out(send, scripted, record):
    agent = agentic_function(lambda action: action(scripted.url))
    with pytest.raises(ReplayError), replay(record(agent, str)):  # noqa: SIM117
        with pytest.raises(ReplayError, match='kind="tool"'):
            agent(send)
    assert scripted.requests == 0


def test_made_a_tool_such_a_request_is_not_sent(client, scripted, record):
    scripted.scripts = [Script([b'{"data": [{"embedding": [0.5]}]}'])]
    embed = agentic_function(
        lambda text: client.embeddings.create(model="m", input=text).data[0].embedding, kind="tool"
    )
    agent = agentic_function(lambda: embed("a"))
    with replay(record(agent), tools="recorded"):
        assert agent() == [0.5]
    assert scripted.requests == 1


def test_another_services_requests_go_out_though_its_sdk_has_the_same_headers(scripted, record):
    agent = agentic_function(lambda: httpx.post(f"{scripted.url}/cards", json={}, headers={"x-stainless-lang": "py"}))
    with replay(record(agent)):
        agent()
    assert scripted.requests == 2


def test_a_run_saved_without_instrument_says_so(client, logs):
    agent = agentic_function(lambda: ask(client))
    agent()
    with pytest.raises(ReplayError, match=r"Record it with agentic.instrument"), replay(next(logs.glob("*.jsonl"))):
        agent()


def test_a_thread_in_no_block_uses_the_only_one_and_refuses_to_choose_among_several(client, scripted, record):
    agentic.configure(propagate_threads=False)
    agent = agentic_function(lambda: ask(client).id)
    path = record(agent)
    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(1) as other, replay(path):
        assert pool.submit(agent).result() == "chat-1"
        second = replay(path)
        other.submit(second.__enter__).result()
        with pytest.raises(ReplayError, match="several replay"):
            pool.submit(agent).result()
        assert isinstance(other.submit(second.__exit__, None, None, None).exception(), ReplayError)
    assert scripted.requests == 1


def test_what_is_ignored_may_change_in_a_request(client, record):
    agent = agentic_function(lambda day, id: ask(client, f'Today is {day}. {{"ticket_id": "{id}", "n": 1}}').id)
    path = record(agent, "2026-12-25", "a1")
    with replay(path, ignore=["ticket_id", r"\d{4}-\d\d-\d\d"]):
        assert agent("2027-01-02", "b2") == "chat-1"
    with pytest.raises(ReplayError), replay(path, ignore=["ticket_id"]):
        agent("2027-01-02", "b2")
