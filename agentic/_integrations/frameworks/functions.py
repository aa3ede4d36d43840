"""What the integrations read off a tool's function. It is the same at each call, so it is worked out once."""

import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar

from agentic_exporters.support.weak import WeakKeyDictionary

T = TypeVar("T")


def cached_by_function(read: Callable[[Any], T]) -> Callable[[Any], T]:
    """Cache what `read` says of a plain function, for as long as that lives. Any other callable is read each time."""
    known: WeakKeyDictionary[types.FunctionType, T] = WeakKeyDictionary()

    @functools.wraps(read)
    def cached(function: Any) -> T:
        if type(function) is not types.FunctionType:
            return read(function)
        if function not in known:
            known[function] = read(function)
        return known[function]

    return cached
