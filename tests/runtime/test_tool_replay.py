"""A tool loop replays and recovers."""

import datetime

import pytest

import agentic
from agentic import agentic_function
from agentic.testing import ReplayError, replay
from support import saved
from support.models import Turn
from support.tool_models import calls


class Refunds:
    def __init__(self, model, way="exec"):
        self.model, self.way, self.paid = model, way, []
        self.arguments = {"tools": [self.refund]}

    def refund(self, order: int):
        """Pay an order back."""
        self.paid.append(order)
        return {"order": order, "number": len(self.paid)}

    @agentic_function(summarize={"children": -1})
    def support(self):
        return self.model.ask(self.way, "Refund these.", **self.arguments)


def test_a_loop_replays_with_no_request_and_no_effect(model, way, logs):
    agent = Refunds(model, way)
    model.says(calls(("refund", {"order": 1}), ("refund", {"order": 2}), ("refund", {}), reasoning="Hm."), "Done.")
    agent.support()
    with replay(*saved(logs), ignore=["self"]):
        assert agent.support() == "Done."
    assert (sorted(agent.paid), len(model.server.requests)) == ([1, 2], 2)


@pytest.mark.parametrize(
    "change", [{"tools": None}, {"history": [{"role": "user", "content": "Hi"}]}, {"options": {"seed": 1}}, {}], ids=str
)
def test_a_replay_notices_other_tools_messages_options_or_results(chat, logs, change):
    agent = Refunds(chat)
    chat.says(calls(("refund", {"order": 1})), "Done.")
    agent.support()
    agent.arguments |= change
    with (
        pytest.raises(ReplayError),
        replay(*saved(logs), "recorded" if change else "live", ignore=["self"]),
    ):
        agent.support()


def test_a_failed_loop_is_recovered_without_paying_twice(model, logs):
    agentic.configure(durable=True)
    agent = Refunds(model)
    model.says(calls(("refund", {"order": 1}), reasoning="Hm."), Turn(status=400), "Done.")
    with pytest.raises(Exception, match="400"):
        agent.support()
    with agentic.recover(*saved(logs), ignore=["self"]):
        assert agent.support() == "Done."
    assert agent.paid == [1]
    assert model.server.requests[2] == model.server.requests[1]


@pytest.mark.parametrize("tools", ["recorded", "live"])
def test_a_masked_argument_replays_whatever_its_type(chat, logs, tools):
    seen = []

    @agentic_function(redact=["pin"])
    def unlock(pin: int, day: datetime.date):
        seen.append((pin, day.year))
        return "open"

    agent = agentic_function(lambda: chat.runtime.exec("Go.", tools=[unlock]))
    chat.says(calls(("unlock", {"pin": 4711, "day": "2027-01-02"})), "Done.")
    agent()
    with replay(*saved(logs), tools=tools):
        assert agent() == "Done."
    assert seen[1:] == ([("[redacted]", 2027)] if tools == "live" else [])


def test_a_mask_from_a_live_model_is_checked_as_any_argument_is(chat):
    agent = Refunds(chat)
    chat.says(calls(("refund", {"order": "[redacted]"})), "Done.")
    agent.support()
    assert agent.paid == []


def test_a_call_of_a_tool_that_is_not_captured_cannot_be_replayed(chat, logs):
    look = agentic_function(lambda word: 1, name="look", capture=False)
    agent = agentic_function(lambda: chat.runtime.exec("Go.", tools=[look]))
    chat.says(calls(("look", {"word": "x"})), "Done.")
    agent()
    with pytest.raises(ReplayError, match="arguments were left out"), replay(*saved(logs)):
        agent()
