"""A stock `SpanExporter` in place of an endpoint."""

import json

import pytest
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agentic
from support import run
from support.agents import work


def test_an_exporter_gets_whole_spans_in_place_of_the_endpoint(collector):
    agentic.configure(endpoint=collector.url, span_exporter=(exporter := InMemorySpanExporter()))
    work(1)
    assert agentic.flush(30)
    assert [span.attributes["output.value"] for span in exporter.get_finished_spans()] == ["1"]
    assert collector.requests == []


@pytest.mark.parametrize("fail", [lambda: SpanExportResult.FAILURE, lambda: 1 / 0], ids=["says so", "raises"])
def test_what_an_exporter_fails_to_export_is_retried(fail):
    class Flaky(InMemorySpanExporter):
        is_broken = True

        def export(self, spans):
            return fail() if self.is_broken else super().export(spans)

    agentic.configure(span_exporter=(exporter := Flaky()))
    work()
    assert agentic.flush(0.2) is False
    exporter.is_broken = False
    assert agentic.flush(30)
    assert len(exporter.get_finished_spans()) == 1


def test_an_exporter_stays_the_applications_to_shut_down():
    agentic.configure(span_exporter=(exporter := InMemorySpanExporter()))
    work()
    agentic.configure(reset=True, save="never")
    work()
    assert agentic.flush(30)
    assert exporter.export([]) is SpanExportResult.SUCCESS


def test_the_console_exporter_prints_spans_instead_of_sending_them(collector):
    done = run("agentic_function(int)(7)", OTEL_TRACES_EXPORTER="console", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert json.loads(done.stdout)["attributes"]["output.value"] == "7"
    assert collector.requests == []
