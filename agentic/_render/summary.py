"""Picks the nodes that a model is told about, and fits them into a budget."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import islice

from agentic._render import entries
from agentic._settings import configuration
from agentic._tree.node import Live, Node
from agentic._tree.query import Query
from agentic._tree.view import Audience, shows_values
from agentic_exporters.support.guard import Guard

_counting = Guard("count tokens with token_counter")


def summarize(node: Node, query: Query, audience: Audience = "prompt", earlier: list[Node] | None = None) -> str:
    """The text for a model; or, for the audience "file", as it is recorded. `earlier` stands in for the siblings."""
    with node.live.run.lock if node.live.run is not None else nullcontext():
        return _Summary(node, query, audience, earlier).text()


class _Summary:
    """The making of one summary. It runs under the run's lock."""

    def __init__(self, node: Node, query: Query, audience: Audience, earlier: list[Node] | None) -> None:
        self.node, self.query, self.audience = node, query, audience
        run = node.live.run
        self.settings = (run or configuration).settings
        self.limit = self.settings.max_prompt_chars

        self.ancestors: list[tuple[Node, str]] = []
        self.label, sealed = "", False
        for distance, ancestor in reversed(list(enumerate(node.ancestors()))):
            self.label = entries.label_below(self.label, ancestor)
            near = query.depth == -1 or distance < query.depth
            if near and not sealed and not self._bars(ancestor) and self._includes(ancestor):
                self.ancestors.append((ancestor, self.label))
            sealed = sealed or (ancestor.compress and ancestor.status != "running")

        self.indent = len(self.ancestors)
        self.redactor = None if run is None else run.snapshotter.redactor
        self.version = 0 if self.redactor is None else self.redactor.version
        self.key = sys.intern(f"{query.level} {self.indent} {self.limit}")
        self.is_live = run is not None and earlier is None
        self.pool, self.end = ([], 0) if sealed else self._earlier() if earlier is None else (earlier, len(earlier))

    def _earlier(self) -> tuple[list[Node], int]:
        """A list whose first so many items are the earlier siblings."""
        node, parent = self.node, self.node.parent
        if parent is None or self.query.siblings == 0 or self.query.level == "silent":
            return [], 0
        pool = parent.children
        if node.recorded.path is None:
            return pool, pool.index(node) if node in pool else len(pool)
        if node.live.run is not None and (index := parent.live.children) is not None:
            pool = index.finished if index.not_silent is None or self.query.level else index.not_silent
        return pool, bisect_left(pool, node.recorded.number, key=lambda sibling: sibling.recorded.number)

    def _bars(self, node: Node) -> bool:
        exclude = self.query.exclude
        return (self.query.level or node.render) == "silent" or (exclude is not None and exclude.match(node.path))

    def _includes(self, node: Node) -> bool:
        return self.query.include is None or self.query.include.match(node.path)

    def text(self) -> str:
        query = self.query
        if query.max_tokens is not None:
            return self._within(query.max_tokens)
        if query.siblings == -1 and self.is_live and not query.filtered and self.audience == "prompt":
            key, render, siblings = self.key, self._sibling, self.pool[: self.end]
            if self.version:
                self._drop_outdated([each.live for each in siblings if each.live.entry_version != self.version])
            blocks = [each.live.entry if each.live.entry_key is key else render(each) for each in siblings]
            return self._join(0, blocks)
        return self._join(0, list(self._newest_first())[::-1])

    def _drop_outdated(self, older: list[Live]) -> None:
        """Of entries that were kept at an earlier version, drop those that may show a secret learnt since."""
        older = [live for live in older if live.entry_key is not None]
        if not older or self.redactor is None:
            return
        may_show, oldest = self.redactor.may_show_in, min([live.entry_version for live in older])
        is_any_outdated = may_show("\0".join([live.entry for live in older]), oldest)
        for live in older:
            if is_any_outdated and may_show(live.entry, live.entry_version):
                live.entry_key = None
            live.entry_version = self.version

    def _join(self, outer_dropped: int, siblings: list[str], siblings_dropped: int = 0) -> str:
        shown = self.ancestors[outer_dropped:]
        lines = [entries.HEADER, *(self._entry(node, label, at) for at, (node, label) in enumerate(shown))]
        lines += siblings
        if outer_dropped or siblings_dropped:
            lines.append(entries.left_out(siblings_dropped, outer_dropped, len(shown)))
        label = entries.label_below(self.label, self.node)
        lines.append(entries.current_entry(self.node, label, len(shown), self.limit, self.audience))
        return "\n".join(lines)

    def _entry(self, node: Node, label: str, indent: int) -> str:
        level = self.query.level or node.render
        return entries.entry(node, label, indent, level, self.limit, self.audience)

    def _newest_first(self) -> Iterator[str]:
        blocks = (self._sibling(self.pool[index]) for index in range(self.end - 1, -1, -1))
        return islice(filter(None, blocks), None if self.query.siblings == -1 else self.query.siblings)

    def _sibling(self, node: Node) -> str:
        """Its text, with whatever shows of its subtree. Empty if nothing does."""
        query = self.query
        if node.status == "running" or self._bars(node):
            return ""
        if not query.filtered:
            return self._own(node)
        shown = self._includes(node)
        whole = query.branch is not None and (query.branch.match(node.name) or query.branch.match(node.path))
        below = self._below(node, self.indent + shown, whole and shown)
        return "\n".join([self._own(node), *below] if shown else below)

    def _own(self, node: Node) -> str:
        """Its own entry, which a live node keeps for the next summary."""
        live = node.live
        lasting = live.run is not None and live.run is self.node.live.run and shows_values(node, self.audience)
        if lasting and live.entry_version != self.version:
            self._drop_outdated([live])
        if lasting and live.entry_key is self.key:
            return live.entry
        entry = self._entry(node, entries.label_below(self.label, node), self.indent)
        if lasting:
            live.entry, live.entry_key, live.entry_version = entry, self.key, self.version
        return entry

    def _below(self, top: Node, indent: int, whole: bool) -> Iterator[str]:
        include = self.query.include
        stack = [(top, self.label, indent)]
        while stack:
            node, label, indent = stack.pop()
            label = entries.label_below(label, node)
            if node is not top:
                if self._bars(node):
                    continue
                if whole or (include is not None and include.match(node.path)):
                    yield self._entry(node, label, indent)
                    indent += 1
            sealed = node.compress and node.status != "running"
            if not sealed and (whole or (include is not None and include.reach_below(node.path))):
                stack += ((child, label, indent) for child in reversed(node.children))

    def _count_siblings(self) -> int:
        if self.query.filtered or not self.is_live:
            return sum(1 for _ in self._newest_first())
        return self.end if self.query.siblings == -1 else min(self.end, self.query.siblings)

    def _within(self, budget: int) -> str:
        count = _counter(self.settings.token_counter)
        # Counts needn't add up exactly, so a sum picks the siblings, and the whole text has the last word.
        room, kept = (budget - count(self._join(0, []))) * 1.1 + 16, []
        for block in self._newest_first():
            kept.append(block)
            room -= count(block)
            if room < 0:
                break
        total = self._count_siblings() if room < 0 else len(kept)

        def keeping(size: int) -> str:
            return self._join(0, kept[:size][::-1], total - size)

        if count(text := keeping(len(kept))) <= budget:
            return text
        too_many = bisect_left(range(len(kept)), True, key=lambda size: count(keeping(size)) > budget)
        if too_many:
            return keeping(too_many - 1)
        outer = range(1, len(self.ancestors))
        enough = bisect_left(outer, True, key=lambda dropped: count(self._join(dropped, [], total)) <= budget)
        return self._join(min(enough + 1, len(self.ancestors)), [], total)


def _counter(custom: Callable[[str], int] | None) -> Callable[[str], float]:
    def count(text: str) -> float:
        if custom is not None:
            with _counting:
                return float(custom(text))
        return len(text.encode()) / 3

    return count
