"""Every agent replays from its saved run, with no request and no side effect."""

from contextlib import closing

import pytest
from frameworks import worker
from frameworks.cases import ALONE, BESIDE_OTHERS
from frameworks.runs import MASKED_ANSWER

from support import saved
from support.support_server import SYSTEM, SupportServer

pytestmark = pytest.mark.frameworks
each_agent = pytest.mark.parametrize("case", ALONE, ids=str)


@pytest.fixture(scope="module")
def replay(runs):
    """Replays a case in a process that never called `instrument()`, with a server that counts its requests."""
    with closing(worker.Worker(())) as process, closing(SupportServer()) as server:

        def run(case, system=SYSTEM, is_instrumented=True):
            (path,) = saved(runs.get(case, is_instrumented).folder)
            try:
                return process.call(worker.replay, case.agent, server.environment, path, system)
            finally:
                assert server.requests == []

        yield run


@each_agent
def test_an_agent_gives_its_recorded_answer_and_runs_no_tool(case, replay):
    answer, tools_run, warnings = replay(case)
    assert (answer, tools_run) == (MASKED_ANSWER, [])
    assert [message.rpartition(": ")[2] for message in warnings] == ["its recorded result has a secret masked in it"]


@each_agent
def test_a_changed_system_prompt_is_noticed(case, replay):
    with pytest.raises(AssertionError, match="model call 1: the request differs") as caught:
        replay(case, SYSTEM.replace("shop", "bank"))
    assert type(caught.value).__name__ == "ReplayError"
    assert "+system prompt: You are a bank's" in str(caught.value)


def test_a_run_that_only_other_instrumentation_recorded_says_why_it_cannot_be_replayed(replay):
    with pytest.raises(AssertionError, match=r"other instrumentation.*Record it again with agentic.instrument"):
        replay(BESIDE_OTHERS[0], is_instrumented=False)


def test_a_run_that_other_instrumentation_watched_too_replays(replay):
    assert replay(BESIDE_OTHERS[0])[0] == MASKED_ANSWER
