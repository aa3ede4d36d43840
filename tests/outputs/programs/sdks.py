"""For each wire format, a run with the real SDK under `instrument()`, and a run with the provider's `Runtime`."""

import sys

import anthropic
import openai

import agentic
from agentic import agentic_function
from agentic.providers import AnthropicRuntime, OpenAIRuntime

url = sys.argv[1]
agentic.configure(prices={"m": {"input": 2.0, "output": 8.0}})
agentic.instrument()
gpt = openai.OpenAI(api_key="key", base_url=url)
claude = anthropic.Anthropic(api_key="key", base_url=url)
question = [{"role": "user", "content": "Where is order 7?"}]
schema = {"type": "object", "properties": {"number": {"type": "integer"}}}


@agentic_function
def chat():
    messages = [{"role": "system", "content": "Be brief."}, *question]
    tools = [{"type": "function", "function": {"name": "find_order", "parameters": schema}}]
    gpt.chat.completions.create(model="m", messages=messages, tools=tools, temperature=0.5)
    list(gpt.chat.completions.create(model="m", messages=question, stream=True))


@agentic_function
def responses():
    tools = [{"type": "function", "name": "find_order", "parameters": schema}]
    gpt.responses.create(model="m", instructions="Be brief.", input=question, tools=tools)
    list(gpt.responses.create(model="m", input="Where is order 7?", stream=True))


@agentic_function
def messages():
    tools = [{"name": "find_order", "input_schema": schema}]
    claude.messages.create(model="m", max_tokens=50, system="Be brief.", messages=question, tools=tools)
    list(claude.messages.create(model="m", max_tokens=50, messages=question, stream=True))


def find_order(number: int):
    """Look an order up."""
    return "shipped"


@agentic_function
def tool_loop(api):
    if api == "anthropic":
        runtime = AnthropicRuntime("m", api_key="key", base_url=url)
    else:
        runtime = OpenAIRuntime("m", api_key="key", base_url=url, api=api)
    return runtime.exec("Where is order 7?", tools=[find_order])


for api, with_sdk in {"chat": chat, "responses": responses, "anthropic": messages}.items():
    with_sdk()
    tool_loop(api)
