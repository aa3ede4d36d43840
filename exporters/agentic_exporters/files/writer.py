"""Decides when, and on which thread, runs are written."""

from __future__ import annotations

import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator

from agentic_exporters.files.journal import RunFiles, SavableRun
from agentic_exporters.support import disk
from agentic_exporters.support import process as lifetime
from agentic_exporters.support.guard import Guard, warn_once

# A run is first journalled between one and two ticks after it starts, which is within a second.
_TICK = 0.4
_MAX_WAITING = 64
_saving = Guard("save a run")


class Writer:
    """Saves finished runs, and journals open ones from a background thread."""

    def __init__(self) -> None:
        self._reset()
        lifetime.register(self)
        lifetime.after_fork(self._reset)

    def _reset(self) -> None:
        # Weakly: a run can hold the abandoned generator that keeps it open, and only collection ends that.
        self._open: dict[RunFiles, tuple[weakref.ref[SavableRun], float]] = {}
        self._waiting: deque[tuple[SavableRun, RunFiles]] = deque()
        self._worker = lifetime.Worker("agentic-writer", self._work)
        self._working = threading.RLock()
        self._next_tick = 0.0
        self.complaint = ""

    def watch(self, run: SavableRun, files: RunFiles) -> None:
        """Journal this run for as long as it stays open."""
        self._open[files] = (weakref.ref(run), time.monotonic())
        self._worker.start()

    def save(self, run: SavableRun, files: RunFiles) -> None:
        """Write the run now; or soon, if that would hold up an event loop."""
        if run.is_large() and _on_event_loop() and len(self._waiting) < _MAX_WAITING and self._worker.start():
            self._waiting.append((run, files))
            self._worker.wake()
        else:
            self._save(run, files)

    def journal(self, run: SavableRun, files: RunFiles) -> bool:
        with _saving:
            files.journal(run)
            return True
        return False

    def busy(self) -> bool:
        return bool(self._waiting)

    def progress(self) -> float:
        return disk.written if self._waiting else 0

    def hurry(self, exiting: bool) -> None:
        if exiting:
            self._waiting.extend(self._open_since(time.monotonic()))
        if self._worker.start():
            self._worker.wake()
        else:
            self._drain()

    def report(self) -> None:
        if self._waiting:
            warn_once("finish saving", f"{len(self._waiting)} runs are not saved yet: the disk doesn't answer")

    def _save(self, run: SavableRun, files: RunFiles) -> None:
        with files.lock:
            if files.writing:  # by this very thread, which the garbage collector has interrupted
                self._waiting.append((run, files))
                self._worker.wake()
                return
            if not run.is_open():
                self._open.pop(files, None)
            with _saving:
                files.save(run)
                return
            lifetime.losses += 1

    def _open_since(self, moment: float) -> Iterator[tuple[SavableRun, RunFiles]]:
        for files, (reference, since) in self._open.copy().items():
            if (run := reference()) is None:
                self._open.pop(files, None)
            elif since <= moment:
                yield run, files

    def _drain(self) -> None:
        with self._working:
            while self._waiting:
                try:
                    self._save(*self._waiting[0])
                finally:
                    self._waiting.popleft()

    def _work(self) -> float:
        self._drain()
        now = time.monotonic()
        if now >= self._next_tick:
            self._next_tick = now + _TICK
            for run, files in self._open_since(now - _TICK):
                with files.lock:
                    if run.is_open():
                        self.journal(run, files)
        return max(self._next_tick - time.monotonic(), 0.01)


def _on_event_loop() -> bool:
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio is not None and asyncio.get_running_loop() is not None
    except RuntimeError:
        return False


writer = Writer()
