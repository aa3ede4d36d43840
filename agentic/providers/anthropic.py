"""The `Runtime` on Anthropic's SDK."""

import os
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from agentic._formats.anthropic_messages import AnthropicMessages
from agentic._formats.base import Json, ModelRequest
from agentic._formats.building import schema_of
from agentic._formats.hosts import provider_of
from agentic.providers.base import SdkRuntime

# The attributes to read from a mock of the SDK's message or event: see `Shape`.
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
    _client_class = "Anthropic"
    _async_client_class = "AsyncAnthropic"
    _api = AnthropicMessages()
    _shape = _SHAPE

    def __init__(
        self,
        model: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        client: object = None,
        async_client: object = None,
        options: Mapping[str, Any] | None = None,
        cache: bool = True,
    ) -> None:
        super().__init__(model, client, async_client, {"api_key": api_key, "base_url": base_url}, options)
        url = getattr(client or async_client, "base_url", None) or base_url or os.environ.get("ANTHROPIC_BASE_URL")
        self.provider = provider_of(self._api, urlsplit(str(url or "")).hostname or "")
        self._cache = cache

    def _new_client(self, client_class: Callable[..., Any]) -> object:
        client = client_class(**self._client_options)
        if not (client.api_key or client.auth_token or getattr(client, "credentials", None)):
            raise RuntimeError("AnthropicRuntime has no key: set ANTHROPIC_API_KEY, or pass api_key= or client=")
        return client

    def _create_method(self, client: Any) -> Callable[..., Any]:
        return client.messages.create  # type: ignore[no-any-return]

    def _build(self, request: ModelRequest) -> Json:
        request.marks_cache = self._cache
        if request.response_format is not None and not isinstance(request.response_format, dict):
            from anthropic import transform_schema

            # The SDK closes each object in a pydantic model's schema, as the API requires.
            request.response_format = transform_schema(schema_of(request.response_format))
        return self._api.build_request(request)

    def _needs_stream(self, error: ValueError) -> bool:
        return str(error).startswith("Streaming is required")  # for a `max_tokens` that may take ten minutes
