"""A LangGraph graph branches, by the model's answer, to a subgraph that pays."""

import shop
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

TOOLS = [shop.check_stock, shop.pay]
model = ChatOpenAI(model="m")


def think(state):
    return {"messages": [model.bind_tools(TOOLS).invoke([("system", shop.INSTRUCTIONS), *state["messages"]])]}


def triage(state):
    return {"messages": [model.invoke([("system", "Name who can help."), *state["messages"]])]}


payer = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(TOOLS, handle_tool_errors=True))
payer.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")

desk = StateGraph(MessagesState).add_node(triage).add_node("payer", payer.compile()).add_edge(START, "triage")
desk.add_conditional_edges("triage", lambda state: state["messages"][-1].text, ["payer", END])

shop.main(lambda: desk.compile(name="desk").invoke({"messages": [("user", shop.TASK)]})["messages"][-1].text)
