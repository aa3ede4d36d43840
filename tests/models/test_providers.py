"""The real SDK clients, against a server that speaks their wire formats."""

import asyncio
import base64
import dataclasses
import gc
import json
from pathlib import Path

import anthropic
import openai
import pydantic
import pytest
from anthropic.types import MessageCreateParams
from openai.types.chat import CompletionCreateParams

import agentic
from agentic import Usage, agentic_function
from agentic.providers import AnthropicRuntime, OpenAIRuntime, RefusalError
from support import run
from support.models import Turn

pytestmark = pytest.mark.usefixtures("agentic_capture")
TOKENS = Usage(input_tokens=100, output_tokens=7, cache_read_tokens=60, cache_write_tokens=10)
SDK_ERRORS = (openai.APIStatusError, anthropic.APIStatusError)
PNG = b"\x89PNG\r\n\x1a\n..."


@pytest.fixture(params=[OpenAIRuntime, AnthropicRuntime])
def runtime(request, server):
    return request.param("test-model", base_url=server.url, api_key="test-key")


@pytest.fixture(params=["exec", "async_exec", "stream", "async_stream"])
def ask(request, runtime):
    async def drain(content, **options):
        return "".join([piece async for piece in runtime.async_stream(content, **options)])

    @agentic_function
    def ask(content="Hi", **options):
        return {
            "exec": lambda: runtime.exec(content, **options),
            "async_exec": lambda: asyncio.run(runtime.async_exec(content, **options)),
            "stream": lambda: "".join(runtime.stream(content, **options)),
            "async_stream": lambda: asyncio.run(drain(content, **options)),
        }[request.param]()

    ask.streams = "stream" in request.param
    return ask


def check_against_sdk_types(runtime, request):
    """Every key that was sent is one that the SDK's own types declare, with the declared type."""

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return value if isinstance(value, str) or not hasattr(value, "__iter__") else [plain(item) for item in value]

    adapter = ADAPTERS[type(runtime)]
    assert plain(adapter.validate_python(request)) == request


ADAPTERS = {
    OpenAIRuntime: pydantic.TypeAdapter(CompletionCreateParams),
    AnthropicRuntime: pydantic.TypeAdapter(MessageCreateParams),
}


def test_a_reply_comes_with_its_tokens_counted_one_way_for_both(ask, runtime, server, agentic_capture):
    assert ask() == "Hello there" == ask.context.raw_reply
    assert ask() == "Hello there"  # again, on a new event loop
    (call,) = ask.context.llm_calls
    assert (ask.context.usage, call.finish_reason, call.response_model) == (TOKENS, "stop", "test-model")
    chat, own = (span.attributes for span in agentic_capture.spans[:2])
    assert (chat["gen_ai.usage.input_tokens"], chat["gen_ai.usage.cache_read.input_tokens"]) == (100, 60)
    assert ("gen_ai.response.time_to_first_chunk" in chat) == ask.streams
    assert not [name for name in own if name.startswith("gen_ai.usage")]
    assert "<-- Current Call" in json.dumps(server.requests[0])
    check_against_sdk_types(runtime, server.requests[0])


def test_the_sdk_retries_429_and_500_and_a_lasting_failure_is_its_own_exception(ask, server):
    server.turns = [Turn(status=429), Turn(status=500)]
    assert ask() == "Hello there" and len(ask.context.llm_calls) == 1
    server.turns = [Turn(status=500)] * 3
    with pytest.raises(SDK_ERRORS):
        ask()
    (call,) = ask.context.llm_calls
    assert (call.status, call.http_status, ask.context.raw_reply) == ("error", 500, None)


def test_a_refusal_raises_and_its_tokens_count(ask, server):
    server.turns = [Turn(("I can't",), "refusal")]
    with pytest.raises(RefusalError):
        ask()
    assert ask.context.usage == TOKENS


def test_an_empty_reply_a_cut_one_and_one_without_usage_are_replies(ask, server):
    server.turns = [Turn(()), Turn(ending="length"), Turn(usage=False)]
    assert ask() == "" == ask.context.raw_reply
    assert ask() == "Hello there" and ask.context.llm_calls[0].finish_reason == "length"
    assert ask() == "Hello there" and ask.context.llm_calls[0].usage is None is ask.context.usage.cost


@pytest.mark.parametrize("ending", ["closed", "reset"])
@pytest.mark.parametrize("ask", ["stream", "async_stream"], indirect=True)
def test_a_broken_stream_raises_and_keeps_what_came(ask, server, ending):
    server.turns = [Turn(ending=ending)]
    with pytest.raises(Exception, match=r"ended before|closed connection|Connection error"):
        ask()
    assert [(call.status, call.reply) for call in ask.context.llm_calls] == [("error", "Hello there")]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_abandoned_stream_ends_once_with_what_was_read(runtime, is_async, agentic_capture, warnings):
    async def first_piece():
        piece = await anext(runtime.async_stream("Hi")) if is_async else next(runtime.stream("Hi"))
        while agentic.current().llm_calls[0].status == "running":
            await asyncio.sleep(0.001)  # the loop closes a dropped async generator
        return piece

    assert asyncio.run(agentic_function(first_piece)()) == "Hello"
    (call,) = agentic_capture.runs[0].llm_calls
    assert (call.status, call.reply, call.finish_reason) == ("success", "Hello", "abandoned")
    assert len(agentic_capture.spans) == 2 and not warnings()


def test_images_and_files_are_sent_and_only_their_paths_are_recorded(runtime, server, agentic_capture):
    for name, data in {"photo.jpg": PNG, "a.pdf": b"%PDF-1.7", "notes.txt": "笔记".encode()}.items():
        Path(name).write_bytes(data)
    runtime.exec(
        [{"type": "image", "path": Path("photo.jpg")}, *({"type": "file", "path": p} for p in ("a.pdf", "notes.txt"))]
    )
    image, pdf, notes = (json.dumps(part, ensure_ascii=False) for part in server.requests[0]["messages"][0]["content"])
    assert "image/png" in image and base64.b64encode(PNG).decode() in image
    assert "application/pdf" in pdf and "笔记" in notes
    check_against_sdk_types(runtime, server.requests[0])
    parts = json.loads(agentic_capture.spans[0].attributes["gen_ai.input.messages"])[0]["parts"]
    assert parts[0] == {"type": "uri", "modality": "image", "uri": "photo.jpg"}


def test_a_block_that_the_provider_does_not_take_gets_a_clear_error(runtime, server):
    Path("a.wav").write_bytes(b"RIFF\xff\0\0\0WAVE")
    for kind, message in (("image", "takes image/png"), ("file", "neither a PDF nor UTF-8")):
        with pytest.raises(ValueError, match=message):
            runtime.exec([{"type": kind, "path": "a.wav"}])
    if isinstance(runtime, AnthropicRuntime):
        with pytest.raises(ValueError, match="no audio"):
            runtime.exec([{"type": "audio", "path": "a.wav"}])
    else:
        runtime.exec([{"type": "audio", "path": "a.wav"}])
        check_against_sdk_types(runtime, *server.requests)


class Login(pydantic.BaseModel):
    password: str


@pytest.mark.parametrize("schema", [Login, {**Login.model_json_schema(), "additionalProperties": False}])
def test_a_json_schema_reaches_the_provider(runtime, server, schema, agentic_capture):
    agentic_function(lambda: runtime.exec("a string", response_format=schema))()
    (request,) = server.requests
    sent = (
        request["output_config"]["format"] if "output_config" in request else request["response_format"]["json_schema"]
    )
    assert sent["schema"]["properties"]["password"]["type"] == "string"
    assert sent.get("strict", isinstance(schema, dict)) == isinstance(schema, dict)
    check_against_sdk_types(runtime, request)
    assert agentic_capture.runs[0].llm_calls[0].content[0]["text"] == "a string"


@pytest.mark.parametrize(
    ("kind", "clients"),
    [
        (OpenAIRuntime, (openai.OpenAI, openai.AsyncOpenAI)),
        (AnthropicRuntime, (anthropic.Anthropic, anthropic.AsyncAnthropic)),
    ],
)
def test_the_users_own_client_and_options_are_used(kind, clients, server):
    for make in clients:
        client = make(base_url=server.url, api_key="k", default_headers={"X-Mine": "1"})
        runtime = kind("m", client=client, options={"max_tokens": 9, "timeout": 5})
        assert asyncio.run(runtime.async_exec("Hi")) == "Hello there"
        assert (server.headers[-1]["X-Mine"], server.requests[-1]["max_tokens"]) == ("1", 9)
    with pytest.raises(TypeError, match="async_exec"):
        runtime.exec("Hi")


def test_a_missing_key_or_extra_says_what_to_do(server):
    with pytest.raises(RuntimeError, match="set ANTHROPIC_API_KEY"):
        AnthropicRuntime("m", base_url=server.url).exec("Hi")
    with pytest.raises(RuntimeError, match="set OPENAI_API_KEY"):
        OpenAIRuntime("m").exec("Hi")
    program = """
        sys.modules["openai"] = None
        try:
            agentic.providers.OpenAIRuntime("m")
        except ImportError as error:
            print(error)
    """
    assert "pip install 'agentic-trace[openai]'" in run(program).stdout


def loop(runtime, steps_between):
    tool = agentic_function(lambda n: f"result {n}", name="tool")
    think = agentic_function(lambda: runtime.exec("Next?"), name="think")

    @agentic_function
    def agent():
        """Work.

        - with a list in the docstring
        """
        for count in steps_between:
            for n in range(count):
                tool(n)
            think()

    agent()
    return agent.context


def test_anthropics_cache_finds_all_that_the_previous_request_wrote(server):
    root = loop(AnthropicRuntime("m", base_url=server.url, api_key="k"), [0, 1, 5, 19, 45, 0])
    written, previous = set(), 0
    for request, node in zip(server.requests, [node for node in root.children if node.llm_calls], strict=True):
        blocks = request["messages"][0]["content"]
        texts = [block["text"] for block in blocks]
        marks = [n + 1 for n, block in enumerate(blocks) if "cache_control" in block]
        # The documented matching: whole blocks, written at marks, and sought up to 20 blocks back from each.
        hits = [end for mark in marks for end in range(max(mark - 19, 1), mark + 1) if tuple(texts[:end]) in written]
        assert max(hits, default=0) == previous and len(marks) <= 3
        written |= {tuple(texts[:mark]) for mark in marks}
        previous = marks[-1]
        assert "".join(texts[:-1]) == node.llm_calls[0].context and len(texts) == previous + 2


@pytest.mark.parametrize(("model", "marked"), [("gpt-4o", False), ("gpt-5.6", True)])
def test_openais_cache_gets_a_growing_prefix_and_breakpoints_where_it_needs_them(server, model, marked):
    runtime = OpenAIRuntime(model, base_url=server.url, provider="openai")
    loop(runtime, [2, 2])
    first, second = (request["messages"][0]["content"] for request in server.requests)
    stable = first[:-2] if marked else first[: first.index("    - agent.think")]
    assert second[: len(stable)] == stable and ("prompt_cache_breakpoint" in str(stable[-1])) == marked
    check_against_sdk_types(runtime, server.requests[1])


def test_cost_counts_cached_tokens_at_their_own_rates(ask, runtime):
    agentic.configure(prices={"test-model": {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}})
    ask()
    assert ask.context.usage == dataclasses.replace(TOKENS, cost=pytest.approx((90 + 105 + 18 + 37.5) / 1e6))


def test_a_key_that_the_server_quotes_is_not_recorded(ask, server):
    server.turns, server.answer = [Turn(status=401)], lambda *args: {"error": {"message": "Invalid key test-key"}}
    with pytest.raises(SDK_ERRORS, match="test-key"):
        ask()
    assert "Invalid key [redacted]" in ask.context.error


def test_a_runtime_that_is_used_on_many_loops_closes_its_connections(runtime, warnings):
    def sockets():
        return sum(issubclass(type(each), asyncio.Transport) and not each.is_closing() for each in gc.get_objects())

    before = sockets()
    for _ in range(3):
        asyncio.run(runtime.async_exec("Hi"))
    assert sockets() == before and not warnings()
