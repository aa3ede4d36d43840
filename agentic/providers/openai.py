"""OpenAI's Chat Completions, which most other servers speak too."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from agentic._llm.apis import provider_of
from agentic._llm.apis.openai_chat import OpenAIChat
from agentic._llm.request import Block
from agentic.providers.base import SdkRuntime
from agentic.providers.content import IMAGES, PDF, File, schema_of, split_context

_AUDIO = {"audio/wav": "wav", "audio/mpeg": "mp3"}
_BREAKPOINTS = 64  # a request is matched on its latest 80
_USAGE = {
    "prompt_tokens": None,
    "completion_tokens": None,
    "prompt_tokens_details": {"cached_tokens": None, "cache_write_tokens": None},
    "completion_tokens_details": {"reasoning_tokens": None},
}
_MESSAGE = {"content": None, "refusal": None}
_CHOICE = {"index": None, "finish_reason": None, "message": _MESSAGE, "delta": _MESSAGE}
_SHAPE = {"id": None, "model": None, "usage": _USAGE, "choices": [_CHOICE]}


class OpenAIRuntime(SdkRuntime):
    """A `Runtime` for OpenAI, or for any compatible server at `base_url`.

    Args:
        client, async_client: your own `openai.OpenAI` and `openai.AsyncOpenAI`.
        options: more arguments for each `chat.completions.create`, such as `timeout`; and `system`, a prompt.
        provider: who runs the server, for spans and prices. By default a known provider's name, or the host.
        cache: whether to mark the context with cache breakpoints. By default, for the models that need them.
    """

    _package = "openai"
    _classes = ("OpenAI", "AsyncOpenAI")
    _api = OpenAIChat()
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
        provider: str | None = None,
        cache: bool | None = None,
    ) -> None:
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
    if is_strict := _is_strict(schema):
        schema = _with_bare_references(schema, schema)
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": is_strict}}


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


def _with_bare_references(part: Any, schema: dict[str, Any], expanding: tuple[str, ...] = ()) -> Any:
    """Strict mode takes nothing beside a `$ref`, where pydantic puts a field's description. So the definition
    takes the reference's place; or, if it holds itself, the reference goes one level down.
    """
    if isinstance(part, list):
        return [_with_bare_references(each, schema, expanding) for each in part]
    if not isinstance(part, dict):
        return part
    copy = {name: _with_bare_references(each, schema, expanding) for name, each in part.items()}
    if len(copy) == 1 or not isinstance(copy.get("$ref"), str):
        return copy
    reference = copy.pop("$ref")
    definition: Any = schema
    for name in reference.split("/")[1:]:
        definition = definition.get(name) if isinstance(definition, dict) else None
    if reference in expanding or definition is schema or not isinstance(definition, dict):
        return {"anyOf": [{"$ref": reference}], **copy}
    return {**_with_bare_references(definition, schema, (*expanding, reference)), **copy}
