"""Our bytes against those of OpenTelemetry's own exporter."""

from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    TraceState,
    set_span_in_context,
)

import agentic
from agentic import agentic_function
from agentic._otel.provider import ids
from agentic_exporters.otlp.encode import Encoder
from agentic_exporters.otlp.request import items_in, request_bytes
from support.agents import ask
from support.collector import Collector

texts = st.text(max_size=8)
scalars = [texts, st.booleans(), st.integers(-(1 << 63), (1 << 63) - 1), st.floats(), st.binary(max_size=4)]
values = st.one_of(*scalars, *(st.lists(each, max_size=3) for each in scalars[:4]))
attributes = st.dictionaries(st.text(min_size=1, max_size=4), values, max_size=4)
times = st.integers(1, 1 << 62)
contexts = st.builds(
    SpanContext,
    st.integers(1, (1 << 128) - 1),
    st.integers(1, (1 << 64) - 1),
    st.booleans(),
    st.just(TraceFlags(TraceFlags.SAMPLED)),
    st.sampled_from([TraceState(), TraceState([("vendor", "a"), ("other", "b")])]),
)


@st.composite
def foreign_spans(draw):
    """Through the SDK, with limits low enough that it drops attributes, events and links."""
    exporter, tracers = InMemorySpanExporter(), []
    for _ in range(draw(st.integers(1, 2))):
        resource, limits = Resource(draw(attributes), draw(texts)), SpanLimits(3, 2, 2, 3, 2, 2)
        provider = TracerProvider(resource=resource, span_limits=limits, id_generator=ids, shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        for name in draw(st.sets(st.sampled_from(["http", "db", "é"]), min_size=1)):
            tracers.append(provider.get_tracer(name, draw(st.none() | texts), draw(texts), draw(attributes)))
    for _ in range(draw(st.integers(1, 3))):
        parent = draw(st.none() | contexts)
        span = draw(st.sampled_from(tracers)).start_span(
            draw(texts),
            parent and set_span_in_context(NonRecordingSpan(parent)),
            draw(st.sampled_from(SpanKind)),
            draw(attributes),
            draw(st.lists(st.builds(Link, contexts, attributes), max_size=3)),
            draw(times),
        )
        for event in draw(st.lists(st.tuples(texts, attributes, times), max_size=3)):
            span.add_event(*event)
        code = draw(st.sampled_from(StatusCode))
        span.set_status(code, draw(texts) if code is StatusCode.ERROR else None)
        span.end(draw(times))
    return exporter.get_finished_spans()


def flat(request):
    """Each span with its resource and its scope, as text, in which NaN equals itself."""
    return sorted(
        (str(span), str(scope.scope), scope.schema_url, str(resource.resource), resource.schema_url)
        for resource in request.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    )


@given(foreign_spans())
def test_a_span_of_any_shape_is_encoded_as_the_stock_exporter_does(spans):
    ours = request_bytes(map(Encoder().encode, spans))
    assert flat(ExportTraceServiceRequest.FromString(ours)) == flat(encode_spans(spans))
    assert request_bytes(items_in(ours)) == ours


@pytest.mark.parametrize("boundary", [1 << 14, 1 << 21])
def test_a_request_is_whole_where_its_length_needs_another_byte(boundary):
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("other")
    for length in range(boundary - 500, boundary, 1 if boundary < 100_000 else 50):
        span = tracer.start_span("long", attributes={"text": "x" * length})
        span.end()
        ours = request_bytes([Encoder().encode(span)])
        assert ExportTraceServiceRequest.FromString(ours) == encode_spans([span])


@agentic_function(kind="tool")
def look_up(value, fails):
    """Look it up."""
    if fails:
        raise ValueError(value)
    return value


@agentic_function(kind="agent")
def answer(steps):
    reply = ask("a-model")  # first, since its prompt would quote how long the steps took
    for step in steps:
        with suppress(ValueError):
            look_up(*step)
    return reply


def comparable(spans):
    """Without what differs between two runs: ids and times, and the order of attributes."""
    for span in spans:
        for name in ("trace_id", "span_id", "start_time_unix_nano", "end_time_unix_nano"):
            span.ClearField(name)
        span.parent_span_id = b"p" * len(span.parent_span_id)
        span.attributes.sort(key=lambda pair: pair.key)
        for event in span.events:
            event.ClearField("time_unix_nano")
    return list(map(str, spans))


def test_our_own_spans_are_what_the_stock_exporter_makes_of_the_sdks():
    data = st.recursive(st.none() | st.one_of(scalars), lambda inner: st.lists(inner) | st.dictionaries(texts, inner))

    def record(steps, user, **destination):
        agentic.configure(reset=True, save="never", **destination)
        with agentic.session("session", user=user):
            answer(steps)
        assert agentic.flush(30)

    @settings(max_examples=40)
    @given(st.lists(st.tuples(data, st.booleans()), max_size=3), st.text(min_size=1))
    def check(steps, user):
        collector.spans.clear()
        record(steps, user, endpoint=collector.url)
        record(steps, user, span_exporter=(exporter := InMemorySpanExporter()))
        stock = encode_spans(exporter.get_finished_spans()).resource_spans[0].scope_spans[0].spans
        assert len(stock) == len(steps) + 3
        assert comparable([span.raw for span in collector.spans]) == comparable(stock)

    with closing(Collector()) as collector:
        check()
