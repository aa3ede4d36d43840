from contextlib import suppress

import pytest

import agentic
from agentic import agentic_function, recover
from agentic.testing import replay
from support import saved


class Crash(Exception):
    pass


def unchanged(result):
    return result


class Rerun:
    """Records an agent that calls one tool, and calls the agent again in a replay or a recovery."""

    def __init__(self, logs, mode):
        self.logs = logs
        self.mode = mode
        self.error = agentic.testing.ReplayError if mode == "replay" else agentic.RecoveryError
        self.runs = 0

    def record(self, body, use=unchanged):
        """With `use`, the tool is a generator of the items of `body()`, which `use` reads."""

        def tool():
            self.runs += 1
            return body()

        def generator():
            yield from tool()

        own = generator if use is not unchanged else tool
        traced = agentic_function(own, name="tool", kind="tool")
        is_first = True

        @agentic_function
        def agent():
            try:
                self.outcome = use(traced())
            except Exception as error:
                self.outcome = error
            agentic_function(lambda: None, name="next", kind="tool")()
            if is_first:
                raise Crash

        with suppress(Crash):
            agent()
        is_first = False
        agentic.flush()
        self.agent = agent
        self.path = saved(self.logs)[-1]
        return self.outcome

    def again(self):
        """What the agent gets from its tool, or catches, the second time."""
        runs = self.runs
        with replay(self.path, tools="recorded") if self.mode == "replay" else recover(self.path):
            self.agent()
        assert self.runs == runs
        return self.outcome


@pytest.fixture(params=["replay", "recover"])
def rerun(request, logs):
    agentic.configure(durable=True)
    return Rerun(logs, request.param)
