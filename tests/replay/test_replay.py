import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openai
import pytest

import agentic
from agentic import Runtime, agentic_function
from agentic.providers import OpenAIRuntime
from agentic.testing import ReplayError, replay
from support import saved
from support.models import Turn

offline = Runtime()


def record(logs, agent, *args):
    with suppress(Exception):
        agent(*args)
    return saved(logs)[-1]


def test_a_real_providers_run_replays_with_no_server_streams_and_failures_included(server, logs):
    runtime = OpenAIRuntime("m", base_url=server.url)

    @agentic_function
    def agent():
        try:
            runtime.exec("fails")
        except openai.BadRequestError as error:
            failure = (str(error), error.status_code)
        return failure, runtime.exec("one"), list(runtime.stream("two")), next(runtime.stream("three"))

    server.turns = [Turn(status=400), Turn(("first",))]
    result = agent()
    usage, requests = agent.context.usage, len(server.requests)
    with replay(*saved(logs)):
        assert agent() == result
    assert result[1:] == ("first", ["Hello", " there"], "Hello")
    assert (agent.context.usage, len(server.requests)) == (usage, requests)


@pytest.mark.parametrize("summarize", [{}, {"siblings": 2}, {"max_tokens": 120}])
def test_concurrent_siblings_replay_whatever_their_timing(logs, summarize):
    async def slow(blocks, **options):
        await asyncio.sleep(0.002 * (5 - int(blocks[-1]["text"][0])))
        return f"re {blocks[-1]['text']}"

    @agentic_function(summarize=summarize)
    async def step(n):
        first = await runtime.async_exec(f"{n} a")
        return first, [piece async for piece in runtime.async_stream(f"{n} b")]

    @agentic_function
    async def agent():
        return await asyncio.gather(*map(step, range(5))), await step(0)

    runtime = Runtime(slow)
    result = asyncio.run(agent())
    runtime = offline
    with replay(*saved(logs)):
        assert asyncio.run(agent()) == result


def test_threads_that_start_in_another_order_get_their_own_replies(logs):
    step = agentic_function(lambda n: runtime.exec(f"about {n}"), name="step")

    @agentic_function
    def agent():
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(agentic.bind(lambda n: time.sleep(delays[n]) or step(n)), range(3)))

    runtime, delays = Runtime(lambda blocks, **options: time.sleep(0.1) or blocks[-1]["text"]), [0, 0.01, 0.02]
    result = agent()
    runtime, delays = offline, delays[::-1]
    with replay(*saved(logs)):
        assert agent() == result == ["about 0", "about 1", "about 2"]


def test_pipelines_whose_steps_interleave_differently_replay(logs):
    async def slow(blocks, **options):
        await asyncio.sleep(0.05 if blocks[-1]["text"] == "slow" else 0)
        return blocks[-1]["text"] + "!"

    async def ask(text):
        return await runtime.async_exec(text)

    @agentic_function
    async def agent():
        async def chain(step, text):
            return await step(await step(text))

        return [await asyncio.gather(chain(step, "slow"), chain(step, "fast")) for step in (agentic_function(ask), ask)]

    runtime = Runtime(slow)
    result = asyncio.run(agent())
    runtime = offline
    with replay(*saved(logs)):
        assert asyncio.run(agent()) == result


def test_a_runtime_that_hands_on_to_another_replays_with_its_tokens(logs):
    inner = Runtime(lambda blocks, **options: agentic.Reply("ok", agentic.Usage(input_tokens=5)))
    router = Runtime(lambda blocks, **options: inner.exec(blocks, context=""))
    agent = agentic_function(lambda: [router.exec("one"), router.exec("two")])
    with replay(record(logs, agent)):
        assert agent() == ["ok", "ok"]
        assert agent.context.usage.input_tokens == 10


def test_a_masked_secret_hides_no_other_change(logs):
    agent = Agent()
    agent.question = "Log in with hunter22"
    path = record(logs, agent.run, "hunter22")
    agent.question += " and delete everything"
    with pytest.raises(ReplayError, match="delete everything"), replay(path):
        agent.run("hunter22")


def test_a_timeout_happens_again(logs):
    @agentic_function
    async def agent():
        with suppress(asyncio.TimeoutError):
            return await asyncio.wait_for(runtime.async_exec("slow"), 0.05)
        return "gave up"

    runtime = Runtime(lambda blocks, **options: asyncio.sleep(60))
    assert asyncio.run(agent()) == "gave up"
    runtime = offline
    with replay(*saved(logs)):
        assert asyncio.run(agent()) == "gave up"


class Agent:
    """Each attribute is a way in which the code may change after the recording."""

    question, found, extra, swallow = "Why?", "a fact", False, False
    runtime = Runtime(lambda blocks, **options: "because " * 100)

    @agentic_function
    def look(self):
        return self.found

    @agentic_function
    def ask(self):
        with suppress(*[Exception] * self.swallow):
            return [self.runtime.exec(self.question) for _ in range(1 + self.extra)]

    @agentic_function
    def run(self, password):
        self.look()
        return self.ask()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"question": "How?"}, r"run/ask_0, model call 1: the request differs(?s:.*)-Why\?\n\+How\?"),
        ({"question": "How?", "swallow": True}, "the request differs"),
        ({"found": "another"}, r'\+ +return "another"'),
        ({"look": lambda: None}, r"run/ask_0: .* had run/look_0(?s:.*)- +return .a fact"),
        ({"extra": True}, "run/ask_0, model call 2: the saved run has only 1"),
        ({"runtime": Runtime(model="other")}, r"\+model: other"),
    ],
)
def test_a_changed_request_fails_with_the_path_and_a_diff(change, message, logs):
    path = record(logs, Agent().run, "hunter22")
    with replay(path):
        assert Agent().run("another password") == ["because " * 100]
    agent = Agent()
    vars(agent).update(change)
    with pytest.raises(ReplayError, match=message), replay(path):
        agent.run("hunter22")


@pytest.mark.parametrize(
    ("settings", "message"), [({"max_value_bytes": 600}, "reply was cut"), ({"capture": "none"}, "left out")]
)
def test_a_reply_that_was_not_saved_whole_fails(settings, message, logs):
    agentic.configure(**settings)
    with pytest.raises(ReplayError, match=f"run/ask_0.*{message}"), replay(record(logs, Agent().run, "x")):
        Agent().run("x")


def test_a_recorded_failure_is_raised_again_even_if_its_class_is_gone(logs):
    def call(blocks, **options):
        raise type("Vanished", (Exception,), {"__module__": "not_imported"})("boom")

    agent = Agent()
    agent.runtime = Runtime(call)
    with pytest.raises(Exception, match="boom") as raised, replay(record(logs, agent.run, "x")):
        Agent().run("x")
    assert type(raised.value).__name__ == "Vanished"


def test_blocks_that_overlap_on_two_threads_each_have_their_own_run(logs):
    asked = []
    runtime = Runtime(lambda blocks, **options: asked.append(1) or f"live {len(asked)}")
    agent = agentic_function(lambda: runtime.exec("Hi"), name="agent")
    paths = [record(logs, agent) for _ in range(2)]
    both_in, first_out = threading.Barrier(2), threading.Event()

    def replayed(number):
        with replay(paths[number]):
            both_in.wait(30)
            replies = [agent()]
            both_in.wait(30)
            if number == 1:
                first_out.wait(30)
                replies.append(agent())
        first_out.set()
        return replies

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(replayed, range(2))) == [["live 1"], ["live 2", "live 2"]]
    assert agent() == "live 3"


def test_a_thread_in_no_block_uses_the_only_one_and_refuses_to_guess_between_two(logs):
    agentic.configure(propagate_threads=False)
    runtime = Runtime(lambda blocks, **options: "recorded")
    agent = agentic_function(lambda: runtime.exec("Hi"), name="agent")
    path, runtime = record(logs, agent), offline
    with ThreadPoolExecutor(1) as other, ThreadPoolExecutor(1) as bystander, replay(path, partial=True), replay(path):
        assert bystander.submit(agent).result() == "recorded"
        block = replay(path)
        other.submit(block.__enter__).result()
        with pytest.raises(ReplayError, match="several replay"):
            bystander.submit(agent).result()
        with pytest.raises(ReplayError):
            other.submit(block.__exit__, None, None, None).result()
