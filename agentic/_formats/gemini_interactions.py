"""Google's Interactions API. A turn of the model is several steps there, and one message here."""

from typing import Any

from agentic._formats.base import Json, StreamReader
from agentic._formats.common import (
    concluded,
    end_message,
    function_tool,
    other_part,
    reasoning_part,
    result_part,
    settings_of,
    split_system,
    with_extra,
    without_media,
)
from agentic._formats.fields import add_text, as_count, as_object, as_objects, as_text, joined, joined_base64, present
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, text_part, tool_call_part, url_part
from agentic._tree.usage import Usage

_NOT_SETTINGS = frozenset(
    {"model", "input", "system_instruction", "tools", "generation_config", "response_format", "stream"}
)
_SETTINGS = {"max_output_tokens": "max_tokens"}
_MEDIA = ("image", "audio", "video", "document")
_CONTENT = ("text", *_MEDIA)
_ROLES = {
    **dict.fromkeys(("user_input", *_CONTENT), "user"),
    "system_input": "system",
    "function_result": "tool",
}
REASONS = {"completed": "stop", "requires_action": "tool_call", "incomplete": "length", "failed": "error"}
_RUNNING = ("queued", "in_progress")


class GeminiInteractions:
    """The `Api` of `/interactions`, on the Gemini API and on Vertex AI. An agent's name stands for the model."""

    name = "gemini.interactions"
    provider = "gcp.gemini"

    def serves(self, path: str) -> bool:
        return path.endswith("/interactions")

    def read_request(self, path: str, body: Json) -> Prompt:
        if not any(name in body for name in ("model", "agent")):
            raise ValueError("the request has no model or agent")
        system, messages = split_system(_messages(_blocks(body.get("input"))))
        settings = settings_of({**body, **as_object(body.get("generation_config"))}, _NOT_SETTINGS, _SETTINGS)
        return Prompt(
            model=as_text(body.get("model") or body.get("agent")),
            system=_contents(body.get("system_instruction")) + system,
            messages=messages,
            tools=[_tool(tool) for tool in as_objects(body.get("tools"))],
            settings=_without_headers(settings),
            response_format=body.get("response_format"),
            is_stream=bool(body.get("stream")),
        )

    def read_response(self, body: Json) -> Answer:
        if not any(name in as_object(body) for name in ("status", "steps", "error")):
            raise ValueError("the server's answer is no interaction")
        return _answer({**body, "status": body.get("status") or "completed"})

    def stream_reader(self) -> StreamReader:
        return _Stream()


def _tool(tool: Json) -> Json:
    return function_tool(tool) if tool.get("type") == "function" else as_object(without_media(_without_headers(tool)))


def _without_headers(value: Any) -> Any:
    """A copy without the headers that Google is to send to an MCP server or from a sandbox."""
    if isinstance(value, list):
        return [_without_headers(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {name: _without_headers(each) for name, each in value.items() if name not in ("headers", "transform")}


def _blocks(value: Any) -> list[Json]:
    """The steps or contents of a field that takes a text, one of them, or a list."""
    if isinstance(value, str):
        return [{"type": "text", "text": value}]
    return as_objects([value] if isinstance(value, dict) else value)


def _messages(steps: list[Json]) -> list[Message]:
    """Each input step is a message. Any other step joins the message before it, if that has its role."""
    messages: list[Message] = []
    for step in steps:
        kind = as_text(step.get("type"))
        role = _ROLES.get(kind, "assistant")
        if messages and messages[-1]["role"] == role and not kind.endswith("_input"):
            messages[-1]["parts"] += _parts(step)
        else:
            messages.append({"role": role, "parts": _parts(step)})
    return messages


def _parts(step: Json) -> list[Part]:
    """A step's own fields, such as a thought's signature, go on its first part."""
    kind = step.get("type")
    known: tuple[str, ...]
    if kind in ("user_input", "system_input", "model_output"):
        parts, known = _contents(step.get("content")), ("content",)
        step = _without_headers(present({**step, "content": None}))  # a system step may add tools
        if not parts and step.keys() - {"type"}:
            return [other_part(step)]
    elif kind == "thought":
        parts, known = [_thought(block) for block in _blocks(step.get("summary"))] or [reasoning_part("")], ("summary",)
    elif kind == "function_call":
        parts = [tool_call_part(step.get("id"), step.get("name"), step.get("arguments") or {})]
        known = ("id", "name", "arguments")
    elif kind == "function_result":
        parts, known = [_result(step)], ("call_id", "result")
    else:
        return [_content(step)]
    if parts:
        with_extra(parts[0], step, ("type", *known))
    return parts


def _contents(value: Any) -> list[Part]:
    return [_content(block) for block in _blocks(value)]


def _content(block: Json) -> Part:
    kind = as_text(block.get("type"))
    if kind == "text":
        return with_extra(text_part(as_text(block.get("text"))), block, ("type", "text"))
    if kind in _MEDIA and as_text(block.get("data")):
        part = media_part(kind, as_text(block.get("mime_type")) or None, block["data"])
        return with_extra(part, block, ("type", "mime_type", "data"))
    if kind in _MEDIA and as_text(block.get("uri")):
        return with_extra(url_part(kind, block["uri"]), block, ("type", "uri"))
    return other_part(_hashed(block))


def _hashed(value: Any) -> Any:
    """A copy with a media part for the data of each content, which needs no MIME type in this format."""
    if isinstance(value, list):
        return [_hashed(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in _MEDIA and as_text(value.get("data")):
        return _content(value)
    return {name: _hashed(each) for name, each in value.items()}


def _thought(block: Json) -> Part:
    part = _content(block)
    return {**part, "type": "reasoning"} if part["type"] == "text" else part


def _result(step: Json) -> Part:
    """A function's result is a list of contents, or any other JSON."""
    result = step.get("result")
    if isinstance(result, list) and result and all(as_object(each).get("type") in _CONTENT for each in result):
        return result_part(step.get("call_id"), _contents(result))
    return {"type": "tool_call_response", "id": step.get("call_id"), "response": without_media(_hashed(result))}


def _answer(body: Json) -> Answer:
    # The Lyria previews give their contents as `outputs`, with no steps.
    steps = as_objects(body.get("steps")) or [{"type": "model_output", "content": body.get("outputs")}]
    parts = [part for step in steps if not as_text(step.get("type")).endswith("_input") for part in _parts(step)]
    message = with_extra({"role": "assistant", "parts": parts}, {"errors": body.get("errors")})
    end_message(message, "status", body.get("status"), REASONS)
    if message["finish_reason"] == "stop" and parts and parts[-1]["type"] == "tool_call":
        message["finish_reason"] = "tool_call"
    tier = as_text(body.get("service_tier"))
    answer = Answer(
        output=[message],
        usage=_usage(as_object(body.get("usage"))),
        model=as_text(body.get("model")) or None,
        id=as_text(body.get("id")) or None,
        billing={"service_tier": tier} if tier else {},
    )
    errors = [*as_objects(body.get("errors")), *(step["error"] for step in steps if step.get("error"))]
    return concluded(answer, body.get("error") or (errors[0] if errors and body.get("status") == "failed" else None))


def _usage(counts: Json) -> Usage | None:
    if counts.get("total_input_tokens") is None and counts.get("total_output_tokens") is None:
        return None
    thoughts = as_count(counts.get("total_thought_tokens"))
    return Usage(
        input_tokens=as_count(counts.get("total_input_tokens")) + as_count(counts.get("total_tool_use_tokens")),
        output_tokens=as_count(counts.get("total_output_tokens")) + thoughts,
        cache_read_tokens=as_count(counts.get("total_cached_tokens")),
        reasoning_tokens=thoughts,
    )


class _Stream:
    """Builds the steps from their deltas. The other events bring the status and the counts so far."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._steps: dict[int, Json] = {}

    def feed(self, event: Json) -> str:
        kind, index = event.get("event_type"), as_count(event.get("index"))
        self._body.update(present(as_object(event.get("interaction"))))
        self._body.update({name: event[name] for name in ("status", "usage", "error") if event.get(name)})
        if usage := as_object(event.get("metadata")).get("total_usage"):
            self._body["usage"] = usage
        if kind == "error":
            self._body["status"] = "failed"
        elif kind == "step.start":
            step = self._steps[index] = joined(present(as_object(event.get("step"))))
            if step.get("type") == "model_output":
                return "".join(as_text(block.get("text")) for block in _blocks(step.get("content")))
        elif kind == "step.delta":
            step = self._steps.setdefault(index, {"type": "model_output"})
            return _add_delta(step, joined(present(as_object(event.get("delta")))))
        return ""

    def answer(self) -> Answer:
        status = None if self._body.get("status") in _RUNNING else self._body.get("status")
        steps = (status and self._body.get("steps")) or [_whole(self._steps[index]) for index in sorted(self._steps)]
        return _answer({**self._body, "status": status, "steps": steps})


def _add_delta(step: Json, delta: Json) -> str:
    """Add a delta to its step, and return the text that it adds to the reply."""
    kind = delta.get("type")
    if kind in _CONTENT:
        _add_content(step.setdefault("content", []), delta)
        return as_text(delta.get("text")) if step.get("type") == "model_output" else ""
    if kind == "thought_summary":
        for block in _blocks(delta.get("content")):
            _add_content(step.setdefault("summary", []), block)
    elif kind == "arguments_delta":
        if piece := as_text(delta.get("arguments")):
            add_text(step, "arguments", piece)
    elif "annotations" in delta:
        annotated = "text" if kind == "text_annotation_delta" else "image"
        blocks = [block for block in as_objects(step.get("content")) if block.get("type") == annotated]
        (blocks[-1] if blocks else step).setdefault("annotations", []).extend(as_objects(delta["annotations"]))
    else:  # a signature, or the fields of a call or a result of one of Google's tools
        step.update({name: value for name, value in delta.items() if name != "type"})
    return ""


def _add_content(blocks: list[Json], block: Json) -> None:
    """Text and sound come in pieces, which continue the block before them."""
    last, kind = blocks[-1] if blocks else {}, block.get("type")
    if kind == last.get("type") == "text":
        add_text(last, "text", as_text(block.get("text")))
    elif kind == last.get("type") == "audio" and "data" in last and "data" in block:
        last.setdefault("pieces", [as_text(last["data"])]).append(as_text(block["data"]))
    else:
        blocks.append(block)


def _whole(streamed: Json) -> Json:
    """A copy of a step, with its pieces of text and sound put together."""
    step: Json = joined(streamed)
    for block in as_objects(step.get("content")) + as_objects(step.get("summary")):
        if "pieces" in block:
            block["data"] = joined_base64(block.pop("pieces"))
    return step
