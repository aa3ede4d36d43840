import json
import os
import shutil
import time
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import agentic
from support import command, free_port, saved


def test_prune_by_age_removes_only_our_own_finished_runs(record, logs, live, monkeypatch):
    with monkeypatch.context() as patch:
        long_ago = time.time() - 10 * 86_400
        patch.setattr(time, "time", lambda: long_ago)
        record(1).save(logs / "kept by hand.jsonl")
    record(2)
    old = saved(logs)[0]
    (logs / "notes.md").write_text("mine")
    shutil.copy(old, logs / old.name.replace(old.name[-14:], "00000000.jsonl"))
    before = set(logs.iterdir())
    assert str(old) in command("prune", "--older-than", "7d", "--dry-run").stdout and set(logs.iterdir()) == before
    command("prune", "--older-than", "7d")
    assert before - set(logs.iterdir()) == {old, old.with_suffix(".md")}


def test_prune_by_size_takes_the_oldest_and_a_killed_run_but_no_live_one(record, logs, live):
    (journal,) = saved(logs)
    record(1), record(2)
    newest = saved(logs)[-1]
    size = sum(path.stat().st_size for path in (journal, newest, newest.with_suffix(".md")))
    assert json.loads(command("prune", "--max-size", f"{size + 200}b", "--json").stdout)["runs"] == 1
    assert saved(logs) == [journal, newest]
    command("prune", "--max-size", "0b")
    assert saved(logs) == [journal]
    live.kill()
    live.wait()
    os.utime(journal, (1, 1))
    command("prune", "--max-size", "0b")
    assert not saved(logs)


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
    assert taken() == live and "Sent 6 spans of 2 runs" in out
    assert any_collector.requests[-1].headers["a"] == "b"


def test_send_fails_loudly(record, collector):
    record(1)
    collector.answer = lambda body: 401
    for endpoint in (collector.url, f"127.0.0.1:{free_port()}"):
        error = command("send", "--endpoint", endpoint, "--timeout", "0.5", code=2).stderr
        assert "did not reach" in error and error.count("\n") == 1
    collector.answer = lambda body: 200
    rejection = ExportTraceServiceResponse(partial_success={"rejected_spans": 2}).SerializeToString()
    for reply, cause in (
        (("text/html", b"Log in"), "web page"),
        (("application/x-protobuf", rejection), "rejected 2"),
    ):
        collector.reply = reply
        assert cause in command("send", "--endpoint", collector.url, code=2).stderr


def test_a_file_that_was_cut_short_is_named_and_neither_sent_nor_removed(record, logs, collector):
    record(1), record(2).save(logs / "copy.jsonl")
    cut = saved(logs)[0]
    cut.write_bytes(cut.read_bytes()[:-50])
    for args in (["ls"], ["stats"], ["send", *saved(logs), "--endpoint", collector.url], ["prune", "--max-size", "0b"]):
        assert cut.name in command(*args, code=1).stderr
    assert len(collector.spans) == 4 and saved(logs) == [cut, logs / "copy.jsonl"]


def test_send_takes_a_killed_run_but_no_live_one(live, collector):
    assert "still running" in command("send", "--endpoint", collector.url, code=1).stderr
    live.kill()
    live.wait()
    command("send", "--endpoint", collector.url)
    assert [span.attributes["agentic.status"] for span in collector.spans] == ["running"] * 2


def test_report_never_overwrites_a_run(record, logs):
    record(1)
    command("report", "-o", *saved(logs), code=2)
    command("report", "-o", "new/page.html")
    assert Path("new/page.html").read_text(encoding="utf-8").strip() == command("report", "-o", "-").stdout.strip()
