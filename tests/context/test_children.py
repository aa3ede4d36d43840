"""A prompt that shows the current call's children, as a provider caches it and as a replay checks it."""

import asyncio
import itertools

import pytest

from agentic import Runtime, agentic_function
from agentic.providers import AnthropicRuntime, OpenAIRuntime
from agentic.testing import ReplayError, replay
from support import saved

tool = agentic_function(lambda n: f"result {n}", name="tool", kind="tool")


def looping(runtime, work=tool, **summarize):
    @agentic_function(summarize={"children": -1, **summarize})
    def agent():
        """Work.

        - agent is an item of a list in the docstring
        """
        return [work(n) and runtime.exec("Next?") for n in range(8)]

    return agent


def marked_parts(request):
    """The texts up to the last mark for the cache."""
    blocks = request["messages"][0]["content"]
    last = max(n for n, block in enumerate(blocks) if {"cache_control", "prompt_cache_breakpoint"} & set(block))
    return [block["text"] for block in blocks[: last + 1]]


@pytest.fixture(params=[(AnthropicRuntime, {}), (OpenAIRuntime, {"cache": True})], ids=["anthropic", "openai"])
def provider(request, server):
    runtime, options = request.param
    return runtime("m", base_url=server.url, api_key="k", **options)


def test_all_children_are_marked_for_the_cache_in_blocks_that_the_next_request_repeats(server, provider):
    agent = looping(provider)
    agent()
    marked = [marked_parts(request) for request in server.requests]
    assert ["".join(parts) for parts in marked] == [call.context for call in agent.context.llm_calls]
    assert all(later[:-1] == earlier for earlier, later in itertools.pairwise(marked))
    assert [block["text"] for block in server.requests[-1]["messages"][0]["content"]] == [*marked[-1], "Next?"]


def test_the_count_of_children_left_out_comes_after_the_mark(server, provider):
    looping(provider, max_tokens=200, stride=2)()
    *_, count, _ = server.requests[-1]["messages"][0]["content"]
    assert count["text"].endswith("earlier calls left out to fit the budget)")
    assert "result 7" in marked_parts(server.requests[-1])[-1]


def test_a_list_in_the_current_docstring_is_not_taken_for_children(server, provider):
    looping(provider, children=0)()
    assert marked_parts(server.requests[-1]) == ["Execution Context (most recent call last):\n"]


def model(blocks, **options):
    return "reply"


@pytest.mark.parametrize("tools", ["live", "recorded"])
@pytest.mark.parametrize(
    "summarize", [{}, {"children": 3, "results": 2, "stride": 2}, {"max_tokens": 200, "stride": 3}]
)
def test_a_loop_in_one_function_replays(logs, summarize, tools):
    looping(Runtime(model), **summarize)()
    with replay(*saved(logs), tools=tools):
        assert looping(Runtime(), **summarize)() == ["reply"] * 8


def test_a_replay_notices_a_child_whose_result_has_changed(logs):
    looping(Runtime(model))()
    changed = agentic_function(lambda n: f"other {n}", name="tool", kind="tool")
    with pytest.raises(ReplayError, match="other 0"), replay(*saved(logs), tools="live"):
        looping(Runtime(), changed)()


def test_a_replay_notices_a_new_child(logs):
    looping(Runtime(model))()
    extra = agentic_function(lambda: True, name="extra")
    with pytest.raises(ReplayError, match=r"agent\.extra"), replay(*saved(logs)):
        looping(Runtime(), lambda n: extra() and tool(n))()


def test_children_that_a_runtimes_own_function_made_are_not_missed_in_a_replay(logs):
    agent = looping(Runtime(agentic_function(model)))
    agent()
    with replay(*saved(logs)):
        assert agent() == ["reply"] * 8


@pytest.mark.parametrize("is_early", [True, False])
def test_a_concurrent_child_replays_whatever_its_timing(logs, is_early):
    @agentic_function
    async def background():
        return "done"

    @agentic_function(summarize={"children": -1})
    async def agent():
        task = asyncio.create_task(background())
        if is_early:
            await task
        return await Runtime(model).async_exec("Next?"), await task

    asyncio.run(agent())
    is_early = not is_early
    with replay(*saved(logs)):
        assert asyncio.run(agent()) == ("reply", "done")
