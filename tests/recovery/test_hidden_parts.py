"""A recovery asks the model again if a request differs in a part that the record doesn't show."""

import os

import pytest

import agentic
from agentic import Runtime, agentic_function, recover
from support.effects import kill


def long_text(middle):
    return "Plain words. " * 1000 + middle + " More words." * 1000


@pytest.mark.parametrize(
    ("then", "now", "requests"),
    [
        pytest.param(long_text("Pay Ann."), long_text("Pay Ann."), 1, id="the same cut part"),
        pytest.param(long_text("Pay Ann."), long_text("Pay Bob."), 2, id="another cut part"),
        pytest.param("password=Zq8vT3mK1xWp9Lc4", "password=Zq8vT3mK1xWp9Lc4", 1, id="the same secret"),
        pytest.param("password=Zq8vT3mK1xWp9Lc4", "password=Hn5bR7dY2sFj6Ue0", 2, id="another secret"),
    ],
)
def test_a_recorded_reply_answers_only_the_same_request(then, now, requests, killed, monkeypatch):
    agentic.configure(max_value_bytes=4000)
    asked = []
    runtime = Runtime(lambda blocks, **_: asked.append(blocks) or "ok")

    @agentic_function
    def agent():
        runtime.exec(os.environ["QUESTION"])
        kill()

    monkeypatch.setenv("QUESTION", then)
    path = killed(agent)
    monkeypatch.setenv("QUESTION", now)
    with recover(path):
        agent()
    assert len(asked) == requests
