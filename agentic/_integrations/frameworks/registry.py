"""The table of the integrations for frameworks."""

from agentic._integrations.frameworks import google_adk, mcp, openai_agents, pydantic_ai
from agentic._integrations.frameworks.base import Framework

FRAMEWORKS: tuple[Framework, ...] = (
    google_adk.ADK,
    mcp.MCP,
    openai_agents.OPENAI_AGENTS,
    pydantic_ai.PYDANTIC_AI,
)
