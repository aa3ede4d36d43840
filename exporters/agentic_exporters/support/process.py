"""Background threads, flushing, and the end of the process."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from opentelemetry import context

from agentic_exporters.support.guard import Guard

PATIENCE = 2.0
_INTERRUPTED_PATIENCE = 0.3
_working = Guard("do its background work")


class Queue(Protocol):
    """Work that goes on in the background, and can be waited for."""

    complaint: str
    """Why it is failing, or empty."""

    def busy(self) -> bool: ...
    def progress(self) -> float:
        """A number that changes while the work gets on."""

    def hurry(self, exiting: bool) -> None: ...
    def report(self) -> None:
        """Warn of what is left undone."""


_queues: weakref.WeakSet[Queue] = weakref.WeakSet()
_hooked_pid = 0
pid = os.getpid()
_after_fork: list[Callable[[], object]] = []
losses = 0
exited = False
"""The exit hook has run, so whatever ends from now on must be flushed at once."""


def after_fork(action: Callable[[], object]) -> None:
    _after_fork.append(action)


def notice_fork() -> None:
    """Also called at each root and flush: a server written in C may fork without telling Python."""
    global pid
    if pid != (now := os.getpid()):
        pid = now
        for action in _after_fork:
            action()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=notice_fork)


def register(queue: Queue) -> None:
    _queues.add(queue)


def _own_queues() -> list[Queue]:
    notice_fork()
    return list(_queues)


class Worker:
    """A daemon thread that starts on demand. `step` returns how long to sleep, or None to end."""

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._name, self._step = name, step
        self._wakeup = threading.Lock()  # not an Event: this may be used from `__del__` or a signal handler
        self._claim = threading.Lock()
        self._running = False

    def start(self) -> bool:
        """False if there can be no thread, as while the interpreter shuts down."""
        if self._running or not self._claim.acquire(blocking=False):
            return True
        _hook_exit()
        try:
            threading.Thread(target=self._loop, name=self._name, daemon=True).start()
            self._running = True
        except RuntimeError:
            self._claim.release()
        return self._running

    def wake(self) -> None:
        with suppress(RuntimeError):
            self._wakeup.release()

    def _loop(self) -> None:
        context.attach(context.Context())  # an inherited one would keep the first run alive for good
        while True:
            pause: float | None = 1.0
            with _working:
                pause = self._step()
            if pause is None:
                return
            self._wakeup.acquire(timeout=pause)


def flush(timeout: float) -> bool:
    """Wait for all queues. True if they emptied."""
    queues = _own_queues()
    deadline = time.monotonic() + timeout
    for queue in queues:
        queue.hurry(exiting=False)
    while (busy := any(queue.busy() for queue in queues)) and time.monotonic() < deadline:
        time.sleep(0.002)
    return not busy


def take_losses() -> int:
    """How many runs and spans have been lost since this was last asked."""
    global losses
    lost, losses = losses, 0
    return lost


def settle(timeout: float = PATIENCE) -> bool:
    """Wait for the queues, but not for one that is known to be failing."""
    queues = _own_queues()
    deadline = time.monotonic() + timeout
    for queue in queues:
        queue.hurry(exiting=False)
    while waiting := [queue for queue in queues if queue.busy() and not queue.complaint]:
        if time.monotonic() > deadline:
            for queue in waiting:
                queue.report()
            return False
        time.sleep(0.001)
    return not any(queue.busy() for queue in queues)


def finish() -> None:
    """Drain the queues at exit, for as long as they get on."""
    global exited
    exited = True
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    patience = _INTERRUPTED_PATIENCE if interrupted else PATIENCE
    queues = _own_queues()
    with _working, suppress(KeyboardInterrupt):
        for queue in queues:
            queue.hurry(exiting=True)
        seen, since = None, 0.0
        while any(queue.busy() for queue in queues):
            progress = [queue.progress() for queue in queues]
            if progress != seen:
                seen, since = progress, time.monotonic()
            elif time.monotonic() - since > patience:
                break
            time.sleep(0.002)
        for queue in queues:
            queue.report()


def may_be_killed() -> bool:
    """Whether this is a pool's worker, which its parent ends by signal, with no exit hooks."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and bool(multiprocessing.current_process().daemon)


def _hook_exit() -> None:
    global _hooked_pid
    if _hooked_pid == pid:
        return
    _hooked_pid = pid
    atexit.unregister(finish)  # a forked child has its parent's
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        from multiprocessing.util import Finalize

        Finalize(None, finish, exitpriority=0)  # a forked `multiprocessing` child skips `atexit`
    else:
        atexit.register(finish)
