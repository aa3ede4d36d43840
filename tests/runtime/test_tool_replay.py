"""A tool loop replays and recovers."""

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
    with replay(*saved(logs), tools="recorded"):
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
    with pytest.raises(ReplayError), replay(*saved(logs), **({"tools": "recorded"} if change else {})):
        agent.support()


def test_a_failed_loop_is_recovered_without_paying_twice(model, logs):
    agentic.configure(durable=True)
    agent = Refunds(model)
    model.says(calls(("refund", {"order": 1}), reasoning="Hm."), Turn(status=400), "Done.")
    with pytest.raises(Exception, match="400"):
        agent.support()
    with agentic.recover(*saved(logs)):
        assert agent.support() == "Done."
    assert agent.paid == [1]
    assert model.server.requests[2] == model.server.requests[1]
