import json
import os
import pty
import re
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from rich.cells import cell_len

import agentic
from agentic import Runtime, agentic_function
from agentic.cli import main
from support import command, run, saved


def data(*args, code=0):
    return json.loads(command(*args, "--json", code=code).stdout)


def on_terminal(*args, **env):
    ours, theirs = pty.openpty()
    process = subprocess.Popen([sys.executable, "-m", "agentic", *args], stdout=theirs, env={**os.environ, **env})
    os.close(theirs)
    output = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            output += chunk
    process.wait()
    os.close(ours)
    return output.decode()


@pytest.mark.parametrize("name", main.commands)
def test_every_command_has_help_with_an_example(name):
    assert f"Example: agentic {name}" in command(name, "--help").stdout


def test_ls_lists_newest_first_and_filters(record):
    good = record(1)
    with agentic.session("s1"):
        bad = record(-1)
    agentic_function(print)()
    newest, second, oldest = data("ls")
    assert (newest["name"], second["trace_id"], second["status"]) == ("print", bad.trace_id, "error")
    assert (oldest["calls"], oldest["tokens"], oldest["cost"]) == (3, 110, 0.002)
    assert re.search(rf"{good.trace_id[:8]} .* success +support .* 3 +- +110 +\$0.0020", command("ls").stdout)
    filters = {
        "--status error": 1,
        "--name sup*": 2,
        "--session s1": 1,
        "--since 1h": 3,
        "--older-than 1h": 0,
        "-n 2": 2,
    }
    assert {each: len(data("ls", *each.split())) for each in filters} == filters


def test_show_gives_the_tree_the_traceback_and_one_call_in_full(record, logs):
    good, bad = record(1), record(1, -1)
    out = command("show").stdout
    assert bad.tree() in out and "--path support/look_up_1" in out
    assert bad.traceback() in command("show", saved(logs)[1], "--traceback").stdout
    assert "raise KeyError" in command("show", "--path", "support/look_up_1").stdout
    call = good.children[-1].llm_calls[0]
    out = command("show", good.trace_id[:10].upper(), "--path", "answer").stdout.replace("\n  ", "\n")
    assert f"{call.context}\n\nBe brief." in out and "Reply\n查询 42" in out
    assert data("show", good.trace_id, "--path", "answer")["llm_calls"][0]["context"] == call.context


def test_a_killed_run_shows_where_it_stopped(live):
    assert data("ls")[0]["status"] == "running" and "Still running, in slow/waiting_0" in command("show").stdout
    live.kill()
    live.wait()
    assert [(row["status"], row["calls"]) for row in data("ls", "--status", "killed")] == [("killed", 2)]
    assert re.search("The process stopped after .*, in slow/waiting_0", command("show").stdout)


def test_follow_watches_a_live_run_to_its_end(live):
    with subprocess.Popen([sys.executable, "-m", "agentic", "show", "-f", "--json"], stdout=subprocess.PIPE) as follow:
        events = [json.loads(follow.stdout.readline()) for _ in range(2)]
        Path("go").touch()
        events += map(json.loads, follow.stdout)
    assert [(event["name"], event["status"]) for event in events] == [
        ("slow", "running"), ("waiting", "running"), ("waiting", "success"), ("last", "success"), ("slow", "success"),
    ]  # fmt: skip


def test_the_parts_of_a_trace_from_two_processes_are_joined(record):
    program = "import json\nwith agentic.resume(json.loads(sys.argv[1])): agentic_function(int)()"
    submit = agentic_function(lambda: run(program, json.dumps(agentic.inject())).returncode, name="submit")
    agentic_function(lambda: [submit(), submit()], name="main")()
    paths = [call["path"] for call in data("show")["calls"]]
    assert paths == ["main", "main/submit_0", "main/submit_0/int_0", "main/submit_1", "main/submit_1/int_0"]


def test_stats_sums_up_each_function(record):
    runs = [record(1, 2, 3), record(-1)]
    rows = {row["function"]: row for row in data("stats")}
    times = sorted(node.duration_ms for run in runs for node in run.children if node.name == "look_up")
    assert [rows["look_up"][key] for key in ("calls", "error_rate", "p95_ms")] == [4, 0.25, times[-1]]
    assert rows["look_up"]["median_ms"] == pytest.approx((times[1] + times[2]) / 2)
    assert [(rows[name]["tokens"], rows[name]["cost"]) for name in ("answer", "support")] == [(110, 0.002), (0, None)]
    assert sum(row["own_ms"] for row in rows.values()) == pytest.approx(sum(r.duration_ms for r in runs), abs=0.05)
    assert "25.0%" in command("stats").stdout


def test_own_time_counts_concurrent_children_once(record):
    barrier = threading.Barrier(3)
    wait = agentic_function(lambda: barrier.wait() and threading.Event().wait(0.05), name="wait")

    @agentic_function
    def fan_out():
        threads = [threading.Thread(target=agentic.bind(wait)) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]

    fan_out()
    root = fan_out.context
    busy = max(child.end_time for child in root.children) - min(child.start_time for child in root.children)
    (row,) = (row for row in data("stats") if row["function"] == "fan_out")
    assert row["own_ms"] == pytest.approx(root.duration_ms - busy * 1000, abs=0.05)


def test_diff_ignores_times_and_puts_the_first_divergence_first(record):
    a, same, changed, longer, failed = (
        record(*orders).trace_id for orders in [(1, 2), (1, 2), (1, 3), (1, 2, 5), (1, -1)]
    )

    def changes(*runs):
        return [(each["path"].removeprefix("support/"), each["change"]) for each in data("diff", *runs, code=1)][1:]

    assert command("diff", a, same).stdout == ""
    assert changes(a, changed) == [("look_up_1", "arguments"), ("look_up_1", "output"), ("answer_0", "prompt 1")]
    assert changes(a, longer) == [("look_up_2", "added"), ("answer_0", "prompt 1")]
    assert changes(a, failed)[1:5] == [
        ("look_up_1", "status"),
        ("look_up_1", "error"),
        ("answer_0", "gone"),
        ("support", "status"),
    ]
    assert '  - "order": 2\n  + "order": 3' in command("diff", a, changed, code=1).stdout


def test_diff_puts_a_reply_before_the_call_that_it_caused_and_sees_a_change_of_order(record):
    tools = {name: agentic_function(lambda: None, name=name) for name in "ab"}

    def agent_run(reply):
        model = Runtime(lambda blocks, **options: reply)
        agent = agentic_function(lambda: len([tools[name]() for name in model.exec("Which?")]) * 0)
        agent()
        return agent.context.trace_id

    for other, change in (("", "added"), ("ba", "order")):
        assert [each["change"] for each in data("diff", agent_run(other), agent_run("ab"), code=1)][:2] == [
            "reply 1",
            change,
        ]


def test_trouble_is_one_line_and_a_non_zero_exit(record, logs):
    def trouble(*args):
        done = command(*args, code=2)
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)
        return done.stderr

    assert all(
        "there is no folder" in trouble(*name.split()) for name in ("ls", "show", "stats", "prune --max-size 1b")
    )
    firsts = [record().trace_id[0] for _ in range(17)]
    assert "ambiguous" in trouble("show", max(firsts, key=firsts.count))
    assert "no saved run" in trouble("report", "0" * 20) and "neither a file" in trouble("diff", "a.jsonl", "b")
    assert "Try support/answer_0" in trouble("show", "--path", "support/answr_0")
    saved(logs)[-1].write_text("garbage\n")
    assert "line 1" in trouble("show")
    for name, count in (("ls", 16), ("stats", 2)):
        done = command(name, "--json", code=1)
        assert saved(logs)[-1].name in done.stderr and done.stderr.count("\n") == 1
        assert len(json.loads(done.stdout)) == count


def test_recorded_text_never_drives_the_terminal(record, logs):
    evil = "\x1b]0;title\x07\x1b[2J\x9b1m\r[bold red]x[/]\u202e"

    def attack(value):
        raise ValueError(Runtime(lambda blocks, **options: evil, evil).exec(evil))

    attack.__doc__ = attack.__name__ = evil
    agentic.configure(service_name=evil)
    with suppress(ValueError), agentic.session(evil):
        agentic_function(attack)({evil: evil})
    record(1)
    first, second = map(str, saved(logs))
    commands = ["ls", "stats", f"show {first}", f"show {first} -t", f"show {first} -f", f"diff {first} {second}"]
    for args in [*map(str.split, commands), ["show", first, "--path", evil]]:
        out = on_terminal(*args, NO_COLOR="1", COLUMNS="300")
        assert "[bold red]" in out and out.replace("\r\n", "").isprintable(), args


def test_a_narrow_terminal_gets_lines_that_fit_and_colour_only_if_wanted(record):
    record(1)
    for name in ("ls", "stats", "show"):
        assert max(map(cell_len, on_terminal(name, COLUMNS="40", NO_COLOR="1").splitlines())) <= 40
        assert "\x1b[" in on_terminal(name, TERM="xterm", NO_COLOR="") and "\x1b" not in command(name).stdout


def test_a_closed_pipe_and_an_ascii_terminal_cause_no_traceback(record):
    record(*[0] * 5000)
    done = subprocess.run(f"{sys.executable} -m agentic show | head -n 1", shell=True, capture_output=True)
    assert (done.stdout.count(b"\n"), done.stderr) == (1, b"")
    for env in ({"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}, {"PYTHONIOENCODING": "cp437"}):
        assert "Be brief" in command("show", "--path", "answer", PYTHONUTF8="0", **env).stdout
