"""Prepares snapshots for the viewer's page. Repeated items are sent once, and the page's script expands them."""

from typing import Any, TypeAlias

from agentic._values.folding import Deduplicator
from agentic._values.parts import SharedPart, Stored, split, stretches, whole
from agentic._values.snapshot import Snapshot

Value: TypeAlias = "str | int | list[tuple[str, Value]]"
"""JSON text, the number of a part, or the members of an object."""


class TooLargeError(Exception):
    """The values are larger than a page may hold."""


class PartTable:
    """Collects the shared parts that one page's values refer to, for loaded runs that are shown whole."""

    def __init__(self) -> None:
        self._numbers: dict[SharedPart, int] = {}
        self._parts: list[SharedPart] = []

    def add(self, snapshot: Snapshot) -> Value:
        """Add a snapshot's parts to the table, and return the form in which the page gets the snapshot."""
        return self._value(snapshot.stored())

    def parts(self) -> list[dict[str, Any]]:
        """Return the description of each part, in order. Describing a part may add its sources to the table."""
        return [{"kind": part.kind, "pieces": self._pieces(part)} for part in self._parts]

    def _value(self, stored: Stored) -> Value:
        if isinstance(stored, SharedPart):
            return self._number(stored)
        if isinstance(stored, dict):
            return [(name, self._value(member)) for name, member in stored.items()]
        return whole(stored)

    def _number(self, part: SharedPart) -> int:
        """Return a part's number in the table, adding the part if it is new."""
        if part not in self._numbers:
            self._numbers[part] = len(self._parts)
            self._parts.append(part)
        return self._numbers[part]

    def _pieces(self, part: SharedPart) -> list[dict[str, Any]]:
        """Return a part as a list of pieces, each of which has items or refers to a range of another part."""
        own = split(whole(part.own))
        items = [self._value(part.inner[index]) if index in part.inner else item for index, item in enumerate(own)]
        pieces: list[dict[str, Any]] = []
        for _, at, count, ref in stretches(part):
            if ref is None:
                pieces.append({"count": count, "items": items[at : at + count]})
            elif ref.source in part.sources:
                pieces.append({"count": count, "source": self._number(part.sources[ref.source]), "start": ref.start})
            else:  # the source never reached the file, and the placeholder says what is missing
                pieces.append({"count": count, "items": [items[at]]})
        return [piece for piece in pieces if piece["count"]]


class FreshPartTable(PartTable):
    """A `PartTable` that folds the values anew, and raises `TooLargeError` past `max_chars`.

    The values' own parts won't do: a live run's are unmasked, and some may belong to calls that the page doesn't show.
    """

    def __init__(self, max_chars: int) -> None:
        super().__init__()
        self._deduplicator = Deduplicator()
        self._remaining_chars = max_chars

    def add(self, snapshot: Snapshot) -> Value:
        json = snapshot.json()
        self._remaining_chars -= len(json)
        if self._remaining_chars < 0:
            raise TooLargeError
        return self._value(self._deduplicator.fold(json, is_lasting=True))
