"""The wire format of Google's Interactions API. A turn of the model is several steps there, and one message here."""

import re
from typing import Any
from urllib.parse import SplitResult

from agentic._formats.base import Json, ReplyBytes, StreamReader
from agentic._formats.billing import google_searches, modality_tokens
from agentic._formats.fields import (
    add_text,
    as_count,
    as_object,
    as_objects,
    as_text,
    joined,
    joined_base64,
    without_nulls,
)
from agentic._formats.reading import (
    function_tool,
    other_part,
    reasoning_part,
    result_part,
    set_ending,
    set_finish_reason,
    settings_of,
    split_system,
    with_extra,
    without_media,
)
from agentic._formats.writing import (
    DONE_EVENT,
    TextCutter,
    arguments_text,
    extra_of,
    first_message,
    pop_fields,
    provider_finish_reason,
    result_of,
    server_sent_events,
    writable_parts,
)
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, text_part, tool_call_part, url_part
from agentic._tree.usage import Usage

_NOT_SETTINGS = frozenset(
    {"model", "input", "system_instruction", "tools", "generation_config", "response_format", "stream"}
)
_SETTING_NAMES = {"max_output_tokens": "max_tokens"}
_MEDIA_TYPES = ("image", "audio", "video", "document")
_CONTENT_TYPES = ("text", *_MEDIA_TYPES)
_ROLE_BY_TYPE = {
    **dict.fromkeys(("user_input", *_CONTENT_TYPES), "user"),
    "system_input": "system",
    "function_result": "tool",
}
_FINISH_REASONS = {"completed": "stop", "requires_action": "tool_call", "incomplete": "length", "failed": "error"}
_RUNNING_STATUSES = ("queued", "in_progress")
_BLOCK_LISTS = {"model_output": "content", "thought": "summary"}  # by the type of the step


class GeminiInteractions:
    """The wire format of `/interactions`, on the Gemini API and on Vertex AI. `WireFormat` describes the methods.

    In a request to an agent, the agent's name is recorded as the model.
    """

    name = "gemini.interactions"
    provider = "gcp.gemini"
    end_of_stream = re.compile(rb'\.(?:completed?|incomplete)"')

    def serves(self, path: str) -> bool:
        return path.endswith("/interactions")

    def read_request(self, path: str, body: Json) -> Prompt:
        if not any(name in body for name in ("model", "agent")):
            raise ValueError("the request has no model or agent")
        system, messages = split_system(_read_messages(_as_blocks(body.get("input"))))
        settings = settings_of({**body, **as_object(body.get("generation_config"))}, _NOT_SETTINGS, _SETTING_NAMES)
        return Prompt(
            model=as_text(body.get("model") or body.get("agent")),
            system=_read_content(body.get("system_instruction")) + system,
            messages=messages,
            tools=[_read_tool(tool) for tool in as_objects(body.get("tools"))],
            settings=_without_headers(settings),
            response_format=body.get("response_format"),
            is_stream=bool(body.get("stream")),
        )

    def read_response(self, body: Json) -> Answer:
        if not any(name in as_object(body) for name in ("status", "steps", "error")):
            raise ValueError("the server's answer is no interaction")
        return _read_answer({**body, "status": body.get("status") or "completed"})

    def stream_reader(self) -> StreamReader:
        return _StreamReader()

    def write_response(self, answer: Answer, error: Json | None) -> Json:
        message = first_message(answer)
        status = provider_finish_reason(message, "status", _FINISH_REASONS)
        if not status:
            status = "failed" if error else "in_progress"
        body = {
            "id": answer.id or "",
            "object": "interaction",
            "model": answer.model,
            "status": status,
            "steps": _write_steps(writable_parts(message), is_stream=False),
            "usage": _write_usage(answer.usage) if answer.usage else None,
            "error": error,
        }
        return without_nulls({**body, **extra_of(message)})

    def write_stream(self, answer: Answer, error: Json | None, sizes: list[int], url: SplitResult) -> ReplyBytes:
        body = self.write_response(answer, None)
        del body["steps"]
        opening = {**body, "status": "in_progress"}
        if answer.finish_reason:
            pop_fields(opening, "usage", "errors")
        events: list[Json] = [{"event_type": "interaction.created", "interaction": opening}]
        events += _step_events(answer, TextCutter(sizes))
        if error:
            events.append({"event_type": "error", "error": without_nulls(error)})
        elif answer.finish_reason:
            events.append({"event_type": "interaction.completed", "interaction": body})
        return server_sent_events(events, b"event: done\n" + DONE_EVENT if answer.finish_reason else None)


# Reading


def _read_tool(tool: Json) -> Json:
    if tool.get("type") == "function":
        return function_tool(tool)
    return as_object(without_media(_without_headers(tool)))


def _without_headers(value: object) -> Any:
    """Return a copy of any JSON without the headers that Google is to send to an MCP server or from a sandbox."""
    if isinstance(value, list):
        return [_without_headers(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {name: _without_headers(item) for name, item in value.items() if name not in ("headers", "transform")}


def _as_blocks(value: object) -> list[Json]:
    """Return the steps or content blocks of a field that may be a text, one object, or a list of objects."""
    if isinstance(value, str):
        return [{"type": "text", "text": value}]
    if isinstance(value, dict):
        return [value]
    return as_objects(value)


def _read_messages(steps: list[Json]) -> list[Message]:
    """Return a message for each input step. Any other step joins the message before it, if their role is the same."""
    messages: list[Message] = []
    for step in steps:
        kind = as_text(step.get("type"))
        role = _ROLE_BY_TYPE.get(kind, "assistant")
        if messages and messages[-1]["role"] == role and not kind.endswith("_input"):
            messages[-1]["parts"] += _read_step(step)
        else:
            messages.append({"role": role, "parts": _read_step(step)})
    return messages


def _read_step(step: Json) -> list[Part]:
    """Return a step's parts. The step's own fields, such as a thought's signature, go on the first part."""
    kind = step.get("type")
    known: tuple[str, ...]
    if kind in ("user_input", "system_input", "model_output"):
        parts = _read_content(step.get("content"))
        known = ("content",)
        step = _without_headers(without_nulls({**step, "content": None}))  # a system step may add tools
        if not parts and step.keys() - {"type"}:
            return [other_part(step)]
    elif kind == "thought":
        parts = [_read_thought(block) for block in _as_blocks(step.get("summary"))] or [reasoning_part("")]
        known = ("summary",)
    elif kind == "function_call":
        parts = [tool_call_part(step.get("id"), step.get("name"), step.get("arguments") or {})]
        known = ("id", "name", "arguments")
    elif kind == "function_result":
        parts = [_read_result(step)]
        known = ("call_id", "result")
    else:
        return [_read_block(step)]
    if parts:
        with_extra(parts[0], step, ("type", *known))
    return parts


def _read_content(content: object) -> list[Part]:
    return [_read_block(block) for block in _as_blocks(content)]


def _read_block(block: Json) -> Part:
    kind = as_text(block.get("type"))
    if kind == "text":
        return with_extra(text_part(as_text(block.get("text"))), block, ("type", "text"))
    if kind in _MEDIA_TYPES and as_text(block.get("data")):
        part = media_part(kind, as_text(block.get("mime_type")) or None, block["data"])
        return with_extra(part, block, ("type", "mime_type", "data"))
    if kind in _MEDIA_TYPES and as_text(block.get("uri")):
        return with_extra(url_part(kind, block["uri"]), block, ("type", "uri"))
    return other_part(_with_media_parts(block))


def _with_media_parts(value: object) -> object:
    """Return a copy of any JSON with each block of inline media replaced by a media part.

    `without_media` finds media by its MIME type, which this format doesn't require.
    """
    if isinstance(value, list):
        return [_with_media_parts(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in _MEDIA_TYPES and as_text(value.get("data")):
        return _read_block(value)
    return {name: _with_media_parts(item) for name, item in value.items()}


def _read_thought(block: Json) -> Part:
    part = _read_block(block)
    return {**part, "type": "reasoning"} if part["type"] == "text" else part


def _read_result(step: Json) -> Part:
    """Return the part for a function's result, which is a list of content blocks or any other JSON."""
    result = step.get("result")
    if isinstance(result, list) and result and all(as_object(item).get("type") in _CONTENT_TYPES for item in result):
        return result_part(step.get("call_id"), _read_content(result))
    response = without_media(_with_media_parts(result))
    return {"type": "tool_call_response", "id": step.get("call_id"), "response": response}


def _read_answer(body: Json) -> Answer:
    # The Lyria previews give their content as `outputs`, with no steps.
    steps = as_objects(body.get("steps")) or [{"type": "model_output", "content": body.get("outputs")}]
    output_steps = [step for step in steps if not as_text(step.get("type")).endswith("_input")]
    parts = [part for step in output_steps for part in _read_step(step)]
    message = with_extra({"role": "assistant", "parts": parts}, {"errors": body.get("errors")})
    set_finish_reason(message, "status", body.get("status"), _FINISH_REASONS)
    if message["finish_reason"] == "stop" and parts and parts[-1]["type"] == "tool_call":
        message["finish_reason"] = "tool_call"
    answer = Answer(
        output=[message],
        usage=_read_usage(as_object(body.get("usage"))),
        model=as_text(body.get("model")) or None,
        id=as_text(body.get("id")) or None,
        billing=_read_billing(body),
    )
    error = body.get("error")
    if not error and body.get("status") == "failed":
        errors = as_objects(body.get("errors")) + [step["error"] for step in steps if step.get("error")]
        error = errors[0] if errors else None
    return set_ending(answer, error)


def _read_usage(counts: Json) -> Usage | None:
    if counts.get("total_input_tokens") is None and counts.get("total_output_tokens") is None:
        return None
    thoughts = as_count(counts.get("total_thought_tokens"))
    return Usage(
        input_tokens=as_count(counts.get("total_input_tokens")) + as_count(counts.get("total_tool_use_tokens")),
        output_tokens=as_count(counts.get("total_output_tokens")) + thoughts,
        cache_read_tokens=as_count(counts.get("total_cached_tokens")),
        reasoning_tokens=thoughts,
    )


def _read_billing(body: Json) -> Json:
    counts = as_object(body.get("usage"))
    billing: Json = modality_tokens(
        _by_modality(counts.get("input_tokens_by_modality")),
        _by_modality(counts.get("output_tokens_by_modality")),
        _by_modality(counts.get("cached_tokens_by_modality")),
    )
    tier = as_text(body.get("service_tier"))
    if tier:
        billing["service_tier"] = tier
    tools = as_objects(counts.get("grounding_tool_count"))
    queries = sum(as_count(tool.get("count")) for tool in tools if tool.get("type") == "google_search")
    return billing | google_searches(as_text(body.get("model")), queries)


def _by_modality(details: object) -> Json:
    return {as_text(detail.get("modality")): detail.get("tokens") for detail in as_objects(details)}


# Reading a stream


class _StreamReader:
    """Assembles an interaction from a stream: its steps from their deltas, its status and counts from other events."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._steps: dict[int, Json] = {}

    def feed(self, event: Json) -> str:
        kind = event.get("event_type")
        index = as_count(event.get("index"))
        self._body.update(without_nulls(as_object(event.get("interaction"))))
        self._body.update({name: event[name] for name in ("status", "usage", "error") if event.get(name)})
        usage = as_object(event.get("metadata")).get("total_usage")
        if usage:
            self._body["usage"] = usage
        if kind == "error":
            self._body["status"] = "failed"
        elif kind == "step.start":
            step = joined(without_nulls(as_object(event.get("step"))))
            self._steps[index] = step
            if step.get("type") == "model_output":
                return "".join(as_text(block.get("text")) for block in _as_blocks(step.get("content")))
        elif kind == "step.delta":
            step = self._steps.setdefault(index, {"type": "model_output"})
            return _add_delta(step, joined(without_nulls(as_object(event.get("delta")))))
        return ""

    def answer(self) -> Answer:
        status = self._body.get("status")
        if status in _RUNNING_STATUSES:
            status = None
        if status and self._body.get("steps"):  # the last event brought the whole interaction
            steps = self._body["steps"]
        else:
            steps = [_assembled(self._steps[index]) for index in sorted(self._steps)]
        return _read_answer({**self._body, "status": status, "steps": steps})


def _add_delta(step: Json, delta: Json) -> str:
    """Add a delta to its step, and return the text that it adds to the reply."""
    kind = delta.get("type")
    if kind in _CONTENT_TYPES:
        _add_block(step.setdefault("content", []), delta)
        return as_text(delta.get("text")) if step.get("type") == "model_output" else ""
    if kind == "thought_summary":
        for block in _as_blocks(delta.get("content")):
            _add_block(step.setdefault("summary", []), block)
    elif kind == "arguments_delta":
        piece = as_text(delta.get("arguments"))
        if piece:
            add_text(step, "arguments", piece)
    elif "annotations" in delta:
        block_type = "text" if kind == "text_annotation_delta" else "image"
        blocks = [block for block in as_objects(step.get("content")) if block.get("type") == block_type]
        annotated = blocks[-1] if blocks else step
        annotated.setdefault("annotations", []).extend(as_objects(delta["annotations"]))
    else:  # a signature, or the fields of a call or a result of one of Google's tools
        step.update({name: value for name, value in delta.items() if name != "type"})
    return ""


def _add_block(blocks: list[Json], block: Json) -> None:
    """Add a streamed block to a list. A piece of text or sound continues a last block of the same type."""
    last = blocks[-1] if blocks else {}
    kind = block.get("type")
    if kind == last.get("type") == "text":
        add_text(last, "text", as_text(block.get("text")))
    elif kind == last.get("type") == "audio" and "data" in last and "data" in block:
        last.setdefault("pieces", [as_text(last["data"])]).append(as_text(block["data"]))
    else:
        blocks.append(block)


def _assembled(streamed_step: Json) -> Json:
    """Return a copy of a step with its pieces of text and sound put together."""
    step: Json = joined(streamed_step)
    for block in as_objects(step.get("content")) + as_objects(step.get("summary")):
        if "pieces" in block:
            block["data"] = joined_base64(block.pop("pieces"))
    return step


# Writing


def _write_usage(usage: Usage) -> Json:
    return {
        "total_input_tokens": usage.input_tokens,
        "total_output_tokens": usage.output_tokens - usage.reasoning_tokens,
        "total_cached_tokens": usage.cache_read_tokens,
        "total_thought_tokens": usage.reasoning_tokens,
        "total_tokens": usage.total_tokens,
    }


def _write_steps(parts: list[Part], is_stream: bool) -> list[Json]:
    """Return the steps for a message's parts."""
    steps: list[Json] = []
    for part in parts:
        step = _write_step(part)
        if steps and _continues(steps[-1], step, is_stream):
            list_name = _BLOCK_LISTS[step["type"]]
            steps[-1][list_name] += step[list_name]
        else:
            steps.append(step)
    return steps


def _continues(last: Json, step: Json, is_stream: bool) -> bool:
    """Whether `step`, which holds one part, is more of the step `last`: it has the same type and no other fields."""
    list_name = _BLOCK_LISTS.get(step.get("type", ""))
    if list_name is None or step.keys() != {"type", list_name}:
        return False
    if last.get("type") != step["type"] or not last.get(list_name):
        return False
    # A stream's reader would join two neighbouring texts of one step into one text.
    return not (is_stream and last[list_name][-1]["type"] == step[list_name][0]["type"] == "text")


def _write_step(part: Part) -> Json:
    """Return a step that holds only this part."""
    kind = part["type"]
    extra = extra_of(part)
    if kind == "tool_call":
        call = {"id": part["id"], "name": part["name"], "arguments": part["arguments"]}
        return {"type": "function_call", **call, **extra}
    if kind == "tool_call_response":
        return {"type": "function_result", "call_id": part["id"], "result": result_of(part, _write_block), **extra}
    if kind == "other":
        return dict(part["value"])
    step_fields = pop_fields(extra, "signature", "error")
    block = _write_block({**part, "extra": extra})
    if kind != "reasoning":
        return {"type": "model_output", **step_fields, "content": [block]}
    if part["content"] or extra:
        return {"type": "thought", **step_fields, "summary": [block]}
    return {"type": "thought", **step_fields}


def _write_block(part: Part) -> Json:
    if part["type"] == "other":
        return dict(part["value"])
    if part["type"] == "uri":
        return {"type": part["modality"], "uri": part["uri"], **extra_of(part)}
    return {"type": "text", "text": part["content"], **extra_of(part)}


def _step_events(answer: Answer, cutter: TextCutter) -> list[Json]:
    """Return the events that send an answer's steps. The last step of an unfinished answer gets no `step.stop`."""
    steps = _write_steps(writable_parts(first_message(answer)), is_stream=True)
    events: list[Json] = []
    for index, step in enumerate(steps):
        deltas = _pop_deltas(step, cutter)
        events.append({"event_type": "step.start", "index": index, "step": step})
        events += [{"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas]
        if answer.finish_reason or index < len(steps) - 1:
            events.append({"event_type": "step.stop", "index": index})
    return events


def _pop_deltas(step: Json, cutter: TextCutter) -> list[Json]:
    """Remove from a step all that a stream sends as deltas, and return those deltas."""
    kind = step.get("type")
    deltas: list[Json] = []
    if kind == "function_call" and step["arguments"]:
        deltas.append({"type": "arguments_delta", "arguments": arguments_text(step["arguments"])})
        step["arguments"] = {}
    elif kind == "thought":
        deltas += [{"type": "thought_summary", "content": block} for block in step.pop("summary", [])]
        if "signature" in step:
            deltas.append({"type": "thought_signature", "signature": step.pop("signature")})
    elif kind == "model_output":
        for block in step.pop("content", []):
            if block["type"] != "text":
                deltas.append(block)
                continue
            annotations = pop_fields(block, "annotations")
            first, *rest = cutter.cut(block["text"])
            deltas.append({**block, "text": first})
            deltas += [{"type": "text", "text": piece} for piece in rest]
            if annotations:
                deltas.append({"type": "text_annotation_delta", **annotations})
    return deltas
