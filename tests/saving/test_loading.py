import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentic
from support import REPO

SAMPLE = REPO / "tests/samples/format-1.jsonl"
GOOD = SAMPLE.read_bytes()
LINES = GOOD.splitlines(keepends=True)


def load(data):
    Path("run.jsonl").write_bytes(data)
    return agentic.load("run.jsonl")


def changed(number, **fields):
    line = json.dumps({**json.loads(LINES[number]), **fields}).encode() + b"\n"
    return b"".join([*LINES[:number], line, *LINES[number + 1 :]])


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + GOOD,
        GOOD.replace(b"\n", b"\r\n"),
        GOOD.replace(b"\n", b"\n \n"),
        GOOD[:-1],
        changed(1, new=[1]),
    ],
    ids=["BOM", "CRLF", "blank lines", "no last newline", "unknown field"],
)
def test_harmless_changes_make_no_difference(data, warnings):
    assert load(data).traceback() == agentic.load(SAMPLE).traceback() and not warnings()


def test_a_last_line_torn_anywhere_is_left_out_with_a_warning(warnings):
    for size in range(1, len(LINES[-1]) - 1):
        assert len(list(load(b"".join(LINES[:-1]) + LINES[-1][:size]).walk())) == len(LINES) - 1
    assert len(warnings()) == len(LINES[-1]) - 2 and f"line {len(LINES)}" in warnings()[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "line 1: the file is empty"),
        (LINES[0] + LINES[1][:50] + b"\n" + LINES[2], "line 2: the line is cut short"),
        (GOOD + b"garbage", f"line {len(LINES) + 1}: not one JSON object"),
        (b'{"a": 1}\n', "line 1: not a call of a saved run"),
        (changed(0, format=4, status=5), "line 1: format 4 is newer"),
        (changed(1, status="fine"), "line 2: .*status"),
        (changed(1, parent="nobody"), "line 2: its parent 'nobody'"),
        (changed(1, params=[1]), "line 2: `params`"),
        (b"".join(LINES[:-1]), f"line {len(LINES) - 1}: the file ends with"),
        (b"".join(LINES[1:]), "line 1: its parent .* is missing"),
        (GOOD + changed(0, span_id="1" * 16), "a file holds one run"),
        (GOOD.decode().encode("utf-16"), "line 1: not UTF-8"),
        (GOOD.replace(b'"name":"', b'"name":"\xe9', 1), "line 1: not UTF-8"),
        (b'{"output":' + b"[" * 1_000_000, "line 1: nested"),
        (GOOD.replace(b'"params":{', b'"params":{"x":' + b"[" * 400 + b"]" * 400 + b",", 1), "line 1: nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_names_the_file_the_line_and_the_cause(data, message):
    with pytest.raises(agentic.LoadError, match=f"run.jsonl, .*{message}"):
        load(data)


def test_an_endless_line_is_refused():
    with open("run.jsonl", "wb") as file:
        file.write(b'{"a":"')
        file.truncate(1 << 33)
    with pytest.raises(agentic.LoadError, match="line 1: longer than 64 MiB"):
        agentic.load("run.jsonl")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
SPLICED = st.tuples(st.integers(0, len(GOOD)), st.integers(0, 40), st.binary(max_size=4)).map(
    lambda edit: GOOD[: edit[0]] + edit[2] + GOOD[edit[0] + edit[1] :]
)
RETYPED = st.tuples(st.integers(0, len(LINES) - 1), st.sampled_from(list(json.loads(LINES[0]))), JSON).map(
    lambda edit: changed(edit[0], **{edit[1]: edit[2]})
)


@given(SPLICED | RETYPED)
def test_a_damaged_file_gives_a_working_tree_or_a_load_error(data):
    try:
        root = load(data)
    except agentic.LoadError as error:
        assert str(error).startswith("run.jsonl, line ")
        return
    assert root.tree() and root.traceback() and all(node.summarize(level="detail") for node in root.walk())
    root.save("again.jsonl")
    assert agentic.load("again.jsonl").tree() == root.tree()
