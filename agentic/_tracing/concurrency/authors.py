"""Finds the modules behind a thread or a task, which tell the application's work from a library's housekeeping.

It goes by exact types, so that no code of the application's runs.
"""

import functools
import sys
import types
from collections.abc import Iterable
from typing import Any

_APPLICATION = "__main__"
_GO_BETWEENS = ("agentic._tracing.concurrency.", "asyncio.tasks", "asyncio.taskgroups")


def starting_module() -> str:
    """Return the module whose code is starting a thread or a task right now."""
    frame: types.FrameType | None = sys._getframe()  # noqa: SLF001
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(_GO_BETWEENS):
            return module
        frame = frame.f_back
    return "threading"


def modules_of(code: object, arguments: Iterable[object] = ()) -> list[str]:
    """The modules of a callable or a coroutine, and of the functions and coroutines among its arguments."""
    given = list(arguments)
    while type(code) is functools.partial:
        given += [*code.args, *code.keywords.values()]
        code = code.func
    if type(code) is types.CoroutineType and code.cr_frame is not None:
        given += code.cr_frame.f_locals.values()
    own = _module_of(code) or type(code).__module__
    return [own, *filter(None, map(_module_of, given))]


def _module_of(value: Any) -> str | None:
    """Return the module of a function or a coroutine, or None for any other value."""
    kind = type(value)
    if kind is functools.partial:
        return _module_of(value.func)
    if kind is types.MethodType:
        return _module_of(value.__func__)
    if kind is types.FunctionType:
        return str(value.__module__)
    module = str(kind.__module__)
    if kind is types.CoroutineType and value.cr_frame is not None:
        module = str(value.cr_frame.f_globals.get("__name__"))
    elif not module.startswith("agentic._wrapping."):
        return None
    is_decorated = module.startswith("agentic._wrapping.")
    return _APPLICATION if is_decorated else module
