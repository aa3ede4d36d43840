"""Exceptions as text. Nothing here trusts an exception to behave."""

import linecache
import traceback
from collections.abc import Callable

from agentic._snapshot.readers import type_name

_MAX_FRAMES = 40
_MAX_CHAIN = 12


def message(error: BaseException) -> str:
    try:
        return str.__str__(str(error)) or type_name(type(error))
    except Exception:
        return type_name(type(error))


def qualified_type(error: BaseException) -> str:
    kind = type(error)
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def stack(error: BaseException, clean: Callable[[str], str]) -> str:
    """As Python prints it, with causes first, and without the tracer's own frames."""
    blocks: list[str] = []
    seen: set[int] = set()
    pending = [(error, "")]
    while pending and len(seen) < _MAX_CHAIN:
        error, link = pending.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        blocks.append(f"{clean(_frames(error))}{qualified_type(error)}: {clean(message(error))}\n{link}")
        if any(type_name(base) == "BaseExceptionGroup" for base in type(error).__mro__):
            members = getattr(error, "exceptions", ())[:_MAX_CHAIN]
            pending += ((member, "\nThe above exception is part of the following group:\n\n") for member in members)
        if error.__cause__ is not None:
            pending.append((error.__cause__, "\nThe above exception was the direct cause of the following:\n\n"))
        elif error.__context__ is not None and not error.__suppress_context__:
            pending.append((error.__context__, "\nDuring handling of the above, another exception occurred:\n\n"))
    return "".join(reversed(blocks))


def _frames(error: BaseException) -> str:
    frames = [
        (frame.f_code, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("_TRACER_FRAME")
    ]
    lines = ["Traceback (most recent call last):\n"] if frames else []
    if len(frames) > _MAX_FRAMES:
        lines.append(f"  ({len(frames) - _MAX_FRAMES} earlier frames)\n")
    for code, number in frames[-_MAX_FRAMES:]:
        lines.append(f'  File "{code.co_filename}", line {number}, in {code.co_name}\n')
        if source := linecache.getline(code.co_filename, number or 0).strip():
            lines.append(f"    {source}\n")
    return "".join(lines)
