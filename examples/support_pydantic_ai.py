"""A support agent on pydantic-ai. Needs `pydantic-ai-slim[anthropic]` and ANTHROPIC_API_KEY."""

from plain_shop import INSTRUCTIONS, QUESTION, look_up_order, refund
from pydantic_ai import Agent

import agentic

agentic.instrument()
support = Agent("anthropic:claude-sonnet-5", instructions=INSTRUCTIONS, tools=[look_up_order, refund])

if __name__ == "__main__":
    print(support.run_sync(QUESTION).output)
