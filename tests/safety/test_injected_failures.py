"""Makes each function of the tracer fail in turn, as it is entered, and checks that the application never knows."""

import asyncio
import inspect
import sys
from contextlib import suppress

import agentic
from agentic import Reply, Runtime, Usage, agentic_function

runtime = Runtime(lambda blocks, **options: Reply("reply", Usage(input_tokens=1)))
# These pass the application's own calls on, so they can't be guarded: they must only be right.
CONDUITS = ("wrappers.py", "streams.py", "runtime.py", "guard.py", "propagation.py")
GUARDS = ("begin", "end", "yielded", "is_open", "expect_yields", "reported", "make", "_blocks", "blocks", "current")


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


def is_ours(code):
    folders = code.co_filename.split("/")[-3:]
    if not {"agentic", "agentic_exporters"} & set(folders[:-1]) or folders[-1] in CONDUITS:
        return False
    return code.co_name not in GUARDS and not code.co_flags & inspect.CO_GENERATOR and not code.co_name.startswith("<")


def run_with(hook):
    sys.setprofile(hook)
    try:
        return program()
    finally:
        sys.setprofile(None)


def test_the_result_survives_a_failure_at_each_step(collector, warnings):
    agentic.configure(endpoint=collector.url, max_nodes=2)
    steps = []
    expected = run_with(
        lambda frame, event, _: event == "call" and is_ours(frame.f_code) and steps.append(frame.f_code)
    )
    assert expected == (["reply"], "reply", "reply") and len(set(steps)) > 80
    broken = []
    for code in dict.fromkeys(steps):
        for failing_call in sorted({0, steps.count(code) // 2, steps.count(code) - 1}):
            calls = iter(range(10**6))

            def hook(frame, event, _, code=code, calls=calls, failing_call=failing_call):
                if event == "call" and frame.f_code is code and next(calls) == failing_call:
                    raise MemoryError("hunter22")

            try:
                assert run_with(hook) == expected and agentic.current() is None
            except MemoryError:
                broken.append(code)
    assert not broken
    assert 0 < len(warnings()) == len(set(warnings())) < 20 and "hunter22" not in str(warnings())
