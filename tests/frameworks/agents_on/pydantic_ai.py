"""The support agent on pydantic-ai, with OpenAI's models and with Anthropic's."""

from frameworks.agents_on.tools import TOOLS
from frameworks.cases import CLAUDE, GPT
from pydantic_ai import Agent


def _agent(model, system):
    return Agent(model, instructions=system, tools=list(TOOLS.values()), model_settings={"max_tokens": 900})


async def _run(model, system, question):
    async with _agent(model, system) as agent:
        return (await agent.run(question)).output


async def _stream(model, system, question):
    async with _agent(model, system) as agent, agent.run_stream(question) as result:
        return "".join([piece async for piece in result.stream_text(delta=True, debounce_by=None)])


async def openai_plain(system, question):
    return await _run(f"openai-responses:{GPT}", system, question)


async def openai_streamed(system, question):
    return await _stream(f"openai-responses:{GPT}", system, question)


async def anthropic_plain(system, question):
    return await _run(f"anthropic:{CLAUDE}", system, question)


async def anthropic_streamed(system, question):
    return await _stream(f"anthropic:{CLAUDE}", system, question)
