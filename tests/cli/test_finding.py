"""`--user`, `--where`, `stats --by model` and `grep`."""

import json
import shutil
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentic
from agentic import Reply, Runtime, Usage, annotate, score, session, step
from support import REPO, lines, saved
from support.cli import data_in_process, in_process


def names(*args):
    return "".join(sorted(run["name"] for run in data_in_process("ls", *args)))


def places(*args, code=0):
    return [(hit["path"], hit["field"]) for hit in data_in_process("grep", *args, code=code)]


@pytest.fixture
def marked():
    with session("s1", user="ann", tenant="acme", seats=5), step("a"), step("inner"):
        annotate(state="draft", tags=["vip", "eu"], order=2**53 + 1)
        annotate(state="final", price=Decimal("1.50"))
        score("helpful", 0.2)
    with step("b"), session("s2", user="bob", tenant="initech"), session("s2", plan="pro = max"), step("inner"):
        annotate(order=2**53, cached=True)
        score("helpful", True)
    with step("c"):
        score("helpful", "unsure")


@pytest.mark.parametrize(
    ("term", "expected"),
    {
        "tenant=acme": "a",
        " tenant == acme ": "a",
        "tenant=Acme": "",
        "tenant!=acme": "b",
        "plan=pro = max": "b",
        "seats=5.0": "a",
        "seats>=5": "a",
        "seats>5": "",
        "price>1.2": "a",
        "price>2": "",
        "helpful<0.5": "a",
        "helpful>-1": "ab",
        "helpful=unsure": "c",
        "cached=True": "b",
        "tags=vip": "a",
        "tags!=vip": "",
        "state=draft": "",
        f"order={2**53}": "b",
    }.items(),
)
def test_where_picks_by_metadata_annotations_and_scores(marked, term, expected):
    assert names("--where", term) == expected


def test_all_filters_must_hold_and_each_command_takes_them(marked):
    assert (names("--user", "bob"), names("--user", "ann", "--where", "tenant=initech")) == ("b", "")
    assert names("--where", "helpful>0", "--where", "tenant=acme") == "a"
    assert {row["function"] for row in data_in_process("stats", "--user", "ann")} == {"a", "inner"}
    assert places("inner", "--where", "tenant=initech") == [("b/inner_0", "name")]
    (run,) = data_in_process("ls", "--user", "ann")
    assert (run["users"], run["metadata"]["tenant"], run["annotations"]["tags"]) == (["ann"], ["acme"], ["vip", "eu"])


@pytest.mark.parametrize(
    ("term", "cause"),
    [("helpful", "needs quotes"), ("=1", "write it like"), ("a=>1", "write it like"), ("a<0,5", "compares numbers")],
)
def test_a_bad_term_is_explained(term, cause):
    assert cause in in_process("ls", "--where", term, code=2).output


def test_a_run_with_more_labels_than_its_first_line_takes_is_still_found(logs):
    agentic.configure(max_nodes=50)
    with step("batch"):
        for number in range(300):
            with session(number, user=f"u{number}"), step("item"):
                annotate(order=number)
    assert lines(saved(logs)[0])[0]["run"]["labels"]["is_cut"]
    assert (names("--where", "order=299", "--user", "u298"), names("--where", "order=300")) == ("batch", "")


def test_a_file_from_before_labels_is_found_by_its_sessions(logs, marked):
    for path in saved(logs):
        first, *rest = lines(path)
        first["run"].pop("labels", None)
        path.write_text("".join(json.dumps({**line, "format": 1}) + "\n" for line in (first, *rest)))
    assert (names("--user", "bob"), names("--where", "tenant=acme")) == ("b", "a")


def test_stats_by_model_adds_up_to_the_runs_totals(record):
    def answer(blocks, model, **options):
        if blocks[-1]["text"] == "fail":
            raise OSError
        return Reply("ok", Usage(input_tokens=7, cache_read_tokens=2, output_tokens=1), model="small-2026")

    record(1), record(2)
    with step("other"), suppress(OSError):
        Runtime(answer).exec("hi")
        Runtime(answer, "small").exec("hi")
        Runtime(answer, "small").exec("fail")
    rows = data_in_process("stats", "--by", "model")
    keys = ("calls", "errors", "input_tokens", "cache_read_tokens", "output_tokens", "cost")
    assert {row["model"]: [row[key] for key in keys] for row in rows} == {
        "m": [2, 0, 200, 0, 20, 0.004],
        "small": [2, 1, 7, 2, 1, None],
        "small-2026": [1, 0, 7, 2, 1, None],
    }
    assert sum(row["tokens"] for row in rows) == sum(run["tokens"] for run in data_in_process("ls"))
    table = [line.split() for line in in_process("stats", "--by", "model").stdout.splitlines()[1:]]
    assert [cells[-1] for cells in table] == ["?", "?", "$0.0040"]  # an unknown cost isn't ranked as free
    assert table[2][-4:] == ["200", "-", "20", "$0.0040"]


def test_stats_and_grep_read_a_torn_journal_and_name_a_damaged_file(logs, record):
    record(1), record(2)
    good, bad = saved(logs)
    good.write_text(good.read_text().replace('"run":{', '"run":{"open":1,') + '{"format":2,"path":"Be brief.')
    assert [row["calls"] for row in data_in_process("stats", "--by", "model")] == [2]
    assert len(places("Be brief")) == 2
    bad.write_text(bad.read_text().replace('"name":"answer"', '"name":5'))
    assert [row["calls"] for row in data_in_process("stats", "--by", "model")] == [2]  # the first line has the totals
    bad.write_text(bad.read_text().replace('"figures":', '"unknown":'))
    for args in (["stats"], ["grep", "Be brief"]):
        done = in_process(*args, code=1)
        assert (f"{bad.name}, line 3" in done.stderr, "answer" in done.stdout) == (True, True)


def test_grep_names_the_run_the_call_and_the_field(record):
    with session("s", user="ann"):
        good = record(4711)
    record(-5)
    assert in_process("grep", "查询").stdout.splitlines()[2] == f"{good.trace_id[:8]}  support/answer_0  reply  查询 42"
    assert places("Be brief") == [("support/answer_0", "prompt")]
    assert places("no order -5") == [("support", "error"), ("support/look_up_0", "error")]
    assert places("4711")[:3] == [("support", "params"), *(("support/look_up_0", f) for f in ("params", "output"))]
    assert places("ann", "--status", "success") == [("support", "session")]
    assert len(places("4711", "-n", "1")) == 1


@pytest.mark.parametrize("text", ["be brief", "span_id", "type", "Be.brief", '"name"'])
def test_grep_matches_neither_patterns_nor_the_files_own_words(record, text):
    record(1)
    assert places(text, code=1) == []


def test_grep_can_ignore_case_and_shows_what_is_around_the_match():
    with step("call", {"text": "ß" * 100 + " Große ÄPFEL " + "z" * 100}):
        pass
    (hit,) = data_in_process("grep", "-i", "GROSSE äpfel")
    assert hit["excerpt"] == "…" + "ß" * 29 + " Große ÄPFEL " + "z" * 60 + "…"


@settings(max_examples=40)
@given(text=st.text('ab"\\/\n\té查😀\x1b', min_size=1, max_size=6), is_ascii=st.booleans())
def test_grep_finds_any_text_however_json_spells_it(tmp_path_factory, text, is_ascii):
    agentic.configure(log_dir=(folder := tmp_path_factory.mktemp("runs")))
    with step("x", {"value": [{"key": f"<{text}>"}]}):
        pass
    if is_ascii:
        (path,) = saved(folder)
        path.write_text(json.dumps(lines(path)[0]) + "\n")
    assert places(text) == [("x", "params")]


def test_grep_finds_text_that_a_line_only_refers_to(logs):
    history = [f"line {number} of the conversation" for number in range(200)]
    with step("chat"):
        for text in ("\n".join(history), "\n".join([*history, "and now?"])):
            with step("turn", {"text": text}):
                Runtime(lambda blocks, **options: "ok").exec(text, context="")
    assert saved(logs)[0].read_text().count("line 50 of") == 1
    second = [("chat/turn_1", "params"), ("chat/turn_1", "prompt")]
    assert places("line 50 of") == [("chat/turn_0", "params"), ("chat/turn_0", "prompt"), *second]
    assert places("conversation\nand now") == second
    assert places("repeated", code=1) == []


@pytest.mark.parametrize("sample", sorted((REPO / "tests/samples").glob("*.jsonl")), ids=lambda path: path.stem)
def test_grep_and_stats_read_every_format(logs, sample):
    logs.mkdir(parents=True)
    root = agentic.load(shutil.copy(sample, logs))
    node = next(node for node in root.walk() if node.raw_reply)
    assert (node.path, "reply") in places("--", node.raw_reply)
    assert sum(row["tokens"] for row in data_in_process("stats", "--by", "model")) == root.usage.total_tokens


@pytest.mark.parametrize(("sample", "user"), [("format-1", "u1"), ("format-2", "ann")])
def test_a_released_file_and_a_copy_of_it_are_found_by_their_user(logs, sample, user):
    root = agentic.load(REPO / f"tests/samples/{sample}.jsonl")
    root.save(logs / "copy.jsonl")
    assert names("--user", user) == names("--user", user, "--dir", REPO / "tests/samples") == root.name


def test_grep_refuses_an_empty_text():
    assert "is empty" in in_process("grep", "", code=2).stderr
