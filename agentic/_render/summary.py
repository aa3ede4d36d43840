"""Picks the nodes that a model is told about, and fits them into a budget."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from agentic._render import entries
from agentic._render.call_list import CallList, Style, is_sealed
from agentic._settings import configuration
from agentic._tree.node import Node
from agentic._tree.query import Query
from agentic._tree.view import Audience
from agentic_exporters.support.guard import Guard

_counting = Guard("count tokens with token_counter")

Earlier = tuple[list[Node], list[Node]]
"""The siblings and the children that had finished at some time."""


def summarize(node: Node, query: Query, audience: Audience = "prompt", earlier: Earlier | None = None) -> str:
    """The text for a model; or, for the audience "file", as it is recorded. `earlier` stands in for the tree's."""
    with node.live.run.lock if node.live.run is not None else nullcontext():
        return _Summary(node, query, audience, earlier).text()


class _Summary:
    """The making of one summary. It runs under the run's lock."""

    def __init__(self, node: Node, query: Query, audience: Audience, earlier: Earlier | None) -> None:
        self.settings = (node.live.run or configuration).settings
        self.node, self.style = node, Style(query, audience, node.live.run, self.settings.max_prompt_chars)
        style = self.style

        self.ancestors: list[tuple[Node, str]] = []
        label, sealed = "", False
        for distance, ancestor in reversed(list(enumerate(node.ancestors()))):
            label = entries.label_below(label, ancestor)
            near = query.depth == -1 or distance < query.depth
            if near and not sealed and not style.bars(ancestor) and style.includes(ancestor):
                self.ancestors.append((ancestor, label))
            sealed = sealed or is_sealed(ancestor)
        self.label = entries.label_below(label, node)

        self.siblings: CallList | None = None
        self.children: CallList | None = None
        if sealed or query.level == "silent":
            return
        indent = len(self.ancestors)
        if query.siblings and node.parent is not None:
            self.siblings = CallList(style, label, indent, query.siblings)
            if earlier is None:
                self.siblings.take_children(node.parent, before=node)
            else:
                self.siblings.take(earlier[0])
        if query.children and not is_sealed(node):
            self.children = CallList(style, self.label, indent + 1, query.children)
            if earlier is None:
                self.children.take_children(node)
            else:
                self.children.take(earlier[1])

    def text(self) -> str:
        if (budget := self.style.query.max_tokens) is not None:
            return self._within(budget)
        return self._join(
            self.siblings.blocks() if self.siblings else (), self.children.blocks() if self.children else ()
        )

    def _join(
        self,
        siblings: Sequence[str],
        children: Sequence[str],
        siblings_dropped: int = 0,
        children_dropped: int = 0,
        outer_dropped: int = 0,
    ) -> str:
        style, shown = self.style, self.ancestors[outer_dropped:]
        lines = [entries.HEADER, *[style.entry(node, label, at) for at, (node, label) in enumerate(shown)]]
        lines += siblings
        if outer_dropped or siblings_dropped:
            lines.append(entries.left_out(siblings_dropped, outer_dropped, len(shown)))
        lines.append(entries.current_entry(self.node, self.label, len(shown), style.limit, style.audience))
        lines += children
        if children_dropped:
            lines.append(entries.left_out(children_dropped, 0, len(shown) + 1))
        return "\n".join(lines)

    def _within(self, budget: int) -> str:
        """The text without the oldest siblings; or, if that isn't enough, children; or else ancestors."""
        count = _counter(self.settings.token_counter)
        # Counts needn't add up exactly, so a sum picks the candidates, and the whole text has the last word.
        room = (budget - count(self._join((), ()))) * 1.1 + 16
        children = _Candidates(self.children, room, count)
        siblings = _Candidates(self.siblings, children.room_left, count)

        def keeping(sibling_count: int, child_count: int, outer_dropped: int = 0) -> str:
            return self._join(
                siblings.latest(sibling_count),
                children.latest(child_count),
                siblings_dropped=siblings.total - sibling_count,
                children_dropped=children.total - child_count,
                outer_dropped=outer_dropped,
            )

        def fits(text: str) -> bool:
            return count(text) <= budget

        if children.has_all() and (text := siblings.fit(lambda size: keeping(size, children.total), fits)):
            return text
        if children.total and (text := children.fit(lambda size: keeping(0, size), fits)):
            return text
        outer = range(1, len(self.ancestors))
        enough = bisect_left(outer, True, key=lambda dropped: fits(keeping(0, 0, dropped)))
        return keeping(0, 0, min(enough + 1, len(self.ancestors)))


class _Candidates:
    """The latest blocks of a list, up to the first for which there is no room."""

    def __init__(self, calls: CallList | None, room: float, count: Callable[[str], float]) -> None:
        self._calls, self._blocks = calls, []
        for block in calls.newest_first() if calls else ():
            self._blocks.append(block)
            room -= count(block)
            if room < 0:
                break
        self.room_left = room
        self.total = calls.count() if calls and room < 0 else len(self._blocks)

    def has_all(self) -> bool:
        return len(self._blocks) == self.total

    def latest(self, size: int) -> list[str]:
        return self._blocks[:size][::-1]

    def fit(self, keeping: Callable[[int], str], fits: Callable[[str], bool]) -> str | None:
        """The text that keeps as many as fit, in whole strides. None if it is too long even with none of them."""
        size = len(self._blocks)
        if not fits(text := keeping(size)):
            size = bisect_left(range(size), True, key=lambda fewer: not fits(keeping(fewer))) - 1
        if size < 0:
            return None
        return keeping(self._calls.in_strides(size)) if self._calls and size < self.total else text


def _counter(custom: Callable[[str], int] | None) -> Callable[[str], float]:
    def count(text: str) -> float:
        if custom is not None:
            with _counting:
                return float(custom(text))
        return len(text.encode()) / 3

    return count
