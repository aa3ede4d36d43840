"""`Forked`: what a fork has made, which its `with` block gives."""

from dataclasses import dataclass, field
from typing import Literal

from agentic._replay.reused_tools import full_usage
from agentic._tree.usage import Usage
from agentic.context import Context

Reason = Literal[
    "new request",
    "asked again",
    "ran live",
    "stubbed",
    "repeated",
    "refused",
    "invalid call",
    "moved",
    "not made",
    "other arguments",
]
"""How a call differs from the saved run. docs/reference/fork.md explains each."""


@dataclass(frozen=True)
class Divergence:
    """One call at which a fork differs from the saved run."""

    path: str
    """The call's path, such as `support/refund_0`, or for a model call `support, model call 2`."""
    reason: Reason
    detail: str = ""
    """A diff of the request, or the tool's arguments. It is masked as a saved run is."""

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


@dataclass
class Forked:
    """The runs that a `fork()` block has made, and where they diverged. It is whole once the block has ended."""

    saved: Context
    """The run that was forked."""
    runs: list[Context] = field(default_factory=list)
    """The roots of the new runs, in order of starting."""
    files: list[str] = field(default_factory=list)
    """The `.jsonl` of each new run that was saved."""
    divergences: list[Divergence] = field(default_factory=list)
    """In the order in which they came."""
    untried: list[str] = field(default_factory=list)
    """The names of the tools that asked a model in the saved run, and were answered from the record."""

    @property
    def full_usage(self) -> Usage:
        """The tokens and the cost that the new runs would have had, if nothing had been reused."""
        return sum(map(full_usage, self.runs), Usage(cost=0.0))


def untried_note(tools: list[str]) -> str:
    """Return the warning that a fork didn't try the model calls inside these tools, and how to try them."""
    return (
        f"the model calls inside {', '.join(tools)} weren't tried, since a tool gets its recorded result. "
        f"If its own code, and any process that it starts, may really run, pass live={tools}"
    )
