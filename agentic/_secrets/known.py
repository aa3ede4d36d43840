"""`KnownSecrets`: the secrets that a run has seen. A search costs what the text costs, however many they are.

A few secrets are searched for one by one. Many are found by blocks: the text is read as numbers of 4 or 8 bytes
at even steps, and wherever a secret stands, one of those blocks lies within its first characters. Each block that
can do so is in a table, which says where a secret may then start, and how long it is.
"""

import enum
import itertools
import json
import re
import sys
from collections import deque
from collections.abc import Iterator
from typing import Literal
from urllib.parse import quote, quote_plus

from agentic._secrets import heuristics
from agentic._secrets.names import Region
from agentic._secrets.patterns import regex
from agentic_exporters.support.interruptions import suppress

MIN_SECRET = 6
_MAX_KNOWN = 100_000
_FEW = 8
_ESCAPE_BEFORE = regex(r"(?:\\[nrt]|%[0-9A-F]{2}|\\u[0-9a-f]{4}|\x1b\[[\d;]*m)\Z")
_ESCAPED = regex(r"[^ -~]|[\\\"']")
_NEEDS_NO_ESCAPE = regex(r"[\w.~-]+", re.ASCII)
_NAME_GOES_ON = regex(r":(?:v?\d|latest|//)|[/-][A-Za-z\d]|\.[a-z]")
_serial_numbers = itertools.count()


class Reach(enum.Enum):
    """Where a known secret is masked."""

    ANYWHERE = enum.auto()
    WORD = enum.auto()
    """Only as a whole word."""
    ALONE = enum.auto()
    """Only as a whole word that doesn't start a longer name, as in `postgres:16` or `postgres/data`."""


def spellings(secret: str) -> list[str]:
    """Return a secret as it is, and as error messages, URLs, headers and JSON spell it, if long enough to follow."""
    return [spelling for spelling in _spellings(secret) if len(spelling) >= MIN_SECRET]


def _spellings(secret: str) -> Iterator[str]:
    yield secret
    if _NEEDS_NO_ESCAPE.fullmatch(secret):
        return
    escaped = secret.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    forms = [
        secret,
        secret.strip(),
        heuristics.without_scheme(secret),
        escaped,
        repr(secret)[1:-1],
        ascii(secret)[1:-1],
    ]
    forms += (quote(secret, ""), quote_plus(secret))
    # An error that quotes an error escapes twice. What lies between the escapes stays the same.
    forms += (part for part in _ESCAPED.split(secret, 64) if len(part) >= 16 and " " not in part)
    for spelling in dict.fromkeys(forms):
        yield spelling
        yield json.dumps(spelling, ensure_ascii=False)[1:-1]  # so that a snapshot can be searched as it is


class _Group:
    """Secrets of at least `shortest` characters, and the table of their blocks."""

    def __init__(self, width: int, step: int) -> None:
        self.shortest = width + step - 1
        self.secrets: dict[str, None] = {}
        self._width = width
        self._step = step
        self._format: Literal["Q", "I"] = "Q" if width == 8 else "I"
        # By block: its offset in each secret that has it, and that secret's length.
        self._places: dict[int, tuple[tuple[int, int], ...]] = {}
        self._waiting: deque[str] = deque()  # not yet in the table

    def add(self, secret: str) -> None:
        self._waiting.append(secret)
        self.secrets[secret] = None

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield each place where a secret stands, and that secret."""
        if len(self.secrets) <= _FEW:
            for secret in list(self.secrets):
                start = text.find(secret)
                while start >= 0:
                    yield start, secret
                    start = text.find(secret, start + len(secret))
            return
        self._index()
        data = _low_bytes(text)
        width = self._width
        for first in range(0, width, self._step):
            whole_blocks = max(len(data) - first, 0) // width
            blocks = memoryview(data)[first : first + whole_blocks * width].cast(self._format)
            for number in itertools.compress(itertools.count(), map(self._places.get, blocks)):
                for offset, length in self._places[blocks[number]]:
                    start = first + number * width - offset
                    secret = text[start : start + length]
                    if start >= 0 and secret in self.secrets:
                        yield start, secret

    def _index(self) -> None:
        """Put the waiting secrets' blocks in the table."""
        # A secret stops waiting only once it is in the table, so a search on another thread can't miss it.
        for secret in list(self._waiting):
            data = memoryview(_low_bytes(secret[: self.shortest]))
            for offset in range(self._step):
                block = data[offset : offset + self._width].cast(self._format)[0]
                place = (offset, len(secret))
                if place not in self._places.setdefault(block, (place,)):
                    self._places[block] += (place,)
            with suppress(ValueError):
                self._waiting.remove(secret)


def _new_groups() -> list[_Group]:
    return [_Group(width=8, step=8), _Group(width=4, step=4), _Group(width=4, step=2)]


def _low_bytes(text: str) -> bytes:
    """Return one byte for each character."""
    return text.encode() if text.isascii() else text.encode("utf-32-le", "surrogatepass")[::4]


class KnownSecrets:
    """A growing set of secrets. Any thread may add to it or search with it."""

    def __init__(self) -> None:
        self.serial = next(_serial_numbers)
        self.added = 0
        """How many secrets were ever added, forgotten ones included."""
        self.longest = 0
        self.shortest = sys.maxsize
        self.reach: dict[str, Reach] = {}
        """Each secret, and where it is masked."""
        self._groups = _new_groups()
        self._by_start: dict[str, list[str]] = {}

    def add(self, secret: str, reach: Reach) -> None:
        length = len(secret)
        if length < self.shortest:  # a call of `min` would let another thread's shorter one be lost
            self.shortest = length
        self.reach[secret] = reach
        _add_to_tables(secret, self._groups, self._by_start)
        self.longest = max(self.longest, len(secret))
        self.added += 1
        if len(self.reach) > _MAX_KNOWN:
            self._forget_some()

    def _forget_some(self) -> None:
        """Keep the earliest, which are the application's own keys, and the latest."""
        known = list(self.reach.items())
        kept = dict(known[: _MAX_KNOWN // 4] + known[-_MAX_KNOWN // 2 :])
        groups = _new_groups()
        by_start: dict[str, list[str]] = {}
        for secret in kept:
            _add_to_tables(secret, groups, by_start)
        self.reach = kept
        self._groups = groups
        self._by_start = by_start

    def find(self, text: str, in_words: bool = False) -> Iterator[Region]:
        """Yield the places of the secrets. With `in_words`, a plain word inside a longer one counts too."""
        for group in self._groups:
            if group.secrets:
                for start, secret in group.find(text):
                    end = start + len(secret)
                    if in_words or _is_in_reach(text, start, end, self.reach.get(secret, Reach.ANYWHERE)):
                        yield start, end

    def unfinished_at(self, text: str) -> int | None:
        """Return the start of a secret in the middle of which the text ends, if there is one."""
        for start in range(max(len(text) - self.longest, 0), len(text) - MIN_SECRET + 1):
            same_start = self._by_start.get(text[start : start + MIN_SECRET])
            if same_start and any(secret.startswith(text[start:]) for secret in same_start):
                return start
        return None


def _add_to_tables(secret: str, groups: list[_Group], by_start: dict[str, list[str]]) -> None:
    by_start.setdefault(secret[:MIN_SECRET], []).append(secret)
    next(group for group in groups if len(secret) >= group.shortest).add(secret)


def _is_in_reach(text: str, start: int, end: int, reach: Reach) -> bool:
    """Whether a secret of this reach is masked at this place, given the characters around it."""
    if reach is Reach.ANYWHERE:
        return True
    if _is_word_character(text[end : end + 1]) or (reach is Reach.ALONE and _NAME_GOES_ON.match(text, end)):
        return False
    before = text[max(start - 12, 0) : start]
    return not _is_word_character(before[-1:]) or bool(_ESCAPE_BEFORE.search(before))


def _is_word_character(character: str) -> bool:
    return character.isascii() and (character.isalnum() or character == "_")
