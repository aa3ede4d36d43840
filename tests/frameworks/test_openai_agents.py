"""The OpenAI Agents SDK under `instrument()`, beyond what `test_stacks.py` checks of every framework."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from frameworks.in_process import MCP_SERVER, in_turn, record, replayed, shape
from frameworks.stacks_model import calls

import agentic
from agentic import agentic_function
from agentic.testing import ReplayError, fork
from support import saved, text_in

pytestmark = pytest.mark.frameworks
each_way = pytest.mark.parametrize("way", ["sync", "async", "streamed"])
EFFECTS = []


@pytest.fixture
def sdk(model):
    import agents

    agents.set_tracing_disabled(True)
    return agents


@pytest.fixture
def pay(sdk):
    @sdk.function_tool
    async def pay(invoice: int) -> str:
        """Pay an invoice."""
        EFFECTS.append(invoice)
        return f"paid {invoice}"

    return pay


@pytest.fixture(autouse=True)
def no_effects_yet():
    EFFECTS.clear()


def agent(name, **options):
    import agents
    import openai

    return agents.Agent(name=name, model=agents.OpenAIResponsesModel("m", openai.AsyncOpenAI()), **options)


async def start(way, first, given="Go", **options):
    from agents import Runner

    if way == "async":
        return await Runner.run(first, given, **options)
    result = Runner.run_streamed(first, given, **options)
    async for _ in result.stream_events():
        pass
    return result


def run(way, first, **options):
    from agents import Runner

    if way == "sync":
        return Runner.run_sync(first, "Go", **options).final_output
    return asyncio.run(start(way, first, **options)).final_output


@each_way
def test_agents_that_take_over_are_children_of_the_first_which_starts_the_run(way, model, logs, pay):
    def program():
        triage = agent("triage")
        triage.handoffs = [agent("payer", tools=[pay], handoffs=[triage])]
        return run(way, triage)

    paying = calls("pay", {"invoice": 1}, {"invoice": 2})
    model.reply = in_turn(calls("transfer_to_payer", {}), paying, calls("transfer_to_triage", {}), "Done")
    answer, path = record(program, logs)
    assert shape(path) == [
        ("triage", "agent", "success", 1),
        ("triage/transfer_to_payer_0", "function", "success", 0),
        ("triage/payer_0", "agent", "success", 2),
        ("triage/payer_0/pay_0", "tool", "success", 0),
        ("triage/payer_0/pay_1", "tool", "success", 0),
        ("triage/payer_0/transfer_to_triage_0", "function", "success", 0),
        ("triage/triage_0", "agent", "success", 1),
    ]
    root = agentic.load(path)
    assert (root.params, root.output) == ({"input": "Go"}, "Done")
    tools = [(node.record.tool_call_id, node.params, node.output) for node in root.walk() if node.kind == "tool"]
    assert tools == [(part["id"], part["arguments"], f"paid {part['arguments']['invoice']}") for part in paying]
    assert replayed(program, path, model) == answer == "Done"
    assert EFFECTS == [1, 2]


@each_way
def test_the_model_is_sent_the_same_requests_as_without_us(way, sdk, model, logs, pay):
    @sdk.function_tool
    def fail() -> str:
        raise KeyError("gone")

    async def by_hand(context: sdk.RunContextWrapper, arguments: str) -> str:
        return type(context).__name__

    schema = {"type": "object", "properties": {}}
    tools = [pay, fail, sdk.FunctionTool("by_hand", "", schema, by_hand)]
    replies = [calls("pay", {"invoice": 1}, {"invoice": "x"}) + calls("fail", {}) + calls("by_hand", {}), "Done"]
    seen = []

    class Hooks(sdk.RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            seen.append(any(tool is each for each in tools))

    def program():
        model.reply = in_turn(*replies)
        return run(way, agent("payer", tools=tools), hooks=Hooks())

    program()
    _, path = record(program, logs)
    untraced, traced = (model.requests[number]["input"] for number in (1, 3))
    assert traced == untraced
    assert seen == [True] * 8
    assert sorted((node.name, node.error_type) for node in agentic.load(path).children) == [
        ("by_hand", ""),
        ("fail", "KeyError"),
        ("pay", ""),
        ("pay", "agents.exceptions.ModelBehaviorError"),
    ]
    assert replayed(program, path, model) == "Done"


@each_way
def test_an_agent_that_is_a_tool_is_run_in_a_replay_and_its_own_calls_are_answered(way, model, logs, pay):
    def program(instructions="Pay."):
        payer = agent("payer", instructions=instructions, tools=[pay])
        return run(way, agent("boss", tools=[payer.as_tool("ask_payer", "Has it paid.")]))

    model.reply = in_turn(calls("ask_payer", {"input": "Pay 1"}), calls("pay", {"invoice": 1}), "Paid", "Done")
    _, path = record(program, logs)
    assert shape(path) == [
        ("boss", "agent", "success", 2),
        ("boss/ask_payer_0", "function", "success", 0),
        ("boss/ask_payer_0/payer_0", "agent", "success", 2),
        ("boss/ask_payer_0/payer_0/pay_0", "tool", "success", 0),
    ]
    assert replayed(program, path, model) == "Done"
    with pytest.raises(ReplayError, match="boss/ask_payer_0/payer_0, model call 1: the request differs"):
        replayed(lambda: program("Pay twice."), path, model)
    assert EFFECTS == [1]


@each_way
@pytest.mark.parametrize("rerun", ["replay", "recover"])
def test_a_stop_at_a_tool_is_not_turned_into_a_text_for_the_model(way, rerun, sdk, model, logs):
    told = []

    def program(account):
        @sdk.function_tool(failure_error_function=lambda context, error: told.append(error) or "failed")
        def pay() -> str:
            EFFECTS.append(account)
            return "paid"

        return run(way, agent("payer", tools=[pay]))

    model.reply = in_turn(calls("pay", {}), "Done")
    _, path = record(lambda: program("alice"), logs)
    block = agentic.recover(path) if rerun == "recover" else agentic.testing.replay(path)
    with pytest.raises(agentic.RecoveryError if rerun == "recover" else ReplayError, match="account"), block:
        program("bob")
    assert (told, EFFECTS, len(model.requests)) == ([], ["alice"], 2)


def test_a_decorated_tool_is_one_node_with_the_options_of_its_decorator(sdk, model, logs):
    @sdk.function_tool(name_override="look_up")
    @agentic_function(redact=["pin", "return"])
    def find(context: sdk.RunContextWrapper, pin: str) -> str:
        return "the-hidden-result"

    model.reply = in_turn(calls("look_up", {"pin": "the-hidden-pin"}), "Done")
    _, path = record(lambda: run("async", agent("clerk", tools=[find])), logs)
    (tool,) = agentic.load(path).children
    assert (tool.name, tool.kind, tool.children) == ("look_up", "tool", [])
    assert (tool.params, tool.output) == ({"pin": "[redacted]"}, "[redacted]")
    assert "the-hidden" not in text_in(logs)


@pytest.mark.parametrize("way", ["async", "streamed"])
@pytest.mark.parametrize("is_approved", [True, False], ids=["approved", "rejected"])
def test_a_tool_that_needs_approval_has_a_node_only_if_it_runs(way, is_approved, model, logs, pay):
    pay.needs_approval = True

    @agentic_function
    async def desk():
        triage = agent("triage", handoffs=[agent("payer", tools=[pay])])
        paused = await start(way, triage)
        state = paused.to_state()
        (state.approve if is_approved else state.reject)(paused.interruptions[0])
        return (await start(way, triage, state)).final_output

    model.reply = in_turn(calls("transfer_to_payer", {}), calls("pay", {"invoice": 1}), "Done")
    _, path = record(lambda: asyncio.run(desk()), logs)
    paused, resumed = agentic.load(path).children
    assert paused.output == {"awaits_approval": ["pay"]}
    assert (resumed.name, [node.name for node in resumed.children]) == ("payer", ["pay"] * is_approved)
    assert replayed(lambda: asyncio.run(desk()), path, model) == "Done"
    assert [1] * is_approved == EFFECTS


@each_way
def test_guardrails_are_nodes_of_the_agent_that_they_guard(way, sdk, model, logs, pay):
    @sdk.input_guardrail(run_in_parallel=False)
    def is_polite(context, agent, given):
        return sdk.GuardrailFunctionOutput("polite", False)

    @sdk.output_guardrail(name="no_promises")
    def check(context, agent, output):
        return sdk.GuardrailFunctionOutput(None, False)

    @sdk.tool_input_guardrail
    def is_small(data):
        return sdk.ToolGuardrailFunctionOutput.allow()

    pay.tool_input_guardrails = [is_small]

    def program():
        payer = agent("payer", tools=[pay], output_guardrails=[check])
        return run(way, agent("triage", handoffs=[payer], input_guardrails=[is_polite]))

    model.reply = in_turn(calls("transfer_to_payer", {}), calls("pay", {"invoice": 1}), "Done")
    _, path = record(program, logs)
    assert [path for path, *_ in shape(path)] == [
        "triage",
        "triage/is_polite_0",
        "triage/transfer_to_payer_0",
        "triage/payer_0",
        "triage/payer_0/is_small_0",
        "triage/payer_0/pay_0",
        "triage/payer_0/no_promises_0",
    ]
    assert agentic.load(path).children[0].output == {"output_info": "polite", "tripwire_triggered": False}
    assert replayed(program, path, model) == "Done"


@each_way
@pytest.mark.parametrize("failure", ["InputGuardrailTripwireTriggered", "MaxTurnsExceeded"])
def test_a_run_that_the_sdk_ends_has_failed(way, failure, sdk, model, logs, pay):
    @sdk.input_guardrail
    def refuse(context, agent, given):
        return sdk.GuardrailFunctionOutput(None, failure != "MaxTurnsExceeded")

    model.reply = lambda request: calls("pay", {"invoice": 1})
    with agentic.instrument(), pytest.raises(getattr(sdk, failure)):
        run(way, agent("payer", tools=[pay], input_guardrails=[refuse]), max_turns=2)
    assert agentic.flush(30)
    root = agentic.load(*saved(logs))
    assert (root.status, root.error_type) == ("error", f"agents.exceptions.{failure}")


@each_way
@pytest.mark.parametrize("behavior", ["raise_error", "return_error_to_model"])
def test_a_call_of_an_unknown_tool_is_a_failed_node_and_stops_no_rerun(way, behavior, sdk, model, logs, pay):
    def program():
        config = sdk.RunConfig(tool_not_found_behavior=behavior, tracing_disabled=True)
        try:
            return run(way, agent("payer", tools=[pay]), run_config=config)
        except sdk.ModelBehaviorError as error:
            return str(error)

    model.reply = in_turn(calls("pay_all", {}), "Done")
    answer, path = record(program, logs)
    assert shape(path)[1:] == [("payer/pay_all_0", "function", "error", 0)]
    assert replayed(program, path, model) == answer
    with agentic.recover(path):
        assert program() == answer


def test_a_tool_of_an_mcp_server_is_one_node_and_is_answered(sdk, model, logs):
    from agents.mcp import MCPServerStdio

    async def program():
        parameters = {"command": sys.executable, "args": ["-c", MCP_SERVER]}
        async with MCPServerStdio(parameters, client_session_timeout_seconds=120) as server:
            return (await start("async", agent("payer", mcp_servers=[server]))).final_output

    model.reply = in_turn(calls("pay", {"invoice": 1}), "Done")
    _, path = record(lambda: asyncio.run(program()), logs)
    assert shape(path) == [("payer", "agent", "success", 2), ("payer/pay_0", "tool", "success", 0)]
    assert "paid 1" in json.dumps(agentic.load(path).children[0].output)
    assert replayed(lambda: asyncio.run(program()), path, model) == "Done"
    assert Path("payments").read_text() == "1\n"


def test_a_budget_that_runs_out_in_an_agent_that_is_a_tool_ends_the_run(model, logs, sdk):
    model.reply = in_turn(calls("ask", {"input": "Hello"}), "Hello", "Done")
    with pytest.raises(agentic.BudgetError), agentic.instrument(), agentic.budget(calls=1):
        run("async", agent("boss", tools=[agent("clerk").as_tool("ask", "Ask the clerk.")]))
    assert len(model.requests) == 1


@each_way
def test_a_fork_answers_stubs_or_refuses_each_tool_of_an_agent_that_is_a_tool(way, model, logs, pay):
    def program(instructions="Pay."):
        payer = agent("payer", instructions=instructions, tools=[pay])
        return run(way, agent("boss", tools=[payer.as_tool("ask_payer", "Has it paid.")]))

    model.reply = in_turn(calls("ask_payer", {"input": "Pay 1"}), calls("pay", {"invoice": 1}), "Paid", "Done")
    _, path = record(program, logs)

    model.reply = in_turn(calls("pay", {"invoice": 1}, {"invoice": 2}), "Paid")
    with fork(path, stubs={"pay": lambda invoice: f"stubbed {invoice}"}):
        assert program("Pay twice.") == "Done"
    assert [item["output"] for item in model.requests[-1]["input"] if "output" in item] == ["paid 1", "stubbed 2"]

    model.reply = in_turn(calls("pay", {"invoice": 2}))
    with pytest.raises(ReplayError, match="pay_0: the saved run has no such call"), fork(path):
        program("Pay another.")
    assert (EFFECTS, len(model.requests)) == ([1], 7)


def test_a_tool_that_runs_an_agent_of_its_closure_is_recovered_and_is_entered_if_named(sdk, model, logs, pay):
    def program():
        billing = agent("billing", tools=[pay])

        @sdk.function_tool
        async def ask_billing() -> str:
            return (await sdk.Runner.run(billing, "Pay.")).final_output

        return run("async", agent("triage", tools=[ask_billing]))

    model.reply = in_turn(calls("ask_billing", {}), calls("pay", {"invoice": 1}), "Paid", "Done")
    _, path = record(program, logs)
    with agentic.testing.replay(path, rerun=["ask_billing"]):
        assert program() == "Done"
    with fork(path, live=["ask_billing"]) as forked:
        assert program() == "Done"
    with agentic.recover(path):
        assert program() == "Done"
    assert [node.name for node in forked.runs[0].walk()] == ["triage", "ask_billing", "billing", "pay"]
    assert (forked.divergences, EFFECTS, len(model.requests)) == ([], [1], 4)
