"""Picks the nodes that a model is told about, and fits them into a budget."""

from __future__ import annotations

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from typing import TYPE_CHECKING, Any

from agentic import _settings as config
from agentic._render import entries
from agentic._tree.query import Patterns
from agentic_exporters.support.guard import Guard

if TYPE_CHECKING:
    from agentic.context import Context

RENDERS = ("summary", "detail", "result", "silent")
KEYS = ("depth", "siblings", "level", "include", "exclude", "branch", "max_tokens")
_counting = Guard("count tokens with token_counter")


class Query:
    """The arguments of `Context.summarize()`, checked."""

    def __init__(
        self,
        depth: int = -1,
        siblings: int = -1,
        level: str | None = None,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        branch: Sequence[str] | None = None,
        max_tokens: int | None = None,
    ) -> None:
        for name, count in (("depth", depth), ("siblings", siblings)):
            if type(count) is not int or count < -1:
                raise ValueError(f"{name} must be -1 (all), 0 (none) or a count, not {count!r}")
        if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 0):
            raise ValueError(f"max_tokens must be None or a count, not {max_tokens!r}")
        if level is not None:
            config.choice("level", level, RENDERS)
        self.depth, self.siblings, self.level, self.max_tokens = depth, siblings, level, max_tokens
        self.include = None if include is None else Patterns("include", include)
        self.exclude = None if exclude is None else Patterns("exclude", exclude)
        self.branch = None if branch is None else Patterns("branch", branch)
        self.filtered = any(patterns is not None for patterns in (include, exclude, branch))

    @classmethod
    def from_option(cls, option: Any) -> Query:
        if not isinstance(option, dict):
            raise TypeError(f"summarize must be a dict with any of the keys {', '.join(KEYS)}")
        for key in option:
            config.choice("a key of summarize", key, KEYS)
        return cls(**option)

    def bars(self, node: Context) -> bool:
        silent = (self.level or node.render) == "silent"
        return silent or (self.exclude is not None and self.exclude.match(node.path))

    def includes(self, node: Context) -> bool:
        return self.include is None or self.include.match(node.path)


def summarize(node: Context, query: Query, for_record: bool = False, earlier: list[Context] | None = None) -> str:
    """`for_record` withholds the values of `capture=False` calls. `earlier` stands in for the siblings."""
    with node._run.lock if node._run is not None else nullcontext():
        return _Summary(node, query, for_record, earlier).text()


class _Summary:
    def __init__(self, node: Context, query: Query, for_record: bool, earlier: list[Context] | None) -> None:
        self.node, self.query, self.for_record = node, query, for_record
        run = node._run
        self.settings = config.current() if run is None else run.settings
        self.limit = self.settings.max_prompt_chars

        line: list[Context] = []
        while node.parent is not None:
            line.append(node := node.parent)
        self.ancestors: list[tuple[Context, str]] = []
        self.label, sealed = "", False
        for distance, ancestor in reversed(list(enumerate(line))):
            self.label = entries.label_below(self.label, ancestor)
            near = query.depth == -1 or distance < query.depth
            if near and not sealed and not query.bars(ancestor) and query.includes(ancestor):
                self.ancestors.append((ancestor, self.label))
            sealed = sealed or (ancestor.compress and ancestor.status != "running")

        self.indent = len(self.ancestors)
        version = 0 if run is None else run.camera.redactor.version
        self.key = sys.intern(f"{query.level} {self.indent} {self.limit} {version}")
        self.is_live = run is not None and earlier is None
        self.pool, self.end = ([], 0) if sealed else self._earlier() if earlier is None else (earlier, len(earlier))

    def _earlier(self) -> tuple[list[Context], int]:
        """A list whose first so many items are the earlier siblings."""
        node, parent = self.node, self.node.parent
        if parent is None or self.query.siblings == 0 or self.query.level == "silent":
            return [], 0
        pool = parent.children
        if node._path is None:
            return pool, pool.index(node) if node in pool else len(pool)
        if node._run is not None:
            is_all = parent._audible is None or self.query.level is not None
            pool = (parent._done if is_all else parent._audible) or []
        return pool, bisect_left(pool, node._number, key=lambda sibling: sibling._number)

    def text(self) -> str:
        query = self.query
        if query.max_tokens is not None:
            return self._within(query.max_tokens)
        if query.siblings == -1 and self.is_live and not (query.filtered or self.for_record):
            key, render = self.key, self._sibling
            blocks = [node._block if node._block_key is key else render(node) for node in self.pool[: self.end]]
            return self._join(0, blocks)
        return self._join(0, list(self._newest_first())[::-1])

    def _join(self, outer_dropped: int, siblings: list[str], siblings_dropped: int = 0) -> str:
        shown = self.ancestors[outer_dropped:]
        lines = [entries.HEADER, *(self._entry(node, label, at) for at, (node, label) in enumerate(shown))]
        lines += siblings
        if outer_dropped or siblings_dropped:
            lines.append(entries.left_out(siblings_dropped, outer_dropped, len(shown)))
        label = entries.label_below(self.label, self.node)
        withhold = self.for_record and self.node._hidden
        lines.append(entries.current_entry(self.node, label, len(shown), self.limit, withhold))
        return "\n".join(lines)

    def _entry(self, node: Context, label: str, indent: int) -> str:
        level = self.query.level or node.render
        return entries.entry(node, label, indent, level, self.limit, self.for_record and node._hidden)

    def _newest_first(self) -> Iterator[str]:
        blocks = (self._sibling(self.pool[index]) for index in range(self.end - 1, -1, -1))
        return islice(filter(None, blocks), None if self.query.siblings == -1 else self.query.siblings)

    def _sibling(self, node: Context) -> str:
        """Its text, with whatever shows of its subtree. Empty if nothing does."""
        query = self.query
        if node.status == "running" or query.bars(node):
            return ""
        if not query.filtered:
            return self._own(node)
        shown = query.includes(node)
        whole = query.branch is not None and (query.branch.match(node.name) or query.branch.match(node.path))
        below = self._below(node, self.indent + shown, whole and shown)
        return "\n".join([self._own(node), *below] if shown else below)

    def _own(self, node: Context) -> str:
        lasting = node._run is not None and self.node._run is node._run and not (self.for_record and node._hidden)
        if lasting and node._block_key is self.key:
            return node._block
        block = self._entry(node, entries.label_below(self.label, node), self.indent)
        if lasting:
            node._block, node._block_key = block, self.key
        return block

    def _below(self, top: Context, indent: int, whole: bool) -> Iterator[str]:
        include = self.query.include
        stack = [(top, self.label, indent)]
        while stack:
            node, label, indent = stack.pop()
            label = entries.label_below(label, node)
            if node is not top:
                if self.query.bars(node):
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
