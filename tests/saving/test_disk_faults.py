import sys

import pytest

import agentic
from support import run, saved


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
    import shutil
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
