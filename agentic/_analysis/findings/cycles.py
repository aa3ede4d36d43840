"""Finds the stretches of a sequence in which a short cycle repeats."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

MAX_PERIOD = 6


class Cycle(NamedTuple):
    """The items from `start` up to `stop` repeat every `period` items. The last round may be partial."""

    start: int
    stop: int
    period: int

    @property
    def rounds(self) -> int:
        return (self.stop - self.start) // self.period


def cycles_in(keys: Sequence[Hashable], min_rounds: int) -> Iterator[Cycle]:
    """Yield each longest stretch that repeats, by its shortest period. None equals nothing, not even itself."""
    if len(set(keys)) == len(keys):
        return
    is_taken = [False] * len(keys)
    for period in range(1, min(MAX_PERIOD, len(keys) // min_rounds) + 1):
        start = 0
        for index in range(period, len(keys) + 1):
            if index < len(keys) and keys[index] is not None and keys[index] == keys[index - period]:
                continue
            cycle = Cycle(start, index, period)
            if index - start >= period * min_rounds and not all(is_taken[start:index]):
                is_taken[start:index] = [True] * (index - start)
                yield cycle
            start = index - period + 1
