import errno
import os
import shutil
import sys
import time

import pytest

import agentic
from support import command, run, saved, wait_for


@pytest.mark.guard_warns("save a run")
def test_a_disk_that_takes_no_more_costs_one_warning_and_leaves_no_debris(logs):
    done = run("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
        big = agentic_function(lambda pause: time.sleep(pause) or "x" * 5000)
        print([len(big(pause)) for pause in (0, 1, 0)], agentic.flush())
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        print(len(big(0)), agentic.flush())
    """)
    assert done.stdout == "[5000, 5000, 5000] False\n5000 True\n"
    assert done.stderr.count("\n") == 1
    assert not list(logs.glob("*.tmp"))
    assert [agentic.load(path).status for path in saved(logs)] == ["running", "success"]


def test_a_really_full_file_system_is_survived(tmp_path):
    import subprocess

    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*mount, "mount -t tmpfs none ."], capture_output=True).returncode:
        pytest.skip("this machine allows no private tmpfs; the test above covers the same path")
    program = (
        "import agentic; f = agentic.agentic_function(lambda: chr(120) * 20000); print(sum(len(f()) for _ in range(9)))"
    )
    (tmp_path / "small").mkdir()
    script = f"mount -t tmpfs -o size=64k none small && cd small && {sys.executable} -c '{program}'"
    done = subprocess.run([*mount, script], capture_output=True, text=True)
    assert done.stdout == "180000\n"
    assert done.stderr.count("\n") == 1
    assert "No space left" in done.stderr


@pytest.mark.guard_warns("save a run")
def test_a_disk_that_stays_full_is_tried_ever_less_often_and_the_run_is_saved_in_the_end(logs, monkeypatch):
    attempts = []

    def full(descriptor, data):
        attempts.append(time.monotonic())
        raise OSError(errno.ENOSPC, "No space left on device")

    @agentic.agentic_function
    def idle():
        with monkeypatch.context() as patch:
            patch.setattr(os, "write", full)
            wait_for(lambda: len(attempts) >= 4)

    idle()
    assert attempts[3] - attempts[2] >= 1.6  # a lower bound, which a slow machine can't break
    assert agentic.load(*saved(logs)).status == "success"


@pytest.mark.parametrize("calls_after", [0, 30])
def test_a_run_whose_folder_is_deleted_is_saved_with_word_of_what_it_lacks(logs, calls_after):
    agentic.configure(max_nodes=10)
    step = agentic.agentic_function(lambda number: None)

    @agentic.agentic_function
    def root():
        for number in range(50 + calls_after):
            step(number)
            if number == 49:
                shutil.rmtree(logs)

    root()
    run = agentic.load(*saved(logs))
    lost = run.children[0].params["number"]
    assert [node.params["number"] for node in run.children] == list(range(lost, 50 + calls_after))
    assert f"({lost} calls of this run never reached its file)" in run.tree()
    assert f"({lost} calls of this run never reached its file)" in command("show").stdout
    assert agentic.flush() is False
