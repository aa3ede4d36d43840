"""The support agent as a LangGraph graph, whose model node is a decorated function."""

import openai
from frameworks.agents_on.tools import TOOLS
from frameworks.cases import GPT
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from agentic import agentic_function


def _model(**options):
    return ChatOpenAI(model=GPT, max_tokens=900, stream_usage=True, **options).bind_tools(list(TOOLS.values()))


def _graph(call_model):
    builder = StateGraph(MessagesState)
    builder.add_node("model", call_model)
    builder.add_node("tools", ToolNode(list(TOOLS.values())))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    return builder.compile()


def _sync_graph(system):
    model = _model()

    @agentic_function
    def call_model(state):
        return {"messages": [model.invoke([("system", system), *state["messages"]])]}

    return _graph(call_model)


def _async_graph(system, http):
    model = _model(http_async_client=http)

    @agentic_function
    async def call_model(state):
        return {"messages": [await model.ainvoke([("system", system), *state["messages"]])]}

    return _graph(call_model)


def plain(system, question):
    return _sync_graph(system).invoke({"messages": [("user", question)]})["messages"][-1].content


def streamed(system, question):
    chunks = _sync_graph(system).stream({"messages": [("user", question)]}, stream_mode="messages")
    return "".join(chunk.content for chunk, about in chunks if about["langgraph_node"] == "model")


async def async_plain(system, question):
    async with openai.DefaultAsyncHttpxClient() as http:
        state = await _async_graph(system, http).ainvoke({"messages": [("user", question)]})
    return state["messages"][-1].content


async def async_streamed(system, question):
    async with openai.DefaultAsyncHttpxClient() as http:
        chunks = _async_graph(system, http).astream({"messages": [("user", question)]}, stream_mode="messages")
        return "".join([chunk.content async for chunk, about in chunks if about["langgraph_node"] == "model"])
