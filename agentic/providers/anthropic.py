"""Anthropic's Messages API."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from agentic._formats.anthropic_messages import AnthropicMessages
from agentic._formats.base import Json
from agentic._formats.media import IMAGES, PDF, File
from agentic._formats.writers.anthropic_messages import content_block
from agentic._tree.messages import Message, Part
from agentic.providers.base import SdkRuntime
from agentic.providers.caching import for_anthropic
from agentic.providers.content import Asked, result_text, schema_of, without_last_reasoning

_USAGE = {
    **dict.fromkeys(("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")),
    "output_tokens_details": {"thinking_tokens": None},
}
_TEXT = {"type": None, "text": None}
_ENDING = {"stop_reason": None, "stop_details": {"explanation": None}}
_MESSAGE = {"id": None, "model": None, "usage": _USAGE, **_ENDING}
_SHAPE = {**_MESSAGE, "content": [_TEXT], "type": None, "message": _MESSAGE, "delta": {**_TEXT, **_ENDING}}


class AnthropicRuntime(SdkRuntime):
    """A `Runtime` for Anthropic.

    Args:
        client, async_client: your own `anthropic.Anthropic` and `anthropic.AsyncAnthropic`.
        options: more arguments for each `messages.create`, such as `system` or `max_tokens` (4096 by default).
        cache: whether to mark the context and the conversation for caching.
    """

    provider = "anthropic"
    _package = "anthropic"
    _classes = ("Anthropic", "AsyncAnthropic")
    _api = AnthropicMessages()
    _shape = _SHAPE

    def __init__(
        self,
        model: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        client: Any = None,
        async_client: Any = None,
        options: Mapping[str, Any] | None = None,
        cache: bool = True,
    ) -> None:
        super().__init__(model, client, async_client, {"api_key": api_key, "base_url": base_url}, options)
        self._cache = cache

    def _new_client(self, make: Callable[..., Any]) -> Any:
        client = make(**self._client_options)
        if not (client.api_key or client.auth_token or getattr(client, "credentials", None)):
            raise RuntimeError("AnthropicRuntime has no key: set ANTHROPIC_API_KEY, or pass api_key= or client=")
        return client

    def _create(self, client: Any) -> Callable[..., Any]:
        return client.messages.create  # type: ignore[no-any-return]

    def _request(self, asked: Asked) -> dict[str, Any]:
        options = asked.options
        messages = for_anthropic(asked, _marks_left(options)) if self._cache else asked.messages
        mark = options.get("cache_control") or {"type": "ephemeral"}
        request = {"max_tokens": 4096, **options, "model": asked.model, "messages": []}
        for message in messages:
            role, blocks = message["role"], _blocks(message, mark)
            if role == "system":
                request["system"] = [*_system_blocks(request), *blocks]
            elif blocks or len(messages) == 1:
                request["messages"].append({"role": "assistant" if role == "assistant" else "user", "content": blocks})
        if asked.tools:
            request["tools"] = [*options.get("tools", ()), *map(_tool, asked.tools)]
        if asked.is_stream:
            request["stream"] = True
        if asked.response_format is not None:
            output = {"type": "json_schema", "schema": _schema(asked.response_format)}
            request["output_config"] = {**request.get("output_config", {}), "format": output}
        return request

    def _needs_stream(self, error: ValueError) -> bool:
        return str(error).startswith("Streaming is required")  # for a `max_tokens` that may take ten minutes


def _system_blocks(request: Json) -> list[Json]:
    system = request.get("system") or []
    return [{"type": "text", "text": system}] if isinstance(system, str) else list(system)


def _marks_left(options: Json) -> int:
    """A request may have four marks for the cache. One is always left for the application's system prompt."""
    blocks = [*_system_blocks(options), *(options.get("tools") or ())]
    own = sum(1 for block in blocks if block.get("cache_control"))
    return max(4 - max(own, 1) - ("cache_control" in options), 0)


def _schema(response_format: Any) -> Any:
    if isinstance(response_format, dict):
        if response_format.get("type") in ("json_object", "text"):
            raise ValueError("AnthropicRuntime needs a JSON schema as response_format")
        return schema_of(response_format)
    from anthropic import transform_schema

    return transform_schema(schema_of(response_format))  # closes each object, as the API requires


def _tool(tool: Json) -> Json:
    return {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}


def _blocks(message: Message, mark: Json) -> list[Json]:
    """The API refuses a text that is blank."""
    parts = [part for part in message["parts"] if part["type"] != "text" or part["content"].strip()]
    return [
        {**_block(part), "cache_control": mark} if part.get("cache") else _block(part)
        for part in without_last_reasoning(parts)
    ]


def _block(part: Part) -> Json:
    if part["type"] == "uri":
        return _media(part)
    if part["type"] in ("tool_call", "tool_call_response"):  # another provider's ids may have any character
        part = {**part, "id": re.sub(r"[^A-Za-z0-9_-]", "_", part["id"])}
    if part["type"] == "tool_call_response":
        part["response"] = result_text(part)
    return content_block(part)


def _media(part: Part) -> Json:
    if part["modality"] == "audio":
        raise ValueError("AnthropicRuntime takes text, image and file blocks, but no audio")
    if (file := File.of_part(part)) is None:
        return content_block(part)
    source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
    if part["modality"] == "image":
        file.require(IMAGES, "AnthropicRuntime")
        return {"type": "image", "source": source}
    if file.media_type != PDF:
        source = {"type": "text", "media_type": "text/plain", "data": file.text("AnthropicRuntime")}
    return {"type": "document", "source": source, "title": file.name}
