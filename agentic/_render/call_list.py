"""The finished calls under one parent, as a summary lists them: a call's earlier siblings, or its children."""

import sys
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from agentic._render import entries
from agentic._tree.node import Live, Node, Owner
from agentic._tree.query import Query
from agentic._tree.view import Audience, shows_values

_number = attrgetter("recorded.number")


class Style:
    """What all the entries of one summary have in common."""

    __slots__ = ("audience", "limit", "query", "run")

    def __init__(self, query: Query, audience: Audience, run: Owner | None, limit: int) -> None:
        self.query, self.audience, self.run, self.limit = query, audience, run, limit

    def bars(self, node: Node) -> bool:
        """Whether the node is neither shown nor expanded."""
        exclude = self.query.exclude
        return (self.query.level or node.render) == "silent" or (exclude is not None and exclude.match(node.path))

    def includes(self, node: Node) -> bool:
        return self.query.include is None or self.query.include.match(node.path)

    def entry(self, node: Node, label: str, indent: int, is_brief: bool = False) -> str:
        write = entries.brief_entry if is_brief else entries.entry
        return write(node, label, indent, self.query.level or node.render, self.limit, self.audience)


class CallList:
    """One list of one summary. It is used under the run's lock.

    A block is the text of one of its calls, with whatever shows of that call's subtree.
    """

    def __init__(self, style: Style, label: str, indent: int, window: int) -> None:
        """`label` is the parent's, and `window` is the query's `siblings` or `children`."""
        self._style, self._label, self._indent, self._window = style, label, indent, window
        self._redactor = None if style.run is None else style.run.snapshotter.redactor
        self._version = 0 if self._redactor is None else self._redactor.version
        self._key = self._brief_key = sys.intern(f"{style.query.level} {indent} {style.limit}")
        if style.query.results != -1:
            self._brief_key = sys.intern(f"{self._key} brief")
        self._pool: list[Node] = []
        self._end = 0  # the calls are the first so many of the pool
        self._is_all_visible = False
        self._forgotten = 0  # how many visible calls came before the pool, and have left memory

    def take(self, calls: list[Node]) -> None:
        """List these calls, in place of a parent's own."""
        self._pool, self._end = calls, len(calls)

    def take_children(self, parent: Node, before: Node | None = None) -> None:
        """List the parent's children; or only those that began before one of them."""
        query, pool = self._style.query, parent.children
        if self._style.run is not None and (index := parent.live.children) is not None:
            pool = index.finished if index.not_silent is None or query.level else index.not_silent
            if not query.filtered:
                self._is_all_visible = True
                self._forgotten = index.forgotten - (0 if query.level else index.forgotten_silent)
        self._pool = pool
        if before is None:
            self._end = len(pool)
        elif before.recorded.path is None:
            self._end = pool.index(before) if before in pool else len(pool)
        else:
            self._end = bisect_left(pool, before.recorded.number, key=_number)

    def blocks(self) -> list[str]:
        """All that the query allows, from the oldest."""
        if self._window != -1 or not self._is_all_visible or self._style.audience != "prompt":
            return list(self.newest_first())[::-1]
        calls = self._pool[: self._end]
        if self._version:
            self._drop_outdated([each.live for each in calls if each.live.entry_version != self._version])
        if (results := self._style.query.results) == -1:
            return self._kept_entries(calls, is_brief=False)
        older = max(len(calls) - self.in_strides(results), 0)
        return self._kept_entries(calls[:older], is_brief=True) + self._kept_entries(calls[older:], is_brief=False)

    def newest_first(self) -> Iterator[str]:
        """The same blocks, each made only when it is asked for."""
        results = self._style.query.results
        with_results = self._end if results == -1 else self.in_strides(results)
        for age, node in enumerate(islice(self._visible(), self._most())):
            yield self._block(node, is_brief=age >= with_results)

    def count(self) -> int:
        """How many blocks there are."""
        return self._count_visible(self._most())

    def in_strides(self, allowed: int) -> int:
        """How many of the latest calls to keep of those allowed, so that whole strides go, but not the last call."""
        stride = self._style.query.stride
        if stride == 1 or allowed == 0:
            return allowed
        dropped = max(self._forgotten + self._count_visible(self._end) - allowed, 0)
        return max(allowed - (-dropped % stride), 1)

    def _most(self) -> int:
        return self._end if self._window == -1 else min(self.in_strides(self._window), self._end)

    def _count_visible(self, at_most: int) -> int:
        return at_most if self._is_all_visible else sum(1 for _ in islice(self._visible(), at_most))

    def _visible(self) -> Iterator[Node]:
        """The calls of which something shows, newest first."""
        calls = map(self._pool.__getitem__, range(self._end - 1, -1, -1))
        return calls if self._is_all_visible else filter(self._shows, calls)

    def _shows(self, node: Node) -> bool:
        if node.status == "running" or self._style.bars(node):
            return False
        return self._style.includes(node) or any(self._below(node, self._indent, whole=False))

    def _block(self, node: Node, is_brief: bool) -> str:
        style = self._style
        if not style.query.filtered:
            return self._own(node, is_brief)
        shown, branch = style.includes(node), style.query.branch
        whole = shown and branch is not None and (branch.match(node.name) or branch.match(node.path))
        below = [style.entry(*each, is_brief) for each in self._below(node, self._indent + shown, whole)]
        return "\n".join([self._own(node, is_brief), *below] if shown else below)

    def _below(self, top: Node, indent: int, whole: bool) -> Iterator[tuple[Node, str, int]]:
        """What shows of a call's subtree, each node with its label and indent."""
        include = self._style.query.include
        stack = [(top, self._label, indent)]
        while stack:
            node, label, indent = stack.pop()
            label = entries.label_below(label, node)
            if node is not top:
                if self._style.bars(node):
                    continue
                if whole or (include is not None and include.match(node.path)):
                    yield node, label, indent
                    indent += 1
            if not is_sealed(node) and (whole or (include is not None and include.reach_below(node.path))):
                stack += ((child, label, indent) for child in reversed(node.children))

    def _kept_entries(self, calls: list[Node], is_brief: bool) -> list[str]:
        """The entries of live calls, none of which keeps an outdated one."""
        key, render = self._brief_key if is_brief else self._key, self._own
        return [each.live.entry if each.live.entry_key is key else render(each, is_brief) for each in calls]

    def _own(self, node: Node, is_brief: bool) -> str:
        """Its own entry, which a live node keeps for the next summary."""
        live, style, key = node.live, self._style, self._brief_key if is_brief else self._key
        lasting = live.run is not None and live.run is style.run and shows_values(node, style.audience)
        if lasting and live.entry_version != self._version:
            self._drop_outdated([live])
        if lasting and live.entry_key is key:
            return live.entry
        entry = style.entry(node, entries.label_below(self._label, node), self._indent, is_brief)
        if lasting:
            live.entry, live.entry_key, live.entry_version = entry, key, self._version
        return entry

    def _drop_outdated(self, older: list[Live]) -> None:
        """Of entries that were kept at an earlier version, drop those that may show a secret learnt since."""
        older = [live for live in older if live.entry_key is not None]
        if not older or self._redactor is None:
            return
        may_show, oldest = self._redactor.may_show_in, min([live.entry_version for live in older])
        is_any_outdated = may_show("\0".join([live.entry for live in older]), oldest)
        for live in older:
            if is_any_outdated and may_show(live.entry, live.entry_version):
                live.entry_key = None
            live.entry_version = self._version


def is_sealed(node: Node) -> bool:
    """Whether `compress` hides all that is below the node."""
    return node.compress and node.status != "running"
