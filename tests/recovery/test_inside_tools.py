"""What had happened inside a tool that is reused, or that runs again."""

import json
import signal
import warnings

import pytest

import agentic
from agentic import Runtime, agentic_function, recover
from agentic.testing import ReplayError, replay
from support import command, finish, run, saved, start

CANARY = "correct-horse-7"
runtime = Runtime(lambda blocks, **options: "an answer", model="m")


@agentic_function
def connect(password):
    return "connected"


@agentic_function(kind="tool")
def log_in(account):
    return connect(account["lines"][0].split()[1])


@agentic_function(kind="tool")
def research():
    return runtime.exec("Look it up.", context="")


@agentic_function
def main():
    log_in({"lines": [f"use {CANARY} today"]})
    agentic.annotate(note=f"logged in with {CANARY}")
    return [research(), runtime.exec("Sum up.", context="")]


@pytest.fixture
def first(record):
    agentic.configure(durable=True)
    return record(main)


@pytest.mark.parametrize("again", [recover, lambda path: replay(path, tools="recorded")])
def test_a_secret_that_only_the_body_of_a_reused_tool_named_stays_masked(first, logs, collector, again):
    agentic.configure(endpoint=collector.url)
    with again(first):
        main()
    assert agentic.flush()
    assert agentic.load(saved(logs)[1]).children[0].params == {"account": {"lines": ["use [redacted] today"]}}
    assert [path.name for path in logs.glob("[0-9]*") if CANARY in path.read_text("utf-8")] == []
    assert collector.spans
    assert CANARY not in repr(collector.spans)


def test_a_secret_among_the_arguments_of_a_call_above_a_reused_tool_stays_masked(record, logs):
    tool = agentic_function(lambda: connect(CANARY), kind="tool")
    agent = agentic_function(lambda word: tool())
    with recover(record(agent, CANARY)):
        agent(CANARY)
    assert agentic.load(saved(logs)[1]).params == {"word": "[redacted]"}


def test_the_commands_tell_a_reused_call_from_one_that_ran(first, monkeypatch):
    monkeypatch.setenv("PYTHONUTF8", "1")
    with recover(first):
        main()
    shown = command("show").stdout
    assert "research (reused) ✓" in shown
    assert "chat m (reused) ✓" in shown
    assert f"reused from span {agentic.load(first).children[1].span_id}" in command("show", "-p", "research").stdout
    rows = json.loads(command("stats", "--json").stdout)
    assert {row["function"]: row["calls"] for row in rows} == {"main": 2, "log_in": 1, "connect": 1, "research": 1}


@pytest.mark.parametrize(("tools", "missing"), [(["log_in"], "research"), (["connect", "research"], "log_in")])
def test_a_replay_of_a_recovery_names_the_reused_tool_that_it_cannot_enter(first, logs, tools, missing):
    with recover(first):
        main()
    with warnings.catch_warnings(), pytest.raises(ReplayError, match=f"Add '{missing}' to tools"):
        warnings.simplefilter("ignore")
        with replay(saved(logs)[1], tools=tools):
            main()


def test_a_killed_tool_that_runs_again_does_not_wait_for_the_calls_inside_itself(logs):
    agent = """
        import glob, signal
        agentic.configure(durable=True)
        runtime = agentic.Runtime(lambda blocks, **options: print("asked", flush=True) or "an answer")
        pay = agentic_function(lambda: print("paid", flush=True), kind="tool", name="pay")

        @agentic_function(kind="tool")
        def delegate():
            runtime.exec("Whom to pay?", context="")
            pay()
            if not runs:
                os.kill(os.getpid(), signal.SIGKILL)

        main = agentic_function(lambda: delegate())
        if runs := glob.glob("agentic/logs/*.jsonl"):
            with agentic.recover(runs[0], rerun=["delegate"]):
                main()
        else:
            main()
    """
    assert finish(start(agent), -signal.SIGKILL).stdout == "asked\npaid\n"
    recovered = run(agent)
    assert (recovered.stdout, recovered.stderr) == ("", "")


def test_a_killed_tool_that_runs_again_does_not_wait_for_a_tool_that_waits_for_its_model_call(logs):
    agent = """
        import glob, signal, threading
        agentic.configure(durable=True)
        runtime, asked, done = agentic.Runtime(lambda blocks, **options: "an answer"), *map(threading.Semaphore, (0, 0))
        quick = agentic_function(lambda: (done.release(), asked.acquire())[1], kind="tool", name="quick")

        @agentic_function(kind="tool")
        def slow():
            runs or done.acquire()
            runtime.exec("Whom to pay?", context="")
            if not runs:
                asked.release(), done.acquire()
                os.kill(os.getpid(), signal.SIGKILL)

        @agentic_function
        def main():
            other = threading.Thread(target=agentic.bind(lambda: (quick(), done.release())))
            other.start(), slow(), other.join()

        if runs := glob.glob("agentic/logs/*.jsonl"):
            with agentic.recover(runs[0], rerun=["slow"]):
                main()
        else:
            main()
    """
    finish(start(agent), -signal.SIGKILL)
    assert run(agent).stderr == ""


def test_a_killed_run_whose_journal_was_rewritten_for_a_secret_replays(logs):
    agent = """
        import glob, signal
        agentic.configure(durable=True)
        connect = agentic_function(lambda password: None, name="connect")
        check = agentic_function(lambda word: None, kind="tool", name="check")
        log_in = agentic_function(lambda word: connect(word), kind="tool", name="log_in")
        enter = agentic_function(lambda word: (check(word), check(word), log_in(word)), name="enter")

        @agentic_function
        def main():
            enter("correct-horse-7")
            runs or (agentic.flush(), os.kill(os.getpid(), signal.SIGKILL))

        if runs := glob.glob("agentic/logs/*.jsonl"):
            from agentic.testing import replay
            with replay(runs[0], tools="recorded"):
                main()
        else:
            main()
    """
    finish(start(agent), -signal.SIGKILL)
    run(agent)
    assert [CANARY in path.read_text("utf-8") for path in saved(logs)] == [False, False]
