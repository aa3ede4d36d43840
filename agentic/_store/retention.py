"""Keeps a log folder within `max_log_bytes`, by the rules of `agentic prune`."""

import os
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from agentic._store import catalog, prune, scores
from agentic._tree.stored import LoadError
from agentic_exporters.support.guard import Guard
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
        self._removed = 0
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
        return self._removed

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
        left, removed = sum(each.size for each in stored), set[str]()
        latest = next((each for each in reversed(stored) if each.is_run), None)
        for each in stored if left > limit else ():
            if left <= limit * 0.9:
                break
            outcome = "stays" if each is latest else _remove(each)
            if outcome != "stays":
                left -= each.size
            if outcome == "gone":
                removed.add(each.path)
                self._removed += 1
        for file in prune.unused_scores(folder, removed):
            with suppress(FileNotFoundError):
                os.unlink(file)
        return left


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


def _remove(stored: _Stored) -> Literal["gone", "goes soon", "stays"]:
    try:
        files = [stored.path]
        if stored.is_run:
            if (run := prune.examine(stored.path)) is None:
                return "stays"
            if run.may_be_live:
                return "goes soon" if run.is_just_killed else "stays"
            files = run.files
        for file in files:
            os.unlink(file)
    except FileNotFoundError:  # another process was quicker
        pass
    except LoadError:  # a damaged file is for a person to look at
        return "stays"
    return "gone"


retention = Retention()
