"""The figures of a trace in `ls` and `stats`, whether its first line has them or they are worked out."""

import json
import time

import pytest

import agentic
from agentic import agentic_function
from support import lines, saved
from support.cli import data_in_process, in_process
from support.listed_runs import PRICES, at, deep_error, fail, model, over_two_processes, record, retried


@pytest.fixture(autouse=True)
def prices():
    agentic.configure(prices=PRICES)


def listed(*args, key="name"):
    return [row[key] for row in data_in_process("ls", *args)]


def as_format_2(file):
    """Take out of a run's first line what the released version didn't write there."""
    first, *rest = lines(file)
    del first["run"]["figures"]
    if first["usage"]:
        del first["usage"]["known_cost"]
    file.write_text("".join(json.dumps(line) + "\n" for line in (first, *rest)))


def test_an_error_counts_once_and_a_retried_one_counts_too():
    retried(), deep_error(), record("sound")
    assert listed(key="errors") == [0, 1, 2]
    assert listed("--errors") == ["deep", "retried"]
    assert listed("--status", "error") == ["deep"]


def test_a_file_without_figures_gives_the_same_numbers(logs):
    retried(), deep_error(), record("mixed", lambda: [model.exec("Hi"), model.exec("Hi", model="rare")])
    commands = [("ls",), ("stats",), ("stats", "--by", "model"), ("stats", "--errors")]
    from_first_lines = [data_in_process(*command) for command in commands]
    for file in saved(logs):
        as_format_2(file)
    assert [data_in_process(*command) for command in commands] == from_first_lines
    assert "≥$0.0100" in in_process("ls").stdout


@pytest.mark.parametrize("is_failure_first", [True, False])
def test_a_run_whose_calls_have_left_memory_has_its_figures(is_failure_first):
    agentic.configure(max_nodes=20)
    step = agentic_function(lambda: model.exec("Hi"), name="step")

    def steps():
        if is_failure_first:
            record("early", fail)
        for _ in range(100):
            step()
        agentic_function(fail)()

    record("long", steps)
    assert listed(key="errors") == [1 + is_failure_first]
    assert [(row["model"], row["calls"]) for row in data_in_process("stats", "--by", "model")] == [("m", 100)]


def test_a_trace_over_two_processes_is_one_row(logs):
    with agentic.session("s1"):
        front = over_two_processes()
    front.save(logs / "copy.jsonl")
    (row,) = data_in_process("ls")
    assert (row["name"], row["status"], row["calls"], row["errors"]) == ("front", "success", 2, 1)
    assert (row["cost"], len(row["files"]), row["duration_ms"]) == (0.02, 2, front.duration_ms)
    for filters in (("--where", "shard=3"), ("--name", "work*"), ("--session", "s1"), ("-n", 1)):
        assert listed(*filters, key="cost") == [0.02]
    assert listed("--status", "error") == []
    assert sum(row["tokens"] for row in data_in_process("stats", "--session", "s1")) == 2000


def test_a_saved_subtree_is_not_counted_twice(logs):
    root = record("root", lambda: agentic_function(lambda: model.exec("Hi"), name="child")())
    root.children[0].save(logs / "child.jsonl")
    assert [(row["name"], row["calls"], row["tokens"]) for row in data_in_process("ls")] == [("root", 2, 1000)]
    assert sum(row["tokens"] for row in data_in_process("stats")) == 1000


def test_the_newest_runs_are_listed_without_opening_the_older_ones(logs):
    with at(time.time() - 86_400):
        record("damaged")
    saved(logs)[0].write_text("not a run")
    with at(time.time() - 7200):
        carrier = agentic_function(agentic.inject, name="early")()
        for _ in range(120):
            record("filler")
    for number in range(6):
        record(f"run{number}", fail if number < 2 else lambda: None)
    with agentic.resume(carrier):
        record("its late part")
    assert listed("-n", 2) == ["run5", "run4"]
    assert listed("-n", 2, "--errors") == ["run1", "run0"]
    assert len(listed("--since", "1h")) == 6
    assert "its late part" in in_process("show").stdout
    assert [row["name"] for row in data_in_process("ls", "-n", 200, code=1)][-2:] == ["filler", "early"]


def test_grep_finds_a_text_in_escaped_json_and_a_models_name():
    once = json.dumps({"name": "Jörg Müller 😀", "says": 'a "b" </c>'}).replace("/", "\\/")
    record("once", lambda: once)
    record("twice", lambda: json.dumps({"body": once}))
    record("asks", lambda: model.exec("Hi", model="acme-large-2"))
    for args in (["Müller 😀"], ["-i", "JÖRG MÜLLER"], ['"b" </c>'], ["u00fcller"]):
        assert [hit["path"] for hit in data_in_process("grep", *args)] == ["twice", "once"]
    assert "Jörg Müller" in data_in_process("grep", "Müller")[0]["excerpt"]
    assert [(hit["path"], hit["field"]) for hit in data_in_process("grep", "acme-large")] == [("asks", "model")]
