"""A program keeps its client's own body object, and the reply is recorded however that is read."""

import asyncio
import gc
import io
import json
from contextlib import asynccontextmanager, suppress

import aiohttp
import pytest
import requests
import urllib3
from aiohttp import web

import agentic
from agentic import agentic_function
from agentic.testing import replay

PATH = "/v1/chat/completions"
CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def reply(text):
    message = {"role": "assistant", "content": text}
    return json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}).encode()


def event(text, finish_reason=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


FIRST = event("Hel")
REST = event("lo", "stop") + b"data: [DONE]\n\n"


@pytest.fixture(autouse=True)
def instrumented():
    with agentic.instrument():
        yield


@asynccontextmanager
async def serving(handle):
    """Yield a session with a loopback server, which answers every request with `handle`."""
    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        async with aiohttp.ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as session:
            yield session
    finally:
        await runner.cleanup()


def in_two_parts(go_on):
    """Return a handler that streams `FIRST`, and `REST` once the event `go_on` is set."""

    async def handle(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(FIRST)
        await go_on.wait()
        await response.write(REST)
        return response

    return handle


def outcomes(function):
    return [(call.status, call.reply) for call in function.context.llm_calls]


@pytest.mark.parametrize("words", [1, 300_000])
@pytest.mark.parametrize("way", ["upload", "proxy"])
def test_aiohttp_can_forward_a_reply(way, words):
    body = reply("word " * words)

    @agentic_function
    async def forward():
        async def handle(request):
            if request.path == PATH:
                return web.Response(body=body, content_type="application/json")
            if request.path == "/proxy":
                return web.Response(body=(await session.post(PATH, json=CHAT)).content)
            return web.Response(body=await request.content.read())

        async with serving(handle) as session:
            if way == "proxy":
                return await (await session.get("/proxy")).read() == body
            async with session.post(PATH, json=CHAT) as response:
                return await (await session.post("/echo", data=response.content)).read() == body

    assert asyncio.run(forward()) is True
    assert [(call.status, call.finish_reason) for call in forward.context.llm_calls] == [("success", "stop")]


@pytest.mark.parametrize(("retries", "outcome"), [(True, ("success", "Hello")), (False, ("cancelled", "Hel"))])
def test_a_read_that_times_out_is_a_cancellation_only_if_it_is_the_last(retries, outcome):
    @agentic_function
    async def ask():
        go_on = asyncio.Event()
        async with serving(in_two_parts(go_on)) as session, session.post(PATH, json={**CHAT, "stream": True}) as got:
            assert await got.content.readexactly(len(FIRST)) == FIRST
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(got.content.readline(), 0.01)
            if retries:
                go_on.set()
                assert b"".join([line async for line in got.content]) == REST

    asyncio.run(ask())
    assert outcomes(ask) == [outcome]


def test_a_connection_that_breaks_under_aiohttp_is_an_error():
    async def handle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(FIRST)
        request.transport.close()
        return response

    @agentic_function
    async def ask():
        async with serving(handle) as session, session.post(PATH, json={**CHAT, "stream": True}) as response:
            with pytest.raises(aiohttp.ClientPayloadError):
                await response.read()

    asyncio.run(ask())
    assert [call.status for call in ask.context.llm_calls] == ["error"]


@pytest.mark.parametrize("as_params", [dict, list, lambda pairs: "=".join(pairs[0])])
def test_a_key_in_aiohttps_params_is_masked_where_an_error_quotes_it(as_params, request):
    key = f"Hq72LmZx91TbVc45NdWe{request.node.callspec.indices['as_params']}"

    async def handle(request):
        return web.json_response({"error": {"message": f"{request.query['key']} is not valid"}}, status=400)

    @agentic_function
    async def ask():
        async with serving(handle) as session, session.post(PATH, json=CHAT, params=as_params([("key", key)])) as got:
            await got.read()

    asyncio.run(ask())
    (call,) = ask.context.llm_calls
    assert "is not valid" in call.error
    assert key not in call.error


def after_a_wrong_call(raw):
    with suppress(TypeError):
        raw.readline(1, 2)
    return raw.read()


FILE_READS = {
    "next": lambda raw: next(raw) + raw.read(),
    "readlines": lambda raw: b"".join(raw.readlines(10_000)),
    "readline": lambda raw: raw.readline(5) + raw.read(),
    "buffered": lambda raw: io.BufferedReader(raw).read(),
    "after a wrong call": after_a_wrong_call,
}
URLLIB3_READS = {
    **FILE_READS,
    "data": lambda raw: raw.data,
    "json": lambda raw: json.dumps(raw.json()).encode(),
    "read_chunked": lambda raw: b"".join(raw.read_chunked()),
}


@pytest.mark.parametrize("way", URLLIB3_READS)
def test_each_way_to_read_a_raw_body_is_recorded_and_replayed(way, tmp_path):
    bodies = []

    @agentic_function
    async def ask():
        async def handle(request):
            response = web.Response(body=reply("Hello"), content_type="application/json")
            response.enable_chunked_encoding()
            return response

        def read(url):
            with requests.post(url, json=CHAT, stream=True) as response:
                bodies.append(response.raw)
                return URLLIB3_READS[way](response.raw)

        async with serving(handle) as session:
            async with session.get("/") as home:
                url = str(home.url.with_path(PATH))
            assert json.loads(await asyncio.to_thread(read, url)) == json.loads(reply("Hello"))

    asyncio.run(ask())
    assert outcomes(ask) == [("success", "Hello")]
    assert isinstance(bodies[0], urllib3.HTTPResponse)
    ask.context.save(tmp_path / "run.jsonl")
    with replay(tmp_path / "run.jsonl"):
        asyncio.run(ask())


@pytest.mark.parametrize("way", FILE_READS)
def test_a_mocks_plain_file_is_recorded(way):
    class Adapter(requests.adapters.HTTPAdapter):
        def send(self, request, **options):
            response = requests.Response()
            response.status_code = 200
            response.raw = io.BytesIO(reply("Hello"))
            return response

    @agentic_function
    def ask():
        with requests.Session() as session:
            session.mount("http://", Adapter())
            with session.post(f"http://127.0.0.1{PATH}", json=CHAT, stream=True) as response:
                assert FILE_READS[way](response.raw) == reply("Hello")

    ask()
    assert outcomes(ask) == [("success", "Hello")]


def test_a_raw_body_that_is_dropped_before_its_end_ends_the_call():
    @agentic_function
    async def ask():
        def read(url):
            lines = requests.post(url, json={**CHAT, "stream": True}, stream=True).iter_lines()
            assert b"data: [DONE]" in lines

        go_on = asyncio.Event()
        go_on.set()
        async with serving(in_two_parts(go_on)) as session, session.get("/") as home:
            await asyncio.to_thread(read, str(home.url.with_path(PATH)))
        gc.collect()  # on Python 3.10 the body is in a reference cycle, with or without us

    asyncio.run(ask())
    assert outcomes(ask) == [("success", "Hello")]


def test_an_aiohttp_response_that_is_dropped_unread_ends_the_call():
    async def handle(request):
        return web.Response(body=reply("Hello"), content_type="application/json")

    @agentic_function
    async def ask(session):
        response = await session.post(PATH, json=CHAT)
        await response.content.wait_eof()

    async def main():
        async with serving(handle) as session:
            await ask(session)
            assert outcomes(ask) == [("success", "Hello")]

    asyncio.run(main())
