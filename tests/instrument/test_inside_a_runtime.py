"""A `Runtime`'s call is recorded once, though `instrument()` sees its request too."""

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from agentic.providers import OpenAIRuntime
from agentic.testing import replay
from support import saved
from support.scripted import END, Script, stream


def text(completion):
    return completion.choices[0].message.content


@pytest.mark.parametrize("streamed", [False, True])
def test_a_providers_call_is_one_record_and_one_span(client, scripted, collector, logs, streamed):
    agentic.configure(endpoint=collector.url)
    scripted.scripts += [stream("Hello", END)] * streamed
    runtime = OpenAIRuntime("m", client=client)
    agentic_function(lambda: "".join(runtime.stream("Hi")) if streamed else runtime.exec("Hi"), name="work")()
    (call,) = agentic.load(*saved(logs)).llm_calls
    assert (call.source, call.reply, call.server_address) == ("runtime", "Hello", "127.0.0.1")
    assert call.messages[0]["parts"] == [{"type": "text", "content": text} for text in (call.context, "Hi")]
    assert agentic.flush()
    assert collector.names() == ["chat m", "work"]


def test_a_custom_call_gains_what_went_over_the_wire_and_still_replays(ask, logs):
    runtime = Runtime(lambda blocks, **_: text(ask(f"Answer this: {blocks[-1]['text']}", temperature=0)))
    work = agentic_function(lambda: runtime.exec("Hi"))
    work()
    (call,) = agentic.load(*saved(logs)).llm_calls
    assert call.messages == [{"role": "user", "parts": [{"type": "text", "content": "Answer this: Hi"}]}]
    assert (call.settings, call.usage.total_tokens) == ({"temperature": 0}, 107)
    with replay(*saved(logs)):
        assert work() == "Hello"


def test_a_failed_attempt_shows_beside_the_call(client, scripted, logs):
    scripted.scripts.append(Script([b"{}"], status=503))
    work = agentic_function(lambda: OpenAIRuntime("m", client=client).exec("Hi"))
    work()
    call, attempt = agentic.load(*saved(logs)).llm_calls
    assert (attempt.http_status, attempt.within) == (503, call.span_id)
    assert call.start_time <= attempt.start_time <= attempt.end_time <= call.end_time
    assert work.context.usage.total_tokens == 107


def test_several_requests_in_one_call_count_once_each(ask, logs):
    def call(blocks, **_):
        return Reply(text(ask()) + text(ask()), Usage(input_tokens=200, output_tokens=14))

    agentic_function(lambda: Runtime(call).exec("Hi"))()
    assert agentic.load(*saved(logs)).usage.total_tokens == 214


def test_a_request_in_a_decorated_call_function_counts_once(ask, logs):
    call = agentic_function(lambda blocks, **_: Reply(text(ask()), Usage(input_tokens=100, output_tokens=7)))
    agentic_function(lambda: Runtime(call).exec("Hi"))()
    assert agentic.load(*saved(logs)).usage.total_tokens == 107


def test_values_that_are_not_captured_stay_out_though_the_model_is_sent_them(ask, scripted, logs):
    scripted.scripts.append(Script([b"{}"], status=503))
    runtime = Runtime(lambda blocks, **_: text(ask(blocks[0]["text"])))
    private = agentic_function(lambda: "private words", capture=False)
    step = agentic_function(lambda: runtime.exec("Hi"))
    agentic_function(lambda: private() and step())()
    assert len(agentic.load(*saved(logs)).children[1].llm_calls) == 2
    assert "private words" not in saved(logs)[0].read_text()
