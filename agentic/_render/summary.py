"""Makes a summary: picks the calls that a model is told about, and fits their text into a token budget."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from agentic._render import entries
from agentic._render.call_list import CallList, Style, is_compressed
from agentic._settings import configuration
from agentic._tree.node import Node
from agentic._tree.query import Query
from agentic._tree.view import Audience
from agentic_exporters.support.guard import Guard

_counting = Guard("count tokens with token_counter")

Earlier = tuple[list[Node], list[Node]]
"""A node's finished siblings and finished children at an earlier moment."""


def summarize(node: Node, query: Query, audience: Audience = "prompt", earlier: Earlier | None = None) -> str:
    """Return the summary of the run for this node: the text for a model, or for the audience "file" its record.

    If `earlier` is given, its siblings and children are listed in place of those in the tree.
    """
    run = node.live.run
    lock = nullcontext() if run is None else run.lock
    with lock:
        return _Summary(node, query, audience, earlier).text()


class _Summary:
    """Builds the text of one summary. It is used under the run's lock."""

    def __init__(self, node: Node, query: Query, audience: Audience, earlier: Earlier | None) -> None:
        self.settings = (node.live.run or configuration).settings
        self.node = node
        style = Style(query, audience, node.live.run, self.settings.max_prompt_chars)
        self.style = style

        self.ancestors: list[tuple[Node, str]] = []  # the ancestors that are shown, each with its label
        label = ""
        is_inside_compressed = False
        ancestors = [ancestor for ancestor in node.ancestors() if not ancestor.live.is_outer_root]
        for distance, ancestor in reversed(list(enumerate(ancestors))):
            label = entries.label_below(label, ancestor)
            is_near = query.depth == -1 or distance < query.depth
            if is_near and not is_inside_compressed and not style.hides(ancestor) and style.includes(ancestor):
                self.ancestors.append((ancestor, label))
            is_inside_compressed = is_inside_compressed or is_compressed(ancestor)
        self.label = entries.label_below(label, node)

        self.siblings: CallList | None = None
        self.children: CallList | None = None
        if is_inside_compressed or query.level == "silent":
            return
        indent = len(self.ancestors)
        if query.siblings and node.parent is not None and ancestors:
            self.siblings = CallList(style, label, indent, query.siblings)
            if earlier is None:
                self.siblings.take_children(node.parent, before=node)
            else:
                self.siblings.take(earlier[0])
        if query.children and not is_compressed(node):
            self.children = CallList(style, self.label, indent + 1, query.children)
            if earlier is None:
                self.children.take_children(node)
            else:
                self.children.take(earlier[1])

    def text(self) -> str:
        budget = self.style.query.max_tokens
        if budget is not None:
            return self._text_within(budget)
        siblings = self.siblings.blocks() if self.siblings else ()
        children = self.children.blocks() if self.children else ()
        return self._join(siblings, children)

    def _join(
        self,
        siblings: Sequence[str],
        children: Sequence[str],
        siblings_dropped: int = 0,
        children_dropped: int = 0,
        outer_dropped: int = 0,
    ) -> str:
        """Return the summary that has these blocks, with lines that count the dropped calls."""
        style = self.style
        shown = self.ancestors[outer_dropped:]
        lines = [entries.HEADER]
        lines += [style.entry(node, label, indent) for indent, (node, label) in enumerate(shown)]
        lines += siblings
        if outer_dropped or siblings_dropped:
            lines.append(entries.left_out(siblings_dropped, outer_dropped, len(shown)))
        lines.append(entries.current_entry(self.node, self.label, len(shown), style.limit, style.audience))
        lines += children
        if children_dropped:
            lines.append(entries.left_out(children_dropped, 0, len(shown) + 1))
        return "\n".join(lines)

    def _text_within(self, budget: int) -> str:
        """Return the summary cut to a token budget. The oldest siblings go first, then children, then ancestors."""
        count = _token_counter(self.settings.token_counter)
        # Blocks' token counts needn't add up to the text's. So their sum, with some slack, only picks the candidates.
        available_tokens = (budget - count(self._join((), ()))) * 1.1 + 16
        children = _Candidates(self.children, available_tokens, count)
        siblings = _Candidates(self.siblings, children.remaining_tokens, count)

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

        if children.has_all():
            text = siblings.fit(lambda size: keeping(size, children.total), fits)
            if text:
                return text
        if children.total:
            text = children.fit(lambda size: keeping(0, size), fits)
            if text:
                return text
        outer = range(1, len(self.ancestors))
        enough = bisect_left(outer, True, key=lambda dropped: fits(keeping(0, 0, dropped)))
        return keeping(0, 0, min(enough + 1, len(self.ancestors)))


class _Candidates:
    """The latest blocks of a `CallList` that may fit into `tokens`, up to and including the first that doesn't."""

    def __init__(self, calls: CallList | None, tokens: float, count: Callable[[str], float]) -> None:
        self._calls = calls
        self._blocks: list[str] = []  # newest first
        self.remaining_tokens = tokens
        self.total = 0
        """The number of blocks in the whole list."""
        if calls is None:
            return
        for block in calls.newest_first():
            self._blocks.append(block)
            self.remaining_tokens -= count(block)
            if self.remaining_tokens < 0:
                break
        self.total = calls.count() if self.remaining_tokens < 0 else len(self._blocks)

    def has_all(self) -> bool:
        return len(self._blocks) == self.total

    def latest(self, size: int) -> list[str]:
        return self._blocks[:size][::-1]

    def fit(self, keeping: Callable[[int], str], fits: Callable[[str], bool]) -> str | None:
        """Return the text that keeps as many blocks as fit, in whole strides, or None if no number of them fits.

        `keeping(n)` renders the summary with the latest n blocks.
        """
        size = len(self._blocks)
        text = keeping(size)
        if not fits(text):
            size = bisect_left(range(size), True, key=lambda fewer: not fits(keeping(fewer))) - 1
        if size < 0:
            return None
        if self._calls is not None and size < self.total:
            return keeping(self._calls.round_to_stride(size))
        return text


def _token_counter(custom: Callable[[str], int] | None) -> Callable[[str], float]:
    """Return a function that counts tokens with the application's counter. If none works, it estimates them."""

    def count(text: str) -> float:
        if custom is not None:
            with _counting:
                return float(custom(text))
        return len(text.encode()) / 3

    return count
