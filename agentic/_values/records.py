"""Reads a list of flat records, such as messages or rows, all at once. That is far quicker than member by member.

A record is flat if it is a dict of scalars under ordinary keys. Any list on which a rule of the walk might act is left
to the walk.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

from agentic._secrets import siblings
from agentic._values.media import MIN_TEXT

MIN_RECORDS = 8
"""Fewer records are as quick to walk."""


class Records(NamedTuple):
    """A list of flat records, as it was at one moment."""

    copies: list[dict[str, Any]]
    strings: list[str]
    """Their keys and texts."""
    members: int
    """How many members they have together."""


def flat_records(items: Sequence[Any], max_members: int, is_ordinary_key: Callable[[str], bool]) -> Records | None:
    """Return the items as records, or None if they need a walk."""
    if not _are_all(items, dict) or sum(map(len, items)) > max_members:
        return None
    copies = list(map(dict.copy, items))  # each in one step, since another thread may be changing it
    values = list(chain.from_iterable(map(dict.values, copies)))
    texts = values
    if not _are_all(values, str):
        if not all(is_plain_scalar(value) for value in values if type(value) is not str):
            return None
        texts = [value for value in values if type(value) is str]
    keys = list(chain.from_iterable(copies))
    if not _are_all(keys, str) or not all(map(is_ordinary_key, set(keys))):
        return None
    may_have_media = any(" " not in text[:MIN_TEXT] for text in texts if len(text) >= MIN_TEXT)
    if may_have_media or siblings.may_have_label(texts):
        return None
    return Records(copies, keys + texts, len(values))


def is_plain_scalar(value: object) -> bool:
    """Whether a value is None, a bool or a number that JSON holds exactly."""
    if type(value) is int:
        return value.bit_length() < 64
    return value is None or type(value) is bool or (type(value) is float and math.isfinite(value))


def _are_all(values: Iterable[object], kind: type) -> bool:
    """Whether all values have exactly this type."""
    return all(map(operator.is_, map(type, values), repeat(kind)))
