"""The limit on the work that the rules spend on one text. What they had no work left for is masked.

Work is counted in steps, never in time, so a text is masked alike on every machine.
"""

import re

BASE_STEPS = 50_000
CHARACTERS_PER_STEP = 3

# What each piece of work costs, in steps.
LOOK = 1
"""To pass a word, or a match that needs no judging."""
JUDGE = 14
"""To judge a value."""


_UNSPACED = re.compile(r"[^\s\x00]{0,256}")


def steps_to_read(text: str, position: int) -> int:
    """What judging the value at this position costs for its length. Only its start is ever judged."""
    piece = _UNSPACED.match(text, position)
    assert piece is not None
    return len(piece[0]) // 2


class OutOfWorkError(Exception):
    """The limit was reached. The rule that was running has not read the text from `position` on."""

    def __init__(self, position: int) -> None:
        self.position = position


class Work:
    """The steps that are left for a text of this length."""

    __slots__ = ("_left",)

    def __init__(self, length: int) -> None:
        self._left = BASE_STEPS + length // CHARACTERS_PER_STEP

    @property
    def is_spent(self) -> bool:
        return self._left < 0

    def spend(self, steps: int, position: int) -> None:
        """Count work that is about to be done at this position."""
        self._left -= steps
        if self._left < 0:
            raise OutOfWorkError(position)
