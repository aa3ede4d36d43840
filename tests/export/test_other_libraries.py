"""What is left of another library's span when it leaves through us."""

import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import Link, SpanContext, StatusCode

import agentic
from agentic import agentic_function
from support import command, wait_for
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
    ],
)
def test_a_name_does_not_quote_what_is_withheld(name, attributes, left, export):
    assert export(name, attributes, capture="files").name == left
