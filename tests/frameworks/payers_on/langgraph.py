"""Agents on LangGraph that pay invoices."""

import uuid

from frameworks.payers_on.common import TASK, Summary, new_tool
from langchain_core.runnables import RunnableConfig
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, Send, interrupt

from agentic import agentic_function, instrument
from support.kills.ledger import Receipt, make_payment

decorated = agentic_function(kind="tool")


def _model(url):
    return ChatOpenAI(model="m", base_url=url, api_key="key")


def _a_task_for_each_call(state):
    """Resuming a task runs it again from its start, so no two payments share one."""
    return [Send("tools", [call]) for call in state["messages"][-1].tool_calls]


def _graph(url, tool, checkpointer=None):
    model = _model(url).bind_tools([tool])
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode([tool]))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", _a_task_for_each_call)
    builder.add_edge("tools", "model")
    return builder.compile(checkpointer)


def _new_thread():
    return {"configurable": {"thread_id": uuid.uuid4().hex}}


def _conversation(url, tool):
    return _graph(url, tool).invoke({"messages": [("user", TASK)]}, _new_thread())["messages"]


def undecorated(url, as_tool):
    return _conversation(url, as_tool(new_tool()))[-1].content


def excluded(url, as_tool):
    with instrument(exclude=["langchain", "langgraph"]):
        return undecorated(url, as_tool)


def with_config(url, as_tool):
    @decorated
    def pay(invoice: int, config: RunnableConfig) -> Receipt:
        """Pay an invoice."""
        assert config["configurable"]["thread_id"]
        return make_payment(invoice)

    return _conversation(url, pay)[-1].content


def with_runtime(url, as_tool):
    @decorated
    def pay(invoice: int, runtime: ToolRuntime) -> Receipt:
        """Pay an invoice."""
        assert runtime.tool_call_id
        return make_payment(invoice)

    return _conversation(url, pay)[-1].content


def _structured(url, method):
    messages = _conversation(url, decorated(new_tool()))
    return _model(url).with_structured_output(Summary, method=method).invoke(messages).text


def with_output_by_schema(url, as_tool):
    return _structured(url, "json_schema")


def with_output_by_tool(url, as_tool):
    return _structured(url, "function_calling")


def _created_agent(url, response_format):
    from langchain.agents import create_agent

    agent = create_agent(_model(url), [decorated(new_tool())], response_format=response_format)
    return agent.invoke({"messages": [("user", TASK)]})["structured_response"].text


def with_response_format(url, as_tool):
    from langchain.agents.structured_output import ProviderStrategy

    return _created_agent(url, ProviderStrategy(Summary))


def with_response_format_by_tool(url, as_tool):
    from langchain.agents.structured_output import ToolStrategy

    return _created_agent(url, ToolStrategy(Summary))


def excluded_with_response_format_by_tool(url, as_tool):
    with instrument(exclude=["langchain", "langgraph"]):
        return with_response_format_by_tool(url, as_tool)


def with_a_pause(url, as_tool):
    """One payment waits for approval. Returns the answer, and what each pause asked."""

    @decorated
    def pay(invoice: int) -> Receipt:
        """Pay an invoice."""
        if invoice == 11:
            assert interrupt({"approve": invoice}) == "yes"
        return make_payment(invoice)

    graph = _graph(url, pay, InMemorySaver())
    thread = _new_thread()
    pauses = graph.invoke({"messages": [("user", TASK)]}, thread)["__interrupt__"]
    state = graph.invoke(Command(resume="yes"), thread)
    return [state["messages"][-1].content, [pause.value for pause in pauses]]
