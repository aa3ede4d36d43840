"""What holds for every command: help, errors, and what reaches the terminal."""

import json
import subprocess
import sys
from contextlib import suppress

import pytest
from rich.cells import cell_len

import agentic
from agentic import Runtime, agentic_function
from agentic.cli import main
from support import command, saved
from support.cli import in_process, on_terminal


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_command_has_help_with_an_example(name):
    assert f"Example: agentic {name}" in in_process(name, "--help").stdout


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
    assert "no saved run" in trouble("report", "0" * 20)
    assert "neither a file" in trouble("diff", "a.jsonl", "b")
    assert "Try support/answer_0" in trouble("show", "--path", "support/answr_0")
    saved(logs)[-1].write_text("garbage\n")
    assert "line 1" in trouble("show")
    for name, count in (("ls", 16), ("stats", 2)):
        done = command(name, "--json", code=1)
        assert saved(logs)[-1].name in done.stderr
        assert done.stderr.count("\n") == 1
        assert len(json.loads(done.stdout)) == count


def test_a_file_that_was_cut_short_is_named_and_neither_sent_nor_removed(record, logs, collector):
    record(1), record(2).save(logs / "copy.jsonl")
    cut = saved(logs)[0]
    cut.write_bytes(cut.read_bytes()[:-50])
    for args in (["ls"], ["stats"], ["send", *saved(logs), "--endpoint", collector.url], ["prune", "--max-size", "0b"]):
        assert cut.name in command(*args, code=1).stderr
    assert len(collector.spans) == 4
    assert saved(logs) == [cut, logs / "copy.jsonl"]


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
        assert "[bold red]" in out, args
        assert out.replace("\r\n", "").isprintable(), args


def test_a_narrow_terminal_gets_lines_that_fit_and_colour_only_if_wanted(record):
    record(1)
    for name in ("ls", "stats", "show"):
        assert max(map(cell_len, on_terminal(name, COLUMNS="40", NO_COLOR="1").splitlines())) <= 40
        assert "\x1b[" in on_terminal(name, TERM="xterm", NO_COLOR="")
        assert "\x1b" not in command(name).stdout


def test_a_closed_pipe_and_an_ascii_terminal_cause_no_traceback(record):
    record(*[0] * 5000)
    done = subprocess.run(f"{sys.executable} -m agentic show | head -n 1", shell=True, capture_output=True)
    assert (done.stdout.count(b"\n"), done.stderr) == (1, b"")
    for env in ({"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}, {"PYTHONIOENCODING": "cp437"}):
        assert "Be brief" in command("show", "--path", "answer", PYTHONUTF8="0", **env).stdout
