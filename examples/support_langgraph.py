"""A support agent as a LangGraph graph. Needs `langgraph`, `langchain-openai` and OPENAI_API_KEY."""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from plain_shop import INSTRUCTIONS, QUESTION, look_up_order, refund

import agentic

agentic.instrument()
tools = [look_up_order, refund]
model = ChatOpenAI(model="gpt-5.4-mini").bind_tools(tools)


def call_model(state: MessagesState) -> dict:
    return {"messages": [model.invoke([("system", INSTRUCTIONS), *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node("model", call_model)
builder.add_node("tools", ToolNode(tools))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
support = builder.compile(name="support")

if __name__ == "__main__":
    print(support.invoke({"messages": [("user", QUESTION)]})["messages"][-1].text)
