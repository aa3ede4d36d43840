"""Trace a Python agent with one decorator: spans, saved runs and model context from one tree.

PYTEST_DONT_REWRITE: pytest would warn that `agentic run` has imported a plugin's package before it.
"""

from typing import TYPE_CHECKING

from agentic._tracing.current import current
from agentic._tracing.tracer import configure, flush
from agentic._tree.llm_call import LLMCall
from agentic._tree.usage import Reply, Usage
from agentic._values import LoadError
from agentic.context import Context, load
from agentic.function import agentic_function

if TYPE_CHECKING:
    from agentic._integrations.budget import budget
    from agentic._integrations.instrument import instrument
    from agentic._replay.errors import RecoveryError
    from agentic._replay.recover import recover
    from agentic._runtime.tools import TurnLimitError
    from agentic._tracing.bind import bind
    from agentic._tracing.marking import LogHandler, annotate
    from agentic._tracing.propagation import inject, resume, session
    from agentic._tracing.scoring import score
    from agentic._tracing.spending import BudgetError
    from agentic._tracing.step import step
    from agentic.runtime import Runtime

__all__ = [
    "BudgetError",
    "Context",
    "LLMCall",
    "LoadError",
    "LogHandler",
    "RecoveryError",
    "Reply",
    "Runtime",
    "TurnLimitError",
    "Usage",
    "agentic_function",
    "annotate",
    "bind",
    "budget",
    "configure",
    "current",
    "flush",
    "inject",
    "instrument",
    "load",
    "recover",
    "resume",
    "score",
    "session",
    "step",
]
_LAZY = {
    "BudgetError": "_tracing.spending",
    "LogHandler": "_tracing.marking",
    "RecoveryError": "_replay.recover",
    "Runtime": "runtime",
    "TurnLimitError": "_runtime.tools",
    "annotate": "_tracing.marking",
    "bind": "_tracing.bind",
    "budget": "_integrations.budget",
    "inject": "_tracing.propagation",
    "instrument": "_integrations.instrument",
    "recover": "_replay.recover",
    "resume": "_tracing.propagation",
    "score": "_tracing.scoring",
    "session": "_tracing.propagation",
    "step": "_tracing.step",
}


def __dir__() -> list[str]:
    return [*__all__, "providers", "testing"]


def __getattr__(name: str) -> object:
    """What not every program uses loads when it is first asked for."""
    import importlib

    if name in _LAZY:
        found = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
        return found
    if name not in ("testing", "providers", "runtime"):
        raise AttributeError(f"module 'agentic' has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
