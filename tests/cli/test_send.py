from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import agentic
from support import command, free_port, saved


def test_send_gives_the_spans_that_live_export_gave(record, logs, any_collector):
    where = {"endpoint": any_collector.url, "protocol": any_collector.protocol}
    agentic.configure(service_name="shop", **where)
    with agentic.session("s", user="u"):
        record(1)
    agentic.configure(capture="files")
    record(-1)
    assert agentic.flush()

    def taken():
        spans, any_collector.spans = any_collector.spans, []
        return {span.span_id: {**vars(span), "raw": [getattr(span.raw, name) for name in fields]} for span in spans}

    fields = ("kind", "start_time_unix_nano", "end_time_unix_nano", "status", "events")
    live = taken()
    out = command(
        "send", *saved(logs), *(f"--{name}={value}" for name, value in where.items()), "--header", "a=b"
    ).stdout
    assert taken() == live
    assert "Sent 6 spans of 2 runs" in out
    assert any_collector.requests[-1].headers["a"] == "b"


def test_send_fails_loudly(record, collector):
    record(1)
    collector.answer = lambda body: 401
    for endpoint in (collector.url, f"127.0.0.1:{free_port()}"):
        error = command("send", "--endpoint", endpoint, "--timeout", "0.5", code=2).stderr
        assert "did not reach" in error
        assert error.count("\n") == 1
    collector.answer = lambda body: 200
    rejection = ExportTraceServiceResponse(partial_success={"rejected_spans": 2}).SerializeToString()
    for reply, cause in (
        (("text/html", b"Log in"), "web page"),
        (("application/x-protobuf", rejection), "rejected 2"),
    ):
        collector.reply = reply
        assert cause in command("send", "--endpoint", collector.url, "--timeout", "3", code=2).stderr


def test_send_takes_a_killed_run_but_no_live_one(live, collector):
    assert "still running" in command("send", "--endpoint", collector.url, code=1).stderr
    live.kill()
    live.wait()
    command("send", "--endpoint", collector.url)
    assert [span.attributes["agentic.status"] for span in collector.spans] == ["running"] * 2
