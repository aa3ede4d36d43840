"""A request that can never pass doesn't hold up the spans behind it."""

import itertools
import ssl

import requests
import urllib3

import agentic
from agentic import agentic_function
from agentic_exporters.support.process import process
from support import wait_for
from support.agents import work


def test_a_span_that_a_firewall_forbids_loses_only_itself(any_collector):
    any_collector.answer = lambda body: 403 if b"DROP TABLE" in body else 200
    agentic.configure(**any_collector.where, save="never")
    later = itertools.count(1)
    work("DROP TABLE")
    wait_for(lambda: work(next(later)) and process.flush(0.05))
    assert process.take_losses() == 1
    assert len(any_collector.spans) == next(later) - 1


def hang_up():
    raise ConnectionAbortedError


def pile_up(collector, answer):
    collector.always(503)
    agentic.configure(**collector.where, save="never")
    agentic_function(lambda: len([work("a word " * 700) for _ in range(79)]))()
    collector.answer = answer


def test_spans_pass_a_proxy_that_hangs_up_on_large_requests(collector):
    pile_up(collector, lambda body: hang_up() if len(body) > 200_000 else 200)
    assert agentic.flush(20)
    assert len(collector.spans) == 80


def test_spans_pass_a_link_too_slow_for_a_large_request(any_collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
    pile_up(any_collector, lambda body: any_collector.release.wait(60) and 503 if len(body) > 500_000 else 200)
    assert agentic.flush(20)
    assert len({span.span_id for span in any_collector.spans}) == 80


def test_a_large_span_that_is_always_cut_off_loses_only_itself(collector):
    collector.answer = lambda body: hang_up() if len(body) > 200_000 else 200
    agentic.configure(endpoint=collector.url, save="never", max_attribute_bytes=1 << 20)
    later = itertools.count(1)
    agentic_function(lambda *parts: None)(*(f"word {number} " * 4000 for number in range(10)))
    wait_for(lambda: work(next(later)) and process.flush(0.05))
    assert process.take_losses() == 1
    assert len(collector.spans) == next(later) - 1


def test_spans_pass_when_tls_ends_in_the_middle_of_a_large_request(collector, monkeypatch):
    """A real server that answers 413 and hangs up only sometimes gets ahead of the writer, so this raises its error."""
    post = requests.Session.post

    def cut_off(session, url, body, **options):
        if len(body) > 200_000:
            raise requests.exceptions.SSLError from urllib3.exceptions.SSLError(ssl.SSLEOFError(8, "EOF occurred"))
        return post(session, url, body, **options)

    monkeypatch.setattr(requests.Session, "post", cut_off)
    pile_up(collector, lambda body: 200)
    assert agentic.flush(20)
    assert len(collector.spans) == 80
