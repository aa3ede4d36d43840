"""Puts hooks on classes, once the application has imported them."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from agentic._tracing.background import following

_TRACER_FRAME = True
waiting: dict[tuple[str, str], Callable[[Any], None]] = {}
"""By the names of a module and of a class in it: the function that has yet to hook that class."""


def install() -> None:
    """Hook the classes that have been imported by now."""
    for names in waiting.copy():
        module = sys.modules.get(names[0])
        if module is None:
            continue
        with following:
            target = vars(module).get(names[1])  # None while the module is being imported
            hook = waiting.get(names)
            if target is not None and hook is not None:
                # Listed until it is done, so that no thread goes on unhooked. Running it twice does no harm.
                try:
                    hook(target)
                finally:
                    waiting.pop(names, None)


def wrap(owner: type, name: str, hook: Callable[..., Any]) -> None:
    """Send the calls of a method to `hook`, with the bound method and its instance before the arguments."""
    original = inspect.getattr_static(owner, name)
    if getattr(original, "_agentic_hook", None) is hook:
        return

    needs_binding = hasattr(original, "__get__")

    @functools.wraps(original)
    def method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        bound = original.__get__(self, type(self)) if needs_binding else original
        return hook(bound, self, *args, **kwargs)

    vars(method)["_agentic_hook"] = hook
    setattr(owner, name, method)
