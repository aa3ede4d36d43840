"""A snapshot as a run keeps it: JSON text, in which long parts may refer to earlier ones for what they repeat.

A `Part` is a long list, text or object. Its items are the list's items, the text's lines, or the whole object.
Where some of them are an earlier part's, it holds one placeholder in their place and a `Ref` beside it. A file
has the same form, and nothing inside a value is ever read as a reference.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol, TypeAlias

import msgspec

from agentic._snapshot import Snapshotter, decode, encode, items_mark
from agentic_exporters.support.interruptions import suppress

Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]
Path = list[str | int]
MAX_EXPANDED = 128 << 20
_STEP = 64  # what following one reference costs, in bytes of that limit
_MAX_RECENT = 32
_SHORT_ITEMS = 2000
_SHORT_BYTES = 64 << 10
_PREVIEW_ITEMS = (1, 100)  # one long item is enough
_ENOUGH_BYTES = 1000
_PREVIEW_BYTES = 512 << 10
_previewed: weakref.WeakKeyDictionary[Part, list[Any]] = weakref.WeakKeyDictionary()  # the latest parts' own items
_raw_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_raw_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class LoadError(ValueError):
    """A file is not a saved run. The message names the file, the line and the cause."""


class Ref(msgspec.Struct, array_like=True, gc=False):
    """The placeholder at index `at` stands for `count` items of the part `source`, from its item `start`."""

    at: Count
    source: Count
    start: Count
    count: Count


class Repeat(msgspec.Struct, omit_defaults=True, gc=False):
    """A part as a file lists it. `path` leads to it from the top of the line."""

    id: Count
    path: Path
    refs: list[Ref] = []


class Shelf(Protocol):
    """Somewhere outside memory."""

    def put(self, json: str) -> Shelved: ...
    def read(self, start: int, size: int) -> str: ...


@dataclass(frozen=True, slots=True)
class Shelved:
    """JSON that has left memory, and is read back whenever it is needed."""

    shelf: Shelf
    start: int
    size: int

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (whole(self),)


@dataclass(eq=False)
class Part:
    """A long value that later ones may refer to. Its content never changes, so any thread may read it."""

    id: int
    kind: str
    """The first character of its JSON."""
    own: str | Shelved
    """Its JSON with the placeholders, and with `null` for the items that are in `inner`."""
    inner: dict[int, Stored]
    """The items of a list that have parts of their own, by their index in `own`."""
    length: int
    """In items, with the references followed."""
    refs: list[Ref]
    sources: Mapping[int, Part] = field(repr=False)
    recent: dict[int, list[str]] = field(repr=False)
    """The items of the run's latest parts, by id, so that a growing value isn't put together anew at each turn."""
    chain: int = 0
    """Roughly the bytes that it keeps in memory through its longest chain of references."""

    def remember(self, items: list[str]) -> None:
        """Put its items in `recent`, in place of those of the parts that it continues."""
        if self.refs and len(items) == self.length:
            for stale in [ref.source for ref in self.refs] + list(self.recent)[:-_MAX_RECENT]:
                self.recent.pop(stale, None)
            self.recent[self.id] = items

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (whole(self),)  # a copy leaves its sources behind


@dataclass(slots=True)
class Masked:
    """A snapshot with parts, which loses the secrets that its run has learnt since as it is read."""

    stored: Stored
    snapshotter: Snapshotter
    keep_names: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (whole(self),)


Stored: TypeAlias = "str | Shelved | Part | Masked | dict[str, Stored]"
"""JSON text, a part, or the members of an object that has parts inside it."""


def split(json: str) -> list[str]:
    """The items of a list, a text or an object."""
    if json[0] == "[":
        return [str(item, "utf-8") for item in _raw_items(json)]
    return decode(json).split("\n") if json[0] == '"' else [json]


def join(kind: str, items: list[str]) -> str:
    """The reverse of `split`."""
    if kind == "[":
        return f"[{','.join(items)}]"
    return encode("\n".join(items)) if kind == '"' else "".join(items[:1]) or "{}"


def members(json: str) -> dict[str, str]:
    return {key: str(value, "utf-8") for key, value in _raw_members(json).items()}


def masked(stored: Stored, snapshotter: Snapshotter, keep_names: bool = False) -> Stored:
    """A snapshot, less the secrets that have become known since it was taken."""
    if isinstance(stored, str):
        return snapshotter.remask(stored, keep_names)
    return stored if isinstance(stored, Masked) else Masked(stored, snapshotter, keep_names)


def whole(stored: Stored) -> str:
    """The JSON, with every reference followed."""
    if isinstance(stored, str):
        return stored
    if isinstance(stored, Shelved):
        return stored.shelf.read(stored.start, stored.size)
    if isinstance(stored, Masked):
        return stored.snapshotter.remask(whole(stored.stored), stored.keep_names)
    with suppress(RecursionError):
        return _Expansion().json(stored)
    raise LoadError("a saved value's references lead in a circle")


def preview(stored: Stored) -> str:
    """JSON that starts as the whole does, for a view that shows only the start. It costs little, however long that is.

    A value that is short, or that has no references, comes whole.
    """
    if isinstance(stored, dict):
        return _object({key: preview(member) for key, member in stored.items()})
    if not isinstance(stored, Part) or not (stored.refs or stored.inner):
        return whole(stored)
    with suppress(LoadError, RecursionError):
        if stored.length <= _SHORT_ITEMS:
            return _Expansion(_SHORT_BYTES).json(stored)
    start: list[str] = []
    for count in _PREVIEW_ITEMS:
        if sum(map(len, start)) < _ENOUGH_BYTES:
            start = []
            with suppress(LoadError, RecursionError):
                _Expansion(_PREVIEW_BYTES, _previewed).add_first_items(stored, count, start)
    if stored.kind == "{":
        return start[0] if start else encode(items_mark(stored.length))
    mark = items_mark(stored.length)
    return join(stored.kind, [*start, mark if stored.kind == '"' else encode(mark)])


def items_of(part: Part) -> list[str]:
    return _Expansion().items(part)


def in_file(stored: Stored, path: Path, repeats: list[Repeat], mask: Masked | None = None) -> str:
    """The JSON with its placeholders. Its parts are added to `repeats`, the inner ones first."""
    if isinstance(stored, Masked):
        return in_file(stored.stored, path, repeats, stored)
    if isinstance(stored, str | Shelved):
        json = whole(stored)
        return json if mask is None else mask.snapshotter.remask(json, mask.keep_names, keep_lines=True)
    inner = mask and Masked(stored, mask.snapshotter, keep_names=False)
    if isinstance(stored, dict):
        shown: dict[str, str] = {}
        for key, member in stored.items():
            if mask is not None and not mask.keep_names:
                key = mask.snapshotter.redactor.mask_known(key)
                key = f"{key} ({len(shown)})" if key in shown else key
            shown[key] = in_file(member, [*path, key], repeats, inner)
        return _object(shown)
    json = in_file(stored.own, path, repeats, mask)
    if stored.inner:
        filled = {at: in_file(item, [*path, at], repeats, inner) for at, item in stored.inner.items()}
        json = join("[", [filled.get(at, item) for at, item in enumerate(split(json))])
    repeats.append(Repeat(stored.id, path, stored.refs))
    return json


def _object(members: dict[str, str]) -> str:
    return f"{{{','.join(f'{encode(key)}:{json}' for key, json in members.items())}}}"


class _Expansion:
    """The following of one value's references. A file is data from outside, so the work is bounded."""

    def __init__(self, room: int = MAX_EXPANDED, opened: MutableMapping[Part, list[Any]] | None = None) -> None:
        self._room = room
        self._opened = {} if opened is None else opened

    def json(self, stored: Stored) -> str:
        if isinstance(stored, dict):
            return _object({key: self.json(member) for key, member in stored.items()})
        if isinstance(stored, Part) and (stored.refs or stored.inner):
            return join(stored.kind, self.items(stored))
        json = whole(stored.own if isinstance(stored, Part) else stored)
        self._spend(len(json))
        return json

    def items(self, top: Part) -> list[str]:
        found: list[str] = []
        self.add_first_items(top, top.length, found)
        top.remember(found)
        return found

    def add_first_items(self, top: Part, count: int, found: list[str]) -> None:
        pending = [self._pieces(top, 0, min(count, top.length))]
        while pending:
            piece = next(pending[-1], None)
            if piece is None:
                pending.pop()
            elif isinstance(piece, list):
                found += piece
            else:
                pending.append(self._pieces(*piece))

    def _pieces(self, part: Part, start: int, stop: int) -> Iterator[list[str] | tuple[Part, int, int]]:
        """A range of a part, as lists of items and ranges of other parts."""
        self._spend(_STEP * (1 + len(part.refs)))
        if (known := part.recent.get(part.id)) is not None:
            yield self._spent(known[start:stop])
            return
        for position, at, count, ref in stretches(part):
            first, last = max(start - position, 0), min(stop - position, count)
            if first >= last:
                continue
            if ref is not None and ref.source in part.sources:
                yield part.sources[ref.source], ref.start + first, ref.start + last
                continue
            # If the source never reached the file, its placeholder says what is missing.
            taken = range(at + first, at + last) if ref is None else range(at, at + 1)
            items = self._spent(self._own(part, taken))
            for index in filter(part.inner.__contains__, taken) if part.inner else ():
                items[index - taken.start] = self.json(part.inner[index])
            yield items

    def _own(self, part: Part, taken: range) -> list[str]:
        """Some of a part's own items. A value may come back to one part many times, for a few items each."""
        opened = self._opened.get(part)
        if opened is None:
            self._spend(len(json := whole(part.own)) // 8)
            for oldest in list(self._opened)[:-_MAX_RECENT]:
                self._opened.pop(oldest, None)
            opened = self._opened[part] = _raw_items(json) if json[0] == "[" else split(json)
        items: list[Any] = opened[taken.start : taken.stop]
        return items if items and type(items[0]) is str else [str(item, "utf-8") for item in items]

    def _spent(self, items: list[str]) -> list[str]:
        self._spend(sum(map(len, items)) + len(items))
        return items

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise LoadError(f"a saved value's references expand to more than {MAX_EXPANDED >> 20} MiB")


def stretches(part: Part) -> Iterator[tuple[int, int, int, Ref | None]]:
    """Each run of own items, and each reference: its place in the whole, its place in `own`, and its length."""
    position = at = 0
    for ref in part.refs:
        yield position, at, ref.at - at, None
        position += ref.at - at
        yield position, ref.at, ref.count, ref
        position, at = position + ref.count, ref.at + 1
    yield position, at, part.length - position, None
