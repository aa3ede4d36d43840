"""The wire format of Anthropic's Messages API, also as Vertex AI and Bedrock serve it."""

import re
from urllib.parse import SplitResult, unquote

from agentic._formats import event_stream
from agentic._formats.base import Json, ModelRequest, ReplyBytes, StreamReader
from agentic._formats.billing import read_charge
from agentic._formats.building import copy_for_marking, result_text, schema_of, without_last_reasoning
from agentic._formats.fields import add_text, as_count, as_object, as_objects, as_text, joined, without_nulls
from agentic._formats.media import IMAGES, PDF, File
from agentic._formats.reading import (
    function_tool,
    other_part,
    reasoning_part,
    result_part,
    role_of,
    set_ending,
    set_finish_reason,
    settings_of,
    split_system,
    with_extra,
    without_media,
)
from agentic._formats.writing import (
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
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, parsed_arguments, text_part, url_part
from agentic._tree.usage import Advisor, Usage

_VERTEX_PATH = re.compile(r"/publishers/anthropic/models/(?!count-tokens:)([^/]+):(?:rawPredict|streamRawPredict)$")
_BEDROCK_PATH = re.compile(r"/model/(.+)/invoke(?:-with-response-stream)?$")
_BEDROCK_STREAM_PATH = "/invoke-with-response-stream"
_STREAM_PATHS = (":streamRawPredict", _BEDROCK_STREAM_PATH)
_NOT_SETTINGS = frozenset(
    {"model", "messages", "system", "tools", "output_config", "output_format", "stream", "anthropic_version"}
)
_REPLY_FIELDS = ("id", "type", "role", "model", "content", "usage", "stop_reason", "error")
_TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_call",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "error": "error",
    "schema_enforcement_failed": "error",
}


class AnthropicMessages:
    """The wire format of `/v1/messages`. `RuntimeFormat` describes the methods."""

    name = "anthropic.messages"
    provider = "anthropic"
    end_of_stream = re.compile(rb'stop_reason" ?: ?"')

    def serves(self, path: str) -> bool:
        return path.endswith("/v1/messages") or bool(_model_in(path))

    def read_request(self, path: str, body: Json) -> Prompt:
        if not isinstance(body.get("messages"), list):
            raise ValueError("the request has no messages")
        if _BEDROCK_PATH.search(path) and "anthropic" not in path and "anthropic_version" not in body:
            raise ValueError("the request is for another of Bedrock's models")
        system, messages = split_system([_read_message(message) for message in as_objects(body["messages"])])
        settings = settings_of(body, _NOT_SETTINGS, {})
        output_config = dict(as_object(body.get("output_config")))
        response_format = output_config.pop("format", None) or body.get("output_format")
        if output_config:
            settings["output_config"] = output_config
        return Prompt(
            model=as_text(body.get("model")) or _model_in(path),
            system=_read_content(body.get("system")) + system,
            messages=messages,
            tools=[_read_tool(tool) for tool in as_objects(body.get("tools"))],
            settings=settings,
            response_format=response_format,
            is_stream=bool(body.get("stream")) or path.endswith(_STREAM_PATHS),
        )

    def read_response(self, body: Json) -> Answer:
        fields = as_object(body)
        if not (isinstance(fields.get("content"), list) or fields.get("error")):
            raise ValueError("the server's answer is no message")
        return _read_answer(body)

    def stream_reader(self) -> StreamReader:
        return _StreamReader()

    def write_response(self, answer: Answer, error: Json | None) -> Json:
        message = first_message(answer)
        body = {
            "id": answer.id or "",
            "type": "message",
            "role": "assistant",
            "model": answer.model or "",
            "content": [_write_block(part) for part in writable_parts(message)],
            "stop_reason": provider_finish_reason(message, "stop_reason", _FINISH_REASONS),
            "stop_sequence": None,
            "usage": _write_usage(answer.usage) if answer.usage else {},
            **extra_of(message),
        }
        if error:
            body.update(_write_error(error))
        return body

    def write_stream(self, answer: Answer, error: Json | None, sizes: list[int], url: SplitResult) -> ReplyBytes:
        events = _write_events(self.write_response(answer, None), TextCutter(sizes))
        is_bedrock = url.path.endswith(_BEDROCK_STREAM_PATH)
        if error and is_bedrock and event_stream.is_error_type(error["code"]):
            events.append({error["code"]: {"message": error["message"]}})
        elif error:
            events.append(_write_error(error))
        elif answer.finish_reason:
            events.append({"type": "message_stop"})
        if is_bedrock:
            return event_stream.write_events(events)
        return server_sent_events(events)

    def build_request(self, request: ModelRequest) -> Json:
        options = request.options
        messages = _with_cache_marks(request) if request.marks_cache else request.messages
        cache_control = options.get("cache_control") or {"type": "ephemeral"}
        arguments = {"max_tokens": 4096, **options, "model": request.model, "messages": []}
        for message in messages:
            blocks = _build_blocks(message, cache_control)
            if message["role"] == "system":
                arguments["system"] = [*_system_blocks(arguments), *blocks]
            elif blocks or len(messages) == 1:
                role = "assistant" if message["role"] == "assistant" else "user"
                arguments["messages"].append({"role": role, "content": blocks})
        if request.tools:
            arguments["tools"] = [*options.get("tools", ()), *map(_build_tool, request.tools)]
        if request.is_stream:
            arguments["stream"] = True
        if request.response_format is not None:
            output_format = _build_format(request.response_format)
            arguments["output_config"] = {**arguments.get("output_config", {}), "format": output_format}
        return arguments


# Reading


def _model_in(path: str) -> str:
    """Return the model that a URL path of Vertex AI or Bedrock names, or an empty string."""
    match = _VERTEX_PATH.search(path) or _BEDROCK_PATH.search(path)
    return unquote(match[1]) if match else ""


def _read_tool(tool: Json) -> Json:
    if "input_schema" in tool:
        return function_tool(tool, "input_schema")
    return as_object(without_media(tool))


def _read_message(message: Json) -> Message:
    parts = _read_content(message.get("content"))
    role = role_of(as_text(message.get("role")) or "user", parts)
    return with_extra({"role": role, "parts": parts}, message, ("role", "content"))


def _read_content(content: object) -> list[Part]:
    if isinstance(content, str):
        return [text_part(content)] if content else []
    return [_read_block(block) for block in as_objects(content)]


def _read_block(block: Json) -> Part:
    kind = block.get("type")
    if kind == "text":
        # `parsed_output` is the SDK's own addition to a reply, which a program may send back.
        return with_extra(text_part(as_text(block.get("text"))), block, ("type", "text", "parsed_output"))
    if kind == "tool_use":
        part = {"type": "tool_call", "id": block.get("id"), "name": block.get("name"), "arguments": block.get("input")}
        return with_extra(part, block, ("type", "id", "name", "input"))
    if kind == "tool_result":
        part = result_part(block.get("tool_use_id"), _read_content(block.get("content")))
        return with_extra(part, block, ("type", "tool_use_id", "content"))
    if kind == "thinking":
        return with_extra(reasoning_part(block.get("thinking")), block, ("type", "thinking"))
    if kind == "redacted_thinking":
        return with_extra(reasoning_part(""), block)
    if kind in ("image", "document"):
        media = _read_media(kind, as_object(block.get("source")))
        if media is not None:
            return with_extra(media, block, ("type", "source"))
    return other_part(block)


def _read_media(modality: str, source: Json) -> Part | None:
    """Return the part for an inline or linked source, or None for any other source."""
    if source.get("type") == "base64":
        return media_part(modality, source.get("media_type"), as_text(source.get("data")))
    if source.get("type") == "url":
        return url_part(modality, as_text(source.get("url")))
    return None


def _read_answer(body: Json) -> Answer:
    message = with_extra({"role": "assistant", "parts": _read_content(body.get("content"))}, body, _REPLY_FIELDS)
    reason = body.get("stop_reason")
    counts = as_object(body.get("usage"))
    answer = Answer(
        output=[set_finish_reason(message, "stop_reason", reason, _FINISH_REASONS)],
        usage=_read_usage(counts),
        model=as_text(body.get("model")) or None,
        id=as_text(body.get("id")) or None,
        billing=_read_billing(counts),
    )
    if reason == "refusal":
        answer.refusal = as_text(as_object(body.get("stop_details")).get("explanation"))
    if reason == "schema_enforcement_failed":
        return set_ending(answer, {"code": reason, "message": "the reply doesn't match its schema"})
    return set_ending(answer, body.get("error"))


def _read_usage(counts: Json) -> Usage | None:
    if all(counts.get(name) is None for name in _TOKEN_COUNTS):
        return None
    # The reply's own counts leave out what the server spent on compacting the conversation, and on advisors.
    steps = [counts, *_iterations(counts, "compaction"), *_iterations(counts, "advisor_message")]
    totals = {name: sum(as_count(step.get(name)) for step in steps) for name in _TOKEN_COUNTS}
    cache_read = totals["cache_read_input_tokens"]
    cache_write = totals["cache_creation_input_tokens"]
    return Usage(
        input_tokens=totals["input_tokens"] + cache_read + cache_write,  # Anthropic counts cached tokens separately
        output_tokens=totals["output_tokens"],
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
        reasoning_tokens=as_count(as_object(counts.get("output_tokens_details")).get("thinking_tokens")),
    )


def _read_billing(counts: Json) -> Json:
    billing = {name: counts[name] for name in ("service_tier", "speed") if as_text(counts.get(name))}
    cached_for_an_hour = as_count(as_object(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    if cached_for_an_hour:
        billing["cache_write_1h_tokens"] = cached_for_an_hour
    searches = as_count(as_object(counts.get("server_tool_use")).get("web_search_requests"))
    if searches:
        billing["web_searches"] = searches
    for step in _iterations(counts, "advisor_message"):
        advisor = Advisor(as_text(step.get("model")) or "an advisor", _read_usage(step) or Usage(), _read_billing(step))
        billing.setdefault("advisors", []).append(advisor)
    return billing | read_charge(counts)


def _iterations(counts: Json, kind: str) -> list[Json]:
    """Return the token counts of the server's own steps of one kind."""
    return [step for step in as_objects(counts.get("iterations")) if step.get("type") == kind]


# Reading a stream

# The deltas that add to a text, and the field that has the text.
_STREAMED_TEXTS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class _StreamReader:
    """Assembles a stream's events into the message that the server would have sent unstreamed."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._counts: Json = {}
        self._blocks: dict[int, Json] = {}

    def feed(self, event: Json) -> str:
        kind = event.get("type")
        index = as_count(event.get("index"))
        if kind == "content_block_delta":
            return _add_delta(self._blocks.setdefault(index, {"type": "text"}), as_object(event.get("delta")))
        if kind == "content_block_start":
            block = joined(without_nulls(as_object(event.get("content_block"))))
            self._blocks[index] = block
            if block.get("type") == "fallback":
                self._body["model"] = as_object(block.get("to")).get("model") or self._body.get("model")
            return as_text(block.get("text"))
        if kind == "content_block_stop" and event.get("incomplete") and index in self._blocks:
            self._blocks[index]["incomplete"] = True
            if self._blocks[index].get("type") != "text":  # the reply leaves it out, and a tool call mustn't be run
                del self._blocks[index]
        elif kind == "message_start":
            self._update(as_object(event.get("message")))
            self._blocks.update(enumerate(joined(as_objects(self._body.get("content")))))
        elif kind == "message_delta":
            self._update({**event, **as_object(event.get("delta")), "delta": None})
        elif kind == "error":
            self._body["error"] = event.get("error") or event
        elif kind is None and event_stream.error_in(event):
            self._body["error"] = event_stream.error_in(event)
        return ""

    def answer(self) -> Answer:
        content = [joined(self._blocks[index]) for index in sorted(self._blocks)]
        for block in content:
            arguments = block.pop("partial_json", None)
            if arguments:
                block["input"] = parsed_arguments(arguments)
        return _read_answer({**self._body, "content": content, "usage": self._counts})

    def _update(self, fields: Json) -> None:
        """Update the message's own fields. Token counts are cumulative, and an event may leave some out."""
        self._body.update(without_nulls(fields))
        self._counts.update(without_nulls(as_object(fields.get("usage"))))


def _add_delta(block: Json, delta: Json) -> str:
    """Add a delta to its block, and return the text that it adds to the reply."""
    kind = as_text(delta.get("type"))
    field = _STREAMED_TEXTS.get(kind)
    if field:
        text = as_text(delta.get(field))
        add_text(block, field, text)
        return text if field == "text" else ""
    if kind == "citations_delta":
        block.setdefault("citations", []).append(delta.get("citation"))
    else:  # a signature or a compaction, which comes whole
        block.update({name: value for name, value in delta.items() if name != "type"})
    return ""


# Writing

_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details")


def _write_error(error: Json) -> Json:
    return {"type": "error", "error": {"type": error["code"], "message": error["message"]}}


def _write_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    }


def _write_block(part: Part) -> Json:
    kind = part["type"]
    extra = extra_of(part)
    if kind == "text":
        return {"type": "text", "text": part["content"], **extra}
    if kind == "reasoning":
        if extra.get("type") == "redacted_thinking":
            return extra
        return {"type": "thinking", "thinking": part["content"], "signature": "", **extra}
    if kind == "tool_call":
        return {"type": "tool_use", "id": part["id"], "name": part["name"], "input": part["arguments"], **extra}
    if kind == "tool_call_response":
        return {"type": "tool_result", "tool_use_id": part["id"], "content": result_of(part, _write_block), **extra}
    if kind == "uri":
        return {"type": part["modality"], "source": {"type": "url", "url": part["uri"]}, **extra}
    return dict(part["value"])


def _write_events(body: Json, cutter: TextCutter) -> list[Json]:
    """Return the events in which a stream sends a written message, up to its `message_stop` or error."""
    ending = pop_fields(body, *_STOP_FIELDS)
    opening = {**body, **dict.fromkeys(_STOP_FIELDS), "content": []}
    events: list[Json] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(body["content"]):
        start = dict(block)
        is_incomplete = start.pop("incomplete", False)
        deltas = _pop_deltas(start, cutter)
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        if is_incomplete:  # the SDK then leaves the block out of the reply
            events.append({"type": "content_block_stop", "index": index, "incomplete": True})
        elif ending["stop_reason"] or index < len(body["content"]) - 1:
            events.append({"type": "content_block_stop", "index": index})
    if any(ending.values()):
        if body["usage"]:
            opening["usage"] = {**body["usage"], "output_tokens": 0}
        delta = {**ending, **pop_fields(body, "container")}
        events.append({"type": "message_delta", "delta": delta, **pop_fields(body, "usage", "context_management")})
    return events


def _pop_deltas(block: Json, cutter: TextCutter) -> list[Json]:
    """Remove from a block all that a stream sends as deltas, and return those deltas."""
    kind = block.get("type")
    deltas: list[Json] = []
    if kind == "text":
        deltas += [{"type": "citations_delta", "citation": citation} for citation in block.pop("citations", [])]
        deltas += [{"type": "text_delta", "text": piece} for piece in cutter.cut(block["text"])]
        block["text"] = ""
    elif kind == "thinking":
        deltas.append({"type": "thinking_delta", "thinking": block["thinking"]})
        if block["signature"]:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        block.update(thinking="", signature="")
    elif kind in ("tool_use", "server_tool_use", "mcp_tool_use") and block.get("input"):
        deltas.append({"type": "input_json_delta", "partial_json": arguments_text(block["input"])})
        block["input"] = {}
    return deltas


# Building a request

_RUNTIME_NAME = "AnthropicRuntime"
_MAX_CACHE_MARKS = 4
_CACHE_LOOKBACK = 20


def _system_blocks(arguments: Json) -> list[Json]:
    """Return the system prompt among a request's arguments, as a list of blocks."""
    system = arguments.get("system") or []
    return [{"type": "text", "text": system}] if isinstance(system, str) else list(system)


def _build_tool(tool: Json) -> Json:
    return {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}


def _build_format(response_format: object) -> Json:
    if as_object(response_format).get("type") in ("json_object", "text"):
        raise ValueError(f"{_RUNTIME_NAME} needs a JSON schema as response_format")
    return {"type": "json_schema", "schema": schema_of(response_format)}


def _build_blocks(message: Message, cache_control: Json) -> list[Json]:
    """Return a message's blocks, without the blank texts that the API refuses. Marked ones get `cache_control`."""
    parts = [part for part in message["parts"] if part["type"] != "text" or part["content"].strip()]
    blocks = []
    for part in without_last_reasoning(parts):
        block = _build_block(part)
        if part.get("cache"):
            block["cache_control"] = cache_control
        blocks.append(block)
    return blocks


def _build_block(part: Part) -> Json:
    if part["type"] == "uri":
        return _build_media(part)
    if part["type"] in ("tool_call", "tool_call_response"):  # another provider's ids may have any character
        part = {**part, "id": re.sub(r"[^A-Za-z0-9_-]", "_", part["id"])}
    if part["type"] == "tool_call_response":
        part["response"] = result_text(part)
    return _write_block(part)


def _build_media(part: Part) -> Json:
    if part["modality"] == "audio":
        raise ValueError(f"{_RUNTIME_NAME} takes text, image and file blocks, but no audio")
    file = File.of_part(part)
    if file is None:
        return _write_block(part)
    source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
    if part["modality"] == "image":
        file.require(IMAGES, _RUNTIME_NAME)
        return {"type": "image", "source": source}
    if file.media_type != PDF:
        source = {"type": "text", "media_type": "text/plain", "data": file.text(_RUNTIME_NAME)}
    return {"type": "document", "source": source, "title": file.name}


def _with_cache_marks(request: ModelRequest) -> list[Message]:
    """Return a copy of a request's messages with cache marks.

    Anthropic writes a cache entry only at a mark, and finds an entry only within 20 blocks before a mark.
    """
    messages, stable = copy_for_marking(request.messages)
    candidates = _shared_prefix_ends(messages) if request.is_conversation else []
    candidates += stable[::-_CACHE_LOOKBACK]
    for part in candidates[: _available_marks(request.options)]:
        part["cache"] = True
    return messages


def _available_marks(options: Json) -> int:
    """Return how many cache marks the application's options leave. One is always kept for its system prompt."""
    blocks = [*_system_blocks(options), *(options.get("tools") or ())]
    used = max(sum(1 for block in blocks if block.get("cache_control")), 1)
    if "cache_control" in options:
        used += 1
    return max(_MAX_CACHE_MARKS - used, 0)


def _shared_prefix_ends(messages: list[Message]) -> list[Part]:
    """Return the last part of each prefix that a conversation's requests share, the most useful first."""
    lengths = [len(messages)]
    if messages[-1]["role"] == "tool":
        lengths.append(len(messages) - 2)  # the request of the turn before
    # A question's context isn't sent again, so the next call shares only what comes before the question.
    questions = [index for index, message in enumerate(messages) if message["role"] == "user"]
    lengths += reversed(questions[-2:])
    ends = (_last_markable_part(messages[:length]) for length in dict.fromkeys(lengths))
    return [part for part in ends if part is not None]


def _last_markable_part(messages: list[Message]) -> Part | None:
    """Return the last part on which the API takes a cache mark: not reasoning, a blank text or an unknown block."""
    for message in reversed(messages):
        parts: list[Part] = message["parts"]
        for part in reversed(parts):
            is_blank = part["type"] == "text" and not part["content"].strip()
            if not is_blank and part["type"] not in ("reasoning", "other"):
                return part
    return None
