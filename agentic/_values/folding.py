"""Folding: replaces what a long snapshot repeats of an earlier one with a reference, so that it is kept once.

A conversation that grows by a message a turn is the usual case. `parts.py` describes the form that comes out.
"""

import itertools
import operator
import weakref
from collections.abc import Iterator

from agentic._values.parts import Ref, SharedPart, Stored, items_of, join, members, size_of, split, stretches

MIN_PART = 1024
"""JSON that is shorter than this is kept as plain text."""
_MIN_INNER = 4096  # a list's shorter items are shared whole or not at all, which spares looking into each message
_MIN_REPEAT = 256  # a shorter stretch is cheaper to write again
_MAX_NESTING = 12
# Once a chain of references holds this many bytes, a value is kept whole again, so earlier ones can leave memory.
_MAX_CHAIN_BYTES = 32 << 20
_MIN_LINK_BYTES = 16 << 10  # the least that a part counts for, so a chain has at most 2,048 links
_ANCHORS_PER_PART = 32
_MIN_ANCHOR_CHARS = 16
_MAX_ANCHORS = 20_000
# These two bound the work on one value.
_MAX_MISSES = 16
_MAX_SOURCES = 8


class Deduplicator:
    """Folds the snapshots of one run. It keeps none of them alive, and any thread may use it.

    It finds an earlier part by its anchors: a few evenly spaced items, whose hashes it remembers.
    """

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._anchors: dict[int, tuple[weakref.ref[SharedPart], int]] = {}  # by the item's hash: its part and its index
        self._recent: dict[int, list[str]] = {}  # see `SharedPart.recent`

    def fold(self, json: str, is_lasting: bool, nesting: int = 0) -> Stored:
        """Return the form in which to keep a snapshot. Later snapshots may refer to it only if it `is_lasting`."""
        if len(json) < MIN_PART or nesting > _MAX_NESTING or json[0] not in '"[{':
            return json
        kind = json[0]
        if kind == "{":
            by_key = members(json)
            if any(len(member) >= MIN_PART for member in by_key.values()):
                return {key: self.fold(member, is_lasting, nesting + 1) for key, member in by_key.items()}
        return self._part(kind, split(json), json, is_lasting, nesting)

    def fold_list(self, items: list[str], is_lasting: bool) -> SharedPart:
        """Return what `fold` does for a long list, given the JSON of each item."""
        return self._part("[", items, None, is_lasting, nesting=0)

    def _part(self, kind: str, items: list[str], json: str | None, is_lasting: bool, nesting: int) -> SharedPart:
        """Return the part that has these items. `json` is that of the whole, if it is at hand."""
        own: list[Stored] = []  # the new items, and a placeholder for each repeated stretch
        refs = []
        sources = {}
        done = 0
        for first, source, start, count in self._find_repeats(kind, items):
            own += self._fold_items(kind, items[done:first], is_lasting, nesting)
            refs.append(Ref(len(own), source.id, start, count))
            own.append(f"…[repeated: {count} lines]" if kind == '"' else f'{{"repeated":{count}}}')
            sources[source.id] = source
            done = first + count
        own += self._fold_items(kind, items[done:], is_lasting, nesting)

        inner: dict[int, Stored] = {}
        if kind == "[":
            inner = {index: item for index, item in enumerate(own) if not isinstance(item, str)}
        if refs or inner or json is None:
            json = join(kind, [item if isinstance(item, str) else "null" for item in own])
        part = SharedPart(next(self._ids), kind, json, inner, len(items), refs, sources, self._recent)
        longest_chain = max((source.chain_bytes for source in sources.values()), default=0)
        part.chain_bytes = max(size_of(part), _MIN_LINK_BYTES) + longest_chain
        part.cache_items(items)
        if is_lasting:
            self._add_anchors(part, items)
        return part

    def reset(self) -> None:
        """Let no later snapshot refer to an earlier one. The parts' ids go on counting."""
        self._anchors = {}
        self._recent.clear()

    def drop_cache(self) -> None:
        """Free the expanded items of the latest parts, which only speed up the next turn."""
        self._recent.clear()

    def _fold_items(self, kind: str, items: list[str], is_lasting: bool, nesting: int) -> list[Stored]:
        """Return the items that match no earlier stretch. A long item of a list is searched for its own repeats."""
        if kind != "[" or max(map(len, items), default=0) < _MIN_INNER:
            return [*items]
        return [item if len(item) < _MIN_INNER else self.fold(item, is_lasting, nesting + 1) for item in items]

    def _add_anchors(self, part: SharedPart, items: list[str]) -> None:
        """Remember a few of a part's items, by which later snapshots can find the part."""
        if len(self._anchors) > _MAX_ANCHORS:
            newest = list(self._anchors.items())[-_MAX_ANCHORS // 2 :]
            self._anchors = dict(newest)
        reference = weakref.ref(part)
        spacing = len(items) // _ANCHORS_PER_PART + 1
        for index in reversed(range(0, len(items), spacing)):
            if index == 0 or len(items[index]) >= _MIN_ANCHOR_CHARS:
                key = hash(items[index])
                self._anchors.pop(key, None)  # so that the newest are last
                self._anchors[key] = (reference, index)

    def _find_repeats(self, kind: str, items: list[str]) -> Iterator[tuple[int, SharedPart, int, int]]:
        """Yield each stretch of items that an earlier part has too.

        Each is a tuple of its start in `items`, the earlier part, its start in that part, and its length.
        """
        expanded: dict[SharedPart, list[str]] = {}
        done = 0
        misses = 0
        next_index = 0
        while self._anchors and next_index < len(items):
            index = next_index
            next_index += 1
            anchor = self._anchors.get(hash(items[index]))
            if anchor is None:
                continue
            reference, source_index = anchor
            source = reference()
            if source is None or source.kind != kind or source.chain_bytes >= _MAX_CHAIN_BYTES:
                continue
            source_items = expanded.get(source) or self._recent.get(source.id) or items_of(source)
            expanded[source] = source_items
            # Extend the match in both directions from the anchor.
            before = _common_prefix_length(items[done:index][::-1], source_items[:source_index][::-1])
            count = before + _common_prefix_length(items[index:], source_items[source_index:])
            first = index - before
            if count >= _MIN_REPEAT or sum(map(len, items[first : first + count])) + count >= _MIN_REPEAT:
                original, start = _original_source(source, source_index - before, count)
                yield first, original, start, count
                done = first + count
                next_index = done
            else:
                misses += 1
            if misses == _MAX_MISSES or len(expanded) == _MAX_SOURCES:
                return


def _common_prefix_length(first: list[str], second: list[str]) -> int:
    """Return how many items at the start of two lists are equal."""
    if first[: len(second)] == second:  # as for a list that has grown
        return len(second)
    comparisons = itertools.chain(map(operator.eq, first, second), [False])
    return operator.indexOf(comparisons, False)


def _original_source(source: SharedPart, start: int, count: int) -> tuple[SharedPart, int]:
    """Return the earliest part that has this whole stretch, and its start there. Referring to it keeps chains short."""
    while True:
        for position, _, length, ref in stretches(source):
            if ref is not None and position <= start and start + count <= position + length:
                source = source.sources[ref.source]
                start = ref.start + start - position
                break
        else:
            return source, start
