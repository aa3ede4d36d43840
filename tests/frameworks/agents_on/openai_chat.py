"""The support agent as a tool loop on OpenAI's Chat Completions."""

import json

import openai
from frameworks.agents_on.tools import TOOLS, declarations
from frameworks.cases import GPT

WITH_USAGE = {"include_usage": True}


class Conversation:
    def __init__(self, system, question):
        self.messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        tools = [{"type": "function", "function": {**tool, "strict": True}} for tool in declarations("parameters")]
        self.request = {"model": GPT, "messages": self.messages, "tools": tools, "temperature": 0.5}
        self.answer = None

    def take(self, completion):
        reply = completion.choices[0].message
        self.answer = reply.content
        self.messages.append(reply.to_dict())
        for call in reply.tool_calls or []:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


def plain(system, question):
    conversation = Conversation(system, question)
    with openai.OpenAI() as client:
        while not conversation.answer:
            conversation.take(client.chat.completions.create(**conversation.request))
    return conversation.answer


def streamed(system, question):
    conversation = Conversation(system, question)
    with openai.OpenAI() as client:
        while not conversation.answer:
            with client.chat.completions.stream(**conversation.request, stream_options=WITH_USAGE) as stream:
                completion = stream.get_final_completion()
            conversation.take(completion)
    return conversation.answer


async def async_plain(system, question):
    conversation = Conversation(system, question)
    async with openai.AsyncOpenAI() as client:
        while not conversation.answer:
            conversation.take(await client.chat.completions.create(**conversation.request))
    return conversation.answer


async def async_streamed(system, question):
    conversation = Conversation(system, question)
    async with openai.AsyncOpenAI() as client:
        while not conversation.answer:
            async with client.chat.completions.stream(**conversation.request, stream_options=WITH_USAGE) as stream:
                completion = await stream.get_final_completion()
            conversation.take(completion)
    return conversation.answer
