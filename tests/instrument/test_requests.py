"""What `instrument()` records of a request, and what it leaves alone."""

import gzip
import json

import httpx
import httpx2
import openai
import pydantic
import pytest
import wrapt
from opentelemetry.sdk.trace import TracerProvider

import agentic
from agentic import agentic_function
from support import command, free_port, saved
from support.instrumented import everything, recorded
from support.scripted import END, Script, completion, stream

QUESTION = {"role": "user", "parts": [{"type": "text", "content": "Hi"}]}
KEY = "Zq7mArKeR9xPlAnTeD4u"


def test_a_request_is_a_model_call_and_a_chat_span(client, scripted, collector, logs):
    agentic.configure(endpoint=collector.url, prices={"m": {"input": 1, "output": 2}})
    tool = {"name": "log_in", "description": "Log in.", "parameters": {"properties": {"password": {"type": "string"}}}}
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    request = {"messages": messages, "tools": [{"type": "function", "function": tool}], "temperature": 0.5}
    (call,) = recorded(logs, lambda: client.chat.completions.create(model="m", **request))
    assert isinstance(call, agentic.LLMCall)
    assert (call.source, call.api, call.model, call.status) == ("sdk", "openai.chat", "m", "success")
    assert call.system == [{"type": "text", "content": "Be brief."}]
    assert call.messages == [QUESTION]
    assert call.content == [{"type": "text", "text": "Hi"}]
    assert call.tools == [{"type": "function", **tool}]
    assert call.settings == {"temperature": 0.5}
    assert (call.reply, call.output[0]["parts"]) == ("Hello", [{"type": "text", "content": "Hello"}])
    assert (call.usage.total_tokens, call.usage.cost) == (107, 114e-6)
    assert agentic.flush()
    chat = collector.spans[0].attributes
    assert json.loads(chat["gen_ai.input.messages"]) == call.messages
    assert json.loads(chat["gen_ai.system_instructions"]) == call.system
    assert json.loads(chat["gen_ai.tool.definitions"]) == call.tools
    assert (chat["server.address"], chat["server.port"]) == ("127.0.0.1", scripted.port)
    assert (chat["gen_ai.request.temperature"], chat["gen_ai.usage.input_tokens"]) == (0.5, 100)


def test_it_may_be_called_twice_and_a_block_undoes_only_itself(scripted, logs):
    client, send = openai.OpenAI(base_url=scripted.url, api_key="k"), httpx2.Client.send

    def count():
        return len(recorded(logs, lambda: client.chat.completions.create(model="m", messages=[])))

    with agentic.instrument():
        with agentic.instrument():
            assert count() == 1
        assert count() == 1
    assert count() == 0
    assert httpx2.Client.send is send


def test_undoing_it_keeps_a_patch_that_another_library_made_meanwhile(scripted, logs, monkeypatch):
    client, sent = openai.OpenAI(base_url=scripted.url, api_key="k"), []
    with agentic.instrument():
        ours = httpx2.Client.send
        monkeypatch.setattr(httpx2.Client, "send", lambda *args, **more: sent.append(1) or ours(*args, **more))
    assert recorded(logs, lambda: client.chat.completions.create(model="m", messages=[])) == []
    assert sent == [1]


def test_other_traffic_is_not_recorded(client, scripted, logs):
    def work():
        httpx.post(f"{scripted.url}/chat/completions", json={"ticket": 7, "is_done": True})
        client.post("/embeddings", body={"model": "m"}, cast_to=object)
        client.post("/v1/messages", body={"to": "+4712345678", "text": "Hi"}, cast_to=object)

    assert recorded(logs, work) == []


def test_azure_and_the_parse_helper(client, scripted, logs):
    class City(pydantic.BaseModel):
        name: str

    azure = openai.AzureOpenAI(azure_endpoint=scripted.url, api_key="k", api_version="2024-10-21")
    scripted.scripts.append(completion('{"name": "Oslo"}'))
    (call,) = recorded(logs, lambda: azure.chat.completions.parse(model="mine", messages=[], response_format=City))
    assert (call.model, call.reply) == ("mine", '{"name": "Oslo"}')
    assert "City" in json.dumps(call.response_format)


@pytest.mark.parametrize("settings", [{}, {"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_SAMPLER": "always_off"}])
def test_it_needs_no_sampling(ask, logs, settings, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    agentic.configure(service_name=str(settings))
    assert [call.reply for call in recorded(logs, ask)] == ["Hello"]


def test_a_request_outside_any_call_is_a_run_of_its_own(ask, logs):
    ask()
    run = agentic.load(*saved(logs))
    assert (run.name, run.status, run.output, run.usage.total_tokens) == ("openai.chat", "success", "Hello", 107)
    assert run.llm_calls[0].messages == [QUESTION]


def test_a_failed_attempt_shows_as_one_and_the_key_that_it_quotes_does_not(ask, client, scripted, collector, logs):
    agentic.configure(endpoint=collector.url)
    scripted.scripts.append(Script([b'{"error": "slow down, %s"}' % client.api_key.encode()], status=429))
    failed, second = recorded(logs, lambda: ask(extra_query={"key": KEY}))
    assert (failed.status, failed.error_type, failed.http_status) == ("error", "HTTPError", 429)
    assert failed.error == '429 {"error": "slow down, [redacted]"}'
    assert second.status == "success"
    assert client.api_key not in (text := everything(logs, collector))
    assert KEY not in text


def test_the_program_gets_the_sdks_own_error_when_nothing_answers(client, logs):
    unreachable = client.with_options(base_url=f"http://127.0.0.1:{free_port()}", max_retries=0)
    with pytest.raises(openai.APIConnectionError):
        unreachable.chat.completions.create(model="m", messages=[])
    run = agentic.load(*saved(logs))
    assert run.status == "error"
    assert run.llm_calls[0].error_type.endswith("ConnectError")


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b'{"choices": 5}', b"\xff\x00", b"[1]", b""])
def test_a_reply_that_cannot_be_read_is_recorded_as_such(client, scripted, logs, body):
    scripted.scripts.append(Script([body] if body else []))
    got = []
    create = client.chat.completions.with_raw_response.create
    (call,) = recorded(logs, lambda: got.append(create(model="m", messages=[]).http_response.content))
    assert got == [body]
    assert (call.status, call.error_type) == ("error", "ReplyError")
    assert call.error.startswith("not a reply in the format openai.chat")


def test_a_compressed_reply_that_the_program_streams(client, scripted, logs):
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    scripted.scripts.append(Script([gzip.compress(completion().pieces[0])], headers=headers))

    def work():
        with client.chat.completions.with_streaming_response.create(model="m", messages=[]) as response:
            assert response.parse().choices[0].message.content == "Hello"

    assert [call.reply for call in recorded(logs, work)] == ["Hello"]


def test_a_long_conversation_is_whole_in_the_file_and_keeps_its_ends_in_the_span(client, collector, logs):
    agentic.configure(endpoint=collector.url)
    messages = [{"role": "user", "content": f"{number} " + "语" * 200} for number in range(4000)]
    (call,) = recorded(logs, lambda: client.post("/chat/completions", body={"messages": messages}, cast_to=object))
    assert [message["parts"][0]["content"] for message in call.messages] == [each["content"] for each in messages]
    assert agentic.flush()
    attribute = collector.spans[0].attributes["gen_ai.input.messages"]
    first, gap, *latest = json.loads(attribute)
    assert 55_000 < len(attribute.encode()) <= 60_000
    assert (first, latest) == (call.messages[0], call.messages[-len(latest) :])
    assert gap["parts"] == [{"type": "text", "content": "…[cut: 4000 items]"}]


def test_a_tool_gets_the_id_of_the_call_that_asked_for_it(ask, scripted, collector, logs):
    agentic.configure(endpoint=collector.url)
    asked = [
        {"id": f"call_{n}", "type": "function", "function": {"name": "double", "arguments": json.dumps({"n": n})}}
        for n in (1, 2)
    ]
    scripted.scripts.append(completion(None, tool_calls=asked))
    double = agentic_function(lambda n: 2 * n, name="double", kind="tool")
    recorded(logs, lambda: [ask(), double(2), double(3), double(1), ask()])
    assert agentic.flush()
    keys = [f"gen_ai.tool.call.{key}" for key in ("id", "arguments", "result")]
    tools = [[span.attributes.get(key) for key in keys] for span in collector.spans if "execute_tool" in span.name]
    assert tools == [["call_2", '{"n":2}', "4"], [None, '{"n":3}', "6"], ["call_1", '{"n":1}', "2"]]
    live = {span.span_id: (span.name, span.parent, span.attributes) for span in collector.spans}
    collector.spans.clear()
    command("send", "--endpoint", collector.url)
    assert {span.span_id: (span.name, span.parent, str(span.attributes)) for span in collector.spans} == {
        id: (name, parent, str(attributes)) for id, (name, parent, attributes) in live.items()
    }


def test_the_commands_show_and_compare_a_conversation(client, scripted, logs):
    asked = [{"id": "call_1", "type": "function", "function": {"name": "look", "arguments": '{"at": "sky"}'}}]
    look = agentic_function(lambda at: "blue", name="look", kind="tool")

    def agent(system):
        scripted.scripts.append(completion(None, tool_calls=asked))
        messages = [{"role": "system", "content": system}, {"role": "user", "content": "Colour?"}]
        messages.append(client.chat.completions.create(model="m", messages=messages).choices[0].message)
        messages.append({"role": "tool", "tool_call_id": "call_1", "content": look("sky")})
        client.chat.completions.create(model="m", messages=messages)

    recorded(logs, lambda: agent("Be brief."))
    recorded(logs, lambda: agent("Be kind."))
    rows = [(row.split()[0], row.partition(" → ")[2]) for row in command("show").stdout.splitlines()[2:]]
    assert rows == [("chat", "look()"), ("look", "blue"), ("chat", "Hello")]
    details = command("show", "--path", "work").stdout
    assert details.count("Be kind.") == 1
    assert '(1 message as in the call before)\n  assistant: → look({"at": "sky"}) [call_1]\n  tool: ← blue' in details
    assert "-system prompt: Be brief.\n  +system prompt: Be kind." in command("diff", *saved(logs), code=1).stdout
    assert {row["function"]: row["tokens"] for row in json.loads(command("stats", "--json").stdout)}["work"] == 428


def test_a_wrapper_that_another_tracer_put_on_the_client_first_still_works(scripted, logs, monkeypatch):
    seen = []

    def theirs(send, client, args, kwargs):
        seen.append((type(client), args[0].method))
        return send(*args, **kwargs)

    monkeypatch.setattr(httpx2.Client, "send", wrapt.FunctionWrapper(httpx2.Client.send, theirs))
    client = openai.OpenAI(base_url=scripted.url, api_key="k", http_client=httpx2.Client())
    with agentic.instrument():
        assert len(recorded(logs, lambda: client.chat.completions.create(model="m", messages=[]))) == 1
    assert seen == [(httpx2.Client, "POST")]


def test_other_libraries_calls_beside_a_request_are_not_taken_for_it(ask, scripted, logs):
    agentic.configure(tracer_provider=(provider := TracerProvider()))
    scripted.scripts.append(stream("So", END))

    def theirs(tokens):
        attributes = {"gen_ai.request.model": "m", "gen_ai.usage.output_tokens": tokens}
        return provider.get_tracer("other").start_span("chat", attributes=attributes)

    def work():
        chunks = ask(stream=True)
        theirs(500).end()
        list(chunks)
        beside, around = theirs(500), theirs(7)
        ask()
        beside.end()
        around.end()

    assert [call.usage and call.usage.output_tokens for call in recorded(logs, work)] == [None, 500, 7, 500]
