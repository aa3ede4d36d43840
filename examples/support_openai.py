"""A support agent as a tool loop on the openai SDK. Needs `openai` and OPENAI_API_KEY."""

import json

import openai
from pydantic import BaseModel
from shop import INSTRUCTIONS, QUESTION, look_up_order, refund

import agentic

agentic.instrument()
client = openai.OpenAI()


class Order(BaseModel):
    order_id: str


class Item(Order):
    item: str


FUNCTIONS = {"look_up_order": look_up_order, "refund": refund}
TOOLS = [
    openai.pydantic_function_tool(Order, name="look_up_order", description=look_up_order.__doc__),
    openai.pydantic_function_tool(Item, name="refund", description=refund.__doc__),
]


@agentic.agentic_function(kind="agent")
def support(question: str) -> str:
    """Answer a customer."""
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]
    while True:
        reply = client.chat.completions.create(model="gpt-5.4-mini", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


if __name__ == "__main__":
    print(support(QUESTION))
