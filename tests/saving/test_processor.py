"""It is the `SpanProcessor` that journals and saves."""

import asyncio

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
