"""Spans that wait on disk."""

import os
import shutil
import signal
import stat
import subprocess
import time

import pytest

import agentic
from agentic import agentic_function
from agentic_exporters.support.process import process
from support import command, finish, run, start, wait_for
from support.agents import work

SENDER = """
    agentic.configure(endpoint=sys.argv[1], protocol=sys.argv[2], headers={"key": sys.argv[3]})
    for value in sys.argv[4:]:
        agentic_function(int)(value)
"""


def waiting(logs):
    return sorted(logs.glob("outbox/*/*.otlp"))


def spans_waiting(logs):
    return sum(int(path.stem.rpartition("-")[2]) for path in waiting(logs))


@pytest.fixture
def leave(logs):
    """Leave spans in the outbox, as an earlier process would."""

    def leave(collector, *values, key="first-key"):
        collector.always(503)
        before = spans_waiting(logs)
        agentic.configure(**collector.where, headers={"key": key})
        for value in values:
            work(value)
        process.put_aside()
        agentic.configure(reset=True, log_dir=logs)
        wait_for(lambda: agentic.flush(0.01))
        assert spans_waiting(logs) == before + len(values)
        collector.always(200)

    return leave


def overflow(count=200):
    agentic_function(lambda: len([work(number) for number in range(count - 1)]))()


def test_what_exit_could_not_send_the_next_process_sends_unasked(any_collector, logs):
    any_collector.always(503)
    run(SENDER, *any_collector.where.values(), "key", 1, 2)
    assert spans_waiting(logs) == 2
    any_collector.always(200)
    run(SENDER, *any_collector.where.values(), "key", 3)
    assert any_collector.outputs() == ["1", "2", "3"]
    assert waiting(logs) == []


def test_what_overflows_this_process_sends_unasked(any_collector, logs):
    any_collector.always(503)
    agentic.configure(**any_collector.where, max_queue_bytes=20_000)
    overflow()
    assert spans_waiting(logs) > 100
    any_collector.always(200)
    wait_for(lambda: len(any_collector.spans) >= 200)
    assert agentic.flush(30)
    assert len(any_collector.spans) == 200
    assert waiting(logs) == []


def test_flush_is_false_while_spans_wait_only_in_the_outbox(collector):
    collector.always(503)
    agentic.configure(endpoint=collector.url)
    work()
    process.put_aside()
    assert agentic.flush(0.2) is False
    collector.always(200)
    assert agentic.flush(30)


def test_spans_are_not_sent_under_other_headers(any_collector, leave, logs):
    leave(any_collector, 1)
    run(SENDER, *any_collector.where.values(), "another-tenant", 2)
    assert any_collector.outputs() == ["2"]
    assert spans_waiting(logs) == 1


def test_the_command_sends_what_is_left_under_an_old_key(any_collector, leave, logs):
    leave(any_collector, 1, 2)
    where = (f"--{name}={value}" for name, value in any_collector.where.items())
    assert "Sent 2 spans" in command("send", "--outbox", *where, "--header=key=new").stdout
    assert any_collector.requests[-1].headers["key"] == "new"
    assert any_collector.outputs() == ["1", "2"]
    assert waiting(logs) == []


def test_of_several_tenants_the_command_sends_only_the_one_named(collector, leave, logs):
    leave(collector, 1)
    (first,) = waiting(logs)
    leave(collector, 2, key="second-key")
    send = ("send", "--outbox", "--endpoint", collector.url, "--header=key=new")
    assert first.parent.name in command(*send, code=2).stderr
    command(*send, first.parent)
    assert collector.outputs() == ["1"]


def test_the_command_keeps_what_it_could_not_send(collector, leave, logs):
    leave(collector, 1)
    collector.always(401)
    assert "401" in command("send", "--outbox", "--endpoint", collector.url, "--timeout=3", code=2).stderr
    assert spans_waiting(logs) == 1


def make_old(path):
    path.rename(path.with_name(f"{time.time_ns() - 8 * 86_400 * 10**9:020}{path.name[20:]}"))


def test_the_command_sends_spans_of_any_age(collector, leave, logs):
    leave(collector, 1)
    make_old(*waiting(logs))
    command("send", "--outbox", "--endpoint", collector.url, "--header=key=new")
    assert collector.outputs() == ["1"]


def test_only_the_owner_can_read_the_outbox(collector, leave, logs):
    leave(collector, 1)
    paths = [logs / "outbox", logs / "outbox" / "salt", *waiting(logs), waiting(logs)[0].parent]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600, 0o700]


def test_no_header_is_in_the_outbox(collector, leave, logs):
    leave(collector, 1, key="hunter2")
    everything = [bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in logs.rglob("*")]
    assert b"hunter2" not in b"".join(everything)


def test_git_ignores_the_outbox_in_a_folder_that_has_other_files(collector, leave, logs):
    logs.mkdir(parents=True)
    (logs / "notes.txt").touch()
    leave(collector, 1)
    subprocess.run(["git", "init", "-q"], check=True)
    untracked = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], text=True)
    assert "outbox" not in untracked


def test_past_its_size_the_outbox_drops_spans_and_counts_them(collector, logs, warnings):
    collector.always(503)
    agentic.configure(endpoint=collector.url, max_queue_bytes=10_000, max_outbox_bytes=30_000)
    overflow(300)
    assert 0 < sum(path.stat().st_size for path in waiting(logs)) <= 30_000
    collector.always(200)
    assert process.flush(30)
    assert process.take_losses() == 300 - len(collector.spans) > 0
    assert any("past max_outbox_bytes" in warning for warning in warnings())


def test_after_a_week_spans_are_dropped_and_counted(collector, leave, logs, warnings):
    leave(collector, 1, 2)
    for path in waiting(logs):
        make_old(path)
    agentic.configure(endpoint=collector.url, headers={"key": "first-key"})
    work(3)
    wait_for(lambda: any("over a week old" in warning for warning in warnings()))
    assert process.flush(30)
    assert process.take_losses() == 2
    assert collector.outputs() == ["3"]


@pytest.mark.parametrize("kept", [0, 100])
def test_a_damaged_file_loses_only_its_own_spans(kept, collector, leave, logs):
    leave(collector, 1)
    leave(collector, 2)
    os.truncate(waiting(logs)[0], kept)
    agentic.configure(endpoint=collector.url, headers={"key": "first-key"})
    work(3)
    wait_for(lambda: not waiting(logs))
    assert process.flush(30)
    assert process.take_losses() == 1
    assert collector.outputs() == ["2", "3"]


def test_many_workers_on_one_folder_send_each_span_once(collector, logs):
    program = """
        agentic.configure(endpoint=sys.argv[1], max_queue_bytes=10_000)
        for number in range(100):
            agentic_function(int)(int(sys.argv[2]) * 100 + number)
        print(flush=True)
        sys.exit(not agentic.flush(100))
    """
    collector.always(503)
    workers = [start(program, collector.url, number) for number in range(4)]
    for worker in workers:
        worker.stdout.readline()
    folders = {path.parent for path in waiting(logs)}
    collector.always(200)
    for worker in workers:
        finish(worker)
    assert len(folders) == 1
    assert collector.outputs() == sorted(map(str, range(400)))


@pytest.mark.parametrize("has_child", [False, True])
def test_a_file_that_a_killed_process_was_sending_is_sent_by_the_next(has_child, collector, leave):
    program = """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        agentic.configure(endpoint=sys.argv[1], headers={"key": "first-key"})
        agentic_function(int)(2)
        signal.sigwait([signal.SIGUSR1])
        if sys.argv[2] == "False" or os.fork() == 0:
            print(os.getpid(), flush=True)
        time.sleep(100)
    """
    leave(collector, "left")
    held = []
    collector.answer = lambda body: b"left" in body and (held.append(body) or collector.release.wait(60)) and 503
    sender = start(program, collector.url, has_child, OTEL_EXPORTER_OTLP_TIMEOUT="100")
    wait_for(lambda: held)
    sender.send_signal(signal.SIGUSR1)
    last = int(sender.stdout.readline())
    try:
        sender.kill()
        sender.wait()
        collector.always(200)
        run(SENDER, collector.url, "http", "first-key", 3)
    finally:
        if has_child:
            os.kill(last, signal.SIGKILL)
    assert '"left"' in collector.outputs()


def test_workers_agree_on_the_folder_after_the_log_folder_has_been_emptied(collector, logs):
    collector.always(503)
    agentic.configure(endpoint=collector.url, headers={"key": "key"}, save="errors")
    work(1)
    process.put_aside()
    shutil.rmtree(logs)
    run(SENDER, collector.url, "http", "key", 2)
    work(3)
    process.put_aside()
    assert len({path.parent for path in waiting(logs)}) == 1
    collector.always(200)


def test_with_saving_off_exit_writes_nothing(collector, logs):
    collector.always(503)
    run(SENDER, collector.url, "http", "key", 1, AGENTIC_SAVE="never")
    assert collector.requests
    assert not logs.exists()


@pytest.mark.guard_warns("use the outbox")
def test_an_outbox_that_cannot_be_written_counts_its_losses(collector, logs):
    logs.mkdir(parents=True)
    (logs / "outbox").touch()
    collector.always(503)
    agentic.configure(endpoint=collector.url, max_queue_bytes=10_000)
    overflow()
    collector.always(200)
    assert process.flush(30)
    assert process.take_losses() == 200 - len(collector.spans) > 0


def test_a_kill_during_an_outage_loses_no_span_that_has_waited(collector, logs):
    collector.always(503)
    sender = start(SENDER + "    time.sleep(600)", collector.url, "http", "key", 1, 2, 3)
    try:
        wait_for(lambda: spans_waiting(logs) == 3)
    finally:
        sender.kill()
        sender.communicate()
    collector.always(200)
    command("send", "--outbox", "--endpoint", collector.url)
    assert collector.outputs() == ["1", "2", "3"]


def test_spans_that_a_refused_key_sent_to_the_outbox_go_out_under_the_new_key(collector, logs):
    collector.answer = lambda body: 200 if collector.requests[-1].headers["key"] == "new" else 401
    agentic.configure(endpoint=collector.url, headers={"key": "old"})
    work(1)
    wait_for(lambda: waiting(logs))
    agentic.configure(headers={"key": "new"})
    assert agentic.flush(30)
    assert set(collector.outputs()) == {"1"}
    assert waiting(logs) == []


@pytest.mark.guard_warns("use the outbox")
def test_in_an_outage_spans_stay_in_memory_if_the_outbox_cannot_be_written(collector, logs, warnings):
    logs.mkdir(parents=True)
    (logs / "outbox").touch()
    collector.always(503)
    agentic.configure(endpoint=collector.url)
    work(1)
    wait_for(lambda: any("use the outbox" in warning for warning in warnings()))
    collector.always(200)
    assert agentic.flush(30)
    assert collector.outputs() == ["1"]


@pytest.mark.parametrize("damage", [b"", b"[{", b"[1]", b'[{"history": {"failures": "x"}, "spans": []}]'])
def test_a_damaged_record_of_tries_loses_no_span(damage, collector, leave, logs):
    leave(collector, 1)
    (path,) = waiting(logs)
    path.with_name(path.name.rpartition("-")[0] + "-0.tries").write_bytes(damage)
    command("send", "--outbox", "--endpoint", collector.url)
    assert collector.outputs() == ["1"]
    assert list(path.parent.iterdir()) == []
