"""The limit on the work that the rules spend on one value. Text that they had no work left for is masked.

Work is counted in steps, never in time, so a text is masked alike on every machine.
"""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

from agentic._secrets.patterns import regex

BASE_STEPS = 50_000
CHARACTERS_PER_STEP = 2.5

# What each piece of work costs, in steps.
LOOK = 1
"""The cost of passing a word, or a match that needs no judging."""
JUDGE = 14
"""The cost of judging a value."""

UNLIMITED = sys.maxsize

_UNSPACED = regex(r"[^\s\x00]{0,256}")
_Place = TypeVar("_Place", bound=Sequence[int])


def steps_to_read(text: str, position: int) -> int:
    """Return the extra steps that a long value at this position costs. Only its start is ever judged."""
    piece = _UNSPACED.match(text, position)
    assert piece is not None
    return len(piece[0]) // 2


class _OutOfWorkError(Exception):
    """Stops a rule that has used up its steps, or has reached the place where an earlier rule stopped."""


class Work:
    """The budget of steps for one value of this length, which all its texts and all the rules share.

    When a rule uses up the steps, the text is checked only as far as that rule came. The later rules get a reserve
    with which to come as far. The reserve is halved each time, so the total is bounded.
    """

    __slots__ = ("_reserve", "_steps", "checked_until")

    def __init__(self, length: int) -> None:
        self._steps = BASE_STEPS + int(length / CHARACTERS_PER_STEP)
        self._reserve = self._steps // 8
        self.checked_until = UNLIMITED
        """The first position in the current text at which a rule had to stop."""

    def spend(self, steps: int, position: int) -> None:
        """Count work that is about to be done. The rule must have checked all the text before `position`."""
        if position >= self.checked_until:
            raise _OutOfWorkError
        self._steps -= steps
        if self._steps < 0:
            self.checked_until = position
            self._steps = self._reserve
            self._reserve //= 2
            raise _OutOfWorkError

    def collect(self, rule: Iterable[_Place], steps_each: int = JUDGE) -> list[_Place]:
        """Return the places that a rule yields until it ends or has to stop. Each place begins with its position."""
        places = []
        try:
            for place in rule:
                places.append(place)
                self._steps -= steps_each
        except _OutOfWorkError:
            pass
        return places
