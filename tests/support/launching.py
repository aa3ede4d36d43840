"""Starts programs with `agentic run`."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from support import finish, lines, saved

AGENTIC_RUN = [sys.executable, "-m", "agentic", "run"]
PYTHON = sys.executable
PRELUDE = """
import json, os, sys, urllib.request
import agentic
from agentic import agentic_function

@agentic_function(kind="tool")
def pay(invoice):
    with open(os.environ.get("LEDGER", "ledger"), "a") as ledger:
        print(invoice, file=ledger)
    if os.environ.get("KILL_AT") == str(invoice):
        os.kill(os.getpid(), 9)
    return f"paid {invoice}"
"""


def write(source, name="app.py", prelude=PRELUDE):
    """Write a program into the test's folder. By default it has the tool `pay`, which adds to the file `ledger`."""
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(prelude + textwrap.dedent(source), encoding="utf-8")


def start(*args, stdin=None, **env):
    pipe = subprocess.PIPE
    command = [*AGENTIC_RUN, *map(str, args)]
    return subprocess.Popen(command, env={**os.environ, **env}, stdin=stdin, stdout=pipe, stderr=pipe, encoding="utf-8")


def launch(*args, code=0, **env):
    return finish(start(*args, **env), code)


def payments():
    return Path("ledger").read_text().split() if Path("ledger").exists() else []


def trees(folder):
    """The saved runs, each as the paths of its calls."""
    return sorted([call["path"] for call in lines(path)] for path in saved(folder))


def roots(folder):
    return [lines(path)[0] for path in saved(folder)]
