"""Switches the integrations on and off: to record model calls, or to watch for unrecorded requests.

The integrations are imported on first use, so that `import agentic` doesn't pay for them.
"""

import atexit
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING

from agentic import _checks as check
from agentic._settings import configuration
from agentic._tracing import frameworks
from agentic._tracing.tracer import tracer
from agentic_exporters.support.locks import new_lock
from agentic_exporters.support.process import process

if TYPE_CHECKING:
    from agentic._integrations.base import Integration
    from agentic._integrations.frameworks.base import Framework

_TRACER_FRAME = True


def _integrations() -> "tuple[Integration, ...]":
    from agentic._integrations.registry import INTEGRATIONS

    return INTEGRATIONS


def _frameworks() -> "tuple[Framework, ...]":
    from agentic._integrations.frameworks.registry import FRAMEWORKS

    return FRAMEWORKS


def _checked_exclude(exclude: Sequence[str]) -> list[str]:
    """Return the frameworks that `exclude` names, each by its package or by its module. Raise for any other name."""
    by_spelling = {}
    for framework in _frameworks():
        for spelling in (framework.name, framework.module):
            by_spelling[spelling.replace("_", "-")] = framework.name
    names = []
    for given in check.names("exclude", exclude):
        name = by_spelling.get(given.lower().replace("_", "-"))
        if name is None:
            known = ", ".join(sorted(set(by_spelling.values())))
            raise ValueError(f"exclude names {given!r}, which is no framework that is traced. Those are {known}")
        names.append(name)
    return names


class _Recording:
    """Counts the calls of `instrument()` that haven't been undone. Recording is on while there are any."""

    def __init__(self) -> None:
        self._lock = new_lock()
        self._holds = 0
        self._excluded: Counter[str] = Counter()  # a framework is off while any of those calls excludes it

    def hold(self, exclude: list[str]) -> None:
        for integration in _integrations():
            integration.install("record")
        with self._lock:
            self._holds += 1
            configuration.is_instrumented = True
            atexit.unregister(_end_open_streams)
            atexit.register(_end_open_streams)
            self._excluded.update(exclude)
        self._switch_frameworks()

    def release(self, exclude: list[str]) -> None:
        with self._lock:
            self._excluded.subtract(exclude)
            self._holds -= 1
            configuration.is_instrumented = self._holds > 0
        for integration in _integrations():
            integration.uninstall("record")
        self._switch_frameworks()

    def _switch_frameworks(self) -> None:
        """Bring each framework's integration to the wanted state. No lock is held, as that may wait for an import."""
        for framework in _frameworks():
            while True:
                is_wanted = self._is_wanted(framework.name)
                if is_wanted:
                    framework.install()
                else:
                    framework.uninstall()
                if is_wanted == self._is_wanted(framework.name):  # or another thread has changed it meanwhile
                    break

    def _is_wanted(self, framework: str) -> bool:
        return self._holds > 0 and not self._excluded[framework]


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

    def __init__(self, exclude: list[str]) -> None:
        self._exclude = exclude
        self._is_undone = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        if not self._is_undone:
            self._is_undone = True
            _recording.release(self._exclude)


@contextmanager
def watch_requests() -> Iterator[None]:
    """Inside a `with` block, show the active replay or recovery each request to a model that isn't recorded."""
    with ExitStack() as installed:
        for integration in _integrations():
            integration.install("watch")
            installed.callback(integration.uninstall, "watch")
        yield


def frameworks_as_saved(names: frozenset[str], is_private: bool = False) -> "AbstractContextManager[None]":
    """Inside a rerun's `with` block, trace only these frameworks, whatever `instrument()` has switched on."""
    return frameworks.reruns.enter(frameworks.SavedFrameworks(names), is_private)


def instrument(exclude: Sequence[str] = ()) -> "AbstractContextManager[None, None]":
    """Record each request to a model, and the agents and tools of the frameworks that the program uses.

    A request that is sent with `httpx`, `aiohttp`, `requests` or `botocore`, on any thread, becomes a model call of the
    current node and a `chat` span; outside any node, a run of its own.
    It may be called again. As a `with` block, it is undone at the end.

    Args:
        exclude: the frameworks to leave alone, such as "openai-agents". Their model calls are still recorded.
            No other call of `instrument()` brings them back.
    """
    excluded = _checked_exclude(exclude)
    _recording.hold(excluded)
    return _Undo(excluded)
