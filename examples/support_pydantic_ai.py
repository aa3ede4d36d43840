"""A support agent on pydantic-ai. Needs `pydantic-ai-slim[anthropic]` and ANTHROPIC_API_KEY."""

from pydantic_ai import Agent
from shop import INSTRUCTIONS, QUESTION, look_up_order, refund

import agentic

agentic.instrument()
agent = Agent("anthropic:claude-sonnet-5", instructions=INSTRUCTIONS, tools=[look_up_order, refund])


@agentic.agentic_function(kind="agent")
def support(question: str) -> str:
    """Answer a customer."""
    return agent.run_sync(question).output


if __name__ == "__main__":
    print(support(QUESTION))
