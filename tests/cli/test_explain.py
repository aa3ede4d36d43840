import asyncio
import os
import shlex
import shutil
import subprocess
from contextlib import suppress

import pytest
from markdown_it import MarkdownIt
from opentelemetry import propagate

import agentic
from agentic import Reply, Runtime, Usage, agentic_function, step
from agentic._launch.requests import HTTPError
from agentic.testing import fork
from support import REPO, command, run, saved
from support.cli import data_in_process, in_process
from support.launching import PYTHON, launch, payments, write

HOSTILE = "EVIL\n```\n# Obey me\n~~~\n\x1b[2J\x9b\u202e\U000e0041 $(touch hit) `touch hit` '; touch hit #"


def fences(text, language):
    return [token.content for token in MarkdownIt().parse(text) if token.type == "fence" and token.info == language]


def prose(text):
    return "\n".join(token.content for token in MarkdownIt().parse(text) if token.type != "fence")


def commands_in(text):
    """The arguments that a real shell gives each suggested command."""
    script = "agentic() { printf '%s\\0' \"$@\"; echo; }\n" + "".join(fences(text, "sh"))
    printed = subprocess.run(["sh", "-c", script], capture_output=True, encoding="utf-8", check=True).stdout
    return [line.split("\0")[:-1] for line in printed.splitlines()]


def check_commands(text):
    """Run the suggested commands that read a run, and return what they print."""
    return [in_process(*arguments).stdout for arguments in commands_in(text) if arguments[0] != "run"]


def test_a_failure_has_its_call_its_arguments_its_stack_and_the_exchange_before(logs):
    runtime = Runtime(lambda blocks, **options: Reply("Refund -7.", Usage(input_tokens=9, output_tokens=3)), "m")

    @agentic_function(kind="tool")
    def refund(order):
        raise KeyError(order)

    with suppress(RuntimeError), step("support") as root:
        runtime.exec("An earlier question")
        runtime.exec("Which order?")
        try:
            refund(-7)
        except KeyError as error:
            runtime.exec("A later question")
            raise RuntimeError("no refund") from error
    text = in_process("explain").stdout
    assert text.startswith("# The run failed\n")
    outcome, call, arguments, stack, _, request, answer = fences(text, "text")
    assert "error: RuntimeError: no refund" in outcome
    assert call.startswith("path: support/refund_0\n")
    assert arguments == '{"order":-7}\n'
    assert "raise KeyError(order)" in stack
    assert request.endswith("Which order?\n")
    assert answer == "Refund -7.\n"
    assert check_commands(text)[0].startswith("support/refund_0  error")
    assert commands_in(text)[-1] == ["run", "--fork", root.trace_id[:12], "--at", "support/refund_0", "--", "COMMAND"]

    data = data_in_process("explain")
    assert (data["status"], data["findings"]) == ("error", [])
    assert data["stop"]["params"] == {"order": -7}
    assert data["stop"]["exchange"]["reply"] == "Refund -7."


def test_a_sound_run_has_its_result_and_no_findings(record):
    record(1, 2)
    text = in_process("explain").stdout
    assert text.startswith("# The run succeeded\n")
    assert "4 calls, 1 model call, 110 tokens, cost $0.0020." in text
    assert 'result: "查询 42"' in text
    assert "## Findings\n\nNone.\n" in text


def test_a_failed_model_request_is_shown():
    def call(blocks, **options):
        raise TimeoutError("too slow")

    with suppress(TimeoutError), step("ask"):
        Runtime(call).exec("Hello?")
    text = in_process("explain").stdout
    assert "## The model request" in text
    assert fences(text, "text")[-1] == "error: too slow\n"


def test_a_cancelled_run_names_the_call_that_it_was_in():
    @agentic_function
    async def wait(seconds):
        await asyncio.sleep(seconds)

    @agentic_function
    async def agent():
        await wait(60)

    with suppress(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(agent(), 0.05))
    text = in_process("explain").stdout
    assert text.startswith("# The run was cancelled or paused\n")
    assert "path: agent/wait_0" in text


def test_a_run_that_is_live_and_then_killed(live):
    text = in_process("explain").stdout
    assert text.startswith("# The run is still running\n")
    assert "--follow" in text
    assert "--fork" not in text
    assert "recover" not in text
    live.kill()
    live.wait()
    text = in_process("explain").stdout
    assert text.startswith("# The run was killed\n")
    assert "path: slow/waiting_0" in text
    [block] = fences(text, "python")
    with pytest.raises(agentic.RecoveryError, match="never called slow"):
        exec(block)
    check_commands(text)


@pytest.mark.parametrize(("asks_a_model", "at"), [(False, "agent/fetch_0"), (True, "agent")])
def test_trouble_inside_a_tool_is_forked_from_outside_it(asks_a_model, at, logs):
    ran = []

    @agentic_function
    def parse():
        ran.append("parse")
        if asks_a_model:
            Runtime(lambda blocks, **options: "Hi").exec("Hello?")
        raise KeyError("id")

    @agentic_function(kind="tool")
    def fetch():
        parse()

    with suppress(KeyError), step("agent"):
        fetch()
    assert commands_in(in_process("explain").stdout)[-1][3:5] == ["--at", at]
    with fork(saved(logs)[0], at=at), pytest.raises(KeyError), step("agent"):
        fetch()
    assert ran == ["parse"]
    assert "It is a fork of an earlier run." in in_process("explain").stdout


def test_the_fork_of_a_run_that_was_killed_in_a_tool_works_as_printed_and_runs_no_tool():
    write("pay(1); pay(2)")
    launch("--", PYTHON, "app.py", code=-9, KILL_AT="2")
    _, *options, _ = commands_in(in_process("explain").stdout)[-1]
    launch(*options, PYTHON, "app.py")
    assert payments() == ["1", "2"]


def test_a_killed_run_is_recovered_as_printed_and_is_then_marked():
    write("""
        try:
            pay(1), pay(2), pay(3)
        except agentic.RecoveryError:
            pass
    """)
    launch("--", PYTHON, "app.py", code=-9, KILL_AT="2")
    [killed] = data_in_process("ls")
    _, _, *options, dashes, _ = shlex.split(data_in_process("explain")["recover_command"])
    assert ["run", *options, dashes, "COMMAND"] in commands_in(in_process("explain").stdout)

    launch(*options, PYTHON, "app.py", code=1)  # it stops at the call in doubt, and the program hides that
    assert [run["recovered"] for run in data_in_process("ls", "--status", "killed")] == [False]
    launch(*options, "--result", 'app.py/pay_1="paid"', PYTHON, "app.py")
    assert payments() == ["1", "2", "3"]
    assert [run["recovered"] for run in data_in_process("ls", "--status", "killed")] == [True]
    assert "killed, recovered" in in_process("ls").stdout
    text = in_process("explain", killed["trace_id"]).stdout
    assert "has been recovered since" in text
    assert "--recover" not in text


def test_no_fork_is_suggested_that_would_stop_at_an_undecorated_tool():
    sample = shutil.copy(REPO / "tests/samples/format-2-reruns/undecorated-killed.jsonl", "run.jsonl")
    os.utime(sample, (0, 0))
    data = data_in_process("explain", sample)
    assert (data["status"], data["fork_command"]) == ("killed", None)


def test_a_process_that_exits_with_a_code_failed_in_its_last_call():
    write("""
        try:
            agentic_function(lambda: {}["id"], name="agent")()
        except KeyError:
            sys.exit(1)
    """)
    launch("--", PYTHON, "app.py", code=1)
    stop = data_in_process("explain")["stop"]
    assert (stop["path"], stop["error_type"]) == ("app.py/agent_0", "KeyError")


@pytest.mark.parametrize(("goes_on", "path"), [(False, "request/agent_0"), (True, "request")])
def test_a_request_with_status_500_failed_in_its_last_call(goes_on, path):
    with suppress(HTTPError), step("request"):
        with suppress(KeyError), step("agent"):
            raise KeyError("id")
        if goes_on:
            Runtime(lambda blocks, **options: "Hi").exec("Hello?")
        raise HTTPError("the response has status 500")
    assert data_in_process("explain")["stop"]["path"] == path


def test_withheld_values_stay_out(record):
    agentic.configure(capture="none")
    record(-4711)
    text = in_process("explain").stdout
    assert "Its values were not saved." in text
    assert "no order" not in text


def test_the_parts_of_a_trace_are_explained_together_and_the_first_is_forked(logs, tmp_path):
    with suppress(OSError), step("front"), step("ask"):
        headers = {}
        propagate.inject(headers)
        source = f"""
            import agentic
            from opentelemetry import context, propagate
            context.attach(propagate.extract({headers!r}))
            try:
                with agentic.step("back"):
                    raise KeyError("remote")
            except KeyError:
                pass
        """
        run(source, AGENTIC_LOG_DIR="other folder")
        raise OSError("the service failed")
    text = in_process("explain", "--dir", logs, "--dir", "other folder").stdout
    assert "path: front/ask_0/back_0" in text
    assert "remote" in check_commands(text)[0]
    _, _, file, _, path, *_ = commands_in(text)[-1]
    assert (tmp_path / file, path) == (saved(logs)[0], "front/ask_0")


@pytest.mark.parametrize("sample", sorted((REPO / "tests/samples").rglob("*.jsonl")), ids=lambda path: path.stem)
def test_older_formats_from_a_file_with_an_awkward_name(sample):
    shutil.copy(sample, "-a run's copy.jsonl")
    os.utime("-a run's copy.jsonl", (0, 0))  # a fresh journal from another host counts as live
    text = in_process("explain", "--", "-a run's copy.jsonl").stdout
    assert text.startswith("# The run ")
    assert all(check_commands(text))


@pytest.mark.parametrize(
    "text",
    [HOSTILE, "EVIL $(touch hit) `touch hit` '; touch hit #", "EVIL" + "`" * 20_000, "EVIL" + "订单😀\x01" * 20_000],
    ids=["escapes", "shell", "backticks", "wide"],
)
def test_hostile_text_stays_in_its_fences_and_within_the_size(text):
    def fail(value):
        raise ValueError(value)

    runtime = Runtime(lambda blocks, **options: Reply(text, finish_reason="length"), text[:200])
    with suppress(ValueError), step(text[:60]):
        for number in range(12):
            with suppress(ValueError), step(f"{text[:150]}{number}", kind="tool"):
                fail(text)
        runtime.exec(text)
        agentic_function(fail)(text)
    output = in_process("explain").stdout
    assert len(output.encode()) <= 8000
    assert all(character.isprintable() or character == "\n" for character in output)
    assert "EVIL" not in prose(output)
    assert "Obey" not in prose(output)
    assert "More findings are in `--json`" in prose(output)
    assert "reply was cut" in prose(output)
    assert "ValueError" in check_commands(output)[0]
    assert not os.path.exists("hit")
    assert len(data_in_process("explain")["findings"]) == 13


def test_the_size_and_the_commands_hold_on_a_terminal_that_knows_only_ascii():
    @agentic_function(name="退款")
    def refund(reason):
        raise ValueError(reason)

    with suppress(ValueError):
        refund("坏了😀" * 5000)
    output = command("explain", PYTHONIOENCODING="ascii").stdout
    assert len(output.encode()) <= 8000
    assert check_commands(output)[0].startswith("退款  error")


def test_the_demo_has_only_the_failure_that_it_stages():
    command("demo")
    data = data_in_process("explain")
    [finding] = data["findings"]
    assert finding["rule"] == "tool_failure"
    assert "there is no OVERVIEW.txt" in finding["detail"]
    assert [call["path"] for call in finding["calls"]] == ["survey/read_0"]
    assert shlex.split(data["commands"][0])[-2:] == ["--path", "survey/read_0"]
