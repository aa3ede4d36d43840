"""What a framework raises to pause a run is no error, with no set-up."""

import pytest

from support import lines, run, saved

pytestmark = pytest.mark.frameworks

LANGGRAPH = """
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt

    @agentic_function
    def approve(state):
        return {"answer": interrupt("May I?")}

    graph = StateGraph(dict).add_node(approve).add_edge(START, "approve").compile(checkpointer=InMemorySaver())
    print("__interrupt__" in agentic_function(lambda: graph.invoke({}, {"configurable": {"thread_id": "1"}}))())
"""
PYDANTIC_AI = """
    from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests

    @agentic_function
    def approve() -> str:
        raise ApprovalRequired

    agent = Agent("test", tools=[approve], output_type=[str, DeferredToolRequests])
    print(len(agentic_function(lambda: agent.run_sync("Go").output)().approvals) == 1)
"""


@pytest.mark.parametrize("program", [LANGGRAPH, PYDANTIC_AI], ids=["LangGraph", "pydantic-ai"])
def test_a_pause_is_no_error(program, logs):
    assert run(program, LANGSMITH_TRACING="false").stdout.endswith("True\n")
    root, approve = lines(*saved(logs))
    assert (root["status"], approve["status"]) == ("success", "cancelled")


RESUMED = """
    import glob, uuid
    from langchain_core.documents import Document
    from langchain_core.messages import ToolMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt
    from agentic.testing import replay

    @agentic_function(kind="tool")
    def refund(order):
        print("ran")
        answer = interrupt({"order": order})
        message = ToolMessage(answer, tool_call_id="c1", artifact=Document("Terms", metadata={"page": 1}))
        message.response_metadata["took"] = 1
        return Command(update={"messages": [message]})

    @agentic_function
    def agent():
        graph = StateGraph(dict).add_node("pay", lambda state: {"done": refund("A")}).add_edge(START, "pay")
        graph = graph.compile(checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        pauses = graph.invoke({}, config)["__interrupt__"]
        return [pause.value for pause in pauses], graph.invoke(Command(resume="yes"), config)["done"]

    first = agent()
    with replay(*glob.glob("agentic/logs/*.jsonl"), tools="recorded"):
        again = agent()
    print(again[0], again == first)
"""


def test_a_replay_pauses_once_with_the_same_value_and_then_gives_the_same_command():
    assert run(RESUMED, LANGSMITH_TRACING="false").stdout == "ran\nran\n[{'order': 'A'}] True\n"
