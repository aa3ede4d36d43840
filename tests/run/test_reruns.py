"""`agentic run --replay` and `--recover`."""

import shlex

import pytest

import agentic
from agentic._launch.flags import with_flags
from support import saved
from support.cli import in_process
from support.launching import PYTHON, launch, payments, roots, write

pytestmark = pytest.mark.slow

AGENT = """
import httpx

def ask(question):
    body = {"model": "m", "messages": [{"role": "user", "content": question}]}
    return httpx.post(os.environ["MODEL"], json=body).json()["choices"][0]["message"]["content"]

try:
    print(ask(os.environ.get("QUESTION", "Pay?")), pay(1))
    if not os.environ.get("SHORT"):
        print(pay(2), pay(3))
except BaseException:
    print("caught")
"""


@pytest.fixture(autouse=True)
def model(logs, server, monkeypatch):
    monkeypatch.setenv("MODEL", f"{server.url}/v1/chat/completions")


def test_a_replay_has_no_effect_and_fails_on_a_difference_that_the_program_catches(logs, server):
    write(AGENT)
    first = launch(PYTHON, "app.py")
    run = roots(logs)[0]["trace_id"][:8]
    assert launch("--replay", run, "sh", "-c", f"{PYTHON} -c pass && {PYTHON} app.py").stdout == first.stdout

    changed = launch("--replay", run, PYTHON, "app.py", code=1, QUESTION="Refund?")
    assert changed.stdout == "caught\n"
    assert "agentic: app.py, model call 1: the request differs" in changed.stderr

    short = launch("--replay", run, PYTHON, "app.py", code=1, SHORT="1")
    assert "weren't made: app.py/pay_1; app.py/pay_2. If the program makes only a part" in short.stderr
    assert "pass --partial" in short.stderr
    assert "nothing was rerun" in launch("--replay", run, PYTHON, "-c", "pass", code=1).stderr
    assert (payments(), len(server.requests)) == (["1", "2", "3"], 1)

    flags = ["--partial", "--ignore", r"(Pay|Refund)\?", "--tools", "live"]
    launch("--replay", run, *flags, PYTHON, "app.py", SHORT="1", QUESTION="Refund?")
    assert (payments(), len(server.requests)) == (["1", "2", "3", "1"], 1)


def test_a_recovery_stops_at_a_call_in_doubt_and_its_advice_works(logs, server):
    write(AGENT)
    launch(PYTHON, "app.py", "today", code=-9, KILL_AT="2")
    [file] = saved(logs)
    other = launch("--recover", file, PYTHON, "app.py", "tomorrow", code=1)
    assert "Start it with the arguments that it had then" in other.stderr

    stopped = launch("--recover", file, PYTHON, "app.py", "today", code=1)
    assert stopped.stdout == "Hello there paid 1\ncaught\n"
    assert "pass --result app.py/pay_1=JSON. If it didn't, pass --rerun app.py/pay_1\n" in stopped.stderr

    done = launch("--recover", file, "--result", 'app.py/pay_1="by hand"', PYTHON, "app.py", "today")
    assert done.stdout == "Hello there paid 1\nby hand paid 3\n"
    assert (payments(), len(server.requests)) == (["1", "2", "3"], 1)


def test_a_stop_is_printed_without_a_traceback_and_an_error_of_the_program_with_one(logs):
    write("pay(1); assert not os.environ.get('BROKEN'); pay(2)")
    launch(PYTHON, "app.py", code=-9, KILL_AT="2")
    [file] = saved(logs)
    lines = launch("--recover", file, PYTHON, "app.py", code=1).stderr.splitlines()
    assert lines[0].startswith("agentic: app.py/pay_1 is in doubt")
    assert len(lines) == 3
    assert "Traceback" in launch("--fork", file, PYTHON, "app.py", code=1, BROKEN="1").stderr


def test_a_fork_asks_the_model_what_is_new_and_runs_no_tool_unless_it_may(logs, server):
    write(AGENT)
    launch(PYTHON, "app.py", SHORT="1")
    [file] = saved(logs)
    refused = launch("--fork", file, PYTHON, "app.py", code=1)
    assert "Pass --stub pay=JSON, or --live pay if" in refused.stderr
    assert "succeeded" not in refused.stderr
    assert len(server.requests) == 1

    stubbed = launch("--fork", file, "--stub", 'pay="pretend"', PYTHON, "app.py", QUESTION="Refund?")
    assert stubbed.stdout == "Hello there paid 1\npretend pretend\n"
    assert stubbed.stderr.splitlines()[:3] == [
        "agentic: the fork succeeded, and differs from the saved run at these calls:",
        "agentic:   app.py, model call 1: new request",
        "agentic:   app.py/pay_1: stubbed",
    ]
    assert (payments(), len(server.requests)) == (["1"], 2)

    launch("--fork", file, "--at", "app.py", "--live", "pay", PYTHON, "app.py")
    assert (payments(), len(server.requests)) == (["1", "2", "3"], 3)


def test_a_child_process_repeats_no_effect_unless_a_tool_that_may_run_starts_it(logs):
    write("pay(sys.argv[1])", "child.py")
    write("""
    import subprocess

    def child(invoice):
        subprocess.run([sys.executable, "child.py", invoice], capture_output=True)

    pay(1)
    child("outside")
    agentic_function(child, kind="tool")("inside")
    """)
    launch(PYTHON, "app.py")
    run = roots(logs)[0]["trace_id"]
    refused = launch("--replay", run, "--tools", "live", PYTHON, "app.py", code=1)
    assert "agentic: child.py is about to run the tool pay" in refused.stderr
    assert payments() == ["1", "outside", "inside", "1", "inside"]
    launch("--replay", run, "--rerun", "child.py", PYTHON, "app.py")
    assert payments()[5:] == ["outside"]


def test_the_run_of_one_agent_is_rerun_with_no_root_for_the_process(logs):
    write("""
    @agentic_function(kind="agent")
    def clerk():
        return pay(1), pay(2)

    clerk()
    """)
    launch("--split", PYTHON, "app.py", code=-9, KILL_AT="2")
    launch("--recover", saved(logs)[0], "--result", "clerk/pay_1=null", PYTHON, "app.py")
    launch("--replay", saved(logs)[1], PYTHON, "app.py")
    assert payments() == ["1", "2"]
    assert [agentic.load(file).name for file in saved(logs)] == ["clerk"] * 3


def test_a_rerun_that_cannot_begin_starts_no_program(logs):
    write("print('ran'); pay(1)")
    launch(PYTHON, "app.py")
    [file] = saved(logs)
    refused = launch("--replay", file, "--ignore", "(", PYTHON, "app.py", code=1)
    assert (refused.stdout, "bad regular expression" in refused.stderr) == ("", True)
    assert "without --split" in in_process("run", "--split", "--replay", file, "no-such-command", code=2).stderr
    assert "traced with -I" in in_process("run", "--replay", file, "missing/python", "-I", "app.py", code=2).stderr
    assert "and JSON" in in_process("run", "--recover", file, "--result", "a=b", "no-such-command", code=2).stderr


def test_advice_can_be_pasted_into_a_shell():
    names = ["POST /a/{b}/pay_0", "it's"]
    assert shlex.split(with_flags(f"rerun={names}")) == ["--rerun", names[0], "--rerun", names[1]]
