"""Fingerprints of the clients and connections that a tool is given, which its digests know by type alone.

A fingerprint is a hash of the texts and numbers inside an object, such as its address and its key. Some of those change
by themselves, as a token does. So another fingerprint doesn't show that a client is another account's, and no rerun
counts it as a difference. But the same fingerprint does show which of two clients a saved call had.
"""

import gc
import hashlib
import os
import types
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from agentic._secrets.names import table
from agentic._values.class_cache import cached_by_class
from agentic._values.libraries import top_package

MAX_OBJECTS = 400  # that are looked into, nearest first
MAX_MEMBERS = 200  # of one object
_MAX_TEXT = 4096
_MIN_TO_PRUNE = 1000
_CODE = (type, types.ModuleType, types.BuiltinFunctionType, types.CodeType, types.FrameType)
_LOCAL_PACKAGES = table(
    """agentic threading _thread asyncio _asyncio concurrent multiprocessing logging ssl contextvars _contextvars
    weakref random _random opentelemetry unittest"""
)


class Fingerprints:
    """Makes the fingerprints of one run."""

    def __init__(self) -> None:
        self._salt = b""

    def of(self, clients: Sequence[object]) -> str:
        """Return one fingerprint for these objects."""
        each = [_contents.hash_of(client) or self._unique(client) for client in clients]
        return hashlib.sha256(b"".join(each)).hexdigest()[:24]

    def _unique(self, client: object) -> bytes:
        """Return a fingerprint that no other object has, in this run or another."""
        self._salt = self._salt or os.urandom(16)
        return self._salt + id(client).to_bytes(8, "big")


class _Contents:
    """The hashes of clients' contents. Each is taken once, so that a client's later use doesn't change it."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[object], bytes]] = {}  # by id
        self._prune_at = _MIN_TO_PRUNE

    def hash_of(self, client: object) -> bytes:
        """Return the hash of a client's content. Empty if that shows no text, or the hash can't be remembered."""
        known = self._known.get(id(client))
        if known is not None and known[0]() is client:
            return known[1]
        if not _has_weak_references(type(client)):
            return b""
        scalars = list(_scalars_in(client))
        has_text = any(type(scalar) is not int for scalar in scalars)
        hash = hashlib.sha256(" ".join(sorted(map(ascii, scalars))).encode()).digest() if has_text else b""
        if len(self._known) >= self._prune_at:
            self._known = {key: each for key, each in self._known.copy().items() if each[0]() is not None}
            self._prune_at = max(_MIN_TO_PRUNE, 2 * len(self._known))
        self._known[id(client)] = (weakref.ref(client), hash)
        return hash


_contents = _Contents()


def _scalars_in(client: object) -> Iterator[str | bytes | int]:
    """Yield the texts and whole numbers that an object refers to, directly or not. None of its own code runs."""
    seen = {id(client)}
    waiting = deque([client])
    while waiting:
        for member in _members(waiting.popleft())[:MAX_MEMBERS]:
            kind = type(member)
            if kind is str or kind is bytes:
                yield member[:_MAX_TEXT]
            elif kind is int:
                yield hash(member)
            elif len(seen) < MAX_OBJECTS and id(member) not in seen and is_looked_into(kind):
                seen.add(id(member))
                waiting.append(member)


def _members(value: object) -> Sequence[Any]:
    if type(value) is types.FunctionType:  # one that fetches a token may hold the credentials
        return value.__closure__ or ()
    return gc.get_referents(value)


@cached_by_class
def is_looked_into(kind: type) -> bool:
    """Whether the class's objects may hold a part of a client's settings."""
    return not issubclass(kind, (*_CODE, bool, float, type(None))) and not is_local(kind)


@cached_by_class
def is_local(kind: type) -> bool:
    """Whether the class's objects say nothing of where an effect goes, as locks and loggers don't."""
    return top_package(kind.__module__) in _LOCAL_PACKAGES


@cached_by_class
def _has_weak_references(kind: type) -> bool:
    return bool(kind.__weakrefoffset__)
