"""A support agent as a tool loop on the anthropic SDK. Needs `anthropic` and ANTHROPIC_API_KEY."""

import json

import anthropic
from shop import INSTRUCTIONS, QUESTION, look_up_order, refund

import agentic

agentic.instrument()
client = anthropic.Anthropic()

FUNCTIONS = {"look_up_order": look_up_order, "refund": refund}
TOOLS = [anthropic.beta_tool(function).to_dict() for function in FUNCTIONS.values()]


@agentic.agentic_function(kind="agent")
def support(question: str) -> str:
    """Answer a customer."""
    messages = [{"role": "user", "content": question}]
    while True:
        reply = client.messages.create(
            model="claude-sonnet-5", max_tokens=4096, system=INSTRUCTIONS, messages=messages, tools=TOOLS
        )
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content if block.type == "text")
        results = []
        for block in reply.content:
            if block.type == "tool_use":
                result = FUNCTIONS[block.name](**block.input)
                results.append({"type": "tool_result", "tool_use_id": block.id, "content": json.dumps(result)})
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


if __name__ == "__main__":
    print(support(QUESTION))
