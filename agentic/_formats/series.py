"""Finds the values that vary from event to event at one place of a stream, wherever that place is.

Such strings may be the pieces of a secret, and such numbers its tokens, so a `wire` can't keep them as they came.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentic._formats.events import POSITIONS, SLOT

_KINDS = frozenset({"type", "event_type"})  # these say what an object is
_WITH_STATUS = frozenset({("response",), ("item",), ("interaction",)})  # whose `status` is one of a few words
_CHOICES = frozenset({"choices", "candidates"})


class Column(dict[str, int]):
    """Stands in a template for a number that differs among the template's events."""

    def __init__(self, numbers: tuple[int, ...]) -> None:
        super().__init__({SLOT: -1})
        self.numbers = numbers


@dataclass
class Cell:
    """One string or number in a template."""

    holder: Any
    """The object or list that has the value."""
    key: str | int

    def value(self, event_number: int) -> Any:
        """Return the value in one of the template's events, which are numbered from 0."""
        value = self.holder[self.key]
        return value.numbers[event_number] if isinstance(value, Column) else value


@dataclass
class Series:
    """The strings, or else the numbers, that a stream has at one place."""

    names: tuple[str, ...]
    """The names of the fields that lead to the place."""
    cells: list[Cell]
    values: list[Any]
    """In the order in which they came."""
    positions: list[int]
    """For each value, the position of its event in the stream."""

    def replace(self, replacement: object) -> None:
        """Put something else in the templates, in place of each of the values."""
        for cell in self.cells:
            cell.holder[cell.key] = replacement


class _Place(NamedTuple):
    """Where a value stands in an event. The items of a list share a place."""

    names: tuple[str, ...]
    owner: tuple[str, ...]
    """The indexes of the choice, block or item that the value belongs to."""
    is_text: bool


def varying_series(templates: list[object], order: list[int]) -> Iterator[Series]:
    """Yield a series for each place at which the events differ. `order` has the index of each event's template."""
    positions: list[list[int]] = [[] for _ in templates]
    for position, index in enumerate(order):
        positions[index].append(position)
    places: dict[_Place, dict[int, list[Cell]]] = {}
    for index, template in enumerate(templates):
        for place, cell in _cells(template, (), ()):
            places.setdefault(place, {}).setdefault(index, []).append(cell)
    for place, cells_by_template in places.items():
        if _varies(list(cells_by_template.values())):
            yield _series(place.names, cells_by_template, positions)


def _cells(holder: object, names: tuple[str, ...], owner: tuple[str, ...]) -> Iterator[tuple[_Place, Cell]]:
    """Yield the strings and numbers in an object or a list, at any depth, except for structure and slots."""
    members: list[tuple[str | int, object, tuple[str, ...]]] = []
    if isinstance(holder, list):
        members = [(index, item, names) for index, item in enumerate(holder)]
    elif isinstance(holder, dict) and SLOT not in holder:
        is_owner = not names or names[-1] in _CHOICES
        if is_owner:
            owner += tuple(f"{name}={holder[name]}" for name in holder if name in POSITIONS and holder[name])
        for name, item in holder.items():
            if not _is_structure(names, name, item):
                members.append((name, item, (*names, name)))
    for key, value, path in members:
        if isinstance(value, str):
            if value:
                yield _Place(path, owner, is_text=True), Cell(holder, key)
        elif type(value) in (int, float, Column):
            yield _Place(path, owner, is_text=False), Cell(holder, key)
        else:
            yield from _cells(value, path, owner)


def _is_structure(names: tuple[str, ...], name: str, value: object) -> bool:
    """Whether a field gives the kind, the status or the index of the object that `names` lead to."""
    if isinstance(value, str):
        return name in _KINDS or (name == "status" and names in _WITH_STATUS)
    return isinstance(value, int) and name in POSITIONS


def _varies(cells_of_templates: list[list[Cell]]) -> bool:
    """Whether any two events have different values at a place."""
    variants = set()
    for cells in cells_of_templates:
        values = tuple(cell.holder[cell.key] for cell in cells)
        if any(isinstance(value, Column) for value in values):
            return True
        variants.add(values)
    return len(variants) > 1


def _series(names: tuple[str, ...], cells_by_template: dict[int, list[Cell]], positions: list[list[int]]) -> Series:
    events = sorted(
        (position, index, event_number)
        for index in cells_by_template
        for event_number, position in enumerate(positions[index])
    )
    series = Series(names, [cell for cells in cells_by_template.values() for cell in cells], [], [])
    for position, index, event_number in events:
        for cell in cells_by_template[index]:
            series.values.append(cell.value(event_number))
            series.positions.append(position)
    return series
