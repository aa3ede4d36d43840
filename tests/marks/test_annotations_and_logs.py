"""What `annotate` and `LogHandler` keep, and where that goes."""

import asyncio
import logging
import pickle
import threading

import pytest

import agentic
from agentic import agentic_function, annotate, score, step
from agentic.testing import capture
from support import command, finish, lines, saved, start, wait_for
from support.cli import in_process

CANARY = "hunter2-hunter2"


def messages(node):
    return [line.message for line in node.logs]


def test_marks_are_saved_exported_and_shown(logs, log, collector):
    agentic.configure(endpoint=collector.url)
    with step("order"), step("pay"):
        annotate(tenant="old", items=[1, 2])
        annotate(tenant="acme")
        log.warning("card %s", "declined")
    assert agentic.flush()
    (path,) = saved(logs)
    paid = agentic.load(path).children[0]
    assert paid.annotations == {"tenant": "acme", "items": [1, 2]}
    assert [(line.level, line.logger, line.message) for line in paid.logs] == [("WARNING", "shop", "card declined")]
    assert paid.start_time <= paid.logs[0].time <= paid.end_time
    span = collector.spans[0]
    assert [span.attributes[f"agentic.annotation.{name}"] for name in ("tenant", "items")] == ["acme", "[1,2]"]
    assert [pair.value.string_value for pair in span.raw.events[0].attributes] == ["WARNING", "shop", "card declined"]
    shown = '    · tenant="acme", items=[1,2]\n    · WARNING shop: card declined\n'
    assert shown in path.with_suffix(".md").read_text(encoding="utf-8")
    assert shown in in_process("show").stdout
    assert "WARNING shop: card declined" in in_process("show", "--path", "pay").stdout
    command("send", "--endpoint", collector.url)
    assert collector.spans[-1].raw.events == span.raw.events


def test_a_call_without_marks_has_no_field_for_them(logs):
    with step("plain"):
        pass
    (line,) = lines(saved(logs)[0])
    assert not {"marks", "logs_from", "labels"} & {*line, *line["run"]}


def test_outside_a_run_nothing_happens(logs, log, warnings):
    annotate(tenant="acme")
    log.info("starting")
    assert (warnings(), logs.exists()) == ([], False)


def test_an_annotation_is_a_snapshot_of_any_value():
    class Broken:
        def __repr__(self):
            raise ValueError

    with step("call") as node:
        annotate(cart=(cart := [1]), broken=Broken(), nan=float("nan"), **{"\udc80": 1})
        cart.append(2)
    assert (node.annotations["cart"], len(node.annotations)) == ([1], 4)


def test_annotations_are_bounded(warnings):
    with step("call") as node:
        annotate(long="x" * 100_000)
        annotate(**{f"n{number}": number for number in range(50)})
        annotate(n0="replaced")
    assert (len(node.annotations), node.annotations["n0"]) == (32, "replaced")
    assert len(node.annotations["long"]) <= 4096
    assert warnings() == ["agentic: a call keeps 32 annotations; further names are left out"]


def test_secrets_are_masked_even_if_they_are_learnt_later(logs, log):
    with capture() as got, agentic.session("s", user=CANARY, note=CANARY), step("order", redact=["pin"]) as root:
        annotate(note=f"uses {CANARY}", pin="13572468", password="another-secret")
        score("said", CANARY, f"it said {CANARY}")
        try:
            raise ValueError(f"bad {CANARY}")
        except ValueError:
            log.exception("failed with api_key=%s", "third-secret-123")
        with step("login", {"password": CANARY}):
            pass
    root.save("run.jsonl")
    copy = pickle.loads(pickle.dumps(root))
    events = [dict(event.attributes) for event in got.spans[-1].events]
    seen = f"{lines('run.jsonl')}{root.tree()}{copy.annotations}{copy.logs}{copy.scores}{events}"
    seen += str(dict(got.spans[-1].attributes))
    assert [each for each in (CANARY, "13572468", "another-secret", "third-secret") if each in seen] == []
    assert "ValueError: bad [redacted]" in messages(root)[0]


def test_a_call_that_has_left_memory_keeps_its_marks_and_loses_later_secrets(logs, log):
    agentic.configure(max_nodes=5)
    with step("batch"):
        for number in range(20):
            with step("item"):
                annotate(number=number, note=CANARY)
                log.info(CANARY)
        annotate(password=CANARY)
    assert CANARY not in saved(logs)[0].read_text()
    assert [node.annotations["number"] for node in agentic.load(saved(logs)[0]).children] == list(range(20))


@pytest.mark.parametrize(
    ("setting", "option", "in_file"), [("all", False, False), ("none", True, False), ("files", True, True)]
)
def test_capture_withholds_marks_as_it_does_values(logs, log, collector, setting, option, in_file):
    agentic.configure(endpoint=collector.url, capture=setting)
    with step("order"), step("private", capture=option):
        annotate(note="diagnosis-1")
        log.info("diagnosis-2")
        score("helpful", 0.5, "diagnosis-3")
    assert agentic.flush()
    written = [path.read_text(encoding="utf-8") for path in logs.glob("2*")]
    assert {f"diagnosis-{number}" in text for number in (1, 2, 3) for text in written} == {in_file}
    assert "diagnosis" not in str([span.raw for span in collector.spans])
    assert agentic.load(saved(logs)[0]).scores[0].value == 0.5


@pytest.mark.parametrize(("is_captured", "expected"), [(True, {"late": True}), (False, {})])
def test_a_task_that_outlives_its_call_marks_the_call_above(is_captured, expected):
    async def later():
        annotate(late=True)

    async def main():
        with step("main") as root:
            with step("spawn", capture=is_captured):
                task = asyncio.create_task(later())
            await task
        return root

    assert asyncio.run(main()).annotations == expected


def test_a_call_keeps_its_latest_lines_and_counts_the_rest(logs, log):
    with capture() as got, step("loop") as node:
        for number in range(250):
            log.info("line %d %s", number, "x" * 10_000 * (number == 249))
        score("done", True)
    assert [message.split()[1] for message in messages(node)] == [str(number) for number in range(150, 250)]
    assert len(messages(node)[-1]) < 4200
    assert "(150 earlier log lines)" in node.tree()
    assert (got.spans[0].attributes["agentic.dropped_logs"], got.spans[0].dropped_events) == (150, 0)


def test_past_the_runs_memory_a_call_keeps_only_a_few_lines(log):
    agentic.configure(max_run_bytes=10_000)
    with step("batch") as root:
        for _ in range(2):
            with step("item"):
                for _ in range(20):
                    log.info("x" * 200)
    assert [len(node.logs) < 20 for node in root.children] == [False, True]


def test_threads_lose_no_lines(log):
    with step("main") as node:
        work = agentic.bind(lambda: [log.info("line") for _ in range(200)])
        threads = [threading.Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert "(700 earlier log lines)" in node.tree()


def test_the_handlers_level_filters_and_formatter_apply(log, handler):
    handler.setLevel(logging.INFO)
    handler.addFilter(lambda record: "health" not in record.msg)
    handler.setFormatter(logging.Formatter("[%(order)s] %(message)s"))
    with step("call") as node:
        log.debug("detail")
        log.info("health check")
        log.info("paid", extra={"order": 7})
    assert messages(node) == ["[7] paid"]


def test_the_handler_leaves_a_record_as_it_was(handler):
    record = logging.makeLogRecord({"name": "shop", "msg": "failed", "exc_info": (KeyError, KeyError(1), None)})
    before = dict(vars(record))
    with step("call"):
        handler.handle(record)
    assert vars(record) == before


@pytest.mark.guard_warns("keep a log record")
def test_the_handler_neither_raises_nor_recurses(handler):
    logger = logging.Logger("alone")
    logger.addHandler(handler)

    class Chatty:
        def __str__(self):
            logger.warning("inside %s", self)
            return "chatty"

    with step("call") as node:
        logger.warning("%d", "no number")  # which makes agentic log a warning
        logger.warning("%s", Chatty())
    assert messages(node) == ["chatty"]


def test_a_journal_has_each_log_line_once_and_loads_the_latest(logs, log):
    agentic.configure(durable=True)
    tool = agentic_function(int, kind="tool")
    with step("loop"):
        for number in range(130):
            log.info("line %d.", number)
            if number % 10 == 9:
                tool()
        annotate(phase="end")
        tool()
        (path,) = saved(logs)
        assert path.read_text().count("line 55.") == 1
        assert messages(agentic.load(path)) == [f"line {number}." for number in range(30, 130)]


def test_a_killed_run_has_its_marks(logs):
    program = start("""
        import logging
        logging.getLogger().addHandler(agentic.LogHandler())
        with agentic.step("order"), agentic.step("pay"):
            while not os.path.exists("go"):
                time.sleep(0.01)
            agentic.annotate(tenant="acme")
            agentic.score("risk", 0.9)
            logging.warning("last words")
            time.sleep(60)
    """)
    (path,) = wait_for(lambda: saved(logs))
    open("go", "w").close()
    wait_for(lambda: "last words" in (text := path.read_text()) and "risk" in text)
    program.kill()
    finish(program, code=-9)
    root = agentic.load(path)
    assert (root.scores[0].value, messages(root.children[0])) == (0.9, ["last words"])
    assert "killed" in in_process("ls", "--where", "tenant=acme", "--where", "risk>0.5").stdout
    assert "order/pay_0  log  last words" in in_process("grep", "last").stdout


def test_show_prints_marks_as_text(log):
    with step("call"):
        annotate(**{"\x1b[2J": "\x1b[2J"})
        score("\x1b[2J", "\x1b[2J", "\x1b[2J")
        log.info("\x1b[2J\n\x9b2J")
    for args in (["show"], ["show", "--path", "call"], ["ls"], ["grep", "2J"]):
        printed = in_process(*args).stdout
        assert ("\\u001b[2J" in printed, "\x1b" in printed, "\x9b" in printed) == (True, False, False)
