"""Makes each function of the tracer fail in turn, as it is entered, and checks that the application never knows."""

import asyncio
import inspect
import sys
from contextlib import suppress

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function

runtime = Runtime(lambda blocks, **options: Reply("reply", Usage(input_tokens=1)))
# These pass the application's own calls on, so they can't be guarded: they must only be right.
# Most of their modules mark themselves with `_TRACER_FRAME`; the guard's and the session's are found by what they hold.
CONDUIT_MARKS = ("_TRACER_FRAME", "_warned", "resume")
PACKAGES = ("agentic", "agentic_exporters")
GUARDS = ("begin", "end", "yielded", "exhausted", "is_open", "expect_yields", "reported", "current")
# These make a `Runtime`'s request and check its `Reply`, without which there is no result.
REQUEST = ("make", "check", "checked_blocks", "blocks", "keywords", "__post_init__")


@agentic_function
def failing(password):
    raise KeyError(password)


@agentic_function
def pieces():
    yield from runtime.stream("go")


@agentic_function
async def asking():
    return await runtime.async_exec("go")


@agentic_function
def program():
    with suppress(KeyError), agentic.session("s"):
        failing("hunter22")
    return list(pieces()), runtime.exec("go"), asyncio.run(asking())


def package_of(frame):
    return frame.f_globals.get("__name__", "").partition(".")[0]


def is_ours(frame):
    code = frame.f_code
    if package_of(frame) not in PACKAGES or any(mark in frame.f_globals for mark in CONDUIT_MARKS):
        return False
    is_written_by_us = not code.co_name.startswith("<") and code.co_filename == frame.f_globals["__file__"]
    return is_written_by_us and code.co_name not in GUARDS + REQUEST and not code.co_flags & inspect.CO_GENERATOR


def run_with(hook):
    sys.setprofile(hook)
    try:
        return program()
    finally:
        sys.setprofile(None)


@pytest.mark.slow
@pytest.mark.guard_warns
def test_the_result_survives_a_failure_at_each_step(collector, warnings):
    agentic.configure(endpoint=collector.url, max_nodes=2)
    steps, packages = [], set()

    def note_step(frame, event, _):
        if event == "call" and is_ours(frame):
            steps.append(frame.f_code)
            packages.add(package_of(frame))

    expected = run_with(note_step)
    assert expected == (["reply"], "reply", "reply")
    assert len(set(steps)) > 120
    assert packages == set(PACKAGES)
    broken = []
    for code in dict.fromkeys(steps):
        for failing_call in sorted({0, steps.count(code) // 2, steps.count(code) - 1}):
            calls = iter(range(10**6))

            def hook(entered, event, _, code=code, calls=calls, failing_call=failing_call):
                if event == "call" and entered.f_code is code and next(calls) == failing_call:
                    del entered  # or this would pass for a signal handler, whose exceptions are the application's
                    raise MemoryError("hunter22")

            try:
                assert run_with(hook) == expected and agentic.current() is None
            except MemoryError:
                broken.append(code)
    assert [f"{code.co_filename}: {code.co_name}" for code in broken] == []
    assert 0 < len(warnings()) == len(set(warnings())) < 20 and "hunter22" not in str(warnings())


@pytest.mark.guard_warns("count tokens with token_counter")
def test_a_failure_is_logged_with_its_frames_at_debug_level_and_without_its_message(caplog):
    def broken_counter(text):
        raise ValueError("hunter" + "22")

    caplog.set_level("DEBUG", "agentic")
    agentic.configure(token_counter=broken_counter)
    agentic.Context().summarize(max_tokens=10)
    assert "in broken_counter" in caplog.text
    assert "hunter22" not in caplog.text
