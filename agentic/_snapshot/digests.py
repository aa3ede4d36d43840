"""Digests of what a call was given, by which a rerun compares values that the record masks, cuts or doesn't hold.

Each value has a name, and so has each attribute of an object and each entry of a dict in it: `self`, `self.owner`,
`self.owner.id`. That lets a message say what differs, and `ignore=` leave out just that.

A digest of a value with a secret in it would let anyone test guesses at the secret. So such a digest is only ever
saved *sealed*: hashed again with a key that belongs to one run, and is deleted once that run has succeeded.
"""

import hashlib
import pickle
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from agentic._snapshot.content import ContentReader, class_name
from agentic._snapshot.names import MARK
from agentic._snapshot.readers import hidden_fields
from agentic._snapshot.redactor import Redactor
from agentic._snapshot.snapshotter import Snapshotter
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

UNREADABLE = "?"
"""In place of the digest of a value that can't be read whole."""
SEALED = "sealed:"
"""What a sealed digest starts with."""
CLOSURE = "<closure>"
"""The first part of the name of a variable that a function takes from the function around it."""

FUNCTION = "__qualname__"
"""Stands among the names of values for the function itself, so that `ignore` can name it too."""

_MAX_LEVELS = 3
_MAX_MEMBERS = 32
_MAX_OWNER_MEMBERS = 256
_MAX_KEPT_TEXT = 1024
_MAX_SCANNED = 4096
_MIN_LARGE = 32 << 10
_MAX_LARGE = 16 << 20
_pack = msgspec.msgpack.Encoder(order="sorted").encode


@dataclass(frozen=True, slots=True)
class Digest:
    """The hash of one value, in the process that made it."""

    hash: str
    is_secret: bool = False
    text: str = ""
    """The snapshot of a short value, in which the run may later find a secret."""
    unchecked_since: int | None = None
    """For a longer value: the redactor's version then. Any secret that is learnt later may be in it."""

    def needs_seal(self, redactor: Redactor) -> bool:
        may_hold_later_secret = self.unchecked_since not in (None, redactor.version) or redactor.may_be_in(self.text)
        return self.hash != UNREADABLE and (self.is_secret or may_hold_later_secret)


Digests = dict[str, Digest]


def seal(digest: str, key: bytes) -> str:
    return SEALED + hashlib.blake2s(digest.encode(), digest_size=12, key=key).hexdigest()


def hash_of(content: Any) -> str:
    """The hash of plain data."""
    try:
        packed = _pack(content)
    except UnicodeEncodeError:  # a text has half of a surrogate pair
        packed = ascii(content).encode()
    return hashlib.sha256(packed).hexdigest()[:24]


def by_top_name(hashes: Mapping[str, str]) -> dict[str, str]:
    """One hash for each argument, for a call whose record may not even have the keys in its values."""
    grouped: dict[str, dict[str, str]] = {}
    for name, hash in hashes.items():
        grouped.setdefault(top_name(name), {})[name] = hash
    return {name: UNREADABLE if UNREADABLE in group.values() else hash_of(group) for name, group in grouped.items()}


def top_name(name: str) -> str:
    """The argument or the variable that a digest's name starts with."""
    parts = name.split(".")
    return ".".join(parts[: 2 if parts[0] == CLOSURE else 1])


def hashes(values: Mapping[str, Any], reader: ContentReader) -> dict[str, str]:
    """The hashes alone, which is enough to tell whether a call has changed its values."""
    return {entry.name: entry.hash for entry in _entries(values, reader)}


class Digester:
    """Makes the digests of one run. It remembers which contents it has scanned for secrets."""

    def __init__(self) -> None:
        self._scanned: Digests = {}

    def digests(self, values: Mapping[str, Any], reader: ContentReader, snapshotter: Snapshotter) -> Digests:
        found = {}
        for entry in _entries(values, reader):
            has_secret_name = any(snapshotter.names[part] for part in entry.name.split("."))
            if entry.is_secret or has_secret_name:
                found[entry.name] = Digest(entry.hash, is_secret=True)
            else:
                found[entry.name] = self._scan(entry, snapshotter)
        return found

    def _scan(self, entry: "_Entry", snapshotter: Snapshotter) -> Digest:
        key = f"{id(snapshotter.names)} {entry.hash}"
        if (known := self._scanned.get(key)) is not None:
            return known
        if len(self._scanned) >= _MAX_SCANNED:
            self._scanned.clear()
        # With a copy of the redactor: what the run learns changes its prompts, and digests must not.
        scanner = Snapshotter(snapshotter.limits, snapshotter.redactor.copy(), snapshotter.names)
        text = scanner.value(_as_text(entry.content))
        if len(text) <= _MAX_KEPT_TEXT:
            digest = Digest(entry.hash, MARK in text, text)
        else:
            digest = Digest(entry.hash, MARK in text, unchecked_since=snapshotter.redactor.version)
        self._scanned[key] = digest
        return digest


@dataclass(slots=True)
class _Entry:
    """One named value, as plain data."""

    name: str
    content: Any
    hash: str
    is_secret: bool


def _entries(values: Mapping[str, Any], reader: ContentReader) -> Iterator[_Entry]:
    for name, value in values.items():
        is_bound = name == "self" or name.startswith(CLOSURE)
        reader.is_bound_data = is_bound
        yield from _entries_of(name, value, reader, level=0, is_secret=False)


def _entries_of(name: str, value: Any, reader: ContentReader, level: int, is_secret: bool) -> Iterator[_Entry]:
    is_owner = name == "self"
    members = None
    if level < _MAX_LEVELS and (type(value) is not dict or len(value) <= _MAX_MEMBERS):
        members = reader.members(value, is_owner)
    if members is None or len(members) > (_MAX_OWNER_MEMBERS if is_owner else _MAX_MEMBERS):
        yield _leaf(name, value, reader, is_secret)
        return
    # A later version of a class may have more attributes, so those that only one side has are no difference.
    outline: Any = class_name(type(value))
    if type(value) is dict:
        outline = sorted(members)
    elif type(value) is types.FunctionType:
        outline = value.__qualname__
    yield _Entry(name, outline, hash_of(outline), is_secret)
    hidden = hidden_fields(type(value))
    for key, member in members.items():
        yield from _entries_of(f"{name}.{key}", member, reader, level + 1, is_secret or key in hidden)


def _leaf(name: str, value: Any, reader: ContentReader, is_secret: bool) -> _Entry:
    if reader.is_bound_data and (large := _hash_if_large(value)):
        return _Entry(name, None, large, is_secret=True)  # searching it for secrets at each call would take too long
    reader.saw_secret = False
    try:
        content = reader.read(value)
        return _Entry(name, content, hash_of(content), is_secret or reader.saw_secret)
    except Exception:  # beside `Unreadable`: another thread may be changing it, or its class may misbehave
        raise_if_interruption()
        return _Entry(name, None, UNREADABLE, is_secret)


class _PlainSize(pickle.Pickler):
    """Measures a value that has only built-in types, at the speed of C. It raises for any other, and past the limit."""

    def __init__(self) -> None:
        super().__init__(self, protocol=5)
        self.fast = True  # what the value has twice counts twice
        self.size = 0

    def write(self, data: Any) -> None:
        self.size += len(data)
        if self.size > _MAX_LARGE:
            raise ValueError

    def reducer_override(self, value: Any) -> Any:
        raise TypeError


def _hash_if_large(value: Any) -> str:
    """The hash of a large store of plain data, such as an agent's documents. Empty for any other value."""
    if type(value) in (list, dict, tuple):
        with suppress(TypeError, ValueError, RecursionError, OverflowError):
            measure = _PlainSize()
            measure.dump(value)
            return hash_of(value) if measure.size >= _MIN_LARGE else ""
    return ""


def _as_text(content: Any) -> Any:
    """Plain data with its bytes decoded where they are text, so that a secret in them is found."""
    if type(content) is bytes:
        with suppress(UnicodeDecodeError):
            return content.decode()
    if type(content) is list:
        return [_as_text(item) for item in content]
    if type(content) is dict:
        return {key: _as_text(item) for key, item in content.items()}
    return content
