"""Real processes, signals, disks and sockets."""

import signal
import sys
import threading

import pytest

import agentic
from agentic import agentic_function
from support import finish, free_port, lines, run, saved, start, wait_for
from support.collector import Collector

STUCK = """
    @agentic_function
    def step(n):
        return n

    @agentic_function
    def stuck():
        print("stuck", flush=True)
        for _ in range(1200):  # a signal that comes just before a sleep doesn't interrupt it
            time.sleep(0.05)

    @agentic_function
    def main():
        step(1)
        time.sleep(float(sys.argv[1]))
        step(2)
        stuck()

    main()
"""


@agentic_function
def work(value="result"):
    return value


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_after_a_kill_the_journal_shows_what_finished_and_what_was_running(how, logs):
    process = start(STUCK, 1)
    process.stdout.readline()
    wait_for(lambda: any(b"main/stuck_0" in path.read_bytes() for path in saved(logs)))
    process.send_signal(how)
    finish(process, -how)
    root = agentic.load(*saved(logs))
    assert [(node.name, node.status, node.output) for node in root.walk()] == [
        ("main", "running", None),
        ("step", "success", 1),
        ("step", "success", 2),
        ("stuck", "running", None),
    ]


def test_ctrl_c_exits_with_the_usual_code_while_the_collector_hangs(logs, any_collector):
    any_collector.hang()
    handler = "    import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start(
        handler + STUCK,
        0,
        OTEL_EXPORTER_OTLP_ENDPOINT=any_collector.url,
        OTEL_EXPORTER_OTLP_PROTOCOL=any_collector.protocol,
    )
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    finish(process, -signal.SIGINT)
    assert [line["status"] for line in lines(*saved(logs))] == ["cancelled", "success", "success", "cancelled"]


def test_a_run_that_is_open_at_exit_is_saved_and_one_in_a_late_exit_hook_is_sent(logs, collector):
    program = """
        import atexit, threading
        atexit.register(agentic_function(lambda: 1, name="late"))
        began = threading.Event()
        threading.Thread(target=agentic_function(lambda: began.set() or time.sleep(60)), daemon=True).start()
        began.wait()
    """
    assert run(program, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url).stderr == ""
    assert [lines(path)[0]["status"] for path in saved(logs)] == ["running", "success"]
    assert collector.names() == ["late"]


@pytest.mark.parametrize("method", ["os.fork", "fork", "spawn", "pool"])
def test_a_child_process_exports_and_saves_its_own_calls_and_only_those(method, logs, any_collector):
    program = """
        import multiprocessing
        agentic.configure(endpoint=sys.argv[2], protocol=sys.argv[3])

        @agentic_function
        def child(): pass

        @agentic_function
        def parent(method):
            agentic_function(lambda: 1, name="before")()
            if method == "os.fork":
                if os.fork():
                    return os.wait()
                child()
            elif method == "pool":
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    pool.apply(child)
            else:
                process = multiprocessing.get_context(method).Process(target=child)
                process.start()
                process.join()

        if __name__ == "__main__":
            agentic_function(lambda: 1, name="warm")()
            assert agentic.flush()
            parent(sys.argv[1])
    """
    run(program, method, any_collector.url, any_collector.protocol)
    assert any_collector.names() == ["before", "child", "parent", "warm"]
    assert [[line["name"] for line in lines(path)] for path in saved(logs)] == [
        ["warm"],
        ["parent", "before"],
        ["child"],
    ]


def test_a_server_that_forks_without_telling_python_exports_from_its_child(collector):
    program = """
        import ctypes
        agentic.configure(endpoint=sys.argv[1])
        agentic_function(int)()
        assert agentic.flush()
        time.sleep(0.05)
        sys.setswitchinterval(100)  # the child has no other thread to hand the interpreter to yet
        if ctypes.PyDLL(None).fork() == 0:
            agentic_function(str)()
            os._exit(0 if agentic.flush() else 1)
        assert os.wait()[1] == 0
    """
    run(program, collector.url)
    assert collector.names() == ["int", "str"] and len({span.span_id for span in collector.spans}) == 2


def test_a_disk_that_takes_no_more_costs_one_warning_and_leaves_no_debris(logs):
    done = run("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
        big = agentic_function(lambda pause: time.sleep(pause) or "x" * 5000)
        print([len(big(pause)) for pause in (0, 1, 0)], agentic.flush())
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        print(len(big(0)), agentic.flush())
    """)
    assert done.stdout == "[5000, 5000, 5000] False\n5000 True\n" and done.stderr.count("\n") == 1
    assert not list(logs.glob("*.tmp"))
    assert [agentic.load(path).status for path in saved(logs)] == ["running", "success"]


def test_a_really_full_file_system_is_survived(tmp_path):
    import shutil
    import subprocess

    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*mount, "mount -t tmpfs none ."], capture_output=True).returncode:
        pytest.skip("this machine allows no private tmpfs; the test above covers the same path")
    program = (
        "import agentic; f = agentic.agentic_function(lambda: chr(120) * 20000); print(sum(len(f()) for _ in range(9)))"
    )
    (tmp_path / "small").mkdir()
    script = f"mount -t tmpfs -o size=64k none small && cd small && {sys.executable} -c '{program}'"
    done = subprocess.run([*mount, script], capture_output=True, text=True)
    assert done.stdout == "180000\n" and done.stderr.count("\n") == 1 and "No space left" in done.stderr


def test_a_hanging_collector_holds_up_neither_calls_nor_exit(any_collector):
    any_collector.hang()
    program = """
        agentic.configure(endpoint=sys.argv[1], protocol=sys.argv[2], save="never", flush_on_root=True)
        print(sum(agentic_function(abs)(1) for _ in range(2000)))
    """
    done = run(program, any_collector.url, any_collector.protocol, OTEL_EXPORTER_OTLP_TIMEOUT="1000")
    assert done.stdout == "2000\n" and done.stderr.count("\n") == 1
    assert len(any_collector.requests) == 1 and not any_collector.release.is_set()


@pytest.mark.parametrize("status", [429, 503])
def test_what_a_collector_throttles_arrives_later(status, collector, warnings, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    collector.answer = lambda body: status if len(collector.requests) < 4 else 200
    agentic.configure(endpoint=collector.url)
    work()
    assert agentic.flush(30) and collector.names() == ["work"] and len(warnings()) == 1


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_spans_wait_for_a_collector_that_comes_back(protocol, warnings, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    agentic.configure(endpoint=f"127.0.0.1:{(port := free_port())}", protocol=protocol)
    for _ in range(2):
        work()
        assert agentic.flush(0.7) is False
        collector = Collector(protocol, port)
        try:
            assert agentic.flush(30) and collector.names() == ["work"]
        finally:
            collector.close()
    assert len(warnings()) == 1


def test_a_span_that_is_refused_for_good_does_not_take_others_with_it(collector):
    collector.answer = lambda body: 400 if b"poison" in body else 200
    agentic.configure(endpoint=collector.url, save="never")
    for value in ["innocent"] * 20 + ["poison"] + ["innocent"] * 30:
        work(value)
    assert wait_for(lambda: len(collector.spans) == 50) and agentic.flush(0.2) is False


def test_a_full_queue_drops_spans_says_so_and_the_files_have_them(collector, logs, warnings):
    go = threading.Event()
    collector.answer = lambda body: go.wait(30) and 200
    agentic.configure(endpoint=collector.url, max_queue_bytes=20_000)
    agentic_function(lambda: [work() for _ in range(200)])()
    go.set()
    assert agentic.flush() is False and 0 < len(collector.spans) < 200
    assert len(lines(*saved(logs))) == 201 and len(warnings()) == 1 and "dropping spans" in warnings()[0]


def test_a_burst_loses_nothing(collector):
    agentic.configure(endpoint=collector.url, save="never")
    agentic_function(lambda: [work() for _ in range(10_000)])()
    assert agentic.flush(60) and len({span.span_id for span in collector.spans}) == 10_001


def test_flush_on_root_delivers_before_the_host_freezes_the_process(collector):
    run(
        "agentic.configure(endpoint=sys.argv[1], flush_on_root=True); agentic_function(int)(); os._exit(0)",
        collector.url,
    )
    assert collector.names() == ["int"]


def test_the_journal_of_a_long_call_has_each_model_call_once(logs):
    runtime = agentic.Runtime(lambda blocks, **options: "reply")

    @agentic_function
    def main():
        for n in range(4):
            runtime.exec(f"question {n}")
            wait_for(lambda n=n: any(f"question {n}" in path.read_text() for path in saved(logs)))
        return saved(logs)[0].read_text(), agentic.load(*saved(logs))

    journal, loaded = main()
    assert [call.content[0]["text"] for call in loaded.llm_calls] == [f"question {n}" for n in range(4)]
    assert journal.count("question 0") <= 2
