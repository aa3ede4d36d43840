"""The pytest plugin: the `agentic_replay` mark with `--agentic-update`, and the `agentic_capture` fixture.

pytest loads this file in every suite, so the rest loads only once a test asks for it:

- `marked` runs each marked test inside a `Recording` (see `recording`);
- `update` writes the runs that a test has made under `--agentic-update`;
- `enclosing` puts a root around the calls that need one;
- `files` names a test's recordings, and finds those that no test uses;
- `tracebacks` shortens the traceback of a replay's error;
- `summary` prints the written and the unused recordings at the end. It is loaded always, as under xdist no test runs
  in the process that prints.
"""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

from agentic._pytest_plugin.summary import FLAG, MARK, Summary

if TYPE_CHECKING:
    from agentic.testing import Captured


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("agentic").addoption(
        FLAG,
        action="store_true",
        help=f"Record the tests marked {MARK} that have no recording, with real models and real tools. "
        "Update the other recordings, asking the model only what has changed.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARK}(path=None, tools='recorded', ignore=(), partial=False, rerun=(), live=(), stubs=None): "
        f"answer the test's model calls and tools from its recording, which {FLAG} makes",
    )
    config.pluginmanager.register(Summary(config))
    config.pluginmanager.register(_Collection())


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.excinfo is not None and not item.config.getoption("fulltrace", False):
        from agentic._pytest_plugin import tracebacks

        tracebacks.shorten(call.excinfo)


class _Collection:
    """The hooks that see what is collected, and load the rest of the plugin if any test has the mark."""

    def __init__(self) -> None:
        self._items: list[pytest.Item] = []  # with those that are deselected later
        self._uncollected: list[str] = []  # the ids of the files and classes that failed, or were skipped whole
        self._reports: dict[pytest.Collector, pytest.CollectReport] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self._reports[collector] = report
        return report

    def _all_in(self, collector: pytest.Collector) -> Iterator[pytest.Item]:
        """Yield all the tests of a file or a class, also if the command has named only one."""
        report = self._reports.get(collector) or collector.ihook.pytest_make_collect_report(collector=collector)
        if not report.passed:
            self._uncollected.append(report.nodeid)
        for node in report.result:
            if isinstance(node, pytest.Collector):
                yield from self._all_in(node)
            else:
                yield node

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._uncollected.append(report.nodeid)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        items = self._items
        self._items = []
        if not any(item.get_closest_marker(MARK) for item in items):
            return
        from agentic._pytest_plugin import files, marked

        config = session.config
        if config.getoption(FLAG):  # a renamed test must find its recording, or its tools would run
            modules = {item.getparent(pytest.Module) for item in items}
            others = [item for module in modules if module is not None for item in self._all_in(module)]
            items = list({item.nodeid: item for item in [*others, *items]}.values())
        unused = files.unused(config, items, self._uncollected)
        if not config.pluginmanager.has_plugin(MARK):
            config.pluginmanager.register(marked.MarkedTests(files.Suite(items, unused)), MARK)
        Summary.of(config).note_unused([files.shown(config, file) for file in unused])


@pytest.fixture
def agentic_capture() -> "Iterator[Captured]":
    """Collect the test's runs and spans, as `agentic.testing.capture()` does."""
    from agentic.testing import capture

    with capture() as got:
        yield got
