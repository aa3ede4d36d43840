"""A request that the saved run lacks fails its replay at once, and isn't sent, whether or not its format is read."""

import asyncio

import pytest

import agentic
from agentic import agentic_function
from agentic._replay.errors import RecoveryError
from agentic._replay.replay import Replay
from agentic.testing import ReplayError, replay
from support import saved
from support.scripted import ScriptedServer

pytestmark = pytest.mark.frameworks

HI = [{"role": "user", "content": "Hi"}]
SCHEMA = {"type": "object", "properties": {}}
TOOLS = [{"type": "function", "function": {"name": "refund", "description": "Pay back.", "parameters": SCHEMA}}]


def aws(service, url):
    import boto3
    from botocore.config import Config

    return boto3.Session().client(service, endpoint_url=url, config=Config(retries={"mode": "standard"}))


def boto3_converse(url, method="converse"):
    tools = {"tools": [{"toolSpec": {"name": "refund", "inputSchema": {"json": SCHEMA}}}]}
    messages = [{"role": "user", "content": [{"text": "Hi"}]}]
    getattr(aws("bedrock-runtime", url), method)(modelId="amazon.nova-lite-v1:0", messages=messages, toolConfig=tools)


def boto3_invoke(url, model):
    aws("bedrock-runtime", url).invoke_model(modelId=model, body='{"messages": [], "tools": [{"name": "refund"}]}')


def on_litellm(model, is_async=False, **options):
    def ask(url):
        import litellm

        key = {} if model.startswith("bedrock") else {"api_key": "dummy"}
        request = {"model": model, "messages": HI, "tools": TOOLS, "api_base": url, **key, **options}
        reply = asyncio.run(litellm.acompletion(**request)) if is_async else litellm.completion(**request)
        return list(reply) if options.get("stream") else reply

    return ask


def litellm_router(url):
    import litellm

    route = {"model": "anthropic/claude-sonnet-4-5", "api_base": url, "api_key": "dummy"}
    litellm.Router([{"model_name": "m", "litellm_params": route}]).completion("m", HI, tools=TOOLS)


def mistral(url):
    from mistralai.client import Mistral

    return Mistral(api_key="dummy", server_url=url)


def cohere(url, name):
    import cohere

    return getattr(cohere, name)(api_key="dummy", base_url=url)


def ollama(url, name):
    import ollama

    return getattr(ollama, name)(host=url)


CHAT = {"model": "m", "messages": HI, "tools": TOOLS}
RECORDED = {
    "boto3 converse": boto3_converse,
    "boto3 converse_stream": lambda url: boto3_converse(url, "converse_stream"),
    "boto3 invoke_model": lambda url: boto3_invoke(url, "anthropic.claude-v2"),
    "litellm anthropic": on_litellm("anthropic/claude-sonnet-4-5"),
    "litellm anthropic async": on_litellm("anthropic/claude-sonnet-4-5", is_async=True),
    "litellm anthropic stream": on_litellm("anthropic/claude-sonnet-4-5", stream=True),
    "litellm bedrock": on_litellm("bedrock/converse/amazon.nova-lite-v1:0"),
    "litellm gemini": on_litellm("gemini/gemini-2.5-flash"),
    "litellm router": litellm_router,
    "mistralai": lambda url: mistral(url).chat.complete(**CHAT),
    "mistralai async": lambda url: asyncio.run(mistral(url).chat.complete_async(**CHAT)),
}
UNRECORDED = {
    "boto3 invoke_model in another format": lambda url: boto3_invoke(url, "amazon.nova-lite-v1:0"),
    "cohere": lambda url: cohere(url, "ClientV2").chat(**CHAT),
    "cohere async": lambda url: asyncio.run(cohere(url, "AsyncClientV2").chat(**CHAT)),
    "cohere v1": lambda url: cohere(url, "Client").chat(
        message="Hi", tools=[{"name": "refund", "description": "Pay."}]
    ),
    "ollama": lambda url: ollama(url, "Client").chat(**CHAT),
    "ollama stream": lambda url: list(ollama(url, "Client").chat(**CHAT, stream=True)),
    "ollama async": lambda url: asyncio.run(ollama(url, "AsyncClient").chat(**CHAT)),
}
each_agent = pytest.mark.parametrize("ask", UNRECORDED.values(), ids=UNRECORDED)


@pytest.fixture
def scripted(offline_clients):
    server = ScriptedServer()
    yield server
    server.close()


@pytest.fixture
def empty_run(logs):
    agentic_function(lambda: None, name="agent")()
    agentic.flush()
    return saved(logs)[0]


@pytest.mark.parametrize("ask", RECORDED.values(), ids=RECORDED)
def test_a_model_call_that_the_run_lacks_fails_with_no_request_and_no_retry(ask, scripted, empty_run, monkeypatch):
    asked = []
    answer = Replay.answer
    monkeypatch.setattr(Replay, "answer", lambda *args, **kwargs: asked.append(args[1]) or answer(*args, **kwargs))
    with pytest.raises(ReplayError), replay(empty_run):
        agentic_function(lambda: ask(scripted.url), name="agent")()
    assert scripted.requests == 0
    assert [[tool["name"] for tool in question.asked.tools] for question in asked] == [["refund"]]


@pytest.mark.parametrize("ask", RECORDED.values(), ids=RECORDED)
def test_a_recovery_that_stops_at_a_model_call_passes_through_the_client(ask, scripted, empty_run, monkeypatch):
    def refuse(self, question, is_ambiguous):
        raise RecoveryError("stopped")

    monkeypatch.setattr(Replay, "answer", refuse)
    with pytest.raises(RecoveryError, match="stopped"), replay(empty_run):
        ask(scripted.url)
    assert scripted.requests == 0


@each_agent
def test_a_replay_fails_with_no_request_and_no_retry(ask, scripted, empty_run, monkeypatch):
    shown = []
    allow = Replay.allow
    monkeypatch.setattr(Replay, "allow", lambda self, request: shown.append(request) or allow(self, request))
    with pytest.raises(ReplayError, match="POST /"), replay(empty_run):
        agentic_function(lambda: ask(scripted.url), name="agent")()
    assert scripted.requests == 0
    assert [(each.asks_model, each.tools) for each in shown] == [(True, ("refund",))]


@each_agent
def test_the_refusal_of_a_recovery_passes_through_the_client(ask, scripted, empty_run, monkeypatch):
    def refuse(self, request):
        raise RecoveryError("stopped")

    monkeypatch.setattr(Replay, "allow", refuse)
    with pytest.raises(RecoveryError, match="stopped"), replay(empty_run):
        ask(scripted.url)
    assert scripted.requests == 0


@pytest.mark.parametrize(
    "embed",
    [
        lambda url: mistral(url).embeddings.create(model="m", inputs=["Hi"]),
        lambda url: cohere(url, "ClientV2").embed(model="m", texts=["Hi"], input_type="search_query"),
        lambda url: cohere(url, "ClientV2").rerank(model="m", query="Hi", documents=["a"]),
        lambda url: ollama(url, "Client").embed(model="m", input="Hi"),
    ],
)
def test_embeddings_and_rankings_are_refused_too(embed, scripted, empty_run):
    with pytest.raises(ReplayError, match="POST /"), replay(empty_run):
        embed(scripted.url)
    assert scripted.requests == 0


def test_another_service_of_aws_is_reached(scripted, empty_run):
    with replay(empty_run):
        aws("dynamodb", scripted.url).list_tables()
    assert scripted.requests == 1
