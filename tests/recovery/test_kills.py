"""Recovery of processes that were really killed, and chains of recoveries."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import agentic
from support import REPO, finish, saved, start, wait_for

pytestmark = pytest.mark.slow

AGENT = """
    import contextlib, resource, signal
    stop, path = sys.argv[1], sys.argv[2:]
    if os.environ.get("DURABLE") == "no":
        agentic.configure(durable=False)

    def reach(point):
        if os.environ.get("FULL") == point:  # no file may grow from here on
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (10, resource.RLIM_INFINITY))
        if os.environ.get("AWAY") == point:
            os.rename("agentic", "away"), open("agentic", "w").close(), time.sleep(1)
        if stop == f"wait {point}":
            open("waiting", "w").close()
            time.sleep(300)
        if stop == f"kill {point}":
            os.kill(os.getpid(), signal.SIGKILL)

    @agentic_function(kind="tool")
    def pay(name):
        with open("paid", "a") as file:
            file.write(name)
        reach(f"in {name}")
        return name.upper()

    @agentic_function
    def main():
        return "".join(reach(f"before {name}") or pay(name) for name in "abc")

    try:
        with agentic.recover(path[0], rerun=path[1:]) if path else contextlib.nullcontext():
            print(main())
    except agentic.RecoveryError as error:
        print(error)
"""


def agent(stop, *recover, **env):
    return finish(start(AGENT, stop, *recover, **env), -signal.SIGKILL if stop.startswith("kill") else 0)


def paid():
    return Path("paid").read_text()


def test_a_supervisor_that_keeps_passing_the_first_path_repeats_nothing(logs):
    agent("kill before b", AGENTIC_SAVE="errors")
    (first,) = saved(logs)
    for stop in ("kill before a", "kill before c", "kill before b", "never", "never"):
        done = agent(stop, first, AGENTIC_SAVE="errors")
    assert (done.stdout, done.stderr, paid()) == ("ABC\n", "", "abc")


def test_a_recovery_that_was_killed_early_leads_to_what_the_run_before_it_did(logs):
    agent("kill before c")
    agent("kill before b", saved(logs)[0])
    first, second = saved(logs)
    shutil.move(first, "elsewhere.jsonl")
    assert "is gone, and may have run tools" in agent("never", second).stdout
    shutil.move("elsewhere.jsonl", first)
    assert (agent("never", second).stdout, paid()) == ("ABC\n", "abc")


def test_a_recovery_that_has_caught_up_is_whole_by_itself(logs, tmp_path):
    agent("kill before b")
    agent("kill before c", saved(logs)[0])
    shutil.move(saved(logs)[1], "alone.jsonl")
    shutil.rmtree(logs)
    assert (agent("never", "alone.jsonl").stdout, paid()) == ("ABC\n", "abc")


def test_workers_with_log_folders_of_their_own_know_of_each_other(logs):
    agent("kill before b")
    for folder in ("one", "two"):
        assert agent("never", saved(logs)[0], AGENTIC_LOG_DIR=folder).stdout == "ABC\n"
    assert paid() == "abc"


def test_a_tool_that_was_running_is_in_doubt_until_it_has_run_again(logs):
    agent("kill in b")
    (first,) = saved(logs)
    assert agent("never", first).stdout.startswith("main/pay_1 is in doubt: it had started and not ended.")
    agent("kill before c", first, "pay")
    assert (agent("never", first).stdout, paid()) == ("ABC\n", "abbc")


@pytest.mark.parametrize(("is_recovery", "refusal"), [(False, "is still running"), (True, "by another worker")])
def test_a_run_that_is_alive_is_refused(logs, is_recovery, refusal):
    if is_recovery:
        agent("kill before b")
    alive = start(AGENT, "wait before c", *saved(logs))
    try:
        wait_for(Path("waiting").exists)
        assert refusal in agent("never", saved(logs)[0]).stdout
    finally:
        alive.kill()
    finish(alive, -signal.SIGKILL)
    assert (agent("never", saved(logs)[0]).stdout, paid()) == ("ABC\n", "abc")


def test_a_run_that_dies_while_its_file_is_read_is_refused(logs, monkeypatch):
    alive, loads = start(AGENT, "wait before c"), []

    def load_and_kill(path):
        loads.append(agentic.load(path))
        if len(loads) == 2:  # the first only finds the chain
            alive.kill()
            finish(alive, -signal.SIGKILL)
        return loads[-1]

    try:
        wait_for(Path("waiting").exists)
        monkeypatch.setattr("agentic._replay.recover.load", load_and_kill)
        with pytest.raises(agentic.RecoveryError, match="is still running"), agentic.recover(saved(logs)[0]):
            pass
    finally:
        alive.kill()
    assert alive.returncode == -signal.SIGKILL


def test_a_killed_run_that_was_not_durable_runs_no_new_tool_unless_it_is_named(logs):
    alive = start(AGENT, "wait before c", DURABLE="no")
    wait_for(lambda: any(path.read_bytes().count(b'"success"') == 2 for path in saved(logs)))
    alive.kill()
    finish(alive, -signal.SIGKILL)
    for _ in range(2):
        assert "is in doubt: the saved run was killed without durable=True" in agent("never", saved(logs)[0]).stdout
    assert (agent("never", saved(logs)[0], "pay").stdout, paid()) == ("ABC\n", "abc")


@pytest.mark.guard_warns
@pytest.mark.parametrize("fault", ["FULL", "AWAY"])
def test_a_killed_run_whose_journal_missed_a_write_repeats_nothing(logs, fault):
    agent("kill before c", **{fault: "before b"})
    if fault == "AWAY":
        Path("agentic").unlink()
        Path("away").rename("agentic")
    refusal = agent("never", saved(logs)[0]).stdout
    assert refusal.startswith("main/pay_1 is in doubt: the saved run was killed after its journal had missed a write")
    assert paid() == "ab"


def test_a_run_that_was_stopped_by_a_restart_of_the_machine_runs_no_new_tool(logs):
    agent("kill before b")
    (path,) = saved(logs)
    path.write_bytes(re.sub(rb'"process":"\w{8}', b'"process":"00000000', path.read_bytes()))
    assert "a restart of the machine" in agent("never", path).stdout


@pytest.mark.parametrize(
    "both",
    [
        "list(ThreadPoolExecutor().map(refund, 'AB'))",
        "asyncio.run(in_executor())",
        "[(thread.start(), thread.join()) for thread in (Thread(target=refund, args=[each]) for each in 'AB')]",
    ],
)
def test_tools_on_other_threads_take_effect_once_on_default_settings(logs, both):
    program = f"""
        import asyncio, contextlib, signal
        from concurrent.futures import ThreadPoolExecutor
        from threading import Thread
        refund = agentic_function(lambda order: os.write(1, order.encode()), kind="tool", name="refund")

        async def in_executor():
            await asyncio.gather(*(asyncio.get_running_loop().run_in_executor(None, refund, each) for each in "AB"))

        @agentic_function
        def main():
            {both}
            sys.argv[1:] or os.kill(os.getpid(), signal.SIGKILL)

        with agentic.recover(sys.argv[1]) if sys.argv[1:] else contextlib.nullcontext():
            main()
    """
    assert sorted(finish(start(program), -signal.SIGKILL).stdout) == ["A", "B"]
    assert finish(start(program, *saved(logs))).stdout == ""


def test_durable_needs_a_journal():
    with pytest.raises(ValueError, match="needs a journal"):
        agentic.configure(durable=True, save="never")


@pytest.mark.parametrize("name", ["on_a_pool", "on_asyncio", "on_objects", "on_objects_in_a_pool"])
def test_agents_that_are_killed_at_random_points_end_as_unbroken_ones_do(name):
    command = [sys.executable, "-m", "support.killed", "8", "1", f"support.kills.payers:{name}"]
    done = subprocess.run(command, cwd=REPO / "tests", capture_output=True, timeout=280)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["kills"] == 8
