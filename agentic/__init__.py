"""Trace a Python agent with one decorator: spans, saved runs and model context from one tree."""

from typing import TYPE_CHECKING

from agentic._llm.instrument import instrument
from agentic._llm.tools import TurnLimitError
from agentic._tracing.current import current
from agentic._tracing.propagation import inject, resume, session
from agentic._tracing.threads import bind
from agentic._tracing.tracer import configure, flush
from agentic._tree.llm_call import LLMCall
from agentic._tree.stored import LoadError
from agentic._tree.usage import Reply, Usage
from agentic.context import Context, load
from agentic.function import agentic_function
from agentic.runtime import Runtime

if TYPE_CHECKING:
    from agentic._replay.errors import RecoveryError
    from agentic._replay.recover import recover

__all__ = [
    "Context",
    "LLMCall",
    "LoadError",
    "RecoveryError",
    "Reply",
    "Runtime",
    "TurnLimitError",
    "Usage",
    "agentic_function",
    "bind",
    "configure",
    "current",
    "flush",
    "inject",
    "instrument",
    "load",
    "recover",
    "resume",
    "session",
]


def __dir__() -> list[str]:
    return [*__all__, "providers", "testing"]


def __getattr__(name: str) -> object:
    """What most programs never use loads when it is first asked for."""
    import importlib

    if name in ("recover", "RecoveryError"):
        return getattr(importlib.import_module("agentic._replay.recover"), name)
    if name not in ("testing", "providers"):
        raise AttributeError(f"module 'agentic' has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
