"""`Snapshot`, the recorded form of one value, and the `ValueStore` that keeps the snapshots of one run.

Three mechanisms bound what a run's values take. Code outside this package sees none of them.

- Folding (`folding.py`) finds what a long value repeats of an earlier one, such as a growing conversation.
- References (`parts.py`) stand for the repeated items, in memory and in a file.
- Spilling (`spill_file.py`) moves the text of old values from memory to a temporary file.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from agentic._values import parts
from agentic._values.bounds import shorten
from agentic._values.folding import MIN_PART, Deduplicator
from agentic._values.parts import Masked, Path, Repeat, SharedPart, Spilled, Stored
from agentic._values.snapshotter import Snapshotter, decode, encode
from agentic._values.spill_file import SpillFile

_MANY_ITEMS = 64  # enough to tell that a list is long
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Snapshot:
    """One value as bounded, masked JSON. Its content never changes, so any thread may read it."""

    __slots__ = ("_content",)

    def __init__(self, content: Stored | msgspec.Raw) -> None:
        """`content` is JSON text. A reader passes a file's raw bytes, which are parsed only if they are needed."""
        self._content = content

    @classmethod
    def of(cls, plain: object) -> Snapshot:
        """Return the snapshot of plain data, unmasked. An application's value goes through a `Snapshotter` instead."""
        return cls(encode(plain))

    def json(self) -> str:
        """Return the whole value as compact JSON."""
        content = self._content
        return content if type(content) is str else parts.whole(self.stored())

    def json_as_saved(self) -> str:
        """Return the whole value as JSON. An unparsed one stays as its file spells it, which is quicker."""
        content = self._content
        return str(content, "utf-8") if isinstance(content, msgspec.Raw) else self.json()

    def value(self) -> Any:
        """Return the value as new lists, dicts and scalars."""
        content = self._content
        return msgspec.json.decode(content) if isinstance(content, msgspec.Raw) else decode(self.json())

    def parse(self) -> Any:
        """Return `value()`, and release the raw bytes of the file that the snapshot was read from."""
        value = self.value()
        if isinstance(self._content, msgspec.Raw):
            self._content = encode(value)  # another program may have saved it with spaces or escapes
        return value

    def preview(self) -> str:
        """Return JSON that starts as the value does. It is cheap even if the whole would expand to gigabytes."""
        return parts.preview(self.stored())

    def members(self) -> dict[str, Snapshot]:
        """Return the members of a snapshot that is a JSON object."""
        content = self._content
        found: Mapping[str, Stored | msgspec.Raw]
        if isinstance(content, dict):
            found = content
        elif isinstance(content, msgspec.Raw):
            found = _decode_members(content)
        else:
            found = parts.members(self.json())
        return {name: Snapshot(member) for name, member in found.items()}

    def items(self) -> list[str]:
        """Return the JSON of each item of a snapshot that is a list."""
        return parts.split(self.json())

    def item_count(self) -> int:
        """Return the length of a snapshot that is a list."""
        stored = self.stored()
        if isinstance(stored, Masked):
            stored = stored.stored
        return stored.length if isinstance(stored, SharedPart) else len(self.items())

    def items_between(self, start: int, stop: int) -> list[str]:
        """Return the JSON of a range of a list's items. It is cheap near the end of a list that has grown."""
        stored = self.stored()
        if isinstance(stored, Masked) and isinstance(stored.stored, SharedPart) and stored.stored.kind == "[":
            items = parts.join("[", parts.items_between(stored.stored, start, stop))
            return parts.split(stored.snapshotter.remask(items))
        if not isinstance(stored, SharedPart):
            return self.items()[start:stop]
        if start == 0 and stop >= stored.length:
            return parts.items_of(stored)
        return parts.items_between(stored, start, stop)

    def is_stored_as_continuing(self, earlier: Snapshot) -> bool:
        """Whether the value refers to all of an earlier one for its start. If not, it may still begin the same."""
        stored = self.stored()
        other = earlier.stored()
        if isinstance(stored, SharedPart) and isinstance(other, SharedPart):
            return parts.refers_to_all_of(stored, other)
        return False

    def fragments(self) -> Iterator[str]:
        """Yield JSON texts that together hold all of the value: a long list comes item by item.

        An item that several snapshots share is the same text in each, so a search needs to read it only once.
        """
        stored = self.stored()
        if isinstance(stored, dict):
            for name, member in stored.items():
                yield encode(name)
                yield from Snapshot(member).fragments()
        elif isinstance(stored, SharedPart) and stored.kind == "[":
            yield from parts.items_of(stored)
        else:
            yield self.json()

    def is_long(self) -> bool:
        """Whether the value is long enough to share items with other snapshots."""
        return not isinstance(self._content, str | msgspec.Raw)

    def has_gaps(self) -> bool:
        """Whether a loaded value repeats part of another call's, and a kill kept that call from reaching the file."""
        return parts.has_gaps(self.stored())

    def size(self) -> int:
        """Return the bytes that the snapshot takes in memory, without what it shares with earlier snapshots."""
        return parts.size_of(self.stored())

    def masked(self, snapshotter: Snapshotter, keep_names: bool = False) -> Snapshot:
        """Return the snapshot without the secrets that were learnt after it was taken.

        `keep_names` leaves the top-level keys alone, for an object whose keys are the names of parameters.
        """
        stored = self.stored()
        masked = parts.masked(stored, snapshotter, keep_names)
        return self if masked is stored else Snapshot(masked)

    def shortened(self, keep: int) -> Snapshot:
        """Return the snapshot cut to about its first `keep` characters. A short snapshot stays as it is."""
        return Snapshot(shorten(self.json(), keep)) if self.is_long() else self

    def for_file(self, path: Path, repeats: list[Repeat]) -> str:
        """Return the JSON with a placeholder for each repeated stretch, and add what those stand for to `repeats`."""
        content = self._content
        return content if type(content) is str else parts.in_file(self.stored(), path, repeats)

    def stored(self) -> Stored:
        """Return the internal form, which only this package may look into."""
        if isinstance(self._content, msgspec.Raw):
            self._content = encode(self.value())
        return self._content

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Snapshot) and self.json() == other.json())

    def __hash__(self) -> int:
        return hash(self.json())

    def __reduce__(self) -> tuple[type[Snapshot], tuple[str]]:
        """Copy or pickle the whole value, with no tie to the run."""
        return Snapshot, (self.json(),)

    def __repr__(self) -> str:
        return f"Snapshot({self.preview()})"


NULL = Snapshot("null")
EMPTY_OBJECT = Snapshot("{}")


class GrowingList(NamedTuple):
    """The JSON of a list that goes on from an earlier one. It comes item by item, to spare joining and splitting."""

    items: list[str]
    added: str
    """The JSON of a list of the items that are new."""


class ValueStore:
    """Keeps the snapshots of one run, with each repeated stretch only once. Any thread may use it."""

    __slots__ = ("_deduplicators", "_spill_file", "size")

    def __init__(self) -> None:
        self.size = 0
        """Roughly the bytes of all snapshots so far."""
        self._deduplicators: dict[bool, Deduplicator] = {}  # by `is_withheld`
        self._spill_file: SpillFile | None = None

    def add(self, json: str | GrowingList, is_withheld: bool = False, is_lasting: bool = True) -> Snapshot:
        """Make the snapshot of JSON text that a `Snapshotter` has made.

        Args:
            json: the text.
            is_withheld: no file gets this value, so no saved value may refer to it.
            is_lasting: False for a value that will be replaced, to which later ones must not refer.
        """
        if not isinstance(json, str) and sum(map(len, json.items[:_MANY_ITEMS])) < MIN_PART:
            json = parts.join("[", json.items)
        if isinstance(json, str) and len(json) < MIN_PART:
            self.size += len(json)
            return NULL if json == "null" else Snapshot(json)
        deduplicator = self._deduplicators.get(is_withheld)
        if deduplicator is None:
            deduplicator = self._deduplicators.setdefault(is_withheld, Deduplicator())
        if isinstance(json, str):
            snapshot = Snapshot(deduplicator.fold(json, is_lasting))
        else:
            snapshot = Snapshot(deduplicator.fold_list(json.items, is_lasting))
        self.size += MIN_PART + snapshot.size()
        return snapshot

    def forget_earlier(self) -> None:
        """Let no later snapshot refer to an earlier one."""
        for deduplicator in list(self._deduplicators.values()):
            deduplicator.reset()

    def drop_caches(self) -> None:
        """Free the memory that only speeds up the next turn of a conversation."""
        for deduplicator in list(self._deduplicators.values()):
            deduplicator.drop_cache()

    def spill(self, snapshot: Snapshot, folder: str) -> None:
        """Move the long texts of a snapshot to a temporary file in `folder`. The snapshot reads as before."""
        parts.spill(snapshot.stored(), self._file_in(folder))

    def spilled(self, json: str, folder: str) -> Snapshot:
        """Return a snapshot of this text that is in the temporary file from the start."""
        file = self._file_in(folder)
        return Snapshot(Spilled(file, *file.put(json)))

    def _file_in(self, folder: str) -> SpillFile:
        if self._spill_file is None:
            self._spill_file = SpillFile(folder)
        return self._spill_file
