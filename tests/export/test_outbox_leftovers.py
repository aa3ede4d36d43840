"""What stays in the outbox when a sender stops halfway, or changes its headers."""

import agentic
from agentic_exporters.support.process import process
from support import command, run, wait_for
from support.agents import work

LEAVE = """
    from agentic_exporters.support.process import process
    agentic.configure(endpoint=sys.argv[1], headers={"key": "old"})
    for value in sys.argv[2:]:
        agentic_function(str)(value)
    process.put_aside()
    os._exit(0)
"""


def leave(collector, *values):
    collector.always(503)
    run(LEAVE, collector.url, *values)
    collector.requests.clear()


def counts(logs):
    return [int(path.stem.rpartition("-")[2]) for path in logs.glob("outbox/*/*.otlp")]


def test_a_file_that_was_sent_in_part_keeps_only_the_rest(collector, logs):
    leave(collector, "a", "b", "c", "poison")
    (before,) = logs.glob("outbox/*/*.otlp")
    collector.answer = lambda body: 500 if b"poison" in body else 200
    command("send", "--outbox", "--endpoint", collector.url, "--timeout=2", code=2)
    (after,) = logs.glob("outbox/*/*.otlp")
    assert after.name[:20] == before.name[:20]  # it is no younger
    collector.always(200)
    command("send", "--outbox", "--endpoint", collector.url)
    assert collector.outputs() == ['"a"', '"b"', '"c"', '"poison"']


def test_flush_waits_for_the_rest_of_a_file_of_its_own(collector, logs):
    collector.always(503)
    agentic.configure(endpoint=collector.url)
    for value in ("a", "poison"):
        work(value)
    process.put_aside()
    wait_for(lambda: agentic.flush(0.01) or len(collector.requests) > 2)
    collector.answer = lambda body: 500 if b"poison" in body else 200
    wait_for(lambda: agentic.flush(0.01) or collector.spans)
    wait_for(lambda: process.put_aside() or counts(logs) == [1])
    assert agentic.flush(0.1) is False
    collector.always(200)
    assert agentic.flush(30)
    assert collector.outputs().count('"poison"') == 1


def test_a_file_that_was_being_retried_is_not_sent_under_new_headers(collector, logs):
    leave(collector, "theirs")
    collector.answer = lambda body: 200 if collector.requests[-1].headers["key"] == "new" else 503
    agentic.configure(endpoint=collector.url, headers={"key": "old"})
    wait_for(lambda: collector.requests)
    agentic.configure(headers={"key": "new"})
    work("ours")
    assert agentic.flush(30)
    assert collector.outputs() == ['"ours"']
    collector.always(200)
    assert "Sent 1 spans" in command("send", "--outbox", "--endpoint", collector.url).stdout


def test_spans_left_behind_by_new_headers_are_named_in_a_warning(collector, logs, warnings):
    collector.always(401)
    agentic.configure(endpoint=collector.url, headers={"key": "old"})
    work(1)
    work(2)
    process.put_aside()
    agentic.configure(headers={"key": "new"})
    assert agentic.flush() is False
    (folder,) = logs.glob("outbox/http*")
    assert any(f"2 spans stay in {folder}" in warning and "send --outbox" in warning for warning in warnings())


def test_the_command_refuses_a_folder_that_is_not_of_an_outbox(collector, logs):
    leave(collector, "a")
    for folder in (logs, logs / "outbox", logs.anchor):
        said = command("send", "--outbox", "--endpoint", collector.url, folder, code=2).stderr
        assert "is no folder of an outbox" in said


def test_the_command_names_the_folders_of_other_endpoints_when_it_finds_nothing(collector, logs):
    leave(collector, "a")
    (folder,) = logs.glob("outbox/http*")
    assert folder.name in command("send", "--outbox", "--endpoint", f"{collector.url}/other").stderr
    assert counts(logs) == [1]


def test_flush_is_false_when_another_process_has_dropped_its_spans(collector, warnings):
    program = """
        from agentic_exporters.support.process import process
        agentic.configure(endpoint=sys.argv[1], headers={"key": "another"}, max_outbox_bytes=10_000)
        agentic_function(str)("a word " * 2000)
        process.put_aside()
        os._exit(0)
    """
    collector.always(429)
    collector.reply_headers = {"Retry-After": 300}  # so this process claims no file
    agentic.configure(endpoint=collector.url)
    work()
    wait_for(warnings)
    process.put_aside()
    run(program, collector.url)
    assert process.flush(30)
    assert agentic.flush(30) is False
    assert "another process dropped them" in warnings()[-1]
