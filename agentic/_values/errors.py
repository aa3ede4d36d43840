"""Formats exceptions as text, even those whose `__str__` fails or whose causes form a cycle."""

import linecache
import traceback
from collections.abc import Callable

from agentic._values.readers import type_name
from agentic_exporters.support.interruptions import raise_if_interruption

_MAX_FRAMES = 40
_MAX_CHAIN = 12
_MAX_GROUP_MEMBERS = 1000
_MAX_CAUSES = 5
_MAX_CAUSE_CHARS = 500


def message(error: BaseException) -> str:
    """Return an exception's message, or its class's name if the message is empty or can't be read."""
    try:
        return str.__str__(str(error)) or type_name(type(error))
    except Exception:
        raise_if_interruption()
        return type_name(type(error))


def qualified_type(error: BaseException) -> str:
    """Return the name of an exception's class, as a run records it."""
    return recorded_name(type(error))


def recorded_name(kind: type[BaseException]) -> str:
    """Return the name of a class, with its module unless that is `builtins` or a private one of this package."""
    module = str(kind.__module__)
    is_bare = module == "builtins" or module.startswith("agentic._")
    return kind.__qualname__ if is_bare else f"{module}.{kind.__qualname__}"


def stack(error: BaseException, clean: Callable[[str], str]) -> str:
    """Return the traceback as Python prints it, without the tracer's own frames. `clean` masks each piece."""
    blocks: list[str] = []
    seen: set[int] = set()
    pending = [(error, "")]
    while pending and len(seen) < _MAX_CHAIN:
        error, link = pending.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        frames = clean(_frames(error))
        headline = f"{qualified_type(error)}: {clean(message(error))}"
        notes = clean(_notes(error))
        blocks.append(f"{frames}{headline}\n{notes}{link}")
        members = members_of(error)[:_MAX_CHAIN]
        pending += ((member, "\nThe above exception is part of the following group:\n\n") for member in members)
        if error.__cause__ is not None:
            pending.append((error.__cause__, "\nThe above exception was the direct cause of the following:\n\n"))
        elif error.__context__ is not None and not error.__suppress_context__:
            pending.append((error.__context__, "\nDuring handling of the above, another exception occurred:\n\n"))
    return "".join(reversed(blocks))


def causes(error: BaseException, clean: Callable[[str, int], str]) -> str:
    """Return a line that lists the errors in an exception group, or "" for any other exception.

    A group's own message only counts its errors. `clean` masks a message and cuts it to a length.
    """
    found: list[BaseException] = []
    pending = members_of(error)[::-1]
    for _ in range(_MAX_GROUP_MEMBERS):
        if not pending:
            break
        member = pending.pop()
        nested = members_of(member)
        if nested:
            pending += reversed(nested)
        else:
            found.append(member)
    shown = [f"{type_name(type(member))}: {clean(message(member), _MAX_CAUSE_CHARS)}" for member in found[:_MAX_CAUSES]]
    more = len(found) + len(pending) - len(shown)
    if more:
        shown.append(f"and {more} more")
    return "; ".join(shown)


def members_of(error: BaseException) -> list[BaseException]:
    """Return the exceptions in a group. A group is known by its class's name, to cover Python 3.10's backport too."""
    is_group = any(type_name(base) == "BaseExceptionGroup" for base in type(error).__mro__)
    return list(getattr(error, "exceptions", ())) if is_group else []


def _notes(error: BaseException) -> str:
    """Return the lines that Python prints beside a message: the source that didn't compile, and added notes."""
    lines = []
    if isinstance(error, SyntaxError) and isinstance(error.text, str):
        lines.append(f"    {error.text.strip()}")
    notes = vars(error).get("__notes__")
    if isinstance(notes, list | tuple):
        lines += [note for note in notes[:_MAX_CHAIN] if type(note) is str]
    return "".join(f"{line}\n" for line in lines)


def _frames(error: BaseException) -> str:
    """Return the "Traceback" block of one exception, or "" if it has only the tracer's frames."""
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
        source = linecache.getline(code.co_filename, number or 0).strip()
        if source:
            lines.append(f"    {source}\n")
    return "".join(lines)
