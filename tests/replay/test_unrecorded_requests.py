"""A rerun sees each request to a model that isn't recorded, whichever client sends it, and no other traffic."""

import asyncio
import gzip
import http.client
import json
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import aiohttp
import grpc
import httpx
import httpx2
import pytest
import requests
import urllib3
import websockets.asyncio.client
import websockets.sync.client
from fastapi import FastAPI
from fastapi.testclient import TestClient
from google.protobuf.struct_pb2 import Struct

import agentic
from agentic import Runtime, agentic_function
from agentic._integrations.instrument import watch_requests
from agentic._settings import configuration
from agentic._tracing.tracer import tracer
from agentic.testing import ReplayError, replay

JSON = {"Content-Type": "application/json"}
HI = [{"role": "user", "content": "Hi"}]
CHAT = {"model": "m", "messages": HI, "tools": [{"type": "function", "function": {"name": "refund"}}]}


def by_async_httpx(package, url, body):
    async def post():
        async with package.AsyncClient() as client:
            await client.post(url, json=body)

    asyncio.run(post())


def by_aiohttp(url, base_url=None, **options):
    async def post():
        async with aiohttp.ClientSession(base_url) as session, session.post(url, **options) as response:
            await response.read()

    asyncio.run(post())


def by_aiohttp_with_a_base(url, body):
    parts = httpx.URL(url)
    by_aiohttp(parts.path, f"http://{parts.host}:{parts.port}", data=json.dumps(body), headers=JSON)


def by_urllib(url, body):
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), JSON)).close()


def by_http_client(url, body):
    parts = httpx.URL(url)
    with closing(http.client.HTTPConnection(parts.host, parts.port)) as connection:
        connection.request("POST", parts.path, json.dumps(body), JSON)
        connection.getresponse().read()


def by_httpx_over_requests(url, body):
    class Transport(httpx.BaseTransport):
        def handle_request(self, request):
            return httpx.Response(requests.post(str(request.url), request.content, headers=JSON).status_code)

    with httpx.Client(transport=Transport()) as client:
        client.post(url, json=body)


def by_gzip(url, body):
    requests.post(url, gzip.compress(json.dumps(body).encode()), headers={**JSON, "Content-Encoding": "gzip"})


CLIENTS = {
    "httpx": lambda url, body: httpx.post(url, json=body),
    "httpx2": lambda url, body: httpx2.post(url, json=body),
    "async httpx": lambda url, body: by_async_httpx(httpx, url, body),
    "async httpx2": lambda url, body: by_async_httpx(httpx2, url, body),
    "aiohttp": lambda url, body: by_aiohttp(url, json=body),
    "aiohttp with a base": by_aiohttp_with_a_base,
    "requests": lambda url, body: requests.post(url, json=body),
    "urllib3": lambda url, body: urllib3.request("POST", url, json=body),
    "urllib": by_urllib,
    "http.client": by_http_client,
    "one client over another": by_httpx_over_requests,
    "gzip": by_gzip,
}
each_client = pytest.mark.parametrize("post", CLIENTS.values(), ids=CLIENTS)


class Stop(BaseException):
    """As a recovery's refusal."""


class Watcher:
    """A rerun that answers nothing, and lists what it is shown."""

    def __init__(self, refuses):
        self.refuses = refuses
        self.shown = []

    def allow(self, request):
        self.shown.append(request)
        if self.refuses:
            raise Stop

    def run_begins(self, run, name):
        pass

    def knows_as_tool(self, name):
        return False

    def stand_in(self, *args, **kwargs):
        yield from ()

    answer = stand_in


@contextmanager
def watching(refuses=False):
    watcher = Watcher(refuses)
    with watch_requests(), tracer.interceptors.enter(watcher):
        yield watcher.shown


@pytest.fixture
def empty_run(record):
    return record(agentic_function(lambda: None, name="agent"))


@each_client
def test_a_replay_refuses_a_request_to_a_model_by_any_client(post, scripted, empty_run):
    agent = agentic_function(lambda: post(f"{scripted.url}/api/chat", CHAT), name="agent")
    with pytest.raises(ReplayError, match="POST /api/chat"), replay(empty_run):
        agent()
    assert scripted.requests == 0


@each_client
def test_a_replay_leaves_other_traffic_alone(post, scripted, empty_run):
    agent = agentic_function(lambda: post(f"{scripted.url}/api/chat", {"message": "Hi"}) and None, name="agent")
    with replay(empty_run):
        agent()
    assert scripted.requests == 1


@each_client
def test_a_request_that_is_allowed_is_shown_once_with_its_tools_and_its_caller(post, scripted):
    agent = agentic_function(lambda: post(f"{scripted.url}/v1/chat/completions", CHAT), name="agent")
    with watching() as shown:
        agent()
        agent()
    facts = [(each.method, each.path, each.node.name, each.asks_model, each.tools) for each in shown]
    assert facts == [("POST", "/v1/chat/completions", "agent", True, ("refund",))] * 2
    assert scripted.requests == 2


@each_client
def test_a_refusal_that_is_no_exception_passes(post, scripted):
    with watching(refuses=True) as shown, pytest.raises(Stop):
        post(f"{scripted.url}/v1/messages", CHAT)
    assert (len(shown), scripted.requests) == (1, 0)


TO_MODELS = [
    ("/v1/messages", {"model": "m", "messages": HI, "tools": [{"name": "a", "input_schema": {}}]}, ["a"]),
    ("/v1/messages", {**CHAT, "tools": [{"type": "web_search_20250305", "name": "web_search"}]}, []),
    ("/v1/messages", {**CHAT, "tools": [{"type": "bash_20250124", "name": "bash"}]}, ["bash"]),
    ("/chat/completions", {"messages": HI, "functions": [{"name": "a"}]}, ["a"]),
    ("/v1/responses", {"model": "m", "input": "Hi", "tools": [{"type": "function", "name": "a"}]}, ["a"]),
    ("/v1/responses", {"model": "m", "input": "Hi", "tools": [{"name": "crm", "tools": [{"name": "a"}]}]}, ["a"]),
    ("/v1/models/m:generateContent", {"tools": [{"functionDeclarations": [{"name": "a"}, {"name": "b"}]}]}, ["a", "b"]),
    ("/model/a%3A0/converse-stream", {"toolConfig": {"tools": [{"toolSpec": {"name": "a"}}]}}, ["a"]),
    ("/model/amazon.titan/invoke", {"inputText": "Hi"}, []),
    ("/v1/completions", {"model": "m", "prompt": "Hi"}, []),
    ("/v1/embeddings", {"model": "m", "input": ["Hi"]}, []),
    ("/v2/rerank", {"model": "m", "query": "Hi", "documents": ["a"]}, []),
    ("/api/generate", {"model": "m", "prompt": "Hi"}, []),
    ("/generate", {"inputs": "Hi", "parameters": {"max_new_tokens": 5}}, []),
    ("/our/gateway", CHAT, ["refund"]),
]
TO_OTHERS = [
    ("/api/chat.postMessage", {"channel": "C1", "text": "Hi"}),
    ("/2010-04-01/Accounts/AC1/Messages.json", {"To": "+1", "Body": "Hi"}),
    ("/v1/messages", {"to": "+1", "messages": [{"type": "text", "text": "Hi"}]}),
    ("/tickets/7/messages", {"model": "XPS 13", "message": "It won't start"}),
    ("/api/chat", {"messages": [{"role": "user", "content": "Where is my order?"}], "visitor": 7}),
    ("/forms/7/responses", {"input": "Yes", "respondent": 7}),
    ("/transcripts", {"model": "m", "messages": [*HI, {"role": "assistant", "content": "Hello"}]}),
    ("/v1/messages", ["no", "object"]),
]


@pytest.mark.parametrize(("path", "body", "tools"), TO_MODELS)
def test_a_request_to_a_model_is_known_in_any_format(path, body, tools, scripted):
    with watching() as shown:
        requests.post(scripted.url + path, json=body)
    assert [list(each.tools) for each in shown] == [tools]


@pytest.mark.parametrize(("path", "body"), TO_OTHERS)
def test_an_ordinary_service_with_such_a_path_is_no_model(path, body, scripted):
    with watching(refuses=True):
        requests.post(scripted.url + path, json=body)
    assert scripted.requests == 1


def test_a_request_whose_body_cannot_be_read_is_known_by_its_path(scripted):
    with watching(refuses=True):
        with pytest.raises(Stop):
            httpx.post(f"{scripted.url}/v1/messages", content=iter([json.dumps(CHAT).encode()]), headers=JSON)
        with pytest.raises(Stop):
            http.client.HTTPConnection("127.0.0.1", scripted.port).putrequest("POST", "/v1/chat/completions")
    assert scripted.requests == 0


def test_without_instrument_an_sdks_request_is_shown_and_not_recorded(client, scripted):
    agent = agentic_function(lambda: client.chat.completions.create(**CHAT))
    with watching() as shown:
        assert not configuration.is_instrumented
        agent()
        assert agent.context.llm_calls == []
        with agentic.instrument():
            assert configuration.is_instrumented
            agent()
            assert len(agent.context.llm_calls) == 1
        assert not configuration.is_instrumented
    assert [(each.asks_model, each.tools) for each in shown] == [(True, ("refund",))]


def test_the_request_of_a_runtime_is_not_shown_as_unrecorded(scripted):
    runtime = Runtime(lambda blocks, **_: requests.post(f"{scripted.url}/api/chat", json=CHAT).text)
    with watching(refuses=True):
        agentic_function(lambda: runtime.exec("Hi"))()
    assert scripted.requests == 1


def test_a_test_client_reaches_its_app_whose_own_request_to_a_model_is_refused(scripted, empty_run):
    app = FastAPI()
    app.post("/v1/chat/completions")(lambda: requests.post(f"{scripted.url}/api/chat", json=CHAT).json())
    with pytest.raises(ReplayError, match="POST /api/chat"), replay(empty_run):
        TestClient(app).post("/v1/chat/completions", json=CHAT)
    assert scripted.requests == 0


def test_the_clients_are_as_they_were_after_the_block(empty_run):
    def methods():
        pool, connection = urllib3.HTTPConnectionPool, http.client.HTTPConnection
        return [
            vars(httpx.Client)["_send_handling_auth"],
            vars(aiohttp.ClientSession)["_request"],
            pool.urlopen,
            connection.request,
        ]

    before = methods()
    with replay(empty_run):
        assert set(methods()).isdisjoint(before)
    assert methods() == before


LATE_IMPORT = """
import sys
from agentic.testing import ReplayError, replay
try:
    with replay(sys.argv[1]):
        print(sorted({"httpx", "httpx2", "aiohttp", "websockets"} & sys.modules.keys()))
        import httpx
        httpx.post(sys.argv[2] + "/v1/chat/completions", json={})
except ReplayError:
    print("refused")
"""


def test_a_replay_imports_no_client_and_watches_one_that_is_imported_inside_it(scripted, empty_run):
    done = subprocess.run([sys.executable, "-c", LATE_IMPORT, empty_run, scripted.url], capture_output=True, text=True)
    assert (done.stdout, done.stderr, scripted.requests) == ("[]\nrefused\n", "", 0)


def test_a_live_session_over_a_websocket_is_refused(scripted, empty_run):
    url = f"ws://127.0.0.1:{scripted.port}/v1/realtime?model=m"

    async def connect():
        await websockets.asyncio.client.connect(url)

    for way in (lambda: websockets.sync.client.connect(url).close(), lambda: asyncio.run(connect())):
        with pytest.raises(ReplayError, match="GET /v1/realtime"), replay(empty_run):
            way()


def test_a_grpc_call_of_a_model_is_refused_and_another_is_not():
    model = "/google.ai.generativelanguage.v1beta.GenerativeService/GenerateContent"
    served = []

    class Echo(grpc.GenericRpcHandler):
        def service(self, details):
            served.append(details.method)
            return grpc.unary_unary_rpc_method_handler(lambda request, context: request)

    server = grpc.server(ThreadPoolExecutor(1), [Echo()])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    request = Struct()
    request.update({"tools": [{"functionDeclarations": [{"name": "refund"}]}]})

    async def ask():
        async with grpc.aio.insecure_channel(address) as channel:
            await channel.unary_unary(model, Struct.SerializeToString)(request)

    with grpc.insecure_channel(address) as channel:
        stub = channel.unary_unary(model, Struct.SerializeToString)
        with watching(refuses=True) as shown:
            for way in (lambda: stub(request), lambda: stub.with_call(request), lambda: asyncio.run(ask())):
                with pytest.raises(Stop):
                    way()
            channel.unary_unary("/shop.Orders/Get")(b"7")
    server.stop(None).wait()
    assert [each.tools for each in shown] == [("refund",)] * 3
    assert served == ["/shop.Orders/Get"]
