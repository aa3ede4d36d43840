"""pydantic-ai under `instrument()`, beyond what `test_stacks.py` checks of every framework."""

import asyncio
from pathlib import Path

import pytest
from frameworks.in_process import MCP_SERVER, in_turn, record, replayed, shape
from frameworks.stacks_model import calls
from pydantic import BaseModel

import agentic
from agentic import agentic_function
from agentic.testing import ReplayError
from support import text_in

pytestmark = pytest.mark.frameworks
each_way = pytest.mark.parametrize("way", ["sync", "async", "stream", "stream_sync", "events", "iter"])
MODEL = "openai-chat:m"
EFFECTS = []


class Receipt(BaseModel):
    invoice: int


def pay(invoice: int) -> Receipt:
    """Pay an invoice."""
    EFFECTS.append(invoice)
    return Receipt(invoice=invoice)


@pytest.fixture
def ai(model):
    import pydantic_ai

    EFFECTS.clear()
    return pydantic_ai


async def run_async(way, payer):
    if way == "async":
        return (await payer.run("Go")).output
    if way == "stream":
        async with payer.run_stream("Go") as result:
            return await result.get_output()
    if way == "events":
        async with payer.run_stream_events("Go") as events:
            return [event async for event in events][-1].result.output
    async with payer.iter("Go") as steps:
        async for _ in steps:
            pass
    return steps.result.output


def run(way, payer):
    """An agent with no name gets that of the variable here."""
    if way == "sync":
        return payer.run_sync("Go").output
    if way == "stream_sync":
        with payer.run_stream_sync("Go") as result:
            return result.get_output()
    return asyncio.run(run_async(way, payer))


@each_way
def test_an_agent_starts_a_run_under_the_name_of_its_variable(way, ai, model, logs):
    def program():
        return run(way, ai.Agent(MODEL, tools=[pay]))

    paying = calls("pay", {"invoice": 1}, {"invoice": 2})
    model.reply = in_turn(paying, "Done")
    answer, path = record(program, logs)
    assert shape(path) == [
        ("payer", "agent", "success", 2),
        ("payer/pay_0", "tool", "success", 0),
        ("payer/pay_1", "tool", "success", 0),
    ]
    root = agentic.load(path)
    assert (root.params, root.output) == ({"input": "Go"}, "Done")
    tools = {node.record.tool_call_id: (node.params, node.output) for node in root.children}
    assert tools == {part["id"]: (part["arguments"], part["arguments"]) for part in paying}
    assert agentic.current() is None
    assert replayed(program, path, model) == answer == "Done"
    assert sorted(EFFECTS) == [1, 2]


def test_retries_and_failures_are_failed_nodes_and_the_model_is_told_what_it_is_without_us(ai, model, logs):
    def retry() -> str:
        raise ai.ModelRetry("try again")

    def give_up() -> str:
        raise ai.ToolFailed("no way")

    first = calls("retry", {}) + calls("give_up", {}) + calls("pay", {"invoice": "x"}) + calls("invented", {})
    second = calls("pay", {"invoice": 1})

    def program():
        model.reply = in_turn(first, second, "Done")
        return run("async", ai.Agent(MODEL, tools=[retry, give_up, pay]))

    program()
    _, path = record(program, logs)
    assert model.requests[3:] == model.requests[:3]
    assert sorted((node.name, node.error_type.rpartition(".")[2]) for node in agentic.load(path).children) == [
        ("give_up", "ToolFailed"),
        ("invented", "ToolRetryError"),
        ("pay", ""),
        ("pay", "ToolRetryError"),
        ("retry", "ModelRetry"),
    ]
    assert replayed(program, path, model) == "Done"
    assert EFFECTS == [1, 1]


def test_the_tools_of_any_toolset_are_nodes_under_the_names_that_the_model_knows(ai, model, logs):
    class Answering(ai.toolsets.WrapperToolset):
        async def call_tool(self, name, tool_args, ctx, tool):
            EFFECTS.append("never delegates")
            return "ok"

    def program():
        toolsets = [ai.FunctionToolset([pay]).prefixed("bank"), Answering(ai.FunctionToolset([pay]))]
        return run("async", ai.Agent(MODEL, toolsets=toolsets))

    model.reply = in_turn(calls("bank_pay", {"invoice": 1}), calls("pay", {"invoice": 2}), "Done")
    _, path = record(program, logs)
    assert [(node.name, node.kind) for node in agentic.load(path).children] == [("bank_pay", "tool"), ("pay", "tool")]
    assert replayed(program, path, model) == "Done"
    assert EFFECTS == [1, "never delegates"]


@pytest.mark.parametrize("name", ["final_result", "receipt"])
def test_structured_output_is_the_agents_result_and_no_tool(name, ai, model, logs):
    def program():
        return run("async", ai.Agent(MODEL, output_type=ai.ToolOutput(Receipt, name=name)))

    model.reply = in_turn(calls(name, {"invoice": 1}))
    _, path = record(program, logs)
    assert shape(path) == [("payer", "agent", "success", 1)]
    assert agentic.load(path).output == {"invoice": 1}
    assert replayed(program, path, model) == Receipt(invoice=1)


def test_a_tool_is_not_answered_if_its_approval_comes_with_other_metadata(ai, model, logs):
    def desk(limit):
        tools = [ai.Tool(pay, requires_approval=True)]
        payer = ai.Agent(MODEL, tools=tools, output_type=[str, ai.DeferredToolRequests])
        paused = payer.run_sync("Go")
        call_id = paused.output.approvals[0].tool_call_id
        results = ai.DeferredToolResults(approvals={call_id: True}, metadata={call_id: {"limit": limit}})
        return payer.run_sync(message_history=paused.all_messages(), deferred_tool_results=results).output

    def with_limit(limit):
        return agentic_function(lambda: desk(limit), name="desk")

    model.reply = in_turn(calls("pay", {"invoice": 1}), "Done")
    _, path = record(with_limit(50), logs)
    assert replayed(with_limit(50), path, model) == "Done"
    with pytest.raises(ReplayError, match=r"<answer given>\.limit"):
        replayed(with_limit(500), path, model)


@pytest.mark.parametrize("is_approved", [True, False], ids=["approved", "denied"])
@pytest.mark.parametrize("asks", ["the definition", "the toolset"])
def test_a_tool_that_needs_approval_replays(asks, is_approved, ai, model, logs):
    @agentic_function
    def desk():
        toolset = ai.FunctionToolset([ai.Tool(pay, requires_approval=asks == "the definition")])
        toolsets = [toolset.approval_required() if asks == "the toolset" else toolset]
        payer = ai.Agent(MODEL, toolsets=toolsets, output_type=[str, ai.DeferredToolRequests])
        paused = payer.run_sync("Go")
        results = ai.DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: is_approved})
        return payer.run_sync(message_history=paused.all_messages(), deferred_tool_results=results).output

    model.reply = in_turn(calls("pay", {"invoice": 1}), "Done")
    _, path = record(desk, logs)
    statuses = [node.status for node in agentic.load(path).walk() if node.kind == "tool"]
    assert statuses == ["cancelled"] * (asks == "the toolset") + ["success"] * is_approved
    assert replayed(desk, path, model) == "Done"
    with agentic.recover(path):
        assert desk() == "Done"
    assert ([1] * is_approved, 2) == (EFFECTS, len(model.requests))


def test_a_tool_that_the_application_runs_itself_stops_a_replay(ai, model, logs):
    def program():
        toolset = ai.ExternalToolset([ai.ToolDefinition(name="pay")])
        return run("async", ai.Agent(MODEL, toolsets=[toolset], output_type=[str, ai.DeferredToolRequests]))

    model.reply = in_turn(calls("pay", {}))
    _, path = record(program, logs)
    with pytest.raises(ReplayError, match="it would really run"):
        replayed(program, path, model)


def test_an_agent_that_a_tool_delegates_to_is_below_the_tool(ai, model, logs):
    def program():
        boss = ai.Agent(MODEL, name="boss")

        @boss.tool_plain
        async def ask(task: str) -> str:
            return (await ai.Agent(MODEL, name="clerk", tools=[pay]).run(task)).output

        return run("async", boss)

    model.reply = in_turn(calls("ask", {"task": "Pay 1"}), calls("pay", {"invoice": 1}), "Paid", "Done")
    _, path = record(program, logs)
    assert shape(path) == [
        ("boss", "agent", "success", 2),
        ("boss/ask_0", "tool", "success", 0),
        ("boss/ask_0/clerk_0", "agent", "success", 2),
        ("boss/ask_0/clerk_0/pay_0", "tool", "success", 0),
    ]
    assert replayed(program, path, model) == "Done"
    assert EFFECTS == [1]


@each_way
@pytest.mark.parametrize("rerun", ["replay", "recover"])
def test_a_stop_at_a_tool_reaches_no_error_hook(way, rerun, ai, model, logs):
    told = []

    class Forgiving(ai.capabilities.AbstractCapability):
        async def on_tool_execute_error(self, ctx, *, error, **details):
            told.append(error)
            return "failed"

    def program(account):
        def pay() -> str:
            EFFECTS.append(account)
            return "paid"

        return run(way, ai.Agent(MODEL, tools=[pay], capabilities=[Forgiving()]))

    model.reply = in_turn(calls("pay", {}), "Done")
    _, path = record(lambda: program("alice"), logs)
    block = agentic.recover(path) if rerun == "recover" else agentic.testing.replay(path)
    with pytest.raises(agentic.RecoveryError if rerun == "recover" else ReplayError, match="account"), block:
        program("bob")
    assert (told, EFFECTS, len(model.requests)) == ([], ["alice"], 2)


@pytest.mark.parametrize("order", ["ours inside", "ours outside"])
def test_a_decorated_tool_is_one_node_that_keeps_its_values_out_of_files(order, ai, model, logs):
    payer = ai.Agent(MODEL)
    decorators = [agentic_function(capture=False), payer.tool_plain]

    def find(pin: str) -> str:
        return "found"

    for decorator in decorators if order == "ours inside" else reversed(decorators):
        find = decorator(find)
    model.reply = in_turn(calls("find", {"pin": "1234"}), "Done")
    _, path = record(lambda: run("async", payer), logs)
    (tool,) = agentic.load(path).children
    assert (tool.name, tool.kind, tool.children, tool.record.captured) == ("find", "tool", [], False)


def test_a_secret_among_a_tools_arguments_is_in_no_file(ai, model, logs):
    def log_in(password: str) -> str:
        return f"logged in with {password}"

    model.reply = in_turn(calls("log_in", {"password": "the-hidden-word"}), "Done")
    _, path = record(lambda: run("async", ai.Agent(MODEL, tools=[log_in])), logs)
    assert agentic.load(path).children[0].output == "logged in with [redacted]"
    assert "the-hidden-word" not in text_in(logs)


@each_way
def test_an_output_function_is_a_tool_and_does_not_run_again(way, ai, model, logs):
    def book(seat: str) -> str:
        with Path("bookings").open("a") as file:
            file.write(seat)
        return f"booked {seat}"

    def book_when_whole(context: ai.RunContext, seat: str) -> str:
        return seat if context.partial_output else book(seat)

    def program():
        return run(way, ai.Agent(MODEL, output_type=book_when_whole))

    model.reply = in_turn(calls("final_result", {"seat": "4A"}))
    answer, path = record(program, logs)
    assert shape(path) == [("payer", "agent", "success", 1), ("payer/final_result_0", "tool", "success", 0)]
    assert replayed(program, path, model) == answer == "booked 4A"
    with agentic.recover(path):
        assert program() == answer
    assert Path("bookings").read_text() == "4A"


def test_a_tool_that_is_given_other_deps_is_not_the_recorded_call(ai, model, logs):
    def pay(context: ai.RunContext[str]) -> str:
        return "paid"

    def program(account):
        return ai.Agent(MODEL, tools=[pay], deps_type=str).run_sync("Go", deps=account).output

    model.reply = in_turn(calls("pay", {}), "Done")
    _, path = record(lambda: program("alice"), logs)
    assert replayed(lambda: program("alice"), path, model) == "Done"
    with pytest.raises(ReplayError, match="deps"):
        replayed(lambda: program("bob"), path, model)


def test_a_tool_of_an_mcp_server_is_one_node_and_is_answered(ai, model, logs):
    from pydantic_ai.mcp import MCPToolset

    Path("bank.py").write_text(MCP_SERVER)

    def program():
        return run("async", ai.Agent(MODEL, toolsets=[MCPToolset(Path("bank.py"), init_timeout=120)]))

    model.reply = in_turn(calls("pay", {"invoice": 1}), "Done")
    _, path = record(program, logs)
    assert shape(path) == [("payer", "agent", "success", 2), ("payer/pay_0", "tool", "success", 0)]
    assert agentic.load(path).children[0].output == "paid 1"
    assert replayed(program, path, model) == "Done"
    assert Path("payments").read_text() == "1\n"
