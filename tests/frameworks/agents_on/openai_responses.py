"""The support agent as a tool loop on OpenAI's Responses."""

import json

import openai
from frameworks.agents_on.tools import TOOLS, declarations
from frameworks.cases import GPT


class Conversation:
    def __init__(self, system, question):
        self.items = [{"role": "user", "content": question}]
        tools = [{"type": "function", **tool} for tool in declarations("parameters")]
        self.request = {"model": GPT, "instructions": system, "input": self.items, "tools": tools, "temperature": 0.5}
        self.answer = None

    def take(self, response):
        self.answer = response.output_text
        self.items += [item.to_dict() for item in response.output]
        for item in response.output:
            if item.type == "function_call":
                result = json.dumps(TOOLS[item.name](**json.loads(item.arguments)))
                self.items.append({"type": "function_call_output", "call_id": item.call_id, "output": result})


def plain(system, question):
    conversation = Conversation(system, question)
    with openai.OpenAI() as client:
        while not conversation.answer:
            conversation.take(client.responses.create(**conversation.request))
    return conversation.answer


def streamed(system, question):
    conversation = Conversation(system, question)
    with openai.OpenAI() as client:
        while not conversation.answer:
            *_, completed = client.responses.create(**conversation.request, stream=True)
            conversation.take(completed.response)
    return conversation.answer


async def async_plain(system, question):
    conversation = Conversation(system, question)
    async with openai.AsyncOpenAI() as client:
        while not conversation.answer:
            conversation.take(await client.responses.create(**conversation.request))
    return conversation.answer


async def async_streamed(system, question):
    conversation = Conversation(system, question)
    async with openai.AsyncOpenAI() as client:
        while not conversation.answer:
            events = [event async for event in await client.responses.create(**conversation.request, stream=True)]
            conversation.take(events[-1].response)
    return conversation.answer
