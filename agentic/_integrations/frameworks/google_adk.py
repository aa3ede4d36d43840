"""Google's Agent Development Kit: its agents, transfers, workflow nodes and tools become nodes.

One `Runner.run_async` is the node of the runner's root agent, and the agents that it transfers to are below that.
ADK's plugins can't do this work: each runner has its own, and a plugin can't put a tool or a model call inside a node.

The types are `Any` because they are those of a library that we don't import.
"""

import copy
import dataclasses
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from opentelemetry import context

from agentic._integrations.frameworks.base import Framework
from agentic._integrations.frameworks.calls import is_decorated
from agentic._integrations.frameworks.classes import is_a
from agentic._integrations.frameworks.hooks import Hook, Intercepted
from agentic._integrations.frameworks.nodes import OpenNode
from agentic._integrations.frameworks.tools import ToolCall, as_params
from agentic._tracing.current import NODE, current, current_snapshotter
from agentic._tracing.questions import GIVEN_ANSWER
from agentic._values.content import ContentReader
from agentic._values.digests import hashes
from agentic_exporters.support.guard import Guard

_TRACER_FRAME = True
_learning = Guard("read a session's state")
# The modules of ADK's own tools that only steer its agents. A rerun runs these again.
_CONTROL_TOOLS = {
    "google.adk.agents.llm.task._finish_task_tool",
    "google.adk.tools._request_input_tool",
    "google.adk.tools.exit_loop_tool",
    "google.adk.tools.get_user_choice_tool",
    "google.adk.tools.load_artifacts_tool",
    "google.adk.tools.set_model_response_tool",
    "google.adk.tools.transfer_to_agent_tool",
}
_ACTIONS_BY_CALL_ID = ("requested_auth_configs", "requested_tool_confirmations")
_MAX_WATCHED_ITEMS = 20_000


# Agents and workflows


def _run_runner(call: Intercepted) -> object:
    """Trace `Runner.run_async`, which `Runner.run` calls too."""
    events = call.proceed()
    with ADK.guard:
        params = {"input": _plain(call["new_message"]), "user_id": call["user_id"]}
        if call["state_delta"]:
            params["state_delta"] = call["state_delta"]
        return _in_agent_node(call.instance.agent.name, call.instance.agent.description, params, events)
    return events


def _run_agent(call: Intercepted) -> object:
    """Trace `BaseAgent.run_async`."""
    events = call.proceed()
    with ADK.guard:
        _learn_secrets(call["parent_context"].session.state)
        return _in_agent_node(call.instance.name, call.instance.description, {}, events)
    return events


async def _in_agent_node(
    name: str, description: str, params: dict[str, object], events: AsyncGenerator[object, None]
) -> AsyncGenerator[object, None]:
    """Yield an agent's events from inside its node.

    The node begins when the first event is asked for, since other tracers start their spans just then.
    """
    node = OpenNode()
    if not _is_current(name, kinds=("agent",)):
        node = ADK.nodes.begin(name, params, kind="agent", doc=description)
    async with aclosing(node.stream(events, functools.partial(_keep_answer, node))) as stream:
        async for event in stream:
            yield event


def _keep_answer(node: OpenNode, event: Any) -> None:
    """Make an agent's latest answer the result of its node."""
    if event.partial:
        return
    if event.output is not None:
        node.result = _plain(event.output)
    elif event.is_final_response() and event.content is not None:
        node.result = "".join(part.text or "" for part in event.content.parts or () if not part.thought) or node.result


def _start_workflow_node(call: Intercepted) -> object:
    """Keep a node below its caller. ADK runs it in a context that it saved earlier, which lacks our later nodes."""
    with ADK.guard:
        caller = call.instance._parent_ctx  # noqa: SLF001
        saved = caller.telemetry_context
        if saved.otel_context.get(NODE) is not context.get_value(NODE):
            caller._telemetry_context = dataclasses.replace(saved, otel_context=context.get_current())  # noqa: SLF001
    return call.proceed()


async def _run_workflow_node(call: Intercepted) -> object:
    """Trace one attempt of a workflow, or of one of its nodes."""
    node_context = call["ctx"]
    params = None
    with ADK.guard:
        _learn_secrets(node_context.state.to_dict())
        step = node_context.node
        name = step.name
        description = step.description
        is_workflow = _is_a(step, "Workflow")
        if _needs_own_node(step, node_context.parent_ctx):
            params = {"input": _plain(call["node_input"])}
    if params is None:
        return await call.proceed()
    with ADK.nodes.begin(name, params, kind="agent" if is_workflow else "function", doc=description) as node:
        result = await call.proceed()
        with ADK.guard:
            node.end(_plain(node_context.output), node_context.error)  # a workflow keeps its error, and returns
        return result


def _needs_own_node(step: Any, caller: Any) -> bool:
    """Whether nothing else makes a node for a workflow's step: no other hook, and no decorator."""
    if _is_a(step, "BaseAgent", "_ToolNode", "_ParallelWorker") or is_decorated(getattr(step, "_func", None)):
        return False
    is_run_by_runner_or_tool = caller.node is None
    return not (is_run_by_runner_or_tool and _is_current(step.name, kinds=("agent", "tool")))


async def _delegate_task(call: Intercepted) -> object:
    """Trace a model's call of a sub-agent that has `mode="task"`."""
    asked = None
    with ADK.guard:
        asked = ToolCall(call["fc"].name, call["fc"].args, call["fc"].id)
    if asked is None:
        return await call.proceed()
    return await _begin_for(asked, is_agent=True).run_async(call.proceed)


# Tools


def _ask_model(call: Intercepted) -> object:
    """Tell the run which tools the model is offered."""
    with ADK.guard:
        _learn_secrets(call["invocation_context"].session.state)
        ADK.nodes.expect_tools(call["llm_request"].tools_dict)
    return call.proceed()


async def _handle_tool_call(call: Intercepted) -> object:
    """Trace a model's tool call. The node is around the tool alone, so a rerun runs the callbacks and plugins."""
    prepared = call["prepared_call"]
    run_tool = call["tool_runner"]
    has_run = False

    async def run_traced() -> object:
        nonlocal has_run
        has_run = True
        return await _run_tool(prepared.tool, prepared.function_args, prepared.tool_context, run_tool)

    call["tool_runner"] = run_traced
    event = await call.proceed()
    if not has_run:
        _record_tool_not_run(prepared, event)
    return event


def _record_tool_not_run(prepared: Any, event: Any) -> None:
    """Add a node for a tool call that a callback answered, that awaits confirmation, or that names no tool.

    It is no tool's node. It shows a rerun that the model's call had no effect.
    """
    asked = None
    with ADK.guard:
        response = None if event is None else event.get_function_responses()[0].response
        error = prepared.tool_lookup_error
        asked = ToolCall(prepared.tool.name, prepared.function_args, prepared.function_call.id)
    if asked is not None:
        _begin_for(asked, is_agent=False).end(response, error)


async def _run_tool_node(call: Intercepted) -> object:
    """Trace a tool that is a step of a workflow. ADK has no place between that step's plugins and its tool."""
    return await _run_tool(call.instance.tool, call["args"], call["ctx"], call.proceed)


async def _run_tool(tool: Any, arguments: object, tool_context: Any, work: Callable[[], Awaitable[object]]) -> object:
    """Run a tool in its node. A rerun answers it, unless it is an agent or only steers the agents."""
    described = None
    with ADK.guard:
        _learn_secrets(tool_context.state.to_dict())
        is_agent = _is_agent(tool)
        is_control = getattr(getattr(tool, "func", type(tool)), "__module__", "") in _CONTROL_TOOLS
        if is_agent or is_control:
            described = ToolCall(tool.name, arguments, tool_context.function_call_id, doc=tool.description)
        else:
            described = _describe(tool, arguments, tool_context)
    if described is None or _is_a(tool, "_TaskAgentTool"):  # the work of a task comes later, in `_delegate_task`
        return await work()
    if is_agent or is_control:
        return await _begin_for(described, is_agent).run_async(
            work, output=lambda result: tool_context.actions.transfer_to_agent if result is None else result
        )
    return await ADK.nodes.run_tool_async(described, work)


def _begin_for(asked: ToolCall, is_agent: bool) -> OpenNode:
    """Begin the node of a model's tool call that has no effect of its own."""
    params = as_params(asked.arguments)
    return ADK.nodes.begin(
        asked.name, params, kind="agent" if is_agent else "function", tool_call_id=asked.id, doc=asked.doc
    )


def _describe(tool: Any, arguments: object, tool_context: Any) -> ToolCall:
    """Describe the call of a tool that a rerun must not repeat."""
    is_mcp = _is_a(tool, "McpTool")
    # The server's name isn't known yet. But an agent has only one tool of a name, so the agent tells the server.
    bound = {"agent": tool_context.agent_name} if is_mcp else {}
    confirmation = tool_context.tool_confirmation
    if confirmation is not None:
        bound[GIVEN_ANSWER] = [confirmation.confirmed, confirmation.payload]
    return ToolCall(
        tool.name,
        arguments,
        tool_context.function_call_id,
        function=None if is_mcp else _function_of(tool),
        doc=tool.description,
        bound=bound,
        failure=functools.partial(_failure, tool, tool_context),
        runs_through="mcp" if is_mcp else "",
        changes=_ContextChanges(tool_context),
    )


def _function_of(tool: Any) -> Callable[..., object] | None:
    """Return the user's own code that a tool runs, if it has any."""
    function: Callable[..., object] | None = None
    if _is_a(tool, "FunctionTool"):
        function = tool.func
    elif _is_a(tool, "NodeTool"):
        function = getattr(tool.node, "_func", None)
    elif not tool.run_async.__module__.startswith("google.adk."):
        function = tool.run_async
    return function


def _is_agent(tool: Any) -> bool:
    """Whether a tool only runs an agent or a workflow."""
    return _is_a(tool, "AgentTool") or (_is_a(tool, "NodeTool") and _is_a(tool.node, "BaseAgent", "Workflow"))


def _failure(tool: Any, tool_context: Any, result: object) -> str | None:
    """Return the message of a result that reports a failure in ADK's way, which is a dict with an "error"."""
    is_waiting = any(getattr(tool_context.actions, name) for name in _ACTIONS_BY_CALL_ID)
    if is_waiting or not isinstance(result, dict):
        return None
    if _is_a(tool, "McpTool") and result.get("isError"):
        return "\n".join(block["text"] for block in result["content"] if "text" in block) or "the tool failed"
    return str(result["error"]) if result.get("error") else None


class _ContextChanges:
    """What one call of a tool does to its `tool_context`: to the state, to the actions and to the invocation."""

    def __init__(self, tool_context: Any) -> None:
        self._context = tool_context
        self._invocation = tool_context._invocation_context  # noqa: SLF001
        self._earlier_actions = {name: copy.copy(value) for name, value in tool_context.actions}
        self._earlier_events = len(tool_context.session.events)
        self._had_ended = self._invocation.end_invocation
        # ADK notices a change in a list or a dict of JSON, but not in any other object.
        self._objects = {key: value for key, value in tool_context.state.to_dict().items() if not _is_json(value)}
        self._earlier_hashes = self._hashes()

    def read(self) -> dict[str, object]:
        changes: dict[str, object] = {}
        for name, value in self._context.actions:
            if name == "state_delta":
                state = self._written_state(value)
                if state:
                    changes["state"] = state
            elif value != self._earlier_actions[name]:
                # ADK may make up another id for the call in a rerun.
                changes[name] = value.get(self._context.function_call_id) if name in _ACTIONS_BY_CALL_ID else value
        if self._invocation.end_invocation and not self._had_ended:
            changes["end_invocation"] = True
        if self._context.route is not None:
            changes["node_route"] = self._context.route
        return changes

    def apply(self, changes: dict[str, Any]) -> None:
        actions = self._context.actions
        for name, value in changes.items():
            if name == "state":
                self._context.state.update(value)
            elif name == "end_invocation":
                self._invocation.end_invocation = value
            elif name == "node_route":
                self._context.route = value
            elif name in _ACTIONS_BY_CALL_ID:
                getattr(actions, name)[self._context.function_call_id] = value
            else:
                setattr(actions, name, value)

    def lost(self) -> list[str]:
        actions = self._context.actions
        now = self._hashes()
        keys = [key for key in self._objects if now[key] != self._earlier_hashes[key]]
        names = [f"state.{key}" for key in keys if key not in actions.state_delta]
        if actions.artifact_delta != self._earlier_actions["artifact_delta"]:
            names.append("artifacts")  # their bytes are in a service, which may have been in memory
        return names

    def _written_state(self, delta: dict[str, object]) -> dict[str, object]:
        """Return what the tool has written to the state, without what a callback wrote before it."""
        written: dict[str, object] = {}
        for event in self._context.session.events[self._earlier_events :]:
            if f"@{self._context.function_call_id}" in (event.branch or ""):  # as a generator sends its own events
                written |= event.actions.state_delta
        earlier = self._earlier_actions["state_delta"]
        for key, value in delta.items():
            may_have_changed_inside = isinstance(value, dict | list) or key in self._objects
            if key not in earlier or value is not earlier[key] or may_have_changed_inside:
                written[key] = value
        return written

    def _hashes(self) -> dict[str, dict[str, str]]:
        """Return the hashes of the content of each watched object."""
        return {
            key: hashes({"value": value}, ContentReader(current_snapshotter().limits.reader, "", _MAX_WATCHED_ITEMS))
            for key, value in self._objects.items()
        }


# Reading ADK's objects


def _is_a(value: object, *class_names: str) -> bool:
    """Whether a value is of one of ADK's classes, whose modules may not have been imported."""
    return any(is_a(value, f"google.{name}") for name in class_names)


def _learn_secrets(state: dict[str, object]) -> None:
    """Learn the secrets in a session's state. It isn't recorded, but an instruction or a result may repeat them."""
    with _learning:
        snapshotter = current_snapshotter()
        for key, value in list(state.items()):
            snapshotter.learn_from({key: value})


def _is_current(name: str, kinds: tuple[str, ...]) -> bool:
    """Whether another of these hooks has just made the node for this agent or tool."""
    node = current()
    return node is not None and node.record.framework == ADK.name and node.name == name and node.kind in kinds


def _is_json(value: object, levels: int = 20) -> bool:
    """Whether a value has only JSON's types. A very deep one, such as a cycle, doesn't count."""
    if type(value) is dict:
        value = list(value.values())
    if type(value) is list:
        return levels > 0 and all(_is_json(member, levels - 1) for member in value)
    return value is None or type(value) in (str, int, float, bool)


def _plain(message: Any) -> object:
    """Return a message as its text or its parts, without the ids that ADK makes up. Any other value is returned."""
    if not _is_a(message, "Content"):
        return message
    parts = [_plain_part(part) for part in message.parts or ()]
    return parts[0] if len(parts) == 1 else parts


def _plain_part(part: Any) -> object:
    if part.function_response is not None:
        return {"name": part.function_response.name, "response": part.function_response.response}
    return part if part.text is None else part.text


_TOOL_CALLER = "google.adk.flows.llm_flows.tools._caller"
_NODE_RUNNER = "google.adk.workflow._node_runner:NodeRunner"
ADK = Framework(
    name="google-adk",
    module="google.adk",
    tested_versions=("2.17",),
    hooks=[
        Hook("google.adk.runners:Runner.run_async", _run_runner, needs=["user_id", "new_message", "state_delta"]),
        Hook("google.adk.agents.base_agent:BaseAgent.run_async", _run_agent, needs=["parent_context"]),
        Hook(f"{_NODE_RUNNER}.run", _start_workflow_node),
        Hook(f"{_NODE_RUNNER}._execute_node", _run_workflow_node, needs=["ctx", "node_input"]),
        Hook("google.adk.workflow._llm_agent_wrapper:_dispatch_task_fc", _delegate_task, needs=["fc"]),
        Hook(
            "google.adk.flows.llm_flows.core._model_call:call_llm_async",
            _ask_model,
            needs=["invocation_context", "llm_request"],
        ),
        Hook(
            f"{_TOOL_CALLER}:_execute_single_prepared_call", _handle_tool_call, needs=["prepared_call", "tool_runner"]
        ),
        Hook(
            "google.adk.workflow._tool_node:_ToolNode._run_tool_with_plugin_callbacks",
            _run_tool_node,
            needs=["ctx", "args"],
        ),
    ],
    requires=[
        f"{_TOOL_CALLER}:_PreparedFunctionCall.tool",
        f"{_TOOL_CALLER}:_PreparedFunctionCall.tool_context",
        f"{_TOOL_CALLER}:_PreparedFunctionCall.function_args",
        "google.adk.workflow._tool_node:_ToolNode.tool",
    ],
)
