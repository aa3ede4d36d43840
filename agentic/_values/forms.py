"""The saved description of a call's outcome, from which a rerun rebuilds it: its fidelity and its Python types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

Fidelity = Literal["", "exact", "masked", "cut", "described"]
"""How faithfully a record holds an outcome: exactly, with secrets masked, cut short, or only described.

It is empty if that isn't known.
"""

# Where an object keeps an attribute. `Shape.places` has one of these letters for each.
IN_DICT = "d"
IN_SLOT = "s"
IN_EXTRA = "e"  # of a pydantic model
IN_PRIVATE = "p"  # of a pydantic model
AS_FIELD = "f"  # of a named tuple
AS_CONTENT = "c"  # the content of a subclass of a list, a dict, a text or an exception group
AS_ARGS = "a"  # of an exception
AS_CAUSE = "r"  # of an exception

_FEW_MEMBERS = 8


class Shape(msgspec.Struct, omit_defaults=True, frozen=True):
    """The Python type that a piece of JSON stands for. JSON that stands for itself has no shape."""

    type: str
    name: str = ""  # of the class, as `module:qualified.name`
    layout: str = ""  # a checksum of the fields and slots that the class declares
    detail: str = ""  # such as a time zone, an encoding or a `maxlen`
    id: int = 0  # of an object that the value holds more than once; a shape of type `same` refers to it
    members: tuple[Shape | None, ...] = ()  # one shape for all members, one for each, or the distinct ones
    order: tuple[int, ...] = ()  # if `members` has the distinct shapes: each member's index into it
    places: str = ""  # empty if all the attributes are in `__dict__`
    unset: tuple[int, ...] = ()  # the positions of a pydantic model's attributes that aren't in its `fields_set`
    sizes: tuple[int, ...] = ()  # of the pieces in which a generator yielded a text or bytes

    def member(self, position: int) -> Shape | None:
        """Return the shape of the member at this position."""
        if self.order:
            return self.members[self.order[position]]
        if not self.members:
            return None
        return self.members[0 if len(self.members) == 1 else position]


def with_members(shape: Shape, members: Sequence[Shape | None]) -> Shape:
    """Return the shape with its members' shapes added. A shape that many members share is written once."""
    if not any(members):
        return shape
    distinct = {member: index for index, member in enumerate(dict.fromkeys(members))}
    if len(distinct) == 1:
        return msgspec.structs.replace(shape, members=tuple(distinct))
    if len(members) <= _FEW_MEMBERS:
        return msgspec.structs.replace(shape, members=tuple(members))
    order = tuple(distinct[member] for member in members)
    return msgspec.structs.replace(shape, members=tuple(distinct), order=order)


class State(msgspec.Struct, omit_defaults=True):
    """The data that a rerun needs, beside the snapshot of a call's result, to rebuild the result or the error."""

    shape: Shape | None = None
    data: Any = msgspec.UNSET  # of the result, unless the snapshot is the same
    error_shape: Shape | None = None
    error: Any = None
    changes_shape: Shape | None = None
    changes: Any = None  # what a tool changed in its framework's state, for the integration to do again
    marks: int = 0  # how often the outcome itself says `[redacted]`. Any further mark stands for a secret


class Form(msgspec.Struct, omit_defaults=True):
    """The description of a value's type in files of format 2. Later formats have a `Shape` instead."""

    type: str
    name: str = ""  # of the class
    each: Form | None = None  # the form of every member, if they all have the same
    members: dict[int, Form] = {}  # otherwise the members' forms, by position
    unset: list[int] = []  # the fields of a pydantic model that were left to their defaults
    sizes: list[int] = []  # of the pieces in which a generator yielded a text
