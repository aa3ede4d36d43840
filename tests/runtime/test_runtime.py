import asyncio
import json
import threading

import pytest
from opentelemetry.trace import SpanKind, StatusCode

import agentic
from agentic import Runtime, agentic_function


class Echo(Runtime):
    def _call(self, blocks, model="default", response_format=None):
        self.got = (blocks, model, response_format)
        return blocks[-1].get("text", "")


def test_inside_a_call_the_context_goes_first_and_the_callers_list_is_unchanged():
    runtime, content = Echo(model="small"), [{"type": "text", "text": "hi"}, {"type": "image", "path": "a.png"}]

    @agentic_function
    def look():
        """Describe it."""
        return runtime.exec(content, response_format={"type": "object"})

    assert look() == "" == look.context.raw_reply
    blocks, model, response_format = runtime.got
    assert blocks == [{"type": "text", "text": look.context.summarize()}, *content]
    assert (len(content), model, response_format) == (2, "small", {"type": "object"})


@pytest.mark.parametrize(("context", "texts"), [("mine", ["mine", "hi"]), ("", ["hi"])])
def test_context_can_be_replaced_or_left_out(context, texts):
    runtime = Echo()
    agentic_function(lambda: runtime.exec("hi", context=context, model="big"))()
    assert ([block["text"] for block in runtime.got[0]], runtime.got[1]) == (texts, "big")


def test_outside_a_call_it_just_calls_the_model():
    runtime = Echo()
    assert runtime.exec("hi") == "hi"
    assert runtime.got[0] == [{"type": "text", "text": "hi"}]


def test_the_decorators_summarize_shapes_the_context():
    runtime = Echo()
    inner = agentic_function(lambda: runtime.exec("hi"), name="inner", summarize={"depth": 0})
    agentic_function(lambda: inner(), name="outer")()
    assert runtime.got[0][0]["text"].split("\n")[1:] == ["- outer.inner()  <-- Current Call"]


def test_each_exec_is_a_chat_span_and_no_node(agentic_capture):
    runtime = Echo(model="m")
    agentic_function(lambda: [runtime.exec("one"), runtime.exec("two")], name="twice")()
    (root,) = agentic_capture.runs
    assert (root.children, root.raw_reply, [call.reply for call in root.llm_calls]) == ([], "two", ["one", "two"])
    chat, _, span = agentic_capture.spans
    assert (chat.name, chat.kind, chat.parent.span_id) == ("chat m", SpanKind.CLIENT, span.context.span_id)
    assert json.loads(chat.attributes["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "one"}], "finish_reason": "stop"}
    ]
    assert "input.value" not in chat.attributes


async def async_call(blocks, model, response_format):
    return "async"


class OnlyAsync(Runtime):
    async def _async_call(self, blocks, model="default", response_format=None):
        return "async"


@pytest.mark.parametrize("runtime", [Runtime(async_call), OnlyAsync(), Runtime(lambda b, **o: async_call(b, **o))])
def test_an_async_call_needs_async_exec(runtime):
    assert asyncio.run(runtime.async_exec("hi")) == "async"
    with pytest.raises(TypeError, match="async_exec"):
        runtime.exec("hi")


def test_async_exec_runs_a_sync_call_in_a_thread():
    runtime = Runtime(lambda blocks, **options: threading.current_thread().name)
    assert asyncio.run(runtime.async_exec("hi")) != threading.current_thread().name


def test_with_no_call_it_is_not_implemented():
    with pytest.raises(NotImplementedError):
        Runtime().exec("hi")
    with pytest.raises(NotImplementedError):
        asyncio.run(Runtime().async_exec("hi"))


def test_a_providers_exception_passes_unchanged(agentic_capture):
    error = ConnectionError("down")

    def call(blocks, **options):
        raise error

    with pytest.raises(ConnectionError) as raised:
        agentic_function(lambda: Runtime(call).exec("hi"))()
    assert raised.value is error
    assert agentic_capture.runs[0].raw_reply is None
    assert agentic_capture.spans[0].status.status_code is StatusCode.ERROR


@pytest.mark.parametrize(
    ("content", "named"), [(3, "string"), ([{"type": "video"}], "'image'"), ([{"type": "file"}], "path")]
)
def test_bad_content_is_named(content, named):
    with pytest.raises((TypeError, ValueError), match=named):
        Echo().exec(content)


@pytest.mark.parametrize(("error", "arrives"), [(TimeoutError("slow"), TimeoutError), (StopIteration(), RuntimeError)])
def test_an_exception_comes_out_of_the_thread_as_it_was(error, arrives):
    def call(blocks, **options):
        raise error

    async def ask():
        with pytest.raises(arrives) as raised:
            await Runtime(call).async_exec("hi")
        return raised.value

    arrived = asyncio.run(ask())
    assert error in (arrived, arrived.__cause__)


def test_a_reply_that_comes_after_its_call_has_ended_is_saved_and_shown(logs):
    answer = agentic_function(lambda: Echo().stream("late"), render="detail")
    look = agentic_function(lambda: agentic.current().summarize())

    @agentic_function
    def main():
        stream = answer()
        assert "LLM reply" not in look() and list(stream) == ["late"] and 'LLM reply: "late"' in look()
        return answer()

    list(main())
    assert [call.reply for call in agentic.load(*logs.glob("*.jsonl")).children[-1].llm_calls] == ["late"]
