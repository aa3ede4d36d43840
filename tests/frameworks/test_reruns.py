"""Agents on the three frameworks are replayed, and recovered after real kills, on default settings."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest
from frameworks import reruns, worker

from support import REPO
from support.kills import ledger
from support.kills.attempts import ENDED, KILLED, STOPPED, Point
from support.kills.operator import Operator

pytestmark = pytest.mark.frameworks

ANSWER = "Paid [0, 100, 200, 1000, 1100, 1200, 2000, 2100, 2200]"
UNDECORATED = ["langgraph:excluded", "openai_agents:excluded", "pydantic_ai:excluded"]
DECORATED = [
    "langgraph:undecorated",
    "langgraph:with_config",
    "langgraph:with_runtime",
    "langgraph:with_output_by_schema",
    "langgraph:with_output_by_tool",
    "langgraph:with_response_format",
    "langgraph:with_response_format_by_tool",
    "openai_agents:undecorated",
    "openai_agents:with_context",
    "openai_agents:with_output_type",
    "openai_agents:with_a_handoff",
    "pydantic_ai:undecorated",
    "pydantic_ai:with_context",
    "pydantic_ai:with_output_type",
]
BEFORE_THE_THIRD_REQUEST = {"kill_at": Point("request", 2)}
AT_THE_END = {"kill_at": Point("end")}
UNBROKEN = {}
REPLAY = {"is_replay": True}


@pytest.fixture(scope="module")
def attempts():
    """Makes attempts at one run in the test's folder, and returns their exit codes."""
    with closing(worker.Worker(())) as process:
        yield lambda agent, *options: process.call(
            reruns.attempts, f"frameworks.payers_on.{agent}", os.getcwd(), options
        )


def since_the_last_start():
    sorts = [what for what, *_ in ledger.entries()]
    return sorts[len(sorts) - sorts[::-1].index("start") :]


@pytest.mark.parametrize("agent", DECORATED)
def test_a_replay_gives_the_answer_with_no_request_and_no_effect(attempts, agent):
    assert attempts(agent, UNBROKEN, REPLAY) == [ENDED, ENDED], ledger.noted("stop")
    assert since_the_last_start() == ["answer"]
    ledger.check(ANSWER)


@pytest.mark.parametrize("agent", DECORATED)
def test_a_run_that_is_killed_outside_its_tools_recovers_with_no_stop(attempts, agent):
    codes = attempts(agent, BEFORE_THE_THIRD_REQUEST, AT_THE_END, UNBROKEN)
    assert codes == [KILLED, KILLED, ENDED], ledger.noted("stop")
    assert since_the_last_start() == ["answer"]
    ledger.check(ANSWER)


def test_an_output_that_looks_like_one_of_several_tools_stops_a_recovery_until_rerun_names_it(attempts):
    named = {"operator": Operator(rerun=["Summary"])}
    agent = "langgraph:excluded_with_response_format_by_tool"
    assert attempts(agent, AT_THE_END, UNBROKEN, named) == [KILLED, STOPPED, ENDED]
    assert since_the_last_start() == ["answer"]
    ledger.check(ANSWER)


@pytest.mark.parametrize("agent", UNDECORATED)
def test_an_undecorated_tool_stops_a_replay_before_it_runs(attempts, agent):
    assert attempts(agent, UNBROKEN, REPLAY) == [ENDED, STOPPED]
    assert since_the_last_start() == ["stop"]
    ((message,),) = ledger.noted("stop")
    assert "pay" in message and '@agentic_function(kind="tool")' in message


@pytest.mark.parametrize("kill", [BEFORE_THE_THIRD_REQUEST, AT_THE_END], ids=["after the resume", "at the end"])
def test_a_tool_that_was_paused_and_resumed_recovers_with_the_same_pause(attempts, kill):
    assert attempts("langgraph:with_a_pause", kill, UNBROKEN) == [KILLED, ENDED], ledger.noted("stop")
    ledger.check([ANSWER, [{"approve": 11}]])


@pytest.mark.parametrize("agent", UNDECORATED)
def test_an_agent_with_undecorated_tools_that_is_killed_at_random_points_ends_as_an_unbroken_one_does(agent):
    command = [sys.executable, "-m", "support.killed", "8", "1", f"frameworks.payers_on.{agent}"]
    done = subprocess.run(command, cwd=REPO / "tests", env=worker.clean_environment(), capture_output=True, timeout=280)
    assert done.returncode == 0, done.stderr.decode()
    counts = json.loads(done.stdout)
    assert counts["kills"] == 8
    assert counts["stops"] > 0
