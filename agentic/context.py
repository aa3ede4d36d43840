"""The record of one call."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from agentic._render import outline as views
from agentic._render import summary
from agentic._store import write as records
from agentic._tree.node import Notes
from agentic._tree.usage import LLMCall, Usage
from agentic._tree.view import texts
from agentic._tree.weak import Loosened

Render = Literal["summary", "detail", "result", "silent"]
Status = Literal["running", "success", "error", "cancelled"]
Kind = Literal["function", "agent", "tool"]


@dataclass(eq=False, repr=False)
class Context(Notes):
    """One call of an `@agentic_function`, and a node of its run's tree.

    `params`, `output` and `raw_reply` are the application's own objects. Every text that is made from a
    node uses redacted snapshots of them instead.
    """

    name: str = ""
    prompt: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    parent: Context | None = None
    children: list[Context] = field(default_factory=list)
    render: Render = "summary"
    compress: bool = False
    start_time: float = 0.0
    kind: Kind = "function"
    session: dict[str, Any] | None = None
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    output: Any = None
    error: str = ""
    error_type: str = ""
    status: Status = "running"
    end_time: float = 0.0
    raw_reply: str | None = None
    llm_calls: list[LLMCall] = field(default_factory=list)

    @property
    def path(self) -> str:
        """Such as `login_flow/navigate_0/click_0`: the number counts earlier siblings of that name."""
        steps, node = [], self
        while node._path is None and node.parent is not None:
            earlier = node.parent.children
            if node in earlier:
                earlier = earlier[: earlier.index(node)]
            steps.append(f"{node.name}_{sum(sibling.name == node.name for sibling in earlier)}")
            node = node.parent
        return "/".join([node._path or node.name, *reversed(steps)])

    @property
    def duration_ms(self) -> float:
        """0.0 while the call runs."""
        return round((self.end_time - self.start_time) * 1e6) / 1000 if self.end_time > self.start_time else 0.0

    @property
    def usage(self) -> Usage:
        """Tokens and cost of this call and all below it."""
        return self._usage or Usage()

    def walk(self) -> Iterator[Context]:
        """This node and all below it, in the order of `tree()`."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += node.children[::-1]

    def summarize(
        self,
        depth: int = -1,
        siblings: int = -1,
        level: Render | None = None,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        branch: Sequence[str] | None = None,
        max_tokens: int | None = None,
    ) -> str:
        """The text that a model is given about the run so far.

        Args:
            depth: how many of the nearest ancestors to show; -1 for all.
            siblings: how many of the latest finished siblings to show; -1 for all.
            level: one render level for every node, in place of its own.
            include: show only these paths, where `*` is a wildcard. Reaches into siblings' subtrees.
            exclude: leave these paths out. Wins over `include`.
            branch: names or paths of siblings whose subtrees are shown too.
            max_tokens: a budget. The oldest siblings go first, then the farthest ancestors.
        """
        return summary.summarize(self, summary.Query(depth, siblings, level, include, exclude, branch, max_tokens))

    def tree(self, indent: int = 0) -> str:
        """Every node, one line each, with its outcome."""
        return "\n".join(views.tree_lines(self, indent))

    def traceback(self) -> str:
        """Every node with its arguments, and each error where it arose."""
        return "\n".join(views.traceback_lines(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this tree as `.md` or `.jsonl`, whichever `path` ends in."""
        records.save(self, path)

    def __repr__(self) -> str:
        return f"<Context {views.call_line(self, self.path)}>"

    def __getstate__(self) -> dict[str, Any]:
        texts(self)  # the last chance to mask what the run has learnt
        state = {key: value for key, value in vars(self).items() if key not in ("_run", "_query", "_camera", "_loose")}
        return {"params": self.params, "output": self.output, **state}


for _name in ("params", "output"):
    setattr(Context, _name, Loosened(_name))
