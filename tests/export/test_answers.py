"""What the sender makes of each answer of a collector."""

import email.utils
import itertools
import logging
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider

import agentic
from agentic import agentic_function
from agentic_exporters.support.process import process
from support import command, run, wait_for
from support.agents import work


def partial_success(rejected, message):
    answer = ExportTraceServiceResponse(partial_success={"rejected_spans": rejected, "error_message": message})
    return "application/x-protobuf", answer.SerializeToString()


def test_a_307_to_the_same_host_is_followed(collector):
    collector.answer = lambda body: 200 if collector.requests[-1].path == "/moved" else 307
    collector.reply_headers = {"Location": "/moved"}
    agentic.configure(endpoint=collector.url)
    work()
    assert agentic.flush()
    assert collector.names() == ["work"]


@pytest.mark.parametrize(("status", "host"), [(302, "127.0.0.1"), (307, "localhost")])
def test_another_redirect_is_a_failure_that_is_named(status, host, collector, warnings):
    collector.always(status)
    collector.reply_headers = {"Location": f"http://{host}:{collector.port}/login?ticket=private"}
    agentic.configure(endpoint=collector.url)
    work()
    assert f"(status {status}, a redirect to {host}/login)" in wait_for(warnings)[0]
    assert agentic.flush(0.1) is False
    assert {request.path for request in collector.requests} == {"/v1/traces"}
    collector.always(200)


@pytest.mark.parametrize("page", [("text/html", b"Sign in"), ("text/plain", b"\n<!doctype html><p>Sign in")])
def test_a_sign_in_page_is_no_delivery(page, collector, warnings):
    usual, collector.reply = collector.reply, page
    agentic.configure(endpoint=collector.url)
    work()
    assert "web page" in wait_for(warnings)[0]
    assert agentic.flush(0.1) is False
    collector.reply = usual
    assert agentic.flush()


# With 56 characters, the answer's bytes begin with a line break and "<".
@pytest.mark.parametrize("message", ["too old", "x" * 56])
def test_rejected_spans_are_counted_named_and_not_sent_again(message, any_collector, warnings):
    any_collector.reply = partial_success(1, message)
    agentic.configure(**any_collector.where)
    work()
    assert agentic.flush() is False
    assert f"rejected 1 spans: {message}" in warnings()[0]
    assert len(any_collector.requests) == 1


def test_a_rejection_in_json_is_understood(collector):
    collector.reply = ("application/json", b'{"partialSuccess": {"rejectedSpans": "1"}}')
    agentic.configure(endpoint=collector.url)
    work()
    assert agentic.flush() is False


def test_a_remark_that_rejects_nothing_is_a_delivery(any_collector):
    any_collector.reply = partial_success(0, "a newer version is out")
    agentic.configure(**any_collector.where)
    work()
    assert agentic.flush()


def test_all_spans_pass_a_size_limit_which_is_then_kept_to(any_collector):
    any_collector.answer = lambda body: 413 if len(body) > 1 << 20 else 200
    agentic.configure(**any_collector.where, save="never")
    burst = agentic_function(lambda: len([work("a word " * 700) for _ in range(999)]))
    burst()
    assert agentic.flush(60)
    assert len(any_collector.spans) == 1000
    assert max(request.size for request in any_collector.requests) > 1 << 20
    any_collector.requests.clear()
    burst()
    assert agentic.flush(60)
    assert max(request.size for request in any_collector.requests) <= 1 << 20


def test_what_piles_up_in_an_outage_passes_a_size_limit(any_collector):
    any_collector.always(503)
    agentic.configure(**any_collector.where, save="never")
    for _ in range(80):
        work("a word " * 700)
    wait_for(lambda: any_collector.requests)
    any_collector.answer = lambda body: 413 if len(body) > 100_000 else 200
    assert agentic.flush(30)
    assert len(any_collector.spans) == 80


@pytest.mark.parametrize("status", [400, 413])
def test_a_span_that_is_refused_alone_is_dropped_and_counted(status, any_collector):
    any_collector.always(status)
    agentic.configure(**any_collector.where)
    work()
    assert process.flush(30)
    assert process.take_losses() == 1
    assert len(any_collector.requests) == 1


def test_the_pause_that_a_collector_asks_for_holds_even_for_a_flush_and_exit(any_collector):
    any_collector.always(429)
    any_collector.reply_headers = {"Retry-After": 300}
    program = """
        agentic.configure(endpoint=sys.argv[1], protocol=sys.argv[2])
        for _ in range(3):
            agentic_function(int)()
            agentic.flush(0.2)
    """
    run(program, *any_collector.where.values())
    assert len(any_collector.requests) == 1


def test_a_pause_until_a_date_is_obeyed_and_then_over(collector):
    until, times = int(time.time()) + 2, []
    collector.answer = lambda body: times.append(time.time()) or (503 if len(times) == 1 else 200)
    collector.reply_headers = {"Retry-After": email.utils.formatdate(until, usegmt=True)}
    agentic.configure(endpoint=collector.url)
    work()
    assert agentic.flush(30)
    assert times[1] > until - 0.1


def test_throttling_two_requests_in_three_loses_nothing(any_collector):
    statuses = itertools.cycle([429, 429, 200])
    any_collector.answer = lambda body: next(statuses)
    agentic.configure(**any_collector.where, save="never", max_request_bytes=30_000)
    for number in range(150):
        work(number)
    assert agentic.flush(60)
    assert any_collector.outputs() == sorted(map(str, range(150)))


@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_spans_wait_for_what_an_operator_can_mend(status, any_collector):
    any_collector.always(status)
    agentic.configure(**any_collector.where, save="never")
    for number in range(4):
        work(number)
    wait_for(lambda: agentic.flush(0.01) or len(any_collector.requests) > 30)
    any_collector.always(200)
    assert agentic.flush(30)
    assert any_collector.outputs() == ["0", "1", "2", "3"]


def test_a_span_that_breaks_the_collector_loses_only_itself(any_collector, warnings):
    any_collector.answer = lambda body: 500 if b"poison" in body else 200
    agentic.configure(**any_collector.where, save="never")
    values, later = [*range(10), "poison", *range(10, 20)], itertools.count(20)
    agentic_function(lambda: len([work(value) for value in values]), name="root")()
    wait_for(lambda: work(next(later)) and process.flush(0.05))
    assert process.take_losses() == 1
    assert any_collector.names() == ["root"] + ["work"] * next(later)
    assert "keeps failing on one span" in warnings()[-1]


def test_shutting_down_the_provider_sends_our_spans(any_collector):
    any_collector.answer = lambda body: 503 if len(any_collector.requests) == 1 else 200
    provider = TracerProvider(shutdown_on_exit=False)
    agentic.configure(**any_collector.where, tracer_provider=provider)
    work()
    provider.shutdown()
    assert any_collector.names() == ["work"]


def test_a_root_does_not_wait_for_a_failing_collector_when_logging_is_silenced(any_collector, monkeypatch):
    any_collector.always(503)
    agentic.configure(**any_collector.where, flush_on_root=True)
    outcomes, flush = [], process.flush_healthy
    monkeypatch.setattr(process, "flush_healthy", lambda: outcomes.append(flush(timeout=1e9)))
    logging.disable()
    try:
        work()
    finally:
        logging.disable(logging.NOTSET)
    assert outcomes == [False]
    any_collector.always(200)


def test_a_header_that_cannot_be_sent_is_not_logged(any_collector):
    program = """
        agentic.configure(endpoint=sys.argv[1], protocol=sys.argv[2])
        agentic_function(int)()
        print(agentic.flush(1), flush=True)
        os._exit(0)
    """
    done = run(program, *any_collector.where.values(), OTEL_EXPORTER_OTLP_HEADERS="key=hunter2%0Amore")
    assert done.stdout == "False\n"
    assert "hunter2" not in done.stderr


def test_a_span_that_ends_while_python_finalizes_is_sent_without_a_warning(collector):
    program = """
        agentic.configure(endpoint=sys.argv[1], save="never")
        class Last:
            close = staticmethod(agentic_function(lambda: 1, name="close"))
            def __del__(self):
                self.close()
        last = Last()
        if sys.argv[2] == "used":
            last.close()
    """
    assert run(program, collector.url, "unused").stderr == ""
    assert run(program, collector.url, "used").stderr == ""
    assert collector.names() == ["close"] * 3


def test_send_keeps_the_attributes_of_the_resource(any_collector):
    run("agentic_function(int)()", OTEL_RESOURCE_ATTRIBUTES="deployment.environment.name=staging")
    command("send", "--endpoint", any_collector.url, "--protocol", any_collector.protocol)
    assert any_collector.spans[0].resource["deployment.environment.name"] == "staging"
