"""Hashes of a call's inputs, by which a rerun compares values that the record masks, cuts or doesn't hold.

Each value has a name, and so has each attribute of an object and each entry of a dict in it: `self`, `self.owner`,
`self.owner.id`. That lets a message say what differs, and `ignore=` leave out just that.

A digest of a value with a secret in it would let anyone test guesses at the secret. So such a digest is only ever
saved *sealed*: hashed again with a key that belongs to one run, and is deleted once that run has succeeded.
"""

import hashlib
import pickle
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from agentic._secrets.names import MARK
from agentic._secrets.redactor import Redactor
from agentic._values.content import ContentReader, class_name
from agentic._values.fingerprints import Fingerprints
from agentic._values.readers import hidden_fields
from agentic._values.snapshotter import Snapshotter
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

UNREADABLE = "?"
"""Stands for the digest of a value that can't be read whole."""
SEALED = "sealed:"
"""The prefix of a sealed digest."""
CLOSURE = "<closure>"
"""The prefix of a closure variable's name, as in `<closure>.account`."""
FUNCTION = "__qualname__"
"""The name under which the function itself is compared, so that `ignore=` can leave it out too."""

_MAX_LEVELS = 3
_MAX_MEMBERS = 32
_MAX_OWNER_MEMBERS = 256
_MAX_KEPT_TEXT = 1024
_MAX_SCANNED = 4096
_MIN_LARGE = 32 << 10
_MAX_LARGE = 16 << 20
_pack = msgspec.msgpack.Encoder(order="sorted").encode


class Digest(msgspec.Struct, frozen=True):
    """The unsealed hash of one value, and what is known of secrets in the value."""

    hash: str
    is_secret: bool = False
    text: str = ""
    """The snapshot of a short value, in which the run may later find a secret."""
    unchecked_since: int | None = None
    """For a longer value, the redactor's version at the scan. The value may hold any secret that is learnt later."""
    fingerprint: str = ""
    """That of the clients in a tool's value, if it has any. It is only ever saved sealed."""
    client_class: type | None = None
    """The class of that client, if there is just one."""

    def needs_seal(self, redactor: Redactor) -> bool:
        """Whether the value may hold a secret, so that its hash may only be saved sealed."""
        may_hold_later_secret = self.unchecked_since not in (None, redactor.version) or redactor.may_be_in(self.text)
        return self.hash != UNREADABLE and (self.is_secret or may_hold_later_secret)


Digests = dict[str, Digest]

Clients = dict[str, Sequence[object]]
"""The clients and connections in a call's inputs, by dotted name."""


def seal(digest: str, key: bytes) -> str:
    """Return a digest hashed again with a run's key, so that nobody without the key can test guesses against it."""
    return SEALED + hashlib.blake2s(digest.encode(), digest_size=12, key=key).hexdigest()


def hash_of(content: Any) -> str:
    """Return the hash of plain data."""
    try:
        packed = _pack(content)
    except UnicodeEncodeError:  # a text has half of a surrogate pair
        packed = ascii(content).encode()
    return hashlib.sha256(packed).hexdigest()[:24]


def by_top_name(hashes: Mapping[str, str]) -> dict[str, str]:
    """Combine the hashes into one for each argument, for a call whose record must not show even a dict's keys."""
    grouped: dict[str, dict[str, str]] = {}
    for name, hash in hashes.items():
        grouped.setdefault(top_name(name), {})[name] = hash
    combined = {}
    for name, group in grouped.items():
        combined[name] = UNREADABLE if UNREADABLE in group.values() else hash_of(group)
    return combined


def top_name(name: str) -> str:
    """Return the argument or closure variable that a digest's name starts with: `self` for `self.owner.id`."""
    parts = name.split(".")
    return ".".join(parts[:2]) if parts[0] == CLOSURE else parts[0]


def is_within(name: str, outer: str) -> bool:
    """Whether a digest's name is that of `outer`, or of a value inside it."""
    return name == outer or name.startswith(f"{outer}.")


def named_members(value: Any, reader: ContentReader, level: int, is_owner: bool = False) -> dict[str, Any] | None:
    """Return the members that have digests of their own, or None if the value, `level` deep, is hashed as a whole."""
    if level >= _MAX_LEVELS or (type(value) is dict and len(value) > _MAX_MEMBERS):
        return None
    members = reader.members(value, is_owner)
    max_members = _MAX_OWNER_MEMBERS if is_owner else _MAX_MEMBERS
    return None if members is None or len(members) > max_members else members


def hashes(values: Mapping[str, Any], reader: ContentReader) -> dict[str, str]:
    """Return the values' hashes by name, with no scan for secrets. They tell whether a call has changed its values."""
    return {entry.name: entry.hash for entry in _entries(values, reader)}


def clients_in(values: Mapping[str, Any], reader: ContentReader) -> Clients:
    """Return the clients and connections in the values, under the names that their digests have."""
    return {entry.name: entry.clients for entry in _entries(values, reader) if entry.clients}


class Digester:
    """Makes the digests of one run. It remembers which contents it has scanned for secrets."""

    def __init__(self) -> None:
        self._scanned: Digests = {}
        self.fingerprints = Fingerprints()

    def digests(
        self, values: Mapping[str, Any], reader: ContentReader, snapshotter: Snapshotter, with_clients: bool = False
    ) -> Digests:
        """Return the digest of each value and of each of its members, by dotted name."""
        found = {}
        for entry in _entries(values, reader):
            has_secret_name = any(snapshotter.names[part] for part in entry.name.split("."))
            if entry.is_secret or has_secret_name:
                digest = Digest(entry.hash, is_secret=True)
            else:
                digest = self._scan(entry, snapshotter)
            if with_clients and entry.clients:
                kind = type(entry.clients[0]) if len(entry.clients) == 1 else None
                fingerprint = self.fingerprints.of(entry.clients)
                digest = msgspec.structs.replace(digest, fingerprint=fingerprint, client_class=kind)
            found[entry.name] = digest
        return found

    def _scan(self, entry: "_Entry", snapshotter: Snapshotter) -> Digest:
        """Search an entry's content for secrets, and return its digest."""
        key = f"{id(snapshotter.names)} {entry.hash}"
        known = self._scanned.get(key)
        if known is not None:
            return known
        if len(self._scanned) >= _MAX_SCANNED:
            self._scanned.clear()
        # The scan uses a copy of the redactor: a secret that the run's own learnt here would change its prompts.
        scanner = Snapshotter(snapshotter.limits, snapshotter.redactor.copy(), snapshotter.names)
        text = scanner.value(_as_text(entry.content))
        if len(text) <= _MAX_KEPT_TEXT:
            digest = Digest(entry.hash, MARK in text, text)
        else:
            digest = Digest(entry.hash, MARK in text, unchecked_since=snapshotter.redactor.version)
        self._scanned[key] = digest
        return digest


class _Entry(msgspec.Struct):
    """One named value, as plain data."""

    name: str
    content: Any
    hash: str
    is_secret: bool
    clients: Sequence[object] = ()


def _entries(values: Mapping[str, Any], reader: ContentReader) -> Iterator[_Entry]:
    for name, value in values.items():
        reader.is_bound_data = name == "self" or name.startswith(CLOSURE)
        yield from _entries_of(name, value, reader, level=0, is_secret=False)


def _entries_of(name: str, value: Any, reader: ContentReader, level: int, is_secret: bool) -> Iterator[_Entry]:
    """Yield the entry of one value, and then the entries of its members."""
    reader.clients = []
    members = named_members(value, reader, level, is_owner=name == "self")
    if members is None:
        yield _leaf(name, value, reader, is_secret)
        return
    # A later version of a class may have more attributes, so those that only one side has are no difference.
    outline: str | list[str] = class_name(type(value))
    if type(value) is dict:
        outline = sorted(members)
    elif type(value) is types.FunctionType:
        outline = value.__qualname__
    yield _Entry(name, outline, hash_of(outline), is_secret, reader.clients)
    hidden = hidden_fields(type(value))
    for key, member in members.items():
        yield from _entries_of(f"{name}.{key}", member, reader, level + 1, is_secret or key in hidden)


def _leaf(name: str, value: Any, reader: ContentReader, is_secret: bool) -> _Entry:
    """Return the entry of a value that is hashed as a whole."""
    large_hash = _hash_if_large(value) if reader.is_bound_data else ""
    if large_hash:
        # It counts as secret, since searching it for secrets at each call would take too long.
        return _Entry(name, None, large_hash, is_secret=True)
    reader.saw_secret = False
    try:
        content = reader.read(value)
        return _Entry(name, content, hash_of(content), is_secret or reader.saw_secret, reader.clients)
    except Exception:  # beside `Unreadable`: another thread may be changing it, or its class may misbehave
        raise_if_interruption()
        return _Entry(name, None, UNREADABLE, is_secret)


class _PlainSize(pickle.Pickler):
    """A pickler that only measures a value, at the speed of C. It raises for a non-built-in type, and past a limit."""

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
    """Return the hash of a large collection of plain data, such as an agent's documents, and otherwise ""."""
    if type(value) in (list, dict, tuple):
        with suppress(TypeError, ValueError, RecursionError, OverflowError):
            measure = _PlainSize()
            measure.dump(value)
            return hash_of(value) if measure.size >= _MIN_LARGE else ""
    return ""


def _as_text(content: Any) -> Any:
    """Return plain data with its bytes decoded where they are text, so that a secret in them is found."""
    if type(content) is bytes:
        with suppress(UnicodeDecodeError):
            return content.decode()
    if type(content) is list:
        return [_as_text(item) for item in content]
    if type(content) is dict:
        return {key: _as_text(item) for key, item in content.items()}
    return content
