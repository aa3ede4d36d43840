"""Ways in which a tool could take effect twice, or a wrong result be handed over."""

import asyncio
import json
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from recovery.test_recover import KEY, World, prices  # noqa: F401

import agentic
from agentic import RecoveryError, Runtime, agentic_function, recover
from agentic.testing import replay
from support import saved


def paying(*invoices):
    return lambda world: [world.pay(invoice) for invoice in invoices]


def paid(world):
    return "".join(value for name, value in world.done if name == "pay")


def go_on(world, path, steps, **options):
    world.steps = steps
    with recover(path, **options):
        return world.main()


def test_a_caught_failure_that_has_run_again_with_success_is_not_run_a_third_time(record):
    def steps(world):
        with suppress(ValueError):
            return world.pay("a")

    world = World(steps)
    world.failing["a"] = ValueError("declined")
    path = record(world.main)
    assert [go_on(world, path, steps, rerun=rerun) for rerun in (["pay"], ["pay"], [])] == ["a#2"] * 3


def test_a_tool_that_timed_out_and_then_ran_to_its_end_is_not_run_a_third_time(record, monkeypatch):
    monkeypatch.setattr("agentic._replay.playback._GRACE", 0.0)

    @agentic_function(kind="tool")
    async def slow():
        world.done.append("slow")
        await asyncio.sleep(30 if len(world.done) == 1 else 0)
        return "ended"

    async def steps(seconds):
        with suppress(asyncio.TimeoutError):
            return await asyncio.wait_for(slow(), seconds)
        return world.pay("a")

    world = World(lambda w: asyncio.run(steps(0.02)))
    path = record(world.main)
    for _ in range(2):
        assert go_on(world, path, lambda w: asyncio.run(steps(30)), rerun=["slow", "pay"]) == "ended"
    assert world.done.count("slow") == 2


def test_a_call_in_doubt_stays_so_after_one_with_other_arguments_has_run(record):
    world = World(paying("a"))
    world.failing["a"] = ValueError("declined")
    path = record(world.main)
    go_on(world, path, paying("b"), rerun=["pay"])
    with pytest.raises(RecoveryError, match="pay_0 is in doubt: its failure ended"):
        go_on(world, path, paying("b", "a"))
    assert paid(world) == "ab"


def test_calls_that_differ_only_in_a_secret_find_their_own_results_in_any_order(record):
    world = World(lambda w: [w.pay("a", api_key=KEY + end) for end in "12"])
    path = record(world.main)
    assert go_on(world, path, lambda w: [w.pay("a", api_key=KEY + end) for end in "21"]) == ["a#2", "a#1"]


@pytest.mark.service
def test_a_tool_that_gevent_interrupted_is_in_doubt(record):
    import gevent

    def steps(world):
        with gevent.Timeout(0.01, False):
            world.give(lambda: gevent.sleep(30))
        world.pay("a")

    world = World(steps)
    with pytest.raises(RecoveryError, match=r"give_0 is in doubt.*stopped before its end"):
        go_on(world, record(world.main), steps, ignore=["result"])


@pytest.fixture
def seed():
    """A function after which the application's provider gives the same span ids again."""
    agentic.configure(tracer_provider=TracerProvider())
    state = random.getstate()
    yield lambda: random.seed(0)
    random.setstate(state)


def test_calls_with_the_same_span_id_are_told_apart(record, logs, seed):
    def steps(invoices):
        return lambda w: [(seed() or w.pay(each), seed() or w.ask(each)) for each in invoices]

    world = World(steps("ab"))
    path = record(world.main)
    with replay(path, tools="recorded"), agentic.testing.capture():
        assert world.main() == [("a#1", "a#2"), ("b#3", "b#4")]
    expected = go_on(world, path, steps("abc"))
    assert go_on(world, path, steps("abc")) == expected
    for earlier in saved(logs)[:-2]:
        earlier.unlink()
    assert (go_on(world, saved(logs)[0], steps("abc")), len(world.done)) == (expected, 6)


def test_runs_with_the_same_span_id_are_told_apart(record, seed):
    worlds = [World(paying("a")), World(paying("b"))]
    paths = [seed() or record(world.main) for world in worlds]
    assert go_on(worlds[0], paths[0], paying("a", "c")) == ["a#1", "c#2"]
    assert go_on(worlds[1], paths[1], paying("b", "c")) == ["b#1", "c#2"]
    assert paid(worlds[1]) == "bc"


def test_workers_that_are_given_different_runs_of_a_chain_know_of_each_other(record):
    world = World(paying("a"))
    first = record(world.main)
    agentic.configure(log_dir=Path("one").resolve())
    go_on(world, first, paying(*"ab"))
    agentic.configure(log_dir=Path("two").resolve())
    go_on(world, saved("one")[0], paying(*"abc"))
    agentic.configure(log_dir=Path("three").resolve())
    go_on(world, first, paying(*"abc"))
    assert paid(world) == "abc"


def test_runs_that_were_moved_without_their_list_repeat_nothing(record, logs):
    world = World(paying("a"))
    path = record(world.main)
    go_on(world, path, paying(*"ab"))
    shutil.rmtree(logs / "recovery")
    assert go_on(world, path, paying(*"abc")) == ["a#1", "b#2", "c#3"]


def test_a_recovery_that_only_reused_is_whole_by_itself(record, logs):
    world = World(paying(*"ab"))
    path = record(world.main)
    go_on(world, path, world.steps)
    path.unlink()
    assert go_on(world, saved(logs)[0], world.steps) == ["a#1", "b#2"]


def test_a_file_cannot_name_a_list_outside_the_folder(record, logs):
    world = World(paying("a"))
    go_on(world, record(world.main), world.steps)
    root, *rest = saved(logs)[1].read_text().splitlines(keepends=True)
    root = json.loads(root)
    root["run"]["recovers"]["first"] = "../outside"
    Path("edited.jsonl").write_text("".join([json.dumps(root), "\n", *rest]))
    with pytest.raises(RecoveryError, match="is damaged"):
        go_on(world, "edited.jsonl", world.steps)


def killed_journal(lines):
    """A file with these lines of a journal, whose process has gone."""
    Path("killed.jsonl").write_bytes(lines.replace(b'"process":"', b'"process":"gone'))
    return "killed.jsonl"


@pytest.mark.parametrize("is_tool", [True, False], ids=["tool", "model"])
def test_a_value_that_repeats_one_which_never_reached_the_journal_is_not_handed_over(logs, is_tool):
    text = "".join(f"this is line {number}\n" for number in range(200))
    runtime = Runtime(lambda blocks, **options: text)
    fetch = agentic_function(lambda: text, kind="tool", name="fetch")
    other = agentic_function(lambda: text, name="other")

    @agentic_function
    def main():
        other()
        return fetch() if is_tool else runtime.exec("Go", context=""), saved(logs)[-1].read_bytes()

    # As if another thread had been killed between taking its snapshot and writing its line.
    lines = [line for line in main()[1].splitlines(keepends=True) if json.loads(line)["name"] != "other"]
    path = killed_journal(b"".join(lines))
    with recover(path, rerun=["fetch"]):
        assert main()[0] == text


def test_a_journal_that_is_torn_anywhere_repeats_no_tool_whose_start_it_has(logs):
    world = World(lambda w: (paying(*"ab")(w), saved(logs)[-1].read_bytes()))
    world.is_first = False
    lines = world.main()[1].splitlines(keepends=True)
    for count in range(2, len(lines)):
        shutil.rmtree(logs)
        whole = [json.loads(line) for line in lines[:count]]
        started = {line["params"]["what"] for line in whole if line["name"] == "pay"}
        world.done.clear()
        with suppress(RecoveryError):
            go_on(world, killed_journal(b"".join(lines[:count]) + lines[count][:50]), paying(*"ab"))
        shutil.rmtree("recovery")
        assert paid(world) == ("" if whole[-1]["status"] == "running" else "ab"[len(started) :])


def test_a_run_in_another_container_of_this_host_is_alive_while_its_journal_is_fresh(logs):
    pay = agentic_function(lambda: next(logs.glob("*.jsonl")).read_bytes(), kind="tool", name="pay")
    main = agentic_function(lambda: pay(), name="main")
    Path("elsewhere.jsonl").write_bytes(re.sub(rb'"process":"[^"]*', b'"process":"other@1', main()))
    with pytest.raises(RecoveryError, match="still running"), agentic.recover("elsewhere.jsonl"):
        main()
