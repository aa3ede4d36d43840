"""Concurrent calls finish in the recorded order."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest

import agentic
from agentic import Runtime, agentic_function
from agentic.testing import replay
from support import wait_for
from support.scripted import completion

SECONDS_APART = 0.1
arrived = []
"""The results that the agent has taken in its current run."""


def has_turn(name):
    """However busy the machine is, a call that really runs ends after those of the later letters."""
    return len(arrived) >= "CBA".index(name)


async def slow(name):
    while not has_turn(name):
        await asyncio.sleep(0.01)
    await asyncio.sleep(SECONDS_APART)
    return name


async def slow_model(blocks, **options):
    return await slow(blocks[-1]["text"])


def racing(call):
    @agentic_function
    async def race(names):
        arrived.clear()
        for finished in asyncio.as_completed([asyncio.create_task(call(name)) for name in names]):
            arrived.append(await finished)
        return arrived.copy()

    return lambda names="ABC": asyncio.run(race(names))


@agentic_function
async def ask(name):
    return await Runtime(slow_model).async_exec(name)


async def streamed(name):
    return "".join([piece async for piece in Runtime(slow_model).async_stream(name)])


async def live_or_model(name):
    return await (agentic_function(slow) if name == "C" else ask)(name)


CALLS = [ask, Runtime(slow_model).async_exec, streamed, agentic_function(slow, kind="tool"), live_or_model]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_tasks_finish_as_recorded(record, call):
    agent = racing(call)
    with replay(record(agent), tools="recorded"):
        assert agent() == ["C", "B", "A"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_threads_finish_as_recorded(record):
    all_started = threading.Barrier(3)

    @agentic_function(kind="tool")
    def tool(name):
        all_started.wait(30)
        wait_for(lambda: has_turn(name))
        time.sleep(SECONDS_APART)
        return name

    @agentic_function
    def agent():
        arrived.clear()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(agentic.bind(lambda name: arrived.append(tool(name))), "ABC"))
        return arrived.copy()

    with replay(record(agent), tools="recorded"):
        assert agent() == ["C", "B", "A"]


def test_an_sdks_requests_finish_as_recorded(record):
    async def server(request):
        await slow(json.loads(request.content)["messages"][0]["content"])
        return httpx2.Response(200, content=completion().pieces[0], headers={"content-type": "application/json"})

    async def call(name):
        await client.chat.completions.create(model="m", messages=[{"role": "user", "content": name}])
        return name

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(server))
    client, agent = openai.AsyncOpenAI(base_url="http://127.0.0.1", api_key="key", http_client=http), racing(call)
    with replay(record(agent)):
        assert agent() == ["C", "B", "A"]


def test_a_call_that_never_comes_is_given_up_with_a_warning_and_the_rest_keep_their_order(record):
    agent = racing(agentic_function(slow, kind="tool"))
    path = record(agent)
    with pytest.warns(UserWarning, match="after race/slow_2, which hasn't ended"), replay(path, partial=True):
        assert agent("AB") == ["B", "A"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_calls_that_a_runtimes_own_function_made_are_not_waited_for(record):
    runtime = Runtime(agentic_function(lambda blocks, **options: "a reply"))
    agent = agentic_function(lambda: runtime.exec("Hi"))
    with replay(record(agent)):
        assert agent() == "a reply"
