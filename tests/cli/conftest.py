import time
from contextlib import suppress

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from support import finish, saved, start, wait_for

runtime = Runtime(lambda blocks, **options: Reply("查询 42", Usage(input_tokens=100, output_tokens=10)), "m")


@agentic_function
def look_up(order):
    time.sleep(0.001 * (order % 7))
    if order < 0:
        raise KeyError(f"no order {order}")
    return {"order": order}


@agentic_function
def answer():
    """Answer the customer."""
    return runtime.exec("Be brief.")


@agentic_function
def support(*orders):
    for order in orders:
        look_up(order)
    return answer()


@pytest.fixture
def record(monkeypatch):
    """Runs the agent, and returns its run."""
    monkeypatch.setenv("PYTHONUTF8", "1")
    agentic.configure(prices={"m": {"input": 10, "output": 100}})

    def run(*orders):
        with suppress(KeyError):
            support(*orders)
        return support.context

    return run


@pytest.fixture
def live(logs, monkeypatch):
    """A process that is in `slow/waiting_0` until the file `go` exists."""
    monkeypatch.setenv("PYTHONUTF8", "1")
    process = start("""
        @agentic_function
        def waiting():
            while not os.path.exists("go"):
                time.sleep(0.01)

        agentic_function(lambda: [waiting(), agentic_function(lambda: "the end", name="last")()], name="slow")()
    """)
    wait_for(lambda: any("_slow_" in path.name for path in saved(logs)))
    yield process
    if process.poll() is None:
        process.kill()
    finish(process, process.wait())
