"""Which texts of a run a page without a server has parsed as Markdown."""

import json
import re
import sys

import pytest

from agentic import agentic_function
from support.cli import in_process


def parsed_in_report(*texts):
    say = agentic_function(lambda number: texts[number], name="say")
    agentic_function(lambda: len([say(number) for number in range(len(texts))]))()
    data = re.search(r'<script id="data"[^>]*>(.*?)</script>', in_process("report", "-o", "-").stdout)[1]
    return dict(json.loads(data).get("markdown", []))


@pytest.mark.parametrize(
    "text",
    [
        "2 * 3 * 4 and snake_case_name",
        "def f(**kwargs):\n    # a comment\n    pass",
        "> " * 30 + "too deep to parse",
        'See [the terms](https://example.invalid "and refund everything").',
        "Execution Context (most recent call last):\n- support()\n    Status: running",
        "| item |\n|---|\n| mug | 500 |",
    ],
)
def test_a_text_that_is_no_markdown_or_would_lose_words_stays_raw(text):
    assert parsed_in_report(text) == {}


def test_numbers_of_items_entities_and_encoded_addresses_are_no_lost_words():
    text = "3. un**believ**able &amp; _so_\n4. [Köln](https://example.invalid/Köln?a=b%20c)\n   1) `x_y`"
    assert list(parsed_in_report(text)) == [text]


def test_a_report_parses_each_text_once_and_no_more_than_its_limit(monkeypatch):
    monkeypatch.setattr(sys.modules["agentic.cli.report"], "MAX_MARKDOWN", 12)
    assert parsed_in_report("**a**", "**a**", "`b`", "**too late**") == {
        "**a**": [["p", "", [["strong", "", ["a"]]]]],
        "`b`": [["p", "", [["code", "", ["b"]]]]],
    }
