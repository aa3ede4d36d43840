"""Describes the calls of the OpenAI Agents SDK's *local tools*: its computer, shell, patch and custom tools.

The SDK runs each kind in its own way, and none as it runs a function tool.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from agentic._integrations.frameworks.classes import is_a
from agentic._integrations.frameworks.tools import ToolCall

Describe = Callable[..., ToolCall]
"""Describes a call, given the tool, the user's function, and the arguments that the SDK passes to that function."""


def names_in_replies(tool: Any) -> list[str]:
    """Return the names under which a recorded reply asks for a local tool. Any other tool has none.

    A reply's item for a built-in tool has no name, and goes by its type.
    """
    if is_a(tool, "agents.ComputerTool"):
        return ["computer_call"]
    if is_a(tool, "agents.ShellTool") and tool.executor is not None:  # the provider runs one that has no executor
        return ["shell_call"]
    if is_a(tool, "agents.LocalShellTool"):
        return ["local_shell_call"]
    if is_a(tool, "agents.ApplyPatchTool"):  # the SDK also accepts a function call or a custom call for it
        return ["apply_patch_call", "apply_patch", tool.name]
    if is_a(tool, "agents.CustomTool"):
        return [tool.name]
    return []


def computer_call(asked: Any) -> ToolCall:
    """Describe the actions of one computer call. The computer isn't compared in a rerun, as every action changes it."""
    actions = asked.actions or [asked.action]
    arguments = {"actions": [_fields_of(action) for action in actions if action is not None]}
    return ToolCall("computer", arguments, asked.call_id)


def shell_call(tool: Any, executor: Callable[..., object], request: Any) -> ToolCall:
    """Describe a call of a `ShellTool` or a `LocalShellTool`."""
    shared = {"context": request.ctx_wrapper.context}
    return ToolCall(tool.name, _fields_of(request.data.action), request.data.call_id, executor, shared=shared)


def custom_call(tool: Any, function: Callable[..., object], tool_context: Any, text: str) -> ToolCall:
    """Describe a call of a `CustomTool`."""
    shared = {"context": tool_context.context}
    return ToolCall(tool.name, {"input": text}, tool_context.tool_call_id, function, tool.description, shared=shared)


def patch_call(tool: Any, method: Callable[..., object], operation: Any) -> ToolCall:
    """Describe one operation of an `ApplyPatchTool`. A model's call may have several."""
    arguments = _fields_of(operation)
    call_id = arguments.pop("call_id", "")
    del arguments["ctx_wrapper"]
    shared = {"context": operation.ctx_wrapper.context}
    return ToolCall(tool.name, arguments, call_id, method, shared=shared, failure=_patch_failure)


def _patch_failure(result: object) -> str | None:
    """Return the message of an editor's result that reports a failure, and None for any other."""
    fields = _fields_of(result) if is_a(result, "agents.ApplyPatchResult") else result
    if isinstance(fields, Mapping) and fields.get("status") == "failed":
        return str(fields.get("output") or "the patch failed")
    return None


def _fields_of(value: Any) -> dict[str, Any]:
    """Return the fields of a dataclass, a mapping or a pydantic model, without those that are None."""
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, Mapping):
        fields = dict(value)
    else:
        fields = value.model_dump(exclude_none=True, warnings=False)
    return {name: field for name, field in fields.items() if field is not None}
