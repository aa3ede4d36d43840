"""Ways to read what a command prints."""

import gc
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

from click.testing import CliRunner

from agentic.cli import main
from support import command


def data(*args, code=0):
    return json.loads(command(*args, "--json", code=code).stdout)


def in_process(*args, code=0):
    """As `command`, without waiting for a process to start."""
    thresholds = gc.get_threshold()
    try:
        done = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    finally:
        gc.set_threshold(*thresholds)
    assert done.exit_code == code, done.output
    return done


def data_in_process(name, *args, code=0):
    return json.loads(in_process(name, "--json", *args, code=code).stdout)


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
