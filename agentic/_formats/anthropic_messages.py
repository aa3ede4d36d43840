"""Anthropic's Messages API, also as Vertex AI and Bedrock serve it."""

import re
from typing import Any
from urllib.parse import unquote

from agentic._formats.base import Json, StreamReader
from agentic._formats.common import (
    concluded,
    end_message,
    function_tool,
    other_part,
    reasoning_part,
    result_part,
    role_of,
    settings_of,
    split_system,
    with_extra,
    without_media,
)
from agentic._formats.fields import add_text, as_count, as_object, as_objects, as_text, joined, present
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, parsed_arguments, text_part, url_part
from agentic._tree.usage import Usage

_VERTEX = re.compile(r"/publishers/anthropic/models/(?!count-tokens:)([^/]+):(?:rawPredict|streamRawPredict)$")
_BEDROCK = re.compile(r"/model/(.+)/invoke(?:-with-response-stream)?$")
_STREAM_PATHS = (":streamRawPredict", "/invoke-with-response-stream")
_NOT_SETTINGS = frozenset(
    {"model", "messages", "system", "tools", "output_config", "output_format", "stream", "anthropic_version"}
)
_REPLY_FIELDS = ("id", "type", "role", "model", "content", "usage", "stop_reason", "error")
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_call",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "error": "error",
    "schema_enforcement_failed": "error",
}
_STREAMED_TEXTS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class AnthropicMessages:
    """The `Api` of `/v1/messages`."""

    name = "anthropic.messages"
    provider = "anthropic"

    def serves(self, path: str) -> bool:
        return path.endswith("/v1/messages") or bool(_model_in(path))

    def read_request(self, path: str, body: Json) -> Prompt:
        if not isinstance(body.get("messages"), list):
            raise ValueError("the request has no messages")
        system, messages = split_system([_message(message) for message in as_objects(body["messages"])])
        settings = settings_of(body, _NOT_SETTINGS, {})
        output_config = dict(as_object(body.get("output_config")))
        response_format = output_config.pop("format", None) or body.get("output_format")
        if output_config:
            settings["output_config"] = output_config
        return Prompt(
            model=as_text(body.get("model")) or _model_in(path),
            system=_parts(body.get("system")) + system,
            messages=messages,
            tools=[_tool(tool) for tool in as_objects(body.get("tools"))],
            settings=settings,
            response_format=response_format,
            is_stream=bool(body.get("stream")) or path.endswith(_STREAM_PATHS),
        )

    def read_response(self, body: Json) -> Answer:
        if not (isinstance(as_object(body).get("content"), list) or as_object(body).get("error")):
            raise ValueError("the server's answer is no message")
        return _answer(body)

    def stream_reader(self) -> StreamReader:
        return _Stream()


def _model_in(path: str) -> str:
    found = _VERTEX.search(path) or _BEDROCK.search(path)
    return unquote(found[1]) if found else ""


def _tool(tool: Json) -> Json:
    return function_tool(tool, "input_schema") if "input_schema" in tool else as_object(without_media(tool))


def _message(message: Json) -> Message:
    parts = _parts(message.get("content"))
    role = role_of(as_text(message.get("role")) or "user", parts)
    return with_extra({"role": role, "parts": parts}, message, ("role", "content"))


def _parts(content: Any) -> list[Part]:
    if isinstance(content, str):
        return [text_part(content)] if content else []
    return [_part(block) for block in as_objects(content)]


def _part(block: Json) -> Part:
    kind = block.get("type")
    if kind == "text":
        # `parsed_output` is the SDK's own addition to a reply, which a program may send back.
        return with_extra(text_part(as_text(block.get("text"))), block, ("type", "text", "parsed_output"))
    if kind == "tool_use":
        part = {"type": "tool_call", "id": block.get("id"), "name": block.get("name"), "arguments": block.get("input")}
        return with_extra(part, block, ("type", "id", "name", "input"))
    if kind == "tool_result":
        part = result_part(block.get("tool_use_id"), _parts(block.get("content")))
        return with_extra(part, block, ("type", "tool_use_id", "content"))
    if kind == "thinking":
        return with_extra(reasoning_part(block.get("thinking")), block, ("type", "thinking"))
    if kind == "redacted_thinking":
        return with_extra(reasoning_part(""), block)
    if kind in ("image", "document") and (media := _media(kind, as_object(block.get("source")))):
        return with_extra(media, block, ("type", "source"))
    return other_part(block)


def _media(modality: str, source: Json) -> Part | None:
    if source.get("type") == "base64":
        return media_part(modality, source.get("media_type"), as_text(source.get("data")))
    if source.get("type") == "url":
        return url_part(modality, as_text(source.get("url")))
    return None


def _answer(body: Json) -> Answer:
    message = with_extra({"role": "assistant", "parts": _parts(body.get("content"))}, body, _REPLY_FIELDS)
    reason, counts = body.get("stop_reason"), as_object(body.get("usage"))
    answer = Answer(
        output=[end_message(message, "stop_reason", reason, REASONS)],
        usage=_usage(counts),
        model=as_text(body.get("model")) or None,
        id=as_text(body.get("id")) or None,
        billing=_billing(counts),
    )
    if reason == "refusal":
        answer.refusal = as_text(as_object(body.get("stop_details")).get("explanation"))
    if reason == "schema_enforcement_failed":
        return concluded(answer, {"code": reason, "message": "the reply doesn't match its schema"})
    return concluded(answer, body.get("error"))


def _usage(counts: Json) -> Usage | None:
    if all(counts.get(name) is None for name in _COUNTS):
        return None
    # The totals leave out what the server spent on compacting the conversation.
    billed = [counts, *(each for each in as_objects(counts.get("iterations")) if each.get("type") == "compaction")]
    fresh, output, read, written = (sum(as_count(each.get(name)) for each in billed) for name in _COUNTS)
    return Usage(
        input_tokens=fresh + read + written,  # Anthropic counts the cache apart
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=as_count(as_object(counts.get("output_tokens_details")).get("thinking_tokens")),
    )


def _billing(counts: Json) -> Json:
    billing = {name: counts[name] for name in ("service_tier", "speed") if as_text(counts.get(name))}
    if written := as_count(as_object(counts.get("cache_creation")).get("ephemeral_1h_input_tokens")):
        billing["cache_write_1h_tokens"] = written
    return billing


class _Stream:
    """Builds from the events the message that the same request would have got unstreamed."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._counts: Json = {}
        self._blocks: dict[int, Json] = {}

    def feed(self, event: Json) -> str:
        kind, index = event.get("type"), as_count(event.get("index"))
        if kind == "content_block_delta":
            return _add(self._blocks.setdefault(index, {"type": "text"}), as_object(event.get("delta")))
        if kind == "content_block_start":
            block = self._blocks[index] = joined(present(as_object(event.get("content_block"))))
            if block.get("type") == "fallback":
                self._body["model"] = as_object(block.get("to")).get("model") or self._body.get("model")
            return as_text(block.get("text"))
        if kind == "content_block_stop" and event.get("incomplete") and index in self._blocks:
            self._blocks[index]["incomplete"] = True
        elif kind == "message_start":
            self._update(as_object(event.get("message")))
            self._blocks.update(enumerate(joined(as_objects(self._body.get("content")))))
        elif kind == "message_delta":
            self._update({**event, **as_object(event.get("delta")), "delta": None})
        elif kind == "error":
            self._body["error"] = event.get("error") or event
        return ""

    def answer(self) -> Answer:
        content = [joined(self._blocks[index]) for index in sorted(self._blocks)]
        for block in content:
            if arguments := block.pop("partial_json", None):
                block["input"] = parsed_arguments(arguments)
        return _answer({**self._body, "content": content, "usage": self._counts})

    def _update(self, fields: Json) -> None:
        """The counts are cumulative, and each event may leave some out."""
        self._body.update(present(fields))
        self._counts.update(present(as_object(fields.get("usage"))))


def _add(block: Json, delta: Json) -> str:
    """Add a delta to its block, and return its text."""
    kind = as_text(delta.get("type"))
    if field := _STREAMED_TEXTS.get(kind):
        text = as_text(delta.get(field))
        add_text(block, field, text)
        return text if field == "text" else ""
    if kind == "citations_delta":
        block.setdefault("citations", []).append(delta.get("citation"))
    else:  # a signature or a compaction, which comes whole
        block.update({name: value for name, value in delta.items() if name != "type"})
    return ""
