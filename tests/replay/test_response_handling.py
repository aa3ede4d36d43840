"""A replayed response has the headers that steer a program, and goes through the client's own handling."""

import asyncio
import threading
from contextlib import closing

import aiohttp
import httpx
import openai
import pytest
import requests
from recovery.conftest import killed, record  # noqa: F401

import agentic
from agentic import agentic_function
from agentic.testing import replay
from support.effects import kill
from support.scripted import Script, ScriptedServer

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
HEADERS = {"Retry-After": "7", "x-ratelimit-remaining-tokens": "0", "Set-Cookie": "session=private"}


@pytest.fixture
def server():
    with closing(ScriptedServer()) as scripted:
        yield scripted


def busy(headers):
    return Script([b'{"error": "busy"}'], status=429, headers=headers)


def by_httpx(url):
    hooks = {"response": [httpx.Response.raise_for_status]}
    with httpx.Client(event_hooks=hooks) as client, pytest.raises(httpx.HTTPStatusError) as caught:
        client.post(url, json=CHAT)
    return caught.value.response.status_code, caught.value.response.headers


def by_async_httpx(url):
    async def check(response):
        response.raise_for_status()

    async def post():
        async with httpx.AsyncClient(event_hooks={"response": [check]}) as client:
            await client.post(url, json=CHAT)

    with pytest.raises(httpx.HTTPStatusError) as caught:
        asyncio.run(post())
    return caught.value.response.status_code, caught.value.response.headers


def by_requests(url):
    with pytest.raises(requests.HTTPError) as caught:
        requests.post(url, json=CHAT, hooks={"response": lambda response, **_: response.raise_for_status()})
    assert caught.value.response.json() == {"error": "busy"}
    return caught.value.response.status_code, caught.value.response.headers


def by_aiohttp(url):
    async def post():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await session.post(url, json=CHAT)

    with pytest.raises(aiohttp.ClientResponseError) as caught:
        asyncio.run(post())
    return caught.value.status, caught.value.headers


CLIENTS = {client.__name__: client for client in (by_httpx, by_async_httpx, by_requests, by_aiohttp)}


@agentic_function
def ask(client, url):
    status, headers = CLIENTS[client](f"{url}/chat/completions")
    kill()
    return status, headers["retry-after"], headers["x-ratelimit-remaining-tokens"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_rejected_response_is_replayed(client, server, record):  # noqa: F811
    server.scripts.append(busy(HEADERS))
    path = record(ask, client, server.url)
    (call,) = agentic.load(path).llm_calls
    assert call.http_status == 429
    assert "set-cookie" not in dict(call.response_headers)
    with replay(path):
        assert ask(client, server.url) == (429, "7", "0")
    assert server.requests == 1


def test_a_response_that_is_rejected_before_its_body_has_come_keeps_its_status(server, record):  # noqa: F811
    has_been_rejected = threading.Event()
    server.scripts.append(Script([b'{"error": ', has_been_rejected, b'"busy"}'], status=429, headers=HEADERS))
    path = record(ask, "by_aiohttp", server.url)
    has_been_rejected.set()
    assert agentic.load(path).llm_calls[0].http_status == 429


@pytest.mark.parametrize("client", CLIENTS)
def test_a_rejected_response_is_recovered(client, server, killed):  # noqa: F811
    server.scripts += [busy(HEADERS), busy(HEADERS)]
    path = killed(ask, client, server.url)
    with agentic.instrument(), agentic.recover(path):
        assert ask(client, server.url) == (429, "7", "0")


@pytest.mark.parametrize("headers", [{"x-should-retry": "false"}, {"retry-after-ms": "9000000"}])
def test_an_sdk_that_did_not_retry_does_not_in_a_replay(headers, server, record):  # noqa: F811
    @agentic_function
    def ask_sdk():
        with openai.OpenAI(base_url=server.url, api_key="k") as client, pytest.raises(openai.RateLimitError) as caught:
            client.chat.completions.create(**CHAT)
        return caught.value.request_id

    server.scripts.append(busy({**headers, "x-request-id": "req_1"}))
    path = record(ask_sdk)
    with replay(path):
        assert ask_sdk() == "req_1"
    assert server.requests == 1
