"""Moderations and counts of tokens are recorded and replayed, and cost nothing."""

import anthropic
import pytest
from google import genai
from replay.conftest import record  # noqa: F401

import agentic
from agentic import agentic_function, recover
from agentic.testing import ReplayError, replay
from support import saved
from support.cli import in_process
from support.replies import body

VERDICT = {"flagged": True, "categories": {"hate": False, "illicit": None}, "category_scores": {"hate": 1.5e-7}}


def moderate(client, url, text):
    return client.moderations.create(input=text).to_dict(warnings=False)


def count_openai(client, url, text):
    return client.responses.input_tokens.count(model="m", input=text).input_tokens


def count_anthropic(client, url, text):
    with anthropic.Anthropic(base_url=url, api_key="key") as other:
        return other.messages.count_tokens(model="m", messages=[{"role": "user", "content": text}]).input_tokens


def count_gemini(client, url, text):
    with genai.Client(api_key="key", http_options={"base_url": url}) as other:
        return other.models.count_tokens(model="m", contents=text).total_tokens


MODERATION = {"id": "modr-1", "model": "omni-moderation-latest", "results": [VERDICT]}
CASES = {
    "openai.moderation": (moderate, MODERATION, MODERATION),
    "openai.responses.count_tokens": (count_openai, {"object": "response.input_tokens", "input_tokens": 12}, 12),
    "anthropic.messages.count_tokens": (count_anthropic, {"input_tokens": 12}, 12),
    "gemini.count_tokens": (count_gemini, {"totalTokens": 12}, 12),
}


@pytest.fixture(params=CASES)
def check(request, client, scripted):
    """Sends one such request about a text, and asserts that its reply is the server's."""
    send, sent, expected = CASES[request.param]
    scripted.scripts = [body(sent)]

    def run(text):
        assert send(client, scripted.url, text) == expected

    run.api = request.param
    return run


def test_a_rerun_gives_the_reply_and_notices_another_input(check, scripted, record):  # noqa: F811
    texts = ["Hi"]
    agent = agentic_function(lambda: check(texts[0]), name="agent")
    path = record(agent)
    assert agent.context.status == "success"
    assert [call.api for call in agentic.load(path).llm_calls] == [check.api]
    for rerun in (replay, recover):
        with rerun(path):
            agent()
    texts[0] = "Bye"
    with pytest.raises(ReplayError, match="Bye"), replay(path):
        agent()
    assert scripted.requests == 1


def test_no_budget_and_no_total_counts_it(check, ask):
    agentic.configure(prices={"m": {"input": 0, "output": 100_000}})
    agent = agentic_function(lambda: (check("Hi"), ask().id))
    with agentic.budget(cost=1, calls=1):
        agent()
    assert agent.context.usage.cost == pytest.approx(0.7)
    assert agent.context.raw_reply == "Hello"


def test_show_says_what_was_asked(check, logs):
    agentic_function(lambda: check("Hi"), name="agent")()
    assert check.api.rpartition(".")[2] in in_process("show", saved(logs)[0]).output


def test_outside_a_run_it_is_neither_recorded_nor_counted(check, logs):
    with agentic.budget(cost=1, calls=0):
        check("Hi")
    assert saved(logs) == []
