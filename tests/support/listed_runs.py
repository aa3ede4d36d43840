"""Runs whose figures the list, the page and the commands must agree on."""

import json
import time
from contextlib import contextmanager, suppress
from unittest import mock

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from agentic._tracing.clock import clock
from support import run

PRICES = {"m": {"input": 10, "output": 0}}
"""At these prices, a call of `model` costs a cent."""
model = Runtime(lambda blocks, **options: Reply("ok", Usage(input_tokens=1000)), "m")

EVIL_NAME = "<img src=x onerror=console.log(1)>"
"""Hostile text that a function may have as its name, which allows no slash."""

_WORKER = """
    import json
    agentic.configure(prices={"m": {"input": 10, "output": 0}})
    model = agentic.Runtime(lambda blocks, **options: agentic.Reply("ok", agentic.Usage(input_tokens=1000)), "m")

    @agentic_function
    def worker():
        agentic.annotate(shard=3)
        model.exec("Count the stock.")
        raise KeyError("no stock")

    try:
        with agentic.resume(json.loads(sys.argv[1])):
            worker()
    except KeyError:
        pass
"""


def record(name, body=lambda: None, *args):
    """Run `body` as a root with this name, and return the root. An error is caught."""
    function = agentic_function(body, name=name)
    with suppress(KeyError):
        function(*args)
    return function.context


def fail():
    raise KeyError("order")


def deep_error():
    """A run that fails with one error, raised three calls deep."""
    return record("deep", lambda: agentic_function(lambda: agentic_function(fail)(), name="middle")())


def retried():
    """A run that succeeds, after two of its model calls have failed."""
    failures = [TimeoutError("429"), TimeoutError("429")]

    def flaky(blocks, **options):
        if failures:
            raise failures.pop()
        return Reply("ok", Usage(input_tokens=1000))

    def ask():
        for _ in range(3):
            with suppress(TimeoutError):
                Runtime(flaky, "m").exec("Hi")

    return record("retried", ask)


def over_two_processes():
    """A run that succeeds and costs a cent. Its worker, in another process, costs another and fails."""
    return record("front", lambda: [model.exec("Hi"), run(_WORKER, json.dumps(agentic.inject())).stdout])


@contextmanager
def at(seconds):
    """Have the runs in this block start at about this Unix time."""
    offset = int(seconds * 1e6) - time.perf_counter_ns() // 1000
    with (
        mock.patch.object(clock, "read_on", lambda _: time.perf_counter_ns() // 1000 + offset),
        mock.patch.object(clock, "read", lambda: (time.perf_counter_ns() // 1000 + offset, offset)),
    ):
        yield
