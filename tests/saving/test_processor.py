"""It is the `SpanProcessor` that journals and saves."""

import asyncio
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

import agentic
from agentic import agentic_function
from agentic_exporters import RunProcessor
from support import lines, saved
from support.agents import work


def test_without_its_on_end_no_finished_run_is_written(logs, monkeypatch):
    monkeypatch.setattr(RunProcessor, "on_end", lambda self, span: None)
    work()
    assert not list(logs.glob("*.md"))


def test_shutting_the_provider_down_waits_for_a_run_that_is_written_off_the_loop(logs):
    agentic.configure(tracer_provider=(provider := TracerProvider()))

    @agentic_function
    async def large():
        return len([work() for _ in range(1000)])

    asyncio.run(large())
    provider.shutdown()
    assert len(lines(*saved(logs))) == 1001


@pytest.mark.guard_warns("end a span")
def test_a_processor_ahead_of_ours_that_raises_loses_no_run(logs):
    class Broken(SpanProcessor):
        def on_end(self, span):
            raise RuntimeError

    (provider := TracerProvider()).add_span_processor(Broken())
    agentic.configure(tracer_provider=provider)
    work()
    assert agentic.load(*saved(logs)).status == "success"


def test_a_function_that_ends_its_own_span_is_still_saved(logs):
    agentic_function(lambda: trace.get_current_span().end())()
    assert agentic.load(*saved(logs)).status == "success"


def test_a_child_that_ends_beside_its_root_does_not_take_the_roots_save(logs):
    root_is_ending, child_has_ended, files_at_return = threading.Event(), threading.Event(), []

    class Pause(SpanProcessor):
        def on_end(self, span):
            if span.name == "root":
                root_is_ending.set()
                child_has_ended.wait(30)

    (provider := TracerProvider()).add_span_processor(Pause())
    agentic.configure(tracer_provider=provider)
    has_started = threading.Semaphore(0)

    @agentic_function
    def child(until):
        has_started.release()
        until.wait(30)

    def first_child():
        child(root_is_ending)
        files_at_return.extend(logs.glob("*.md"))
        child_has_ended.set()

    @agentic_function(name="root")
    def root():
        threads = [threading.Thread(target=agentic.bind(job)) for job in (first_child, lambda: child(test_is_over))]
        for thread in threads:
            thread.start()
            has_started.acquire()
        return threads

    test_is_over = threading.Event()
    threads = root()
    status = agentic.load(*saved(logs)).status
    test_is_over.set()
    for thread in threads:
        thread.join()
    assert files_at_return == []
    assert status == "success"


def test_a_processor_that_is_shut_down_lets_its_thread_go_and_still_saves(logs):
    work()
    before = set(threading.enumerate())
    (provider := TracerProvider()).add_span_processor(processor := RunProcessor())
    agentic.configure(tracer_provider=provider)
    work()
    (writer,) = set(threading.enumerate()) - before
    processor.shutdown()
    writer.join(30)
    work()
    assert not writer.is_alive()
    assert len(list(logs.glob("*.md"))) == 3
