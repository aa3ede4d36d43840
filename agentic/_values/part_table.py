"""Snapshots as the page gets them. What they repeat is sent once, and `scripts/run/values.js` expands them."""

from typing import Any, TypeAlias

from agentic._values.folding import Folder
from agentic._values.parts import SharedPart, Stored, split, stretches, whole
from agentic._values.snapshot import Snapshot

Value: TypeAlias = "str | int | list[tuple[str, Value]]"
"""JSON text, the number of a part, or the members of an object."""


class TooLargeError(Exception):
    """The values don't fit in the room that the page has."""


class PartTable:
    """Collects the parts that one page's values refer to. It is for loaded runs that are shown whole."""

    def __init__(self) -> None:
        self._numbers: dict[SharedPart, int] = {}
        self._parts: list[SharedPart] = []

    def add(self, snapshot: Snapshot) -> Value:
        """The form in which the page gets a snapshot."""
        return self._value(snapshot.stored())

    def parts(self) -> list[dict[str, Any]]:
        """Each part by its number. Describing one may bring in its sources, so the list grows meanwhile."""
        return [{"kind": part.kind, "pieces": self._pieces(part)} for part in self._parts]

    def _value(self, stored: Stored) -> Value:
        if isinstance(stored, SharedPart):
            return self._number(stored)
        if isinstance(stored, dict):
            return [(name, self._value(member)) for name, member in stored.items()]
        return whole(stored)

    def _number(self, part: SharedPart) -> int:
        if part not in self._numbers:
            self._numbers[part] = len(self._parts)
            self._parts.append(part)
        return self._numbers[part]

    def _pieces(self, part: SharedPart) -> list[dict[str, Any]]:
        own = split(whole(part.own))
        items = [self._value(part.inner[at]) if at in part.inner else item for at, item in enumerate(own)]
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
    """Finds anew what values repeat, within a limit on their size.

    A live run's own parts are unmasked, and any tree's may belong to calls that the page doesn't show.
    """

    def __init__(self, room: int) -> None:
        super().__init__()
        self._folder, self._room = Folder(), room

    def add(self, snapshot: Snapshot) -> Value:
        json = snapshot.json()
        self._room -= len(json)
        if self._room < 0:
            raise TooLargeError
        return self._value(self._folder.fold(json, is_lasting=True))
