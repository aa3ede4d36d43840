"""A background thread."""

import threading
from collections.abc import Callable
from contextlib import suppress

from opentelemetry import context

from agentic_exporters.support.guard import Guard
from agentic_exporters.support.process import process

_working = Guard("do its background work")


class Worker:
    """A daemon thread that runs on demand. `step` returns how long to sleep, or None to end until the next start."""

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._name, self._step = name, step
        self._wakeup = threading.Lock()  # not an Event: this may be used from `__del__` or a signal handler
        self._claim = threading.Lock()  # held for as long as there is a thread
        self._is_wanted = False

    def start(self) -> bool:
        """Make sure that it runs. False if there can be no thread, as while the interpreter shuts down."""
        self._is_wanted = True
        if not self._claim.acquire(blocking=False):
            return True
        process.drain_at_exit()
        try:
            threading.Thread(target=self._loop, name=self._name, daemon=True).start()
        except RuntimeError:
            self._claim.release()
            return False
        return True

    def wake(self) -> None:
        """Cut its sleep short."""
        with suppress(RuntimeError):
            self._wakeup.release()

    def _loop(self) -> None:
        context.attach(context.Context())  # an inherited one would keep the first run alive for good
        pause: float | None = 0.0
        while pause is not None:
            self._wakeup.acquire(timeout=pause)
            self._is_wanted, pause = False, 1.0
            with _working:
                pause = self._step()
        self._claim.release()
        if self._is_wanted:  # since the last step looked for work
            self.start()
