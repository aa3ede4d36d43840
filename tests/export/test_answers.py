"""What the sender makes of each answer of a collector."""

import email.utils
import itertools
import logging
import math
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider

import agentic
from agentic import agentic_function
from agentic_exporters.otlp import sender
from agentic_exporters.otlp.answers import outcome_of_success
from agentic_exporters.otlp.item import Verdict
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
    assert agentic.flush(30)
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


@pytest.mark.parametrize(
    ("kind", "body", "quote"),
    [
        ("text/html", b"Sign in", "Sign in"),
        ("text/plain", b"\n<!doctype html><p>Sign in", "web page: <!doctype html><p>Sign in"),
        ("application/json", b'{"error": "invalid api key"}', '{"error": "invalid api key"}'),
        ("application/x-protobuf", b"\n\xff\xfebroken", r"\xff\xfebroken"),
        ("application/x-protobuf", Status(code=16, message="no such tenant").SerializeToString(), "no such tenant"),
    ],
)
def test_a_200_whose_body_is_no_success_is_a_failure_that_quotes_it(kind, body, quote, any_collector, warnings):
    usual = any_collector.reply
    any_collector.reply = (kind, body)
    agentic.configure(**any_collector.where)
    work()
    assert quote in wait_for(warnings)[0]
    assert agentic.flush(0.1) is False
    any_collector.reply = usual
    assert agentic.flush(30)


@pytest.mark.parametrize(
    "body",
    [
        b'{"errors": [{"detail": "no"}]}',
        b'{"success": false}',
        b'{"status": "error"}',
        b'{"status_code": 401}',
        b'{"message": "Unauthorized"}',
        b'"invalid token"',
        b'{"partialSuccess": ',
        b"no healthy upstream",
    ],
)
def test_the_usual_ways_to_report_a_failure_are_understood(body):
    assert outcome_of_success(body).verdict is Verdict.FAILED


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\n\x00",
        b"{}",
        b"null",
        b'"OK"',
        b"Accepted\n",
        b'{"partialSuccess": {}}',
        b'{"text": "Success", "code": 0}',
        b'{"itemsReceived": 1, "itemsAccepted": 1, "errors": []}',
        b'{"id": "7", "name": "ingestion-job", "data": {"error": "a span of ours"}, "stacktrace": null}',
        b'{"status": "queued", "message": "Traces received with no errors", "error": null}',
    ],
)
def test_a_harmless_body_is_a_delivery(body, collector, warnings):
    collector.reply = ("application/json", body)
    agentic.configure(endpoint=collector.url)
    work()
    assert agentic.flush(30)
    assert (len(collector.requests), warnings()) == (1, [])


def test_the_message_of_an_error_is_logged_short_and_without_the_key(collector, warnings):
    status = Status(code=3, message="key hunter2-hunter2 is\nunknown " + "x" * 5000)
    collector.reply = ("application/x-protobuf", status.SerializeToString())
    collector.always(400)
    agentic.configure(endpoint=collector.url, headers={"authorization": "Bearer hunter2-hunter2"})
    work()
    warning = wait_for(warnings)[0]
    assert "(status 400 Bad Request: key [redacted] is unknown xxx" in warning
    assert len(warning) < 500
    collector.reply = ("application/x-protobuf", b"")
    collector.always(200)


@pytest.mark.parametrize("status", [200, 302, 503])
def test_only_the_start_of_a_body_with_no_end_is_read(status, warnings, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")

    class Endless(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(f"HTTP/1.0 {status} So\r\nLocation: /more\r\n\r\n".encode())
            with suppress(OSError):
                for _ in range(2000):  # 120 MB, which bounds the test if the reader has no bound
                    self.wfile.write(b"more, " * 10_000)
                is_read_whole.set()

    is_read_whole = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Endless) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        agentic.configure(endpoint=f"http://127.0.0.1:{server.server_port}")
        work()
        assert ("a redirect" if status == 302 else "more, more") in wait_for(warnings)[0]
    assert not is_read_whole.is_set()


@pytest.mark.parametrize(
    "start",
    [
        b"HTTP/1.1 200 ",
        b"HTTP/1.1 200 OK\r\nX: ",
        b"HTTP/1.1 200 OK\r\nContent-Length: 60000\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
    ],
    ids=["status line", "headers", "body", "size of a chunk"],
)
@pytest.mark.parametrize("is_proxy", [False, True])
def test_an_answer_that_trickles_in_times_out(start, is_proxy, warnings, monkeypatch):
    class Trickle(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(start)
            with suppress(OSError):
                while not is_over.wait(0.02):
                    self.wfile.write(b"0")

    is_over = threading.Event()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    with ThreadingHTTPServer(("127.0.0.1", 0), Trickle) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        if is_proxy:
            monkeypatch.setenv("http_proxy", url)
            monkeypatch.setenv("no_proxy", "unused.invalid")
        agentic.configure(endpoint=url, save="never")
        work()
        try:
            assert "timed out" in wait_for(warnings)[0]
        finally:
            is_over.set()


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
    assert agentic.flush(30)


def test_all_spans_pass_a_size_limit_which_is_then_kept_to(any_collector, monkeypatch):
    monkeypatch.setattr(sender, "_SIZE_LIMIT_SECONDS", math.inf)
    any_collector.answer = lambda body: 413 if len(body) > 1 << 20 else 200
    # With `export_if`, a run's spans reach the queue all at once, however slowly they were made.
    agentic.configure(**any_collector.where, save="never", export_if=lambda root: True)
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
    wait_for(lambda: len(collector.spans) >= 3)  # a program that is shutting down can't wait for the answer
    assert collector.names() == ["close"] * 3


def test_send_keeps_the_attributes_of_the_resource(any_collector):
    run("agentic_function(int)()", OTEL_RESOURCE_ATTRIBUTES="deployment.environment.name=staging")
    command("send", "--endpoint", any_collector.url, "--protocol", any_collector.protocol)
    assert any_collector.spans[0].resource["deployment.environment.name"] == "staging"
