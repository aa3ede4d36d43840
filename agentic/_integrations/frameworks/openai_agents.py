"""The integration for the OpenAI Agents SDK. It doesn't use the SDK's tracing, which may be off.

A run of the `Runner` is the node of the agent that starts it. Each agent that takes over is a child of that node.
"""

import copy
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import context

from agentic._integrations.frameworks import openai_agents_local_tools as local_tools
from agentic._integrations.frameworks.base import Framework
from agentic._integrations.frameworks.calls import is_decorated
from agentic._integrations.frameworks.classes import is_a
from agentic._integrations.frameworks.functions import cached_by_function
from agentic._integrations.frameworks.hooks import FieldHook, Hook, Intercepted
from agentic._integrations.frameworks.nodes import OpenNode
from agentic._integrations.frameworks.stops import Stop
from agentic._integrations.frameworks.tools import ToolCall, as_params
from agentic._runtime.intercept import InterceptorError
from agentic._tracing.current import attached
from agentic._wrapping.target import signature_of
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True
_RUN = context.create_key("agentic.openai_agents.run")
Invoker = Callable[[Any, str], Awaitable[object]]
"""Runs a tool, given the SDK's context and the model's arguments as JSON."""


class _AgentRun:
    """One run of the `Runner`, and the agent that has the conversation."""

    def __init__(self, agent: object, node: OpenNode) -> None:
        self.node = node
        self._agent = agent
        self.successor = OpenNode()
        """The node of the agent that has taken over, if one has."""

    def hand_to(self, agent: Any) -> None:
        """Note that this agent has the turn. If it is another than before, it gets a node."""
        if agent is self._agent:
            return
        self.successor.end()
        self._agent = agent
        self.successor = _begin_agent(agent, {})


def _current_run() -> _AgentRun:
    """Return the run that the code is in. One that began before `instrument()` has no node."""
    run = context.get_value(_RUN)
    return run if isinstance(run, _AgentRun) else _AgentRun(None, OpenNode())


def _begin_agent(agent: Any, params: dict[str, object], user_context: object = None) -> OpenNode:
    name = None
    with OPENAI_AGENTS.guard:
        doc = agent.handoff_description or ""
        name = agent.name
    if name is None:
        return OpenNode()
    return OPENAI_AGENTS.nodes.begin(name, params, kind="agent", doc=doc, shared={"context": user_context})


@contextmanager
def _running(agent: object, given: object, state: Any, user_context: Any) -> Iterator[_AgentRun]:
    """Trace a run for the length of a block. `state` is the `RunState` of a run that is being resumed, or None."""
    with OPENAI_AGENTS.guard:
        if state is not None:
            agent = vars(state)["_current_agent"] or agent
            given = vars(state)["_original_input"]
        if is_a(user_context, "agents.RunContextWrapper"):
            user_context = user_context.context
    with _begin_agent(agent, {"input": given}, user_context) as node:
        run = _AgentRun(agent, node)
        try:
            with attached(context.set_value(_RUN, run)):
                yield run
        except BaseException as error:
            run.successor.end(None, error)
            raise
        run.successor.end(node.result)


def _output_of(result: Any) -> object:
    """Return what to record of a run's result."""
    with OPENAI_AGENTS.guard:
        if result.interruptions:
            return {"awaits_approval": [interruption.name for interruption in result.interruptions]}
        return result.final_output
    return None


async def run(call: Intercepted) -> object:
    """Trace `Runner.run` and `Runner.run_sync`."""
    given = call["input"]
    state = given if is_a(given, "agents.RunState") else None
    with _running(call["starting_agent"], given, state, call["kwargs"].get("context")) as running:
        result = await call.proceed()
        running.node.result = _output_of(result)
        return result


async def stream(call: Intercepted) -> object:
    """Trace the task behind `Runner.run_streamed`, which goes on whether or not its events are read."""
    state = call["run_state"] if call["is_resumed_state"] else None
    streamed = call["streamed_result"]
    with _running(call["starting_agent"], call["starting_input"], state, call["context_wrapper"]) as running:
        returned = await call.proceed()
        running.node.result = _output_of(streamed)
        failure = _failure_of(streamed)
        if failure is not None:
            running.successor.end(None, failure)
            running.node.end(None, failure)
        return returned


def _failure_of(streamed: Any) -> BaseException | None:
    """Return the error that a stream's reader will get, though the stream's task has returned."""
    with OPENAI_AGENTS.guard:
        from agents import exceptions

        state = vars(streamed)
        failure: BaseException | None = state["_stored_exception"]
        tripped = [result for result in streamed.input_guardrail_results if result.output.tripwire_triggered]
        is_over_limit = streamed.max_turns is not None and streamed.current_turn > streamed.max_turns
        if failure is None and tripped:
            failure = exceptions.InputGuardrailTripwireTriggered(tripped[0])
        if failure is None and is_over_limit and not state["_max_turns_handled"]:
            failure = exceptions.MaxTurnsExceeded(f"Max turns ({streamed.max_turns}) exceeded")
        return failure
    return None


async def take_turn(call: Intercepted) -> object:
    """Run one turn, a model call and its tools, in the node of the agent whose turn it is."""
    running = _current_run()
    agent = None
    with OPENAI_AGENTS.guard:
        agent = call["bindings"].public_agent
    if agent is not None and running.node.is_open:
        running.hand_to(agent)
    with running.successor.current():
        return await call.proceed()


async def prepare_turn(call: Intercepted) -> object:
    """Tell the run which tools the model is about to be offered."""
    turn = await call.proceed()
    with OPENAI_AGENTS.guard:
        from agents import FunctionTool

        OPENAI_AGENTS.nodes.expect_tools(tool.name for tool in turn.tools if isinstance(tool, FunctionTool))
        OPENAI_AGENTS.nodes.expect_tools(handoff.tool_name for handoff in turn.handoffs)
        for tool in turn.tools:
            OPENAI_AGENTS.nodes.expect_tools(local_tools.names_in_replies(tool))
    return turn


def read_reply(call: Intercepted) -> object:
    """Give a failed node to each call of a tool that the agent doesn't have, so that a rerun knows that none ran."""
    try:
        processed = call.proceed()
    except Exception as error:
        unknown = []
        with OPENAI_AGENTS.guard:
            known = {tool.name for tool in call["all_tools"]} | {handoff.tool_name for handoff in call["handoffs"]}
            asked = [item for item in call["response"].output if item.type == "function_call"]
            unknown = [(item.name, item.call_id) for item in asked if item.name not in known]
        for name, call_id in unknown:
            OPENAI_AGENTS.nodes.begin(name, tool_call_id=call_id).end(None, error)
        raise
    unknown = []
    with OPENAI_AGENTS.guard:  # the SDK has been told to answer these with an error
        unknown = [(each.tool_call.name, each.tool_call.call_id) for each in processed.function_tools_not_found]
    for name, call_id in unknown:
        OPENAI_AGENTS.nodes.begin(name, tool_call_id=call_id).end(None, LookupError(f"Tool {name} not found"))
    return processed


async def hand_off(call: Intercepted) -> object:
    """Trace a handoff. Of several in one reply, the SDK makes only the first."""
    name = None
    with OPENAI_AGENTS.guard:
        asked = call["run_handoffs"][0].tool_call
        params = as_params(asked.arguments)
        call_id = asked.call_id
        name = asked.name
    node = OpenNode() if name is None else OPENAI_AGENTS.nodes.begin(name, params, tool_call_id=call_id)
    return await node.run_async(call.proceed, _new_agent_in)


def _new_agent_in(step: Any) -> str | None:
    """Return the name of the agent that a handoff has led to. A handoff whose failure the model is told has none."""
    agent = getattr(step.next_step, "new_agent", None)
    return None if agent is None else str(agent.name)


def _guardrail(params: Callable[[Intercepted], dict[str, object]]) -> Callable[[Intercepted], Awaitable[object]]:
    """Return the handler for one class of guardrails. `params` picks what such a guardrail checks."""

    async def check(call: Intercepted) -> object:
        name = None
        with OPENAI_AGENTS.guard:
            checked = params(call)
            if not is_decorated(call.instance.guardrail_function):
                name = call.instance.get_name()
        running = _current_run()
        with running.successor.current():  # an output guardrail runs after its agent's last turn
            node = OpenNode() if name is None else OPENAI_AGENTS.nodes.begin(name, checked)
            return await node.run_async(call.proceed, lambda result: getattr(result, "output", result))

    return check


async def invoke_tool(call: Intercepted) -> object:
    """Trace a function tool, a tool of an MCP server, or an agent that is a tool."""
    with OPENAI_AGENTS.guard:
        call["function_tool"] = _traced_copy(call["function_tool"], call["context"])
    return await call.proceed()


def _traced_copy(tool: Any, run_context: Any) -> object:
    """Return a copy of a tool for one call, which is traced below where the SDK turns an exception into a text.

    The copy is only invoked. The user's hooks and guardrails get the tool itself.
    """
    from agents.tool import _FailureHandlingFunctionToolInvoker

    invoker = tool.on_invoke_tool
    if isinstance(invoker, _FailureHandlingFunctionToolInvoker):
        function = getattr(tool, "__wrapped__", None)
        invoker = copy.copy(invoker)
        vars(invoker)["_invoke_tool_impl"] = _traced(vars(invoker)["_invoke_tool_impl"], tool, function, run_context)
    else:  # the user has written the tool's `on_invoke_tool`, whose annotations the SDK reads
        invoker = functools.wraps(invoker, updated=())(_traced(invoker, tool, invoker, run_context))
    traced = object.__new__(type(tool))
    vars(traced).update(vars(tool), on_invoke_tool=invoker)
    return traced


def _traced(invoke: Invoker, tool: Any, function: Callable[..., object] | None, run_context: Any) -> Invoker:
    """Return an invoker that runs this one in a node."""
    name = tool.name
    doc = tool.description
    is_agent = vars(tool)["_is_agent_tool"]
    call_id = run_context.tool_call_id
    shared = {"context": run_context.context} if _takes_context(function, tool) else {}
    runs_through = "mcp" if function is None else ""

    async def traced(tool_context: object, arguments: str) -> object:
        work = functools.partial(invoke, tool_context, arguments)
        if is_agent:
            node = OPENAI_AGENTS.nodes.begin(name, as_params(arguments), tool_call_id=call_id, doc=doc)
            return await node.run_async(work)
        described = ToolCall(name, arguments, call_id, function, doc, shared=shared, runs_through=runs_through)
        return await OPENAI_AGENTS.nodes.run_tool_async(described, work)

    return traced


def _takes_context(function: Callable[..., object] | None, tool: Any) -> bool:
    """Whether a tool's function is given the run's context: its first parameter is then none of the model's."""
    if function is None:
        return False
    first = _first_parameter(function)
    return first is not None and first not in tool.params_json_schema.get("properties", ())


@cached_by_function
def _first_parameter(function: Callable[..., object]) -> str | None:
    return next(iter(signature_of(function).parameters), None)


async def use_computer(call: Intercepted) -> object:
    """Trace the actions of one computer call. Their result is the screenshot that follows them."""
    described = None
    with OPENAI_AGENTS.guard:
        described = local_tools.computer_call(call["tool_call"])
    return await OPENAI_AGENTS.nodes.run_tool_async(described, call.proceed)


def _traced_local(describe: local_tools.Describe, tool: Any, function: Any) -> object:
    """Return what the SDK calls in place of a local tool's function, once the call is approved. It awaits either."""
    if function is None:
        return None

    async def traced(*args: object, **kwargs: object) -> object:
        async def work() -> object:
            result = function(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result

        described = None
        try:
            with OPENAI_AGENTS.guard:
                described = describe(tool, function, *args, **kwargs)
        except Exception as error:  # only in a rerun. The SDK would catch it, and run the reply's next tool unseen
            raise_if_interruption()
            raise Stop(InterceptorError("this version of openai-agents can't be traced, so the rerun stops")) from error
        return await OPENAI_AGENTS.nodes.run_tool_async(described, work)

    return traced


class _TracedEditor:
    """What the SDK uses in place of an `ApplyPatchTool`'s editor. Each operation is a node."""

    def __init__(self, tool: object, editor: object) -> None:
        self._tool = tool
        self._editor = editor

    def __getattr__(self, name: str) -> object:
        return _traced_local(local_tools.patch_call, self._tool, getattr(self._editor, name))


_ACTIONS = "agents.run_internal.tool_actions"
_LOOP = "agents.run_internal.run_loop"
_RESOLUTION = "agents.run_internal.turn_resolution"

OPENAI_AGENTS = Framework(
    name="openai-agents",
    module="agents",
    tested_versions=("0.30",),
    hooks=[
        Hook("agents.run:AgentRunner.run", run, needs=["starting_agent", "input", "kwargs"]),
        Hook(
            f"{_LOOP}:start_streaming",
            stream,
            needs=[
                "starting_agent",
                "starting_input",
                "streamed_result",
                "run_state",
                "is_resumed_state",
                "context_wrapper",
            ],
        ),
        Hook(f"{_LOOP}:run_single_turn", take_turn, needs=["bindings"]),
        Hook(f"{_LOOP}:run_single_turn_streamed", take_turn, needs=["bindings"]),
        Hook(f"{_LOOP}:_prepare_turn", prepare_turn),
        Hook(f"{_RESOLUTION}:resolve_interrupted_turn", take_turn, needs=["bindings"]),
        Hook(f"{_RESOLUTION}:process_model_response", read_reply, needs=["all_tools", "handoffs", "response"]),
        Hook(f"{_RESOLUTION}:execute_handoffs", hand_off, needs=["run_handoffs"]),
        Hook("agents.tool:_invoke_function_tool_with_metadata", invoke_tool, needs=["function_tool", "context"]),
        Hook(f"{_ACTIONS}:ComputerAction._execute_action_and_capture", use_computer, needs=["tool_call"]),
        FieldHook(
            "agents.tool:ShellTool.executor",
            functools.partial(_traced_local, local_tools.shell_call),
            reader=f"{_ACTIONS}:ShellAction.execute",
        ),
        FieldHook(
            "agents.tool:LocalShellTool.executor",
            functools.partial(_traced_local, local_tools.shell_call),
            reader=f"{_ACTIONS}:LocalShellAction.execute",
        ),
        FieldHook(
            "agents.tool:CustomTool.on_invoke_tool",
            functools.partial(_traced_local, local_tools.custom_call),
            reader=f"{_ACTIONS}:CustomToolAction.execute",
        ),
        FieldHook("agents.tool:ApplyPatchTool.editor", _TracedEditor, reader=f"{_ACTIONS}:ApplyPatchAction.execute"),
        Hook("agents.guardrail:InputGuardrail.run", _guardrail(lambda call: {"input": call["input"]}), needs=["input"]),
        Hook(
            "agents.guardrail:OutputGuardrail.run",
            _guardrail(lambda call: {"output": call["agent_output"]}),
            needs=["agent_output"],
        ),
        # The tool's own node has its arguments and its result, under the options of its decorator.
        Hook("agents.tool_guardrails:ToolInputGuardrail.run", _guardrail(lambda call: {})),
        Hook("agents.tool_guardrails:ToolOutputGuardrail.run", _guardrail(lambda call: {})),
    ],
    requires=[
        "agents.tool:_FailureHandlingFunctionToolInvoker",
        "agents.tool:FunctionTool._is_agent_tool",
        "agents.result:RunResultStreaming._stored_exception",
        "agents.result:RunResultStreaming._max_turns_handled",
    ],
)
