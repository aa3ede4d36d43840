"""`Query`: the arguments of `summarize()`, which say which nodes a summary shows."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from agentic._checks import one_of

Render = Literal["summary", "detail", "result", "silent"]
RENDERS = get_args(Render)


class Patterns:
    """Patterns over node paths, in which `*` stands for any text, slashes too."""

    def __init__(self, argument: str, patterns: Sequence[str]) -> None:
        if not isinstance(patterns, list | tuple | set | frozenset) or not all(
            isinstance(pattern, str) for pattern in patterns
        ):
            raise TypeError(f"{argument} must be a list of strings, not {patterns!r}")
        only_stars = (re.sub(r"[\[?]", r"[\g<0>]", pattern) for pattern in patterns)
        self._match = re.compile("|".join(map(fnmatch.translate, only_stars)) or "(?!)").match
        self._starts = [pattern.partition("*")[:2] for pattern in patterns]

    def match(self, path: str) -> bool:
        """Whether any of the patterns matches the path."""
        return self._match(path) is not None

    def reach_below(self, path: str) -> bool:
        """Whether anything below this path could match."""
        path += "/"
        return any(start.startswith(path) or (star and path.startswith(start)) for start, star in self._starts)


@dataclass
class Query:
    """The arguments of `Context.summarize()`, checked. The three lists become `Patterns`."""

    depth: int = -1
    siblings: int = -1
    level: str | None = None
    include: Any = None  # these three are lists of texts at first, and `Patterns` once checked
    exclude: Any = None
    branch: Any = None
    max_tokens: int | None = None
    children: int = 0
    results: int = -1
    stride: int = 1

    def __post_init__(self) -> None:
        for name in ("depth", "siblings", "children", "results"):
            count = getattr(self, name)
            if type(count) is not int or count < -1:
                raise ValueError(f"{name} must be -1 (all), 0 (none) or a count, not {count!r}")
        if self.max_tokens is not None and (type(self.max_tokens) is not int or self.max_tokens < 0):
            raise ValueError(f"max_tokens must be None or a count, not {self.max_tokens!r}")
        if type(self.stride) is not int or self.stride < 1:
            raise ValueError(f"stride must be a count of 1 or more, not {self.stride!r}")
        if self.level is not None:
            one_of(RENDERS)("level", self.level)
        given = [name for name in ("include", "exclude", "branch") if getattr(self, name) is not None]
        for name in given:
            setattr(self, name, Patterns(name, getattr(self, name)))
        self.filtered = bool(given)


def check_summarize(name: str, option: Any) -> Any:
    """Check the decorator's `summarize` option, and return it."""
    keys = [field.name for field in fields(Query)]
    if not isinstance(option, dict | None):
        raise TypeError(f"{name} must be a dict with any of the keys {', '.join(keys)}")
    Query(**{one_of(keys)(f"a key of {name}", key): value for key, value in (option or {}).items()})
    return option
