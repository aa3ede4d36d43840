"""A triage agent of LangChain's hands over to an agent that pays. They are async, and streamed."""

import asyncio

import shop
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command


@tool
def transfer_to_payer(runtime: ToolRuntime) -> Command:
    """Hand over to the agent that pays."""
    done = ToolMessage("Transferred", tool_call_id=runtime.tool_call_id)
    return Command(goto="payer", update={"messages": [*runtime.state["messages"], done]}, graph=Command.PARENT)


@tool
async def check_stock(item: str) -> str:
    """Find how many of an item are left."""
    try:
        return shop.check_stock(item)
    except shop.OutOfStock as error:
        raise ToolException(str(error)) from error


check_stock.handle_tool_error = True
model = ChatOpenAI(model="m", stream_usage=True)
desk = StateGraph(MessagesState).add_edge(START, "triage")
desk.add_node("triage", create_agent(model, [transfer_to_payer], system_prompt="Find who can help."))
desk.add_node("payer", create_agent(model, [check_stock, shop.pay], system_prompt=shop.INSTRUCTIONS))


async def main():
    graph = desk.compile(name="desk")
    events = graph.astream({"messages": [("user", shop.TASK)]}, stream_mode="messages", subgraphs=True)
    return "".join([chunk.text async for _, (chunk, about) in events if about["langgraph_node"] == "model"])


shop.main(lambda: asyncio.run(main()))
