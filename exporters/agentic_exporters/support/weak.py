"""Weak containers that run no Python code when an item is collected.

Those of `weakref` do. A signal handler can run in any Python code, and Python drops what is raised in such a callback.
"""

import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class WeakSet(Generic[K]):
    """A set that doesn't keep its items alive. It may change while another thread goes through it."""

    def __init__(self) -> None:
        self._references: set[weakref.ref[K]] = set()

    def add(self, item: K) -> None:
        self._references.add(weakref.ref(item, self._references.discard))

    def discard(self, item: K) -> None:
        self._references.discard(weakref.ref(item))

    def __contains__(self, item: K) -> bool:
        return weakref.ref(item) in self._references

    def __iter__(self) -> Iterator[K]:
        return (item for reference in self._references.copy() if (item := reference()) is not None)

    def __len__(self) -> int:
        return len(self._references)


class WeakKeyDictionary(Generic[K, V]):
    """A dict that doesn't keep its keys alive."""

    def __init__(self) -> None:
        self._values: dict[weakref.ref[K], V] = {}

    def __getitem__(self, key: K) -> V:
        return self._values[weakref.ref(key)]

    def __setitem__(self, key: K, value: V) -> None:
        self._values[weakref.ref(key, self._values.pop)] = value

    def get(self, key: K) -> V | None:
        return self._values.get(weakref.ref(key))

    def __contains__(self, key: K) -> bool:
        return weakref.ref(key) in self._values

    def __len__(self) -> int:
        return len(self._values)
