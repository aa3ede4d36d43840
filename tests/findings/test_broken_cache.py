"""Model-labelled runs for the rule `broken_cache`."""

import pytest

import agentic
from agentic import step
from agentic._analysis.findings import find_all
from support import saved
from support.findings import findings_of, rules_of

POLICY = "".join(f"Rule {number}: be polite, and quote the refund policy.\n" for number in range(400))
NAMES = ["Ann", "Bob", "Cleo", "Dan", "Eve"]


def timed(turn):
    return f"It is 2026-03-01 12:00:{turn:02}.\n{POLICY}"


def tools(*names):
    return [{"name": name, "description": f"Does {name}.", "input_schema": {"type": "object"}} for name in names]


def converse(chat, systems, **options):
    for turn, system in enumerate(systems):
        chat.use("open", {"page": turn}, f"page {turn}", system=system, **{"tokens": 5000, **options})


# Trouble


def test_a_timestamp_makes_anthropic_write_the_cache_at_each_turn(claude, logs):
    with step("agent"):
        converse(claude(), map(timed, range(3)), written=4900)
    [finding] = findings_of(logs)
    assert finding.title == "The prompt cache was broken for 2 requests, by a change in the system prompt"
    assert "12:00:00" in finding.detail
    assert "12:00:01" in finding.detail
    assert finding.tokens == 2 * 4900
    assert finding.cost == pytest.approx(2 * 4900 * (3.75 - 0.30) / 1e6)
    assert finding.duration_ms is None


def test_the_cost_is_unknown_at_the_application_s_own_prices(claude, logs):
    agentic.configure(prices={"claude-sonnet-4-5": {"input": 1, "output": 2}})
    with step("agent"):
        converse(claude(), map(timed, range(2)), written=4900)
    [finding] = findings_of(logs)
    assert (finding.cost, finding.tokens) == (None, 4900)


def test_a_timestamp_keeps_openai_from_ever_reading_its_cache(gpt, logs):
    with step("agent"):
        converse(gpt(), map(timed, range(3)))
    assert rules_of(logs) == ["broken_cache"]


def test_a_timestamp_in_the_prompts_of_separate_questions(gpt, logs):
    with step("batch"):
        for turn, name in enumerate(NAMES):
            chat = gpt()
            chat.messages = [{"role": "user", "content": f"{timed(turn)}Who is {name}?"}]
            chat.ask(tokens=5000, text=name)
    [finding] = findings_of(logs)
    assert finding.title.endswith("4 requests, by a change in message 1")


def test_a_reordered_list_of_tools(claude, logs):
    with step("agent"):
        chat = claude()
        chat.use("a", {}, "1", system=POLICY, tools=tools("a", "b"), tokens=5000, written=4900)
        chat.use("b", {}, "2", system=POLICY, tools=tools("a", "b"), tokens=5000, cached=4900)
        chat.ask(system=POLICY, tools=tools("b", "a"), tokens=5000, written=4900)
    [finding] = findings_of(logs)
    assert finding.detail.endswith("before: a, b\nafter:  b, a")


def test_a_counter_while_a_guard_interleaves(claude, logs):
    with step("agent"):
        chat = claude()
        for turn in range(4):
            chat.use("open", {"page": turn}, "text", system=f"Step {turn}.\n{POLICY}", tokens=5000, written=4900)
            claude().ask(
                system="Is this safe? " * 900, tokens=3000, cached=2900 * bool(turn), written=2900 * (not turn)
            )
    [finding] = findings_of(logs)
    assert len(finding.calls) == 3


def test_bedrock_s_counts(post, logs):
    usage = {"inputTokens": 20, "outputTokens": 5, "cacheWriteInputTokens": 4900}
    reply = {"output": {"message": {"role": "assistant", "content": [{"text": "Hi"}]}}, "stopReason": "end_turn"}
    with step("agent"):
        for turn in range(2):
            request = {"system": [{"text": timed(turn)}], "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
            post("/model/amazon.nova-pro-v1:0/converse", request, {**reply, "usage": usage})
    assert rules_of(logs) == ["broken_cache"]


# Sound


@pytest.mark.parametrize(
    "options",
    [{"tokens": 900}, {"model": "llama-3.3-70b"}, {"cached": None}, {"cached": 4864}],
    ids=["too short", "a model with no cache", "a server with no cache", "a hit"],
)
def test_a_timestamp_that_loses_nothing(options, gpt, logs):
    with step("agent"):
        converse(gpt(), map(timed, range(3)), **options)
    assert rules_of(logs) == []


def test_a_request_that_asks_for_no_caching(claude, logs):
    with step("agent"):
        converse(claude(), map(timed, range(3)))
    assert rules_of(logs) == []


def test_a_miss_with_no_change_or_with_one_at_the_end(gpt, logs):
    with step("agent"):
        converse(gpt(), [POLICY] * 3)
        converse(gpt(), [f"{POLICY}It is 12:00:0{turn}." for turn in range(3)])
    assert rules_of(logs) == []


def test_an_expired_cache(claude, logs):
    with step("agent"):
        converse(claude(), map(timed, range(2)), written=4900)
    root = agentic.load(saved(logs)[-1])
    root.llm_calls[1].start_time += 600
    root.llm_calls[1].end_time += 600
    assert find_all(root) == []


@pytest.mark.parametrize("names", [NAMES[:2], NAMES[:3] * 2], ids=["a handoff", "taking turns"])
def test_agents_whose_prompts_are_alike_share_a_conversation(names, claude, logs):
    with step("team"):
        converse(claude(), [f"You are {name}.\n{POLICY}" for name in names], written=4900)
    assert rules_of(logs) == []


def test_separate_agents_whose_prompts_are_alike(claude, logs):
    with step("team"):
        for number in range(5):
            claude().ask(system=f"You are worker {number}.\n{POLICY}", tokens=5000, written=4900)
    assert rules_of(logs) == []


def test_other_tools_for_a_later_stage(claude, logs):
    with step("agent"):
        chat = claude()
        chat.use("a", {}, "1", system=POLICY, tools=tools("a"), tokens=5000, written=4900)
        chat.ask(system=POLICY, tools=tools("a", "b"), tokens=5000, written=4900)
    assert rules_of(logs) == []


def test_compaction(claude, logs):
    with step("agent"):
        chat = claude()
        for turn in range(8):
            chat.use("open", {"page": turn}, f"page {turn} " * 600, tokens=5000, written=4900)
            if turn > 3:
                chat.messages[:3] = [{"role": "user", "content": f"A summary of {turn} pages."}]
    assert rules_of(logs) == []
