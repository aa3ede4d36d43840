"""Tells the background queues of forks, flushes and the end of the process."""

import atexit
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Protocol

from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.weak import WeakSet

PATIENCE = 2.0
"""The seconds that exit waits for a queue that makes no progress."""
_INTERRUPTED_PATIENCE = 0.3
_finishing = Guard("finish its work at exit")


class Queue(Protocol):
    """Work that goes on in the background, and can be waited for."""

    @property
    def last_error(self) -> str:
        """Why the work is failing, or an empty text."""

    def is_busy(self) -> bool:
        """Whether there is work that a flush should wait for."""

    def progress(self) -> float:
        """Return a number that changes whenever some of the work is done."""

    def start_draining(self, exiting: bool) -> None:
        """Start on all waiting work now. `exiting` means that the process is about to end."""

    def warn_of_leftovers(self) -> None:
        """Log a warning if work is unfinished or was lost."""

    def put_aside(self) -> None:
        """Move unfinished work to where the end of the process won't lose it, if there is such a place."""


class Process:
    """This process's background queues, and what becomes of them at a fork, a flush and exit."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self._queues: WeakSet[Queue] = WeakSet()
        self._after_fork: list[Callable[[], object]] = []
        self._before_exit: list[Callable[[], object]] = []
        self._hooked_pid = 0
        self._losses = 0
        self.has_exited = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.notice_fork)

    def register(self, queue: Queue) -> None:
        self._queues.add(queue)

    def after_fork(self, action: Callable[[], object]) -> None:
        self._after_fork.append(action)

    def before_exit(self, action: Callable[[], object]) -> None:
        """Have the exit hook do this before it drains the queues."""
        self._before_exit.append(action)

    def notice_fork(self) -> None:
        """Run the fork actions if this is a new process."""
        # Also called at each root and flush: a server written in C may fork without telling Python.
        pid = os.getpid()
        if self.pid != pid:
            self.pid = pid
            for action in self._after_fork:
                action()

    def count_losses(self, count: int) -> None:
        self._losses += count

    def take_losses(self) -> int:
        """Return how many runs and spans have been lost since the last call."""
        lost, self._losses = self._losses, 0
        return lost

    def flush(self, timeout: float, only: Iterable[Queue] = ()) -> bool:
        """Wait for all queues, or only for these. Return whether they emptied."""
        deadline = time.monotonic() + timeout
        queues = self._start_draining(only)
        while any(queue.is_busy() for queue in queues):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)
        return True

    def flush_healthy(self, timeout: float = PATIENCE) -> bool:
        """Wait for the queues, but not for one that is known to be failing."""
        deadline = time.monotonic() + timeout
        queues = self._start_draining()
        while True:
            waiting = [queue for queue in queues if queue.is_busy() and not queue.last_error]
            if not waiting:
                break
            if time.monotonic() > deadline:
                for queue in waiting:
                    queue.warn_of_leftovers()
                return False
            time.sleep(0.001)
        return not any(queue.is_busy() for queue in queues)

    def has_no_exit_hook(self) -> bool:
        """Whether work must be flushed at once: the hook has run, or this is a pool's worker, ended by signal."""
        multiprocessing = sys.modules.get("multiprocessing")
        return (
            self.has_exited
            or sys.is_finalizing()
            or (multiprocessing is not None and bool(multiprocessing.current_process().daemon))
        )

    def drain_at_exit(self) -> None:
        """Install the exit hook, once in each process."""
        if self._hooked_pid == self.pid:
            return
        self._hooked_pid = self.pid
        atexit.unregister(self._exit)  # a forked child has its parent's
        multiprocessing = sys.modules.get("multiprocessing")
        if multiprocessing is not None and multiprocessing.parent_process() is not None:
            from multiprocessing.util import Finalize

            Finalize(None, self._exit, exitpriority=0)  # a forked `multiprocessing` child skips `atexit`
        else:
            atexit.register(self._exit)

    def _start_draining(self, only: Iterable[Queue] = (), exiting: bool = False) -> list[Queue]:
        self.notice_fork()
        queues = list(only or self._queues)
        for queue in queues:
            queue.start_draining(exiting)
        return queues

    def _exit(self) -> None:
        for action in self._before_exit:
            with _finishing, suppress(KeyboardInterrupt):
                action()
        self.has_exited = True
        interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        self.drain(patience=_INTERRUPTED_PATIENCE if interrupted else PATIENCE)

    def drain(self, only: Iterable[Queue] = (), patience: float = PATIENCE) -> None:
        """Wait for all queues, or only for these, for as long as they make progress. Then put the rest aside."""
        with _finishing, suppress(KeyboardInterrupt):
            queues = self._start_draining(only, exiting=True)
            last_progress = None
            changed_at = 0.0
            while any(queue.is_busy() for queue in queues):
                progress = [queue.progress() for queue in queues]
                if progress != last_progress:
                    last_progress = progress
                    changed_at = time.monotonic()
                elif time.monotonic() - changed_at > patience:
                    break
                time.sleep(0.002)
            for queue in queues:
                queue.warn_of_leftovers()
        self.put_aside(only)

    def put_aside(self, only: Iterable[Queue] = ()) -> None:
        for queue in list(only or self._queues):
            with _finishing:
                queue.put_aside()


process = Process()
