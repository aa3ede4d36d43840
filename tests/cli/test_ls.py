import os
import re

import agentic
from agentic import agentic_function
from support import finish, saved, start, wait_for
from support.cli import data_in_process, in_process


def test_ls_lists_newest_first_and_filters(record):
    good = record(1)
    with agentic.session("s1"):
        bad = record(-1)
    agentic_function(print)()
    newest, second, oldest = data_in_process("ls")
    assert (newest["name"], second["trace_id"], second["status"]) == ("print", bad.trace_id, "error")
    assert (oldest["calls"], oldest["tokens"], oldest["cost"]) == (3, 110, 0.002)
    assert re.search(rf"{good.trace_id[:8]} .* success +support .* 3 +- +110 +\$0.0020", in_process("ls").stdout)
    filters = {
        "--status error": 1,
        "--name sup*": 2,
        "--session s1": 1,
        "--since 1h": 3,
        "--older-than 1h": 0,
        "-n 2": 2,
    }
    assert {each: len(data_in_process("ls", *each.split())) for each in filters} == filters


def test_a_killed_run_is_killed_even_when_its_pid_is_in_use_again(logs):
    program = start("agentic_function(time.sleep)(60)")
    (path,) = wait_for(lambda: saved(logs))
    assert data_in_process("ls")[0]["status"] == "running"
    program.kill()
    finish(program, code=-9)
    path.write_text(path.read_text().replace(f'"pid":{program.pid}', f'"pid":{os.getpid()}'))
    assert data_in_process("ls")[0]["status"] == "killed"
