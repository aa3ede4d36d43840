"""A support agent whose tools are on an MCP server. Needs `mcp`, `openai` and OPENAI_API_KEY."""

import asyncio
import json

from mcp import Client
from mcp.server import MCPServer
from openai import AsyncOpenAI
from plain_shop import INSTRUCTIONS, QUESTION, look_up_order, refund

import agentic

agentic.instrument()
server = MCPServer("shop", log_level="WARNING")
server.add_tool(look_up_order)
server.add_tool(refund)


async def support(question: str) -> str:
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]
    # In place of `server`, give a URL or `StdioServerParameters`.
    async with Client(server) as shop, AsyncOpenAI() as openai:
        listed = await shop.list_tools()
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
            for tool in listed.tools
        ]
        tools = [{"type": "function", "function": function} for function in functions]
        while True:
            completion = await openai.chat.completions.create(model="gpt-5.4-mini", messages=messages, tools=tools)
            reply = completion.choices[0].message
            if not reply.tool_calls:
                return reply.content
            messages.append(reply.to_dict())
            for call in reply.tool_calls:
                result = await shop.call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


if __name__ == "__main__":
    with agentic.step("support"):  # the loop is our own, so no framework starts the run
        print(asyncio.run(support(QUESTION)))
