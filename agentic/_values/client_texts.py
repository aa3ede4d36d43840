"""`ClientTexts`: the texts that a client holds at one moment, such as its key, its address and its headers.

A recovery uses them to notice that a program has switched a client's account between two calls.
What changes as a client is used is left out: its connections, its counters and its states.
"""

import enum
import gc
import types
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from agentic._secrets.names import table
from agentic._values.class_cache import cached_by_class
from agentic._values.content import stored_attributes
from agentic._values.fingerprints import MAX_MEMBERS, MAX_OBJECTS, is_looked_into
from agentic._values.libraries import top_package

_CONNECTION_PACKAGES = table("httpcore httpcore2 urllib3 socket")

_Place = tuple[object, ...]
"""The attribute names, keys and indexes that lead from the list of clients to a value."""


@dataclass(frozen=True)
class ClientTexts:
    """The hashes of the texts in some clients, each under its place. None of a client's own code runs."""

    hashes: tuple[tuple[_Place, int], ...]

    @classmethod
    def of(cls, clients: Sequence[object]) -> "ClientTexts":
        """Return the texts that these clients hold now."""
        return cls(tuple((place, hash(text)) for place, text in _texts_in(clients)))

    def are_still_in(self, clients: Sequence[object]) -> bool:
        """Whether each text is still in its place. New texts don't count, as a client sets much up on first use."""
        members_by_place: dict[_Place, dict[object, Any]] = {}

        def value_at(place: _Place) -> object:
            if not place:
                return clients
            parent = place[:-1]
            if parent not in members_by_place:
                members_by_place[parent] = _members(value_at(parent))
            return members_by_place[parent].get(place[-1])

        values = ((value_at(place), then) for place, then in self.hashes)
        return all(_is_text(value) and hash(value) == then for value, then in values)


def _texts_in(clients: Sequence[object]) -> Iterator[tuple[_Place, object]]:
    """Yield each text with its place. An object with two places is looked into at the nearer one."""
    seen: set[int] = set()
    waiting: deque[tuple[_Place, object]] = deque([((), clients)])
    while waiting:
        place, value = waiting.popleft()
        for key, member in islice(_members(value).items(), MAX_MEMBERS):
            if _is_text(member):
                yield (*place, key), member
            elif len(seen) < MAX_OBJECTS and id(member) not in seen and _may_hold_account(type(member)):
                seen.add(id(member))
                waiting.append(((*place, key), member))


def _members(value: Any) -> dict[object, Any]:
    """Return what an object holds, by attribute name, key or index."""
    kind = type(value)
    if issubclass(kind, dict):
        items = list(islice(dict.items(value), MAX_MEMBERS))
        return {key: item for key, item in items if type(key) in (str, bytes, int)}
    if kind is list or kind is tuple:
        return dict(enumerate(value[:MAX_MEMBERS]))
    if kind is types.FunctionType:
        return dict(enumerate(value.__closure__ or ()))
    attributes: dict[Any, Any] = stored_attributes(value)
    return attributes or dict(enumerate(gc.get_referents(value)[:MAX_MEMBERS]))  # a compiled object has no attributes


def _is_text(value: object) -> bool:
    """Whether this is a text or an id. An empty text is a setting that has yet to be made."""
    return type(value) in (str, bytes, uuid.UUID) and bool(value)


@cached_by_class
def _may_hold_account(kind: type) -> bool:
    """Whether the class's objects are looked into. A set's members have no place."""
    if issubclass(kind, (str, bytes, int, enum.Enum, set, frozenset)):
        return False
    return is_looked_into(kind) and top_package(kind.__module__) not in _CONNECTION_PACKAGES
