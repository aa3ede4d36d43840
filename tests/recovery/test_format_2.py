"""Runs that an earlier release saved in format 2 replay and recover, as strictly as they allow."""

import os
import shutil

import httpx
import pytest

import agentic
from agentic import RecoveryError
from agentic.testing import ReplayError, replay
from support import REPO, lines
from support.effects import EFFECTS
from support.sample_agents import PASSWORD, billing, refund, support, undecorated_refund

CHANGED_REQUESTS = [
    {"system": "Be kind."},
    {"model": "other"},
    {"temperature": 1},
    {"max_tokens": 5},
    {"tools": [{"type": "function", "function": {"name": "refund", "description": "Pay back."}}]},
]


@pytest.fixture(autouse=True)
def samples(logs):
    """The log folder has the samples and their key. A run of another host is dead once its file is old."""
    shutil.copytree(REPO / "tests/samples/format-2-reruns", logs)
    for path in logs.glob("*.jsonl"):
        os.utime(path, (0, 0))
    EFFECTS.clear()


@pytest.mark.parametrize(
    ("name", "statuses", "model_calls"),
    [
        ("killed", ["running", "success", "success"], 0),
        ("sdk-agent", ["success", "success"], 2),
        ("sdk-agent-killed", ["running", "success"], 1),
        ("undecorated-killed", ["running"], 1),
    ],
)
def test_a_sample_opens_whole(logs, name, statuses, model_calls):
    assert lines(logs / f"{name}.jsonl")[0]["format"] == 2
    root = agentic.load(logs / f"{name}.jsonl")
    assert [node.status for node in root.walk()] == statuses
    assert len(root.llm_calls) == model_calls


def test_a_killed_run_goes_on_where_it_stopped(logs):
    for _ in range(2):
        with agentic.recover(logs / "killed.jsonl"):
            assert billing([1, 2, 3], PASSWORD) == ["receipt 1", "receipt 2", "receipt 1"]
        assert EFFECTS == ["pay 3"]


def test_a_killed_run_replays_as_far_as_it_came(logs):
    with replay(logs / "killed.jsonl"):
        assert billing([1, 2], PASSWORD) == ["receipt 1", "receipt 2"]
    assert EFFECTS == []


@pytest.mark.parametrize(
    ("invoices", "password", "changed"),
    [([1, 20, 3], PASSWORD, "invoice"), ([1, 2, 3], "an0ther-p4ssword", "password")],
)
def test_a_changed_argument_or_secret_stops_a_recovery(logs, invoices, password, changed):
    with (
        pytest.raises(RecoveryError, match=rf"other values for \['{changed}'\]"),
        agentic.recover(logs / "killed.jsonl"),
    ):
        billing(invoices, password)
    assert EFFECTS == []


def test_a_secret_is_not_taken_for_the_same_without_the_folders_key(logs):
    (logs / "recovery/key").unlink()
    with pytest.raises(RecoveryError, match=r"main/pay_0 .*\['password'\]"), agentic.recover(logs / "killed.jsonl"):
        billing([1, 2, 3], PASSWORD)
    assert EFFECTS == []


def test_a_changed_argument_fails_a_replay(logs):
    with pytest.raises(ReplayError, match="main/pay_1"), replay(logs / "killed.jsonl"):
        billing([1, 20], PASSWORD)
    assert EFFECTS == []


@pytest.mark.parametrize("rerun", [replay, agentic.recover])
def test_an_sdk_agent_gives_its_answer_with_no_request_and_no_effect(logs, server, rerun):
    with rerun(logs / "sdk-agent.jsonl"):
        assert support(server.url, refund) == "Refunded."
    assert (server.requests, EFFECTS) == ([], [])


@pytest.mark.parametrize("change", CHANGED_REQUESTS, ids=lambda change: next(iter(change)))
def test_a_changed_request_fails_a_replay(logs, server, change):
    with pytest.raises(ReplayError, match="model call 1: the request differs"), replay(logs / "sdk-agent.jsonl"):
        support(server.url, refund, **change)
    assert (server.requests, EFFECTS) == ([], [])


def test_a_killed_sdk_agent_asks_only_for_the_reply_that_it_lacks(logs, server):
    with agentic.recover(logs / "sdk-agent-killed.jsonl"):
        assert support(server.url, refund) == "Hello there"
    (request,) = server.requests
    assert request["messages"][-1] == {"role": "tool", "tool_call_id": "call_1", "content": "receipt 1"}
    assert EFFECTS == []


def test_a_recovery_sends_a_changed_request_to_the_model(logs, server):
    left = "main/refund_0 is in doubt: the recovery has ended without coming to it"
    with pytest.raises(RecoveryError, match=left), agentic.recover(logs / "sdk-agent-killed.jsonl"):
        support(server.url, refund, temperature=1)
    assert [request["temperature"] for request in server.requests] == [1, 1]
    assert EFFECTS == []


@pytest.mark.parametrize(("rerun", "error"), [(replay, ReplayError), (agentic.recover, RecoveryError)])
def test_an_undecorated_tool_stops_a_rerun_before_it_runs(logs, server, rerun, error):
    with pytest.raises(error, match="no decorated function"), rerun(logs / "undecorated-killed.jsonl"):
        support(server.url, undecorated_refund)
    assert (server.requests, EFFECTS) == ([], [])


def test_the_decorator_and_a_result_take_a_run_with_an_undecorated_tool_to_its_end(logs, server):
    with agentic.recover(logs / "undecorated-killed.jsonl", results={"main/refund_0": "the bank's receipt"}):
        assert support(server.url, refund) == "Hello there"
    assert [request["messages"][-1]["content"] for request in server.requests] == ["the bank's receipt"]
    assert EFFECTS == []


def test_a_request_by_a_client_that_format_2_missed_stops_if_it_offers_an_undecorated_tool(logs, server):
    tools = [{"type": "function", "function": {"name": "wire_money"}}]
    body = {"model": "m", "messages": [{"role": "user", "content": "Pay Ada."}], "tools": tools}

    @agentic.agentic_function(kind="agent")
    def main():
        httpx.post(f"{server.url}/chat/completions", json=body)

    with pytest.raises(RecoveryError, match="wire_money"), agentic.recover(logs / "sdk-agent-killed.jsonl"):
        main()
    assert server.requests == []


@pytest.mark.parametrize("rerun", [replay, agentic.recover])
def test_a_run_that_shows_what_is_masked_today_is_still_answered(logs, server, rerun):
    agentic.configure(redact_names=["order"], redact_patterns=["receipt"])
    with rerun(logs / "sdk-agent.jsonl"):
        assert support(server.url, refund) == "Refunded."
    assert (server.requests, EFFECTS) == ([], [])


def test_a_mask_does_not_hide_that_an_argument_differs_from_one_that_the_run_shows(logs):
    agentic.configure(redact_names=["invoice"])
    with replay(logs / "killed.jsonl"):
        assert billing([1, 2], PASSWORD) == ["receipt 1", "receipt 2"]
    with pytest.raises(ReplayError, match="main/pay_1"), replay(logs / "killed.jsonl"):
        billing([1, 20], PASSWORD)
    assert EFFECTS == []
