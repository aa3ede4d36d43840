import subprocess
import sys
from pathlib import Path

import pytest

from support import REPO, saved

pytestmark = pytest.mark.service


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_package(source, tmp_path, logs):
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    pip = ["env/bin/python", "-m", "pip", "--quiet"]
    package = f"git+{REPO.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", REPO], check=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", package], check=True)
    Path("exporters.py").write_text("raise SystemExit('the wrong exporters')")
    logs.mkdir(parents=True)
    for program in (["env/bin/agentic"], ["env/bin/python", "-m", "agentic"]):
        done = subprocess.run([*program, "demo"], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
    assert len(saved(logs)) == 2
    subprocess.run(["env/bin/agentic", "report"], check=True)
    assert {path.parent.name for path in Path("env").rglob("agentic*/py.typed")} == {"agentic", "agentic_exporters"}
    assert not list(Path("env").rglob("agentic/logs"))
