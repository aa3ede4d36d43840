"""Shortens the traceback of a replay's error, which would bury the message under a framework's frames."""

from types import TracebackType

import pytest

from agentic._replay.errors import RecoveryError, ReplayError
from agentic._values.libraries import is_library


def shorten(failure: pytest.ExceptionInfo[BaseException]) -> None:
    """If a rerun has raised the error, keep only the frames of the tests and the application."""
    if not isinstance(failure.value, ReplayError | RecoveryError):
        return
    entries = []
    entry: TracebackType | None = failure.tb
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    own = [each for each in entries if not is_library(each.tb_frame.f_globals.get("__name__"), "")]
    # pytest follows the links between the entries, so a filtered list wouldn't do.
    shortened: TracebackType | None = None
    for each in reversed(own or entries[-1:]):
        shortened = TracebackType(shortened, each.tb_frame, each.tb_lasti, each.tb_lineno)
    if shortened is not None:
        failure.traceback = pytest.ExceptionInfo.from_exc_info((failure.type, failure.value, shortened)).traceback
