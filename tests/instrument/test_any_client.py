"""A model call is known by its path and body, whichever client sends it. Other traffic passes as it would."""

import asyncio
import gzip
import io
import json
import subprocess
import sys

import aiohttp
import httpx
import openai
import pytest
import requests
from google import genai

import agentic
from agentic import Runtime, agentic_function
from agentic.testing import replay
from support import saved
from support.instrumented import recorded
from support.scripted import END, Script, completion, stream

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(autouse=True)
def instrumented():
    with agentic.instrument():
        yield


def by_aiohttp(url, body, read=lambda response: response.read()):
    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
            return await read(response)

    return asyncio.run(post())


def by_httpx_over_requests(url, body):
    def handle(request):
        return httpx.Response(200, content=requests.post(str(request.url), request.content, headers=JSON).content)

    with httpx.Client(transport=httpx.MockTransport(handle)) as client:
        return client.post(url, json=body).content


def by_gzip(url, body):
    headers = {**JSON, "Content-Encoding": "gzip"}
    return requests.post(url, gzip.compress(json.dumps(body).encode()), headers=headers).content


async def joined(pieces):
    return b"".join([piece[0] if isinstance(piece, tuple) else piece async for piece in pieces])


def raw_of(url, body):
    return requests.post(url, json=body, stream=True).raw


CLIENTS = {
    "httpx": lambda url, body: httpx.post(url, json=body).content,
    "requests": lambda url, body: requests.post(url, json=body).content,
    "requests in chunks": lambda url, body: b"".join(requests.post(url, json=body, stream=True).iter_content(7)),
    "requests raw": lambda url, body: raw_of(url, body).read(),
    "requests raw lines": lambda url, body: b"".join(raw_of(url, body)),
    "aiohttp": by_aiohttp,
    "aiohttp in chunks": lambda url, body: by_aiohttp(url, body, lambda got: joined(got.content.iter_chunked(7))),
    "aiohttp as sent": lambda url, body: by_aiohttp(url, body, lambda got: joined(got.content.iter_chunks())),
    "one client over another": by_httpx_over_requests,
    "gzip": by_gzip,
}
each_client = pytest.mark.parametrize("post", CLIENTS.values(), ids=CLIENTS)


@each_client
def test_a_plain_post_is_recorded_once_and_replayed(post, scripted, logs):
    @agentic_function
    def ask():
        return json.loads(post(f"{scripted.url}/v1/chat/completions", CHAT))["choices"][0]["message"]["content"]

    ask()
    assert [(call.reply, call.usage.total_tokens) for call in ask.context.llm_calls] == [("Hello", 107)]
    with replay(saved(logs)[0]):
        assert ask() == "Hello"
    assert scripted.requests == 1


@each_client
def test_a_plain_post_inside_a_runtime_is_that_runtimes_call(post, scripted, logs):
    runtime = Runtime(lambda blocks, **_: post(f"{scripted.url}/v1/chat/completions", CHAT).decode())
    (call,) = recorded(logs, lambda: runtime.exec("Hi"))
    assert (call.source, call.usage.total_tokens) == ("runtime", 107)


@each_client
def test_a_compressed_reply_is_read(post, scripted, logs):
    scripted.scripts.append(Script([gzip.compress(completion().pieces[0])], headers={"Content-Encoding": "gzip"}))
    (call,) = recorded(logs, lambda: post(f"{scripted.url}/v1/chat/completions", CHAT))
    assert call.reply == "Hello"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages", {"to": "+1", "messages": [{"type": "text", "text": "Hi"}]}),
        ("/forms/7/responses", {"input": "Yes", "respondent": 7}),
        ("/users/7/interactions", {"agent": "Ada", "kind": "call"}),
        ("/pages/7/embeddings", {"input": "<iframe>"}),
        ("/v1/messages", ["no", "object"]),
    ],
)
@pytest.mark.parametrize("client", ["httpx", "requests", "aiohttp"])
def test_another_service_with_a_models_path_is_not_recorded(client, path, body, scripted, logs):
    assert recorded(logs, lambda: CLIENTS[client](scripted.url + path, body)) == []
    assert scripted.requests == 1


def test_a_streamed_upload_is_not_read(logs):
    body = json.dumps(CHAT).encode()
    got = []

    class Adapter(requests.adapters.HTTPAdapter):
        def send(self, request, **options):
            got.append(b"".join(request.body))
            response = requests.Response()
            response.raw = io.BytesIO()
            return response

    def work():
        transport = httpx.MockTransport(lambda request: got.append(request.content) or httpx.Response(200))
        with httpx.Client(transport=transport) as client, requests.Session() as session:
            client.post("http://127.0.0.1/v1/chat/completions", content=iter([body]), headers=JSON)
            session.mount("http://", Adapter())
            session.post("http://127.0.0.1/v1/chat/completions", iter([body]), headers=JSON)

    assert recorded(logs, work) == []
    assert got == [body, body]


def test_a_stream_over_requests_that_is_closed_early_is_abandoned(scripted, logs):
    scripted.scripts.append(stream("Hel", "lo", END))

    def work():
        with requests.post(f"{scripted.url}/v1/chat/completions", json={**CHAT, "stream": True}, stream=True) as reply:
            next(reply.iter_lines())

    (call,) = recorded(logs, work)
    assert (call.reply, call.finish_reason) == ("Hel", "abandoned")


def test_a_stream_over_requests_that_breaks_off_is_replayed_up_to_its_error(scripted, logs):
    scripted.scripts.append(stream("Hel", None))

    @agentic_function
    def ask():
        reply = requests.post(f"{scripted.url}/v1/chat/completions", json={**CHAT, "stream": True}, stream=True)
        lines = []
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            lines.extend(reply.iter_lines())
        return b'"Hel"' in b"".join(lines)

    assert ask()
    with replay(saved(logs)[0]):
        assert ask()
    assert scripted.requests == 1


def test_a_reply_that_breaks_off_and_forbids_a_retry_is_not_tried_again(ask, scripted, logs):
    scripted.scripts.append(Script([b'{"id":', None], headers={**JSON, "x-should-retry": "false"}))

    def work():
        with pytest.raises(openai.APIConnectionError):
            ask()

    assert [call.status for call in recorded(logs, work)] == ["error"]
    assert scripted.requests == 1


def test_a_reply_that_cannot_be_decompressed_is_a_failed_call(scripted, logs):
    scripted.scripts.append(Script([b"not gzip"], headers={**JSON, "Content-Encoding": "gzip"}))

    def work():
        with pytest.raises(httpx.DecodingError):
            httpx.post(f"{scripted.url}/v1/chat/completions", json=CHAT)

    assert [call.status for call in recorded(logs, work)] == ["error"]


def test_instrument_imports_no_client():
    clients = {"httpx", "httpx2", "aiohttp", "botocore", "requests", "urllib3"}
    program = (
        f"import sys, agentic; old = set(sys.modules); agentic.instrument(); print({clients} & set(sys.modules) - old)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


def test_a_replayed_response_of_aiohttp_has_what_a_real_one_has(scripted, logs):
    scripted.scripts.append(Script([b'{"error": "Too long"}'], status=400))

    async def read(response):
        facts = [response.ok, response.reason, response.url.path, response.content_type, await response.text()]
        with pytest.raises(aiohttp.ClientResponseError, match="400"):
            response.raise_for_status()
        return [*facts, response.connection, response.closed]

    ask = agentic_function(lambda: by_aiohttp(f"{scripted.url}/v1/chat/completions", CHAT, read), name="ask")
    live = ask()
    with replay(saved(logs)[0]):
        assert ask() == live


@pytest.mark.parametrize("is_stream", [False, True])
def test_async_gemini_is_replayed(is_stream, scripted, logs):
    candidate = {"content": {"role": "model", "parts": [{"text": "Hello"}]}, "finishReason": "STOP"}
    body = json.dumps({"candidates": [candidate]}).encode()
    scripted.scripts.append(Script([b"data: " + body + b"\n\n" if is_stream else body]))

    @agentic_function
    async def ask():
        async with genai.Client(api_key="key", http_options={"base_url": scripted.url}).aio as client:
            if not is_stream:
                return (await client.models.generate_content(model="m", contents="Hi")).text
            chunks = await client.models.generate_content_stream(model="m", contents="Hi")
            return "".join([chunk.text async for chunk in chunks])

    assert asyncio.run(ask()) == "Hello"
    with replay(saved(logs)[0]):
        assert asyncio.run(ask()) == "Hello"
    assert scripted.requests == 1
