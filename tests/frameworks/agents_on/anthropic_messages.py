"""The support agent as a tool loop on Anthropic's Messages."""

import json

import anthropic
from frameworks.agents_on.tools import TOOLS, declarations
from frameworks.cases import CLAUDE


class Conversation:
    def __init__(self, system, question):
        self.messages = [{"role": "user", "content": question}]
        tools = list(declarations("input_schema"))
        self.request = {"model": CLAUDE, "system": system, "messages": self.messages, "tools": tools, "max_tokens": 900}
        self.answer = None

    def take(self, reply):
        self.answer = "".join(block.text for block in reply.content if block.type == "text")
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": json.dumps(TOOLS[block.name](**block.input))}
            for block in reply.content
            if block.type == "tool_use"
        ]
        self.messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def plain(system, question):
    conversation = Conversation(system, question)
    with anthropic.Anthropic() as client:
        while not conversation.answer:
            conversation.take(client.messages.create(**conversation.request))
    return conversation.answer


def streamed(system, question):
    conversation = Conversation(system, question)
    with anthropic.Anthropic() as client:
        while not conversation.answer:
            with client.messages.stream(**conversation.request) as stream:
                reply = stream.get_final_message()
            conversation.take(reply)
    return conversation.answer


async def async_plain(system, question):
    conversation = Conversation(system, question)
    async with anthropic.AsyncAnthropic() as client:
        while not conversation.answer:
            conversation.take(await client.messages.create(**conversation.request))
    return conversation.answer


async def async_streamed(system, question):
    conversation = Conversation(system, question)
    async with anthropic.AsyncAnthropic() as client:
        while not conversation.answer:
            async with client.messages.stream(**conversation.request) as stream:
                reply = await stream.get_final_message()
            conversation.take(reply)
    return conversation.answer
