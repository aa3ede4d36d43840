"""Helpers that the tests share."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
stderr_of_programs = []


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def strict(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def lines(path):
    return [strict(line) for line in Path(path).read_bytes().splitlines()]


def saved(folder):
    return sorted(Path(folder).glob("*.jsonl"))


def text_in(folder):
    """That of every file in and below a folder."""
    return "".join(path.read_text("utf-8", "replace") for path in Path(folder).rglob("*") if path.is_file())


def start(source, *args, python=sys.executable, **env):
    """Run a program in a process of its own, in the test's folder."""
    script = Path(f"program_{time.monotonic_ns()}.py")
    prelude = "import os, sys, time, agentic\nfrom agentic import agentic_function\n"
    script.write_text(prelude + textwrap.dedent(source), encoding="utf-8")
    pipe = subprocess.PIPE
    command = [python, script, *map(str, args)]
    return subprocess.Popen(command, env={**os.environ, **env}, stdout=pipe, stderr=pipe, encoding="utf-8")


def finish(process, code=0):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    stderr_of_programs.append(err)
    assert process.returncode == code, f"exit code {process.returncode}: {err}"
    return subprocess.CompletedProcess(process.args, code, out, err)


def run(source, *args, **env):
    return finish(start(source, *args, **env))


def command(*args, code=0, **env):
    done = subprocess.run(
        [sys.executable, "-m", "agentic", *map(str, args)],
        env={**os.environ, **env},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=300,
    )
    stderr_of_programs.append(done.stderr)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback (most recent" not in done.stderr
    return done


@contextmanager
def serving(command, ready, seconds=60, **env):
    """Run a server for the length of the block, from when the URL `ready` answers."""
    process = subprocess.Popen(list(map(str, command)), env={**os.environ, **env})
    try:
        wait_for(lambda: process.poll() is not None or get(ready) is not None, seconds)
        assert process.poll() is None, f"{command[0]} has exited"
        yield
    finally:
        process.terminate()
        process.wait(60)


def get(url):
    try:
        with urllib.request.urlopen(url, timeout=10) as reply:
            return reply.read()
    except OSError:
        return None
