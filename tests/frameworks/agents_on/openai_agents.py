"""The support agent on the OpenAI Agents SDK."""

import openai
from agents import Agent, ModelSettings, OpenAIResponsesModel, Runner, function_tool
from frameworks.agents_on.tools import TOOLS
from frameworks.cases import GPT


def _agent(client, system):
    return Agent(
        name="Support",
        instructions=system,
        model=OpenAIResponsesModel(GPT, client),
        model_settings=ModelSettings(temperature=0.5),
        tools=[function_tool(tool) for tool in TOOLS.values()],
    )


async def async_plain(system, question):
    async with openai.AsyncOpenAI() as client:
        result = await Runner.run(_agent(client, system), question)
    return result.final_output


async def async_streamed(system, question):
    async with openai.AsyncOpenAI() as client:
        result = Runner.run_streamed(_agent(client, system), question)
        async for _ in result.stream_events():
            pass
    return result.final_output
