"""Finds what a tool changes in the objects that its framework hands to it, and makes those changes again in a rerun.

Such an object is the application's own, as the `context` of the Agents SDK and the `deps` of pydantic-ai are. A change
is saved under the name that the value has among the call's digests, such as `<closure>.context.notes`.
"""

import collections
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from agentic._values.content import ContentReader
from agentic._values.digests import CLOSURE, is_within, named_members
from agentic._values.readers import is_pydantic_model

_COLLECTIONS = (list, dict, set, collections.deque, collections.defaultdict, collections.OrderedDict)
Change = dict[str, Any]
"""One of `{"value": …}` for an assignment, `{"content": …}` for a collection that was changed in place,
`{"removed": True}`, and `{"members": True}` for a dict whose added and removed entries are changes of their own."""


@dataclass(frozen=True)
class _Seen:
    """An object, and the objects that it held at one moment. `members` is None if it is only compared as a whole."""

    value: object
    members: "dict[str, _Seen] | None"


class SharedObjects:
    """The objects that one call of a tool is handed, as they were linked when the call began."""

    def __init__(self, objects: Mapping[str, object], reader: ContentReader) -> None:
        self.values = by_digest_name(objects)
        self._reader = reader
        self._before = {name: self._see(value, level=0) for name, value in self.values.items()}

    def changes(self, changed: list[str]) -> dict[str, Change]:
        """Return the changes that explain these names of changed values. One that can't be made again is left out."""
        found: dict[str, Change] = {}
        for name, value in self.values.items():
            found.update(self._compare(name, self._before[name], self._see(value, level=0), changed))
        return found

    def apply(self, name: str, change: Change) -> None:
        """Make a saved change, if the object that it belongs to is here."""
        *path, key = name.removeprefix(f"{CLOSURE}.").split(".")
        owner: Any = {top.removeprefix(f"{CLOSURE}."): value for top, value in self.values.items()}
        for step in path:
            owner = (self._reader.members(owner) or {}).get(step)
        members = self._reader.members(owner)
        if members is None:
            return
        if "value" in change:
            _assign(owner, key, change["value"])
        elif "content" in change and type(members.get(key)) is type(change["content"]):
            _refill(members[key], change["content"])
        elif "removed" in change and key in members:
            _remove(owner, key)

    def _see(self, value: object, level: int) -> _Seen:
        members = named_members(value, self._reader, level)
        if members is None:
            return _Seen(value, None)
        return _Seen(value, {key: self._see(member, level + 1) for key, member in members.items()})

    def _compare(self, name: str, then: _Seen | None, now: _Seen, changed: list[str]) -> Iterator[tuple[str, Change]]:
        changed = [other for other in changed if is_within(other, name)]
        if not changed:
            return
        if then is None or then.value is not now.value:
            yield name, {"value": now.value}
        elif then.members is not None and now.members is not None:
            if name in changed:
                yield name, {"members": True}
            for key, member in now.members.items():
                yield from self._compare(f"{name}.{key}", then.members.get(key), member, changed)
            for key in then.members:
                if key not in now.members:
                    yield f"{name}.{key}", {"removed": True}
        elif type(now.value) in _COLLECTIONS:
            yield name, {"content": now.value}


def by_digest_name(objects: Mapping[str, object]) -> dict[str, object]:
    """Return the objects under their names among a call's digests, where they count as variables of its closure."""
    return {f"{CLOSURE}.{name}": value for name, value in objects.items() if value is not None}


def objects_in(value: object, reader: ContentReader, level: int = 0) -> Iterator[object]:
    """Yield the application's objects that a value holds, such as its settings. A snapshot may only describe them."""
    for member in (named_members(value, reader, level) or {}).values():
        if type(member) is not dict and reader.members(member):
            yield member
        yield from objects_in(member, reader, level + 1)


def _assign(owner: Any, key: str, value: object) -> None:
    """Set an entry or an attribute. No validator or `__setattr__` runs, as the saved value has been through them."""
    store = _store_of(owner, key)
    if store is None:
        object.__setattr__(owner, key, value)
    else:
        store[key] = value
    if is_pydantic_model(type(owner)):
        given: set[str] = getattr(owner, "__pydantic_fields_set__", set())
        given.add(key)


def _remove(owner: Any, key: str) -> None:
    store = _store_of(owner, key)
    if store is None:
        object.__delattr__(owner, key)
    else:
        del store[key]


def _store_of(owner: Any, key: str) -> dict[str, object] | None:
    """Return the dict that holds a member, or None for an ordinary attribute."""
    if type(owner) is dict:
        return owner
    if is_pydantic_model(type(owner)) and key not in vars(owner):
        return getattr(owner, "__pydantic_extra__", None)
    return None


def _refill(collection: Any, content: Any) -> None:
    """Replace a collection's content in place, since the application may hold the collection too."""
    collection.clear()
    if isinstance(collection, dict | set):
        collection.update(content)
    else:
        collection.extend(content)
