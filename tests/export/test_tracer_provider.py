"""An application that has its own OpenTelemetry set-up."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.sampling import DEFAULT_ON

from agentic._otel.sampler import FollowParent
from support import lines, run, saved

APPLICATION = """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, sampling
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        tracer, exporter = trace.get_tracer("app"), InMemorySpanExporter()

        def set_up(**options):
            provider = TracerProvider(**options)
            provider.add_span_processor(SimpleSpanProcessor(exporter))
            trace.set_tracer_provider(provider)

        @agentic_function
        def ours():
            with tracer.start_as_current_span("below"):
                return agentic.current().summarize()
"""


def test_a_provider_set_after_our_first_call_is_joined_and_gets_no_second_exporter(collector, logs):
    program = """
        ours(); set_up()
        with tracer.start_as_current_span("above"):
            ours()
        below, own, above = exporter.get_finished_spans()
        assert (below.parent.span_id, own.parent.span_id) == (own.context.span_id, above.context.span_id)
        assert agentic.flush(30)
    """
    assert run(APPLICATION + program, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url).stderr == ""
    assert collector.names() == ["ours"]
    assert len(saved(logs)) == 2


def test_a_named_endpoint_gets_only_the_traces_that_have_our_spans(collector):
    program = """
        set_up(); agentic.configure(endpoint=sys.argv[1])
        tracer.start_span("health check").end()
        with tracer.start_as_current_span("request"):
            tracer.start_span("earlier").end()
            ours()
    """
    run(APPLICATION + program, collector.url)
    assert collector.names() == ["below", "earlier", "ours", "request"]


def test_set_global_lets_other_libraries_use_our_provider(collector):
    program = (
        "        agentic.configure(endpoint=sys.argv[1], set_global=True); ours(); tracer.start_span('other').end()"
    )
    run(APPLICATION + program, collector.url)
    assert collector.names() == ["below", "other", "ours"]


@pytest.mark.parametrize(
    ("set_up", "env"),
    [
        ("set_up(sampler=sampling.ALWAYS_OFF)", {}),
        ("set_up()", {"OTEL_SDK_DISABLED": "true"}),
        ("pass", {"OTEL_TRACES_SAMPLER": "always_off"}),
        ("trace.set_tracer_provider(trace.NoOpTracerProvider())", {}),
        ("trace.set_tracer_provider(type('Own', (), {'get_tracer': lambda *a, **k: trace.NoOpTracer()})())", {}),
    ],
)
def test_with_no_span_recorded_the_tree_is_still_built_and_saved(set_up, env, logs):
    program = f"""
        {set_up}
        with tracer.start_as_current_span("request"):
            print(agentic_function(lambda: ours(), name="outer", render="silent")())
        assert not exporter.get_finished_spans()
    """
    done = run(APPLICATION + program, **env)
    assert (done.stdout.split("\n")[1], done.stderr) == ("- outer.ours()  <-- Current Call", "")
    root, child = lines(*saved(logs))
    assert int(root["trace_id"], 16)
    assert root["trace_id"] == child["trace_id"]
    assert root["span_id"] == child["parent_span_id"] != child["span_id"]


@pytest.mark.parametrize("span_id", [0, 7])
@pytest.mark.parametrize("flags", [0, 1])
@pytest.mark.parametrize("is_remote", [False, True])
def test_our_own_provider_samples_as_the_sdks_default_does(span_id, flags, is_remote):
    parent = trace.SpanContext(5, span_id, is_remote, trace.TraceFlags(flags), trace.TraceState([("vendor", "a")]))
    asked = (trace.set_span_in_context(trace.NonRecordingSpan(parent)), 5, "work", None, {"kind": "tool"})
    assert vars(FollowParent().should_sample(*asked)) == vars(DEFAULT_ON.should_sample(*asked))
