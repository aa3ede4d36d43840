"""Runs that are held until their root ends, and then sent or dropped."""

from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agentic
from agentic import agentic_function
from support import run, saved
from support.agents import work


@agentic_function
def job(action=work):
    action()


def test_a_run_is_sent_or_dropped_whole_and_saved_either_way(any_collector, logs):
    agentic.configure(**any_collector.where, export_if=lambda run: run.status == "error")
    job()
    with suppress(ZeroDivisionError):
        job(lambda: work(1) / 0)
    assert agentic.flush(30)
    assert any_collector.names() == ["job", "work"]
    assert {span.trace_id for span in any_collector.spans} == {job.context.trace_id}
    assert len(saved(logs)) == 2


def test_a_flush_inside_a_run_neither_sends_nor_waits_for_its_spans(collector):
    agentic.configure(endpoint=collector.url, export_if=lambda run: True)
    seen = []
    job(lambda: seen.extend([work(), agentic.flush(), collector.names()]))
    assert seen == ["result", True, []]


@pytest.mark.parametrize("is_kept", [True, False])
def test_other_libraries_spans_go_with_the_run_and_the_applications_exporter_gets_all(is_kept, collector):
    provider, own = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(own))
    agentic.configure(endpoint=collector.url, tracer_provider=provider, export_if=lambda run: is_kept)
    tracer = provider.get_tracer("library")
    with tracer.start_as_current_span("around"):
        job(lambda: tracer.start_span("inside").end())
    assert agentic.flush(30)
    assert collector.names() == ["around", "inside", "job"] * is_kept
    assert [span.name for span in own.get_finished_spans()] == ["inside", "job", "around"]


def test_a_run_that_would_overflow_the_queue_is_sent_whole(collector):
    agentic.configure(endpoint=collector.url, export_if=lambda run: False, max_queue_bytes=20_000)
    job(lambda: [work() for _ in range(200)])
    assert agentic.flush(30)
    assert len(collector.spans) == 201


def test_dropped_runs_leave_their_room_in_the_queue(collector):
    agentic.configure(endpoint=collector.url, export_if=lambda run: False, max_queue_bytes=20_000, save="never")
    for _ in range(200):
        job()
    assert agentic.flush(30)
    assert collector.spans == []


@pytest.mark.guard_warns("ask export_if about a run")
def test_a_run_is_sent_if_the_function_raises(collector, warnings):
    agentic.configure(endpoint=collector.url, export_if=lambda run: 1 / 0)
    job()
    assert agentic.flush(30)
    assert collector.names() == ["job", "work"]
    assert "export_if" in warnings()[0]


def test_exit_sends_what_an_open_run_holds(collector):
    program = """
        import threading
        agentic.configure(endpoint=sys.argv[1], export_if=lambda run: False)
        begun = threading.Event()
        endless = agentic_function(lambda: (agentic_function(int)(1), begun.set(), time.sleep(100)))
        threading.Thread(target=endless, daemon=True).start()
        begun.wait()
    """
    run(program, collector.url)
    assert collector.outputs() == ["1"]


def test_a_forked_child_does_not_send_what_its_parent_holds(collector):
    program = """
        agentic.configure(endpoint=sys.argv[1], export_if=lambda run: True)
        step = agentic_function(int)
        @agentic_function
        def root():
            step(1)
            if os.fork():
                os.wait()
            else:
                step(2)
        root()
    """
    run(program, collector.url)
    assert [output for output in collector.outputs() if output != "null"] == ["1", "2"]
