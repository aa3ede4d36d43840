import asyncio
import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from support import lines, run, saved

counted = Runtime(lambda blocks, **options: Reply("ok", Usage(input_tokens=1000, output_tokens=100)), "mine")


@agentic_function
def ask(model=None):
    return counted.exec("Hi", model=model)


def test_usage_adds_up_over_a_subtree_and_an_unknown_price_is_none(logs):
    agentic.configure(prices={"mine": {"input": 1, "output": 10}})
    known = agentic_function(lambda: [ask(), ask()])
    main = agentic_function(lambda: [known(), ask("nobody knows")])
    main()
    for root in (main.context, agentic.load(*saved(logs))):
        assert root.children[0].usage == Usage(input_tokens=2000, output_tokens=200, cost=0.004)
        assert root.usage == Usage(input_tokens=3000, output_tokens=300, cost=None)


def test_the_bundled_table_prices_a_known_model():
    ask("gpt-4o-2024-08-06")
    assert ask.context.usage.cost == pytest.approx((1000 * 2.5 + 100 * 10) / 1e6)


def test_a_runtime_that_hands_on_to_another_counts_once():
    agentic.configure(prices={"mine": {"input": 1, "output": 10}})
    router = Runtime(lambda blocks, **options: counted.exec(blocks, context=""))
    main = agentic_function(lambda: router.exec("Hi"))
    main()
    assert main.context.usage == Usage(input_tokens=1000, output_tokens=100, cost=0.002)


def test_other_libraries_totals_and_wrapped_spans_are_not_counted_again(logs):
    agentic.configure(tracer_provider=(provider := TracerProvider()))
    tracer = provider.get_tracer("other")

    def span(operation):
        attributes = {"gen_ai.operation.name": operation, "gen_ai.usage.input_tokens": 5}
        return tracer.start_as_current_span(operation, attributes=attributes)

    @agentic_function
    def main():
        with span("invoke_agent"), span("chat"), tracer.start_as_current_span("POST"), span("chat"):
            pass

    main()
    assert main.context.usage.input_tokens == 5 == agentic.load(*saved(logs)).usage.input_tokens


def test_an_embedding_inside_a_model_call_adds_to_it_in_a_captured_run_too():
    agentic.configure(tracer_provider=(provider := TracerProvider()))

    def call(blocks, **options):
        attributes = {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 5}
        provider.get_tracer("other").start_span("embeddings", attributes=attributes).end()
        return Reply("ok", Usage(input_tokens=1000))

    with agentic.testing.capture() as got:
        agentic_function(lambda: Runtime(call).exec("Hi"))()
    assert got.runs[0].usage.input_tokens == 1005
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in got.spans) == 1005


@pytest.mark.service
@pytest.mark.parametrize("how", ["direct", "direct stream", "runtime", "runtime stream", "both"])
def test_the_instrumented_openai_sdk_nests_and_is_counted_once(how, server, collector, logs):
    program = """
        import openai
        from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
        agentic.configure(endpoint=sys.argv[2], set_global=True)
        OpenAIInstrumentor().instrument()
        client = openai.OpenAI(base_url=sys.argv[1], api_key="k")
        runtime = agentic.providers.OpenAIRuntime("m", client=client)
        request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}

        @agentic_function
        def step(how):
            if how in ("direct", "both"):
                client.chat.completions.create(**request)
            if how == "direct stream":
                list(client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}))
            if how in ("runtime", "both"):
                runtime.exec("Hi")
            if how == "runtime stream":
                list(runtime.stream("Hi"))

        agentic_function(lambda: step(sys.argv[3]), name="agent")()
    """
    assert run(program, server.url, collector.url, how).stderr == ""
    tokens = 200 if how == "both" else 100
    usage = agentic.load(*saved(logs)).usage
    assert (usage.input_tokens, usage.cache_read_tokens) == (tokens, tokens * 0.6)
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in collector.spans) == tokens
    ids = {span.span_id for span in collector.spans}
    assert [span.name for span in collector.spans if span.parent not in ids] == ["agent"]


def test_a_session_reaches_every_node_and_span_inside(collector, logs):
    agentic.configure(tracer_provider=(provider := TracerProvider()), endpoint=collector.url)

    @agentic_function(kind="agent")
    async def main():
        provider.get_tracer("other").start_span("theirs").end()
        with agentic.session("inner", step=2):
            await asyncio.to_thread(ask)

    with agentic.session(7, user="ann", plan="pro", api_key="abcdefgh"):
        asyncio.run(main())
    ask()
    assert agentic.flush()
    assert [(span.name, span.attributes.get("gen_ai.conversation.id")) for span in collector.spans] == [
        ("theirs", "7"), ("chat mine", "inner"), ("ask", "inner"), ("invoke_agent main", "7"),
        ("chat mine", None), ("ask", None),
    ]  # fmt: skip
    assert lines(saved(logs)[0])[1]["session"] == {
        "id": "inner",
        "user": "ann",
        "metadata": {"plan": "pro", "api_key": "[redacted]", "step": 2},
    }


def test_durations_and_tokens_go_to_the_applications_meter_provider():
    done = run("""
        from opentelemetry import metrics
        from opentelemetry.sdk.metrics import MeterProvider, export
        runtime = agentic.Runtime(lambda b, **o: agentic.Reply("", agentic.Usage(input_tokens=9, output_tokens=2)))
        ask = agentic_function(lambda: runtime.exec("Hi"))
        ask()
        metrics.set_meter_provider(MeterProvider([reader := export.InMemoryMetricReader()]))
        ask(), ask()
        print(reader.get_metrics_data().to_json())
    """)
    (resource,) = json.loads(done.stdout)["resource_metrics"]
    points = {m["name"]: m["data"]["data_points"] for scope in resource["scope_metrics"] for m in scope["metrics"]}
    tokens = {point["attributes"]["gen_ai.token.type"]: point["sum"] for point in points["gen_ai.client.token.usage"]}
    assert tokens == {"input": 18, "output": 4}
    assert [points[name][0]["count"] for name in ("gen_ai.client.operation.duration", "agentic.call.duration")] == [
        2,
        2,
    ]


@pytest.mark.parametrize("env", [{}, {"OTEL_SDK_DISABLED": "true"}])
def test_another_process_continues_the_trace_and_saves_its_own_part(env, logs):
    program = "import json\nwith agentic.resume(json.loads(sys.argv[1])): agentic_function(int)()"
    main = agentic_function(lambda: run(program, json.dumps(agentic.inject()), **env).stderr)
    assert main() == ""
    here, there = (lines(path)[0] for path in saved(logs))
    assert (there["trace_id"], there["parent_span_id"]) == (here["trace_id"], here["span_id"])


@pytest.mark.parametrize("carrier", [{}, {"traceparent": "nonsense"}, None])
def test_a_carrier_with_no_trace_changes_nothing(carrier):
    @agentic_function
    def main():
        with agentic.resume(carrier):
            assert trace.get_current_span().is_recording()
            ask()

    main()
    assert len(main.context.children) == 1
