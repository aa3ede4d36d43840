"""Finds what the application's running code can see, which shows that it has two like objects side by side."""

import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from agentic._tree.node import Node
from agentic._values.carried import members_of
from agentic._values.libraries import is_library

_MAX_MEMBERS = 1000  # of a container that is searched
_CONTAINERS = frozenset(map(id, (list, tuple, set, frozenset, dict)))


def groups(call: Node, application: str) -> Iterator[list[object]]:
    """Yield the members of each container that the application's running code can see, and each function's texts."""
    for frame in _running_frames(application):
        yield [constant for constant in frame.f_code.co_consts if isinstance(constant, str)]
    yield from filter(None, map(_items_of, _variables(call, application)))


def instances(kind: type, call: Node, application: str) -> Iterator[list[object]]:
    """Yield the objects of a class in each container that the running code can see, or in its members' attributes."""
    for variable in _variables(call, application):
        for container in (variable, *(member for _, member in members_of(variable))):
            found = []
            for item in _items_of(container):
                attributes = [] if type(item) is kind else [member for _, member in members_of(item)]
                found += [each for each in (item, *attributes) if type(each) is kind]
            if len(found) > 1:
                yield found


def _variables(call: Node, application: str) -> list[Any]:
    """Return the arguments of a call's callers, and the locals, constants and globals that running functions use."""
    values: list[Any] = []
    for node in call.ancestors():
        values += node.params.values()
    for frame in _running_frames(application):
        code = frame.f_code
        values += [*frame.f_locals.values(), *code.co_consts, *map(frame.f_globals.get, code.co_names)]
    return values


def _items_of(value: Any) -> list[object]:
    """Return the members of a container that has several, with a dict's keys."""
    if id(type(value)) not in _CONTAINERS or not 1 < len(value) <= _MAX_MEMBERS:
        return []
    return [*value, *value.values()] if type(value) is dict else list(value)


def _running_frames(application: str) -> Iterator[FrameType]:
    """Yield the application's frames on every thread, since a pool's job has its caller on another thread."""
    for innermost in sys._current_frames().values():  # noqa: SLF001
        for frame, _ in traceback.walk_stack(innermost):
            if not is_library(frame.f_globals.get("__name__"), application):
                yield frame
