"""Switches the integrations on and off: to record model calls, or to watch for unrecorded requests.

The integrations are imported on first use, so that `import agentic` doesn't pay for them.
"""

import atexit
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING

from agentic._settings import configuration
from agentic._tracing.tracer import tracer
from agentic_exporters.support.process import process

if TYPE_CHECKING:
    from agentic._integrations.base import Integration

_TRACER_FRAME = True


def _integrations() -> "tuple[Integration, ...]":
    from agentic._integrations.registry import INTEGRATIONS

    return INTEGRATIONS


class _Recording:
    """Counts the calls of `instrument()` that haven't been undone. Recording is on while there are any."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holds = 0

    def hold(self) -> None:
        for integration in _integrations():
            integration.install("record")
        with self._lock:
            self._holds += 1
            configuration.is_instrumented = True
            atexit.unregister(_end_open_streams)
            atexit.register(_end_open_streams)

    def release(self) -> None:
        with self._lock:
            self._holds -= 1
            configuration.is_instrumented = self._holds > 0
        for integration in _integrations():
            integration.uninstall("record")


def _end_open_streams() -> None:
    """At exit, end and export the model calls whose streams the program left open."""
    from agentic._integrations.exchange import unfinished

    exchanges = list(unfinished)
    if not exchanges:
        return
    for exchange in exchanges:
        exchange.end()
    tracer.flush_healthy()
    process.put_aside()


_recording = _Recording()


class _Undo:
    """The context manager that `instrument()` returns. Leaving it undoes that call."""

    _is_undone = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        if not self._is_undone:
            self._is_undone = True
            _recording.release()


@contextmanager
def watch_requests() -> Iterator[None]:
    """Inside a `with` block, show the active replay or recovery each request to a model that isn't recorded."""
    with ExitStack() as installed:
        for integration in _integrations():
            integration.install("watch")
            installed.callback(integration.uninstall, "watch")
        yield


def instrument() -> "AbstractContextManager[None, None]":
    """Record each request to a model that is sent with `httpx`, `aiohttp`, `requests` or `botocore`, on any thread.

    Each becomes a model call of the current node and a `chat` span; outside any decorated call, a run of its own.
    It may be called again. As a `with` block, it is undone at the end.
    """
    _recording.hold()
    return _Undo()
