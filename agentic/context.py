"""The record of one call."""

import copy
import os
import sys
from collections.abc import Sequence
from typing import Any

from agentic._render import outline
from agentic._render.printable import printable
from agentic._store.journal import save
from agentic._store.read import read
from agentic._tree.marks import LogLine, Score
from agentic._tree.node import Node
from agentic._tree.query import Query, Render
from agentic._tree.view import view_marks, view_model_call, view_to_keep


class Context(Node):
    """One call of an `@agentic_function`, and a node of its run's tree.

    `params`, `output` and `raw_reply` are the application's own objects. Every text that is made from a
    node uses redacted snapshots of them instead.
    """

    @property
    def annotations(self) -> dict[str, Any]:
        """What `agentic.annotate()` has added, as redacted JSON values."""
        return copy.deepcopy(view_marks(self, "person").annotations)

    @property
    def logs(self) -> list[LogLine]:
        """The latest records that a `LogHandler` has kept, each with `time`, `level`, `logger` and `message`."""
        return list(view_marks(self, "person").logs)

    @property
    def scores(self) -> list[Score]:
        """Those of a root, oldest first, each with `name`, `value`, `comment` and `time`."""
        return list(view_marks(self, "person").scores)

    def summarize(
        self,
        depth: int = -1,
        siblings: int = -1,
        level: Render | None = None,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        branch: Sequence[str] | None = None,
        max_tokens: int | None = None,
        children: int = 0,
        results: int = -1,
        stride: int = 1,
    ) -> str:
        """The text that a model is given about the run so far.

        Args:
            depth: how many of the nearest ancestors to show; -1 for all.
            siblings: how many of the latest finished siblings to show; -1 for all.
            level: one render level for every node, in place of its own.
            include: show only these paths, where `*` is a wildcard. Reaches into siblings' and children's subtrees.
            exclude: leave these paths out. Wins over `include`.
            branch: names or paths of siblings or children whose subtrees are shown too.
            max_tokens: a budget. The oldest siblings go first, then the oldest children, then the farthest ancestors.
            children: how many of this call's latest finished children to show; -1 for all.
            results: how many of the latest siblings, and of the latest children, show their results; -1 for all.
            stride: `siblings`, `children`, `results` and `max_tokens` let go of this many calls at a time, so
                that a provider's cache holds in between.
        """
        from agentic._render.summary import summarize  # many programs never need it

        query = Query(depth, siblings, level, include, exclude, branch, max_tokens, children, results, stride)
        return summarize(self, query)

    def tree(self, indent: int = 0) -> str:
        """Every node, one line each, with its outcome."""
        return _for_print("\n".join(outline.tree_lines(self, indent)))

    def traceback(self) -> str:
        """Every node with its arguments, and each error where it arose."""
        return _for_print("\n".join(outline.traceback_lines(self)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this tree as `.md` or `.jsonl`, whichever `path` ends in."""
        save(self, path)

    def __repr__(self) -> str:
        return str(_for_print(f"<Context {outline.call_line(self, self.path)}>"))

    def _repr_html_(self) -> str:
        """A notebook shows a `Context` as the page of `agentic report`."""
        from agentic._viewer.notebook import frame  # most programs never need it

        return frame(self)

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle leaves the run behind, so it takes its content as the run would show it now."""
        state = {**vars(self), "params": self.params, "output": self.output, "raw_reply": self.raw_reply}
        state["record"] = copy.copy(self.record)
        if state.pop("live", None) is not None:
            state["record"] = copy.deepcopy(view_to_keep(self, "person"))
            state["llm_calls"] = [view_model_call(self, call, "person") for call in self.llm_calls]
        return state


def _for_print(text: str) -> str:
    return printable(text, getattr(sys.stdout, "encoding", None))


def load(path: str | os.PathLike[str]) -> Context:
    """Open a saved run, or the journal of one that is still running or was killed."""
    return read(os.fspath(path), Context, strict=False)
