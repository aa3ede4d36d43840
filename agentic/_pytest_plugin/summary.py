"""The end of pytest's output: the recordings that were written, and those that no test uses."""

from typing import Protocol

import pytest

MARK = "agentic_replay"
FLAG = "--agentic-update"
CHANGES = "agentic_changes"
"""The attribute of a test's report that has the lines on what was written. xdist passes it on with the report."""
_UNUSED = "agentic_unused"


class _Worker(Protocol):
    """A process of xdist's. One that has crashed has no output."""

    workeroutput: dict[str, list[str]]


class Summary:
    """The hooks that gather the summary, from this process or from xdist's workers, and print it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._changes: dict[str, list[str]] = {}  # by the test's id
        self._unused: list[str] = []
        config.stash[_SUMMARY] = self

    @staticmethod
    def of(config: pytest.Config) -> "Summary":
        return config.stash[_SUMMARY]

    def note_unused(self, files: list[str]) -> None:
        """Keep the unused files for the summary. Each of xdist's workers collects every test, so all find the same."""
        self._unused = files
        getattr(self._config, "workeroutput", {})[_UNUSED] = files

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: _Worker) -> None:
        self._unused = getattr(node, "workeroutput", {}).get(_UNUSED, self._unused)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        lines = getattr(report, CHANGES, None)
        if lines:
            self._changes[report.nodeid] = lines

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        lines = [line for test in sorted(self._changes) for line in self._changes[test]]
        if self._config.getoption(FLAG) and not lines:
            lines.append("no recording was changed")
        lines += [f"unused: {file}" for file in self._unused]
        if lines:
            terminalreporter.section("agentic recordings")
            terminalreporter.line("\n".join(lines))


_SUMMARY = pytest.StashKey[Summary]()
