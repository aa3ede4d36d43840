"""The wire format of OpenAI's Chat Completions, which Azure and most other servers speak too."""

import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import SplitResult, unquote

from agentic._formats.base import Json, ModelRequest, ReplyBytes, StreamReader
from agentic._formats.fields import (
    add_text,
    as_count,
    as_object,
    as_objects,
    as_text,
    joined,
    joined_base64,
)
from agentic._formats.hosts import provider_of
from agentic._formats.openai_common import (
    CREATED,
    ROLES,
    build_chat_block,
    build_chat_format,
    build_content,
    build_result,
    messages_to_send,
    read_billing,
    read_content,
    read_usage,
    refusal_of,
    thinking_text,
    write_block,
    write_usage,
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
    pop_fields,
    provider_finish_reason,
    server_sent_events,
    writable_parts,
)
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, text_part, tool_call_part

_AZURE_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")
_NOT_SETTINGS = frozenset({"model", "messages", "tools", "functions", "response_format", "stream", "stream_options"})
_SETTING_NAMES = {"max_completion_tokens": "max_tokens", "stop": "stop_sequences", "n": "choice_count"}
_REASONING_FIELDS = ("reasoning_content", "reasoning")
# `parsed` is the SDK's own addition to a reply, which a program may send back.
_MESSAGE_FIELDS = frozenset(
    {"role", "content", "refusal", "tool_calls", "function_call", "audio", "images", "parsed", *_REASONING_FIELDS}
)
_FINISH_REASONS = {
    "tool_calls": "tool_call",
    "function_call": "tool_call",
    "length": "length",
    "model_length": "length",  # Mistral
    "error": "error",
    "insufficient_system_resource": "error",  # DeepSeek
}
_STREAMED_TEXTS = frozenset({"refusal", "arguments", "input", "transcript", "text", "summary", *_REASONING_FIELDS})
# What a stream sends whole, in a delta and in the objects of a delta that this format defines.
_WHOLE_TEXTS = frozenset({"role", "id", "type", "name", "format", "channel", "finish_reason", "data"})
_LISTS_OF_WHOLE_ITEMS = frozenset({"annotations", "images"})
_KNOWN_OBJECTS = frozenset({"function", "custom", "function_call", "audio", "error"})
_PROVIDERS_WITH_CHOICES_IN_EVERY_CHUNK = ("deepseek", "groq", "mistral_ai", "perplexity", "openrouter.ai")


class OpenAIChat:
    """The wire format of `/chat/completions`. `RuntimeFormat` describes the methods."""

    name = "openai.chat"
    provider = "openai"
    end_of_stream = re.compile(rb'finish_reason" ?: ?"')

    def serves(self, path: str) -> bool:
        return path.endswith("/chat/completions")

    def read_request(self, path: str, body: Json) -> Prompt:
        if not isinstance(body.get("messages"), list):
            raise ValueError("the request has no messages")
        system, messages = split_system([_read_message(message) for message in as_objects(body["messages"])])
        tools = [_read_tool(tool) for tool in as_objects(body.get("tools"))]
        tools += map(function_tool, as_objects(body.get("functions")))
        settings = settings_of(body, _NOT_SETTINGS, _SETTING_NAMES)
        if isinstance(settings.get("stop_sequences"), str):
            settings["stop_sequences"] = [settings["stop_sequences"]]
        return Prompt(
            model=as_text(body.get("model")) or _deployment_in(path),
            system=system,
            messages=messages,
            tools=tools,
            settings=settings,
            response_format=body.get("response_format"),
            is_stream=bool(body.get("stream")),
        )

    def read_response(self, body: Json) -> Answer:
        fields = as_object(body)
        if not (as_objects(fields.get("choices")) or fields.get("error")):
            raise ValueError("the server's answer is no chat completion")
        return _read_answer(body)

    def stream_reader(self) -> StreamReader:
        return _StreamReader()

    def write_response(self, answer: Answer, error: Json | None) -> Json:
        body = {**_write_head(answer, "chat.completion"), "usage": _write_usage(answer)}
        if answer.output:
            body["choices"] = [
                _write_choice(index, _write_finish_reason(message), message=_write_message(message))
                for index, message in enumerate(answer.output)
            ]
        if error:
            body["error"] = error
        return body

    def write_stream(self, answer: Answer, error: Json | None, sizes: list[int], url: SplitResult) -> ReplyBytes:
        chunks = _write_chunks(answer, error, sizes)
        if provider_of(self, url.hostname or "") in _PROVIDERS_WITH_CHOICES_IN_EVERY_CHUNK:
            chunks = _without_usage_chunk(chunks)
        return server_sent_events(chunks, DONE_EVENT if answer.finish_reason else None)

    def build_request(self, request: ModelRequest) -> Json:
        messages = [built for message in messages_to_send(request) for built in _build_messages(message)]
        arguments: Json = {}
        if request.is_stream:
            arguments["stream_options"] = {"include_usage": True}
        arguments.update(request.options, model=request.model, messages=messages)
        system = arguments.pop("system", None)
        if system:
            messages.insert(0, {"role": "system", "content": system})
        if request.tools:
            arguments["tools"] = [*arguments.get("tools", ()), *map(_build_tool, request.tools)]
        if request.is_stream:
            arguments["stream"] = True
        else:
            arguments.pop("stream_options", None)
        if request.response_format is not None:
            arguments["response_format"] = build_chat_format(request.response_format)
        return arguments


# Reading


def _deployment_in(path: str) -> str:
    """Return the Azure deployment that a URL path names, or an empty string."""
    match = _AZURE_DEPLOYMENT.search(path)
    return unquote(match[1]) if match else ""


def _read_tool(tool: Json) -> Json:
    function = tool.get("function")
    if isinstance(function, dict):
        return function_tool(function)
    return as_object(without_media(tool))


def _read_message(message: Json) -> Message:
    role = as_text(message.get("role")) or "assistant"
    role = ROLES.get(role, role)
    content = message.get("content")
    if role == "tool":
        result = result_part(message.get("tool_call_id"), read_content(content))
        return {"role": role, "parts": [with_extra(result, message, ("role", "content", "tool_call_id"))]}
    # A shortcut for the usual message, which has only a role and a text.
    if len(message) == 2 and content and isinstance(content, str) and "role" in message:
        return {"role": role, "parts": [text_part(content)]}
    return with_extra({"role": role, "parts": _read_parts(message)}, message, _MESSAGE_FIELDS)


def _read_parts(message: Json) -> list[Part]:
    """Return the parts in all of a message's fields. `_write_message` depends on their order."""
    parts = []
    for field in _REASONING_FIELDS:
        reasoning = as_text(message.get(field))
        if reasoning:
            parts.append({**reasoning_part(reasoning), "extra": {"field": field}})
            break  # vLLM may send the same text in both fields
    parts += read_content(message.get("content"))
    if message.get("refusal"):
        parts.append(other_part({"type": "refusal", "refusal": message["refusal"]}))
    if message.get("audio"):
        parts.append(_read_audio(as_object(message["audio"])))
    if message.get("images"):
        parts += read_content(message["images"])
    if message.get("tool_calls"):
        parts += map(_read_tool_call, as_objects(message["tool_calls"]))
    if any(as_object(message.get("function_call")).values()):  # some servers send one whose fields are all empty
        parts.append(_read_tool_call({"function": message["function_call"]}))
    return parts


def _read_audio(audio: Json) -> Part:
    """Return the part for a message's audio. A reply has the sound itself, and a request only its id."""
    data = as_text(audio.get("data"))
    if data:
        return with_extra(media_part("audio", None, data), audio, ("data",))
    return other_part({"type": "audio", **audio})


def _read_tool_call(call: Json) -> Part:
    custom = as_object(call.get("custom"))
    if any(custom.values()):
        part = {"type": "tool_call", "id": call.get("id"), "name": custom.get("name"), "arguments": custom.get("input")}
        return with_extra(part, call, ("id", "index", "custom"))
    function = as_object(call.get("function"))
    part = tool_call_part(call.get("id"), function.get("name"), function.get("arguments"))
    return with_extra(part, call, ("id", "index", "type", "function", "custom"))


def _read_answer(body: Json) -> Answer:
    choices = as_objects(body.get("choices"))
    output = [_read_choice(choice) for choice in choices]
    answer = Answer(
        output=output,
        usage=read_usage(body),
        model=as_text(body.get("model")) or None,
        id=as_text(body.get("id")) or None,
        refusal=refusal_of(output[0]["parts"]) if output else None,
        billing=read_billing(body),
    )
    first = choices[0] if choices else {}
    error = body.get("error") or first.get("error")
    if not error and first.get("finish_reason") == "insufficient_system_resource":
        error = "the server ran out of resources during the reply"
    return set_ending(answer, error)


def _read_choice(choice: Json) -> Message:
    message = _read_message({**as_object(choice.get("message")), "role": "assistant"})
    return set_finish_reason(message, "finish_reason", choice.get("finish_reason"), _FINISH_REASONS)


# Reading a stream


class _StreamReader:
    """Assembles a stream's chunks into the completion that the server would have sent unstreamed."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._choices: dict[int, _StreamedChoice] = {}

    def feed(self, event: Json) -> str:
        for name in ("id", "model", "usage", "x_groq", "service_tier", "error"):
            value = event.get(name)
            if value:
                self._body[name] = value
        text = ""
        for chunk in as_objects(event.get("choices")):
            index = as_count(chunk.get("index"))
            if index not in self._choices:
                self._choices[index] = _StreamedChoice()
            added = self._choices[index].add(chunk)
            if index == 0:
                text += added
        return text

    def answer(self) -> Answer:
        choices = [self._choices[index].assembled() for index in sorted(self._choices)]
        return _read_answer({**self._body, "choices": choices})


class _StreamedChoice:
    """The deltas that a stream has sent so far for one choice."""

    def __init__(self) -> None:
        self._fields: Json = {}
        self._message: Json = {}
        self._blocks: list[Json] = []
        self._reasoning_details: list[Json] = []
        self._calls: list[Json] = []
        self._call_by_index: dict[int, Json] = {}
        self._audio_pieces: list[str] = []

    def add(self, chunk: Json) -> str:
        """Add one chunk of the choice, and return the text that it adds."""
        _merge(self._fields, {name: chunk.get(name) for name in ("finish_reason", "error")})
        delta = dict(as_object(chunk.get("delta")))
        content = delta.pop("content", None)
        for call in as_objects(delta.pop("tool_calls", None)):
            self._add_call(call)
        for detail in as_objects(delta.pop("reasoning_details", None)):
            self._add_reasoning_detail(detail)
        audio = as_text(as_object(delta.get("audio")).get("data"))
        if audio:
            self._audio_pieces.append(audio)
        _merge(self._message, delta)
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)
        return "".join(map(self._add_block, blocks))

    def assembled(self) -> Json:
        """Return the choice as an unstreamed completion has it."""
        lists = {"content": self._blocks, "tool_calls": self._calls, "reasoning_details": self._reasoning_details}
        message = joined({**self._message, **lists})
        if self._audio_pieces:
            message["audio"]["data"] = joined_base64(self._audio_pieces)
        return {**joined(self._fields), "message": message}

    def _add_block(self, block: Json) -> str:
        """Add a block of content, and return its text. Text and thinking continue a last block of the same type."""
        kind = block.get("type")
        if kind not in ("text", "thinking"):
            self._add_other_block(block)
            return ""
        text = as_text(block.get("text")) if kind == "text" else thinking_text(block)
        if not self._blocks or self._blocks[-1].get("type") != kind:
            if not text:
                return ""
            self._blocks.append({})
        _merge(self._blocks[-1], {**block, kind: None})
        add_text(self._blocks[-1], kind, text)
        return text if kind == "text" else ""

    def _add_other_block(self, block: Json) -> None:
        """Add a block that is neither text nor thinking. One that has a text continues a last block of its type."""
        if not any(as_text(block.get(name)) for name in _STREAMED_TEXTS):
            self._blocks.append(dict(block))
            return
        if not self._blocks or self._blocks[-1].get("type") != block.get("type"):
            self._blocks.append({})
        _merge(self._blocks[-1], block)

    def _add_call(self, delta: Json) -> None:
        """Add a piece of a tool call. A new id starts a new call, as some servers give all calls one index, or none."""
        index = as_count(delta.get("index"))
        call_id = delta.get("id")
        call = self._call_by_index.get(index)
        if call is None or (call_id and call.get("id") and call["id"] != call_id):
            call = {}
            self._call_by_index[index] = call
            self._calls.append(call)
        _merge(call, delta)
        if call_id == "":
            call.setdefault("id", "")

    def _add_reasoning_detail(self, detail: Json) -> None:
        """Add a piece of OpenRouter's reasoning. A text's pieces share a type and index; encrypted `data` is whole."""
        details = self._reasoning_details
        continues_last = (
            bool(details)
            and "data" not in detail
            and all(details[-1].get(name) == detail.get(name) for name in ("type", "index"))
        )
        if not continues_last:
            details.append({})
        _merge(details[-1], detail)


def _merge(target: Json, delta: Json, is_known: bool = True) -> None:
    """Add a delta to the target. `is_known` is False inside an object that the format doesn't define.

    Known texts and lists grow, and a number or a text that is known to be whole replaces the one before.
    """
    for name, value in delta.items():
        previous = target.get(name)
        if isinstance(value, str) and name in _STREAMED_TEXTS:
            add_text(target, name, value)
        elif isinstance(value, dict):
            target[name] = as_object(previous)
            _merge(target[name], value, is_known and name in _KNOWN_OBJECTS)
        elif isinstance(value, list) and is_known and name in _LISTS_OF_WHOLE_ITEMS:
            target[name] = previous if type(previous) is list else []
            target[name] += value
        elif value is None or value == "":
            continue
        elif isinstance(value, int | float) or (is_known and name in _WHOLE_TEXTS):
            target[name] = value
        else:
            _set_unknown(target, name, value)


def _set_unknown(target: Json, name: str, value: object) -> None:
    """Keep the string or the list in an unknown field. If it varies it may be a secret in pieces, and becomes null."""
    if name not in target or target[name] == []:
        target[name] = value
    elif value and value != target[name]:
        target[name] = None


# Writing


def _write_head(answer: Answer, kind: str) -> Json:
    """Return the fields with which a completion, and each chunk of a stream, begins."""
    return {"id": answer.id or "", "object": kind, "created": CREATED, "model": answer.model or ""}


def _write_usage(answer: Answer) -> Json | None:
    return write_usage(answer.usage, "prompt_tokens", "completion_tokens")


def _write_finish_reason(message: Message) -> str | None:
    return provider_finish_reason(message, "finish_reason", _FINISH_REASONS)


def _write_choice(index: int, finish_reason: str | None, **fields: Json) -> Json:
    return {"index": index, **fields, "logprobs": None, "finish_reason": finish_reason}


def _write_message(message: Message) -> Json:
    """Return an assistant's message. This reverses `_read_parts`: each part goes back to its field, the last first."""
    fields = {"role": "assistant", **extra_of(message)}
    fields.pop("finish_reason", None)
    parts = [part for part in writable_parts(message) if part["type"] != "tool_call"]
    calls = [_write_tool_call(part) for part in message["parts"] if part["type"] == "tool_call"]
    is_single_without_id = len(calls) == 1 and calls[0]["id"] is None and "function" in calls[0]
    if is_single_without_id and _write_finish_reason(message) != "tool_calls":
        fields["function_call"] = calls[0]["function"]
    elif calls:
        fields["tool_calls"] = calls
    while parts and parts[-1]["type"] == "uri":
        fields["images"] = [write_block(parts.pop()), *fields.get("images", [])]
    if _last_other_block(parts).get("type") == "audio":
        fields["audio"] = {name: value for name, value in parts.pop()["value"].items() if name != "type"}
    if _last_other_block(parts).keys() == {"type", "refusal"}:
        fields["refusal"] = parts.pop()["value"]["refusal"]
    if parts and parts[0]["type"] == "reasoning":
        reasoning_field = extra_of(parts[0]).get("field")
        if reasoning_field:
            fields[reasoning_field] = parts.pop(0)["content"]
    if not parts:
        has_other_output = bool(calls) or "refusal" in fields or "audio" in fields
        fields["content"] = None if has_other_output else ""
    elif len(parts) == 1 and parts[0]["type"] == "text" and parts[0]["content"] and not extra_of(parts[0]):
        fields["content"] = parts[0]["content"]
    else:
        fields["content"] = [write_block(part) for part in parts]
    return fields


def _last_other_block(parts: list[Part]) -> Json:
    """Return the block that the last part keeps, if that part is of type "other"; or else an empty object."""
    return as_object(parts[-1].get("value")) if parts else {}


def _write_tool_call(part: Part) -> Json:
    call = {"id": part["id"], "type": "function", **extra_of(part)}
    if call["type"] == "custom":
        return {**call, "custom": {"name": part["name"], "input": part["arguments"]}}
    return {**call, "function": {"name": part["name"], "arguments": arguments_text(part["arguments"])}}


def _write_chunks(answer: Answer, error: Json | None, sizes: list[int]) -> list[Json]:
    choices = []
    for index, message in enumerate(answer.output):
        cutter = TextCutter(sizes if index == 0 else [])
        for delta in _write_deltas(_write_message(message), cutter):
            choices.append(_write_choice(index, None, delta=delta))
        finish_reason = _write_finish_reason(message)
        if finish_reason:
            choices.append(_write_choice(index, finish_reason, delta={}))
    head = _write_head(answer, "chat.completion.chunk")
    chunks = [{**head, "choices": [choice]} for choice in choices]
    if answer.usage:
        chunks.append({**head, "choices": [], "usage": _write_usage(answer)})
    if error:
        chunks.append({**head, "error": error})
    elif not chunks and (answer.id or answer.model):
        chunks.append({**head, "choices": []})
    return chunks


def _write_deltas(message: Json, cutter: TextCutter) -> Iterator[Json]:
    """Yield the deltas in which a stream sends a written message. This takes the message apart."""
    content = message.pop("content")
    calls = message.pop("tool_calls", [])
    after_content = pop_fields(message, "refusal", "annotations", "audio", "images", "function_call")
    yield {"role": message.pop("role"), "content": "" if isinstance(content, str) else None}
    if message:  # the reasoning, and whatever else the provider adds
        yield message
    if content and isinstance(content, str):
        content = [{"type": "text", "text": content}]
    for block in content or []:
        if block.get("type") != "text":
            yield {"content": [block]}
            continue
        first, *rest = cutter.cut(block["text"])
        if block.keys() == {"type", "text"}:
            yield {"content": first}
        else:
            yield {"content": [{**block, "text": first}]}
        for piece in rest:
            yield {"content": piece}
    if after_content:
        yield after_content
    for index, call in enumerate(calls):
        arguments = call.get("function", {}).get("arguments")
        if arguments:
            yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
            yield {"tool_calls": [{"index": index, "function": {"arguments": arguments}}]}
        else:
            yield {"tool_calls": [{"index": index, **call}]}


def _without_usage_chunk(chunks: list[Json]) -> list[Json]:
    """Move the usage from its own chunk, which has no choices, into the chunk before.

    OpenAI sends such a chunk, but a program that was written for another server may not expect it.
    """
    for previous, chunk in pairwise(chunks):
        if chunk.get("choices") == []:
            previous["usage"] = chunk["usage"]
    return chunks[:1] + [chunk for chunk in chunks[1:] if chunk.get("choices") != []]


# Building a request


def _build_messages(message: Message) -> Iterator[Json]:
    """Yield the messages to send for one of ours. Each tool result is a message of its own."""
    if message["role"] == "assistant":
        yield _write_message(message)
    elif message["role"] == "tool":
        for part in message["parts"]:
            yield {"role": "tool", "tool_call_id": part["id"], "content": build_result(part, build_chat_block)}
    else:
        yield {"role": message["role"], "content": build_content(message["parts"], build_chat_block)}


def _build_tool(tool: Json) -> Json:
    function = {name: value for name, value in tool.items() if name != "type"}
    return {"type": "function", "function": function}
