"""Ways to read what a command prints."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

from support import command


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
