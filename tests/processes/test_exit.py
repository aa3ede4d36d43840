import pytest

from support import lines, run, saved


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


def test_flush_on_root_delivers_before_the_host_freezes_the_process(collector):
    run(
        "agentic.configure(endpoint=sys.argv[1], flush_on_root=True); agentic_function(int)(); os._exit(0)",
        collector.url,
    )
    assert collector.names() == ["int"]


SUSPENDED = {
    "generator": """
        @agentic_function
        def words():
            yield "a"
            yield "b"
        kept = words()
        next(kept)
    """,
    "async generator": """
        @agentic_function
        async def words():
            yield "a"
            yield "b"
        kept = words()
        try:
            anext(kept).send(None)
        except StopIteration:
            pass
    """,
    "stream": """
        class Model(agentic.Runtime):
            def _stream(self, *args, **kwargs):
                yield from "ab"
        @agentic_function
        def words():
            yield from Model().stream("hello")
        kept = words()
        next(kept)
    """,
}


@pytest.mark.parametrize("kind", SUSPENDED)
def test_what_is_suspended_at_exit_is_saved_and_sent(kind, logs, any_collector):
    protocol = {"http": "http/protobuf", "grpc": "grpc"}[any_collector.protocol]
    done = run(SUSPENDED[kind], OTEL_EXPORTER_OTLP_ENDPOINT=any_collector.url, OTEL_EXPORTER_OTLP_PROTOCOL=protocol)
    assert done.stderr == ""
    assert [(call["status"], call["output"]) for call in lines(*saved(logs))] == [("success", "a")]
    assert [name.split()[0] for name in any_collector.names()] == ["chat"] * (kind == "stream") + ["words"]


def test_a_suspended_generators_span_is_sent_when_no_run_is_saved(collector):
    run("\n        agentic.configure(save='never', endpoint=sys.argv[1])" + SUSPENDED["generator"], collector.url)
    assert collector.names() == ["words"]


def test_a_suspended_generator_is_closed_after_the_exit_hooks_as_when_bare(any_collector):
    program = """
        import atexit
        atexit.register(print, "hook")
        agentic.configure(endpoint=sys.argv[1])
        @agentic_function
        def words(cleanup=agentic_function(os.write)):
            try:
                yield "a"
            finally:
                cleanup(1, b"closed")
        kept = words()
        next(kept)
    """
    protocol = {"http": "http/protobuf", "grpc": "grpc"}[any_collector.protocol]
    done = run(program, any_collector.url, PYTHONUNBUFFERED="1", OTEL_EXPORTER_OTLP_PROTOCOL=protocol)
    assert done.stdout == "hook\nclosed"
    assert any_collector.names() == ["words", "write"]


def test_a_task_that_is_pending_at_exit_does_not_hold_the_process(logs, collector):
    program = """
        import asyncio
        kept = agentic_function(asyncio.sleep)(0)
        kept.send(None)
    """
    assert run(program, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url).stderr == ""
    assert [lines(path)[0]["status"] for path in saved(logs)] == ["cancelled"]
    assert collector.names() == ["sleep"]
