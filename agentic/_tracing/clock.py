"""The time at which calls start and end."""

import time

_STEP = 50_000  # microseconds; well over the 15.6 ms by which Windows' clock ticks


class Clock:
    """Unix time in microseconds, which keeps events in order even if the system's clock is coarse.

    It is the monotonic clock plus an offset. A coarse clock only ever lags, so the largest offset seen is the
    truest. A change of more than `_STEP` means that the system's clock has been set.
    """

    def __init__(self) -> None:
        self._offset = 0

    def read(self) -> tuple[int, int]:
        """The time, and the offset that gave it."""
        wall, ticks = int(time.time() * 1e6), time.perf_counter_ns() // 1000
        offset = self._offset
        if not offset - _STEP < wall - ticks <= offset:
            offset = self._offset = wall - ticks
        return ticks + offset, offset

    def read_on(self, offset: int) -> int:
        """The time, as if the system's clock had not been set since the reading that had this offset."""
        latest = self._offset
        return time.perf_counter_ns() // 1000 + (latest if offset < latest < offset + _STEP else offset)

    def seconds(self) -> float:
        """In place of `time.time()`."""
        return self.read()[0] / 1e6


clock = Clock()
