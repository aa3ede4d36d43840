"""Runs each test that has the mark, and its fixtures, under its recording."""

import functools
import shutil
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager

import pytest

from agentic._pytest_plugin import files
from agentic._pytest_plugin.recording import MarkOptions, Recording
from agentic._pytest_plugin.summary import CHANGES, FLAG, MARK
from agentic._pytest_plugin.update import Update
from agentic._replay.blocks import intercepted
from agentic._tracing.tracer import tracer
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.process import PATIENCE, process


class SharedRecordingError(Exception):
    """An update would spoil a recording for another test."""


class MarkedTest:
    """One marked test, from its setup to its teardown.

    The test and the setup of its fixtures are under one recording. Their teardown is under a second, so that the
    first can be checked while the test can still fail.
    """

    def __init__(self, item: pytest.Item, mark: pytest.Mark, suite: files.Suite) -> None:
        self.item = item
        self._suite = suite
        self.has_passed = False
        self.has_failed = False
        self._options = MarkOptions(*mark.args, **mark.kwargs)
        self._first = files.first_file(item)
        self._is_update = bool(item.config.getoption(FLAG))
        self._has_recording = self._first.is_file()
        self._folders = {"rootdir": str(item.config.rootpath)}
        self._recordings = [self._recording(is_teardown=False), self._recording(is_teardown=True)]
        self._scratch = tempfile.mkdtemp(prefix="agentic-") if self._is_update else None
        self._block = ExitStack()
        self._enclosure = ExitStack()
        self._has_finalizer = False
        self._open: Recording | None = None

    def _recording(self, is_teardown: bool) -> Recording:
        first = files.teardown_file(self._first) if is_teardown else self._first
        fork_options = self._options.of_update if self._has_recording else self._options.of_first_recording
        is_first_recording = self._is_update and not self._has_recording
        unused = self._suite.unused_beside(self.item) if is_first_recording else []
        recording = Recording(first, self._options, self._refusal(), fork_options if self._is_update else None, unused)
        recording.load(self._folders)
        return recording

    def _refusal(self) -> str:
        shown = files.shown(self.item.config, self._first)
        if self._has_recording:
            return f"The test makes a run that its recording, {shown}, lacks. Add it with pytest {FLAG}"
        return (
            f"This test has no recording: {shown}\n"
            f"Make it with pytest {FLAG}. A first recording asks the real model and REALLY RUNS THE TOOLS, except "
            "those that the mark has stubs for.\n"
            f"To run nothing, copy a saved run there instead: agentic export RUN -o {shown}"
        )

    def begin(self) -> None:
        self._enter(self._recordings[0])

    def _enter(self, recording: Recording) -> None:
        self._open = recording
        self._block.enter_context(tracer.divert(self._scratch, is_private=False))
        self._block.enter_context(intercepted(recording))
        self._enclosure.enter_context(recording.enclosing_root().in_force())

    def _leave(self) -> None:
        self._open = None
        self._enclosure.close()
        self._block.close()

    def note_tmp_path(self, path: str) -> None:
        """Let the test's `tmp_path`, which is another each time, stand for the one that was recorded."""
        self._folders["tmp_path"] = path
        for recording in self._recordings:
            recording.load(self._folders)

    def end_after_fixtures(self) -> None:
        """Have pytest end the teardown's recording after the test's own fixtures, and before any shared one."""
        if not self._has_finalizer:
            self._has_finalizer = True
            self.item.addfinalizer(self._end_teardown)

    @contextmanager
    def setting_up_shared(self, fixture: str) -> Iterator[None]:
        """Refuse the model calls and tools of a fixture that several tests share. No one test's recording has them."""
        refusal = (
            f"The fixture {fixture} asks a model or calls a tool, and is shared by several tests, so no test's "
            'recording can answer it. Give it scope="function", or put replay() in it'
        )
        recording = Recording(None, self._options, refusal)
        with _explaining(recording), tracer.interceptors.enter(recording):
            yield

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        with _explaining(self._recordings[0]):
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wrap the test's body. Fail before it if there is no recording, and after it if the recording differs."""
        if not (self._has_recording or self._is_update):
            pytest.fail(self._refusal(), pytrace=False)
        recording = self._recordings[0]
        try:
            with _explaining(recording):
                yield
                self._enclosure.close()
                recording.finish()
        finally:
            self._leave()
            self._enter(self._recordings[1])
        recording.warn()
        if self._is_update and not recording.live:
            message = "The test calls no decorated function and asks no model: there is nothing to record"
            pytest.fail(message, pytrace=False)

    def _end_teardown(self) -> None:
        recording = self._open
        self._leave()
        if recording is self._recordings[1] and self.has_passed:
            with _explaining(recording):
                recording.finish()
            recording.warn()

    def end(self) -> list[str]:
        """Write the recordings if this is an update that has passed. Return the summary's lines."""
        self._leave()
        if self._scratch is None:
            return []
        try:
            process.flush(PATIENCE, [tracer.saver])
            if self.has_failed or not self.has_passed:
                return []
            shown = functools.partial(files.shown, self.item.config)
            update = Update(self._scratch, self._folders, self._options.is_partial, shown)
            if any(map(update.is_needed, self._recordings)):
                self._check_spares_other_tests()
            self._suite.passed[self._first] = self.item.nodeid
            return [line for recording in self._recordings for line in update.write(recording)]
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _check_spares_other_tests(self) -> None:
        """Raise if writing this test's runs would take from another test what that needs of the same recording."""
        shown = files.shown(self.item.config, self._first)
        other = self._suite.passed.get(self._first, self.item.nodeid)
        if other != self.item.nodeid:
            raise SharedRecordingError(f"{other} needs {shown} as it is. Give this test a copy of its own")
        if self._has_recording and self._options.is_partial and self._suite.is_shared(self._first):
            raise SharedRecordingError(
                f"other tests use {shown} too, and this one covers only a part of it. "
                "Update it with a test that covers it all, or give this test a copy of its own"
            )


@contextmanager
def _explaining(recording: Recording) -> Iterator[None]:
    """Raise a recording's first error at the end of a block, in place of any that followed from it."""
    __tracebackhide__ = True
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        raise_if_interruption()
        if recording.mismatch is None:
            raise
        raise recording.explained(recording.mismatch).with_traceback(error.__traceback__) from None
    if recording.mismatch is not None:
        raise recording.explained(recording.mismatch)


class MarkedTests:
    """The hooks around each marked test."""

    def __init__(self, suite: files.Suite) -> None:
        self._suite = suite
        self._test: MarkedTest | None = None

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """pytest calls this after it has skipped a test by its marks, and before it sets up the fixtures."""
        mark = item.get_closest_marker(MARK)
        if mark is not None:
            self._test = MarkedTest(item, mark, self._suite)
            self._test.begin()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
        test = self._test
        if test is None:
            return (yield)
        if fixturedef.scope != "function":
            with test.setting_up_shared(fixturedef.argname):
                return (yield)
        test.end_after_fixtures()
        with test.setting_up():
            value = yield
        if fixturedef.argname == "tmp_path":
            test.note_tmp_path(str(value))
        return value

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        if self._test is None:
            return (yield)
        self._test.end_after_fixtures()
        with self._test.running():
            return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note the outcome. A test may have several reports of its call, one for each subtest."""
        if self._test is not None:
            self._test.has_failed |= not report.passed
            self._test.has_passed |= report.when == "call" and report.passed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = self._test
        if test is not None and report.when == "teardown":
            self._test = None
            test.has_failed |= not report.passed
            try:
                setattr(report, CHANGES, test.end())
            except (OSError, SharedRecordingError) as error:
                raise_if_interruption()
                report.outcome = "failed"
                report.longrepr = f"The recording can't be written: {error}"
        return report

    def pytest_sessionfinish(self) -> None:
        """End a test that was interrupted, without writing anything."""
        if self._test is not None:
            self._test.has_failed = True
            self._test.end()
            self._test = None
