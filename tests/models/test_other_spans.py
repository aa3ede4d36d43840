"""Other libraries' spans: their model calls are recorded once, and they leave our exporter masked."""

import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import agentic
from agentic import Runtime, agentic_function
from support import saved

KEY = "Zq7mArKeR9xPlAnTeD4u"
QUESTION = {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]}
ASKING = {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "look", "arguments": {"at": "sky"}}]}
COUNTS = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.output_tokens": 7}
GEN_AI = {
    **COUNTS,
    "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
    "gen_ai.input.messages": json.dumps([QUESTION]),
    "gen_ai.output.messages": json.dumps([ASKING]),
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.model_name": "m-2026",
    "llm.token_count.completion": 7,
    "llm.input_messages.0.message.role": "system",
    "llm.input_messages.0.message.content": "Be brief.",
    "llm.input_messages.1.message.role": "user",
    "llm.input_messages.1.message.contents.0.message_content.text": "Weather?",
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.tool_calls.0.tool_call.id": "1",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "look",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"at": "sky"}',
}


@pytest.fixture
def start(collector):
    """Starts a span of another library's, on a provider that we export."""
    agentic.configure(tracer_provider=(provider := TracerProvider()), endpoint=collector.url)
    return lambda attributes, tool="other": provider.get_tracer(tool).start_span("theirs", attributes=attributes)


def traced(logs, work, **options):
    agentic_function(lambda: work() and None, name="work", **options)()
    return agentic.load(*saved(logs))


def exported(collector):
    assert agentic.flush()
    return next(span for span in collector.spans if span.name == "theirs")


@pytest.mark.parametrize("attributes", [GEN_AI, OPENINFERENCE], ids=["GenAI", "OpenInference"])
def test_a_model_span_becomes_a_model_call_but_no_raw_reply(attributes, start, logs):
    run = traced(logs, lambda: start(attributes).end())
    (call,) = run.llm_calls
    assert (call.source, call.usage.output_tokens) == ("span", 7)
    assert (call.system, call.messages, call.output) == (
        [{"type": "text", "content": "Be brief."}],
        [QUESTION],
        [ASKING],
    )
    assert run.raw_reply is None


def test_two_tools_that_see_two_concurrent_calls_make_two_records_with_all_that_either_knows(start, logs):
    def work():
        spans = [start(COUNTS, "first"), start(COUNTS, "first"), *(start(OPENINFERENCE, "second") for _ in "12")]
        for span in spans:
            span.end()

    run = traced(logs, work)
    assert [call.messages for call in run.llm_calls] == [[QUESTION]] * 2
    assert run.usage.output_tokens == 14


@pytest.mark.parametrize(
    "other", [{"gen_ai.response.id": "b"}, {"gen_ai.request.model": "x"}, {"gen_ai.usage.output_tokens": 8}]
)
def test_concurrent_calls_that_differ_are_not_taken_for_one(other, start, logs):
    def work():
        for span in [start({**COUNTS, "gen_ai.response.id": "a"}, "first"), start(COUNTS | other, "second")]:
            span.end()

    assert len(traced(logs, work).llm_calls) == 2


def test_calls_one_after_the_other_are_not_taken_for_one(start, logs):
    assert len(traced(logs, lambda: [start(COUNTS, tool).end() for tool in ("first", "second")]).llm_calls) == 2


def test_two_tools_inside_a_runtimes_call_count_once(start, logs):
    def call(blocks, **_):
        for span in [start(COUNTS, "first"), start(COUNTS, "second")]:
            span.end()
        return "ok"

    run = traced(logs, lambda: Runtime(call).exec("Hi"))
    assert (len(run.llm_calls), run.usage.output_tokens) == (1, 7)


def test_a_secret_that_only_a_span_names_changes_no_prompt(start):
    asking = json.dumps([{"role": "assistant", "parts": [{"type": "tool_call", "arguments": {"password": "London"}}]}])
    step = agentic_function(lambda city: start({**COUNTS, "gen_ai.output.messages": asking}).end())
    root = agentic_function(lambda: step("London") or agentic_function(lambda: agentic.current().summarize())())
    assert "London" in root()


@pytest.mark.parametrize("messages", ['[{"role": "user", "par', "[5, {}]", '[{"parts": [7, {"type": "blob"}]}]', 5])
def test_messages_that_cannot_be_read_leave_the_tokens(messages, start, logs):
    assert traced(logs, lambda: start({**COUNTS, "gen_ai.input.messages": messages}).end()).usage.output_tokens == 7


def test_a_span_leaves_with_the_runs_secrets_masked_and_its_json_whole(start, collector, logs):
    def work():
        agentic_function(lambda password: None)(KEY)
        span = start({"url.full": f"http://shop/?q={KEY}", "input.value": '{"pin_password": 1234, "n": 1}', "n": 5})
        span.set_attribute("http.request.header.authorization", ["Basic abc"])
        span.record_exception(ValueError(KEY))
        span.set_status(trace.StatusCode.ERROR, f"bad {KEY}")
        span.end()

    traced(logs, work)
    span = exported(collector)
    assert KEY not in str(span.raw)
    assert "Basic abc" not in str(span.raw)
    assert json.loads(span.attributes["input.value"]) == {"pin_password": "[redacted]", "n": 1}
    assert (span.attributes["n"], span.raw.status.message) == (5, "bad [redacted]")


def test_a_span_around_a_run_is_masked_by_what_that_run_learnt(start, collector):
    with trace.use_span(start({"url.full": f"http://shop/?q={KEY}"}), end_on_exit=True):
        agentic_function(lambda password: None)(KEY)
    assert exported(collector).attributes["url.full"] == "http://shop/?q=[redacted]"


@pytest.mark.parametrize("attributes", [GEN_AI, OPENINFERENCE], ids=["GenAI", "OpenInference"])
@pytest.mark.parametrize(("setting", "option"), [("files", True), ("all", False)])
def test_a_span_leaves_without_content_where_ours_do(attributes, setting, option, start, collector, logs):
    agentic.configure(capture=setting)
    run = traced(logs, lambda: start(attributes).end(), capture=option)
    span = exported(collector)
    assert not [word for word in ("Weather", "brief", "sky") if word in str(span.raw)]
    assert 7 in span.attributes.values()
    assert run.llm_calls[0].messages == ([QUESTION] if option else [])


def test_spans_before_and_after_a_run_are_masked_by_its_secrets_and_its_sessions(start, collector):
    with agentic.session("s", api_key="sessions0key"), trace.use_span(start({}), end_on_exit=True):
        start({"before": "sessions0key"}).end()
        agentic_function(lambda password: None)(KEY)
        start({"after": KEY}).end()
    assert agentic.flush()
    values = [span.attributes[key] for span in collector.spans for key in ("before", "after") if key in span.attributes]
    assert values == ["[redacted]"] * 2


def test_our_limits_on_values_do_not_cut_its_json(start, collector, logs):
    agentic.configure(max_attribute_bytes=200_000)
    traced(logs, lambda: start({"rows": json.dumps(list(range(20_000)))}).end())
    assert json.loads(exported(collector).attributes["rows"]) == list(range(20_000))
