"""The `Runtime` on OpenAI's SDK, for Chat Completions and the Responses API."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from agentic._checks import one_of
from agentic._formats.base import Json, ModelRequest, RuntimeFormat
from agentic._formats.hosts import provider_of
from agentic._formats.openai_chat import OpenAIChat
from agentic._formats.openai_responses import OpenAIResponses
from agentic.providers.base import SdkRuntime
from agentic.providers.objects import Shape

# The attributes to read from a mock of the SDK's reply or event: see `Shape`.
_USAGE = {
    "prompt_tokens": None,
    "completion_tokens": None,
    "prompt_tokens_details": {"cached_tokens": None, "cache_write_tokens": None},
    "completion_tokens_details": {"reasoning_tokens": None},
}
_MESSAGE = {"content": None, "refusal": None}
_CHOICE = {"index": None, "finish_reason": None, "message": _MESSAGE, "delta": _MESSAGE}
_CHAT_SHAPE = {"id": None, "model": None, "usage": _USAGE, "choices": [_CHOICE]}
_RESPONSE = {
    **dict.fromkeys(("id", "model", "status")),
    "usage": {"input_tokens": None, "output_tokens": None},
    "output": [{"type": None, "content": [{"type": None, "text": None}]}],
}
_RESPONSES_SHAPE = {**_RESPONSE, "type": None, "delta": None, "response": _RESPONSE}


class OpenAIRuntime(SdkRuntime):
    """A `Runtime` for OpenAI, or for any compatible server at `base_url`.

    Args:
        client, async_client: your own `openai.OpenAI` and `openai.AsyncOpenAI`.
        options: more arguments for each `create`, such as `timeout`; and `system`, a prompt.
        provider: who runs the server, for spans and prices. By default a known provider's name, or the host.
        cache: whether to mark requests with cache breakpoints. By default, for the models that need them.
        api: "chat" for Chat Completions, or "responses".
    """

    _package = "openai"
    _client_class = "OpenAI"
    _async_client_class = "AsyncOpenAI"
    _api: RuntimeFormat = OpenAIChat()
    _shape: Shape = _CHAT_SHAPE

    def __init__(
        self,
        model: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        client: object = None,
        async_client: object = None,
        options: Mapping[str, Any] | None = None,
        provider: str | None = None,
        cache: bool | None = None,
        api: Literal["chat", "responses"] = "chat",
    ) -> None:
        one_of(("chat", "responses"))("api", api)
        if api == "responses":
            self._api = OpenAIResponses()
            self._shape = _RESPONSES_SHAPE
        super().__init__(model, client, async_client, {"api_key": api_key, "base_url": base_url}, options)
        url = getattr(client or async_client, "base_url", None) or base_url or os.environ.get("OPENAI_BASE_URL")
        host = urlsplit(str(url or "")).hostname or "api.openai.com"
        self._is_openai = host.endswith(".openai.com")
        self.provider = provider or provider_of(self._api, host)
        self._cache = cache

    def _new_client(self, client_class: Callable[..., Any]) -> object:
        if "api_key" in self._client_options or os.environ.get("OPENAI_API_KEY"):
            return client_class(**self._client_options)
        if self._is_openai:
            raise RuntimeError("OpenAIRuntime has no key: set OPENAI_API_KEY, or pass api_key= or client=")
        return client_class(api_key="none", **self._client_options)  # a local server needs none, but the SDK does

    def _create_method(self, client: Any) -> Callable[..., Any]:
        endpoint = client.responses if isinstance(self._api, OpenAIResponses) else client.chat.completions
        return endpoint.create  # type: ignore[no-any-return]

    def _build(self, request: ModelRequest) -> Json:
        if self._cache is None:
            request.marks_cache = self.provider == "openai" and _needs_breakpoints(request.model)
        else:
            request.marks_cache = self._cache
        return self._api.build_request(request)


def _needs_breakpoints(model: str) -> bool:
    """Whether a model's cache needs breakpoints, as from gpt-5.6 on. Earlier models match any prefix, and take none."""
    version = re.match(r"gpt-(\d)(?:\.(\d+))?(?!\d)", model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)
