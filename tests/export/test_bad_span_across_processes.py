"""A span that always fails holds up no later process, and is given up in the end."""

import pytest

from support import run

# The bar for giving up is lowered, so that fewer processes reach it.
PROGRAM = """
    from agentic_exporters.otlp import sender
    sender._STRIKES_TO_GIVE_UP = sender._FAILURES_TO_GIVE_UP = 2
    agentic.configure(endpoint=sys.argv[1])
    for value in sys.argv[2:]:
        agentic_function(str)(value)
    print(agentic.flush(60))
"""
PUT_ASIDE = "from agentic_exporters.support.process import process; process.put_aside(); os._exit(0)"
LEAVE = """
    from agentic_exporters.support.process import process
    from pathlib import Path
    agentic.configure(endpoint=sys.argv[1], export_if=lambda root: True)  # so the spans go in one request
    agentic_function(lambda: agentic_function(str)("poison") and "innocent")()
    while not list(Path(os.environ.get("AGENTIC_LOG_DIR", ".")).rglob("*.tries")):
        time.sleep(1)
        process.put_aside()
    os._exit(0)
"""


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["503", "retry-after", "hang"])
def test_each_later_process_delivers_its_own_spans_until_one_gives_the_bad_span_up(fault, collector, logs):
    def answer(body):
        if b"poison" in body and fault == "hang":
            collector.release.wait(600)
        return 503 if b"poison" in body else 200

    collector.answer = answer
    collector.reply_headers = {"Retry-After": 300} if fault == "retry-after" else {}
    run(LEAVE, collector.url, OTEL_EXPORTER_OTLP_TIMEOUT="1000")
    for number in range(20):
        done = run(PROGRAM, collector.url, number, OTEL_EXPORTER_OTLP_TIMEOUT="1000")
        assert f'"{number}"' in collector.outputs()
        if "keeps failing on one span" in done.stderr:
            break
    else:
        pytest.fail("the bad span was never given up")
    assert '"innocent"' in collector.outputs()
    assert [path.suffix for path in logs.glob("outbox/*/*")] == [".lost"]


def test_processes_that_only_see_failures_give_nothing_up(collector):
    collector.always(503)
    for number in range(4):
        run(PROGRAM.replace("print(agentic.flush(60))", "agentic.flush(0.5); " + PUT_ASIDE), collector.url, number)
    collector.always(200)
    for _ in range(5):
        run(PROGRAM, collector.url, "later")
        if len(set(collector.outputs())) == 5:
            break
    assert set(collector.outputs()) == {'"0"', '"1"', '"2"', '"3"', '"later"'}
