"""Model-labelled runs for the rule `large_result`."""

import pytest

from agentic import step
from support.findings import findings_of, rules_of

ROWS = "".join(f"row {number}: a kettle, 49 dollars\n" for number in range(1500))


def go_on(chat, turns, result="short"):
    for turn in range(turns):
        chat.use("open", {"page": turn}, f"{result} {turn}", tokens=12_000)


# Trouble


@pytest.mark.parametrize("rows", [ROWS, ROWS * 30], ids=["whole", "cut in the record"])
def test_a_result_is_sent_again_at_each_turn(rows, new_chat, logs):
    with step("agent"):
        chat = new_chat()
        chat.use("query", {"table": "orders"}, rows)
        go_on(chat, 5)
    [finding] = findings_of(logs)
    assert finding.rule == "large_result"
    assert finding.title.endswith("or more of 4 later requests")
    assert finding.detail.startswith('query({"table":"orders"}) gave')
    assert 4 * 11_000 < finding.tokens <= 4 * 12_000
    assert finding.cost > 0
    assert finding.is_estimate


def test_a_result_stays_while_the_user_talks_on(gpt, logs):
    with step("agent"):
        chat = gpt()
        chat.use("query", {}, ROWS)
        for turn in range(4):
            chat.ask(tokens=12_000)
            chat.say(f"Question {turn}")
    assert rules_of(logs) == ["large_result"]


# Sound


def test_a_result_is_read_and_answered(gpt, logs):
    with step("agent"):
        chat = gpt()
        chat.use("query", {}, ROWS)
        go_on(chat, 2)
    assert rules_of(logs) == []


def test_the_document_is_the_task(gpt, logs):
    with step("agent"):
        chat = gpt()
        chat.say(ROWS)
        go_on(chat, 5)
        chat = gpt()
        chat.say("Check contract.pdf for me.")
        chat.use("read", {"file": "contract.pdf"}, ROWS)
        go_on(chat, 5)
    assert rules_of(logs) == []


def test_a_result_is_cleared_once_it_is_read(gpt, logs):
    with step("agent"):
        chat = gpt()
        chat.use("query", {}, ROWS)
        go_on(chat, 1)
        chat.messages[2] = {**chat.messages[2], "content": "(cleared)"}
        go_on(chat, 5)
    assert rules_of(logs) == []


def test_results_of_much_the_same_size(gpt, logs):
    with step("agent"):
        go_on(gpt(), 6, ROWS[:20_000])
    assert rules_of(logs) == []
