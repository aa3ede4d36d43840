"""The table of the integrations for frameworks."""

from agentic._integrations.frameworks import google_adk, langchain, langgraph, mcp, openai_agents, pydantic_ai
from agentic._integrations.frameworks.base import Framework

FRAMEWORKS: tuple[Framework, ...] = (
    google_adk.ADK,
    langchain.LANGCHAIN,
    langgraph.LANGGRAPH,
    mcp.MCP,
    openai_agents.OPENAI_AGENTS,
    pydantic_ai.PYDANTIC_AI,
)
