"""What a run repeats is kept once, and comes back whole."""

import copy
import json
import pickle
import shlex
import subprocess
import sys
import tracemalloc
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentic
from agentic import Runtime, agentic_function
from agentic._values.parts import Ref, SharedPart, Spilled, whole
from support import command, finish, lines, saved, start, wait_for

KEY = "Zq7mArKeR9xPlAnTeD4u"
ask = agentic_function(lambda messages: len(messages), name="ask")


def message(number):
    return {"role": "user", "content": f"message number {number}: " + "word " * 60}


def conversation(turns):
    return [message(number) for number in range(turns)]


@agentic_function
def growing(turns):
    for turn in range(1, turns + 1):
        ask(conversation(turn))


@agentic_function
def sliding(turns):
    for turn in range(turns):
        ask([message("first"), *conversation(turn)[-50:]])


@agentic_function
def exec_loop(turns):
    step = agentic_function(lambda turn: Runtime(lambda blocks, **_: str(message(turn))).exec("Go on."), name="step")
    for turn in range(turns):
        step(turn)


@agentic_function
def scratchpad(turns):
    for turn in range(turns):
        ask([{"role": "user", "content": "\n".join(map(str, conversation(turn)))}])


@agentic_function
def two_at_once(turns):
    for turn in range(turns):
        for speaker in "ab":
            ask([message(f"{speaker}{number}") for number in range(turn)])


@agentic_function
def past_the_limit(turns):
    for turn in range(turns):
        ask([f"{number} " + "word " * 4000 for number in range(turn)])


@pytest.mark.parametrize("loop", [growing, sliding, exec_loop, scratchpad, two_at_once])
def test_ten_times_the_turns_is_about_ten_times_the_file(loop, logs):
    loop(30)
    loop(300)
    short, long = (path.stat().st_size for path in saved(logs))
    assert long < 12 * short


@pytest.mark.slow
def test_a_list_that_has_outgrown_the_limit_of_a_value_is_still_shared(logs):
    past_the_limit(300)
    assert saved(logs)[0].stat().st_size < 40 << 20


def test_each_first_occurrence_and_each_small_value_stays_in_place(logs):
    agentic_function(lambda: [agentic_function(lambda messages, n: n)(conversation(n), n) for n in (9, 10)])()
    _, first, second = lines(*saved(logs))
    assert first["params"] == {"messages": conversation(9), "n": 9}
    assert second["params"] == {"messages": [{"repeated": 9}, message(9)], "n": 10}


def test_a_saved_copy_and_json_output_have_no_references(logs):
    agentic.configure(max_nodes=5)
    growing(20)
    growing.context.save("live.jsonl")
    agentic.load(*saved(logs)).save("loaded.jsonl")
    for calls in (lines("live.jsonl"), lines("loaded.jsonl"), json.loads(command("show", "--json").stdout)["calls"]):
        assert [call["params"]["messages"] for call in calls[1:]] == [conversation(n) for n in range(1, 21)]
        assert not any("repeats" in call for call in calls)


def test_a_loaded_run_is_small_even_after_all_of_it_has_been_read(logs):
    growing(300)
    tracemalloc.start()
    run = agentic.load(*saved(logs))
    assert all(node.params["messages"] == conversation(n) for n, node in enumerate(run.children, 1))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2 << 20  # whole, it is 16 MB of text alone


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda node: pickle.loads(pickle.dumps(node))])
def test_a_copy_is_whole(duplicate, logs):
    exec_loop(12)
    for run in (exec_loop.context, agentic.load(*saved(logs))):
        assert duplicate(run).children[-1].llm_calls == run.children[-1].llm_calls


LINES = [f"line {number} " + "x" * 90 for number in range(40)] + ["", "…[repeated: 3 lines]", 'é"\\n']
some_lines = st.lists(st.tuples(st.integers(0, 42), st.integers(0, 30)), max_size=4).map(
    lambda ranges: [line for first, count in ranges for line in LINES[first : first + count]]
)
values = st.recursive(
    some_lines | some_lines.map("\n".join) | some_lines.map(dict.fromkeys) | st.just({"repeated": 3}),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["a", "0", "repeats"]), inner),
    max_leaves=6,
)


@given(st.lists(values, max_size=6))
def test_whatever_repeats_comes_back_as_it_was(logs, sent):
    echo = agentic_function(lambda value: value)
    agentic_function(lambda: [echo(value) for value in sent])()
    run = agentic.load(saved(logs)[-1])
    assert (
        [node.params["value"] for node in run.children] == [node.output for node in run.children] == run.output == sent
    )


@pytest.mark.parametrize("max_nodes", [3, 1000])
def test_a_secret_that_is_named_late_is_masked_wherever_it_repeats(max_nodes, logs):
    agentic.configure(max_nodes=max_nodes)
    secret = f"{KEY}\nsecond line"
    notes = ["\n".join(LINES[:20]), secret, *LINES[20:30]]

    @agentic_function
    def root():
        for count in range(2, 12):
            ask({KEY: "\n".join(notes[:count])})
        agentic_function(lambda password, api_key: None)(secret, KEY)

    root()
    assert not [part for part in secret.split("\n") if part in saved(logs)[0].read_text()]
    expected = "\n".join(notes[:11]).replace(secret, "[redacted]\n")
    assert agentic.load(*saved(logs)).children[9].params == {"messages": {"[redacted]": expected}}


def test_a_captured_call_never_refers_to_one_that_is_not(logs):
    hidden = agentic_function(lambda messages: None, capture=False)
    agentic_function(lambda: [hidden(conversation(9)), ask(conversation(10))])()
    assert agentic.load(*saved(logs)).children[1].params["messages"] == conversation(10)


def test_a_killed_runs_journal_is_whole(logs):
    program = start("""
        step = agentic_function(lambda notes: time.sleep(60 if len(notes) == 30 else 0.03))
        agentic_function(lambda: [step([f"{n:0100}" for n in range(count)]) for count in range(1, 31)])()
    """)
    wait_for(lambda: saved(logs) and len(agentic.load(*saved(logs)).children) == 30)
    program.kill()
    finish(program, code=-9)
    assert agentic.load(*saved(logs)).children[-1].params["notes"] == [f"{n:0100}" for n in range(30)]


def crafted(logs, outputs):
    """A run whose children have these outputs, each with its entry of `repeats`."""
    agentic_function(lambda: [ask("") for _ in outputs] and None)()
    root, *children = lines(*saved(logs))
    for number, (child, (output, repeat)) in enumerate(zip(children, outputs, strict=True), 1):
        child.update(output=output, repeats=[{"id": number, "path": ["output"], **repeat}])
    Path("crafted.jsonl").write_text("".join(json.dumps(line) + "\n" for line in [root, *children]))
    return "crafted.jsonl"


def doubling(item, times):
    twice = [([0, 0], {"refs": [[at, n + 1, 0, 2**n] for at in (0, 1)]}) for n in range(times)]
    return [([item], {}), *twice]


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (doubling(0, 30), "line 27: part 26 of `repeats` expands to more than 16,777,216 items"),
        ([([0], {"refs": [[0, 1, 0, 1]]})], "line 2: part 1 of `repeats` has references out of order"),
        ([([0], {}), ([0], {"refs": [[5, 1, 0, 1]]})], "line 3: part 2 of `repeats` has references out of order"),
        ([([0], {}), ([0], {"refs": [[0, 1, 0, 2]]})], "refers to items that part 1 doesn't have"),
        ([("text", {}), ([0], {"refs": [[0, 1, 0, 1]]})], "refers to items that part 1 doesn't have"),
        ([([0], {"path": ["output", 3]})], "line 2: the path of part 1"),
        ([([0], {"path": ["name"]})], "line 2: the path of part 1"),
        ([(5, {})], "line 2: the path of part 1"),
        ([([0], {"refs": [[0, 0, -1, 1]]})], "line 2: Expected `int` >= 0"),
    ],
)
def test_a_reference_that_cannot_be_right_is_refused(outputs, cause, logs):
    with pytest.raises(agentic.LoadError, match=cause):
        agentic.load(crafted(logs, outputs))


def test_a_small_file_cannot_expand_without_bound(logs):
    path = crafted(logs, doubling("x" * 100_000, 20))
    with pytest.raises(agentic.LoadError, match="expand to more than 128 MiB"):
        print(agentic.load(path).children[-1].output)
    assert "expand to more than 128 MiB" in command("show", path, "--path", "ask_20", code=2).stderr


def capped(*arguments):
    """Runs the command with 1 GB of address space and 20 s of CPU time, which a busy machine doesn't use up."""
    limits = "ulimit -v 1000000 -t 20"
    line = shlex.join([sys.executable, "-m", "agentic", *map(str, arguments)])
    return subprocess.run(["bash", "-c", f"{limits}; PYTHONUTF8=1 exec {line}"], capture_output=True, encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(("item", "times"), [(0, 23), ("x" * 50_000, 10)], ids=["many items", "long items"])
@pytest.mark.parametrize("options", [[], ["--traceback"]], ids=["tree", "traceback"])
def test_a_file_that_is_all_references_is_shown_under_a_cap(logs, item, times, options):
    again = ([0], {"refs": [[0, times + 1, 0, 2**times]]})
    done = capped("show", crafted(logs, [*doubling(item, times), *[again] * 2000]), *options)
    assert (done.returncode, done.stdout.count(" ask")) == (0, times + 2001), done.stderr


def test_the_start_of_a_long_repeated_value_is_shown_with_its_length(logs):
    last = agentic.load(crafted(logs, doubling(7, 12))).tree().splitlines()[-1]
    assert last.endswith("7,7…[cut: 4096 items]")


def test_damaged_copies_beside_a_file_are_not_read(logs):
    path = crafted(logs, doubling(0, 3))
    Path("damaged.jsonl").write_text(Path(path).read_text() + "not JSON\n")
    assert command("show", path).stderr == ""


@pytest.mark.parametrize("is_loaded", [False, True], ids=["live", "loaded"])
def test_a_saved_copy_of_many_turns_in_one_function_is_whole(logs, monkeypatch, is_loaded):
    monkeypatch.setattr("agentic._store.write.MAX_LINE", 300_000)
    runtime = Runtime(lambda blocks, **options: "word " * 100)

    @agentic_function
    def chat():
        history = []
        for turn in range(60):
            runtime.exec(f"Turn {turn}", history=history, context="")

    outer = agentic_function(lambda: [chat(), chat()])
    outer()
    original = agentic.load(*saved(logs))
    (original if is_loaded else outer.context).save("copy.jsonl")
    for copied, kept in zip(agentic.load("copy.jsonl").children, original.children, strict=True):
        assert len(json.dumps([call.messages for call in kept.llm_calls])) > 300_000
        assert [call.messages for call in copied.llm_calls] == [call.messages for call in kept.llm_calls]


def test_items_whose_line_never_reached_the_file_are_shown_as_missing(logs):
    path = crafted(logs, [([{"repeated": 3}, "new"], {"refs": [[0, 0, 0, 3]]})])
    assert agentic.load(path).children[0].output == [{"repeated": 3}, "new"]


def test_a_report_of_a_long_conversation_stays_bounded(logs):
    command(
        "report", crafted(logs, [(["x" * 1_000_000], {})] + [([0], {"refs": [[0, 1, 0, 1]]})] * 100), "-o", "a.html"
    )
    assert 1_000_000 < Path("a.html").stat().st_size < 1_500_000  # the text once, and the page's scripts


def test_a_part_is_read_once_however_often_a_value_refers_to_it():
    file = Mock(**{"read.return_value": "[0,1,2,3]"})
    source = SharedPart(1, "[", Spilled(file, 0, 9), {}, 4, [], {}, {})
    refs = [Ref(at, source.id, 3 - at, 1) for at in range(4)]
    assert whole(SharedPart(2, "[", "[null,null,null,null]", {}, 4, refs, {source.id: source}, {})) == "[3,2,1,0]"
    assert file.read.call_count == 1
