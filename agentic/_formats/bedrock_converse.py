"""The wire format of Amazon Bedrock's Converse API. A block, a delta or an event has one key, which is its type."""

import mimetypes
import re
from urllib.parse import SplitResult

from agentic._formats import event_stream
from agentic._formats.base import Json, ReplyBytes, StreamReader
from agentic._formats.fields import add_text, as_count, as_object, as_objects, as_text, joined, without_nulls
from agentic._formats.reading import (
    function_tool,
    other_part,
    reasoning_part,
    result_part,
    role_of,
    set_ending,
    set_finish_reason,
    settings_of,
    with_extra,
)
from agentic._formats.writing import (
    TextCutter,
    arguments_text,
    extra_of,
    first_message,
    pop_fields,
    provider_finish_reason,
    result_of,
    writable_parts,
)
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, parsed_arguments, text_part, url_part
from agentic._tree.usage import Usage

_PATH = re.compile(r"/model/(?P<model>.+)/converse(?P<stream>-stream)?$")
_NOT_SETTINGS = frozenset({"messages", "system", "inferenceConfig", "toolConfig", "tools", "outputConfig"})
_SETTING_NAMES = {
    "maxTokens": "max_tokens",
    "topP": "top_p",
    "stopSequences": "stop_sequences",
    "toolChoice": "tool_choice",
}
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_call",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "content_filtered": "content_filter",
    "guardrail_intervened": "content_filter",
    "malformed_model_output": "error",
    "malformed_tool_use": "error",
}
_MODALITIES = ("image", "audio", "video", "document")
_CACHE_MARK = "cachePoint"


class BedrockConverse:
    """The wire format of `/model/…/converse` and `/model/…/converse-stream`. `WireFormat` describes the methods."""

    name = "bedrock.converse"
    provider = "aws.bedrock"
    end_of_stream = re.compile(rb'stopReason" ?: ?"')

    def serves(self, path: str) -> bool:
        return _PATH.search(path) is not None

    def read_request(self, path: str, body: Json) -> Prompt:
        match = _PATH.search(path)
        if match is None or not ("messages" in body or "promptVariables" in body):
            raise ValueError("the request has no messages")
        tool_config = as_object(body.get("toolConfig"))
        fields = {**body, **as_object(body.get("inferenceConfig")), **tool_config}
        settings = settings_of(fields, _NOT_SETTINGS, _SETTING_NAMES)
        output_config = dict(as_object(body.get("outputConfig")))
        response_format = output_config.pop("textFormat", None)
        if output_config:
            settings["outputConfig"] = output_config
        return Prompt(
            model=match["model"],
            system=_read_content(body.get("system")),
            messages=[_read_message(message) for message in as_objects(body.get("messages"))],
            tools=[_read_tool(tool) for tool in as_objects(tool_config.get("tools")) if _CACHE_MARK not in tool],
            settings=settings,
            response_format=response_format,
            is_stream=bool(match["stream"]),
        )

    def read_response(self, body: Json) -> Answer:
        if not isinstance(as_object(body).get("output"), dict):
            raise ValueError("the server's answer has no output")
        return _read_answer(body, None)

    def stream_reader(self) -> StreamReader:
        return _StreamReader()

    def write_response(self, answer: Answer, error: Json | None) -> Json:
        message = first_message(answer)
        content = [_write_block(part) for part in writable_parts(message)]
        body = {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": provider_finish_reason(message, "stopReason", _FINISH_REASONS),
            "usage": _write_usage(answer.usage) if answer.usage else None,
            **extra_of(message),
        }
        return without_nulls(body)

    def write_stream(self, answer: Answer, error: Json | None, sizes: list[int], url: SplitResult) -> ReplyBytes:
        events = _write_events(self.write_response(answer, None), TextCutter(sizes))
        if error:
            kind = error["code"] if event_stream.is_error_type(error["code"]) else "modelStreamErrorException"
            events.append({kind: {"message": error["message"]}})
        return event_stream.write_events(events)


# Reading


def _read_tool(tool: Json) -> Json:
    if "toolSpec" not in tool:
        return tool
    declaration = as_object(tool["toolSpec"])
    schema = as_object(declaration.get("inputSchema")).get("json")
    return function_tool({**declaration, "inputSchema": schema}, "inputSchema")


def _read_message(message: Json) -> Message:
    parts = _read_content(message.get("content"))
    role = role_of(as_text(message.get("role")) or "user", parts)
    return with_extra({"role": role, "parts": parts}, message, ("role", "content"))


def _read_content(content: object) -> list[Part]:
    return [_read_block(block) for block in as_objects(content) if _CACHE_MARK not in block]


def _read_block(block: Json) -> Part:
    kind = next((name for name in block if block[name] is not None), "")
    fields = as_object(block.get(kind))
    if kind == "text":
        return text_part(as_text(block["text"]))
    if kind == "toolUse" and fields.get("type") != "server_tool_use":
        part = {"type": "tool_call", "id": fields.get("toolUseId"), "name": fields.get("name")}
        return with_extra({**part, "arguments": fields.get("input")}, fields, ("toolUseId", "name", "input"))
    if kind == "toolResult":
        part = result_part(fields.get("toolUseId"), _read_content(fields.get("content")))
        return with_extra(part, fields, ("toolUseId", "content"))
    if kind == "reasoningContent":
        reasoning = as_object(fields.get("reasoningText"))
        return with_extra(reasoning_part(reasoning.get("text")), {**fields, **reasoning}, ("reasoningText", "text"))
    if kind == "citationsContent":
        text = "".join(as_text(piece.get("text")) for piece in as_objects(fields.get("content")))
        return with_extra(text_part(text), fields, ("content",))
    if kind == "guardContent" and "image" in fields:
        return with_extra(_read_block(fields), {"is_guarded": True})
    if kind in _MODALITIES:
        media = _read_media(kind, fields)
        if media is not None:
            return with_extra(media, fields, ("source",))
    return other_part(block)


def _read_media(modality: str, fields: Json) -> Part | None:
    """Return the part for inline media or a link to S3, or None for any other source."""
    source = as_object(fields.get("source"))
    if "bytes" in source:
        mime_type, _ = mimetypes.guess_type(f"file.{fields.get('format')}")
        return media_part(modality, mime_type, as_text(source["bytes"]))
    if "s3Location" in source:
        return url_part(modality, as_text(as_object(source["s3Location"]).get("uri")))
    return None


def _read_answer(body: Json, error: Json | None) -> Answer:
    content = as_object(as_object(body.get("output")).get("message")).get("content")
    message = with_extra(
        {"role": "assistant", "parts": _read_content(content)}, body, ("output", "stopReason", "usage")
    )
    answer = Answer(
        output=[set_finish_reason(message, "stopReason", body.get("stopReason"), _FINISH_REASONS)],
        usage=_read_usage(as_object(body.get("usage"))),
        # A prompt router says which model it chose. Otherwise the reply names none.
        model=as_text(as_object(as_object(body.get("trace")).get("promptRouter")).get("invokedModelId")) or None,
        billing=_read_billing(body),
    )
    return set_ending(answer, error)


def _read_usage(counts: Json) -> Usage | None:
    if not counts:
        return None
    cache_read = as_count(counts.get("cacheReadInputTokens"))
    cache_write = as_count(counts.get("cacheWriteInputTokens"))
    return Usage(
        input_tokens=as_count(counts.get("inputTokens")) + cache_read + cache_write,  # Bedrock counts them separately
        output_tokens=as_count(counts.get("outputTokens")),
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
    )


def _read_billing(body: Json) -> Json:
    billing: Json = {}
    tier = as_text(as_object(body.get("serviceTier")).get("type"))
    if tier:
        billing["service_tier"] = tier
    for detail in as_objects(as_object(body.get("usage")).get("cacheDetails")):
        if detail.get("ttl") == "1h":
            billing["cache_write_1h_tokens"] = as_count(detail.get("inputTokens"))
    return billing


# Reading a stream


class _StreamReader:
    """Assembles a stream's events into the reply that the server would have sent unstreamed."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._blocks: dict[int, Json] = {}
        self._error: Json | None = None

    def feed(self, event: Json) -> str:
        kind = next(iter(event), "")
        fields = as_object(event.get(kind))
        index = as_count(fields.get("contentBlockIndex"))
        if kind == "contentBlockDelta":
            return _add_delta(self._blocks.setdefault(index, {}), as_object(fields.get("delta")))
        if kind == "contentBlockStart":
            self._blocks[index] = joined(as_object(fields.get("start")))
        elif kind in ("messageStop", "metadata"):
            self._body.update(without_nulls(fields))
        elif event_stream.is_error_type(kind):
            self._error = event_stream.error_in(event)
        return ""

    def answer(self) -> Answer:
        blocks = [joined(self._blocks[index]) for index in sorted(self._blocks)]
        content = [_whole_block(block) for block in blocks if block]
        return _read_answer({**self._body, "output": {"message": {"content": content}}}, self._error)


def _add_delta(block: Json, delta: Json) -> str:
    """Add a delta to its block, and return the text that it adds to the reply."""
    for kind, value in without_nulls(delta).items():
        if kind == "text":
            add_text(block, "text", as_text(value))
        elif kind in ("toolUse", "reasoningContent"):
            for name, piece in as_object(value).items():
                add_text(block.setdefault(kind, {}), name, as_text(piece))
        elif kind == "citation":
            block.setdefault("citations", []).append(value)
        elif kind == "toolResult":
            block.setdefault(kind, {}).setdefault("content", []).extend(as_objects(value))
        else:
            block.setdefault(kind, {}).update(as_object(value))
    return as_text(delta.get("text"))


def _whole_block(block: Json) -> Json:
    """Return a block that was assembled from deltas in the form that it has in an unstreamed reply."""
    if "toolUse" in block:
        call = as_object(block["toolUse"])
        return {"toolUse": {**call, "input": parsed_arguments(call.get("input") or "{}")}}
    if "reasoningContent" in block and "redactedContent" not in block["reasoningContent"]:
        return {"reasoningContent": {"reasoningText": block["reasoningContent"]}}
    if "citations" in block:
        return {"citationsContent": {"content": [{"text": block.get("text", "")}], "citations": block["citations"]}}
    return block


# Writing


def _write_usage(usage: Usage) -> Json:
    counts = {
        "inputTokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "outputTokens": usage.output_tokens,
        "totalTokens": usage.total_tokens,
    }
    if usage.cache_read_tokens or usage.cache_write_tokens:
        counts["cacheReadInputTokens"] = usage.cache_read_tokens
        counts["cacheWriteInputTokens"] = usage.cache_write_tokens
    return counts


def _write_block(part: Part) -> Json:
    kind = part["type"]
    extra = extra_of(part)
    if kind == "text" and "citations" in extra:
        return {"citationsContent": {"content": [{"text": part["content"]}], **extra}}
    if kind == "text":
        return {"text": part["content"]}
    if kind == "reasoning" and "redactedContent" in extra:
        return {"reasoningContent": extra}
    if kind == "reasoning":
        return {"reasoningContent": {"reasoningText": {"text": part["content"], **extra}}}
    if kind == "tool_call":
        return {"toolUse": {"toolUseId": part["id"], "name": part["name"], "input": part["arguments"], **extra}}
    if kind == "tool_call_response":
        result = result_of(part, _write_block)
        content = result if isinstance(result, list) else [{"text": result}]
        return {"toolResult": {"toolUseId": part["id"], "content": content, **extra}}
    if kind == "uri":
        return {part["modality"]: {"source": {"s3Location": {"uri": part["uri"]}}, **extra}}
    return dict(part["value"])


def _write_events(body: Json, cutter: TextCutter) -> list[Json]:
    """Return the events in which a stream sends a written reply. Without a `stopReason`, they break off."""
    content = body.pop("output")["message"]["content"]
    ending = pop_fields(body, "stopReason", "additionalModelResponseFields")
    events: list[Json] = [{"messageStart": {"role": "assistant"}}]
    for index, block in enumerate(content):
        position = {"contentBlockIndex": index}
        start, deltas = _start_and_deltas(block, cutter)
        if start:
            events.append({"contentBlockStart": {"start": start, **position}})
        events += [{"contentBlockDelta": {"delta": delta, **position}} for delta in deltas]
        if ending or index < len(content) - 1:
            events.append({"contentBlockStop": position})
    if ending:
        events.append({"messageStop": ending})
    if body:
        events.append({"metadata": body})
    return events


def _start_and_deltas(block: Json, cutter: TextCutter) -> tuple[Json, list[Json]]:
    """Return what a stream sends of a block at its start, which is nothing for a text, and then as deltas."""
    kind = next(iter(block), "")
    fields = dict(as_object(block.get(kind)))
    if kind == "text":
        return {}, [{"text": piece} for piece in cutter.cut(block["text"])]
    if kind == "citationsContent":
        _, deltas = _start_and_deltas(fields["content"][0], cutter)
        return {}, deltas + [{"citation": citation} for citation in fields["citations"]]
    if kind == "reasoningContent":
        pieces = fields.get("reasoningText", fields)
        return {}, [{kind: {name: piece}} for name, piece in pieces.items()]
    if kind == "toolUse":
        arguments = arguments_text(fields.pop("input", {}))
        return {kind: fields}, [{kind: {"input": arguments}}]
    if kind == "toolResult":
        content = fields.pop("content", [])
        return {kind: fields}, [{kind: content}]
    return block, []
