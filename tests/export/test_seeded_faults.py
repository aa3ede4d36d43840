"""Outages, throttling, size limits and restarts of the sender, all at once."""

import random
from contextlib import closing

import pytest

from support import finish, free_port, start, wait_for
from support.collector import Collector

SENDER = """
    agentic.configure(endpoint=sys.argv[1], protocol=sys.argv[2], max_queue_bytes=100_000)
    step = agentic_function(int)
    for first in range(int(sys.argv[3]), int(sys.argv[3]) + 300, 30):
        agentic_function(lambda: [step(number) for number in range(first + 1, first + 30)] and first)()
    print(flush=True)
"""


def faulty(protocol, port, chance):
    collector, limit = Collector(protocol, port), chance.choice([20_000, 40_000])
    collector.answer = lambda body: 413 if len(body) > limit else chance.choice([200] * 8 + [401, 429, 503])
    return collector


@pytest.mark.slow
@pytest.mark.parametrize(("protocol", "seed"), [("http", 1), ("grpc", 2)])
def test_every_span_is_delivered(protocol, seed):
    chance, port, collectors = random.Random(seed), free_port(), []
    where = (f"127.0.0.1:{port}", protocol)
    for number, outage in enumerate(chance.sample(["none", "at first", "at the end"], 3)):
        sender = start(SENDER, *where, number * 300)
        if outage == "at first":
            sender.stdout.readline()
        with closing(faulty(protocol, port, chance)) as collector:
            collectors.append(collector)
            if outage == "at the end":
                wait_for(lambda: collectors[-1].spans)
            else:
                finish(sender)
        if outage == "at the end":
            finish(sender)

    def arrived():
        return {int(output) for collector in collectors for output in collector.outputs()}

    with closing(faulty(protocol, port, chance)) as collector:
        collectors.append(collector)
        last = start(SENDER + "    time.sleep(100)", *where, 900)
        try:
            wait_for(lambda: len(arrived()) == 1200, seconds=90)
        finally:
            last.kill()
            last.communicate()
    assert arrived() == set(range(1200))
