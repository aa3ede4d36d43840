import json
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import StatusCode

import agentic
from agentic import agentic_function
from agentic_exporters import RunProcessor
from agentic_exporters.otlp.destination import Destination
from support import saved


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
    assert attributes["code.file.path"] == __file__
    assert attributes["code.function.name"].endswith(".divide")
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


def test_spans_that_an_old_token_could_not_send_go_out_with_the_new_one(collector):
    collector.answer = lambda body: 200 if collector.requests[-1].headers["key"] == "new" else 401
    agentic.configure(endpoint=collector.url, headers={"key": "old"})
    divide(1, 1)
    assert agentic.flush(0.3) is False
    agentic.configure(headers={"key": "new"})
    assert agentic.flush(30)
    assert collector.names() == ["divide"]
