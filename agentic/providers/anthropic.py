"""Anthropic's Messages API."""

from collections.abc import Callable, Mapping
from typing import Any

from agentic._llm.apis.anthropic_messages import AnthropicMessages
from agentic._llm.request import Block
from agentic.providers.base import SdkRuntime
from agentic.providers.content import IMAGES, PDF, File, schema_of, split_context

_LOOKBACK = 20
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
        cache: whether to mark the context for caching.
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

    def _request(self, blocks: list[Block], model: str, response_format: Any, stream: bool) -> dict[str, Any]:
        stable, rest = split_context(blocks) if self._cache else ([], blocks)
        content: list[Block] = [{"type": "text", "text": text} for text in stable]
        # An entry is written only at a mark, and found only within 20 blocks before one. A request may have
        # four marks: three reach 60 blocks back, and leave one for the application's system prompt.
        for block in content[::-_LOOKBACK][: 2 if "cache_control" in self._options else 3]:
            block["cache_control"] = self._options.get("cache_control") or {"type": "ephemeral"}
        content += (_block(block) for block in rest if block["type"] != "text" or block["text"].strip())
        request = {"max_tokens": 4096, **self._options, "model": model}
        request["messages"] = [{"role": "user", "content": content}]
        if stream:
            request["stream"] = True
        if response_format is not None:
            output = {"type": "json_schema", "schema": _schema(response_format)}
            request["output_config"] = {**request.get("output_config", {}), "format": output}
        return request

    def _needs_stream(self, error: ValueError) -> bool:
        return str(error).startswith("Streaming is required")  # for a `max_tokens` that may take ten minutes


def _schema(response_format: Any) -> Any:
    if isinstance(response_format, dict):
        if response_format.get("type") in ("json_object", "text"):
            raise ValueError("AnthropicRuntime needs a JSON schema as response_format")
        return schema_of(response_format)
    from anthropic import transform_schema

    return transform_schema(schema_of(response_format))  # closes each object, as the API requires


def _block(block: Block) -> Block:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["type"] == "audio":
        raise ValueError("AnthropicRuntime takes text, image and file blocks, but no audio")
    file = File.of(block)
    source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
    if block["type"] == "image":
        file.require(IMAGES, "AnthropicRuntime")
        return {"type": "image", "source": source}
    if file.media_type != PDF:
        source = {"type": "text", "media_type": "text/plain", "data": file.text("AnthropicRuntime")}
    return {"type": "document", "source": source, "title": file.name}
