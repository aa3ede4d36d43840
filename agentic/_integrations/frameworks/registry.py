"""The table of the integrations for frameworks."""

from agentic._integrations.frameworks import langchain, langgraph, openai_agents, pydantic_ai
from agentic._integrations.frameworks.base import Framework

FRAMEWORKS: tuple[Framework, ...] = (
    langchain.LANGCHAIN,
    langgraph.LANGGRAPH,
    openai_agents.OPENAI_AGENTS,
    pydantic_ai.PYDANTIC_AI,
)
