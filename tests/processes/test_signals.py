import signal

import pytest

import agentic
from support import finish, lines, saved, start, wait_for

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
