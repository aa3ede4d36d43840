"""A support agent on the OpenAI Agents SDK. Needs `openai-agents` and OPENAI_API_KEY."""

import asyncio

from agents import Agent, Runner, function_tool
from shop import INSTRUCTIONS, QUESTION, look_up_order, refund

import agentic

agentic.instrument()
agent = Agent(
    name="Support",
    model="gpt-5.4-mini",
    instructions=INSTRUCTIONS,
    tools=[function_tool(look_up_order), function_tool(refund)],
)


@agentic.agentic_function(kind="agent")
async def support(question: str) -> str:
    """Answer a customer."""
    result = await Runner.run(agent, question)
    return result.final_output


if __name__ == "__main__":
    print(asyncio.run(support(QUESTION)))
