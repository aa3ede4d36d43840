"""Keeps a log folder within `max_log_bytes`, by the rules of `agentic prune`."""

import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from agentic._store import log_folder, prune, prune_media, scores
from agentic._values import LoadError
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.process import process
from agentic_exporters.support.worker import Worker

_RECOUNT_AFTER = 30.0  # seconds. Other processes may save in the folder too
_pruning = Guard("remove old runs")


class Retention:
    """Removes old runs on a background thread when a folder may have outgrown its limit. Exit waits for it."""

    last_error = ""

    def __init__(self) -> None:
        self._reset()
        process.register(self)
        process.after_fork(self._reset)

    def _reset(self) -> None:
        self._sizes: dict[str, tuple[int, float]] = {}  # by folder: its bytes, and when they were counted
        self._due: dict[str, int] = {}  # by folder: its limit
        self._is_working = False
        self._steps = 0  # runs examined and files removed
        self._worker = Worker("agentic-prune", self._work)

    def saved(self, folder: str, size: int, limit: int) -> None:
        """Count a saved run or score of about `size` bytes, and prune its folder if that is due."""
        total, counted_at = self._sizes.get(folder, (limit, 0.0))
        self._sizes[folder] = (total + size, counted_at)
        if total + size > limit or time.monotonic() - counted_at > _RECOUNT_AFTER:
            self._due[folder] = limit
            self._worker.start()

    # The next five methods are the interface through which `process` waits for background work at exit.

    def is_busy(self) -> bool:
        return bool(self._due) or self._is_working

    def progress(self) -> float:
        return self._steps

    def start_draining(self, exiting: bool) -> None:
        if self._due and not self._worker.start():
            self._work()

    def warn_of_leftovers(self) -> None:
        """Do nothing: the next process removes the runs that this one didn't get to."""

    def put_aside(self) -> None:
        """Do nothing: there is no pending work to save, as the next process counts the folder again."""

    def _work(self) -> None:
        self._is_working = True
        while self._due:
            folder, limit = self._due.popitem()
            self._sizes[folder] = (0, time.monotonic())
            with _pruning, suppress(FileNotFoundError):
                remaining = self._prune(folder, limit)
                self._sizes[folder] = (self._sizes[folder][0] + remaining, time.monotonic())
        self._is_working = False

    def _prune(self, folder: str, limit: int) -> int:
        """Remove the oldest runs until a tenth of the limit is free, and return the bytes that remain."""
        stored = _oldest_first(folder)
        total = sum(item.size for item in stored)
        excess = total - limit * 0.9 if total > limit else 0
        choice = prune.choose(self._examined(stored), excess)
        removed = [file for run in choice.removed for file in run.files]
        self._remove(removed)
        self._remove(prune.unused_scores(folder, set(removed)))
        prune_media.remove(folder, prune_media.unused(folder, set(removed)))
        return total - sum(run.size for run in choice.removed + choice.just_killed)

    def _examined(self, stored: list["_FolderItem"]) -> Iterator[prune.RunFiles]:
        """Yield what may be removed, which is never the latest run. Each file is opened only when its turn comes."""
        latest = next((item for item in reversed(stored) if item.is_run), None)
        for item in stored:
            self._steps += 1
            run = None if item is latest else _examine(item)
            if run is not None:
                yield run

    def _remove(self, files: list[str]) -> None:
        for file in files:
            self._steps += 1
            with suppress(FileNotFoundError):  # another process was quicker
                os.unlink(file)


class _FolderItem(NamedTuple):
    """What is removed as one: a run with its `.md`, later scores and media, or the scores of a trace with no run."""

    changed: float
    path: str
    size: int
    is_run: bool


def _oldest_first(folder: str) -> list[_FolderItem]:
    """Return the items in a log folder, by the time of their last change. No run is opened."""
    found = []
    scored = scores.listing(folder)
    for name in sorted(filter(log_folder.OWN_NAME.fullmatch, os.listdir(folder)), reverse=True):
        with suppress(FileNotFoundError):
            path = os.path.join(folder, name)
            stat = os.stat(path)
            size = stat.st_size
            with suppress(FileNotFoundError):
                size += os.path.getsize(path.removesuffix(".jsonl") + ".md")
            later_scores = scored.pop(log_folder.trace_id_of(path), None)  # they go with the trace's last run
            if later_scores is not None:
                size += later_scores.st_size
            found.append(_FolderItem(stat.st_mtime, path, size, is_run=True))
    for trace_id, stat in scored.items():
        found.append(_FolderItem(stat.st_mtime, scores.file_of(folder, trace_id), stat.st_size, is_run=False))
    found.sort()
    media_bytes = prune_media.bytes_by_run(folder, (item.path for item in found))
    return [item._replace(size=item.size + media_bytes.get(item.path, 0)) for item in found]


def _examine(stored: _FolderItem) -> prune.RunFiles | None:
    """Return an item's files, or None if they stay whatever their age."""
    if not stored.is_run:
        return prune.RunFiles([stored.path], stored.size, stored.changed, may_be_live=False)
    try:
        run = prune.examine(stored.path)
    except FileNotFoundError:  # another process was quicker
        return prune.RunFiles([stored.path], stored.size, stored.changed, may_be_live=False)
    except LoadError:  # a damaged file is for a person to look at
        return None
    if run is not None:
        run.size = stored.size
    return run


retention = Retention()
