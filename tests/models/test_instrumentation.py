"""Model calls that other libraries trace."""

import pytest
from opentelemetry.sdk.trace import TracerProvider

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from support import run, saved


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


def test_other_libraries_spans_get_the_prices_that_the_run_began_with():
    agentic.configure(tracer_provider=(provider := TracerProvider()), prices={"m": {"input": 1, "output": 1}})

    @agentic_function
    def main():
        agentic.configure(prices={"m": {"input": 500, "output": 500}})
        attributes = {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 1_000_000}
        provider.get_tracer("other").start_span("chat", attributes=attributes).end()

    main()
    assert main.context.usage.cost == 1
