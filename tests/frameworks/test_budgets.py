"""A budget stops each framework, whatever retries and fallbacks it has, and a recovery goes on from there."""

import asyncio
import gc
import os
import re
from contextlib import closing

import pytest
from frameworks.in_process import shape
from frameworks.loops import NOVA, TURNS, bedrock
from frameworks.stacks_model import calls, conversation_in, says

import agentic
from agentic import BudgetError
from support import saved
from support.loop_model import LoopModel

pytestmark = [pytest.mark.frameworks, pytest.mark.usefixtures("offline_clients")]
TASK = "Pay the invoices."
MODEL = "gpt-4o-mini"
paid = []


def pay(invoice: int) -> str:
    """Pay an invoice."""
    paid.append(invoice)
    return f"receipt-{invoice}"


def reply(request):
    """An agent that has `pay` pays three invoices, one a turn. Any other hands the task to `payer`."""
    conversation = conversation_in(request)
    if '"name": "pay"' not in conversation_in({"input": request.get("tools")}):
        return says("Paid") if "Paid" in conversation else calls("payer", {"input": TASK, "request": TASK})
    done = len(set(re.findall(r"receipt-\d", conversation)))
    return calls("pay", {"invoice": done + 1}) if done < 3 else says("Paid")


@pytest.fixture(autouse=True)
def fresh(model, logs):
    paid.clear()
    model.reply = reply
    yield
    gc.collect()  # a budget that has stopped keeps its hooks for as long as anything holds it


def on_agents_sdk(way):
    from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool

    config = RunConfig(tracing_disabled=True, model_provider=OpenAIProvider())
    agent = Agent(name="payer", model=MODEL, tools=[function_tool(pay)])
    if way == "as a tool":
        agent = Agent(name="boss", model=MODEL, tools=[agent.as_tool("payer", "Pays.", run_config=config)])

    async def main():
        if way != "streamed":
            return (await Runner.run(agent, TASK, run_config=config)).final_output
        result = Runner.run_streamed(agent, TASK, run_config=config)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return asyncio.run(main())


def on_langchain(way):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelFallbackMiddleware, ModelRetryMiddleware, ToolRetryMiddleware
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=MODEL, stream_usage=True)
    second_chances = [ModelFallbackMiddleware(model), ModelRetryMiddleware(), ToolRetryMiddleware()]
    agent = inner = create_agent(model, [pay], middleware=second_chances)

    def payer(input: str) -> str:
        """Pays."""
        return inner.invoke({"messages": [("user", input)]})["messages"][-1].text

    async def stream():
        chunks = agent.astream({"messages": [("user", TASK)]}, stream_mode="messages")
        return "".join([chunk.text async for chunk, about in chunks if about["langgraph_node"] == "model"])

    if way == "streamed":
        return asyncio.run(stream())
    if way == "as a tool":
        agent = create_agent(model, [payer], middleware=second_chances)
    agent = agent.with_retry().with_fallbacks([agent])
    if way == "async":
        return asyncio.run(agent.ainvoke({"messages": [("user", TASK)]}))["messages"][-1].text
    return agent.invoke({"messages": [("user", TASK)]})["messages"][-1].text


def on_pydantic_ai(way):
    from pydantic_ai import Agent
    from pydantic_ai.models.fallback import FallbackModel

    model = FallbackModel(f"openai-chat:{MODEL}", "anthropic:claude-sonnet-4-5", fallback_on=(Exception,))
    agent = inner = Agent(model, name="payer", tools=[pay])

    async def payer(input: str, request: str) -> str:
        """Pays."""
        return (await inner.run(input)).output

    if way == "as a tool":
        agent = Agent(model, name="boss", tools=[payer])

    async def main():
        if way != "streamed":
            return (await agent.run(TASK)).output
        async with agent.run_stream(TASK) as result:
            return await result.get_output()

    return asyncio.run(main())


def on_adk(way):
    from google.adk import Agent
    from google.adk.agents.run_config import RunConfig, StreamingMode
    from google.adk.runners import InMemoryRunner
    from google.adk.tools import AgentTool
    from google.genai import types

    options = {"model": "gemini-2.5-flash", "on_tool_error_callback": lambda **given: {"error": "failed"}}
    agent = Agent(name="payer", tools=[pay], **options)
    if way == "as a tool":
        agent = Agent(name="boss", tools=[AgentTool(agent)], **options)
    runner = InMemoryRunner(agent)
    session = asyncio.run(runner.session_service.create_session(app_name=runner.app_name, user_id="ann"))
    config = RunConfig(streaming_mode=StreamingMode.SSE if way == "streamed" else StreamingMode.NONE)
    turn = {"user_id": "ann", "session_id": session.id, "new_message": types.UserContent(TASK), "run_config": config}

    async def main():
        return [event async for event in runner.run_async(**turn)]

    events = list(runner.run(**turn)) if way == "sync" else asyncio.run(main())
    return events[-1].content.parts[0].text


FRAMEWORKS = {
    "openai-agents": on_agents_sdk,
    "langchain": on_langchain,
    "pydantic-ai": on_pydantic_ai,
    "google-adk": on_adk,
}
WAYS = [(name, way) for name in FRAMEWORKS for way in ("async", "streamed", "as a tool")]
WAYS += [("langchain", "sync"), ("google-adk", "sync")]


@pytest.mark.parametrize(("framework", "way"), WAYS)
def test_an_agent_is_stopped_and_a_recovery_pays_nothing_twice(framework, way, model, logs):
    program = FRAMEWORKS[framework]
    went_on = []
    with pytest.raises(BudgetError, match="330 were spent"), agentic.budget(cost=1, tokens=300):
        went_on.append(program(way))
    assert (len(model.requests), went_on) == (3, [])
    [path] = saved(logs)
    assert (agentic.load(path).status, agentic.load(path).error_type) == ("error", "agentic.BudgetError")

    rerun = []
    if way == "as a tool" and framework in ("langchain", "pydantic-ai"):  # a function of the user's, with any effect
        rerun = ["payer"]
        with pytest.raises(agentic.RecoveryError, match="payer_0 is in doubt"), agentic.recover(path), agentic.budget():
            program(way)
    with agentic.recover(path, rerun=rerun), agentic.budget(calls=3):
        assert program(way) == "Paid"
    assert (len(model.requests), paid) == (6 if way == "as a tool" else 4, [1, 2, 3])


@pytest.mark.parametrize("is_stream", [False, True])
def test_the_parallel_branches_of_a_graph_are_not_paid_for_and_lost(is_stream, model, logs):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph

    async def main():
        chat = ChatOpenAI(model=MODEL, streaming=is_stream, stream_usage=True)
        graph = StateGraph(MessagesState)
        for name in "abc":

            async def review(state, name=name):
                return {"messages": [await chat.ainvoke(f"Paid {name}?")]}

            graph.add_node(name, review).add_edge(START, name)
        return len((await graph.compile().ainvoke({"messages": []}))["messages"])

    with pytest.raises(BudgetError), agentic.budget(calls=2):
        asyncio.run(main())
    with agentic.recover(saved(logs)[0]), agentic.budget(calls=1):
        assert asyncio.run(main()) == 3
    assert len(model.requests) == 3


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_excluded_framework_is_stopped_and_stays_untraced(framework, model, logs):
    excluded = [framework, "langgraph"]
    with pytest.raises(BudgetError), agentic.instrument(exclude=excluded), agentic.budget(calls=2):
        agentic.agentic_function(FRAMEWORKS[framework], name="main")("async")
    assert len(model.requests) == 2
    assert shape(saved(logs)[0]) == [("main", "function", "error", 3)]


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize("client", sorted(set(TURNS) - {"mistralai"}))
def test_each_client_is_counted_and_stopped(client, is_stream):
    turn, _ = TURNS[client]
    with closing(LoopModel()) as server, pytest.raises(BudgetError, match="50 were spent"), agentic.budget(tokens=50):
        for _ in range(3):
            turn(server.url, None, is_stream)
    assert server.requests == 2


def test_boto3_does_not_retry_a_refusal(logs):
    with closing(LoopModel()) as server, pytest.raises(BudgetError), agentic.budget(calls=0):
        bedrock(server.url, attempts=5).converse(modelId=NOVA, messages=[{"role": "user", "content": [{"text": "Hi"}]}])
    assert (server.requests, len(saved(logs))) == (0, 1)


@pytest.mark.parametrize("is_async", [False, True])
def test_litellms_router_neither_retries_a_refusal_nor_falls_back(is_async, model, logs):
    import litellm

    route = {"model": f"openai/{MODEL}", "api_base": os.environ["OPENAI_BASE_URL"], "api_key": "key"}
    routes = [{"model_name": name, "litellm_params": route} for name in ("first", "second")]
    router = litellm.Router(routes, fallbacks=[{"first": ["second"]}], num_retries=3)
    request = {"model": "first", "messages": [{"role": "user", "content": "Paid?"}]}
    with pytest.raises(BudgetError), agentic.budget(calls=1):
        for _ in range(3):
            asyncio.run(router.acompletion(**request)) if is_async else router.completion(**request)
    assert (len(model.requests), len(saved(logs))) == (1, 2)
