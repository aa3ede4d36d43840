"""Tells a call on another object from a recorded call whose object has changed.

`bob.pay(5)` may come before `alice.pay(5)` in a recovery, and must then run. But an object with a new timestamp or
id in it looks like another object too, and its call must not. So two objects count as *peers* only if the program
holds both side by side: in one list, tuple, set or dict, or as constants of one function.
"""

import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from agentic._replay.matching import Difference, SavedInputs, is_same_qualified_name, qualified_name
from agentic._tracing import registry
from agentic._values.content import ContentReader
from agentic._values.digests import FUNCTION, hashes, top_name
from agentic._values.libraries import is_library, top_package
from agentic._values.readers import Readers

_MAX_MEMBERS = 1000


def are_peers(saved: SavedInputs, live: SavedInputs, difference: Difference) -> bool:
    """Whether two calls of one name are those of different objects, both of which the program has."""
    if FUNCTION in difference.changed:  # such as `Refund.run` and `Email.run`
        recorded = qualified_name(saved.node)
        if is_same_qualified_name(recorded, qualified_name(live.node)):  # a lambda that may have been edited
            return False
        specs = registry.named(saved.node.name)
        return any(spec.code and is_same_qualified_name(recorded, spec.code[0]) for spec in specs)
    bound = [name for name in difference.changed if top_name(name) not in live.values]
    if not bound or not all(name in live.digests for name in bound):
        return False
    wanted = {each.digests[name] for name in bound for each in (saved, live)}
    application = top_package(qualified_name(live.node))
    return any(wanted <= _hashes_in(group, application) for group in _groups(live, application))


def _groups(live: SavedInputs, application: str) -> Iterator[list[Any]]:
    """The members of each container that the application's running code can see."""
    values: list[Any] = []
    for node in live.node.ancestors():
        values += node.params.values()
    for frame in _running_frames():
        if not is_library(frame.f_globals.get("__name__"), application):
            code = frame.f_code
            yield [constant for constant in code.co_consts if isinstance(constant, str)]
            values += [*frame.f_locals.values(), *code.co_consts, *map(frame.f_globals.get, code.co_names)]
    for value in values:
        if type(value) in (list, tuple, set, frozenset, dict) and 1 < len(value) <= _MAX_MEMBERS:
            yield [*value, *value.values()] if type(value) is dict else list(value)


def _running_frames() -> Iterator[FrameType]:
    """Those of every thread, since a pool's job has its caller on another."""
    for innermost in sys._current_frames().values():  # noqa: SLF001
        yield from (frame for frame, _ in traceback.walk_stack(innermost))


def _hashes_in(group: list[Any], application: str) -> set[str]:
    """Those of the members, and of their attributes."""
    found: set[str] = set()
    reader = ContentReader(Readers({}), application)
    for member in group:
        found.update(hashes({"self": member}, reader).values())
    return found
