"""An agent that asks `researcher.py` about each word of a question. The two make one trace."""

import asyncio
import os

import httpx
from fastapi import FastAPI
from telemetry import instrument

from agentic import agentic_function

RESEARCHER = os.environ.get("RESEARCHER_URL", "http://127.0.0.1:8001")
app = FastAPI()
instrument(app, "planner")


@agentic_function(kind="tool")
async def ask_researcher(word: str) -> str:
    """Ask the other service."""
    async with httpx.AsyncClient() as client:
        reply = await client.get(f"{RESEARCHER}/research", params={"word": word})
    return reply.raise_for_status().json()


@app.get("/explain")
@agentic_function(kind="agent")
async def explain(words: str) -> dict[str, str]:
    """Explain each word."""
    each = words.split()
    return dict(zip(each, await asyncio.gather(*map(ask_researcher, each)), strict=True))
