"""Finds where two versions of a prompt's text differ, and tells what kind of change that is."""

import re
from dataclasses import dataclass
from typing import Literal

from agentic._render.outline import plain
from agentic._secrets.names import CUT

Kind = Literal["order", "stamp", "number", "words"]

_STAMP = re.compile(
    r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*|\b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"  # a time
    r"|\b1\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b"  # a Unix time
    r"|\b[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}\b"  # a UUID
)
_NUMBER = re.compile(r"\d+")
_WORD = re.compile(r"\w+")
_MAX_EDIT = 200  # characters. A longer change is a new text
_MARGIN = 40


@dataclass(frozen=True)
class TextChange:
    """A small change between two texts."""

    kind: Kind
    at: int
    """How many characters come before it."""
    same_after: int
    """How many characters after it are the same."""
    before: str
    after: str
    """The new text around the change, as `before` is the old one."""


def common_start(first: str, second: str) -> int:
    """Return the length of the start that two texts share."""
    low = 0
    high = min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def small_change(old: str, new: str) -> TextChange | None:
    """Return the first change between two texts that differ, or None if the new one is another text altogether."""
    at = common_start(old, new)
    start = max(at - _MARGIN, 0)
    old_excerpt = old[start : at + _MARGIN]
    new_excerpt = new[start : at + _MARGIN]
    if CUT in old_excerpt or CUT in new_excerpt:
        return None  # the record has made this difference

    def change(kind: Kind, same_after: int) -> TextChange:
        return TextChange(kind, at, max(same_after, 0), plain(old_excerpt), plain(new_excerpt))

    same_end = common_start(old[at:][::-1], new[at:][::-1])
    edited = max(len(old), len(new)) - at - same_end
    if _is_in_stamp(old_excerpt, at - start) and _is_in_stamp(new_excerpt, at - start):
        if edited <= _MARGIN:
            return change("stamp", same_end)
        return change("stamp", common_start(_STAMP.sub("", old[start:]), _STAMP.sub("", new[start:])) - (at - start))
    if len(old) == len(new) and sorted(_WORD.findall(old)) == sorted(_WORD.findall(new)):
        return change("order", len(old) - at)
    if edited > _MAX_EDIT or edited > len(old) / 2:
        return None
    is_number = _NUMBER.sub("", old[at : len(old) - same_end]) == _NUMBER.sub("", new[at : len(new) - same_end])
    return change("number" if is_number else "words", same_end)


def _is_in_stamp(text: str, index: int) -> bool:
    return any(match.start() <= index <= match.end() for match in _STAMP.finditer(text))
