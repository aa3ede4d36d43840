"""Reads a model call from another library's span, which follows the GenAI conventions or OpenInference's."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from agentic._otel import semconv
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, text_part, tool_call_part, url_part
from agentic._tree.usage import Usage
from agentic_exporters.support.interruptions import suppress

Attributes = Mapping[str, Any]
_OPENINFERENCE_USAGE = {
    "input_tokens": "llm.token_count.prompt",
    "output_tokens": "llm.token_count.completion",
    "cache_read_tokens": "llm.token_count.prompt_details.cache_read",
    "cache_write_tokens": "llm.token_count.prompt_details.cache_write",
    "reasoning_tokens": "llm.token_count.completion_details.reasoning",
}
_REASONS = {"tool_calls": "tool_call", "tool_use": "tool_call", "end_turn": "stop", "max_tokens": "length"}


def operation(attributes: Attributes) -> str | None:
    """Return "chat" or "embeddings"; or None for any other span, such as an agent's, which may hold totals."""
    name = attributes.get(semconv.OPERATION)
    if name is not None:
        if name not in semconv.MODEL_OPERATIONS:
            return None
        return "embeddings" if name == "embeddings" else "chat"
    kind = attributes.get(semconv.SPAN_KIND)
    if kind is not None:
        return {"LLM": "chat", "EMBEDDING": "embeddings"}.get(kind)
    return "chat" if usage(attributes) is not None else None


def usage(attributes: Attributes) -> Usage | None:
    """Return the span's token counts, or None if it has none."""
    counts: dict[str, Any] = {}
    for field, names in semconv.USAGE.items():
        for name in (*names, _OPENINFERENCE_USAGE[field]):
            if type(attributes.get(name)) is int:
                counts.setdefault(field, attributes[name])
    return Usage(**counts) if counts else None


def provider(attributes: Attributes) -> str:
    """Return the name of the model's provider, in lower case."""
    name = _first(attributes, semconv.PROVIDER, semconv.OLD_PROVIDER, "llm.provider", "llm.system")
    return (name or "custom").lower()


def prompt(attributes: Attributes) -> Prompt:
    """Return the request that the span describes."""
    parameters = _json(attributes.get("llm.invocation_parameters"), dict)
    settings = {name: attributes[key] for name, key in semconv.SETTINGS.items() if key in attributes}
    settings |= {name: value for name, value in parameters.items() if name not in ("model", "tools", "stream")}
    messages = _messages(attributes, semconv.INPUT_MESSAGES, "llm.input_messages.")
    system = [_part(part) for part in _json(attributes.get(semconv.SYSTEM), list)]
    while messages and messages[0]["role"] in ("system", "developer"):
        system += messages.pop(0)["parts"]
    listed = [_json(tool.get("tool.json_schema"), dict) for tool in _listed(attributes, "llm.tools.")]
    tools = [_tool(tool) for tool in _json(attributes.get(semconv.TOOLS), list) + listed if isinstance(tool, dict)]
    model = _first(attributes, semconv.REQUEST_MODEL) or _first(parameters, "model")
    model = model or _first(attributes, "llm.model_name", "embedding.model_name")
    return Prompt(model=model or "", system=system, messages=messages, tools=tools, settings=settings)


def answer(attributes: Attributes) -> Answer:
    """Return the reply that the span describes."""
    output = _messages(attributes, semconv.OUTPUT_MESSAGES, "llm.output_messages.")
    reasons = attributes.get(semconv.FINISH_REASONS)
    reason = _first(attributes, "llm.finish_reason")
    if isinstance(reasons, list | tuple) and reasons:
        reason = str(reasons[0])
    if reason:
        reason = _REASONS.get(reason, reason)
    return Answer(
        output=output,
        usage=usage(attributes),
        model=_first(attributes, semconv.RESPONSE_MODEL, "llm.model_name"),
        id=_first(attributes, semconv.RESPONSE_ID),
        finish_reason=reason,
    )


def _first(attributes: Attributes, *keys: str) -> str | None:
    """Return the value of the first of these keys that has one, as text."""
    return next((str(attributes[key]) for key in keys if attributes.get(key)), None)


def _json(text: object, kind: type) -> Any:
    """Parse a JSON list or dict. Return an empty one if the text is missing, or a limit on attributes has cut it."""
    if isinstance(text, str):
        with suppress(ValueError, RecursionError, msgspec.MsgspecError):
            return msgspec.json.decode(text, type=kind)
    return kind()


def _listed(flat: Attributes, prefix: str) -> list[dict[str, Any]]:
    """Return the items of a list that OpenInference has flattened to `prefix.N.key`. Each item is still flat."""
    items: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in flat.items():
        if key.startswith(prefix):
            number, _, rest = key.removeprefix(prefix).partition(".")
            if number.isdecimal():
                items[int(number)][rest] = value
    return [items[number] for number in sorted(items)]


def _messages(attributes: Attributes, key: str, prefix: str) -> list[Message]:
    """Return the messages in the JSON under `key`, or else the flattened ones under `prefix`."""
    messages = [_message(given) for given in _json(attributes.get(key), list) if isinstance(given, dict)]
    return messages or [_flat_message(flat) for flat in _listed(attributes, prefix)]


def _message(given: dict[str, Any]) -> Message:
    parts = [_part(part) for part in given["parts"]] if isinstance(given.get("parts"), list) else []
    is_results = bool(parts) and all(part["type"] == "tool_call_response" for part in parts)
    message = {"role": "tool" if is_results else given.get("role", "user"), "parts": parts}
    reason = given.get("finish_reason")
    if isinstance(reason, str):
        message["finish_reason"] = _REASONS.get(reason, reason)
    return message


def _part(part: Any) -> Part:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in ("text", "reasoning", "thinking"):
        return {"type": "text" if kind == "text" else "reasoning", "content": part.get("content", "")}
    if kind == "tool_call":
        return tool_call_part(part.get("id"), part.get("name"), part.get("arguments"))
    if kind == "tool_call_response":
        return {"type": kind, "id": part.get("id"), "response": part.get("response", part.get("result"))}
    if kind in ("blob", "binary"):
        mime_type = part.get("mime_type") or part.get("media_type")
        modality = part.get("modality") or str(mime_type).partition("/")[0]
        return media_part(modality, mime_type, str(part.get("content", "")))
    if kind is not None:
        url = part.get("uri") or part.get("url")
        if isinstance(url, str):
            return url_part(part.get("modality") or str(kind).removesuffix("-url"), url)
    return {"type": "other", "value": part}


def _flat_message(flat: dict[str, Any]) -> Message:
    """Return a message from OpenInference's flattened form."""
    parts = [text_part(flat["message.content"])] if flat.get("message.content") else []
    for content in _listed(flat, "message.contents."):
        text = content.get("message_content.text")
        url = content.get("message_content.image.image.url")
        if text is not None:
            is_reasoning = content.get("message_content.type") == "reasoning"
            parts.append({"type": "reasoning" if is_reasoning else "text", "content": text})
        elif url:
            parts.append(url_part("image", str(url)))
    call_id = flat.get("message.tool_call_id")
    if call_id:
        response = "".join(str(part.get("content", "")) for part in parts)
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": response}]}
    for call in _listed(flat, "message.tool_calls."):
        name = call.get("tool_call.function.name")
        arguments = call.get("tool_call.function.arguments")
        parts.append(tool_call_part(call.get("tool_call.id"), name, arguments))
    return {"role": flat.get("message.role", "user"), "parts": parts}


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    """Return a function tool's definition in our form, from any provider's. Other tools stay as they are."""
    function = tool["function"] if isinstance(tool.get("function"), dict) else tool
    if tool.get("type", "function") != "function" or "name" not in function:
        return tool
    schema = function.get("parameters", function.get("input_schema"))
    return {
        "type": "function",
        "name": function["name"],
        "description": function.get("description"),
        "parameters": schema,
    }
