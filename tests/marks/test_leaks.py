"""Ways by which a mark might carry a secret, or a withheld value, into a file."""

import contextvars
import gc

import agentic
from agentic import annotate, score, step
from support import saved

CANARY = "hunter2-hunter2"


def on_disk(logs):
    assert agentic.flush()
    return "".join(path.read_text() for path in logs.rglob("*") if path.is_file())


def test_a_name_loses_a_secret_that_is_learnt_later(logs):
    with step("call") as root:
        annotate(**{f"seen {CANARY}": 1})
        score(f"knew {CANARY}", 1)
        annotate(password=CANARY)
    assert CANARY not in on_disk(logs)
    assert (root.annotations["seen [redacted]"], root.scores[0].name) == (1, "knew [redacted]")


def test_a_log_argument_with_a_secret_name_is_masked(log):
    with step("call") as root:
        log.info("%(user)s came with %(password)s", {"user": "ann", "password": CANARY})
    assert root.logs[0].message == "ann came with [redacted]"


def test_a_task_of_an_uncaptured_call_that_has_left_memory_adds_no_values(logs, log):
    def mark():
        annotate(card="private")
        log.info("private")
        score("helpful", 1, "private")

    agentic.configure(max_nodes=5)
    with step("batch"):
        with step("pay", capture=False):
            task = contextvars.copy_context()
        for _ in range(20):
            with step("other"):
                pass
        gc.collect()
        task.run(mark)
    assert "private" not in on_disk(logs)
    assert [each.name for each in agentic.load(saved(logs)[0]).scores] == ["helpful"]
