"""What a run's page says of failures, and of traces that cross processes."""

import asyncio
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from support import finish, run, saved, start, wait_for
from support.pages import expect, figure, row

pytestmark = pytest.mark.service


@agentic_function
def fetch(error):
    raise error


@agentic_function
def wrapping():
    try:
        fetch(KeyError("order"))
    except KeyError as error:
        with suppress(OSError):
            fetch(OSError("a later failure, which is survived"))
        raise RuntimeError("no answer") from error


@agentic_function
def interrupted():
    fetch(KeyboardInterrupt())


@agentic_function
def grouped():
    @agentic_function
    async def task(fails):
        await asyncio.sleep(0 if fails else 60)
        raise KeyError("order")

    async def both():
        async with asyncio.TaskGroup() as group:
            for fails in (False, True, False):
                group.create_task(task(fails))

    with ThreadPoolExecutor() as pool:  # Playwright has an event loop on this thread
        pool.submit(agentic.bind(asyncio.run), both()).result()


@pytest.mark.parametrize("capture", ["all", "none"])
@pytest.mark.parametrize(
    ("function", "path"),
    [
        (wrapping, "wrapping_0/fetch_0"),
        (interrupted, "interrupted_0/fetch_0"),
        pytest.param(grouped, "grouped_0/task_1", marks=pytest.mark.skipif(sys.version_info < (3, 11), reason="3.11")),
    ],
)
def test_a_failed_run_opens_at_the_cause(function, path, capture, open_report):
    agentic.configure(capture=capture)
    with suppress(Exception, KeyboardInterrupt):
        agentic_function(lambda: function(), name="top")()
    expect(open_report().locator("h2")).to_have_text(f"top/{path}")


WORKER = """
    import json
    with agentic.resume(json.loads(sys.argv[1])):
        agentic_function(lambda: agentic_function(time.sleep, name="nap")(float(sys.argv[2])), name="worker")()
"""


def test_a_killed_worker_shows_in_the_header_and_its_bars_end_at_its_death(open_report, logs):
    @agentic_function
    def caller():
        worker = start(WORKER, json.dumps(agentic.inject()), 60)
        wait_for(lambda: any(b'"name":"nap"' in file.read_bytes() for file in saved(logs)))
        worker.kill()
        finish(worker, worker.wait())
        time.sleep(1)

    caller()
    page = open_report()
    expect(page.locator("#status")).to_have_text("killed")
    expect(page.locator("h2")).to_have_text("caller/worker_0/nap_0")
    expect(page.locator("#notices")).to_contain_text("stopped after")
    whole, dead = (row(page, name).locator(".bar").bounding_box() for name in ("caller", "nap"))
    gap = (whole["x"] + whole["width"] - dead["x"] - dead["width"]) / whole["width"]
    assert gap * caller.context.duration_ms > 800


def test_processes_with_no_service_name_are_told_apart(open_report):
    program = WORKER + "    print(os.getpid())"
    caller = agentic_function(lambda: [run(program, json.dumps(agentic.inject()), 0).stdout for _ in "ab"])
    pids = [os.getpid(), *map(int, caller())]
    expect(open_report().locator("#rows .tag")).to_have_text([f"agentic · pid {pid}" for pid in pids])


def test_the_header_covers_every_tree_of_a_trace(open_report):
    runtime = Runtime(lambda blocks, **options: Reply("ok", Usage(input_tokens=100)))
    with agentic.resume({"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}), suppress(KeyError):
        agentic_function(lambda: runtime.exec("Hi"), name="first")()
        agentic_function(lambda: runtime.exec("Hi") and fetch(KeyError("order")), name="second")()
    page = open_report()
    expect(page.locator("#status")).to_have_text("error")
    expect(figure(page, "Tokens")).to_have_text("200")
    expect(page.locator("h2")).to_have_text("second/fetch_0")
