"""OpenAI's Responses API. A turn of the model is several items there, and one message here."""

from agentic._formats.base import Json, StreamReader
from agentic._formats.common import (
    concluded,
    function_tool,
    other_part,
    reasoning_part,
    result_part,
    settings_of,
    split_system,
    with_extra,
    without_media,
)
from agentic._formats.fields import add_text, as_count, as_object, as_objects, as_text, joined, present
from agentic._formats.openai_content import ROLES, content_parts, refusal_of
from agentic._formats.openai_usage import billing_of, usage_of
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, tool_call_part

_NOT_SETTINGS = frozenset({"model", "input", "instructions", "tools", "text", "stream", "stream_options"})
_SETTINGS = {"max_output_tokens": "max_tokens"}
_REASONS = {"completed": "stop", "failed": "error", "max_output_tokens": "length"}
_ENDINGS = {"response.completed": "completed", "response.incomplete": "incomplete", "response.failed": "failed"}
# For an event with a piece of text: the type of its item, the item's list, the type of the block, and its field.
_BLOCK_DELTAS = {
    "response.output_text.delta": ("message", "content", "output_text", "text"),
    "response.refusal.delta": ("message", "content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("reasoning", "content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary", "summary_text", "text"),
}
# The same for a text that is a field of the item itself.
_ITEM_DELTAS = {
    "response.function_call_arguments.delta": ("function_call", "arguments"),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "input"),
    "response.mcp_call_arguments.delta": ("mcp_call", "arguments"),
    "response.code_interpreter_call_code.delta": ("code_interpreter_call", "code"),
}


class OpenAIResponses:
    """The `Api` of `/responses`."""

    name = "openai.responses"
    provider = "openai"

    def serves(self, path: str) -> bool:
        return path.endswith("/responses")

    def read_request(self, path: str, body: Json) -> Prompt:
        if not any(name in body for name in ("model", "input", "prompt")):
            raise ValueError("the request has no model, input or prompt")
        items = body.get("input")
        items = [{"role": "user", "content": items}] if isinstance(items, str) else as_objects(items)
        system, messages = split_system(_messages(items))
        settings = settings_of(body, _NOT_SETTINGS, _SETTINGS)
        text = dict(as_object(body.get("text")))
        response_format = text.pop("format", None)
        if text:
            settings["text"] = text
        return Prompt(
            model=as_text(body.get("model")),
            system=content_parts(body.get("instructions")) + system,
            messages=messages,
            tools=[_tool(tool) for tool in as_objects(body.get("tools"))],
            settings=settings,
            response_format=response_format,
            is_stream=bool(body.get("stream")),
        )

    def read_response(self, body: Json) -> Answer:
        fields = as_object(body)
        if not (isinstance(fields.get("output"), list) or fields.get("object") == "response" or fields.get("error")):
            raise ValueError("the server's answer is no response")
        return _answer({**body, "status": body.get("status") or "completed"})

    def stream_reader(self) -> StreamReader:
        return _Stream()


def _tool(tool: Json) -> Json:
    return function_tool(tool) if tool.get("type") == "function" else as_object(without_media(tool))


def _messages(items: list[Json]) -> list[Message]:
    messages: list[Message] = []
    for item in items:
        role, parts = _role(item), _parts(item)
        if role == "assistant" and messages and messages[-1]["role"] == role:
            messages[-1]["parts"] += parts
        else:
            messages.append({"role": role, "parts": parts})
    return messages


def _role(item: Json) -> str:
    if role := as_text(item.get("role")):
        return ROLES.get(role, role)
    return "tool" if as_text(item.get("type")).endswith(("_output", "_response")) else "assistant"


def _parts(item: Json) -> list[Part]:
    """An item's own fields, such as its id, go on each of its parts, so that the items can be told apart again."""
    kind = item.get("type") or ("message" if "role" in item else None)
    known: tuple[str, ...]
    if kind == "message":
        parts, known = content_parts(item.get("content")), ("type", "role", "content")
    elif kind == "function_call":
        parts = [tool_call_part(item.get("call_id"), item.get("name"), item.get("arguments"))]
        known = ("type", "call_id", "name", "arguments", "parsed_arguments")
    elif kind in ("function_call_output", "custom_tool_call_output"):
        parts = [result_part(item.get("call_id"), content_parts(item.get("output")))]
        known = ("type", "call_id", "output")
    elif kind == "reasoning":
        parts, known = _reasoning(item), ("type", "summary", "content", "encrypted_content")
    elif kind == "custom_tool_call":
        call = {"id": item.get("call_id"), "name": item.get("name"), "arguments": item.get("input")}
        parts, known = [{"type": "tool_call", **call}], ("call_id", "name", "input")
    elif kind == "image_generation_call" and as_text(item.get("result")):
        mime_type = f"image/{item['output_format']}" if item.get("output_format") else None
        parts, known = [media_part("image", mime_type, item["result"])], ("result",)
    else:
        return [other_part(item)]
    if item.get("status") == "completed":  # clients send an item back with or without it
        known += ("status",)
    for part in parts:
        with_extra(part, item, known)
    return parts


def _reasoning(item: Json) -> list[Part]:
    parts = [reasoning_part(block.get("text")) for block in as_objects(item.get("summary"))]
    for block in as_objects(item.get("content")):
        parts.append({**reasoning_part(block.get("text")), "extra": {"field": "content"}})
    parts = parts or [reasoning_part("")]
    with_extra(parts[0], {"encrypted_content": item.get("encrypted_content")})
    return parts


def _answer(body: Json) -> Answer:
    parts = [part for item in as_objects(body.get("output")) for part in _parts(item)]
    message = {"role": "assistant", "parts": parts, "finish_reason": _finish_reason(body, parts)}
    answer = Answer(
        output=[with_extra(message, {"error_event": body.get("error_event")})],
        usage=usage_of(body),
        model=as_text(body.get("model")) or None,
        id=as_text(body.get("id")) or None,
        refusal=refusal_of(parts),
        billing=billing_of(body),
    )
    return concluded(answer, body.get("error"))


def _finish_reason(body: Json, parts: list[Part]) -> str | None:
    status = as_text(body.get("status"))
    if status == "completed" and any(part["type"] == "tool_call" for part in parts):
        return "tool_call"
    word = as_text(as_object(body.get("incomplete_details")).get("reason")) or status
    return _REASONS.get(word, word) or None


class _Stream:
    """Builds the output from the events, until the last one brings the whole response."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._items: dict[int, Json] = {}
        self._blocks: dict[tuple[int, str, int], Json] = {}

    def feed(self, event: Json) -> str:
        kind, delta = as_text(event.get("type")), as_text(event.get("delta"))
        index = as_count(event.get("output_index"))
        if kind in _BLOCK_DELTAS:
            item_type, list_name, block_type, field = _BLOCK_DELTAS[kind]
            place = (index, list_name, as_count(event.get(f"{list_name}_index")))
            if place not in self._blocks:
                self._blocks[place] = {"type": block_type}
                item = self._items.setdefault(index, {"type": item_type})
                item.setdefault(list_name, []).append(self._blocks[place])
            add_text(self._blocks[place], field, delta)
            return delta if block_type == "output_text" else ""
        if kind in _ITEM_DELTAS:
            item_type, field = _ITEM_DELTAS[kind]
            add_text(self._items.setdefault(index, {"type": item_type}), field, delta)
        elif kind == "response.output_item.added":
            item = as_object(event.get("item"))
            self._items[index] = {name: item[name] for name in item if name not in ("content", "summary")}
        elif kind == "response.output_item.done":
            self._items[index] = joined(present(as_object(event.get("item"))))
        elif response := as_object(event.get("response")):
            self._body.update(present(response), status=_ENDINGS.get(kind))
        elif kind == "error" or event.get("error"):
            self._body["error"] = event.get("error") or {"code": event.get("code"), "message": event.get("message")}
            # The SDK raises at one form of this event, and not at `response.failed`.
            self._body["error_event"] = present({**event, "sequence_number": None})
        return ""

    def answer(self) -> Answer:
        if self._body.get("status") and self._body.get("output"):
            return _answer(self._body)
        return _answer({**self._body, "output": [joined(self._items[index]) for index in sorted(self._items)]})
