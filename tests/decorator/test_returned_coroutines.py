"""A plain function that returns a coroutine."""

import asyncio
import inspect
from collections.abc import Iterable

import pytest

from agentic import agentic_function


@agentic_function
def note(text):
    return text


async def work(error=None):
    await asyncio.sleep(0)
    note("inside")
    if error:
        raise error
    return "done"


@agentic_function
def hand_on(error=None):
    return work(error)


def test_the_call_fails_when_its_coroutine_does():
    error = ValueError("late")
    with pytest.raises(ValueError) as raised:
        asyncio.run(hand_on(error))
    assert raised.value is error
    assert (hand_on.context.status, hand_on.context.error) == ("error", "late")


def test_the_call_has_the_coroutines_result_and_children():
    outer = agentic_function(lambda: hand_on(), name="outer")

    async def main():
        return await outer(), await asyncio.create_task(outer()), *await asyncio.gather(outer())

    assert asyncio.run(main()) == ("done",) * 3
    assert [(node.path, node.output) for node in outer.context.walk()] == [
        ("outer", "done"),
        ("outer/hand_on_0", "done"),
        ("outer/hand_on_0/note_0", "inside"),
    ]


@pytest.mark.parametrize(
    "ask",
    [
        inspect.iscoroutine,
        inspect.isawaitable,
        inspect.getcoroutinestate,
        asyncio.iscoroutine,
        lambda coroutine: isinstance(coroutine, Iterable),
        lambda coroutine: coroutine.__qualname__,
    ],
)
def test_what_it_returns_passes_for_the_coroutine(ask):
    bare, traced = work(), hand_on()
    assert ask(traced) == ask(bare)
    bare.close(), traced.close()


def test_one_that_is_never_awaited_warns_once_and_is_cancelled():
    with pytest.warns(RuntimeWarning) as caught:
        hand_on()
    assert [str(each.message) for each in caught] == ["coroutine 'work' was never awaited"]
    assert hand_on.context.status == "cancelled"


def test_a_task_that_is_cancelled_before_it_starts_is_cancelled_without_a_warning(recwarn, agentic_capture):
    async def main():
        task = asyncio.create_task(hand_on())
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert [run.status for run in agentic_capture.runs] == ["cancelled"]
    assert not recwarn.list


@pytest.mark.parametrize("make", [work, hand_on])
def test_a_second_await_fails_and_leaves_the_first_alone(make):
    async def main():
        task = asyncio.create_task(coroutine := make())
        await asyncio.sleep(0)
        with pytest.raises(RuntimeError, match="being awaited already"):
            await coroutine
        return await task

    assert asyncio.run(main()) == "done"


def test_a_coroutine_that_the_program_already_holds_stays_the_same_object():
    pending = [work()]
    first = agentic_function(lambda: pending[0])
    assert first() is pending[0]
    assert first.context.status == "success"
    pending[0].close()


def test_a_generator_that_a_plain_function_returns_is_its_result():
    make = agentic_function(lambda: (n for n in range(3)))
    numbers = make()
    assert make.context.output is numbers
