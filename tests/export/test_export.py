import json
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import StatusCode

import agentic
from agentic import agentic_function
from agentic_exporters import RunProcessor
from agentic_exporters.otlp.destination import Destination
from support import free_port, lines, run, saved


@agentic_function
def divide(a, b):
    """Divide."""
    return a / b


def test_a_span_says_what_its_node_says(agentic_capture):
    divide(1, 2)
    with suppress(ZeroDivisionError):
        divide(1, 0)
    (good, bad), node = agentic_capture.spans, agentic_capture.runs[0]
    assert (f"{good.context.trace_id:032x}", f"{good.context.span_id:016x}") == (node.trace_id, node.span_id)
    assert (good.start_time // 1000 / 1e6, good.end_time // 1000 / 1e6) == (node.start_time, node.end_time)
    attributes = good.attributes
    assert (good.name, attributes["agentic.path"], attributes["agentic.docstring"]) == ("divide", "divide", "Divide.")
    assert (json.loads(attributes["input.value"]), attributes["output.value"]) == ({"a": 1, "b": 2}, "0.5")
    assert attributes["code.file.path"] == __file__ and attributes["code.function.name"].endswith(".divide")
    assert (bad.status.status_code, bad.attributes["error.type"]) == (StatusCode.ERROR, "ZeroDivisionError")
    assert "return a / b" in bad.events[0].attributes["exception.stacktrace"]


def test_spans_arrive_with_service_and_headers(any_collector):
    agentic.configure(
        endpoint=any_collector.url, protocol=any_collector.protocol, service_name="shop", headers={"X-Team": "k"}
    )
    divide(1, 2)
    assert agentic.flush() is True
    (span,) = any_collector.spans
    assert (span.service, span.span_id) == ("shop", divide.context.span_id)
    assert any_collector.requests[0].headers["x-team"] == "k"


@pytest.mark.parametrize(
    ("endpoint", "protocol", "url", "grpc"),
    [
        ("localhost:4317", None, "http://localhost:4317", True),
        ("http://jaeger:4318", None, "http://jaeger:4318/v1/traces", False),
        ("http://jaeger:4318/v1/traces/", None, "http://jaeger:4318/v1/traces", False),
        ("https://x.example/api/otel", None, "https://x.example/api/otel/v1/traces", False),
        ("x.example:443", "grpc", "https://x.example:443", True),
        ("http://jaeger:4317", "http/protobuf", "http://jaeger:4317/v1/traces", False),
    ],
)
def test_the_endpoint_decides_the_protocol(endpoint, protocol, url, grpc):
    assert Destination.parse(endpoint, protocol, None) == Destination(url, grpc)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"save": "sometimes"}, "'always', 'errors', 'never'"),
        ({"capture": True}, "'all', 'files', 'none'"),
        ({"protocol": "udp"}, "'grpc'"),
        ({"endpoint": "ftp://x"}, "http://host:port"),
        ({"endpoint": "localhost:port"}, "http://host:port"),
        ({"max_nodes": 0}, "from 1"),
        ({"redact_patterns": ["("]}, "regular expression"),
        ({"prices": {"m": {"input": 1}}}, "output"),
        ({"logdir": "x"}, "log_dir"),
    ],
)
def test_a_bad_setting_raises_and_changes_nothing(options, named, logs):
    with pytest.raises((TypeError, ValueError), match=named):
        agentic.configure(**{"save": "never", **options})
    divide(1, 1)
    assert len(saved(logs)) == 1


def test_a_bad_variable_warns_once_and_an_argument_beats_a_good_one(logs):
    program = 'agentic_function(print)(); agentic.configure(log_dir="argument"); agentic_function(print)()'
    done = run(program, AGENTIC_SAVE="maybe", AGENTIC_LOG_DIR="variable")
    assert done.stderr.count("\n") == 1 and "always, errors, never" in done.stderr
    assert (len(saved("variable")), len(saved("argument"))) == (1, 1)


def test_the_standard_variables_are_enough_and_exit_flushes(collector):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_HEADERS": "a=b"}
    run("agentic_function(print)()", OTEL_TRACES_EXPORTER="none", **variables)
    assert not collector.requests
    run("agentic_function(print)()", OTEL_SERVICE_NAME="env", **variables)
    assert [(span.name, span.service) for span in collector.spans] == [("print", "env")]
    assert (collector.requests[0].path, collector.requests[0].headers["a"]) == ("/v1/traces", "b")


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_collector_that_is_down_costs_one_warning(protocol, logs):
    done = run(f"""
        agentic.configure(endpoint="127.0.0.1:{free_port()}", protocol="{protocol}")
        print(agentic_function(lambda: "result")(), agentic.flush(1.5))
    """)
    assert done.stdout == "result False\n" and len(saved(logs)) == 1
    assert done.stderr.count("\n") == 1 and "not reaching" in done.stderr


def test_importing_has_no_side_effects():
    done = run("""
        import threading
        from opentelemetry import trace
        loaded = [m for m in sys.modules if m.startswith(("agentic.cli", "click", "rich", "grpc", "openai", "urllib3"))]
        print(threading.active_count(), loaded, os.path.exists("agentic"))
        agentic_function(lambda: 1)()
        print(type(trace.get_tracer_provider()).__name__)
    """)
    assert done.stdout == "1 [] False\nProxyTracerProvider\n"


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
        assert agentic.flush()
    """
    assert run(APPLICATION + program, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url).stderr == ""
    assert collector.names() == ["ours"] and len(saved(logs)) == 2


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
    assert int(root["trace_id"], 16) and root["trace_id"] == child["trace_id"]
    assert root["span_id"] == child["parent_span_id"] != child["span_id"]


def test_the_span_processor_does_the_saving_and_can_be_added_by_hand(logs):
    seen = []

    class After(RunProcessor.__base__):
        def on_end(self, span):
            seen.append(len(saved(logs)))

    provider = TracerProvider()
    provider.add_span_processor(RunProcessor())
    provider.add_span_processor(After())
    agentic.configure(tracer_provider=provider)
    divide(1, 2)
    assert seen == [1] == [len(saved(logs))]


def test_tracing_leaves_a_seeded_programs_random_numbers_alone():
    done = run("import random; random.seed(1); agentic_function(int)(); print(random.random())")
    assert done.stdout == "0.13436424411240122\n"


def test_spans_that_an_old_token_could_not_send_go_out_with_the_new_one(collector):
    collector.answer = lambda body: 200 if collector.requests[-1].headers["key"] == "new" else 401
    agentic.configure(endpoint=collector.url, headers={"key": "old"})
    divide(1, 1)
    assert agentic.flush(0.3) is False
    agentic.configure(headers={"key": "new"})
    assert agentic.flush() and collector.names() == ["divide"]


def test_a_bad_sdk_limit_is_named_and_spans_still_go_out(collector):
    done = run("agentic_function(int)()", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_ATTRIBUTE_COUNT_LIMIT="abc")
    assert "OTEL_ATTRIBUTE_COUNT_LIMIT" in done.stderr and collector.names() == ["int"]
