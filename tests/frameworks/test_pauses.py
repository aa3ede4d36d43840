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
