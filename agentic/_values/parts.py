"""The stored form of a snapshot: JSON text, in which a long part may refer to an earlier part for repeated items.

A `SharedPart` is a long list, text or object. Its items are the list's items, the text's lines, or the whole object.
Where some of them are an earlier part's, it holds one placeholder in their place and a `Ref` beside it. A file
has the same form, and nothing inside a value is ever read as a reference.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

import msgspec

from agentic._values.bounds import items_mark
from agentic._values.snapshotter import Snapshotter, decode, encode
from agentic._values.spill_file import SpillFile
from agentic_exporters.support.interruptions import suppress

Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]
Path = list[str | int]
MAX_EXPANDED = 128 << 20
_REFERENCE_COST = 64  # the bytes of that limit that following one reference uses up
_MAX_RECENT = 32
_MIN_SPILLED = 256  # a `Spilled` itself takes about half of that
# A preview shows a value whole if it is within these two limits.
_SHORT_ITEMS = 2000
_SHORT_BYTES = 64 << 10
# Otherwise it shows the first item, or the first hundred if one gives fewer than `_ENOUGH_BYTES`.
_PREVIEW_ITEMS = (1, 100)
_ENOUGH_BYTES = 1000
_PREVIEW_BYTES = 512 << 10
# The parsed own items of the parts that were previewed last.
_previewed: weakref.WeakKeyDictionary[SharedPart, list[Any]] = weakref.WeakKeyDictionary()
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
    """The entry of one `SharedPart` in a saved line's `repeats`. `path` leads to the part from the top of the line."""

    id: Count
    path: Path
    refs: list[Ref] = []


class Spilled(msgspec.Struct, frozen=True):
    """JSON that has left memory, and is read back whenever it is needed."""

    file: SpillFile
    start: int
    size: int

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (whole(self),)


@dataclass(eq=False)
class SharedPart:
    """A long list, text or object that later values may refer to. Its content is fixed, so any thread may read it."""

    id: int
    kind: str
    """The first character of its JSON."""
    own: str | Spilled
    """The part's JSON with the placeholders, and with `null` for the items that are in `inner`."""
    inner: dict[int, Stored]
    """The items of a list that have parts of their own, by their index in `own`."""
    length: int
    """The number of its items, with the references followed."""
    refs: list[Ref]
    sources: Mapping[int, SharedPart] = field(repr=False)
    """The parts that `refs` lead to, by id."""
    recent: dict[int, list[str]] = field(repr=False)
    """The items of the run's latest parts, by id, so that a growing value isn't put together anew at each turn."""
    chain_bytes: int = 0
    """Roughly the bytes that it keeps in memory through its longest chain of references."""

    def cache_items(self, items: list[str]) -> None:
        """Put the part's expanded items in `recent`, in place of the items of the parts that it refers to."""
        if self.refs and len(items) == self.length:
            continued = [ref.source for ref in self.refs]
            oldest = list(self.recent)[:-_MAX_RECENT]
            for stale in continued + oldest:
                self.recent.pop(stale, None)
            self.recent[self.id] = items

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (whole(self),)  # a copy leaves its sources behind


class Masked(msgspec.Struct):
    """A stored snapshot that is masked again whenever it is read, to hide the secrets that its run learnt later."""

    stored: Stored
    snapshotter: Snapshotter
    keep_names: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (whole(self),)


Stored: TypeAlias = "str | Spilled | SharedPart | Masked | dict[str, Stored]"
"""JSON text, a part, or the members of an object that has parts inside it."""


def split(json: str) -> list[str]:
    """Return the items of JSON: a list's items, a text's lines, or an object as one item."""
    if json[0] == "[":
        return [str(item, "utf-8") for item in _raw_items(json)]
    return decode(json).split("\n") if json[0] == '"' else [json]


def join(kind: str, items: list[str]) -> str:
    """Return the JSON that has these items: the reverse of `split`."""
    if kind == "[":
        return f"[{','.join(items)}]"
    if kind == '"':
        return encode("\n".join(items))
    return "".join(items[:1]) or "{}"


def members(json: str) -> dict[str, str]:
    """Return the JSON of each member of a JSON object, by key."""
    return {key: str(value, "utf-8") for key, value in _raw_members(json).items()}


def masked(stored: Stored, snapshotter: Snapshotter, keep_names: bool = False) -> Stored:
    """Return a stored snapshot without the secrets that have become known since it was taken."""
    if isinstance(stored, str):
        return snapshotter.remask(stored, keep_names)
    return stored if isinstance(stored, Masked) else Masked(stored, snapshotter, keep_names)


def whole(stored: Stored) -> str:
    """Return a stored snapshot's JSON, with every reference followed."""
    if isinstance(stored, str):
        return stored
    if isinstance(stored, Spilled):
        return stored.file.read(stored.start, stored.size)
    if isinstance(stored, Masked):
        return stored.snapshotter.remask(whole(stored.stored), stored.keep_names)
    with suppress(RecursionError):
        return _Expansion().json(stored)
    raise LoadError("a saved value's references lead in a circle")


def preview(stored: Stored) -> str:
    """Return JSON that starts as the whole value does. It is cheap to make, however long the value is.

    A value that is short, or that has no references, comes whole.
    """
    if isinstance(stored, dict):
        return _json_object({key: preview(member) for key, member in stored.items()})
    if not isinstance(stored, SharedPart) or not (stored.refs or stored.inner):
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


def items_of(part: SharedPart) -> list[str]:
    """Return all the items of a part, with its references followed."""
    return _Expansion().items(part)


def items_between(part: SharedPart, start: int, stop: int) -> list[str]:
    """Return a range of a part's items, without expanding the others."""
    found: list[str] = []
    _Expansion().add_items(part, start, stop, found)
    return found


def refers_to_all_of(part: SharedPart, earlier: SharedPart) -> bool:
    """Whether a part begins with a reference to the whole of an earlier part."""
    return part.refs[:1] == [Ref(0, earlier.id, 0, earlier.length)] and part.sources.get(earlier.id) is earlier


def in_file(stored: Stored, path: Path, repeats: list[Repeat], mask: Masked | None = None) -> str:
    """Return the JSON to save, with its placeholders. Its parts are added to `repeats`, the inner ones first."""
    if isinstance(stored, Masked):
        return in_file(stored.stored, path, repeats, stored)
    if isinstance(stored, str | Spilled):
        json = whole(stored)
        return json if mask is None else mask.snapshotter.remask(json, mask.keep_names, keep_lines=True)
    inner_mask = None if mask is None else Masked(stored, mask.snapshotter, keep_names=False)
    if isinstance(stored, dict):
        shown: dict[str, str] = {}
        for key, member in stored.items():
            if mask is not None and not mask.keep_names:
                key = mask.snapshotter.redactor.mask_known(key)
                if key in shown:  # two keys have been masked to the same text
                    key = f"{key} ({len(shown)})"
            shown[key] = in_file(member, [*path, key], repeats, inner_mask)
        return _json_object(shown)
    json = in_file(stored.own, path, repeats, mask)
    if stored.inner:
        filled = {index: in_file(item, [*path, index], repeats, inner_mask) for index, item in stored.inner.items()}
        json = join("[", [filled.get(index, item) for index, item in enumerate(split(json))])
    repeats.append(Repeat(stored.id, path, stored.refs))
    return json


def _json_object(members: dict[str, str]) -> str:
    pieces = [piece for key, json in members.items() for piece in (",", encode(key), ":", json)]
    return "".join(["{", *pieces[1:], "}"])  # one join, so that a long member is copied once


class _Expansion:
    """Expands the references of one value. A file is untrusted, so this raises `LoadError` past `max_bytes`."""

    def __init__(
        self, max_bytes: int = MAX_EXPANDED, parsed: MutableMapping[SharedPart, list[Any]] | None = None
    ) -> None:
        self._remaining_bytes = max_bytes
        self._parsed = {} if parsed is None else parsed  # a cache of parts' own items

    def json(self, stored: Stored) -> str:
        if isinstance(stored, dict):
            return _json_object({key: self.json(member) for key, member in stored.items()})
        if isinstance(stored, SharedPart) and (stored.refs or stored.inner):
            return join(stored.kind, self.items(stored))
        json = whole(stored.own if isinstance(stored, SharedPart) else stored)
        self._spend(len(json))
        return json

    def items(self, top: SharedPart) -> list[str]:
        found: list[str] = []
        self.add_first_items(top, top.length, found)
        top.cache_items(found)
        return found

    def add_first_items(self, top: SharedPart, count: int, found: list[str]) -> None:
        self.add_items(top, 0, count, found)

    def add_items(self, top: SharedPart, start: int, stop: int, found: list[str]) -> None:
        """Append a range of a part's items to `found`. It doesn't recurse, since chains of references are long."""
        pending = [self._pieces(top, start, min(stop, top.length))]
        while pending:
            piece = next(pending[-1], None)
            if piece is None:
                pending.pop()
            elif isinstance(piece, list):
                found += piece
            else:
                pending.append(self._pieces(*piece))

    def _pieces(self, part: SharedPart, start: int, stop: int) -> Iterator[list[str] | tuple[SharedPart, int, int]]:
        """Yield a range of a part's items in pieces: each is a list of items, or a range of another part."""
        self._spend(_REFERENCE_COST * (1 + len(part.refs)))
        cached = part.recent.get(part.id)
        if cached is not None:
            yield self._spend_on(cached[start:stop])
            return
        for position, at, count, ref in stretches(part):
            first = max(start - position, 0)
            last = min(stop - position, count)
            if first >= last:
                continue
            if ref is not None and ref.source in part.sources:
                yield part.sources[ref.source], ref.start + first, ref.start + last
                continue
            # If the source never reached the file, its placeholder says what is missing.
            taken = range(at + first, at + last) if ref is None else range(at, at + 1)
            items = self._spend_on(self._own_items(part, taken))
            if part.inner:
                for index in filter(part.inner.__contains__, taken):
                    items[index - taken.start] = self.json(part.inner[index])
            yield items

    def _own_items(self, part: SharedPart, taken: range) -> list[str]:
        """Return a range of a part's own items. They are parsed once, as a value may refer to one part many times."""
        parsed = self._parsed.get(part)
        if parsed is None:
            json = whole(part.own)
            self._spend(len(json) // 8)
            for oldest in list(self._parsed)[:-_MAX_RECENT]:
                self._parsed.pop(oldest, None)
            parsed = _raw_items(json) if json[0] == "[" else split(json)
            self._parsed[part] = parsed
        items: list[Any] = parsed[taken.start : taken.stop]
        return items if items and type(items[0]) is str else [str(item, "utf-8") for item in items]

    def _spend_on(self, items: list[str]) -> list[str]:
        self._spend(sum(map(len, items)) + len(items))
        return items

    def _spend(self, size: int) -> None:
        self._remaining_bytes -= size
        if self._remaining_bytes < 0:
            raise LoadError(f"a saved value's references expand to more than {MAX_EXPANDED >> 20} MiB")


def stretches(part: SharedPart) -> Iterator[tuple[int, int, int, Ref | None]]:
    """Yield each run of a part's own items, and each of its references, in order.

    Each is a tuple of its index in the expanded part, its index in `own`, its length, and its `Ref` or None.
    """
    position = 0
    at = 0
    for ref in part.refs:
        yield position, at, ref.at - at, None
        position += ref.at - at
        yield position, ref.at, ref.count, ref
        position += ref.count
        at = ref.at + 1
    yield position, at, part.length - position, None


def size_of(stored: Stored | None) -> int:
    """Return the bytes that a stored snapshot takes in memory, without the parts that it refers to."""
    if isinstance(stored, SharedPart):
        return size_of(stored.own) + sum(map(size_of, stored.inner.values()))
    if isinstance(stored, dict):
        return sum(map(size_of, stored.values()))
    return sys.getsizeof(stored) if isinstance(stored, str) else 0


def spill(stored: Stored, file: SpillFile) -> None:
    """Move the text of a snapshot's parts from memory to the file, in place. The snapshot reads as before."""
    if isinstance(stored, SharedPart):
        if isinstance(stored.own, str):
            stored.own = Spilled(file, *file.put(stored.own))
        for inner in stored.inner.values():
            spill(inner, file)
    elif isinstance(stored, dict):
        for key, member in stored.items():
            if isinstance(member, str) and len(member) >= _MIN_SPILLED:
                stored[key] = Spilled(file, *file.put(member))
            spill(member, file)


def has_gaps(stored: Stored) -> bool:
    """Whether a loaded snapshot refers to a part that isn't in its file."""
    pending = [stored]
    seen = set()
    while pending:
        current = pending.pop()
        if isinstance(current, dict):
            pending += current.values()
        elif isinstance(current, SharedPart) and current not in seen:
            seen.add(current)
            if any(ref.source not in current.sources for ref in current.refs):
                return True
            pending += current.inner.values()
            pending += (current.sources[ref.source] for ref in current.refs)
    return False
