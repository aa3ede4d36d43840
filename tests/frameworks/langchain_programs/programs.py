"""Programs on LangChain and LangGraph. Each returns plain data, and its tools add to `EFFECTS`."""

import asyncio
import operator
import uuid
import warnings
from dataclasses import dataclass
from typing import Annotated

import openai
from frameworks.langchain_programs.model import task
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    ToolRetryMiddleware,
    before_model,
    wrap_tool_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import InjectedState, InjectedToolCallId, ToolRuntime, tool
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import AnyMessage, HumanMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig, RunnableLambda, RunnablePassthrough
from langchain_core.tools import BaseTool, InjectedToolArg, Tool, ToolException, create_retriever_tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import NodeTimeoutError
from langgraph.func import entrypoint
from langgraph.func import task as graph_task
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel
from typing_extensions import TypedDict

from agentic import BudgetError, agentic_function, budget

EFFECTS = []
INVOICES = [1, 2]
"""Those of the functional programs."""
CUSTOMER = {}
"""Whom `with_injected_arguments` works for, by each way of telling its tools."""
PAY_TWO = task([("pay", {"invoice": 1}), ("pay", {"invoice": 2})])
PAY_ONE = task([("pay", {"invoice": 1})])


@tool
def pay(invoice: int) -> str:
    """Pay an invoice."""
    EFFECTS.append(invoice)
    return f"paid {invoice}"


def _model(**options):
    # A client of its own, as LangChain's shared one would outlive each event loop.
    return ChatOpenAI(model="m", http_async_client=openai.DefaultAsyncHttpxClient(), **options)


def _agent(*tools, **options):
    return create_agent(_model(), tools, **{"name": "clerk", **options})


def _asking(text):
    return {"messages": [HumanMessage(text)]}


def _said(state):
    return [(message.type, message.content) for message in state["messages"]]


def _thread():
    return {"configurable": {"thread_id": uuid.uuid4().hex}}


def _loop(tools, state=MessagesState, **options):
    """A hand-made graph that asks the model and runs its tools."""
    model = _model().bind_tools(tools)
    builder = StateGraph(state).add_node("think", lambda state: {"messages": [model.invoke(dict(state)["messages"])]})
    builder.add_node("tools", ToolNode(tools, handle_tool_errors=True)).add_edge(START, "think")
    return builder.add_conditional_edges("think", tools_condition).add_edge("tools", "think").compile(**options)


# Ways of running one agent


def invoked():
    return _said(_agent(pay).invoke(_asking(PAY_TWO)))


async def awaited():
    return _said(await _agent(pay).ainvoke(_asking(PAY_TWO)))


def streamed():
    return sorted(name for update in _agent(pay).stream(_asking(PAY_TWO)) for name in update)


async def streamed_async():
    chunks = _agent(pay).astream(_asking(PAY_TWO), stream_mode="messages")
    return "".join([chunk.text async for chunk, about in chunks if about["langgraph_node"] == "model"])


async def streamed_as_events():
    events = _agent(pay).astream_events(_asking(PAY_TWO))
    return sorted({(event["event"], event["name"], len(event["parent_ids"])) async for event in events})


def with_callbacks():
    class Listener(BaseCallbackHandler):
        def on_chain_start(self, serialized, inputs, *, name, tags, **more):
            heard.append(("chain", name, str(tags)))

        def on_tool_start(self, serialized, text, **more):
            heard.append(("tool", serialized["name"], text))

        def on_tool_end(self, output, **more):
            heard.append(("result", output.content, output.tool_call_id))

    heard = []
    _agent(pay).invoke(_asking(PAY_TWO), {"callbacks": [Listener()]})
    return sorted(heard)


def in_a_batch():
    return list(map(_said, _agent(pay).batch([_asking(task([("pay", {"invoice": n})])) for n in (1, 2)])))


def abandoned():
    for update in _agent(pay).stream(_asking(PAY_ONE)):
        if "tools" in update:
            break
    return _model().invoke("after").text


async def abandoned_async():
    updates = _agent(pay).astream(_asking(PAY_ONE))
    async for update in updates:
        if "tools" in update:
            break
    answer = await _model().ainvoke("after")
    await updates.aclose()
    return answer.text


# Kinds of agent


def prebuilt():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return _said(create_react_agent(_model(), [pay], name="react").invoke(_asking(PAY_TWO)))


def with_middleware():
    @before_model
    def audit(state, runtime):
        return None

    @wrap_tool_call
    def limit(request, handler):
        if request.tool_call["args"]["invoice"] == 2:
            return ToolMessage("too much", name="pay", tool_call_id=request.tool_call["id"], status="error")
        return handler(request)

    return _said(_agent(pay, middleware=[audit, limit]).invoke(_asking(PAY_TWO)))


def with_structured_output():
    class Summary(BaseModel):
        total: int

    agent = _agent(pay, response_format=ToolStrategy(Summary))
    turns = task([("pay", {"invoice": 1})], [("Summary", {"total": "many"})], [("Summary", {"total": 1})])
    return agent.invoke(_asking(turns))["structured_response"].total


def with_tools_called_by_hand():
    def act(state):
        first, second = state["messages"][-1].tool_calls
        return {"messages": [pay.invoke(first), ToolMessage(pay.invoke(second["args"]), tool_call_id=second["id"])]}

    model = _model().bind_tools([pay])
    builder = StateGraph(MessagesState).add_node("think", lambda state: {"messages": model.invoke(state["messages"])})
    builder.add_node("tools", act).add_edge(START, "think").add_conditional_edges("think", tools_condition)
    return _said(builder.add_edge("tools", "think").compile().invoke(_asking(PAY_TWO)))


def with_a_model_as_its_state():
    class State(BaseModel):
        messages: Annotated[list[AnyMessage], add_messages]

    return _said(_loop([pay], State).invoke(State(messages=[HumanMessage(PAY_ONE)])))


class _Topics(TypedDict):
    notes: Annotated[list, operator.add]


def _fan_out(write):
    builder = StateGraph(_Topics).add_node("write", write).add_node("count", lambda state: {"notes": ["counted"]})
    builder.add_conditional_edges(START, lambda state: [Send("write", {"topic": topic}) for topic in "abc"])
    return builder.add_edge("write", "count").compile(name="writers")


def with_parallel_branches():
    return _fan_out(lambda state: {"notes": [_model().invoke(state["topic"]).text]}).invoke({})


async def with_parallel_branches_async():
    async def write(state):
        return {"notes": [(await _model().ainvoke(state["topic"])).text]}

    return await _fan_out(write).ainvoke({})


def with_a_handoff(instructions=None):
    @tool
    def transfer(state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Hand over."""
        messages = [*state["messages"], ToolMessage("over", tool_call_id=call_id)]
        return Command(goto="payer", update={"messages": messages}, graph=Command.PARENT)

    triage = _agent(transfer, system_prompt=instructions)
    builder = StateGraph(MessagesState).add_node("triage", triage).add_node("payer", _agent(pay))
    desk = builder.add_edge(START, "triage").compile(name="desk")
    return _said(desk.invoke(_asking(task([("transfer", {})], [("pay", {"invoice": 1})]))))


def with_a_handoff_by_send():
    @tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over."""
        messages = [*runtime.state["messages"], ToolMessage("over", tool_call_id=runtime.tool_call_id)]
        return Command(goto=[Send("payer", _asking(PAY_ONE))], update={"messages": messages}, graph=Command.PARENT)

    builder = StateGraph(MessagesState).add_node("triage", _agent(transfer)).add_node("payer", _agent(pay))
    desk = builder.add_edge(START, "triage").compile(name="desk")
    return _said(desk.invoke(_asking(task([("transfer", {})]))))


def with_tools_that_write_their_messages(instructions=None):
    @tool
    def decline(runtime: ToolRuntime) -> ToolMessage:
        """Fail."""
        EFFECTS.append("decline")
        return ToolMessage("declined", tool_call_id=runtime.tool_call_id, status="error")

    @tool
    def reject(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Fail."""
        EFFECTS.append("reject")
        message = {"role": "tool", "content": "rejected", "tool_call_id": call_id, "status": "error"}
        return Command(update={"messages": [message]})

    @tool
    def accept(runtime: ToolRuntime) -> ToolMessage:
        """Succeed."""
        EFFECTS.append("accept")
        return ToolMessage("accepted", tool_call_id=runtime.tool_call_id)

    agent = _agent(decline, reject, accept, system_prompt=instructions)
    messages = agent.invoke(_asking(task([("decline", {})], [("reject", {})], [("accept", {})])))["messages"]
    asked = [call["id"] for message in messages if message.type == "ai" for call in message.tool_calls]
    assert [message.tool_call_id for message in messages if message.type == "tool"] == asked
    return [(message.content, message.status) for message in messages if message.type == "tool"]


def with_message_ids_in_its_state():
    @tool
    def charge(runtime: ToolRuntime) -> str:
        """Charge."""
        assert runtime.state["messages"][0].id in str(runtime.state["pii_input_fingerprints"])
        EFFECTS.append("charge")
        return "charged"

    asked = {"role": "user", "content": task([("charge", {})]), "id": uuid.uuid4().hex}
    return _said(_agent(charge, middleware=[PIIMiddleware("email")]).invoke({"messages": [asked]}, _thread()))


def resumed_by_the_interrupts_id():
    builder = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": [interrupt("Pay?")]})
    graph = builder.add_edge(START, "ask").compile(checkpointer=InMemorySaver())
    config = _thread()
    (question,) = graph.invoke(_asking("Hi"), config)["__interrupt__"]
    return _said(graph.invoke(Command(resume={question.id: "yes"}), config))


def over_budget():
    middleware = [ModelRetryMiddleware(initial_delay=0), ModelFallbackMiddleware(_model())]
    try:
        with budget(calls=1):
            return _said(_agent(pay, middleware=middleware).invoke(_asking(PAY_ONE)))
    except BudgetError as error:
        return str(error)


def with_retries():
    @tool
    def flaky() -> str:
        """Fail at first."""
        EFFECTS.append("flaky")
        if EFFECTS.count("flaky") % 2:
            raise ConnectionError("down")
        return "up"

    builder = StateGraph(dict).add_edge(START, "fetch")
    builder.add_node(
        "fetch", lambda state: {"is": flaky.invoke({})}, retry_policy=RetryPolicy(initial_interval=0, jitter=False)
    )
    agent = _agent(flaky, middleware=[ToolRetryMiddleware(initial_delay=0, jitter=False)])
    return builder.compile().invoke({}), _said(agent.invoke(_asking(task([("flaky", {})]))))


def with_a_failing_node():
    try:
        StateGraph(dict).add_node("divide", lambda state: 1 / 0).add_edge(START, "divide").compile().invoke({})
    except ZeroDivisionError as error:
        return str(error), len(error.__notes__)


def functional():
    @graph_task
    def settle(invoice):
        return _model().invoke(pay.invoke({"invoice": invoice})).text

    @entrypoint(InMemorySaver())
    def month_end(invoices):
        answers = [future.result() for future in list(map(settle, invoices))]
        return answers, interrupt("Close the month?")

    thread = _thread()
    month_end.invoke(INVOICES, thread)
    return month_end.invoke(Command(resume="yes"), thread)


async def functional_async():
    @graph_task
    async def ask(text):
        return (await _model().ainvoke(text)).text

    @graph_task
    async def settle(invoice):
        return await ask(await pay.ainvoke({"invoice": invoice}))

    @entrypoint()
    async def month_end(invoices):
        return await asyncio.gather(*map(settle, invoices))

    return await month_end.ainvoke(INVOICES)


def calling_itself():
    @entrypoint()
    def count_down(number):
        return [number, *count_down.invoke(number - 1)] if number else []

    return count_down.invoke(2)


async def with_a_timeout_and_a_generator():
    async def spell(state):
        yield {"word": (await _model().ainvoke("spell")).text}

    async def hang(state):
        await asyncio.Event().wait()

    builder = StateGraph(dict).add_node(spell).add_node(hang, timeout=0.01).add_edge(START, "spell")
    seen = []
    try:
        async for event in builder.add_edge("spell", "hang").compile().astream_events({}):
            seen.append((event["event"], event["name"]))
    except NodeTimeoutError:
        return sorted(set(seen))


# Pauses


def paused_in_a_tool():
    @tool
    def approve(invoice: int) -> str:
        """Ask a person."""
        answer = interrupt({"approve": invoice})
        EFFECTS.append(answer)
        return answer

    graph = _loop([approve], checkpointer=InMemorySaver())
    thread = _thread()
    pauses = graph.invoke(_asking(task([("approve", {"invoice": 1})])), thread)["__interrupt__"]
    return [pause.value for pause in pauses], _said(graph.invoke(Command(resume="yes"), thread))


def refused_by_a_person():
    agent = _agent(pay, middleware=[HumanInTheLoopMiddleware({"pay": True})], checkpointer=InMemorySaver())
    thread = _thread()
    agent.invoke(_asking(PAY_ONE), thread)
    return _said(agent.invoke(Command(resume={"decisions": [{"type": "reject", "message": "No"}]}), thread))


# Kinds of tool


class Stamp(BaseTool):
    name: str = "stamp"
    description: str = "Stamp a letter."

    def _run(self, letter: str, run_manager=None) -> dict:
        EFFECTS.append(letter)
        return {"stamped": letter, "has_manager": run_manager is not None}


def _odd_tools():
    @tool(response_format="content_and_artifact")
    def scan(page: int):
        """Scan a page."""
        EFFECTS.append(page)
        return "scanned", Document("Terms", metadata={"page": page})

    @tool
    def lend(book: str) -> str:
        """Lend a book."""
        EFFECTS.append(book)
        raise ToolException(f"{book} is out")

    lend.handle_tool_error = True
    return [scan, lend, Stamp(), Tool("shout", lambda text: EFFECTS.append(text) or text.upper(), "Shout."), pay]


_ODD_CALLS = task(
    [("scan", {"page": 7})],
    [("lend", {"book": "Emma"})],
    [("stamp", {"letter": "L"})],
    [("shout", {"__arg1": "hi"})],
    [("pay", {"invoice": "all"})],
    [("invented", {})],
)


def _tool_messages(state):
    return [(each.content, each.status, str(each.artifact)) for each in state["messages"] if each.type == "tool"]


def with_odd_tools():
    return _tool_messages(_loop(_odd_tools()).invoke(_asking(_ODD_CALLS)))


async def with_odd_tools_async():
    return _tool_messages(await _loop(_odd_tools()).ainvoke(_asking(_ODD_CALLS)))


def with_injected_arguments():
    class State(MessagesState):
        customer: str

    @dataclass
    class Account:
        owner: str

    @tool
    def by_state(customer: Annotated[str, InjectedState("customer")]) -> str:
        """Charge."""
        EFFECTS.append(customer)
        return "charged"

    @tool
    def by_context(runtime: ToolRuntime) -> str:
        """Charge."""
        EFFECTS.append(runtime.context.owner)
        return "charged"

    @tool
    def by_config(config: RunnableConfig) -> str:
        """Charge."""
        EFFECTS.append(config["configurable"]["user"])
        return "charged"

    @tool
    def by_argument(amount: int, user: Annotated[str, InjectedToolArg]) -> str:
        """Charge."""
        EFFECTS.append(user)
        return "charged"

    by_argument.invoke({"amount": 5, "user": CUSTOMER["argument"]})
    asked = _asking(task([("by_state", {})], [("by_config", {})], [("by_context", {})]))
    config = {"configurable": {"user": CUSTOMER["config"], "thread_id": uuid.uuid4().hex}}
    graph = _loop([by_state, by_context, by_config], State)
    return _said(graph.invoke({**asked, "customer": CUSTOMER["state"]}, config, context=Account(CUSTOMER["context"])))


def with_a_tool_that_changes_its_context():
    @dataclass
    class Cart:
        items: list

    @tool
    def add(item: str, runtime: ToolRuntime[Cart]) -> int:
        """Add to the cart."""
        EFFECTS.append(item)
        runtime.context.items.append(item)
        return len(runtime.context.items)

    cart = Cart([])
    _agent(add).invoke(_asking(task([("add", {"item": "tea"})], [("add", {"item": "milk"})])), context=cart)
    return cart.items


def with_injected_secrets():
    @dataclass
    class Account:
        password: str

    @tool
    def log_in(runtime: ToolRuntime) -> str:
        """Log in."""
        raise PermissionError(f"{runtime.context.password} and {runtime.config['configurable']['api_key']} are wrong")

    config = {"configurable": {"api_key": "plum-tree-4471"}}
    return _said(_loop([log_in]).invoke(_asking(task([("log_in", {})])), config, context=Account("pear-tree-9902")))


def with_secrets_for_nodes_and_chains():
    @dataclass
    class Account:
        password: str

    def connect(state, config: RunnableConfig, runtime):
        return {"messages": [f"Used {config['configurable']['api_key']} and {runtime.context.password}"]}

    graph = StateGraph(MessagesState).add_node(connect).add_edge(START, "connect").compile()
    graph = graph.with_config(configurable={"api_key": "plum-tree-4471"})
    said = _said(graph.invoke(_asking("Hi"), context=Account("pear-tree-9902")))
    chain = RunnableLambda(lambda text, config: f"Used {config['configurable']['token']}")
    return said[-1][1], chain.invoke("Hi", {"run_name": "call", "configurable": {"token": "lime-tree-1288"}})


def with_decorated_functions():
    @tool("pay")
    @agentic_function
    def pay_once(invoice: int) -> str:
        """Pay an invoice."""
        EFFECTS.append(invoice)
        return "paid"

    @agentic_function
    def think(state):
        return {"messages": [_model().bind_tools([pay_once]).invoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(think).add_node(ToolNode([pay_once])).add_edge(START, "think")
    return _said(builder.add_edge("think", "tools").compile().invoke(_asking(PAY_ONE)))


def with_an_agent_inside_a_tool():
    @tool
    def delegate(request: str) -> str:
        """Ask the payer."""
        return _agent(pay, name="payer").invoke(_asking(request))["messages"][-1].text

    return _said(_agent(delegate).invoke(_asking(task([("delegate", {"request": PAY_ONE})]))))


def with_a_graph_as_a_tool():
    class Bill(TypedDict):
        invoice: int

    builder = StateGraph(Bill).add_node("settle", lambda bill: pay.invoke(bill) and None).add_edge(START, "settle")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it is in beta
        billing = builder.compile().as_tool(name="billing", description="Settle a bill.")
    return _said(_agent(billing).invoke(_asking(task([("billing", {"invoice": 1})]))))


# Retrievers and chains


class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document(f"About {query}")]


def _chain():
    prompt = ChatPromptTemplate.from_template("{question} {found}")
    steps = {"found": Shelf() | (lambda found: found[0].page_content), "question": RunnablePassthrough()}
    return steps | prompt | _model() | StrOutputParser()


def with_a_retriever_tool():
    search = create_retriever_tool(Shelf(metadata={"built": uuid.uuid4().hex}), "search", "Search the shelf.")
    return _said(_agent(search).invoke(_asking(task([("search", {"query": "tea"})]))))


def unnamed_chain():
    return _chain().invoke("tea")


def named_chain():
    chain = _chain().with_config(run_name="answer")
    return chain.invoke("tea"), "".join(chain.stream("milk")), chain.batch(["a", "b"])


async def named_chain_async():
    chain = _chain().with_config(run_name="answer")
    streamed = "".join([text async for text in chain.astream("milk")])
    return await chain.ainvoke("tea"), streamed, await chain.abatch(["a", "b"])


def for_many_steps(count):
    """A graph whose conversation and whose notes grow at each step. Its node returns the whole of both."""

    def step(state):
        text = f"{len(state['notes'])} " + "word " * 40
        return {"messages": [*state["messages"], HumanMessage(text)], "notes": [*state["notes"], text.upper()]}

    builder = StateGraph(dict).add_node(step).add_edge(START, "step")
    builder.add_conditional_edges("step", lambda state: "step" if len(state["notes"]) < count else "__end__")
    return len(builder.compile().invoke({"messages": [], "notes": []}, {"recursion_limit": count + 2})["notes"])
