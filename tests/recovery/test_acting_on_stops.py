"""Whoever does just what a stop says repeats no effect."""

import json
from dataclasses import dataclass

import openai
import pytest

import agentic
from agentic import RecoveryError, agentic_function
from support import saved
from support.effects import EFFECTS, effect
from support.tool_models import ToolModel, calls

TOOLS = [{"type": "function", "function": {"name": "wire_money", "parameters": {"type": "object"}}}]


@dataclass
class Account:
    owner: str
    password: str

    @agentic_function(kind="tool")
    def pay(self, cents):
        raise KeyboardInterrupt


def test_a_stop_at_a_method_tells_whose_call_it_was(logs):
    account = Account("alice", "c0rrect-h0rse")
    main = agentic_function(lambda: account.pay(5), name="main")
    with pytest.raises(KeyboardInterrupt):
        main()
    agentic.flush()
    with pytest.raises(RecoveryError, match="main/pay_0 is in doubt") as caught, agentic.recover(*saved(logs)):
        main()
    assert "alice" in str(caught.value)
    assert "h0rse" not in str(caught.value)
    assert [path.name for path in logs.glob("*.*") if path.is_file() and "alice" in path.read_text()] == []


def test_a_path_in_rerun_lets_an_undecorated_tool_run_only_once(logs, server):
    ToolModel(server, "chat").says(calls(("wire_money", {"cents": 5})))
    client = openai.OpenAI(base_url=server.url, api_key="key")
    EFFECTS.clear()

    @agentic_function
    def main():
        reply = client.chat.completions.create(model="m", messages=[], tools=TOOLS).choices[0].message
        if is_recovering:
            effect("wire_money", json.loads(reply.tool_calls[0].function.arguments)["cents"])
        raise KeyboardInterrupt

    is_recovering = False
    with pytest.raises(KeyboardInterrupt), agentic.instrument():
        main()
    agentic.flush()
    (path,) = saved(logs)
    is_recovering = True
    with pytest.raises(KeyboardInterrupt), agentic.recover(path, rerun=["main/wire_money_0"]):
        main()
    with (
        pytest.raises((RecoveryError, KeyboardInterrupt)) as caught,
        agentic.recover(path, rerun=["main/wire_money_0"]),
    ):
        main()
    assert EFFECTS == ["wire_money 5"]
    assert str(caught.value).startswith("main/wire_money_0@")
