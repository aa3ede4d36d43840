"""The agents whose runs are in `tests/samples/format-2-reruns/`. The release that wrote format 2 ran this code."""

import json

import openai

from agentic import agentic_function
from support.effects import effect

PASSWORD = "c0rrect-h0rse-b4ttery"
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]


@agentic_function(kind="tool")
def pay(invoice, password):
    return effect("pay", invoice)


def billing(invoices, password, after_each=lambda invoice: None):
    @agentic_function(kind="agent")
    def main():
        receipts = []
        for invoice in invoices:
            receipts.append(pay(invoice, password))
            after_each(invoice)
        return receipts

    return main()


@agentic_function(kind="tool")
def refund(order):
    return effect("refund", order)


def undecorated_refund(order):
    return effect("refund", order)


def support(url, tool, system="Be brief.", after_tools=lambda: None, **settings):
    @agentic_function(kind="agent")
    def main():
        messages = [{"role": "system", "content": system}, {"role": "user", "content": "Refund order A-1."}]
        request = {"model": "m", "messages": messages, "tools": TOOLS, "temperature": 0, **settings}
        with openai.OpenAI(base_url=url, api_key="key") as client:
            reply = client.chat.completions.create(**request).choices[0].message
            messages.append(reply.to_dict())
            for call in reply.tool_calls or []:
                receipt = tool(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": receipt})
            after_tools()
            return client.chat.completions.create(**request).choices[0].message.content

    return main()
