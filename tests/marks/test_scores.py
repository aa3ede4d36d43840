"""Scores of the current run, and those that come later."""

import asyncio
import contextvars
import enum
import gc
import os
from decimal import Decimal

import pytest

import agentic
from agentic import score, step
from agentic.testing import capture
from support import command, finish, run, saved, start, wait_for
from support.cli import data_in_process, in_process

ELSEWHERE = "ab" * 16
EVENT = "gen_ai.evaluation.result"


class Verdict(str, enum.Enum):
    GOOD = "good"


def finished(**options):
    with step("answer", **options) as root:
        pass
    return root


def scores(path):
    return [(each.name, each.value, each.comment) for each in agentic.load(path).scores]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.25, {"score.value": 0.25}),
        (Decimal(4), {"score.value": 4.0}),
        (False, {"score.value": 0.0, "score.label": "false"}),
        (Verdict.GOOD, {"score.label": "good"}),
    ],
)
def test_a_score_is_an_evaluation_event_of_the_root(value, expected):
    with capture() as got, step("answer") as root, step("judge"):
        score("helpful", value, "because")
    (event,) = got.spans[-1].events
    said = {key.removeprefix("gen_ai.evaluation."): each for key, each in event.attributes.items()}
    assert (event.name, said) == (EVENT, {"name": "helpful", "explanation": "because", **expected})
    assert root.scores[0].value == value


def test_a_later_score_from_another_process_is_seen_and_changes_no_file(logs, collector):
    with step("answer") as root:
        score("helpful", 1)
    (path,) = saved(logs)
    before = path.read_bytes()
    source = "agentic.score('helpful', 0.25, 'wrong city', trace_id=sys.argv[1].upper())"
    run(source, root.trace_id, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert (path.read_bytes(), scores(path)) == (before, [("helpful", 1, ""), ("helpful", 0.25, "wrong city")])
    assert data_in_process("ls", "--where", "helpful<0.5")[0]["scores"] == {"helpful": 0.25}
    assert data_in_process("ls", "--where", "helpful>0.5") == []
    assert "helpful=0.25" in in_process("ls").stdout
    assert "score helpful=0.25: wrong city" in in_process("show").stdout
    assert [(hit["path"], hit["field"]) for hit in data_in_process("grep", "wrong city")] == [("answer", "score")]
    (span,) = collector.spans
    assert (span.trace_id, span.parent, span.raw.events[0].name) == (root.trace_id, root.span_id, EVENT)
    assert span.raw.end_time_unix_nano == round(root.end_time * 1e6) * 1000
    assert (logs / "scores" / f"{root.trace_id}.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_score_is_exported_without_the_runs_file(logs, any_collector):
    agentic.configure(save="never", **any_collector.where)
    score("helpful", True, trace_id=ELSEWHERE)
    assert agentic.flush()
    (span,) = any_collector.spans
    assert (span.name, span.trace_id, span.raw.events[0].name) == ("score helpful", ELSEWHERE, EVENT)
    assert not logs.exists()


@pytest.mark.service
def test_jaeger_shows_marks_and_a_later_score_in_the_runs_trace(jaeger, log):
    agentic.configure(endpoint=jaeger.http)
    with step("answer") as root:
        log.info("hello")
        score("grounded", True)
    score("helpful", 0.5, trace_id=root.trace_id)
    agentic.configure(save="never", log_dir="elsewhere")
    score("polite", "yes", trace_id=root.trace_id)
    assert agentic.flush()
    events = {span.name: sorted(name for name, _ in span.events) for span in jaeger.trace(root.trace_id, 3).values()}
    assert events == {"answer": [EVENT, "log"], "score helpful": [EVENT], "score polite": [EVENT]}


def test_processes_that_score_a_run_while_it_ends_lose_nothing(logs):
    source = "[agentic.score(f'{sys.argv[2]}{n}', n, 'x' * 3000, sys.argv[1]) for n in range(40)]"
    with step("answer") as root:
        programs = [start(source, root.trace_id, name) for name in "ab"]
        wait_for(lambda: list(logs.glob("scores/*.jsonl")))
    [finish(program) for program in programs]
    assert len(scores(saved(logs)[0])) == 80


def test_scores_after_the_roots_end_or_past_its_room_are_kept_too(logs):
    async def judge():
        score("late", 1)

    async def main():
        with step("answer"):
            [score("turn", number) for number in range(30)]
            task = asyncio.create_task(judge())
        await task

    asyncio.run(main())
    assert [value for _, value, _ in scores(saved(logs)[0])] == [*range(30), 1]


def test_a_task_can_score_its_run_after_that_has_left_memory(logs):
    with step("answer", {"password": "hunter2-hunter2"}):
        of_task = contextvars.copy_context()
    gc.collect()
    assert of_task.run(agentic.current) is None
    of_task.run(score, "late", 1, "said hunter2-hunter2")
    assert scores(saved(logs)[0]) == [("late", 1, "said [redacted]")]


def test_a_run_can_score_another(logs):
    first = finished()
    with step("judge") as judge:
        score("helpful", 1, trace_id=first.trace_id)
    assert (judge.scores, scores(saved(logs)[0])) == ([], [("helpful", 1, "")])


def test_under_capture_a_later_score_is_a_span_and_no_file(logs):
    with capture() as got:
        score("helpful", 1, trace_id=finished().trace_id)
    assert ([span.name for span in got.spans], logs.exists()) == (["answer", "score helpful"], False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("helpful", None, None, ELSEWHERE), "this NoneType isn't"),
        (("helpful", float("nan"), None, ELSEWHERE), "a finite number"),
        (("helpful", 10**400, None, ELSEWHERE), "a finite number"),
        (("", 1, None, ELSEWHERE), "its name"),
        (("helpful", 1), "no run is current"),
        (("helpful", 1, None, "../../runs"), "32 hex digits"),
        (("helpful", 1, None, "0" * 32), "32 hex digits"),
    ],
)
def test_a_bad_score_warns_and_is_counted_as_lost(logs, warnings, arguments, cause):
    score(*arguments)
    (warning,) = warnings()
    assert (cause in warning, agentic.flush(), logs.exists()) == (True, False, False)


@pytest.mark.guard_warns("save a score")
def test_a_score_that_the_disk_refuses_is_still_exported(logs, collector):
    logs.mkdir(parents=True)
    (logs / "scores").touch()
    agentic.configure(endpoint=collector.url)
    score("helpful", 1, trace_id=ELSEWHERE)
    assert (agentic.flush(), collector.names()) == (False, ["score helpful"])


@pytest.mark.guard_warns("save a score")
def test_a_runs_later_scores_are_bounded(logs):
    for _ in range(270):
        score("helpful", 1, "long " * 2000, ELSEWHERE)
    assert 1_000_000 < (logs / "scores" / f"{ELSEWHERE}.jsonl").stat().st_size <= 1 << 20


def test_a_later_comment_is_masked_and_follows_the_runs_capture(logs, collector):
    shown, private = finished(), finished(capture=False)
    agentic.configure(endpoint=collector.url)
    score("helpful", 0, "my password=hunter2-hunter2", shown.trace_id)
    score("helpful", 0, "my diagnosis", private.trace_id)
    assert agentic.flush()
    for text in (str([span.raw for span in collector.spans]), str([p.read_text() for p in logs.glob("scores/*")])):
        assert ("my password" in text, "hunter2" in text, "diagnosis" in text) == (True, False, False)


def test_a_torn_score_costs_only_itself(logs, warnings):
    root = finished()
    score("first", 1, trace_id=root.trace_id)
    with open(logs / "scores" / f"{root.trace_id}.jsonl", "a") as file:
        file.write('{"name":"torn","val')
    score("last", 1, trace_id=root.trace_id)
    assert [name for name, _, _ in scores(saved(logs)[0])] == ["first", "last"]
    assert "line 2: not a score" in warnings()[0]


def test_a_copy_of_a_loaded_run_has_each_score_once(logs):
    score("helpful", 1, trace_id=finished().trace_id)
    loaded = agentic.load(saved(logs)[0])
    for path in ("copy.jsonl", logs / "copy.jsonl"):
        loaded.save(path)
        assert scores(path) == [("helpful", 1, "")]


def test_show_has_a_traces_score_once(logs):
    with step("caller") as root, agentic.resume(agentic.inject()):
        finished()
    score("helpful", 1, trace_id=root.trace_id)
    assert (len(saved(logs)), in_process("show").stdout.count("helpful=1")) == (2, 1)


def test_scores_go_with_their_run_and_those_without_one_go_later(logs):
    root, old = finished(), "cd" * 16
    for trace_id in (root.trace_id, ELSEWHERE, old):
        score("helpful", 1, trace_id=trace_id)
    for trace_id in (root.trace_id, old):
        os.utime(logs / "scores" / f"{trace_id}.jsonl", (0, 0))

    def left_after(*args):
        in_process("prune", *args)
        return {path.stem for path in saved(logs / "scores")}

    assert left_after("--older-than", "0s", "--dry-run") == {root.trace_id, ELSEWHERE, old}
    assert left_after("--older-than", "1d") == {root.trace_id, ELSEWHERE}
    assert left_after("--older-than", "0s") == {ELSEWHERE}


def test_max_log_bytes_removes_a_runs_scores_with_it(logs):
    score("helpful", 1, trace_id=finished().trace_id)
    agentic.configure(max_log_bytes=1_000_000)
    for _ in range(2):
        with step("large") as node:
            node.output = "many words " * 60_000
    assert agentic.flush()
    assert (len(saved(logs)), saved(logs / "scores")) == (1, [])


@pytest.mark.parametrize("save", ["always", "errors"])
def test_max_log_bytes_counts_scores_with_or_without_their_runs(logs, save):
    agentic.configure(max_log_bytes=50_000, save=save)
    for _ in range(30):
        score("helpful", 1, "a long comment " * 250, trace_id=(trace_id := finished().trace_id))
        assert agentic.flush()
    assert 30_000 < sum(path.stat().st_size for path in [*logs.glob("[0-9]*"), *saved(logs / "scores")]) <= 50_000
    assert (logs / "scores" / f"{trace_id}.jsonl").exists()


def test_prune_counts_scores_in_a_runs_size(logs):
    for _ in range(3):
        score("helpful", 1, "a long comment " * 250, trace_id=finished().trace_id)
    in_process("prune", "--max-size", "7kB")
    assert (len(saved(logs)), len(saved(logs / "scores"))) == (1, 1)


@pytest.mark.parametrize(("setting", "has_values"), [("all", True), ("files", False)])
def test_send_has_a_runs_marks_and_its_later_scores_as_capture_allows(log, collector, setting, has_values):
    agentic.configure(capture=setting)
    with step("answer") as root:
        agentic.annotate(tenant="acme")
        log.warning("cold cache")
        score("grounded", True, "it cites")
    score("helpful", 0.2, "wrong city", trace_id=root.trace_id)
    agentic.configure(capture="all")
    command("send", "--endpoint", collector.url)
    (sent,) = (str(span.raw) for span in collector.spans)
    assert ("grounded" in sent, "helpful" in sent) == (True, True)
    assert [text in sent for text in ("acme", "cold cache", "it cites", "wrong city")] == [has_values] * 4
