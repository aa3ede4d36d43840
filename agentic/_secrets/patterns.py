"""Regular expressions that compile at first use. Compiling all the rules would slow the start of every program."""

import re
from typing import AnyStr, cast


class _LazyPattern:
    """Stands in for a `re.Pattern`. It keeps each method that is asked for, so only the first use pays."""

    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, member)
        return member


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Return what `re.compile` would, as far as its methods and attributes go."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(pattern, flags))
