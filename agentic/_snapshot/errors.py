"""Exceptions as text. Nothing here trusts an exception to behave."""

import linecache
import traceback
from collections.abc import Callable

from agentic._snapshot.readers import type_name
from agentic_exporters.support.interruptions import raise_if_interruption

_MAX_FRAMES = 40
_MAX_CHAIN = 12
_MAX_MEMBERS, _MAX_CAUSES, _MAX_CAUSE = 1000, 5, 500


def message(error: BaseException) -> str:
    try:
        return str.__str__(str(error)) or type_name(type(error))
    except Exception:
        raise_if_interruption()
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
        blocks.append(
            f"{clean(_frames(error))}{qualified_type(error)}: {clean(message(error))}\n{clean(_notes(error))}{link}"
        )
        members = members_of(error)[:_MAX_CHAIN]
        pending += ((member, "\nThe above exception is part of the following group:\n\n") for member in members)
        if error.__cause__ is not None:
            pending.append((error.__cause__, "\nThe above exception was the direct cause of the following:\n\n"))
        elif error.__context__ is not None and not error.__suppress_context__:
            pending.append((error.__context__, "\nDuring handling of the above, another exception occurred:\n\n"))
    return "".join(reversed(blocks))


def causes(error: BaseException, clean: Callable[[str, int], str]) -> str:
    """What failed inside an exception group, whose own message only counts them. Empty for any other exception."""
    found: list[BaseException] = []
    pending = members_of(error)[::-1]
    for _ in range(_MAX_MEMBERS):
        if pending:
            inner = members_of(member := pending.pop())
            pending += inner[::-1]
            found += [] if inner else [member]
    shown = [f"{type_name(type(member))}: {clean(message(member), _MAX_CAUSE)}" for member in found[:_MAX_CAUSES]]
    more = len(found) + len(pending) - len(shown)
    return "; ".join(shown + [f"and {more} more"] * bool(more))


def members_of(error: BaseException) -> list[BaseException]:
    """The exceptions of a group. It is known by its class's name, to cover the backport for Python 3.10 too."""
    is_group = any(type_name(base) == "BaseExceptionGroup" for base in type(error).__mro__)
    return list(getattr(error, "exceptions", ())) if is_group else []


def _notes(error: BaseException) -> str:
    """What Python prints beside the message: the line that didn't compile, and the notes that were added."""
    lines = [f"    {error.text.strip()}"] if isinstance(error, SyntaxError) and isinstance(error.text, str) else []
    notes = vars(error).get("__notes__")
    lines += [note for note in notes[:_MAX_CHAIN] if type(note) is str] if isinstance(notes, list | tuple) else []
    return "".join(f"{line}\n" for line in lines)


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
