"""Asks an open replay or recovery what a decorated call should run."""

from collections.abc import Callable, Set
from typing import Any

import msgspec

from agentic._tracing.run import Run
from agentic._tracing.tracer import tracer
from agentic._tracing.waiting import Waiting
from agentic._tree.node import Node

_TRACER_FRAME = True


class SavedOutcome(msgspec.Struct, frozen=True):
    """The stand-in for a function that a rerun skips. Calling it gives the outcome, whatever the arguments."""

    deliver: Callable[[], object]
    changes: dict[str, Any] | None = None
    """What the tool had changed in its framework's state, and in the objects that the framework handed to it."""
    lacking: Set[str] = frozenset()
    """The names of the values in those objects that lack the saved run's changes. It grows as the rerun goes on."""

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self.deliver()


def runs_at_once(node: Node, run: Run) -> bool:
    """Whether a call's function can simply be called. If not, `function_to_run` must be asked first."""
    is_durable_tool = node.live.is_tool and run.journal.is_durable
    return not (is_durable_tool or tracer.interceptors.open or run.interceptor)


def function_to_run(node: Node, run: Run, fn: Callable[..., Any], is_async: bool) -> Waiting[Callable[..., Any]]:
    """Return the function itself, or the stand-in that a replay or a recovery has for it.

    This may raise a `ReplayError` or a `RecoveryError`. A durable tool that is going to run has its start in the
    journal when this returns.
    """
    stand_in = None
    interceptors = tracer.interceptors_of(run)
    if interceptors:
        stand_in = yield from interceptors[-1].stand_in(node, fn, is_async, len(interceptors) > 1)
    elif node.parent is None and node.kind == "tool":
        for interceptor in list(tracer.interceptors.open):
            interceptor.allow_stray_tool(node)
    if stand_in is None and run.journal.is_durable and node.live.is_tool:
        run.journal.commit()
    return stand_in or fn
