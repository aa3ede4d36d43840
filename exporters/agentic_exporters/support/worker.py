"""A background thread that starts on demand, and is safe under forks, signals and gevent."""

import sys
import threading
from collections.abc import Callable
from typing import Any

from opentelemetry import context

from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import raise_if_interruption, suppress
from agentic_exporters.support.process import process
from agentic_exporters.support.weak import WeakSet

_working = Guard("do its background work")
_greenlets: WeakSet[Any] = WeakSet()


def _is_greenlet() -> bool:
    """Whether the running code is a worker's greenlet."""
    return bool(_greenlets) and sys.modules["gevent"].getcurrent() in _greenlets


def _spawn(name: str, loop: Callable[[], None]) -> None:
    """Run `loop` on a new daemon thread, or on a greenlet once gevent has patched `threading`."""
    monkey = sys.modules.get("gevent.monkey")
    outer = context.get_current()
    try:
        context.attach(context.Context())  # so that no hook on threads or greenlets takes it for a call's work
        if monkey is not None and monkey.is_module_patched("threading"):
            _greenlets.add(sys.modules["gevent"].spawn(loop))
        else:
            threading.Thread(target=loop, name=name, daemon=True).start()
    finally:
        context.attach(outer)


def _stop_greenlets() -> None:
    """Stop the workers in a forked child. Unlike a thread, a greenlet lives on there, and would repeat its work."""
    for greenlet in list(_greenlets):
        greenlet.kill(block=False)


process.after_fork(_stop_greenlets)


class Worker:
    """A daemon thread that runs on demand. `step` returns how long to sleep, or None to end until the next start.

    Once gevent has patched `threading`, it is a greenlet.
    """

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._name = name
        self._step = step
        self._wakeup = threading.Lock()  # not an Event: this may be used from `__del__` or a signal handler
        # Empty for as long as there is a thread. Not a lock: gevent's lets other greenlets run when it is refused.
        self._vacancy = [True]
        self._running: dict[str, object] = {}
        self._is_wanted = False

    def start(self) -> bool:
        """Make sure that the thread runs. Return False if there can be none, as while the interpreter shuts down."""
        if sys.is_finalizing():  # a running thread has been stopped, and the start of a new one would never return
            return False
        self._is_wanted = True
        if not self._vacancy:
            return True
        try:
            self._vacancy.pop()
        except IndexError:  # another thread was quicker
            return True
        try:
            process.drain_at_exit()
            _spawn(self._name, self._loop)
        except BaseException as error:
            self._vacancy.append(True)  # after an interruption there may be a thread all the same: see `_loop`
            raise_if_interruption(error)
            if not isinstance(error, RuntimeError):
                raise
            return False
        return True

    def wake(self) -> None:
        """Cut the thread's sleep short."""
        with suppress(RuntimeError):
            self._wakeup.release()

    def _sleep(self, seconds: float) -> None:
        if not _is_greenlet():
            self._wakeup.acquire(timeout=seconds)
            return
        # Like a daemon thread, a timer with `ref=False` keeps nobody waiting: `gevent.wait()` doesn't count it.
        with sys.modules["gevent"].get_hub().loop.timer(seconds, ref=False) as timer:
            timer.start(self.wake)
            self._wakeup.acquire()

    def _loop(self) -> None:
        token = object()
        if self._running.setdefault("loop", token) is not token:  # an interrupted start has left a loop running
            return
        # A greenlet that slept on a lock from before gevent's patch would put the whole process to sleep.
        self._wakeup = threading.Lock()
        pause: float | None = 0.0
        while pause is not None:
            try:
                self._sleep(pause)
                self._is_wanted = False
                pause = 1.0
                with _working:
                    pause = self._step()
            except Exception as interruption:  # the guard lets nothing else pass
                # A signal handler runs on whichever greenlet is running. gevent gives such errors to the main one.
                if _is_greenlet():
                    sys.modules["gevent"].get_hub().handle_system_error(type(interruption), interruption)
        self._running.clear()
        self._vacancy[:] = [True]
        if self._is_wanted:  # since the last step looked for work
            self.start()
