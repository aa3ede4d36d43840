"""Trace a Python agent with one decorator: spans, saved runs and model context from one tree."""

from agentic._llm.instrument import instrument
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

__all__ = [
    "Context",
    "LLMCall",
    "LoadError",
    "Reply",
    "Runtime",
    "Usage",
    "agentic_function",
    "bind",
    "configure",
    "current",
    "flush",
    "inject",
    "instrument",
    "load",
    "resume",
    "session",
]


def __dir__() -> list[str]:
    return [*__all__, "providers", "testing"]


def __getattr__(name: str) -> object:
    """`agentic.testing` and `agentic.providers` load when they are first used."""
    if name not in ("testing", "providers"):
        raise AttributeError(f"module 'agentic' has no attribute {name!r}")
    import importlib

    return importlib.import_module(f"{__name__}.{name}")
