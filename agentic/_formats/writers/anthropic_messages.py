"""Writes Anthropic's Messages API."""

from collections.abc import Iterator

from agentic._formats.anthropic_messages import REASONS
from agentic._formats.base import Json
from agentic._formats.writers.common import (
    Cutter,
    arguments_text,
    extra_of,
    finish_word,
    first_message,
    parts_of,
    result_of,
    take,
)
from agentic._tree.messages import Answer, Part
from agentic._tree.usage import Usage

_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details")


def response(answer: Answer, error: Json | None) -> Json:
    message = first_message(answer)
    body = {
        "id": answer.id or "",
        "type": "message",
        "role": "assistant",
        "model": answer.model or "",
        "content": [content_block(part) for part in parts_of(message)],
        "stop_reason": finish_word(message, "stop_reason", REASONS),
        "stop_sequence": None,
        "usage": _usage(answer.usage) if answer.usage else {},
        **extra_of(message),
    }
    return {**body, **_error(error)} if error else body


def events(answer: Answer, error: Json | None, cutter: Cutter) -> list[Json]:
    body = response(answer, None)
    ending = take(body, *_STOP_FIELDS)
    opened = {**body, **dict.fromkeys(_STOP_FIELDS), "content": []}
    sent: list[Json] = [{"type": "message_start", "message": opened}]
    for index, block in enumerate(body["content"]):
        start = dict(block)
        deltas = list(_take_deltas(start, cutter))
        sent.append({"type": "content_block_start", "index": index, "content_block": start})
        sent += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        if ending["stop_reason"] or index < len(body["content"]) - 1:
            sent.append({"type": "content_block_stop", "index": index})
    if any(ending.values()):
        if answer.usage:
            opened["usage"] = {**body["usage"], "output_tokens": 0}
        delta = {**ending, **take(body, "container")}
        sent.append({"type": "message_delta", "delta": delta, **take(body, "usage", "context_management")})
    if error:
        sent.append(_error(error))
    elif answer.finish_reason:
        sent.append({"type": "message_stop"})
    return sent


def _error(error: Json) -> Json:
    return {"type": "error", "error": {"type": error["code"], "message": error["message"]}}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    }


def content_block(part: Part) -> Json:
    kind, extra = part["type"], extra_of(part)
    if kind == "text":
        return {"type": "text", "text": part["content"], **extra}
    if kind == "reasoning":
        if extra.get("type") == "redacted_thinking":
            return extra
        return {"type": "thinking", "thinking": part["content"], "signature": "", **extra}
    if kind == "tool_call":
        return {"type": "tool_use", "id": part["id"], "name": part["name"], "input": part["arguments"], **extra}
    if kind == "tool_call_response":
        return {"type": "tool_result", "tool_use_id": part["id"], "content": result_of(part, content_block), **extra}
    if kind == "uri":
        return {"type": part["modality"], "source": {"type": "url", "url": part["uri"]}, **extra}
    return dict(part["value"])


def _take_deltas(block: Json, cutter: Cutter) -> Iterator[Json]:
    """Empty a block of all that a stream sends as deltas."""
    kind = block.get("type")
    if kind == "text":
        yield from ({"type": "citations_delta", "citation": each} for each in block.pop("citations", []))
        yield from ({"type": "text_delta", "text": piece} for piece in cutter.cut(block["text"]))
        block["text"] = ""
    elif kind == "thinking":
        yield {"type": "thinking_delta", "thinking": block["thinking"]}
        if block["signature"]:
            yield {"type": "signature_delta", "signature": block["signature"]}
        block.update(thinking="", signature="")
    elif kind in ("tool_use", "server_tool_use", "mcp_tool_use") and block.get("input"):
        yield {"type": "input_json_delta", "partial_json": arguments_text(block["input"])}
        block["input"] = {}
