"""OpenAI's Chat Completions, which most other servers speak too, and its Responses API."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal
from urllib.parse import urlsplit

from agentic._checks import one_of
from agentic._formats import Api, provider_of
from agentic._formats.openai_chat import OpenAIChat
from agentic._formats.openai_responses import OpenAIResponses
from agentic.providers.base import SdkRuntime
from agentic.providers.caching import for_openai
from agentic.providers.content import Asked
from agentic.providers.objects import Shape
from agentic.providers.openai_requests import chat_request, responses_request

_USAGE = {
    "prompt_tokens": None,
    "completion_tokens": None,
    "prompt_tokens_details": {"cached_tokens": None, "cache_write_tokens": None},
    "completion_tokens_details": {"reasoning_tokens": None},
}
_MESSAGE = {"content": None, "refusal": None}
_CHOICE = {"index": None, "finish_reason": None, "message": _MESSAGE, "delta": _MESSAGE}
_SHAPE = {"id": None, "model": None, "usage": _USAGE, "choices": [_CHOICE]}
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
    _classes = ("OpenAI", "AsyncOpenAI")
    _api: Api = OpenAIChat()
    _shape: Shape = _SHAPE

    def __init__(
        self,
        model: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        client: Any = None,
        async_client: Any = None,
        options: Mapping[str, Any] | None = None,
        provider: str | None = None,
        cache: bool | None = None,
        api: Literal["chat", "responses"] = "chat",
    ) -> None:
        if one_of(("chat", "responses"))("api", api) == "responses":
            self._api, self._shape = OpenAIResponses(), _RESPONSES_SHAPE
        super().__init__(model, client, async_client, {"api_key": api_key, "base_url": base_url}, options)
        url = getattr(client or async_client, "base_url", None) or base_url or os.environ.get("OPENAI_BASE_URL")
        host = urlsplit(str(url or "")).hostname or "api.openai.com"
        self._is_openai = host.endswith(".openai.com")
        self.provider = provider or provider_of(self._api, host)
        self._cache = cache

    def _new_client(self, make: Callable[..., Any]) -> Any:
        if "api_key" in self._client_options or os.environ.get("OPENAI_API_KEY"):
            return make(**self._client_options)
        if self._is_openai:
            raise RuntimeError("OpenAIRuntime has no key: set OPENAI_API_KEY, or pass api_key= or client=")
        return make(api_key="none", **self._client_options)  # a local server needs none, but the SDK does

    def _create(self, client: Any) -> Callable[..., Any]:
        endpoint = client.responses if isinstance(self._api, OpenAIResponses) else client.chat.completions
        return endpoint.create  # type: ignore[no-any-return]

    def _request(self, asked: Asked) -> dict[str, Any]:
        if self.provider == "openai" and _needs_breakpoints(asked.model) if self._cache is None else self._cache:
            asked = replace(asked, messages=for_openai(asked))
        return responses_request(asked) if isinstance(self._api, OpenAIResponses) else chat_request(asked)


def _needs_breakpoints(model: str) -> bool:
    """From gpt-5.6 on, the cache matches at breakpoints. Earlier models match any prefix, and take none."""
    version = re.match(r"gpt-(\d)(?:\.(\d+))?(?!\d)", model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)
