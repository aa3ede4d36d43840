"""The integration for pydantic-ai.

`Agent.run` and its relatives aren't hooked, as they look in their caller's frame for the agent's name.
"""

import functools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import wrapt

from agentic._integrations.frameworks.base import Framework
from agentic._integrations.frameworks.hooks import Hook, Intercepted
from agentic._integrations.frameworks.nodes import OpenNode
from agentic._integrations.frameworks.tools import ToolCall, as_params
from agentic._tracing.questions import GIVEN_ANSWER

_TRACER_FRAME = True


@asynccontextmanager
async def open_run(call: Intercepted) -> AsyncIterator[object]:
    """Trace an agent's run, whether it is awaited, streamed or iterated over."""
    name = None
    with PYDANTIC_AI.guard:
        params = {"input": call.instance.user_prompt_node.user_prompt}
        shared = {"deps": call.instance.graph_deps.user_deps}
        name = call.instance.agent_name
    with OpenNode() if name is None else PYDANTIC_AI.nodes.begin(name, params, kind="agent", shared=shared) as node:
        async with call.proceed() as agent_run:
            yield agent_run
        with PYDANTIC_AI.guard:
            result = agent_run.result
            node.result = None if result is None else result.output


async def prepare_step(call: Intercepted) -> object:
    """Tell the run which tools the model is about to be offered."""
    manager = await call.proceed()
    with PYDANTIC_AI.guard:
        tools = manager.tools or {}
        # The application runs an external tool itself.
        PYDANTIC_AI.nodes.expect_tools(name for name, tool in tools.items() if tool.tool_def.kind != "external")
    return manager


async def execute_call(call: Intercepted) -> object:
    """Give a failed node to a call that is refused, as its tool is unknown or its arguments are invalid."""
    name = None
    with PYDANTIC_AI.guard:
        validated = call["validated"]
        if not validated.args_valid and validated.deferral is None:
            call_id = validated.call.tool_call_id
            name = validated.call.tool_name
    # The arguments are left out, as the options of the tool's decorator don't cover this node. The reply has them.
    node = OpenNode() if name is None else PYDANTIC_AI.nodes.begin(name, tool_call_id=call_id)
    return await node.run_async(call.proceed)


async def execute_tool(call: Intercepted) -> object:
    """Trace a tool of any toolset, below where its `ModelRetry` or `ToolFailed` becomes a message to the model."""
    manager = call.instance
    with PYDANTIC_AI.guard:
        validated = call["validated"]
        if validated.tool.tool_def.kind != "output":
            manager = _ManagerWithToolset(manager, _TracedToolset(manager.toolset, validated))
    return await call.proceed_on(manager)


async def execute_output_function(call: Intercepted) -> object:
    """Trace an output function that the model calls as a tool. Its calls on a stream's partial output have no node."""
    with PYDANTIC_AI.guard:
        run_context = call["run_context"]
        if run_context.tool_name and not run_context.partial_output:
            schema = call["function_schema"]
            tool = ToolCall(
                run_context.tool_name,
                call["args"],
                run_context.tool_call_id or "",
                schema.function,
                shared={"deps": run_context.deps} if schema.takes_ctx else {},
            )
            call["function_schema"] = _TracedFunction(schema, tool)
    return await call.proceed()


class _TracedFunction(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """The schema of an output function, whose `call` runs the function in a node."""

    def __init__(self, schema: object, tool: ToolCall) -> None:
        super().__init__(schema)
        self._self_tool = tool

    async def call(self, *args: object, **kwargs: object) -> object:
        work = functools.partial(self.__wrapped__.call, *args, **kwargs)
        return await PYDANTIC_AI.nodes.run_tool_async(self._self_tool, work)


class _ManagerWithToolset(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A `ToolManager` that has another toolset, for one call."""

    def __init__(self, manager: object, toolset: object) -> None:
        super().__init__(manager)
        self._self_toolset = toolset

    @property
    def toolset(self) -> object:
        return self._self_toolset


class _TracedToolset(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """An agent's toolset, whose `call_tool` runs one call in a node."""

    def __init__(self, toolset: object, validated: Any) -> None:
        super().__init__(toolset)
        asked = validated.call
        definition = validated.tool.tool_def
        schema = _function_schema_of(validated.tool)
        function = None if schema is None else schema.function
        answer = validated.ctx.tool_call_metadata  # what the program has sent with an approval
        self._self_tool = ToolCall(
            asked.tool_name,
            asked.args,
            asked.tool_call_id,
            function,
            doc=definition.description or "",
            bound={} if answer is None else {GIVEN_ANSWER: answer},
            shared={"deps": validated.ctx.deps} if schema is not None and schema.takes_ctx else {},
            runs_through="mcp" if function is None else "",
        )
        # Such as `search_tools` and `load_capability`, whose work is to change the run.
        self._self_is_built_in = definition.tool_kind in ("tool-search", "capability-load")

    async def call_tool(self, *args: object, **kwargs: object) -> object:
        tool = self._self_tool
        work = functools.partial(self.__wrapped__.call_tool, *args, **kwargs)
        if self._self_is_built_in:
            node = PYDANTIC_AI.nodes.begin(tool.name, as_params(tool.arguments), tool_call_id=tool.id)
            return await node.run_async(work)
        return await PYDANTIC_AI.nodes.run_tool_async(tool, work)


def _source_of(tool: Any) -> Any:
    """Return a tool as its own toolset made it, before any toolsets were combined."""
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return tool


def _function_schema_of(tool: object) -> Any:
    """Return what holds the user's function behind a tool. A tool of an MCP server or a custom toolset has None."""
    holder = getattr(getattr(_source_of(tool), "call_func", None), "__self__", None)
    return holder if hasattr(holder, "function") else None


_MANAGER = "pydantic_ai.tool_manager:ToolManager"

PYDANTIC_AI = Framework(
    name="pydantic-ai",
    module="pydantic_ai",
    tested_versions=("2.85",),
    hooks=[
        Hook("pydantic_ai.agent:_PreparedAgentRun.open", open_run),
        Hook(f"{_MANAGER}.for_run_step", prepare_step),
        Hook(f"{_MANAGER}.execute_tool_call", execute_call, needs=["validated"]),
        Hook(f"{_MANAGER}._raw_execute", execute_tool, needs=["validated"]),
        Hook(
            "pydantic_ai._output:execute_output_function",
            execute_output_function,
            needs=["function_schema", "run_context", "args"],
        ),
    ],
    requires=[
        "pydantic_ai.agent:_PreparedAgentRun.agent_name",
        "pydantic_ai.agent:_PreparedAgentRun.graph_deps",
        "pydantic_ai.agent:_PreparedAgentRun.user_prompt_node",
        f"{_MANAGER}.toolset",
        "pydantic_ai.toolsets.combined:_CombinedToolsetTool.source_tool",
        "pydantic_ai.toolsets.function:FunctionToolsetTool.call_func",
        "pydantic_ai._function_schema:FunctionSchema.call",
        "pydantic_ai._function_schema:FunctionSchema.function",
    ],
)
