"""Puts a recorded model call into the GenAI conventions' terms, where our own form differs or a backend misreads it."""

import functools
from collections.abc import Mapping
from typing import Any

from agentic._otel import semconv
from agentic._tree.llm_call import LLMCall
from agentic._tree.messages import Message, Part
from agentic._values import decode, encode

# Finding one of these in a conversation's JSON is far cheaper than parsing it.
_LATER_TOOL_RESULT = '},{"type":"tool_call_response"'
_PROVIDERS_OWN_PART = '{"type":"other"'

_SERVER_TOOL_CALLS = (
    *("server_tool_use", "mcp_tool_use"),
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"),
)
_OUTPUT_TYPES = {"text": "text", "image": "image", "audio": "speech"}
# For each attribute, the places in a request's settings where the providers have it.
_TEXT_SETTINGS: dict[str, list[tuple[str, ...]]] = {
    semconv.PREVIOUS_RESPONSE: [("previous_response_id",), ("previous_interaction_id",)],
    semconv.REASONING_LEVEL: [
        ("reasoning_effort",),
        ("reasoning", "effort"),
        ("output_config", "effort"),
        ("thinking_level",),
        ("thinkingConfig", "thinkingLevel"),
        ("thinkingConfig", "thinking_level"),
    ],
}


def finish_reasons(call: LLMCall) -> list[str]:
    """Return the finish reason of each choice. The list is empty if the reply didn't come to an end."""
    if not call.finish_reason:
        return []
    if "output" not in call.snapshots or call.json_of("output").count('"finish_reason"') < 2:
        return [call.finish_reason]
    others = [message.get("finish_reason") for message in call.output[1:] if isinstance(message, dict)]
    return [call.finish_reason, *(str(reason or "error") for reason in others)]


def output_type(call: LLMCall) -> str | None:
    """Return the kind of output that the request asks for, or None if it asks for none in particular."""
    wanted = call.response_format
    if wanted is None:
        return None
    if isinstance(wanted, list) and wanted:
        wanted = wanted[0]
    if not isinstance(wanted, dict):
        return "json"
    mime_type = str(wanted.get("responseMimeType") or wanted.get("mime_type") or "")
    if mime_type.startswith("text/"):
        return "text"
    if "json" in mime_type or "schema" in wanted:
        return "json"
    return _OUTPUT_TYPES.get(str(wanted.get("type")), "json")


def text_settings(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the attributes for those settings of a request that each provider names in its own way."""
    attributes = {}
    for attribute, paths in _TEXT_SETTINGS.items():
        for path in paths:
            value: object = settings
            for name in path:
                value = value.get(name) if isinstance(value, Mapping) else None
            if isinstance(value, str):
                attributes[attribute] = value
    return attributes


@functools.lru_cache(maxsize=8)
def named_tools(json: str) -> str:
    """Return a list of tool definitions with a type and a name in each. Phoenix drops them all if one has no name."""
    tools = decode(json)
    return encode([_named_tool(tool) for tool in tools]) if isinstance(tools, list) else json


def _named_tool(tool: object) -> dict[str, Any]:
    if not isinstance(tool, dict):  # the mark of a mask or a cut
        return {"type": "function", "name": str(tool)}
    kind = tool.get("type") or next(iter(tool), "tool")  # Google's own tools are like `{"googleSearch": {}}`
    return {"type": kind, "name": tool.get("name") or kind, **{key: tool[key] for key in tool if key != "name"}}


def messages(json: str) -> str:
    """Return a list of messages with the conventions' parts for a server's own steps, and one tool result in each.

    Phoenix shows only the last tool result of a message.
    """
    if _LATER_TOOL_RESULT not in json and _PROVIDERS_OWN_PART not in json:
        return json
    recorded = decode(json)
    if not isinstance(recorded, list):
        return json
    return encode([message for original in recorded for message in _split(original)])


def _split(message: Message) -> list[Message]:
    """Return the message as one or more, of which none has two tool results."""
    if not isinstance(message, dict) or not isinstance(message.get("parts"), list):
        return [message]
    groups: list[list[Part]] = [[]]
    has_result = False
    for part in message["parts"]:
        is_result = isinstance(part, dict) and part.get("type") == "tool_call_response"
        if is_result and has_result:
            groups.append([])
        has_result = has_result or is_result
        groups[-1].append(_part(part))
    return [{**message, "parts": parts} for parts in groups]


def _part(part: Part) -> Part:
    """Return the conventions' part for a server's tool call, its result or a compaction. Any other part stays."""
    block = part.get("value") if isinstance(part, dict) and part.get("type") == "other" else None
    if not isinstance(block, dict):
        return part
    kind = str(block.get("type"))
    if kind in _SERVER_TOOL_CALLS:
        name = block.get("name") or kind.removesuffix("_call")
        return {"type": "server_tool_call", "id": block.get("id"), "name": name, "server_tool_call": block}
    if kind.endswith("_tool_result"):
        return {"type": "server_tool_call_response", "id": block.get("tool_use_id"), "server_tool_call_response": block}
    if kind == "compaction":
        return {"type": "compaction", "id": block.get("id"), "content": block.get("content")}
    return part
