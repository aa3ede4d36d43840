"""OpenAI's Chat Completions, which most other servers speak too."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from agentic._llm.request import Block
from agentic._tree.usage import Reply, Usage
from agentic.providers.base import Answer, SdkRuntime
from agentic.providers.content import IMAGES, PDF, File, schema_of, split_context

_AUDIO = {"audio/wav": "wav", "audio/mpeg": "mp3"}
_BREAKPOINTS = 64  # a request is matched on its latest 80


class OpenAIRuntime(SdkRuntime):
    """A `Runtime` for OpenAI, or for any compatible server at `base_url`.

    Args:
        client, async_client: your own `openai.OpenAI` and `openai.AsyncOpenAI`.
        options: more arguments for each `chat.completions.create`, such as `timeout`; and `system`, a prompt.
        provider: who runs the server, for spans and prices. By default "openai", or a compatible server's host.
        cache: whether to mark the context with cache breakpoints. By default, for the models that need them.
    """

    _package = "openai"
    _classes = ("OpenAI", "AsyncOpenAI")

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
    ) -> None:
        super().__init__(model, client, async_client, {"api_key": api_key, "base_url": base_url}, options)
        url = getattr(client or async_client, "base_url", None) or base_url or os.environ.get("OPENAI_BASE_URL")
        host = urlsplit(str(url or "")).hostname or "api.openai.com"
        self._is_openai = host.endswith(".openai.com")
        is_azure = host.endswith(".openai.azure.com")
        self.provider = provider or ("openai" if self._is_openai else "azure.ai.openai" if is_azure else host)
        self._cache = cache

    def _new_client(self, make: Callable[..., Any]) -> Any:
        if "api_key" in self._client_options or os.environ.get("OPENAI_API_KEY"):
            return make(**self._client_options)
        if self._is_openai:
            raise RuntimeError("OpenAIRuntime has no key: set OPENAI_API_KEY, or pass api_key= or client=")
        return make(api_key="none", **self._client_options)  # a local server needs none, but the SDK does

    def _create(self, client: Any) -> Callable[..., Any]:
        return client.chat.completions.create  # type: ignore[no-any-return]

    def _request(self, blocks: list[Block], model: str, response_format: Any, stream: bool) -> dict[str, Any]:
        marked = self.provider == "openai" and _needs_breakpoints(model) if self._cache is None else self._cache
        stable, rest = split_context(blocks) if marked else ([], blocks)
        parts: list[Block] = [{"type": "text", "text": text} for text in stable]
        for part in parts[-_BREAKPOINTS:]:
            part["prompt_cache_breakpoint"] = {"mode": "explicit"}
        parts += map(_part, rest)
        # Some compatible servers take only a string.
        is_plain = not stable and all(part["type"] == "text" for part in parts)
        content = "\n\n".join(part["text"] for part in parts) if is_plain else parts
        request: dict[str, Any] = {"stream_options": {"include_usage": True}} if stream else {}
        request.update(self._options, model=model, messages=[{"role": "user", "content": content}])
        if system := request.pop("system", None):
            request["messages"].insert(0, {"role": "system", "content": system})
        if stream:
            request["stream"] = True
        else:
            request.pop("stream_options", None)
        if response_format is not None:
            request["response_format"] = _format(response_format)
        return request

    def _read(self, response: Any) -> Answer:
        if not getattr(response, "choices", None):
            raise ValueError(f"the server's answer is no chat completion: {str(response)[:300]}")
        choice = response.choices[0]
        text = choice.message.content or ""
        refusal = choice.message.refusal or ("" if choice.finish_reason == "content_filter" else None)
        return Answer(Reply(text, _usage(response.usage), response.model, choice.finish_reason, response.id), refusal)

    def _read_event(self, event: Any, answer: Answer) -> str:
        choice = next((choice for choice in event.choices or () if not choice.index), None)
        delta, known = getattr(choice, "delta", None), answer.reply
        reason = getattr(choice, "finish_reason", None) or known.finish_reason
        usage = _usage(event.usage) or known.usage
        answer.reply = Reply("", usage, event.model or known.model, reason, event.id or known.id)
        if (refusal := getattr(delta, "refusal", None)) or reason == "content_filter":
            answer.refusal = (answer.refusal or "") + (refusal or "")
        return getattr(delta, "content", None) or ""


def _needs_breakpoints(model: str) -> bool:
    """From gpt-5.6 on, the cache matches at breakpoints. Earlier models match any prefix, and take none."""
    version = re.match(r"gpt-(\d)(?:\.(\d+))?(?!\d)", model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)


def _part(block: Block) -> Block:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    file = File.of(block)
    if block["type"] == "audio":
        file.require(list(_AUDIO), "OpenAIRuntime")
        return {"type": "input_audio", "input_audio": {"data": file.base64, "format": _AUDIO[file.media_type]}}
    if block["type"] == "image":
        file.require(IMAGES, "OpenAIRuntime")
        return {"type": "image_url", "image_url": {"url": f"data:{file.media_type};base64,{file.base64}"}}
    if file.media_type == PDF:
        return {"type": "file", "file": {"filename": file.name, "file_data": f"data:{PDF};base64,{file.base64}"}}
    return {"type": "text", "text": f"{file.name}:\n{file.text('OpenAIRuntime')}"}


def _format(response_format: Any) -> Any:
    if isinstance(response_format, dict) and (
        "json_schema" in response_format or response_format.get("type") in ("json_object", "text")
    ):
        return response_format
    schema = schema_of(response_format)
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": _is_strict(schema)}}


def _is_strict(schema: Any) -> bool:
    """Strict mode guarantees the shape, but takes only objects that are closed and require every property."""
    pending = [schema]
    while pending:
        part = pending.pop()
        if isinstance(part, dict):
            is_closed = part.get("additionalProperties") is False
            if part.get("type") == "object" and not (
                is_closed and set(part.get("required", ())) == set(part.get("properties", ()))
            ):
                return False
            pending += part.values()
        elif isinstance(part, list):
            pending += part
    return True


def _usage(usage: Any) -> Usage | None:
    if getattr(usage, "prompt_tokens", None) is None:
        return None
    return Usage(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens or 0,
        cache_read_tokens=getattr(usage.prompt_tokens_details, "cached_tokens", 0) or 0,
        cache_write_tokens=getattr(usage.prompt_tokens_details, "cache_write_tokens", 0) or 0,
        reasoning_tokens=getattr(usage.completion_tokens_details, "reasoning_tokens", 0) or 0,
    )
