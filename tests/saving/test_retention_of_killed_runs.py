"""What `max_log_bytes` and `agentic prune --max-size` keep for a recovery."""

import json
import os
import time

import pytest

import agentic
from agentic._store.keys import run_key
from support import run, saved, start, wait_for
from support.agents import work
from support.cli import in_process
from support.models import Verbatim

pytestmark = pytest.mark.slow

DAY = 86_400
PROGRAM = """
    import glob
    from contextlib import nullcontext, suppress
    ending, count, *earlier = sys.argv[1:]
    pay = agentic_function(lambda number: number, name="pay", kind="tool")

    @agentic_function
    def main():
        for number in range(int(count)):
            pay(number)
        agentic.flush()
        if ending == "killed":
            while not glob.glob(f"agentic/logs/*{agentic.current().trace_id}*.jsonl"):
                time.sleep(0.01)
            os._exit(0)
        if ending == "fails":
            raise ValueError

    with suppress(ValueError, agentic.RecoveryError), agentic.recover(*earlier) if earlier else nullcontext():
        main()
"""


def age(path, days):
    when = time.time() - days * DAY
    os.utime(path, (when, when))


@pytest.fixture
def attempt(logs):
    """A function that saves a run, or a recovery of the first, which has been over for a day."""

    def save(ending, tools):
        run(PROGRAM, ending, tools, *saved(logs)[:1])
        age(saved(logs)[-1], 1)
        return saved(logs)[-1]

    return save


@pytest.fixture(params=["max_log_bytes", "prune"])
def shrink(request, logs):
    """A function that saves one more run, applies a limit, and lists which of the earlier runs are left."""

    def apply(limit=1):
        before = saved(logs)
        agentic.configure(max_log_bytes=limit if request.param == "max_log_bytes" else None)
        work(0)
        assert agentic.flush()
        if request.param == "prune":
            in_process("prune", "--max-size", f"{limit}b")
        return [path for path in before if path.exists()]

    return apply


def test_a_killed_run_with_a_tool_call_stays_for_a_week(attempt, shrink):
    killed = attempt("killed", 1)
    age(killed, 6.9)
    assert shrink() == [killed]
    age(killed, 7.1)
    assert shrink() == []


def test_after_a_week_it_is_still_the_last_to_go(attempt, shrink):
    killed = attempt("killed", 1)
    age(killed, 30)
    work("word " * 10_000)
    assert shrink(killed.stat().st_size + 10_000) == [killed]


@pytest.mark.parametrize(("ending", "tools"), [("killed", 0), ("fails", 1)])
def test_other_unfinished_runs_go(ending, tools, attempt, shrink):
    attempt(ending, tools)
    assert shrink() == []


def test_a_reply_that_asks_for_a_tool_is_a_tool_call(server, logs, shrink):

    asked = {"id": "call_1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    choice = {"index": 0, "message": {"role": "assistant", "tool_calls": [asked]}, "finish_reason": "tool_calls"}
    server.turns.append(Verbatim({"id": "1", "object": "chat.completion", "model": "m", "choices": [choice]}))
    program = """
        import openai
        agentic.instrument()
        client = openai.OpenAI(base_url=sys.argv[1] + "/v1", api_key="none")

        @agentic_function
        def main():
            client.chat.completions.create(model="m", messages=[])
            time.sleep(100)
        main()
    """
    process = start(program, server.url)
    try:
        wait_for(lambda: any('"tool_call"' in path.read_text() for path in saved(logs)))
    finally:
        process.kill()
        process.communicate()
    (killed,) = saved(logs)
    age(killed, 1)
    assert shrink() == [killed]


def test_once_a_recovery_has_succeeded_the_whole_chain_goes(attempt, shrink):
    attempt("killed", 1)
    attempt("killed", 2)
    attempt("succeeds", 3)
    assert shrink() == []


def test_a_killed_recovery_that_has_caught_up_takes_the_place_of_the_runs_before_it(attempt, shrink):
    attempt("killed", 1)
    caught_up = attempt("killed", 2)
    assert shrink() == [caught_up]
    run(PROGRAM, "succeeds", 3, caught_up)
    assert not shrink()


@pytest.mark.parametrize(
    "chain",
    [
        [("killed", 2), ("killed", 1)],
        [("killed", 1), ("fails", 2)],
        [("fails", 2), ("killed", 1)],
    ],
)
def test_a_chain_stays_whole_until_a_week_after_its_last_run(chain, attempt, shrink):
    files = [attempt(*each) for each in chain]
    age(files[0], 30)
    assert shrink() == files


def test_prune_says_what_it_kept_and_older_than_removes_that_with_its_key(attempt, logs):
    killed = attempt("killed", 1)
    key = logs / "recovery" / f"{run_key(agentic.load(killed))}.key"
    key.parent.mkdir(exist_ok=True)
    key.write_bytes(b"key")
    assert str(killed) in in_process("prune", "--max-size", "0b").stdout
    assert json.loads(in_process("prune", "--max-size", "0b", "--json").stdout)["kept_for_recovery"] == [str(killed)]
    assert key.exists()
    in_process("prune", "--older-than", "1h", "--max-size", "0b")
    assert not killed.exists() and not key.exists()
