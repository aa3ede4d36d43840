"""A hand-written loop asks the model which MCP server to use, and lets the model call that server's tools."""

import asyncio
import json

import shop
from mcp import Client
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from openai import AsyncOpenAI

payer = MCPServer("payer", log_level="CRITICAL")


@payer.tool()
async def check_stock(item: str) -> str:
    try:
        return shop.check_stock(item)
    except shop.OutOfStock as error:
        raise ToolError(str(error)) from None


@payer.tool()
async def pay(invoice: int) -> str:
    return shop.pay(invoice)


async def run_tool(client, call):
    result = await client.call_tool(call.function.name, json.loads(call.function.arguments))
    return {"role": "tool", "tool_call_id": call.id, "content": result.content[0].text}


async def answer():
    model = AsyncOpenAI().chat.completions
    messages = [{"role": "user", "content": shop.TASK}]
    choice = await model.create(model="m", messages=messages)
    messages = [{"role": "system", "content": shop.INSTRUCTIONS}, *messages]
    async with Client({"payer": payer}[choice.choices[0].message.content]) as client:
        listed = await client.list_tools()
        tools = [
            {"type": "function", "function": {"name": tool.name, "parameters": tool.input_schema}}
            for tool in listed.tools
        ]
        while True:
            reply = (await model.create(model="m", messages=messages, tools=tools)).choices[0].message
            if not reply.tool_calls:
                return reply.content
            results = await asyncio.gather(*(run_tool(client, call) for call in reply.tool_calls))
            messages += [reply.to_dict(), *results]


shop.main(lambda: asyncio.run(answer()))
