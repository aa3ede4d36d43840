import shutil
from contextlib import suppress

import pytest
from replay.conftest import client, record  # noqa: F401

import agentic
from support import saved
from support.effects import EFFECTS, kill


@pytest.fixture(autouse=True)
def no_effects_yet():
    EFFECTS.clear()


@pytest.fixture
def killed(logs, tmp_path):
    """Calls a function up to its `kill()`, and leaves the log folder as it was then. Returns the first run's path.

    The tests with real signals are in `test_kills.py`.
    """

    def call(function, *args):
        kill.arm(lambda: shutil.copytree(logs, tmp_path / "at-the-kill"))
        with agentic.instrument(), suppress(kill.Killed, agentic.RecoveryError):
            function(*args)
        assert not kill.is_armed, "it never came to kill()"
        agentic.flush()
        shutil.rmtree(logs)
        shutil.move(tmp_path / "at-the-kill", logs)
        for path in saved(logs):
            path.write_bytes(path.read_bytes().replace(b'"process":"', b'"process":"gone'))
        return saved(logs)[0]

    yield call
    kill.is_armed = False


@pytest.fixture
def impatient(monkeypatch):
    """For a test in which a call waits in vain, as no other thread will come."""
    monkeypatch.setattr("agentic._replay.order.Progress.has_stalled", lambda *args: True)
