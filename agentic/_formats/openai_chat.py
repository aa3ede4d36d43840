"""OpenAI's Chat Completions, which Azure and most other servers speak too."""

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
    settings_of,
    split_system,
    with_extra,
    without_media,
)
from agentic._formats.fields import add_text, as_count, as_object, as_objects, as_text, joined, joined_base64
from agentic._formats.openai_content import ROLES, content_parts, refusal_of, thinking_text
from agentic._formats.openai_usage import billing_of, usage_of
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, text_part, tool_call_part

_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")
_NOT_SETTINGS = frozenset({"model", "messages", "tools", "functions", "response_format", "stream", "stream_options"})
_SETTINGS = {"max_completion_tokens": "max_tokens", "stop": "stop_sequences", "n": "choice_count"}
_REASONING_FIELDS = ("reasoning_content", "reasoning")
# `parsed` and `parsed_arguments` are the SDK's own additions to a reply, which a program may send back.
_MESSAGE_FIELDS = frozenset(
    {"role", "content", "refusal", "tool_calls", "function_call", "audio", "images", "parsed", *_REASONING_FIELDS}
)
REASONS = {
    "tool_calls": "tool_call",
    "function_call": "tool_call",
    "length": "length",
    "model_length": "length",  # Mistral
    "error": "error",
    "insufficient_system_resource": "error",  # DeepSeek
}
_STREAMED_TEXTS = frozenset({"refusal", "arguments", "input", "transcript", "text", "summary", *_REASONING_FIELDS})


class OpenAIChat:
    """The `Api` of `/chat/completions`."""

    name = "openai.chat"
    provider = "openai"

    def serves(self, path: str) -> bool:
        return path.endswith("/chat/completions")

    def read_request(self, path: str, body: Json) -> Prompt:
        if not isinstance(body.get("messages"), list):
            raise ValueError("the request has no messages")
        system, messages = split_system([_message(message) for message in as_objects(body["messages"])])
        settings = settings_of(body, _NOT_SETTINGS, _SETTINGS)
        if isinstance(settings.get("stop_sequences"), str):
            settings["stop_sequences"] = [settings["stop_sequences"]]
        deployment = _DEPLOYMENT.search(path)
        return Prompt(
            model=as_text(body.get("model")) or (unquote(deployment[1]) if deployment else ""),
            system=system,
            messages=messages,
            tools=[*map(_tool, as_objects(body.get("tools"))), *map(function_tool, as_objects(body.get("functions")))],
            settings=settings,
            response_format=body.get("response_format"),
            is_stream=bool(body.get("stream")),
        )

    def read_response(self, body: Json) -> Answer:
        if not (as_objects(as_object(body).get("choices")) or as_object(body).get("error")):
            raise ValueError("the server's answer is no chat completion")
        return _answer(body)

    def stream_reader(self) -> StreamReader:
        return _Stream()


def _tool(tool: Json) -> Json:
    function = tool.get("function")
    return function_tool(function) if isinstance(function, dict) else as_object(without_media(tool))


def _message(message: Json) -> Message:
    role, content = as_text(message.get("role")) or "assistant", message.get("content")
    role = ROLES.get(role, role)
    if role == "tool":
        result = result_part(message.get("tool_call_id"), content_parts(content))
        return {"role": role, "parts": [with_extra(result, message, ("role", "content", "tool_call_id"))]}
    if len(message) == 2 and content and isinstance(content, str) and "role" in message:
        return {"role": role, "parts": [text_part(content)]}
    return with_extra({"role": role, "parts": _parts(message)}, message, _MESSAGE_FIELDS)


def _parts(message: Json) -> list[Part]:
    parts = []
    for field in _REASONING_FIELDS:
        if reasoning := as_text(message.get(field)):
            parts.append({**reasoning_part(reasoning), "extra": {"field": field}})
            break  # vLLM may send the same text in both
    parts += content_parts(message.get("content"))
    if refusal := message.get("refusal"):
        parts.append(other_part({"type": "refusal", "refusal": refusal}))
    if audio := message.get("audio"):
        parts.append(_audio(as_object(audio)))
    if images := message.get("images"):
        parts += content_parts(images)
    if calls := message.get("tool_calls"):
        parts += map(_tool_call, as_objects(calls))
    if function := message.get("function_call"):
        parts.append(_tool_call({"function": function}))
    return parts


def _audio(audio: Json) -> Part:
    """A reply has the sound itself. A request names it by its id."""
    if data := as_text(audio.get("data")):
        return with_extra(media_part("audio", None, data), audio, ("data",))
    return other_part({"type": "audio", **audio})


def _tool_call(call: Json) -> Part:
    if custom := as_object(call.get("custom")):
        part = {"type": "tool_call", "id": call.get("id"), "name": custom.get("name"), "arguments": custom.get("input")}
        return with_extra(part, call, ("id", "index", "custom"))
    function = as_object(call.get("function"))
    part = tool_call_part(call.get("id"), function.get("name"), function.get("arguments"))
    return with_extra(part, call, ("id", "index", "type", "function"))


def _answer(body: Json) -> Answer:
    choices = as_objects(body.get("choices"))
    output = [_choice(choice) for choice in choices]
    answer = Answer(
        output=output,
        usage=usage_of(body),
        model=as_text(body.get("model")) or None,
        id=as_text(body.get("id")) or None,
        refusal=refusal_of(output[0]["parts"]) if output else None,
        billing=billing_of(body),
    )
    first = choices[0] if choices else {}
    is_overloaded = first.get("finish_reason") == "insufficient_system_resource"
    error = body.get("error") or first.get("error")
    return concluded(answer, error or ("the server ran out of resources during the reply" if is_overloaded else None))


def _choice(choice: Json) -> Message:
    message = _message({**as_object(choice.get("message")), "role": "assistant"})
    return end_message(message, "finish_reason", choice.get("finish_reason"), REASONS)


class _Stream:
    """Builds from the chunks the completion that the same request would have got unstreamed."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._choices: dict[int, _Choice] = {}

    def feed(self, event: Json) -> str:
        for name in ("id", "model", "usage", "x_groq", "service_tier", "error"):
            if value := event.get(name):
                self._body[name] = value
        text = ""
        for chunk in as_objects(event.get("choices")):
            index = as_count(chunk.get("index"))
            if index not in self._choices:
                self._choices[index] = _Choice()
            added = self._choices[index].add(chunk)
            if index == 0:
                text += added
        return text

    def answer(self) -> Answer:
        return _answer({**self._body, "choices": [self._choices[index].whole() for index in sorted(self._choices)]})


class _Choice:
    """One choice of a stream, as far as it has come."""

    def __init__(self) -> None:
        self._fields: Json = {}
        self._message: Json = {}
        self._blocks: list[Json] = []
        self._reasoning_details: list[Json] = []
        self._calls: list[Json] = []
        self._call_at: dict[int, Json] = {}
        self._sound: list[str] = []

    def add(self, chunk: Json) -> str:
        """Returns the text that the chunk adds."""
        _merge(self._fields, {name: chunk.get(name) for name in ("finish_reason", "error")})
        delta = dict(as_object(chunk.get("delta")))
        content = delta.pop("content", None)
        for call in as_objects(delta.pop("tool_calls", None)):
            self._add_call(call)
        for detail in as_objects(delta.pop("reasoning_details", None)):
            self._add_reasoning_detail(detail)
        if sound := as_text(as_object(delta.get("audio")).get("data")):
            self._sound.append(sound)
        _merge(self._message, delta)
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)
        return "".join(map(self._add_block, blocks))

    def whole(self) -> Json:
        lists = {"content": self._blocks, "tool_calls": self._calls, "reasoning_details": self._reasoning_details}
        message = joined({**self._message, **lists})
        if self._sound:
            message["audio"]["data"] = joined_base64(self._sound)
        return {**joined(self._fields), "message": message}

    def _add_block(self, block: Json) -> str:
        kind = block.get("type")
        if kind not in ("text", "thinking"):
            self._blocks.append(block)
            return ""
        text = as_text(block.get("text")) if kind == "text" else thinking_text(block)
        if not self._blocks or self._blocks[-1].get("type") != kind:
            if not text:
                return ""
            self._blocks.append({})
        _merge(self._blocks[-1], {**block, kind: None})
        add_text(self._blocks[-1], kind, text)
        return text if kind == "text" else ""

    def _add_call(self, delta: Json) -> None:
        """Some servers give every call the same index, or none. There, a new id starts a new call."""
        index, call_id = as_count(delta.get("index")), delta.get("id")
        call = self._call_at.get(index)
        if call is None or (call_id and (call.get("id") or call_id) != call_id):
            call = self._call_at[index] = {}
            self._calls.append(call)
        _merge(call, delta)
        if call_id == "":
            call.setdefault("id", "")

    def _add_reasoning_detail(self, detail: Json) -> None:
        """OpenRouter streams a detail's text in pieces that have its type and index. An encrypted one is whole."""
        last = self._reasoning_details[-1] if self._reasoning_details else None
        if last is None or "data" in detail or any(last.get(name) != detail.get(name) for name in ("type", "index")):
            self._reasoning_details.append(last := {})
        _merge(last, detail)


def _merge(target: Json, delta: Json) -> None:
    """Add a delta: texts and lists grow, and any other value takes the place of the one before."""
    for name, value in delta.items():
        known: Any = target.get(name)
        if isinstance(value, str) and name in _STREAMED_TEXTS:
            add_text(target, name, value)
        elif isinstance(value, dict):
            target[name] = as_object(known)
            _merge(target[name], value)
        elif isinstance(value, list):
            target[name] = known if type(known) is list else []
            target[name] += value
        elif value is not None and value != "":
            target[name] = value
