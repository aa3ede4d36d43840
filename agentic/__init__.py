"""Trace a Python agent with one decorator: spans, saved runs and model context from one tree."""

from .ambient import current
from .context import Context
from .function import agentic_function
from .loading import LoadError, load
from .options import configure
from .propagation import inject, resume, session
from .runtime import Runtime
from .threads import bind
from .usage import Reply, Usage
from .wiring import flush

__all__ = [
    "Context",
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
