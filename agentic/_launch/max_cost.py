"""The budget of `--max-cost`, which all the processes of a program share through a file."""

import os
from collections.abc import Callable

import msgspec

from agentic._tracing.spending import Budget, Limits, Spent
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.locks import new_lock
from agentic_exporters.support.process import process


class SharedBudget(Budget):
    """A budget whose spending is a line for each call in `file`. Without that file, a process counts only its own.

    `on_stop` is told why, when this process is refused a request.
    """

    def __init__(self, cost: float, file: str, on_stop: Callable[[str], None]) -> None:
        super().__init__(Limits(cost=cost, tokens=None, calls=None), outer=None)
        self._file = file
        self._bytes_read = 0
        self._on_stop = on_stop
        process.after_fork(self._after_fork)

    def add(self, spent: Spent) -> None:
        with suppress(OSError):
            descriptor = os.open(self._file, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, msgspec.json.encode(spent) + b"\n")
            finally:
                os.close(descriptor)
            self._read_new_lines()
            return
        super().add(spent)

    def why_used_up(self, is_counted: bool) -> str | None:
        with suppress(OSError):
            self._read_new_lines()
        return super().why_used_up(is_counted)

    def stop(self, message: str) -> None:
        super().stop(message)
        self._on_stop(message)

    def _read_new_lines(self) -> None:
        with open(self._file, "rb") as file:
            file.seek(self._bytes_read)
            for line in file:
                if not line.endswith(b"\n"):  # another process is writing it
                    return
                self._bytes_read += len(line)
                with suppress(msgspec.MsgspecError):  # a full disk has cut it
                    super().add(msgspec.json.decode(line, type=Spent))

    def _after_fork(self) -> None:
        self.lock = new_lock()  # a thread that the child lacks may have held it
        self.stop_message = None  # the child finds that out at its own first request
