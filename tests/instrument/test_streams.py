"""A streamed reply reaches the program as before, and is recorded however it ends."""

import asyncio
import gc
import json
import threading
from contextlib import suppress

import openai
import pytest
from google import genai

import agentic
from agentic import agentic_function
from support import run, saved
from support.scripted import END, stream

KEY = "sk-proj-Zq7mArKeR9xPlAnTeD4uabcdef"


@pytest.fixture
def gate():
    yield (held := threading.Event())
    held.set()


def text_of(chunk):
    return chunk.choices[0].delta.content


def only_call(logs):
    (call,) = agentic.load(*saved(logs)).llm_calls
    return call


def test_a_chunk_arrives_before_the_next_is_sent_and_a_split_secret_is_masked(ask, scripted, gate, logs):
    scripted.scripts.append(stream(f"Use {KEY[:12]}", gate, KEY[12:], END))

    @agentic_function
    def read():
        chunks = iter(ask(stream=True))
        assert text_of(next(chunks)) == f"Use {KEY[:12]}"
        gate.set()
        assert [text_of(chunk) for chunk in chunks] == [KEY[12:], None]

    read()
    call = only_call(logs)
    assert (call.reply, call.finish_reason, call.status) == ("Use [redacted]", "stop", "success")
    assert 0 < call.first_chunk_ms <= (call.end_time - call.start_time) * 1000
    assert KEY[12:] not in saved(logs)[0].read_text()


def test_a_stream_that_is_closed_early_is_recorded_as_far_as_it_came(ask, scripted, gate, logs):
    scripted.scripts.append(stream("So", gate, " far", END))
    with ask(stream=True) as chunks:
        next(chunks)
    call = only_call(logs)
    assert (call.reply, call.finish_reason, call.status) == ("So", "abandoned", "success")


def test_a_stream_that_is_dropped_unclosed_is_in_the_file_when_the_root_ends(ask, scripted, gate, logs):
    scripted.scripts.append(stream("So", gate, " far", END))
    held = []
    agentic_function(lambda: held.append(ask(stream=True)) or text_of(next(held[0])))()
    assert (only_call(logs).reply, only_call(logs).status) == ("So", "running")
    held.clear()
    gc.collect()
    assert (only_call(logs).reply, only_call(logs).finish_reason) == ("So", "abandoned")


def test_a_stream_may_outlive_the_call_that_returned_it(ask, scripted, logs):
    scripted.scripts.append(stream("So", " far", END))
    assert len(list(agentic_function(lambda: ask(stream=True))())) == 3
    assert only_call(logs).reply == "So far"


def test_a_stream_that_is_open_at_exit_is_saved_and_exported(scripted, gate, collector, logs):
    scripted.scripts.append(stream("So", gate, " far", END))
    program = """
        import openai
        agentic.instrument()
        client = openai.OpenAI(base_url=sys.argv[1], api_key="k")
        chunks = client.chat.completions.create(model="m", messages=[], stream=True)
        next(chunks)
    """
    assert run(program, scripted.url, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url).stderr == ""
    assert (only_call(logs).reply, only_call(logs).finish_reason) == ("So", "abandoned")
    assert collector.names() == ["chat m", "openai.chat"]


def test_a_connection_that_breaks_raises_as_before_and_keeps_what_came(scripted, logs):
    scripted.scripts += [stream("So", None)] * 2

    def failure():
        client = openai.OpenAI(base_url=scripted.url, api_key="k")
        with pytest.raises(Exception, match=r"(?i)connection") as caught:
            list(client.chat.completions.create(model="m", messages=[], stream=True))
        return repr(caught.value)

    bare = failure()
    with agentic.instrument():
        assert failure() == bare
    assert (only_call(logs).reply, only_call(logs).status) == ("So", "error")
    assert only_call(logs).error_type.endswith("RemoteProtocolError")


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ([], "the stream ended before the reply was complete"),
        ([b'data: {"error": {"message": "overloaded"}}\n\n'], "overloaded"),
    ],
)
def test_a_stream_that_stops_short_is_an_error(ask, scripted, logs, ending, error):
    scripted.scripts.append(stream("So", *ending))
    with suppress(openai.APIError):
        list(ask(stream=True))
    assert (only_call(logs).reply, only_call(logs).status) == ("So", "error")
    assert error in only_call(logs).error


def test_a_cancelled_task_cancels_its_model_call(client, scripted, gate, logs):
    scripted.scripts.append(stream("So", gate, END))

    @agentic_function
    async def read():
        async with openai.AsyncOpenAI(base_url=scripted.url, api_key="k") as other:
            async for _ in await other.chat.completions.create(model="m", messages=[], stream=True):
                asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(read())
    assert (only_call(logs).reply, only_call(logs).status) == ("So", "cancelled")


def test_gemini_over_aiohttp_streams_at_once_and_may_be_abandoned(client, scripted, gate, logs):
    chunk = {"candidates": [{"content": {"role": "model", "parts": [{"text": "So"}]}}]}
    scripted.scripts.append(stream(f"data: {json.dumps(chunk)}\n\n".encode(), gate))

    @agentic_function
    async def read():
        async with genai.Client(api_key="k", http_options={"base_url": scripted.url}).aio as gemini:
            chunks = await gemini.models.generate_content_stream(model="gemini", contents="Hi")
            assert (await anext(chunks)).text == "So"
            await chunks.aclose()

    asyncio.run(read())
    call = only_call(logs)
    assert (call.api, call.model, call.reply, call.finish_reason) == ("gemini", "gemini", "So", "abandoned")
