"""A cache for functions of a class. `functools.cache` would run the `__hash__` and `__eq__` of its metaclass."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_MAX_CLASSES = 2000


def cached_by_class(function: Callable[Concatenate[type, P], T]) -> Callable[Concatenate[type, P], T]:
    """Cache a function whose first argument is a class, and whose others are positional and hashable."""
    known: dict[object, tuple[type, T]] = {}  # each entry holds its class, so that no other class gets its id

    @functools.wraps(function)
    def cached(kind: type, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (id(kind), args)
        entry = known.get(key)
        if entry is None:
            if len(known) >= _MAX_CLASSES:
                known.clear()
            entry = (kind, function(kind, *args, **kwargs))
            known[key] = entry
        return entry[1]

    return cached
