"""What a provider's `options` add to a request is compared, where the saved run has it."""

import json
from pathlib import Path
from types import MappingProxyType

import pytest

import agentic
from agentic import Runtime, agentic_function
from agentic.providers import OpenAIRuntime
from agentic.testing import ReplayError, replay
from support import REPO, lines, saved

HEADER = "Execution Context (most recent call last):"
OPTIONS = {"system": "Be brief.", "temperature": 0}
FORMAT_1 = REPO / "tests/samples/format-1-provider.jsonl"
NOTES = [f"note {number} " + "word " * 40 for number in range(100)]


def agent(url, options, question="Sum them up."):
    runtime = OpenAIRuntime("m", base_url=url, options=options)
    return agentic_function(lambda notes: runtime.exec(question), name="digest")


@pytest.mark.parametrize(
    ("change", "line"),
    [
        ({"system": "Be kind."}, r"\+system prompt: Be kind\."),
        ({"temperature": 1}, r'\+settings: \{"temperature": 1\}'),
    ],
)
def test_another_system_prompt_or_setting_is_a_difference(change, line, server, logs):
    agent(server.url, OPTIONS)([])
    with pytest.raises(ReplayError, match=line), replay(*saved(logs)):
        agent(server.url, OPTIONS | change)([])


def test_a_timeout_is_no_difference(server, logs):
    agent(server.url, OPTIONS)([])
    with replay(*saved(logs)):
        assert agent(server.url, OPTIONS | {"timeout": 5})([]) == "Hello there"


def test_format_1_is_compared_on_what_it_recorded_wherever_it_cut_long_values(server):
    agentic.configure(max_value_bytes=8000)
    digest = agent(server.url, OPTIONS)
    with replay(FORMAT_1):
        assert digest(NOTES) == "Hello"
    assert digest.context.llm_calls[0].context != agentic.load(FORMAT_1).llm_calls[0].context
    with pytest.raises(ReplayError, match=r"\+Count them\."), replay(FORMAT_1):
        agent(server.url, OPTIONS, "Count them.")(NOTES)


def test_format_1_may_have_masked_or_only_named_what_is_now_recorded(logs):
    ask = agentic_function(lambda auth, limits, city: Runtime(lambda blocks, **_: "ok").exec("Hi"), name="ask")
    ask({"mode": "no log-in"}, MappingProxyType({"a": 1}), "Oslo")
    (line,) = lines(*saved(logs))
    line["llm_calls"][0]["context"] = (
        f'{HEADER}\n- ask(auth="[redacted]", limits="<mappingproxy>", city="Oslo")  <-- Current Call'
    )
    Path("old.jsonl").write_text(json.dumps({**line, "format": 1}))
    with replay("old.jsonl"):
        assert ask({"mode": "no log-in"}, MappingProxyType({"a": 1}), "Oslo") == "ok"
    with pytest.raises(ReplayError, match="Rome"), replay("old.jsonl"):
        ask({"mode": "no log-in"}, MappingProxyType({"a": 1}), "Rome")
