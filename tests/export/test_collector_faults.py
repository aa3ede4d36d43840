"""Collectors that are down, hang, throttle or refuse, over real sockets."""

import threading

import pytest

import agentic
from agentic import agentic_function
from support import free_port, run, saved, wait_for
from support.agents import work
from support.collector import Collector


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_collector_that_is_down_costs_one_warning(protocol, logs):
    done = run(f"""
        agentic.configure(endpoint="127.0.0.1:{free_port()}", protocol="{protocol}")
        print(agentic_function(lambda: "result")(), agentic.flush(1.5))
    """)
    assert done.stdout == "result False\n"
    assert len(saved(logs)) == 1
    assert done.stderr.count("\n") == 1
    assert "not reaching" in done.stderr


def test_a_hanging_collector_holds_up_neither_calls_nor_exit(any_collector):
    any_collector.hang()
    program = """
        agentic.configure(endpoint=sys.argv[1], protocol=sys.argv[2], save="never", flush_on_root=True)
        print(sum(agentic_function(abs)(1) for _ in range(2000)))
    """
    done = run(program, any_collector.url, any_collector.protocol, OTEL_EXPORTER_OTLP_TIMEOUT="1000")
    assert done.stdout == "2000\n"
    assert done.stderr.count("\n") == 1
    assert len(any_collector.requests) == 1
    assert not any_collector.release.is_set()


@pytest.mark.parametrize("status", [429, 503])
def test_what_a_collector_throttles_arrives_later(status, collector, warnings, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    collector.answer = lambda body: status if len(collector.requests) < 4 else 200
    agentic.configure(endpoint=collector.url)
    work()
    assert agentic.flush(30)
    assert collector.names() == ["work"]
    assert len(warnings()) == 1


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_spans_wait_for_a_collector_that_comes_back(protocol, warnings, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    agentic.configure(endpoint=f"127.0.0.1:{(port := free_port())}", protocol=protocol)
    for _ in range(2):
        work()
        assert agentic.flush(0.7) is False
        collector = Collector(protocol, port)
        try:
            assert agentic.flush(30)
            assert collector.names() == ["work"]
        finally:
            collector.close()
    assert len(warnings()) == 1


def test_a_span_that_is_refused_for_good_does_not_take_others_with_it(collector):
    collector.answer = lambda body: 400 if b"poison" in body else 200
    agentic.configure(endpoint=collector.url, save="never")
    for value in ["innocent"] * 20 + ["poison"] + ["innocent"] * 30:
        work(value)
    assert wait_for(lambda: len(collector.spans) == 50)
    assert agentic.flush(0.2) is False


def test_with_no_outbox_a_full_queue_drops_spans_and_says_so(collector, warnings):
    go = threading.Event()
    collector.answer = lambda body: go.wait(30) and 200
    agentic.configure(endpoint=collector.url, max_queue_bytes=20_000, save="never")
    agentic_function(lambda: [work() for _ in range(200)])()
    go.set()
    assert agentic.flush() is False
    assert 0 < len(collector.spans) < 200
    assert len(warnings()) == 1
    assert "dropping spans" in warnings()[0]


def test_a_burst_loses_nothing(collector):
    agentic.configure(endpoint=collector.url, save="never")
    agentic_function(lambda: [work() for _ in range(10_000)])()
    assert agentic.flush(60)
    assert len({span.span_id for span in collector.spans}) == 10_001
