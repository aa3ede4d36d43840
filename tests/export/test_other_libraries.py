"""What is left of another library's span when it leaves through us."""

import json

import pytest
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link, SpanContext, StatusCode

import agentic
from agentic import agentic_function
from support import command, saved, wait_for
from support.delivery import leave_uncut_span

PRIVATE = "my-diagnosis"
LONG = "a word. " * 8875


@pytest.fixture
def export(collector):
    """A function that makes a span inside a run, and returns it as the collector got it."""

    def export(name="other", attributes=None, *, inside=lambda span: None, link=None, **settings):
        provider = TracerProvider(shutdown_on_exit=False)
        agentic.configure(endpoint=collector.url, tracer_provider=provider, **settings)
        links = [Link(SpanContext(1, 1, is_remote=True), link)] if link else []

        @agentic_function
        def root():
            with provider.get_tracer("other").start_as_current_span(name, attributes=attributes, links=links) as span:
                inside(span)

        root()
        assert agentic.flush(30)
        (span,) = [span for span in collector.spans if span.parent]
        return span

    return export


def test_every_part_keeps_to_the_limit(export):
    def inside(span):
        span.add_event(LONG, attributes)
        span.set_status(StatusCode.ERROR, LONG)

    attributes = {"text": LONG, "wide": "汉" * 1000, "list": ["word"] * 9000, "bytes": LONG.encode(), LONG: "a"}
    span = export(LONG, attributes, inside=inside, link=attributes, max_attribute_bytes=2000).raw
    (event,), (link,) = span.events, span.links
    pairs = [*span.attributes, *event.attributes, *link.attributes]
    texts = [span.name, span.status.message, event.name, *(pair.key for pair in pairs)]
    values = [pair.value.bytes_value or pair.value.string_value.encode() for pair in pairs]
    assert len(values) == 15
    assert all(0 < len(each) <= 2000 for each in [*values, *map(str.encode, texts)])


def test_json_that_is_cut_stays_valid_and_short_values_stay_whole(export):
    span = export(attributes={"rows": json.dumps([{"n": n, "text": "a word " * 50} for n in range(500)]), "n": 3})
    assert len(span.attributes["rows"].encode()) <= 60_000
    assert json.loads(span.attributes["rows"])[0]["n"] == 0
    assert span.attributes["n"] == 3


def test_a_span_with_many_long_attributes_fits_one_request(export):
    span = export(attributes={f"text.{number}": LONG for number in range(60)}, redact=False)
    assert len(span.attributes) == 60
    assert span.raw.ByteSize() <= 3 << 20


@pytest.mark.parametrize("by_command", [False, True])
def test_a_span_that_waited_uncut_in_the_outbox_is_cut(by_command, any_collector, logs):
    leave_uncut_span(logs, any_collector.url, any_collector.protocol)
    if by_command:
        command("send", "--outbox", "--endpoint", any_collector.url, "--protocol", any_collector.protocol)
    else:
        agentic.configure(**any_collector.where)
        agentic_function(int)()
    wait_for(lambda: "left" in any_collector.names())
    (text,) = [span.attributes["text"] for span in any_collector.spans if span.name == "left"]
    assert len(text.encode()) == 60_000
    assert text.endswith("…[cut: 71000 chars]")


CONTENT = {
    "gcp.vertex.agent.llm_request": json.dumps({"contents": PRIVATE}),
    "anthropic.tool_result.content": PRIVATE,
    "gen_ai.input.messages": json.dumps([PRIVATE]),
    "gen_ai.request.user_prompt": PRIVATE,
    "db.statement": f"SELECT '{PRIVATE}'",
    "url.path": f"/search/{PRIVATE}",
    "a.library.of.next.year": [PRIVATE],
    "patient.weight": 81,
}
NO_CONTENT = {"gen_ai.request.model": "small", "gen_ai.usage.input_tokens": 7, "http.response.status_code": 200}


def fail(span):
    span.add_event(f"asked about {PRIVATE}")
    span.add_event("gen_ai.user.message", {"content": PRIVATE})
    span.record_exception(ValueError(PRIVATE), {"body": PRIVATE})
    span.set_status(StatusCode.ERROR, PRIVATE)


@pytest.mark.parametrize("capture", ["files", "none"])
def test_only_what_is_known_to_carry_no_content_leaves(capture, export):
    url = {"url.full": f"https://ann:pw@shop.example:8443/{PRIVATE}?q={PRIVATE}"}
    span = export(attributes=CONTENT | NO_CONTENT | url, inside=fail, link=CONTENT, capture=capture)
    assert PRIVATE.encode() not in span.raw.SerializeToString()
    assert span.attributes == NO_CONTENT | {"url.full": "https://shop.example:8443"}
    (event,), (link,) = span.raw.events, span.raw.links
    assert event.name == "exception"
    assert [pair.key for pair in event.attributes] == ["exception.type", "exception.escaped"]
    assert list(link.attributes) == []
    assert (span.raw.status.code, span.raw.status.message) == (StatusCode.ERROR.value, "")


def test_by_default_the_content_leaves(export):
    span = export(attributes=CONTENT, inside=fail)
    assert set(span.attributes) == set(CONTENT)
    assert (len(span.raw.events), span.raw.status.message) == (3, PRIVATE)


@pytest.mark.parametrize(
    ("name", "attributes", "left"),
    [
        (f"GET /search/{PRIVATE}", {"url.path": f"/search/{PRIVATE}"}, "GET"),
        (f"https://shop.example/?q={PRIVATE}", {"http.url": f"https://shop.example/?q={PRIVATE}"}, "span"),
        (f"SELECT * WHERE a = '{PRIVATE}'", {"db.statement": f"SELECT * WHERE a = '{PRIVATE}'"}, "SELECT"),
        ("GET /search", {"url.path": "/search", "http.route": "/search"}, "GET /search"),
        ("SELECT orders", {"db.statement": "SELECT id FROM orders"}, "SELECT orders"),
        ("chat vendor/small", {}, "chat vendor/small"),
        ("search: am I ill", {"input.value": "am I ill"}, "search"),
        ("search: am I i…", {"input.value": "am I ill, doctor?"}, "search"),
        ("search flu", {"input.value": '{"query": "flu"}'}, "search"),
        ("search 感冒", {"input.value": json.dumps({"query": "感冒了吗"})}, "search"),
        ("lookup(ann)", {"names": ["bob", "ann"], "agent.name": "planner"}, "lookup"),
        ("GET ann@shop.example", {"db.statement": "GET ann@shop.example"}, "GET"),
        ("order 8812", {"order.id": 8812}, "order"),
        ("HIV test results", {"input.value": "HIV test results"}, "span"),
        ("execute_tool refund", {"gen_ai.tool.name": "refund", "input.value": '["refund"]'}, "execute_tool refund"),
        ("ChatModel", {"metadata": '{"class": "ChatModel"}'}, "ChatModel"),
    ],
)
def test_a_name_does_not_quote_what_is_withheld(name, attributes, left, export):
    assert export(name, attributes, capture="files").name == left


def test_a_name_does_not_quote_an_event(export):
    span = export(f"ask {PRIVATE}", inside=lambda span: span.add_event("asked", {"text": PRIVATE}), capture="files")
    assert span.name == "ask"


def test_a_span_that_fails_keeps_its_name(export):
    stack = {"exception.stacktrace": 'with tracer.start_span("load the cart"):'}
    assert export("load the cart", inside=lambda span: span.add_event("exception", stack), capture="files").name == (
        "load the cart"
    )


CANARY = "Zk4Rw9Xb2Qm7Vt5Lp8Hs"
needs_binary_attributes = pytest.mark.skipif(
    "body" not in BoundedAttributes(attributes={"body": b"\xff"}),
    reason="this OpenTelemetry drops bytes that aren't text",
)


@pytest.mark.parametrize(
    "attributes",
    [
        {"process.command_args": ["mysql", "--password", CANARY]},
        {"process.command_args": [b"mysql", b"--password", CANARY.encode()]},
        {"password": CANARY.encode()},
        pytest.param({"body": b"\xff\x00 password=" + CANARY.encode()}, marks=needs_binary_attributes),
        {"body": CANARY.encode(), "password": CANARY},
        {"env.0.value": CANARY, "env.0.name": "DB_PASSWORD"},
        {"header_key": "x-api-key", "header_value": CANARY},
    ],
)
def test_a_secret_is_masked_in_any_type_of_attribute(attributes, export):
    span = export(attributes=attributes)
    assert set(span.attributes) == set(attributes)
    assert CANARY.encode() not in span.raw.SerializeToString()
    assert b"[redacted]" in span.raw.SerializeToString()


def test_a_number_under_a_secret_name_is_masked(export):
    assert export(attributes={"password": 48151623}).attributes == {"password": "[redacted]"}


@needs_binary_attributes
def test_harmless_values_of_any_type_stay_as_they_are(export):
    harmless = {"body": b"\xff\x00\xe9", "env.0.name": "HOME", "env.0.value": "/home/ann", "max_tokens": 4096}
    span = export(attributes=harmless | {"args": ["ls", "-l", "src"]})
    assert [value.string_value for value in span.attributes.pop("args").values] == ["ls", "-l", "src"]
    assert span.attributes == harmless


@pytest.mark.parametrize("named_in", ["event", "link", "status"])
def test_a_secret_that_one_part_names_is_masked_in_the_whole_span(named_in, export):
    def inside(span):
        span.add_event(f"got {CANARY}", {"out": CANARY})
        span.add_event("login", {"password": CANARY} if named_in == "event" else {})
        span.set_status(StatusCode.ERROR, f"password={CANARY}" if named_in == "status" else CANARY)

    link = {"password": CANARY} if named_in == "link" else None
    span = export(f"use {CANARY}", {"out": CANARY}, inside=inside, link=link)
    assert (span.name, span.attributes) == ("use [redacted]", {"out": "[redacted]"})
    assert CANARY.encode() not in span.raw.SerializeToString()


def run_with_resource(attributes, **settings):
    """Make a span of ours and another library's, whose scope has the same attributes as the resource."""
    provider = TracerProvider(resource=Resource(attributes), shutdown_on_exit=False)
    agentic.configure(tracer_provider=provider, **settings)
    tracer = provider.get_tracer("other", attributes=attributes)
    agentic_function(lambda: tracer.start_span("other").end())()
    assert agentic.flush(30)


@pytest.mark.parametrize(
    "attributes",
    [{"process.command_args": ["app", "--api-key", CANARY]}, {"env.0.name": "API_KEY", "env.0.value": CANARY}],
)
def test_the_resource_is_masked_in_requests_and_in_the_saved_run(attributes, collector, logs):
    bodies = []
    collector.answer = lambda body: bodies.append(body) or 200
    run_with_resource(attributes, endpoint=collector.url)
    assert [set(span.resource) for span in collector.spans] == [set(attributes)] * 2
    assert CANARY.encode() not in b"".join(bodies)
    (text,) = [path.read_text() for path in saved(logs)]
    assert set(json.loads(text.splitlines()[0])["run"]["resource"]) == set(attributes)
    assert CANARY not in text


def test_the_resource_is_masked_for_a_span_exporter(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", CANARY)
    exporter = InMemorySpanExporter()
    run_with_resource({"process.command_line": f"app {CANARY}"}, span_exporter=exporter)
    resources = [dict(span.resource.attributes) for span in exporter.get_finished_spans()]
    assert resources == [{"process.command_line": "app [redacted]"}] * 2


@pytest.mark.parametrize("capture", ["files", "none"])
def test_the_command_line_is_content(capture, collector, logs):
    run_with_resource({"process.command_args": ["ask", PRIVATE], "host.name": "a"}, **collector.where, capture=capture)
    assert [span.resource for span in collector.spans] == [{"host.name": "a"}] * 2
    assert (PRIVATE in saved(logs)[0].read_text()) == (capture == "files")
