"""A request that can never pass doesn't hold up the spans behind it."""

import itertools
import os
import ssl

import pytest
import requests
import urllib3

import agentic
from agentic import agentic_function
from agentic_exporters.otlp.destination import Destination
from agentic_exporters.otlp.outbox import Outbox
from agentic_exporters.support.process import process
from support import command, run, saved, wait_for
from support.agents import work
from support.delivery import call_until_a_span_is_given_up


@pytest.mark.parametrize("status", [400, 403, 413, 429, 500, 503])
def test_a_span_that_always_fails_loses_only_itself(status, any_collector, warnings):
    any_collector.answer = lambda body: status if b"poison" in body else 200
    agentic.configure(**any_collector.where, save="never")
    values, later = [*range(10), "poison", *range(10, 20)], itertools.count(20)
    agentic_function(lambda: len([work(value) for value in values]), name="root")()
    call_until_a_span_is_given_up(lambda: work(next(later)), warnings)
    assert process.take_losses() == 1
    assert any_collector.names() == ["root"] + ["work"] * next(later)


@pytest.mark.parametrize("status", [400, 401, 403, 404, 413, 500])
def test_while_everything_fails_everything_is_kept(status, any_collector):
    any_collector.always(status)
    agentic.configure(**any_collector.where, save="never")
    for number in range(100):
        work(number)
    wait_for(lambda: agentic.flush(0.01) or len(any_collector.requests) > 12)
    assert agentic.flush(0.01) is False
    any_collector.always(200)
    assert agentic.flush(30)
    assert any_collector.outputs() == sorted(map(str, range(100)))


def test_files_of_the_outbox_that_always_fail_do_not_hold_up_later_ones(collector, logs):
    program = """
        from agentic_exporters.support.process import process
        agentic.configure(endpoint=sys.argv[1])
        for values in [["poison"]] * 5 + [["a", "poison", "b"], ["c"]]:
            for value in values:
                agentic_function(str)(value)
            process.put_aside()
        os._exit(0)
    """
    collector.always(503)
    run(program, collector.url)
    collector.answer = lambda body: 503 if b"poison" in body else 200
    agentic.configure(endpoint=collector.url)
    wait_for(lambda: agentic.flush(0.01) is not None and len(collector.spans) == 3)
    assert collector.outputs() == ['"a"', '"b"', '"c"']


def test_a_file_that_has_been_tried_goes_behind_the_others_for_the_next_process(logs):
    def next_process():
        return Outbox(str(logs), Destination("http://127.0.0.1:4318", grpc=False), None)

    for request in (b"first", b"second"):
        next_process().put(request, 1)
    for seconds, path in enumerate(next_process().waiting()):
        os.utime(path, (seconds, seconds))
    tried = []
    for _ in range(2):
        with next_process().claim(set()).file as file:
            tried.append(file.read())
    assert tried == [b"first", b"second"]


def test_send_goes_on_past_a_span_that_always_fails_and_names_its_file(collector, logs):
    for value in ("a", "poison", "b"):
        work(value)
    assert agentic.flush(30)
    collector.answer = lambda body: 503 if b"poison" in body else 200
    said = command("send", *saved(logs), "--endpoint", collector.url, "--timeout=3", code=2).stderr
    assert collector.outputs() == ['"a"', '"b"']
    (bad,) = [path for path in saved(logs) if "poison" in path.read_text()]
    assert bad.name in said


def hang_up():
    raise ConnectionAbortedError


def pile_up(collector, answer):
    collector.always(503)
    agentic.configure(**collector.where, save="never")
    agentic_function(lambda: len([work("a word " * 700) for _ in range(79)]))()
    collector.answer = answer


def test_spans_pass_a_proxy_that_hangs_up_on_large_requests(collector):
    pile_up(collector, lambda body: hang_up() if len(body) > 200_000 else 200)
    assert agentic.flush(60)
    assert len(collector.spans) == 80


def test_spans_pass_a_link_too_slow_for_a_large_request(any_collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
    pile_up(any_collector, lambda body: any_collector.release.wait(60) and 503 if len(body) > 500_000 else 200)
    assert agentic.flush(60)
    assert len({span.span_id for span in any_collector.spans}) == 80


def test_a_large_span_that_is_always_cut_off_loses_only_itself(collector, warnings):
    collector.answer = lambda body: hang_up() if len(body) > 200_000 else 200
    agentic.configure(endpoint=collector.url, save="never", max_attribute_bytes=1 << 20)
    later = itertools.count(1)
    agentic_function(lambda *parts: None)(*(f"word {number} " * 4000 for number in range(10)))
    call_until_a_span_is_given_up(lambda: work(next(later)), warnings)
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
    assert agentic.flush(60)
    assert len(collector.spans) == 80


def test_new_spans_go_past_a_retry_that_gets_no_answer(any_collector, monkeypatch):
    def answer(body):
        if b"poison" not in body:
            return 200
        if len(any_collector.requests) > 1 and not any_collector.release.wait(600):
            return 503
        return 200 if any_collector.release.is_set() else 503

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
    any_collector.answer = answer
    agentic.configure(**any_collector.where, save="never")
    work("poison")
    wait_for(lambda: len(any_collector.requests) == 2)
    work(1)
    assert wait_for(any_collector.outputs) == ["1"]
    any_collector.release.set()
    assert agentic.flush(30)
    assert any_collector.outputs() == ['"poison"', "1"]
