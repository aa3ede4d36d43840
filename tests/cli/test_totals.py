"""How the commands show a total that lacks something, or is an estimate."""

import re

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from support.cli import data_in_process, in_process

counting = Runtime(lambda blocks, **options: Reply("Hi", Usage(input_tokens=1000)))
silent = Runtime(lambda blocks, **options: "Hi", "silent")
NOTES = "Token counts are missing for silent.\nNo price is known for rare.\n"


@pytest.fixture
def partial_run(monkeypatch):
    monkeypatch.setenv("PYTHONUTF8", "1")
    agentic.configure(prices={"m": {"input": 10, "output": 0}})

    @agentic_function
    def main():
        counting.exec("Hi", model="m")
        counting.exec("Hi", model="rare")
        silent.exec("Hi")

    main()
    return main.context


@pytest.mark.parametrize("name", ["ls", "stats"])
def test_a_table_marks_a_partial_total_and_says_why(partial_run, name):
    done = in_process(name)
    assert re.search(r"≥2000 +≥\$0.0100", done.stdout)
    assert done.stderr == NOTES
    (row,) = data_in_process(name)
    assert (row["tokens"], row["cost"], row["known_cost"], row["is_estimate"]) == (2000, None, 0.01, False)
    assert (row["missing_prices"], row["missing_tokens"]) == (["rare"], ["silent"])


def test_show_marks_a_partial_total_and_says_why(partial_run):
    done = in_process("show", partial_run.trace_id)
    assert "≥2000 tokens  ≥$0.0100" in done.stdout
    assert done.stderr == NOTES


def test_an_estimate_is_marked():
    agentic_function(lambda: counting.exec("Hi", model="gpt-4o"))()
    done = in_process("stats", "--by", "model")
    assert "~$0.0025" in done.stdout
    assert done.stderr == "A cost with ~ is an estimate.\n"
