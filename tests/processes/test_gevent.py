"""The tracer's greenlets are like daemon threads."""

import pytest

import agentic
from support import run, saved

pytestmark = pytest.mark.service

PATCH = """
    from gevent import monkey
    monkey.patch_all()
    import gevent
"""


def test_gevent_wait_returns_and_the_run_is_saved_and_sent(logs, collector):
    program = """
    @agentic_function
    def slow():
        gevent.sleep(1.2)
        return [name[-6:] for name in os.listdir("agentic/logs") if name.endswith("jsonl")]

    agentic.configure(max_log_bytes=1 << 30)
    greenlet = gevent.spawn(slow)
    print(gevent.wait(timeout=20), greenlet.value)
    gevent.wait()
    """
    assert run(PATCH + program, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url).stdout == "True ['.jsonl']\n"
    assert agentic.load(*saved(logs)).status == "success"
    assert [span.name for span in collector.spans] == ["slow"]


def test_a_handlers_exception_on_a_greenlet_of_the_tracers_reaches_the_main_one():
    program = """
    import signal
    from agentic_exporters.support.worker import Worker

    def ring(signum, frame):
        raise TimeoutError

    signal.signal(signal.SIGINT, ring)
    Worker("signalled", lambda: signal.raise_signal(signal.SIGINT)).start()
    try:
        gevent.sleep(20)
    except TimeoutError:
        print("arrived")
    """
    assert run(PATCH + program).stdout == "arrived\n"
