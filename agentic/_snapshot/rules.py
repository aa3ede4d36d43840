"""What counts as a secret, under one configuration."""

import re
from collections.abc import Iterable

from agentic._snapshot import assignments, commands, shapes
from agentic._snapshot.names import MARK, SecretNames
from agentic._snapshot.shapes import Region

_MAX_REMEMBERED = 20_000
_POSITIONAL = ("^", "$", r"\A", r"\Z", r"\z", "(?<", "(?=", "(?!")


class Rules:
    """The built-in rules and the user's. Every run under one configuration shares them."""

    def __init__(
        self,
        builtin: bool = True,
        names: Iterable[str] = (),
        patterns: Iterable[str | re.Pattern[str]] = (),
        allowed: Iterable[str] = (),
    ) -> None:
        self.builtin = builtin
        self.names = SecretNames(names, allowed, builtin)
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self.anchored = any(char in p.pattern for p in self._patterns for char in _POSITIONAL)
        """A pattern depends on what surrounds its match, so strings can't be joined for it."""
        self._harmless: dict[int, tuple[SecretNames, set[int]]] = {}
        self._docstrings: dict[str, str] = {}

    def harmless(self, names: SecretNames) -> set[int]:
        """Hashes of texts with no secret shape or assignment in them.

        An agent passes its whole conversation again at each turn, and only the end of it is new.
        """
        known = self._harmless.get(id(names))
        if known is None or len(known[1]) > _MAX_REMEMBERED:
            if len(self._harmless) > 64:
                self._harmless.clear()
            known = self._harmless[id(names)] = (names, set())
        return known[1]

    def by_shape(self, text: str) -> list[Region]:
        """The secrets that their own look gives away."""
        regions = shapes.find(text) if self.builtin else []
        for pattern in self._patterns:
            regions += (match.span() for match in pattern.finditer(text) if match[0])
        return regions

    def by_name(self, text: str, names: SecretNames) -> list[assignments.Found]:
        """The secrets that a name in the text gives away."""
        return assignments.find(text, names) + commands.find(text, names)

    def docstring(self, text: str) -> str:
        """Only whole keys are masked in a docstring: it is an instruction, and may well speak of passwords."""
        masked = self._docstrings.get(text)
        if masked is None:
            if len(self._docstrings) > 10_000:
                self._docstrings.clear()
            masked = self._docstrings[text] = mask(encodable(text), self.by_shape(encodable(text)))
        return masked


def mask(text: str, regions: list[Region], keep_lines: bool = False) -> str:
    """The text with a mark in place of each region. With `keep_lines`, a region leaves its line breaks behind."""
    if not regions:
        return text
    parts: list[str] = []
    done = 0
    for start, end in sorted(regions):
        if start >= done:
            parts += (text[done:start], MARK)
        if keep_lines:
            parts.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join(parts) + text[done:]


def encodable(text: str) -> str:
    """Half a surrogate pair is no UTF-8, and would lose a whole batch of spans."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
