"""`ClientTexts`: the texts that a client holds at one moment, such as its key, its address and its headers.

A recovery uses them to notice that a program has switched a client's account between two calls.
Numbers, and a library's connections and enums, are left out, since they change as a client is used.
"""

import enum
import gc
import types
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

from agentic._values.class_cache import cached_by_class
from agentic._values.content import stored_attributes
from agentic._values.fingerprints import MAX_MEMBERS, MAX_OBJECTS, is_looked_into
from agentic._values.libraries import is_library
from agentic._values.readers import type_name
from agentic_exporters.support.interruptions import suppress

_CONNECTION_NAMES = ("Connection", "Connector", "Pool", "Cursor", "Response")

_Step = str | int | tuple[object]
"""An attribute's name, an index, or a dict's key in a tuple."""

_Place = tuple[_Step, ...]
"""The steps that lead from a list of clients to a value."""


@dataclass(frozen=True)
class ClientTexts:
    """The hashes of the texts in some clients, each with its place. See `is_library` for `application`."""

    application: str
    hashes: tuple[tuple[_Place, int], ...]

    @classmethod
    def of(cls, clients: Sequence[object], application: str) -> "ClientTexts":
        """Return the texts that these clients hold now."""
        return cls(application, tuple(_hashes_in(clients, application)))

    def first_change(self, clients: Sequence[object]) -> list[str] | None:
        """Return the attribute names that lead towards a text which has been replaced or removed. None if none has.

        A new text doesn't count, as a client sets much up on first use. No dict's key is named, as it may be a secret.
        """
        steps_by_place: dict[_Place, dict[_Step, Any]] = {}

        def value_at(place: _Place) -> object:
            if not place:
                return clients
            parent = place[:-1]
            if parent not in steps_by_place:
                steps_by_place[parent] = _steps_from(value_at(parent), self.application)
            return steps_by_place[parent].get(place[-1])

        for place, then in self.hashes:
            if _hash_if_text(value_at(place), self.application) != then:
                return [str(step) for step in takewhile(lambda step: isinstance(step, str), place[1:])]
        return None


def _hashes_in(clients: Sequence[object], application: str) -> Iterator[tuple[_Place, int]]:
    """Yield the place and the hash of each text, nearest first. An object with two places is looked into at both."""
    objects_left = MAX_OBJECTS
    waiting: deque[tuple[_Place, object, set[int]]] = deque([((), clients, set())])
    while waiting:
        place, value, ancestors = waiting.popleft()
        for step, member in islice(_steps_from(value, application).items(), MAX_MEMBERS):
            hashed = _hash_if_text(member, application)
            if hashed is not None:
                yield (*place, step), hashed
            elif objects_left and id(member) not in ancestors and _may_hold_account(type(member), application):
                objects_left -= 1
                waiting.append(((*place, step), member, ancestors | {id(member)}))


def _steps_from(value: Any, application: str) -> dict[_Step, Any]:
    """Return what an object holds, by attribute name, key or index."""
    kind = type(value)
    if not _may_hold_account(kind, application):
        return {}
    if issubclass(kind, dict):
        items = list(islice(dict.items(value), MAX_MEMBERS))
        return {(key,): item for key, item in items if type(key) in (str, bytes, int)}
    if kind is list or kind is tuple:
        return dict(enumerate(value[:MAX_MEMBERS]))
    if kind is types.FunctionType:
        return dict(enumerate(value.__closure__ or ()))
    attributes: dict[Any, Any] = {}
    with suppress(Exception):  # a compiled class may misbehave
        attributes = stored_attributes(value)
    return attributes or dict(enumerate(gc.get_referents(value)[:MAX_MEMBERS]))  # a compiled object has no attributes


def _hash_if_text(value: Any, application: str) -> int | None:
    """Return the hash of a text, an id or an enum member of the program's. An empty text has yet to be set."""
    kind = type(value)
    if issubclass(kind, enum.Enum):
        return None if is_library(kind.__module__, application) else id(value)
    if issubclass(kind, str):
        return str.__hash__(value) if str.__len__(value) else None
    return hash(value) if (kind is bytes or kind is uuid.UUID) and value else None


@cached_by_class
def _may_hold_account(kind: type, application: str) -> bool:
    """Whether the class's objects may hold an account's texts. A set is left out: its members have no place."""
    if issubclass(kind, (str, bytes, int, enum.Enum, set, frozenset)) or _is_proxy(kind):
        return False
    is_connection = type_name(kind).endswith(_CONNECTION_NAMES) and is_library(kind.__module__, application)
    return is_looked_into(kind) and not is_connection


def _is_proxy(kind: type) -> bool:
    """Whether the class's objects pose as others, so that to read their attributes would run their code."""
    namespaces = [vars(base) for base in kind.__mro__ if base is not object]
    return any("__class__" in names or type(names.get("__dict__")) is property for names in namespaces)
