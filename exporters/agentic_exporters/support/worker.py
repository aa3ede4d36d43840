"""A background thread."""

import threading
from collections.abc import Callable
from contextlib import suppress

from opentelemetry import context

from agentic_exporters.support.guard import Guard
from agentic_exporters.support.process import process

_working = Guard("do its background work")


class Worker:
    """A daemon thread that starts on demand. `step` returns how long to sleep, or None to end."""

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._name, self._step = name, step
        self._wakeup = threading.Lock()  # not an Event: this may be used from `__del__` or a signal handler
        self._claim = threading.Lock()
        self._running = False

    def start(self) -> bool:
        """Make sure that it runs. False if there can be no thread, as while the interpreter shuts down."""
        if self._running or not self._claim.acquire(blocking=False):
            return True
        process.drain_at_exit()
        try:
            threading.Thread(target=self._loop, name=self._name, daemon=True).start()
            self._running = True
        except RuntimeError:
            self._claim.release()
        return self._running

    def wake(self) -> None:
        """Cut its sleep short."""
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
