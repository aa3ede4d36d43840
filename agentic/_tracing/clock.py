"""The clock that gives calls their start and end times."""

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
        """Return the time in microseconds, and the offset from the monotonic clock that gave it."""
        wall = int(time.time() * 1e6)
        ticks = time.perf_counter_ns() // 1000
        offset = self._offset
        if not offset - _STEP < wall - ticks <= offset:
            offset = self._offset = wall - ticks
        return ticks + offset, offset

    def read_on(self, offset: int) -> int:
        """Return the time in microseconds, ignoring any setting of the system's clock since `read` gave this offset."""
        latest = self._offset
        return time.perf_counter_ns() // 1000 + (latest if offset < latest < offset + _STEP else offset)

    def seconds(self) -> float:
        """Return Unix time in seconds, like `time.time()`."""
        return self.read()[0] / 1e6


clock = Clock()
