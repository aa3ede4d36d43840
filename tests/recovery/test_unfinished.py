"""Tools that the record of a run doesn't have whole."""

import asyncio
from contextlib import aclosing
from itertools import islice

import pytest

from agentic import RecoveryError, agentic_function, recover
from agentic.testing import ReplayError, replay


@agentic_function(kind="tool")
def pages():
    yield from range(3)


@agentic_function(kind="tool")
async def async_pages():
    for page in range(3):
        yield page


async def async_read(count):
    found = []
    async with aclosing(async_pages()) as each:
        async for page in each:
            found.append(page)
            if len(found) == count:
                break
    return found


@pytest.mark.parametrize("read", [lambda n: list(islice(pages(), n)), lambda n: asyncio.run(async_read(n))])
def test_a_generator_that_was_closed_early_does_not_pass_for_a_whole_one(record, read):
    agent = agentic_function(read)
    whole, partial = record(agent, 9), record(agent, 2)
    with recover(whole):
        assert agent(9) == [0, 1, 2]
    with replay(partial, tools="recorded"):
        assert agent(2) == [0, 1]
    with pytest.raises(ReplayError, match="closed here"), replay(partial):
        agent(9)
    with pytest.raises(RecoveryError, match="closed before its end"), recover(partial, ignore=["n"]):
        agent(9)
