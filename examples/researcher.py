"""An agent that looks words up in Python's own docstrings. `planner.py` calls it."""

import builtins

from fastapi import FastAPI
from telemetry import instrument

from agentic import agentic_function

app = FastAPI()
instrument(app, "researcher")


@agentic_function(kind="tool")
def look_up(word: str) -> str:
    """Find a builtin's docstring."""
    return (getattr(builtins, word).__doc__ or "").split("\n")[0]


@app.get("/research")
@agentic_function(kind="agent")
def research(word: str) -> str:
    """Say what a word means in Python."""
    try:
        return look_up(word)
    except AttributeError:
        return "It is not a builtin."
