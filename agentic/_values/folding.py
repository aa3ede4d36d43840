"""Finds what a run's long snapshots repeat of its earlier ones, so that it is kept once."""

import itertools
import operator
import weakref
from collections.abc import Iterator

from agentic._values.parts import Ref, SharedPart, Stored, items_of, join, members, size_of, split, stretches

MIN_PART = 1024
_MIN_INNER = 4096  # a list's shorter items are shared whole or not at all, which spares looking into each message
_MIN_REPEAT = 256  # a shorter stretch is cheaper to write again
_MAX_NESTING = 12
# Past this, a value is written whole again, and the earlier ones can leave memory. It is at most 2,048 links.
_MAX_CHAIN, _MIN_LINK = 32 << 20, 16 << 10
_ANCHORS = 32  # the items of a part by which it can be found again
_MAX_ANCHORS = 20_000
_MAX_MISSES, _MAX_SOURCES = 16, 8  # these bound the work on one value


class Folder:
    """Knows the parts of one run by a few items of each. It keeps none of them alive, and any thread may use it."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._anchors: dict[int, tuple[weakref.ref[SharedPart], int]] = {}  # by the item's hash: its part and its index
        self._recent: dict[int, list[str]] = {}

    def fold(self, json: str, is_lasting: bool, nesting: int = 0) -> Stored:
        """The form in which to keep a snapshot. Later ones refer to it only if it `is_lasting`."""
        if len(json) < MIN_PART or nesting > _MAX_NESTING or json[0] not in '"[{':
            return json
        kind = json[0]
        found = members(json) if kind == "{" else {}
        if any(len(member) >= MIN_PART for member in found.values()):
            return {key: self.fold(member, is_lasting, nesting + 1) for key, member in found.items()}
        items = split(json)
        own: list[Stored] = []
        refs, sources, done = [], {}, 0
        for first, source, start, count in self._repeats(kind, items):
            own += self._own(kind, items[done:first], is_lasting, nesting)
            refs.append(Ref(len(own), source.id, start, count))
            own.append(f"…[repeated: {count} lines]" if kind == '"' else f'{{"repeated":{count}}}')
            sources[source.id], done = source, first + count
        own += self._own(kind, items[done:], is_lasting, nesting)
        inner = {at: item for at, item in enumerate(own) if not isinstance(item, str)} if kind == "[" else {}
        if refs or inner:
            json = join(kind, [item if isinstance(item, str) else "null" for item in own])
        part = SharedPart(next(self._ids), kind, json, {**inner}, len(items), refs, sources, self._recent)
        part.chain = max(size_of(part), _MIN_LINK) + max((source.chain for source in sources.values()), default=0)
        part.remember(items)
        if is_lasting:
            self._anchor(part, items)
        return part

    def forget(self) -> None:
        """Let no later snapshot refer to an earlier one. The ids go on counting."""
        self._anchors = {}
        self._recent.clear()

    def rest(self) -> None:
        """Free what only speeds up the next turn."""
        self._recent.clear()

    def _own(self, kind: str, items: list[str], is_lasting: bool, nesting: int) -> list[Stored]:
        if kind != "[" or max(map(len, items), default=0) < _MIN_INNER:
            return [*items]
        return [item if len(item) < _MIN_INNER else self.fold(item, is_lasting, nesting + 1) for item in items]

    def _anchor(self, part: SharedPart, items: list[str]) -> None:
        if len(self._anchors) > _MAX_ANCHORS:
            self._anchors = dict(list(self._anchors.items())[-_MAX_ANCHORS // 2 :])
        reference = weakref.ref(part)
        for index in reversed(range(0, len(items), len(items) // _ANCHORS + 1)):
            if index == 0 or len(items[index]) >= 16:
                self._anchors.pop(key := hash(items[index]), None)  # so that the newest are last
                self._anchors[key] = (reference, index)

    def _repeats(self, kind: str, items: list[str]) -> Iterator[tuple[int, SharedPart, int, int]]:
        """Each stretch that an earlier part has too: where it starts, that part, where it starts there, its length."""
        anchors, opened = self._anchors, dict[SharedPart, list[str]]()
        done = misses = 0
        for index, anchor in enumerate(map(anchors.get, map(hash, items))):
            if anchor is None or index < done:
                continue
            source, at = anchor[0](), anchor[1]
            if source is None or source.kind != kind or source.chain >= _MAX_CHAIN:
                continue
            theirs = opened[source] = opened.get(source) or items_of(source)
            before = _common(items[done:index][::-1], theirs[:at][::-1])
            first, count = index - before, before + _common(items[index:], theirs[at:])
            if sum(map(len, items[first : first + count])) + count >= _MIN_REPEAT:
                yield first, *_origin(source, at - before, count), count
                done = first + count
            else:
                misses += 1
            if done == len(items) or misses == _MAX_MISSES or len(opened) == _MAX_SOURCES:
                return


def _common(ours: list[str], theirs: list[str]) -> int:
    """How many items two lists start with in common."""
    return operator.indexOf(itertools.chain(map(operator.eq, ours, theirs), [False]), False)


def _origin(source: SharedPart, start: int, count: int) -> tuple[SharedPart, int]:
    """If the source only refers to all these items itself, what it refers to. That keeps chains short."""
    while True:
        for position, _, length, ref in stretches(source):
            if ref is not None and position <= start and start + count <= position + length:
                source, start = source.sources[ref.source], ref.start + start - position
                break
        else:
            return source, start
