"""A replay runs no tool, passes only if all the recorded calls were made, and spends nothing."""

import json

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from agentic.testing import ReplayError, replay
from support import command, saved
from support.effects import EFFECTS, effect

runtime = Runtime(lambda blocks, **options: Reply("ok", Usage(input_tokens=1000, cost=2.0)), model="m")
refund = agentic_function(lambda: effect("refund"), kind="tool", name="refund")


def agent(asks=3, refunds=1):
    return agentic_function(
        lambda: [runtime.exec(f"Question {n}", context="") for n in range(asks)] + [refund() for _ in range(refunds)],
        name="agent",
    )


@pytest.fixture
def path(record):
    EFFECTS.clear()
    return record(agent())


def test_no_tool_runs_by_default(path):
    with replay(path):
        assert agent()()[-1] == "receipt 1"
    assert EFFECTS == ["refund"]


@pytest.mark.parametrize(
    ("block", "missing"),
    [
        (agent(0, 0), "agent, model call 1; agent, model call 2; agent, model call 3; agent/refund_0"),
        (agent(2, 1), "agent, model call 3"),
        (agent(3, 0), "agent/refund_0"),
        (lambda: "no", "agent, model call 1; .*refund_0"),
    ],
)
@pytest.mark.parametrize("tools", ["recorded", "live"])
def test_recorded_calls_that_were_not_made_fail_the_block_unless_it_is_partial(path, block, missing, tools):
    with pytest.raises(ReplayError, match=f"weren't made: {missing}\\. .*partial=True"), replay(path, tools=tools):
        block()
    with replay(path, tools=tools, partial=True):
        block()


def test_a_block_that_is_failing_keeps_its_own_error(path):
    with pytest.raises(ZeroDivisionError), replay(path):
        agent(1, 0)()[0] and 1 / 0


def test_a_replay_is_no_spending_though_its_tree_can_check_a_budget(path, logs, collector):
    agentic.configure(endpoint=collector.url)
    again = agent()
    with replay(path):
        again()
    assert again.context.usage.cost == 6
    assert agentic.flush()
    assert [row["cost"] for row in json.loads(command("stats", "--json").stdout) if row["function"] == "agent"] == [6]
    assert sorted(row["cost"] or 0 for row in json.loads(command("ls", "--json").stdout)) == [0, 6]
    assert agentic.load(saved(logs)[1]).usage.cost == 0
    assert collector.spans
    assert not any("gen_ai.usage.input_tokens" in span.attributes for span in collector.spans)


def test_a_tool_that_the_record_cannot_answer_runs_if_it_is_named(record):
    opaque = agentic_function(lambda: iter([effect("open")]), kind="tool", name="opaque")
    main = agentic_function(lambda: (next(opaque()), refund()))
    EFFECTS.clear()
    path = record(main)
    with pytest.raises(ReplayError, match=r"rerun=\['opaque'\]"), replay(path):
        main()
    with replay(path, rerun=["opaque"]):
        assert main() == ("receipt 3", "receipt 2")
