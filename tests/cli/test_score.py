"""`agentic score`."""

import pytest

import agentic
from agentic import Context
from support import text_in
from support.cli import data_in_process, in_process
from support.listed_runs import record

CANARY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def test_it_saves_a_review_or_any_score_beside_the_run(tmp_path, logs):
    agentic.configure(log_dir=tmp_path / "elsewhere")
    id = record("job").trace_id
    agentic.configure(log_dir=logs)
    folder = ("--dir", tmp_path / "elsewhere")
    assert in_process("score", id[:6], "good", *folder).stdout == f"{id[:8]}  review=good\n"
    for words in (["bad", "-m", f"It printed {CANARY}"], ["delta", "-0.5"], ["safe", "False"], ["tone", "curt"]):
        in_process("score", id[:6], *words, *folder)
    (row,) = data_in_process("ls", "--where", "review=bad", *folder)
    assert row["scores"] == {"review": "bad", "delta": -0.5, "safe": False, "tone": "curt"}
    assert ("It printed" in text_in(tmp_path), CANARY in text_in(tmp_path)) == (True, False)
    assert not logs.exists()


def test_a_run_without_values_gets_no_comment(logs):
    agentic.configure(capture="none")
    id = record("job").trace_id
    agentic.configure(capture="all")
    assert "comment was left out" in in_process("score", id, "bad", "-m", "private words").stderr
    assert "private words" not in text_in(logs)


@pytest.mark.parametrize("words", [["fine"], ["a", "b", "c"], ["--coment", "x"], ["", "1"]])
def test_what_is_no_score_is_refused(words, logs):
    in_process("score", record("job").trace_id, *words, code=2)
    assert not (logs / "scores").exists()


def test_a_run_that_cannot_be_named_is_refused(logs):
    Context(name="by hand", status="success").save(logs / "made.jsonl")
    assert "built by hand" in in_process("score", logs / "made.jsonl", "good", code=2).stderr
    assert "no saved run" in in_process("score", "abcd", "good", code=2).stderr
