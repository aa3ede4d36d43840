"""A result that the user gives is delivered as the tool would deliver it. A pause is told from other endings."""

import asyncio
import functools

import pytest

import agentic
from agentic import agentic_function
from agentic._replay.stand_ins import StandIn
from support import saved


def no_waiting():
    yield from ()


def deliver(value, fn):
    return StandIn.of_result(value, fn).function(no_waiting(), is_async=False)()


def plain():
    pass


async def awaited():
    pass


def generator():
    yield


async def async_generator():
    yield


async def collect(items):
    return [item async for item in items]


WAYS = [
    (plain, lambda result: result),
    (awaited, asyncio.run),
    (generator, list),
    (functools.partial(generator), list),
    (async_generator, lambda items: asyncio.run(collect(items))),
]


@pytest.mark.parametrize(("fn", "read"), WAYS)
def test_a_given_result_arrives_in_the_tools_own_way_and_a_given_exception_is_raised(fn, read):
    assert read(deliver(["a", 1], fn)) == ["a", 1]
    with pytest.raises(KeyError, match="sku"):
        read(deliver(KeyError("sku"), fn))


def test_a_generator_yields_a_given_text_whole_and_refuses_what_has_no_items():
    assert list(deliver("text", generator)) == ["text"]
    with pytest.raises(TypeError, match="list of its items, not int"):
        deliver(5, generator)


class Pause(Exception):
    pass


@pytest.mark.parametrize(
    ("error", "is_pause"),
    [(Pause({"ask": 1}), True), (Pause({"password": "x1"}), False), (KeyboardInterrupt(), False), (OSError(), False)],
)
def test_only_an_exact_control_flow_exception_is_a_pause(logs, error, is_pause):
    agentic.configure(control_flow=[Pause])

    def tool():
        raise error

    with pytest.raises(type(error)):
        agentic_function(tool, kind="tool")()
    assert StandIn(agentic.load(*saved(logs)), tool).is_pause is is_pause
