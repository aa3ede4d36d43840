"""The table of the integrations for frameworks."""

from agentic._integrations.frameworks import openai_agents, pydantic_ai
from agentic._integrations.frameworks.base import Framework

FRAMEWORKS: tuple[Framework, ...] = (
    openai_agents.OPENAI_AGENTS,
    pydantic_ai.PYDANTIC_AI,
)
