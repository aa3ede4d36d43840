"""`ForkOptions`: what the user has asked of a fork, checked."""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from agentic import _checks as check
from agentic._replay.comparison import Comparer, Ignored
from agentic._replay.replay import Tools

Stubs = Mapping[str, Callable[..., Any]]
"""Functions to call in place of tools, by the tools' names."""


class ForkOptions:
    """The arguments of `fork()`, which explains them.

    The last two are for a fork that updates a test's recording. `tools` is as for `replay()`. `is_for_replay` has the
    program see what it would in a replay: every recorded failure of a model, and the recorded tokens in `usage`.
    """

    def __init__(
        self,
        at: str | None = None,
        live: Sequence[str] = (),
        stubs: Stubs | None = None,
        ignore: Ignored = (),
        tools: Tools = "recorded",
        is_for_replay: bool = False,
    ) -> None:
        if not isinstance(at, str | None):
            raise TypeError("at must be the path of a call, such as 'main/plan_0'")
        self.at = at
        self.live: Sequence[str] = check.names("live", live)
        self.stubs = _checked_stubs(stubs)
        self.comparer = Comparer(ignore)
        self.is_for_replay = is_for_replay
        self._tools = tools
        both = [name for name in self.live if name in self.stubs]
        if both:
            raise ValueError(f"{both[0]!r} is in both live and stubs: it can't really run and be stubbed")

    @property
    def also_tools(self) -> Sequence[str]:
        """The names of functions that count as tools, whatever their kind."""
        return () if isinstance(self._tools, str) else self._tools

    def always_runs(self, name: str) -> bool:
        """Whether a tool is never answered from the record."""
        if isinstance(self._tools, str):
            return self._tools == "live"
        return name not in self._tools

    def may_run(self, name: str) -> bool:
        """Whether a tool may really run."""
        return name not in self.stubs and (name in self.live or self.always_runs(name))

    def is_named(self, name: str) -> bool:
        """Whether the user has said what happens to a call of this tool that the record can't answer."""
        return name in self.stubs or self.may_run(name)

    def ways_out(self, name: str) -> str:
        """Return the sentence that tells how to get past a refused call of a tool."""
        advice = f"Pass stubs={{{name!r}: a_function}}, or live={[*self.live, name]} if it may really run"
        similar = difflib.get_close_matches(name, [*self.live, *self.stubs], 1, 0.8)
        return f"{advice}. Is {similar[0]!r} misspelt?" if similar and similar[0] != name else advice

    def unknown_names(self, known: Collection[str]) -> list[str]:
        """Return the names in `live` and `stubs` that aren't among these."""
        return [name for name in (*self.live, *self.stubs) if name not in known]


def _checked_stubs(stubs: object) -> Stubs:
    if stubs is None:
        return {}
    if not isinstance(stubs, Mapping) or not all(isinstance(name, str) and callable(stubs[name]) for name in stubs):
        raise TypeError("stubs must be a dict from the names of tools to functions, such as {'refund': fake_refund}")
    return dict(stubs)
