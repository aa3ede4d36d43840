"""Lists the finished calls under one parent for a summary: a call's earlier siblings, or its children."""

import sys
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

from agentic._render import entries
from agentic._tree.node import LiveRun, Node
from agentic._tree.node_tables import TableKey
from agentic._tree.query import Query
from agentic._tree.view import Audience, shows_values

_number = attrgetter("number")


@dataclass(slots=True)
class _CachedEntry:
    """A finished call's text in an earlier summary."""

    text: str
    key: str | None  # names the settings that it was made for. None once it is outdated
    version: int  # the redactor's, when the text was last known to show no secret


_ENTRIES = TableKey[_CachedEntry](is_cache=True)
_NOT_CACHED = _CachedEntry("", None, 0)


class Style:
    """The settings that all the entries of one summary share: its query, audience, run and length limit."""

    __slots__ = ("audience", "limit", "query", "run")

    def __init__(self, query: Query, audience: Audience, run: LiveRun | None, limit: int) -> None:
        self.query = query
        self.audience = audience
        self.run = run
        self.limit = limit  # the most characters of one value

    def hides(self, node: Node) -> bool:
        """Whether the node and its subtree are left out, because the node is silent or excluded."""
        level = self.query.level or node.render
        if level == "silent":
            return True
        exclude = self.query.exclude
        return exclude is not None and exclude.match(_path_to_match(node))

    def includes(self, node: Node) -> bool:
        """Whether the node passes the query's `include` filter."""
        return self.query.include is None or self.query.include.match(_path_to_match(node))

    def entry(self, node: Node, label: str, indent: int, is_brief: bool = False) -> str:
        """Return the text of one node at the query's level, or else at the node's own."""
        write = entries.brief_entry if is_brief else entries.entry
        return write(node, label, indent, self.query.level or node.render, self.limit, self.audience)


class CallList:
    """The siblings or the children in one summary. It is used under the run's lock.

    A block is the text of one of its calls, with whatever shows of that call's subtree.
    """

    def __init__(self, style: Style, label: str, indent: int, window: int) -> None:
        """Make an empty list. `label` is the parent's, and `window` is the query's `siblings` or `children`."""
        self._style = style
        self._label = label
        self._indent = indent
        self._window = window
        self._redactor = None if style.run is None else style.run.snapshotter.redactor
        self._version = 0 if self._redactor is None else self._redactor.version
        self._key = sys.intern(f"{style.query.level} {indent} {style.limit}")  # interned, to be compared with `is`
        self._brief_key = self._key
        if style.query.results != -1:
            self._brief_key = sys.intern(f"{self._key} brief")
        self._cache = {} if style.run is None else style.run.tables.get(_ENTRIES)
        self._pool: list[Node] = []
        self._end = 0  # the listed calls are `_pool[:_end]`
        self._is_all_visible = False
        self._evicted = 0  # how many visible calls came before the pool, and have left memory

    def take(self, calls: list[Node]) -> None:
        """List these calls, in place of a parent's own."""
        self._pool = calls
        self._end = len(calls)

    def take_children(self, parent: Node, before: Node | None = None) -> None:
        """List the parent's children, or only the children that began before the child `before`."""
        query = self._style.query
        pool = parent.children
        index = None if self._style.run is None else parent.live.children
        if index is not None:
            pool = index.finished if index.not_silent is None or query.level else index.not_silent
            if not query.filtered:
                self._is_all_visible = True
                self._evicted = index.forgotten - (0 if query.level else index.forgotten_silent)
        self._pool = pool
        if before is None:
            self._end = len(pool)
        elif before.capture is None:
            self._end = pool.index(before) if before in pool else len(pool)
        else:
            self._end = bisect_left(pool, before.number, key=_number)

    def blocks(self) -> list[str]:
        """Return all the blocks that the query allows, oldest first."""
        if self._window != -1 or not self._is_all_visible or self._style.audience != "prompt":
            return list(self.newest_first())[::-1]
        calls = self._pool[: self._end]
        if self._version:
            cached = [self._cache.get(call.number, _NOT_CACHED) for call in calls]
            self._drop_outdated([entry for entry in cached if entry.version != self._version])
        results = self._style.query.results
        if results == -1:
            return self._cached_entries(calls, is_brief=False)
        older = max(len(calls) - self.round_to_stride(results), 0)
        return self._cached_entries(calls[:older], is_brief=True) + self._cached_entries(calls[older:], is_brief=False)

    def newest_first(self) -> Iterator[str]:
        """Yield the blocks that the query allows, newest first. Each is rendered only when it is asked for."""
        results = self._style.query.results
        with_results = self._end if results == -1 else self.round_to_stride(results)
        for age, node in enumerate(islice(self._visible(), self._max_blocks())):
            yield self._block(node, is_brief=age >= with_results)

    def count(self) -> int:
        """Return the number of blocks that the query allows."""
        return self._count_visible(self._max_blocks())

    def round_to_stride(self, allowed: int) -> int:
        """Return how many of the latest calls to keep: at most `allowed`, and at least one unless that is 0.

        Calls are dropped `stride` at a time, so that the start of the prompt changes seldom.
        """
        stride = self._style.query.stride
        if stride == 1 or allowed == 0:
            return allowed
        dropped = max(self._evicted + self._count_visible(self._end) - allowed, 0)
        return max(allowed - (-dropped % stride), 1)

    def _max_blocks(self) -> int:
        return self._end if self._window == -1 else min(self.round_to_stride(self._window), self._end)

    def _count_visible(self, at_most: int) -> int:
        return at_most if self._is_all_visible else sum(1 for _ in islice(self._visible(), at_most))

    def _visible(self) -> Iterator[Node]:
        """Return the calls that show in the summary, themselves or through a descendant, newest first."""
        calls = map(self._pool.__getitem__, range(self._end - 1, -1, -1))
        return calls if self._is_all_visible else filter(self._shows, calls)

    def _shows(self, node: Node) -> bool:
        if node.status == "running" or self._style.hides(node):
            return False
        return self._style.includes(node) or any(self._shown_descendants(node, self._indent, whole=False))

    def _block(self, node: Node, is_brief: bool) -> str:
        style = self._style
        if not style.query.filtered:
            return self._own_entry(node, is_brief)
        is_shown = style.includes(node)
        branch = style.query.branch
        whole = is_shown and branch is not None and (branch.match(node.name) or branch.match(_path_to_match(node)))
        indent_below = self._indent + 1 if is_shown else self._indent
        texts = [
            style.entry(descendant, label, indent, is_brief)
            for descendant, label, indent in self._shown_descendants(node, indent_below, whole)
        ]
        if is_shown:
            texts.insert(0, self._own_entry(node, is_brief))
        return "\n".join(texts)

    def _shown_descendants(self, top: Node, indent: int, whole: bool) -> Iterator[tuple[Node, str, int]]:
        """Yield each descendant that shows, with its label and indent. With `whole`, `include` doesn't filter them."""
        include = self._style.query.include
        stack = [(top, self._label, indent)]
        while stack:
            node, label, indent = stack.pop()
            label = entries.label_below(label, node)
            if node is not top:
                if self._style.hides(node):
                    continue
                if whole or (include is not None and include.match(_path_to_match(node))):
                    yield node, label, indent
                    indent += 1
            if is_compressed(node):
                continue
            if whole or (include is not None and include.reach_below(_path_to_match(node))):
                stack += ((child, label, indent) for child in reversed(node.children))

    def _cached_entries(self, calls: list[Node], is_brief: bool) -> list[str]:
        """Return the entries of live calls, from the cache where possible. Drop outdated entries first."""
        key = self._brief_key if is_brief else self._key
        cache = self._cache
        # This runs for every sibling in every summary, so it calls no function for an entry that is cached.
        return [
            entry.text if entry.key is key else self._own_entry(call, is_brief)
            for call in calls
            for entry in [cache.get(call.number, _NOT_CACHED)]
        ]

    def _own_entry(self, node: Node, is_brief: bool) -> str:
        """Return a call's entry without its subtree. A live call's entry is cached for the next summary."""
        style = self._style
        key = self._brief_key if is_brief else self._key
        run = node.live.run
        is_cached = run is not None and run is style.run and shows_values(node, style.audience)
        entry = self._cache.get(node.number, _NOT_CACHED) if is_cached else _NOT_CACHED
        if entry.version != self._version:
            self._drop_outdated([entry])
        if entry.key is key:
            return entry.text
        text = style.entry(node, entries.label_below(self._label, node), self._indent, is_brief)
        if is_cached and run is not None and run.has_in_memory(node):
            self._cache[node.number] = _CachedEntry(text, key, self._version)
        return text

    def _drop_outdated(self, older: list[_CachedEntry]) -> None:
        """Among entries from an earlier version of the redactor, drop those that may show a secret learnt since."""
        older = [entry for entry in older if entry.key is not None]
        if not older or self._redactor is None:
            return
        may_show = self._redactor.may_show_in
        oldest = min([entry.version for entry in older])
        is_any_outdated = may_show("\0".join([entry.text for entry in older]), oldest)
        for entry in older:
            if is_any_outdated and may_show(entry.text, entry.version):
                entry.key = None
            entry.version = self._version


def is_compressed(node: Node) -> bool:
    """Whether `compress` hides all that is below the node."""
    return node.compress and node.status != "running"


def _path_to_match(node: Node) -> str:
    """Return the path that a query's patterns are written for: the one that the node has without `agentic run`."""
    top = node
    while top.parent is not None and not top.parent.live.is_outer_root:
        top = top.parent
    return node.path if top.parent is None else top.name + node.path.removeprefix(top.path)
