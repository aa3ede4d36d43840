"""Patterns over node paths, in which `*` stands for any text, slashes too."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence


class Patterns:
    def __init__(self, argument: str, patterns: Sequence[str]) -> None:
        if not isinstance(patterns, list | tuple | set | frozenset) or not all(
            isinstance(pattern, str) for pattern in patterns
        ):
            raise TypeError(f"{argument} must be a list of strings, not {patterns!r}")
        only_stars = (re.sub(r"[\[?]", r"[\g<0>]", pattern) for pattern in patterns)
        self._match = re.compile("|".join(map(fnmatch.translate, only_stars)) or "(?!)").match
        self._starts = [pattern.partition("*")[:2] for pattern in patterns]

    def match(self, path: str) -> bool:
        return self._match(path) is not None

    def reach_below(self, path: str) -> bool:
        """Whether anything below this path could match."""
        path += "/"
        return any(start.startswith(path) or (star and path.startswith(start)) for start, star in self._starts)
