"""`annotate` and `LogHandler`, which add to the call that is running."""

import copy
import logging
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from agentic._tracing.clock import clock
from agentic._tracing.current import current, is_uncaptured
from agentic._tracing.run import run_of
from agentic._tree.marks import MAX_ANNOTATIONS, LogLine
from agentic._tree.node import Node
from agentic._values import Snapshot, decode, fit
from agentic_exporters.support.guard import Guard, logger, warn_once

MAX_TEXT = 4096
_annotating = Guard("annotate a call")
_logging = Guard("keep a log record")
_is_handling = ContextVar("agentic.is_handling", default=False)


def annotate(**values: Any) -> None:
    """Add named values to the current call; a name that it has already gets the new value.

    It never raises, and does nothing outside a run.
    """
    node = _node_to_mark()
    run = run_of(node)
    if node is None or run is None:
        return
    snapshotter = node.live.snapshotter or run.snapshotter
    with _annotating:
        snapshots = Snapshot(snapshotter.arguments(values)).members()
        plain = {snapshotter.label(name): decode(fit(each.json(), MAX_TEXT)) for name, each in snapshots.items()}
        if not run.tree.annotate(node, plain):
            warn_once("annotations", f"a call keeps {MAX_ANNOTATIONS} annotations; further names are left out")


def _node_to_mark() -> Node | None:
    """Return the node that takes an annotation or a log line: the current call, or its parent if it has left memory.

    It returns None if the parent would show what the call withheld.
    """
    node = current()
    return None if node is not None and node.capture != "none" and is_uncaptured() else node


class LogHandler(logging.Handler):
    """Keeps each `logging` record on the call that made it. Records from outside a run are passed over."""

    def handle(self, record: logging.LogRecord) -> bool:
        """Filter and emit a record, without the base class's lock: a thread that logs may be holding a run's lock."""
        passed: Any = self.filter(record)
        if passed:
            self.emit(passed if isinstance(passed, logging.LogRecord) else record)
        return bool(passed)

    def emit(self, record: logging.LogRecord) -> None:
        is_our_own = str(record.name).partition(".")[0] == logger.name
        if is_our_own or _is_handling.get():  # formatting a record may log in turn
            return
        node = _node_to_mark()
        run = run_of(node)
        if node is None or run is None:
            return
        snapshotter = node.live.snapshotter or run.snapshotter
        token = _is_handling.set(True)
        try:
            with _logging:
                if isinstance(record.args, Mapping) and "%(" in str(record.msg):
                    snapshotter.value(record.args)  # to learn its secrets, whose names the message won't have
                # A copy, since a formatter leaves its text of the exception on the record, for other handlers to use.
                message = snapshotter.text(self.format(copy.copy(record)), MAX_TEXT)
                level = snapshotter.label(record.levelname)
                name = snapshotter.label(record.name)
                run.tree.log(node, LogLine(clock.seconds(), level, name, message))
        finally:
            _is_handling.reset(token)
