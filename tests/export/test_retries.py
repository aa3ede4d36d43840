"""The rule for retries, over hours of a clock that the test moves."""

import random

import pytest

from agentic_exporters.otlp.item import History, Item, Limits, Outcome, Verdict
from agentic_exporters.otlp.sender import Batch, Sender

STEP = 0.05


class Simulation:
    """A sender, its clock and its collector. `answer` gives the verdict on a request's spans."""

    def __init__(self, answer):
        self.answer = answer
        self.retry_after = None
        self.now = 0.0
        self.waiting, self.delivered, self.lost, self.requests = [], [], [], []
        self.sender = Sender(self, self._settle, clock=lambda: self.now)

    def send(self, items):
        spans = [item.span for item in items]
        self.requests.append(spans)
        return Outcome(self.answer(spans), wait=self.retry_after)

    def _settle(self, batch, lost, cause):
        (self.lost if lost else self.delivered).extend(item.span for item in batch.items)

    def add(self, *spans):
        self.waiting += [Item(b"", span) for span in spans]

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            self.now += STEP
            if self.waiting and self.sender.wants_new_spans():
                self.sender.untried.append(Batch(self.waiting))
                self.waiting = []
            while (batch := self.sender.next_batch()) is not None:
                self.sender.act_on(self.sender.attempt(batch, Limits()), batch)

    def run_with_traffic(self, count, every):
        for _ in range(count):
            self.add(b"good")
            self.run(every)


def passes_if(condition):
    return Verdict.ACCEPTED if condition else Verdict.FAILED


@pytest.mark.parametrize("verdict", [Verdict.FAILED, Verdict.TOO_LARGE])
def test_an_hour_in_which_everything_fails_loses_nothing_and_makes_few_requests(verdict):
    simulation = Simulation(lambda spans: Verdict.ACCEPTED if simulation.now > 3600 else verdict)
    simulation.run_with_traffic(360, every=10)
    assert len(simulation.requests) < 700
    simulation.run(60)
    assert (len(simulation.delivered), simulation.lost) == (360, [])


def test_a_span_that_fails_with_nothing_to_compare_it_to_is_kept():
    simulation = Simulation(lambda spans: passes_if(b"bad" not in spans))
    simulation.add(b"good", b"bad")
    simulation.run(3600)
    assert (simulation.delivered, simulation.lost) == ([b"good"], [])
    simulation.run_with_traffic(10, every=1)
    assert (len(simulation.delivered), simulation.lost) == (11, [b"bad"])


def test_a_bad_span_among_a_thousand_is_found_in_seconds():
    simulation = Simulation(lambda spans: passes_if(b"bad" not in spans))
    simulation.add(*[b"good"] * 400, b"bad", *[b"good"] * 599)
    simulation.run(5)
    assert len(simulation.delivered) == 999


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_a_collector_that_fails_at_random_loses_nothing(share, seed):
    chance = random.Random(seed)
    simulation = Simulation(lambda spans: passes_if(chance.random() > share or simulation.now > 500))
    simulation.run_with_traffic(1000, every=0.5)
    simulation.run(60)
    assert (len(simulation.delivered), simulation.lost) == (1000, [])


@pytest.mark.parametrize("gap", [0.2, 0.45, 0.55, 0.9, 2, 10])
@pytest.mark.parametrize("every", [0.1, 0.5, 1])
def test_a_limit_on_the_rate_of_requests_loses_nothing(every, gap):
    passed_at = [-gap]

    def answer(spans):
        if simulation.now - passed_at[-1] < gap and simulation.now < 300 * every:
            return Verdict.FAILED
        passed_at.append(simulation.now)
        return Verdict.ACCEPTED

    simulation = Simulation(answer)
    simulation.add(b"good")
    simulation.run(STEP)
    simulation.run_with_traffic(300, every)
    simulation.run(60)
    assert (len(simulation.delivered), simulation.lost) == (301, [])


def test_a_size_limit_is_kept_to_and_later_rises_again():
    def largest_request():
        simulation.requests.clear()
        simulation.add(*[b"good"] * 64)
        simulation.run(1)
        return max(map(len, simulation.requests))

    simulation = Simulation(lambda spans: Verdict.TOO_LARGE if len(spans) > 8 else Verdict.ACCEPTED)
    assert largest_request() == 64
    assert largest_request() == 8
    simulation.answer = lambda spans: Verdict.ACCEPTED
    simulation.run(60)
    assert largest_request() == 64
    assert len(simulation.delivered) == 3 * 64


def test_the_pause_that_a_retry_is_asked_for_holds_for_it_and_not_for_new_spans():
    simulation = Simulation(lambda spans: passes_if(b"bad" not in spans))
    simulation.retry_after = 30
    simulation.add(b"bad")
    simulation.run(31)
    for count in range(1, 26):
        simulation.run_with_traffic(1, every=1)
        assert len(simulation.delivered) == count
    assert simulation.requests.count([b"bad"]) == 2
    simulation.run_with_traffic(400, every=1)
    assert (len(simulation.delivered), simulation.lost) == (425, [b"bad"])


def test_a_collector_that_throttles_everything_gets_few_requests_and_loses_nothing():
    simulation = Simulation(lambda spans: passes_if(simulation.now > 600))
    simulation.retry_after = 30
    simulation.run_with_traffic(600, every=1)
    assert len(simulation.requests) <= 2 * 600 / 30
    simulation.run(120)
    assert (len(simulation.delivered), simulation.lost) == (600, [])


def test_a_span_that_failed_in_an_earlier_process_is_waited_for_until_it_fails_in_this_one():
    sender = Simulation(lambda spans: Verdict.FAILED).sender
    history = History(failures=3, strikes=0, failures_since_strike=0, passes_since_failure=0)
    sender.add_stored(Batch([Item(b"", b"left", history=history)]))
    batch = sender.next_batch()
    assert not batch.has_failed_alone()
    sender.act_on(sender.attempt(batch, Limits()), batch)
    assert batch.has_failed_alone()
