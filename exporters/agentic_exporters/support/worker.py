"""A background thread."""

import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from opentelemetry import context

from agentic_exporters.support.guard import Guard
from agentic_exporters.support.process import process

_working = Guard("do its background work")
_greenlets: weakref.WeakSet[Any] = weakref.WeakSet()


def _spawn(name: str, loop: Callable[[], None]) -> None:
    monkey = sys.modules.get("gevent.monkey")
    token = context.attach(context.Context())  # so that no hook on threads or greenlets takes it for a call's work
    try:
        if monkey is not None and monkey.is_module_patched("threading"):
            _greenlets.add(sys.modules["gevent"].spawn(loop))
        else:
            threading.Thread(target=loop, name=name, daemon=True).start()
    finally:
        context.detach(token)


def _stop_greenlets() -> None:
    """Unlike a thread, a greenlet lives on in a forked child, and would do its parent's work a second time."""
    for greenlet in list(_greenlets):
        greenlet.kill(block=False)


process.after_fork(_stop_greenlets)


class Worker:
    """A daemon thread that runs on demand. `step` returns how long to sleep, or None to end until the next start.

    Once gevent has patched `threading`, it is a greenlet.
    """

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._name, self._step = name, step
        self._wakeup = threading.Lock()  # not an Event: this may be used from `__del__` or a signal handler
        # Empty for as long as there is a thread. Not a lock: gevent's lets other greenlets run when it is refused.
        self._vacancy = [True]
        self._is_wanted = False

    def start(self) -> bool:
        """Make sure that it runs. False if there can be no thread, as while the interpreter shuts down."""
        if sys.is_finalizing():  # a running thread has been stopped, and the start of a new one would never return
            return False
        self._is_wanted = True
        if not self._vacancy:
            return True
        try:
            self._vacancy.pop()
        except IndexError:  # another thread was quicker
            return True
        process.drain_at_exit()
        try:
            _spawn(self._name, self._loop)
        except RuntimeError:
            self._vacancy.append(True)
            return False
        return True

    def wake(self) -> None:
        """Cut its sleep short."""
        with suppress(RuntimeError):
            self._wakeup.release()

    def _loop(self) -> None:
        # A greenlet that slept on a lock from before gevent's patch would put the whole process to sleep.
        self._wakeup = threading.Lock()
        pause: float | None = 0.0
        while pause is not None:
            self._wakeup.acquire(timeout=pause)
            self._is_wanted, pause = False, 1.0
            with _working:
                pause = self._step()
        self._vacancy.append(True)
        if self._is_wanted:  # since the last step looked for work
            self.start()
