import json
import shutil
import subprocess

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import StatusCode

import agentic
from agentic import agentic_function
from agentic_exporters.support.process import process
from support import REPO, command, lines, saved, wait_for
from support.delivery import call_until_a_span_is_given_up, leave_uncut_span

pytestmark = pytest.mark.service


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_the_trace_in_jaeger_matches_the_saved_run(jaeger, protocol, logs):
    command("demo", "--endpoint", getattr(jaeger, protocol), OTEL_EXPORTER_OTLP_PROTOCOL=protocol)
    records = lines(*saved(logs))
    chats = [call for record in records for call in record["llm_calls"]]
    spans = jaeger.trace(records[0]["trace_id"], len(records) + len(chats))
    assert set(spans) == {each["span_id"] for each in records + chats}
    for record in records:
        span = spans[record["span_id"]]
        assert (span.name.split()[-1], span.parent) == (record["name"], record["parent_span_id"])
        assert (span.start // 1000 / 1e6, span.end // 1000 / 1e6) == (record["start_time"], record["end_time"])
        assert (span.status.get("code") == 2) == (record["status"] == "error")
        assert span.status.get("message", "") == record["error"]
        assert json.loads(span.attributes["input.value"]) == record["params"]
        assert json.loads(span.attributes.get("output.value", "null")) == record["output"]
    for call in chats:
        assert spans[call["span_id"]].parent == call["parent_span_id"]


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_a_call_with_200_kb_in_every_place_arrives(jaeger, protocol):
    @agentic_function
    def big(text):
        raise ValueError(text)

    agentic.configure(endpoint=getattr(jaeger, protocol), protocol=protocol)
    with pytest.raises(ValueError):
        big("汉字" * 35_000)
    assert agentic.flush(30)
    (span,) = jaeger.trace(big.context.trace_id, 1).values()
    assert "…[cut: 70000 chars]" in json.loads(span.attributes["input.value"])["text"]


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_another_librarys_span_that_is_too_long_arrives_cut_and_so_do_later_spans(jaeger, protocol):
    provider = TracerProvider(shutdown_on_exit=False)
    agentic.configure(endpoint=getattr(jaeger, protocol), protocol=protocol, tracer_provider=provider)
    text = "a word. " * 8875
    attributes = {"text": text, "list": ["<b>"] * 9000, "bytes": text.encode(), text: "a long name"}

    @agentic_function
    def first():
        with provider.get_tracer("other").start_as_current_span(text, attributes=attributes) as span:
            span.add_event(text, attributes)
            span.set_status(StatusCode.ERROR, text)

    later = agentic_function(lambda: 1)
    first()
    later()
    assert agentic.flush(30)
    (other,) = [span for span in jaeger.trace(first.context.trace_id, 2).values() if span.parent]
    assert other.attributes["text"].endswith("…[cut: 71000 chars]")
    assert list(jaeger.trace(later.context.trace_id, 1)) == [later.context.span_id]


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_an_outbox_that_holds_a_span_that_is_too_long_drains(jaeger, protocol, logs):
    endpoint = getattr(jaeger, protocol)
    trace_id = leave_uncut_span(logs, endpoint, protocol)
    agentic.configure(endpoint=endpoint, protocol=protocol)
    later = agentic_function(lambda: 1)
    later()
    wait_for(lambda: not list(logs.glob("outbox/*/*.otlp")))
    assert agentic.flush(30)
    assert len(jaeger.trace(trace_id, 1)) == len(jaeger.trace(later.context.trace_id, 1)) == 1


def test_a_span_that_jaeger_cannot_store_loses_only_itself_and_the_reason_is_logged(jaeger, warnings):
    agentic.configure(endpoint=jaeger.http, max_attribute_bytes=100_000, max_value_bytes=1 << 20)
    agentic_function(lambda *parts: None)(*(f"word {number} " * 1500 for number in range(7)))
    later, traces = agentic_function(lambda: 1), []
    call_until_a_span_is_given_up(lambda: later() and traces.append(later.context.trace_id), warnings)
    assert process.take_losses() == 1
    assert all(jaeger.trace(trace_id, 1) for trace_id in traces)
    assert "65000" in warnings()[-1]


def test_a_trace_survives_a_restart(jaeger):
    agentic.configure(endpoint=jaeger.http)
    kept = agentic_function(lambda: 1)
    kept()
    assert agentic.flush(30)
    jaeger.stop()
    jaeger.start()
    assert list(jaeger.spans(kept.context.trace_id)) == [kept.context.span_id]


def test_the_compose_file_is_valid_and_publishes_on_loopback_only():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    config = json.loads(subprocess.check_output([*compose, "config", "--format", "json"], cwd=REPO))
    service = config["services"]["jaeger"]
    assert {(port["host_ip"], port["target"]) for port in service["ports"]} == {
        ("127.0.0.1", port) for port in (4317, 4318, 16686)
    }
    mounts = {volume["type"]: volume for volume in service["volumes"]}
    assert mounts["bind"]["source"] == str(REPO / "exporters/config/jaeger.yaml")
    assert service["environment"]["JAEGER_DATA"].startswith(mounts["volume"]["target"] + "/")


def test_a_run_saved_while_jaeger_is_down_is_sent_later_as_live_export_would_have(jaeger, logs):
    command("demo", "--endpoint", jaeger.http)
    jaeger.stop()
    try:
        command("demo", "--endpoint", jaeger.http, code=1)
    finally:
        jaeger.start()
    live, missed = (lines(path) for path in saved(logs))
    assert not jaeger.spans(missed[0]["trace_id"])
    command("send", "--endpoint", jaeger.grpc, "--protocol", "grpc")

    def shape(records):
        spans = jaeger.trace(records[0]["trace_id"], 18)
        assert {record["span_id"] for record in records} < set(spans)
        return sorted(
            repr(
                (s.name, s.service, s.kind, s.status, s.events, s.parent and spans[s.parent].name, sorted(s.attributes))
            )
            for s in spans.values()
        )

    assert shape(missed) == shape(live)
