"""Keeps a log folder within `max_log_bytes`, by the rules of `agentic prune`."""

import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from agentic._store import catalog, prune, scores
from agentic._tree.stored import LoadError
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.process import process
from agentic_exporters.support.worker import Worker

_LOOK_AGAIN = 30.0  # other processes may save there too
_pruning = Guard("remove old runs")


class Retention:
    """Looks through a folder on a background thread, once it may have outgrown its limit. Exit waits for that."""

    last_error = ""

    def __init__(self) -> None:
        self._reset()
        process.register(self)
        process.after_fork(self._reset)

    def _reset(self) -> None:
        self._known: dict[str, tuple[int, float]] = {}  # by folder: its bytes, and when they were counted
        self._due: dict[str, int] = {}  # by folder: its limit
        self._is_working = False
        self._steps = 0  # runs examined and files removed
        self._worker = Worker("agentic-prune", self._work)

    def saved(self, folder: str, size: int, limit: int) -> None:
        """A run or a score of about this size has been saved."""
        total, counted_at = self._known.get(folder, (limit, 0.0))
        self._known[folder] = (total + size, counted_at)
        if total + size > limit or time.monotonic() - counted_at > _LOOK_AGAIN:
            self._due[folder] = limit
            self._worker.start()

    # What `process` asks of a queue.

    def is_busy(self) -> bool:
        return bool(self._due) or self._is_working

    def progress(self) -> float:
        return self._steps

    def start_draining(self, exiting: bool) -> None:
        if self._due and not self._worker.start():
            self._work()

    def warn_of_leftovers(self) -> None:
        """The next process will remove them."""

    def put_aside(self) -> None:
        """The folder itself says what is left to do."""

    def _work(self) -> None:
        self._is_working = True
        while self._due:
            folder, limit = self._due.popitem()
            self._known[folder] = (0, time.monotonic())
            with _pruning, suppress(FileNotFoundError):
                left = self._prune(folder, limit)
                self._known[folder] = (self._known[folder][0] + left, time.monotonic())
        self._is_working = False

    def _prune(self, folder: str, limit: int) -> int:
        """Remove the oldest runs until a tenth is free, but never the latest. Returns the bytes that are left."""
        stored = _oldest_first(folder)
        total = sum(each.size for each in stored)
        excess = total - limit * 0.9 if total > limit else 0
        choice = prune.choose(self._examined(stored), excess)
        removed = [file for run in choice.removed for file in run.files]
        self._remove(removed)
        self._remove(prune.unused_scores(folder, set(removed)))
        return total - sum(run.size for run in choice.removed + choice.just_killed)

    def _examined(self, stored: list["_Stored"]) -> Iterator[prune.Saved]:
        """All but the latest run. Each file is opened only when its turn comes."""
        latest = next((each for each in reversed(stored) if each.is_run), None)
        for each in stored:
            self._steps += 1
            run = None if each is latest else _examine(each)
            if run is not None:
                yield run

    def _remove(self, files: list[str]) -> None:
        for file in files:
            self._steps += 1
            with suppress(FileNotFoundError):  # another process was quicker
                os.unlink(file)


class _Stored(NamedTuple):
    """A run with its `.md` and its later scores; or scores that have no run here, as most do under `save="errors"`."""

    changed: float
    path: str
    size: int
    is_run: bool


def _oldest_first(folder: str) -> list[_Stored]:
    found, scored = [], scores.listing(folder)
    for name in sorted(filter(catalog.OWN_NAME.fullmatch, os.listdir(folder)), reverse=True):
        with suppress(FileNotFoundError):
            facts = os.stat(path := os.path.join(folder, name))
            size = facts.st_size
            with suppress(FileNotFoundError):
                size += os.path.getsize(path.removesuffix(".jsonl") + ".md")
            if later := scored.pop(catalog.trace_id_of(path), None):  # they go with the trace's last run
                size += later.st_size
            found.append(_Stored(facts.st_mtime, path, size, is_run=True))
    for trace_id, facts in scored.items():
        found.append(_Stored(facts.st_mtime, scores.file_of(folder, trace_id), facts.st_size, is_run=False))
    return sorted(found)


def _examine(stored: _Stored) -> prune.Saved | None:
    """None for a file that stays whatever its age."""
    if not stored.is_run:
        return prune.Saved([stored.path], stored.size, stored.changed, may_be_live=False)
    try:
        run = prune.examine(stored.path)
    except FileNotFoundError:  # another process was quicker
        return prune.Saved([stored.path], stored.size, stored.changed, may_be_live=False)
    except LoadError:  # a damaged file is for a person to look at
        return None
    if run is not None:
        run.size = stored.size
    return run


retention = Retention()
