"""Agents on Google ADK are recorded, replayed and recovered, against a loopback Gemini that gives its calls no ids."""

import asyncio
import dataclasses
import json
import re
import sys
from contextlib import closing
from pathlib import Path

import pytest
from frameworks.stacks_model import INPUT_TOKENS, Model, says

import agentic
import support
from agentic import RecoveryError, agentic_function
from agentic.testing import ReplayError, fork, replay

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", r"ignore:.*EXPERIMENTAL"),
]
paid = []


class Harness:
    """Runs agents whose model follows `plan`, which has the replies for each agent's name."""

    def __init__(self, logs):
        self.logs = logs
        self.plan = {}
        self.model = Model(self._reply)

    def _reply(self, request):
        name = re.search(r"I am (\w+)", json.dumps(request["systemInstruction"]))[1]
        turns = self.plan[name]
        return turns[min(sum(content["role"] == "model" for content in request["contents"]), len(turns) - 1)]

    def record(self, program):
        """Run a program that makes one run. Return what it returns and the run."""
        result = program()
        (self.path,) = support.saved(self.logs)
        root = agentic.load(self.path)
        assert root.usage.input_tokens == INPUT_TOKENS * len(self.model.requests)
        return result, root

    def check(self, program):
        """Record a program, and check that it does the same without us, in a replay, a fork and a recovery."""
        result, root = self.record(program)
        payments = list(paid)
        requests = len(self.model.requests)
        with replay(self.path):
            assert program() == result
        with fork(self.path):
            assert program() == result
        self.cut_off_the_end()
        with agentic.recover(self.path):
            assert program() == result
        assert (paid, len(self.model.requests)) == (payments, requests)
        self.instrumented.__exit__()
        assert program() == result
        assert sorted(paid) == sorted(payments * 2)
        return result, root

    def cut_off_the_end(self):
        """Make the saved run one that was killed just before its root ended."""
        first, *others = support.lines(self.path)
        first["status"] = "running"
        first["run"]["pid"] = 0
        self.path.write_text("".join(json.dumps(line) + "\n" for line in (first, *others)))


@pytest.fixture
def adk(logs, monkeypatch):
    paid.clear()
    harness = Harness(logs)
    for name, value in harness.model.environment.items():
        monkeypatch.setenv(name, value)
    harness.instrumented = agentic.instrument()
    with closing(harness.model), harness.instrumented:
        yield harness


def calls(name, **arguments):
    return [{"type": "tool_call", "id": None, "name": name, "arguments": arguments}]


def agent(name, *tools, instruction="", **options):
    from google.adk import Agent

    return Agent(
        name=name, model="gemini-3.8-flash", instruction=f"I am {name}. {instruction}", tools=list(tools), **options
    )


def runner_of(root, **options):
    from google.adk import Runner
    from google.adk.artifacts import InMemoryArtifactService
    from google.adk.sessions import InMemorySessionService

    services = {"session_service": InMemorySessionService(), "artifact_service": InMemoryArtifactService()}
    return Runner(app_name="shop", agent=root, auto_create_session=True, **services, **options)


async def events_of(runner, message="Pay.", **options):
    from google.genai import types

    content = types.UserContent(message)
    return [event async for event in runner.run_async(user_id="ann", session_id="s", new_message=content, **options)]


def said(events):
    """What the program sees of each event, without the ids."""
    seen = []
    for event in events:
        for part in event.content.parts if event.content else ():
            seen.append(part.text or (part.function_call or part.function_response).name)
            if part.function_response:
                seen.append(part.function_response.response)
    return seen


def program_of(root, plugins=None, **options):
    """A program that runs an agent, and returns what was said and the session's state."""

    async def run():
        runner = runner_of(root, plugins=plugins)
        events = await events_of(runner, **options)
        session = await runner.session_service.get_session(app_name="shop", user_id="ann", session_id="s")
        await runner.close()
        return said(events), session.state

    return lambda: asyncio.run(run())


def shape(node):
    """A tree as text. A number counts a node's model calls, and `!` marks a failure."""
    kind = {"agent": "@", "tool": "$", "function": ""}[node.kind]
    text = f"{kind}{node.name}{len(node.llm_calls) or ''}{'' if node.status == 'success' else '!'}"
    return f"{text}({' '.join(map(shape, node.children))})" if node.children else text


def pay(invoice: int) -> str:
    """Pay an invoice."""
    paid.append(invoice)
    return f"paid {invoice}"


async def pay_later(invoice: int) -> str:
    await asyncio.sleep(0.01)
    return pay(invoice)


PAYS = [calls("pay", invoice=1), says("All done.")]


def test_the_sync_runner_is_one_run_with_the_question_and_the_answer(adk):
    from google.genai import types

    def program():
        runner = runner_of(agent("payer", pay))
        return said(runner.run(user_id="ann", session_id="s", new_message=types.UserContent("Pay.")))

    adk.plan = {"payer": PAYS}
    _, root = adk.check(program)
    assert shape(root) == "@payer2($pay)"
    assert (root.params, root.output) == ({"input": "Pay.", "user_id": "ann"}, "All done.")
    (tool,) = root.children
    assert (tool.params, tool.output, tool.prompt) == ({"invoice": 1}, "paid 1", "Pay an invoice.")
    assert tool.record.tool_call_id.startswith("adk-")


def test_a_streamed_run_with_parallel_calls(adk):
    from google.adk.agents.run_config import RunConfig, StreamingMode

    adk.plan = {"payer": [calls("pay_later", invoice=1) + calls("pay", invoice=2), says("All done.")]}
    config = RunConfig(streaming_mode=StreamingMode.SSE)
    _, root = adk.check(program_of(agent("payer", pay, pay_later), run_config=config))
    assert shape(root) == "@payer2($pay_later $pay)"
    assert root.output == "All done."


def test_a_program_that_leaves_the_events_early_is_saved_and_is_in_no_node_between_them(adk):
    from google.genai import types

    async def run():
        runner = runner_of(agent("payer", pay))
        async for event in runner.run_async(user_id="ann", session_id="s", new_message=types.UserContent("Pay.")):
            assert agentic.current() is None
            if event.is_final_response():
                return

    adk.plan = {"payer": PAYS}
    _, root = adk.record(lambda: asyncio.run(run()))
    assert (shape(root), root.output) == ("@payer2($pay)", "All done.")


def test_a_transfer_there_and_back(adk):
    adk.plan = {
        "triage": [calls("transfer_to_agent", agent_name="payer"), says("Bye.")],
        "payer": [calls("pay", invoice=1), calls("transfer_to_agent", agent_name="triage")],
    }
    _, root = adk.check(program_of(agent("triage", sub_agents=[agent("payer", pay)])))
    assert shape(root) == "@triage2(transfer_to_agent @payer2($pay transfer_to_agent))"


def test_sequential_parallel_and_loop_agents(adk):
    from google.adk.agents import LoopAgent, ParallelAgent, SequentialAgent
    from google.adk.tools import exit_loop

    adk.plan = {
        "left": [calls("pay_later", invoice=1), says("L")],
        "right": [calls("pay", invoice=2), says("R")],
        "critic": [says("Again."), calls("exit_loop")],
    }
    both = ParallelAgent(name="both", sub_agents=[agent("left", pay_later, output_key="l"), agent("right", pay)])
    loop = LoopAgent(name="loop", sub_agents=[agent("critic", exit_loop)], max_iterations=5)
    program = program_of(SequentialAgent(name="steps", sub_agents=[loop, both]))
    _, root = adk.check(lambda: program()[1])
    assert shape(root) == "@steps(@loop(@critic1 @critic1(exit_loop)) @both(@left2($pay_later) @right2($pay)))"


def test_a_workflow_with_a_branch_a_tool_and_a_node_that_runs_another(adk):
    from google.adk import Context, Event, Workflow
    from google.adk.tools import FunctionTool
    from google.adk.workflow import node

    def choose(node_input: str):
        return Event(output={"invoice": 7}, route="yes")

    def double(node_input: str):
        return node_input * 2

    @node(rerun_on_resume=True)
    @agentic_function
    async def report(ctx: Context, node_input: str):
        return await ctx.run_node(double, node_input)

    adk.plan = {"payer": PAYS}
    tool = FunctionTool(pay_later)
    edges = [("START", choose, {"yes": tool, "no": agent("other")}), (tool, agent("payer", pay), report)]
    _, root = adk.check(program_of(Workflow(name="flow", edges=edges)))
    assert shape(root) == "@flow(choose $pay_later @payer2($pay) report(double))"
    assert root.output == "All done.All done."


def test_a_failed_node_fails_the_workflows_around_it(adk):
    from google.adk import Workflow

    def broken():
        raise KeyError("gone")

    adk.plan = {"payer": PAYS}
    inner = Workflow(name="inner", edges=[("START", agent("payer", pay), broken)])
    program = program_of(Workflow(name="flow", edges=[("START", inner)]))

    def failing():
        with pytest.raises(KeyError):
            program()

    _, root = adk.record(failing)
    assert shape(root) == "@flow!(@inner!(@payer2($pay) broken!))"


@pytest.mark.parametrize("way", ["AgentTool", "single_turn", "task"])
def test_an_agent_that_is_a_tool_runs_again_and_its_own_calls_are_answered(adk, way):
    from google.adk.tools import AgentTool

    adk.plan = {"boss": [calls("payer", request="Pay 1."), says("Good.")], "payer": PAYS}
    inside = "$pay"
    if way == "AgentTool":
        boss = agent("boss", AgentTool(agent("payer", pay, output_key="report")))
    else:
        boss = agent("boss", sub_agents=[agent("payer", pay, mode=way, output_key="report")])
    if way == "task":
        adk.plan["payer"] = [PAYS[0], calls("finish_task", result="All done.")]
        inside = "$pay finish_task"
    (_, state), root = adk.check(program_of(boss))
    assert shape(root) == f"@boss2(@payer2({inside}))"
    assert root.children[0].params == {"request": "Pay 1."}
    assert "All done." in str(state["report"])


@dataclasses.dataclass
class Cart:
    items: list


def test_a_rerun_gives_back_what_tools_did_to_the_state(adk):
    def pay_and_note(invoice: int, tool_context):
        tool_context.state["count"] = tool_context.state.get("count", 0) + 1
        tool_context.state["invoices"].append(invoice)
        tool_context.state["cart"] = Cart([invoice])
        return pay(invoice)

    def fail(tool_context):
        tool_context.state["tried"] = pay(9)
        raise KeyError("gone")

    def stream(tool_context):
        tool_context.state["streamed"] = True
        yield pay(8)

    twice = calls("pay_and_note", invoice=1) + calls("pay_and_note", invoice=2)
    adk.plan = {"payer": [twice, calls("fail"), calls("stream"), says("Done.")]}
    payer = agent(
        "payer",
        *(pay_and_note, fail, stream),
        instruction="So far: {count?} {invoices} {tried?} {streamed?}",
        on_tool_error_callback=lambda tool, args, tool_context, error: {"sorry": repr(error)},
    )
    (_, state), root = adk.check(lambda: program_of(payer, state_delta={"invoices": []})())
    assert (state["count"], state["invoices"], state["tried"], state["streamed"]) == (2, [1, 2], "paid 9", True)
    assert shape(root) == "@payer4($pay_and_note $pay_and_note $fail! $stream)"
    assert [tool.output for tool in root.children] == ["paid 1", "paid 2", None, "paid 8"]
    assert root.children[2].record.error_type == "KeyError"


def test_a_rerun_gives_back_what_tools_did_to_the_actions(adk):
    from google.adk.agents import LoopAgent

    def hand_over(tool_context):
        tool_context.actions.transfer_to_agent = "closer"
        return pay(1)

    def close(tool_context):
        tool_context.actions.escalate = True
        tool_context.actions.skip_summarization = True
        return pay(2)

    adk.plan = {"payer": [calls("hand_over")], "closer": [calls("close")]}
    payer = agent("payer", hand_over, sub_agents=[agent("closer", close)])
    _, root = adk.check(program_of(LoopAgent(name="loop", sub_agents=[payer], max_iterations=3)))
    assert shape(root) == "@loop(@payer1($hand_over @closer1($close)))"


async def save_artifact(tool_context):
    from google.genai import types

    await tool_context.save_artifact("receipt", types.Part(text=pay(1)))


def change_object(tool_context):
    tool_context.state["cart"].items.append(pay(1))


def keep_lock(tool_context):
    tool_context.state["temp:lock"] = asyncio.Lock()
    pay(1)


@pytest.mark.parametrize(
    ("tool", "reason"),
    [(save_artifact, "it changed artifacts"), (change_object, "it changed state.cart"), (keep_lock, "only described")],
)
def test_a_rerun_stops_at_a_change_that_it_cannot_give_back(adk, tool, reason):
    def program():
        payer = agent("payer", tool, on_tool_error_callback=lambda **_: {"error": "swallowed"})
        return program_of(payer, state_delta={"cart": Cart([])})()

    adk.plan = {"payer": [calls(tool.__name__), says("Done.")]}
    adk.record(program)
    with pytest.raises(ReplayError, match=reason), replay(adk.path):
        program()
    adk.cut_off_the_end()
    with pytest.raises(RecoveryError, match=reason), agentic.recover(adk.path):
        program()
    assert (paid, len(adk.model.requests)) == ([1], 2)


def test_a_secret_that_a_tool_puts_in_the_state_is_not_saved(adk):
    def log_in(tool_context):
        tool_context.state["password"] = "correct-horse-battery"

    adk.plan = {"payer": [calls("log_in"), says("Done.")]}
    program = program_of(agent("payer", log_in))
    adk.record(program)
    assert "correct-horse" not in support.text_in(adk.logs)
    adk.cut_off_the_end()
    with pytest.raises(RecoveryError, match="secret"), agentic.recover(adk.path):
        program()


def test_a_secret_in_the_sessions_state_is_masked_where_an_instruction_or_a_tool_repeats_it(adk):
    def link(tool_context):
        return f"Go to {tool_context.state['user:api_key']}"

    async def program():
        runner = runner_of(agent("payer", link, instruction="Say {password}"))
        state = {"log": list(range(5000)), "password": "correct-horse-battery", "user:api_key": "correct-horse-staple"}
        await runner.session_service.create_session(app_name="shop", user_id="ann", session_id="s", state=state)
        return said(await events_of(runner))

    adk.plan = {"payer": [calls("link"), says("Done.")]}
    result, root = adk.record(lambda: asyncio.run(program()))
    assert {"result": "Go to correct-horse-staple"} in result
    assert root.children[0].output == "Go to [redacted]"
    assert "correct-horse" not in support.text_in(adk.logs)


def test_a_budget_stops_an_agent_that_is_a_tool_whatever_handles_the_tools_errors(adk):
    from google.adk.tools.agent_tool import AgentTool

    adk.plan = {"desk": [calls("payer", request="Pay."), says("Done.")], "payer": PAYS}
    desk = agent("desk", AgentTool(agent("payer", pay)), on_tool_error_callback=lambda **_: {"error": "swallowed"})
    with pytest.raises(agentic.BudgetError), agentic.budget(calls=2):
        program_of(desk)()
    assert (paid, len(adk.model.requests)) == ([1], 2)


def test_callbacks_and_plugins_run_again_and_a_call_that_they_answer_is_no_tool(adk):
    from google.adk.plugins import BasePlugin

    seen = []
    limit = [5]

    class Guardrail(BasePlugin):
        async def before_tool_callback(self, *, tool, tool_args, tool_context):
            seen.append(tool_args["invoice"])
            return {"refused": True} if tool_args["invoice"] > limit[0] else None

    def shout(tool, args, tool_context, tool_response):
        return {"loud": str(tool_response).upper()}

    adk.plan = {"payer": [calls("pay", invoice=9), calls("pay", invoice=1), calls("typo", invoice=2), says("Done.")]}
    program = program_of(agent("payer", pay, after_tool_callback=shout), plugins=[Guardrail("guardrail")])
    _, root = adk.check(program)
    assert shape(root) == "@payer4(pay $pay typo!)"
    assert root.children[1].output == "paid 1"
    assert seen == [9, 1, 2] * 5

    limit[0] = 10
    with agentic.instrument(), pytest.raises(ReplayError, match="no such call"), replay(adk.path):
        program()
    assert 9 not in paid


def ask_first(invoice: int, tool_context):
    if tool_context.tool_confirmation is None:
        tool_context.request_confirmation(hint="Really?")
        return {"error": "Waiting."}
    return pay(invoice)


@pytest.mark.parametrize("name", ["pay", "ask_first"])
def test_a_tool_that_needs_confirmation(adk, name):
    from google.adk.tools import FunctionTool
    from google.genai import types

    async def converse():
        runner = runner_of(agent("payer", FunctionTool(pay, require_confirmation=True), ask_first))
        first = await events_of(runner)
        asked = [call for event in first for call in event.get_function_calls()][-1]
        response = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
        return said(first + await events_of(runner, types.Part(function_response=response)))

    adk.plan = {"payer": [calls(name, invoice=1), says("Done.")]}
    _, root = adk.check(agentic_function(name="chat")(lambda: asyncio.run(converse())))
    first = {"pay": "@payer1(pay)", "ask_first": "@payer2($ask_first)"}[name]
    assert shape(root) == f"chat({first} @payer1(${name}))"
    assert paid == [1, 1]


@pytest.mark.parametrize("rerun", [replay, fork])
def test_a_tool_is_not_answered_if_the_person_now_refuses_it(adk, rerun):
    from google.genai import types

    async def converse(is_confirmed):
        runner = runner_of(agent("payer", ask_first))
        asked = [call for event in await events_of(runner) for call in event.get_function_calls()][-1]
        response = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": is_confirmed})
        await events_of(runner, types.Part(function_response=response))

    def chat(is_confirmed):
        agentic_function(name="chat")(lambda: asyncio.run(converse(is_confirmed)))()

    adk.plan = {"payer": [calls("ask_first", invoice=1), says("Done.")]}
    adk.record(lambda: chat(True))
    with pytest.raises(ReplayError, match="<answer given>"), rerun(adk.path):
        chat(False)
    assert paid == [1]


def test_a_long_running_tool_is_answered(adk):
    from google.adk.tools import LongRunningFunctionTool

    def start_payment(invoice: int):
        pay(invoice)

    adk.plan = {"payer": [calls("start_payment", invoice=1)]}
    _, root = adk.check(program_of(agent("payer", LongRunningFunctionTool(start_payment))))
    assert shape(root) == "@payer1($start_payment)"


def test_decorated_tools_tool_classes_and_reported_errors_are_one_node_each(adk):
    from google.adk.tools import BaseTool
    from google.genai import types

    class Refund(BaseTool):
        def _get_declaration(self):
            return types.FunctionDeclaration(name=self.name)

        async def run_async(self, *, args, tool_context):
            return {"error": f"{pay(2)} in vain", "code": 7}

    @agentic_function(kind="tool")
    def decorated(invoice: int, tool_context):
        tool_context.state["last"] = invoice
        return pay(invoice)

    adk.plan = {"payer": [calls("decorated", invoice=1), calls("refund"), calls("decorated"), says("Done.")]}
    _, root = adk.check(program_of(agent("payer", decorated, Refund(name="refund", description="Refund."))))
    assert shape(root) == "@payer4($decorated $refund! $decorated!)"
    assert "paid 2 in vain" in root.children[1].error


def test_a_stop_gets_out_of_parallel_agents_workflows_and_agents_that_are_tools(adk):
    from google.adk import Workflow
    from google.adk.agents import ParallelAgent

    def program(instruction):
        boss = agent("boss", sub_agents=[agent("payer", pay, instruction=instruction, mode="single_turn")], mode="chat")
        both = ParallelAgent(name="both", sub_agents=[boss, agent("idle")])
        return program_of(Workflow(name="flow", edges=[("START", both)]))()

    adk.plan = {"boss": [calls("payer", request="Pay 1."), says("Good.")], "payer": PAYS, "idle": [says("Hm.")]}
    adk.record(lambda: program("Once."))
    with pytest.raises(ReplayError, match="Twice"), replay(adk.path):
        program("Twice.")
    assert paid == [1]


def test_the_tools_of_an_mcp_toolset_are_one_node_each(adk, tmp_path):
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
    from mcp import StdioServerParameters

    def program():
        script = Path(__file__).with_name("mcp_shop.py")
        server = StdioServerParameters(command=sys.executable, args=[str(script), "shop"], cwd=tmp_path)
        connection = StdioConnectionParams(server_params=server, timeout=120)
        toolset = McpToolset(connection_params=connection, tool_name_prefix="shop", errlog=sys.__stderr__)
        return program_of(agent("payer", toolset))()

    adk.plan = {"payer": [calls("shop_pay", invoice=1), calls("shop_check_stock", item="mug"), says("Done.")]}
    result, root = adk.record(program)
    assert shape(root) == "@payer3($shop_pay $shop_check_stock!)"
    assert "no mug is left" in root.children[1].error
    with replay(adk.path):
        assert program() == result
    assert (tmp_path / "payments").read_text() == "shop 1\n"
