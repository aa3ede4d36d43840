"""The `mcp` client: each call of a server's tool is a tool's node, whatever the transport.

Connecting and listing tools are not recorded, so a replay still needs the server. The types are `Any` because they are
those of a library that we don't import.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

from agentic._integrations.frameworks.base import Framework
from agentic._integrations.frameworks.calls import is_decorated
from agentic._integrations.frameworks.hooks import Hook, Intercepted
from agentic._integrations.frameworks.tools import ToolCall

_TRACER_FRAME = True


async def _client_call_tool(call: Intercepted) -> object:
    """Trace `Client.call_tool`. It is one node, even if the server asks for input and is called again."""
    client = call.instance
    if client._session is None:  # noqa: SLF001  # it isn't connected, and raises its own error
        return await call.proceed()
    tool = None
    with MCP.guard:
        tool = _describe(call, client.session, _decorated_function(client.server, call["name"]))
    return _as_result(await MCP.nodes.run_tool_async(tool, call.proceed))


async def _session_call_tool(call: Intercepted) -> object:
    """Trace `ClientSession.call_tool`."""
    tool = None
    with MCP.guard:
        tool = _describe(call, call.instance)
    return _as_result(await MCP.nodes.run_tool_async(tool, call.proceed))


async def _list_tools(call: Intercepted) -> object:
    """Tell the run which tools a server has."""
    listed = await call.proceed()
    with MCP.guard:
        MCP.nodes.expect_tools(tool.name for tool in listed.tools)
    return listed


def _describe(call: Intercepted, session: Any, function: Callable[..., object] | None = None) -> ToolCall:
    """Describe a call. A server is known by the name that it gives itself, since its address may change."""
    server = session.server_info
    bound = {"server": "" if server is None else server.name}
    if call["input_responses"] is not None:
        bound["input_responses"] = call["input_responses"]
    return ToolCall(call["name"], call["arguments"], function=function, bound=bound, failure=_failure)


def _decorated_function(server: Any, name: str) -> Callable[..., object] | None:
    """Return the function of an in-memory server's tool if it is decorated, so that the call is one node."""
    tools = getattr(server, "_tool_manager", None)
    tool = None if tools is None else tools.get_tool(name)
    return tool.fn if tool is not None and is_decorated(tool.fn) else None


def _failure(result: Any) -> str | None:
    """Return the text of a result that has `isError`, and None for any other result."""
    if not getattr(result, "is_error", False):
        return None
    return "\n".join(block.text for block in result.content if block.type == "text") or "the tool failed"


def _as_result(result: object) -> object:
    """Return a call's result. Plain JSON comes from `recover(results=…)`, and is wrapped as a server would wrap it."""
    if result is not None and not isinstance(result, str | int | float | list | dict):
        return result
    text = result if isinstance(result, str) else json.dumps(result)
    structured = result if isinstance(result, dict) else {"result": result}
    result_class = sys.modules["mcp.client.client"].CallToolResult
    return result_class(content=[{"type": "text", "text": text}], structured_content=structured)


_CALL = ["name", "arguments", "input_responses"]
MCP = Framework(
    name="mcp",
    module="mcp",
    tested_versions=("2.4",),
    hooks=[
        Hook("mcp.client.client:Client.call_tool", _client_call_tool, needs=_CALL),
        Hook("mcp.client.session:ClientSession.call_tool", _session_call_tool, needs=_CALL),
        Hook("mcp.client.session:ClientSession.list_tools", _list_tools),
    ],
    requires=[
        "mcp.client.client:CallToolResult",
        "mcp.client.client:Client._session",
        "mcp.client.client:Client.server",
        "mcp.client.session:ClientSession.server_info",
    ],
)
