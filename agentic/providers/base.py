"""What the runtimes on official SDKs have in common: clients, and the four ways to call."""

import asyncio
import importlib
import importlib.util
import inspect
import os
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any, ClassVar
from urllib.parse import urlsplit

from agentic._llm.apis import Api
from agentic._llm.dispatch import in_thread
from agentic._llm.media import Block, part_of
from agentic._tracing.model_call import current_model_call
from agentic._tree.messages import Answer, Message, Prompt, whole_reply
from agentic._tree.usage import Reply
from agentic.providers.content import Asked
from agentic.providers.objects import Shape, reply_json, request_json
from agentic.runtime import Runtime
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True
_PORTS = {"http": 80, "https": 443}


class RefusalError(RuntimeError):
    """The model, or the provider's filter, declined to answer. The message is its reason, if it gave one."""


class UnusableReplyError(ValueError):
    """The request succeeded, but what came back can't be used as a reply. The message says why."""


class SdkRuntime(Runtime):
    """A `Runtime` on a provider's SDK. A subclass builds the request, and its wire format reads the answer."""

    _package: ClassVar[str]
    _classes: ClassVar[tuple[str, str]]
    """The SDK's sync and async client."""
    _api: Api
    _shape: Shape
    """The fields to read from a reply or an event that isn't the SDK's own, such as a mock."""

    def __init__(
        self,
        model: str,
        client: Any,
        async_client: Any,
        client_options: dict[str, Any],
        options: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(model=model)
        if client is None and async_client is None and importlib.util.find_spec(self._package) is None:
            raise ImportError(f"{type(self).__name__} needs: pip install 'agentic-trace[{self._package}]'")
        if client is not None and inspect.iscoroutinefunction(getattr(client, "close", None)):
            client, async_client = None, client
        self._options = self._checked_options(options or {})
        self._client_options = {name: value for name, value in client_options.items() if value is not None}
        self._given = (client, async_client)
        self._own: dict[Any, Any] = {}
        self._closers: dict[Any, Any] = {}
        self._lock = threading.Lock()

    # What a provider defines.

    def _create(self, client: Any) -> Callable[..., Any]:
        raise NotImplementedError

    def _request(self, asked: Asked) -> dict[str, Any]:
        raise NotImplementedError

    def _new_client(self, make: Callable[..., Any]) -> Any:
        raise NotImplementedError

    def _needs_stream(self, error: ValueError) -> bool:
        """Whether the SDK raised this because it will send the request only as a stream."""
        return False

    # What they share.

    def _checked_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        checked = super()._checked_options(options)
        if reserved := sorted({"model", "messages", "input", "stream"} & checked.keys()):
            raise ValueError(f"options can't set {reserved[0]!r}: the runtime does")
        return checked

    def _standing_prompt(self, model: str, options: Mapping[str, Any]) -> tuple[str, Prompt]:
        arguments = self._request(Asked(model=model, options={**self._options, **options}))
        return self._api.name, self._api.read_request("", request_json(arguments))

    def _arguments(
        self,
        blocks: list[Block],
        model: str,
        response_format: Any,
        is_stream: bool = False,
        messages: list[Message] | None = None,
        tools: list[dict[str, Any]] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Those of the SDK's `create`. A conversation's messages have the blocks in them already."""
        asked = Asked(
            model=model,
            options={**self._options, **(options or {})},
            messages=messages or [{"role": "user", "parts": [part_of(block) for block in blocks]}],
            tools=tools or [],
            response_format=response_format,
            is_conversation=messages is not None,
            is_stream=is_stream,
        )
        return self._request(asked)

    def _endpoint(self, client: Any) -> Callable[..., Any]:
        if (call := current_model_call()) is not None:
            for key in (getattr(client, "api_key", None), getattr(client, "auth_token", None)):
                if isinstance(key, str):
                    call.snapshotter.redactor.learn(key)  # a server's error may quote it
            url = urlsplit(str(getattr(client, "base_url", "")))
            if url.hostname:
                call.set_server(url.hostname, url.port or _PORTS.get(url.scheme))
        return self._create(client)

    async def _async_endpoint(self) -> Callable[..., Any]:
        client = self._client(asyncio.get_running_loop())
        if client is not self._given[1] and client not in self._closers:
            self._closers[client] = closer = _close_with_the_loop(client, self._closers)
            await anext(closer)
        return self._endpoint(client)

    def _client(self, loop: asyncio.AbstractEventLoop | None = None) -> Any:
        """Made on first use, so that a replay needs no key. Connections belong to one process and one loop."""
        if (given := self._given[loop is not None]) is not None:
            return given
        if self._given[1] is not None:
            raise TypeError("this runtime has only an async client: use async_exec or async_stream")
        key = (os.getpid(), loop)
        with self._lock:
            if key not in self._own:
                self._own = {old: each for old, each in self._own.items() if not (old[1] and old[1].is_closed())}
                sdk = importlib.import_module(self._package)
                self._own[key] = self._new_client(getattr(sdk, self._classes[loop is not None]))
            return self._own[key]

    @property
    def _is_sync_only(self) -> bool:
        return self._given[0] is not None and self._given[1] is None

    def _call(self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any) -> Reply:
        request = self._arguments(blocks, model, response_format, **more)
        create = self._endpoint(self._client())
        try:
            response = create(**request)
        except ValueError as error:
            raise_if_interruption()
            if not self._needs_stream(error):
                raise
        else:
            return self._reply(response)
        reading = _Reading(self._api, self._shape)
        with create(**request, stream=True) as events:
            for event in events:
                reading.feed(event)
        return reading.reply()

    async def _async_call(
        self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any
    ) -> Reply:
        if self._is_sync_only:
            return await in_thread(lambda: self._call(blocks, model, response_format, **more))
        request = self._arguments(blocks, model, response_format, **more)
        create = await self._async_endpoint()
        try:
            response = await create(**request)
        except ValueError as error:
            raise_if_interruption()
            if not self._needs_stream(error):
                raise
        else:
            return self._reply(response)
        reading = _Reading(self._api, self._shape)
        async with await create(**request, stream=True) as events:
            async for event in events:
                reading.feed(event)
        return reading.reply()

    def _stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any
    ) -> Generator[str | Reply, None, None]:
        request = self._arguments(blocks, model, response_format, is_stream=True, **more)
        reading = _Reading(self._api, self._shape)
        with self._endpoint(self._client())(**request) as events:
            for event in events:
                yield from reading.feed(event)
        yield reading.reply()

    async def _async_stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any
    ) -> AsyncGenerator[str | Reply, None]:
        if self._is_sync_only:
            raise TypeError("async_stream needs an async client: pass async_client= too")
        request = self._arguments(blocks, model, response_format, is_stream=True, **more)
        reading = _Reading(self._api, self._shape)
        async with await (await self._async_endpoint())(**request) as events:
            async for event in events:
                for piece in reading.feed(event):
                    yield piece
        yield reading.reply()

    def _reply(self, response: Any) -> Reply:
        try:
            answer = self._api.read_response(reply_json(response, self._shape))
        except ValueError as error:
            raise_if_interruption()
            raise UnusableReplyError(f"{error}: {str(response)[:300]}") from None
        _report(lambda: answer)
        return _checked(answer)


class _Reading:
    """One stream of an SDK's events, which the model call follows from the first of them."""

    def __init__(self, api: Api, shape: Shape) -> None:
        self._reader, self._shape = api.stream_reader(), shape
        self._has_begun = False

    def feed(self, event: Any) -> list[str | Reply]:
        """Returns what a `Runtime`'s stream yields for the event. An empty `Reply` marks the first chunk."""
        text = self._reader.feed(reply_json(event, self._shape))
        if self._has_begun:
            return [text]
        self._has_begun = True
        _report(self._reader.answer)
        return [Reply(""), text]

    def reply(self) -> Reply:
        reply = _checked(self._reader.answer())
        if reply.finish_reason is None:
            # The SDKs take a connection that closes between two events for the end of the reply.
            raise ConnectionError("the stream ended before the reply was complete")
        return reply


async def _close_with_the_loop(client: Any, closers: dict[Any, Any]) -> AsyncGenerator[None, None]:
    """A loop closes its async generators as it shuts down, which is the last chance to close its connections."""
    try:
        yield
    finally:
        closers.pop(client, None)
        await client.close()


def _report(get_answer: Callable[[], Answer]) -> None:
    """The model call takes its tokens from the answer however it ends: a reply that raises has cost them too."""
    if (call := current_model_call()) is not None:
        call.follow(get_answer)


def _checked(answer: Answer) -> Reply:
    if answer.error is not None:
        raise UnusableReplyError(answer.error)
    if answer.refusal is not None:
        raise RefusalError(answer.refusal or "the model declined to answer")
    return whole_reply(answer.text, answer)
