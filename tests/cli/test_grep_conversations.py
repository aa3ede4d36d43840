"""`grep` in runs whose values repeat one another, and in many runs."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentic
from agentic import Runtime, step
from support import command, lines, saved
from support.cli import data, data_in_process, in_process

runtime = Runtime(lambda blocks, **options: "ok")
FILLER = "\n".join(f"line {number} of a long text" for number in range(250))


def chat(turns):
    """Each turn adds a message, short or long, and has the latest ones as a list, a text and an object."""
    messages = []
    with step("chat") as root:
        for number, (is_long, window) in enumerate(turns):
            content = f"Word{number} " + "said é " * 50 + (f"\n{FILLER}\nend{number}" if is_long else "")
            messages.append({"role": "user", "content": content})
            latest = messages[-window:]
            text = "\n".join(message["content"] for message in latest)
            with step("turn", {"messages": latest}) as node:
                runtime.exec(text, context=text)
                node.output = {f"key{each}": "Word0 " * 30 for each in range(window + 5)}
        root.output = text
    return root


@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, 6)), min_size=2, max_size=7))
def test_grep_finds_the_same_whether_or_not_a_file_has_references(tmp_path_factory, turns):
    folded, whole = tmp_path_factory.mktemp("folded"), tmp_path_factory.mktemp("whole")
    agentic.configure(log_dir=folded)
    chat(turns).save(whole / "run.jsonl")

    def hits(folder, text):
        return [
            (hit["path"], hit["field"], hit["excerpt"]) for hit in data_in_process("grep", "-i", text, "-d", folder)
        ]

    for text in ("word0", "word1", "é \nline 0" if turns[0][0] else "said É", "key5", "content"):
        assert hits(folded, text) == hits(whole, text)


@pytest.mark.parametrize(
    "repeat",
    [
        {"path": [], "refs": [[0, 1, 0, 1]]},
        {"path": ["status"], "refs": [[0, 1, 0, 1]]},
        {"path": ["params", "absent"], "refs": [[0, 1, 0, 1]]},
        {"path": ["llm_calls", 0], "refs": [[0, 1, 0, 1]]},
        {"path": ["params", "messages"], "refs": [[0, 0, 0, 1 << 40]]},
    ],
)
def test_grep_names_a_file_whose_references_are_damaged(logs, repeat):
    chat([(True, 5)] * 2)
    (path,) = saved(logs)
    *others, last = lines(path)
    last["repeats"] = [{"id": 99, **repeat}]
    path.write_text("".join(json.dumps(line) + "\n" for line in (*others, last)))
    with pytest.raises(agentic.LoadError, match=rf"{path.name}, line 3: .*`repeats`") as refusal:
        agentic.load(path)
    assert str(refusal.value) in in_process("grep", "Word0", code=1).stderr


def test_grep_reads_what_is_left_if_a_source_never_reached_the_file(logs):
    chat([(True, 5)] * 2)
    (path,) = saved(logs)
    root, _, second = lines(path)
    root["run"]["lost"] = 1
    path.write_text(f"{json.dumps(root)}\n{json.dumps(second)}\n")
    assert ("chat/turn_1", "params") in [(hit["path"], hit["field"]) for hit in data_in_process("grep", "Word1")]


def test_many_runs_are_searched_in_order_and_a_damaged_one_is_named(logs):
    for number in range(520):
        with step("call", {"order": f"order-{number}"}), step("inner"):
            pass
    assert agentic.flush()
    newest = [f"order-{number}" for number in reversed(range(520))]
    assert [hit["excerpt"] for hit in data("grep", "order-", "-n", "60")] == newest[:60]
    oldest = saved(logs)[0]
    oldest.write_text(oldest.read_text().replace('"depth":1', '"depth":"order-"'))
    done = command("grep", "order-", code=1)
    assert [line.split()[-1] for line in done.stdout.splitlines()] == newest[:-1]
    assert f"{oldest.name}, line 2" in done.stderr
