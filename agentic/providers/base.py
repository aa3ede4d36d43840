"""The base class of the runtimes on official SDKs. It manages the SDK's clients, and calls or streams through them."""

import asyncio
import importlib
import importlib.util
import inspect
import os
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any, ClassVar
from urllib.parse import urlsplit

from agentic._formats.base import Json, ModelRequest, RuntimeFormat, WireFormat
from agentic._formats.media import Block, part_of
from agentic._runtime.dispatch import in_thread
from agentic._tracing.model_call import current_model_call
from agentic._tree.messages import Answer, Message, Prompt, whole_reply
from agentic._tree.usage import Reply
from agentic.providers.objects import Shape, reply_json, request_json
from agentic.runtime import Runtime
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.locks import new_lock

_TRACER_FRAME = True
_PORTS = {"http": 80, "https": 443}


class RefusalError(RuntimeError):
    """The model, or the provider's filter, declined to answer. The message is its reason, if it gave one."""


class UnusableReplyError(ValueError):
    """The request succeeded, but what came back can't be used as a reply. The message says why."""


class SdkRuntime(Runtime):
    """A `Runtime` on a provider's SDK. A subclass knows the SDK's client, and a wire format does the translating."""

    _package: ClassVar[str]
    """The name of the SDK's module, and of the extra that installs it."""
    _client_class: ClassVar[str]
    _async_client_class: ClassVar[str]
    _api: RuntimeFormat
    _shape: Shape
    """The fields to read from a reply or an event that isn't the SDK's own, such as a mock."""

    def __init__(
        self,
        model: str,
        client: object,
        async_client: object,
        client_options: Mapping[str, str | None],
        options: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(model=model)
        if client is None and async_client is None and importlib.util.find_spec(self._package) is None:
            raise ImportError(f"{type(self).__name__} needs: pip install 'agentic-trace[{self._package}]'")
        if client is not None and inspect.iscoroutinefunction(getattr(client, "close", None)):
            async_client = client
            client = None
        self._options = self._checked_options(options or {})
        self._client_options = {name: value for name, value in client_options.items() if value is not None}
        self._given_client = client
        self._given_async_client = async_client
        self._own_clients: dict[tuple[int, asyncio.AbstractEventLoop | None], object] = {}  # by process id and loop
        self._closers: dict[object, AsyncGenerator[None, None]] = {}  # by async client
        self._lock = new_lock()

    # What a provider defines.

    def _new_client(self, client_class: Callable[..., Any]) -> object:
        """Return a new client of the SDK's sync or async class. Raise if there is no API key."""
        raise NotImplementedError

    def _create_method(self, client: Any) -> Callable[..., Any]:
        """Return the client's method that sends a request."""
        raise NotImplementedError

    def _build(self, request: ModelRequest) -> Json:
        """Return the keyword arguments of the client's method. A provider may adjust the request first."""
        return self._api.build_request(request)

    def _needs_stream(self, error: ValueError) -> bool:
        """Whether the SDK raised this error because it will send the request only as a stream."""
        return False

    # What all providers share.

    def _checked_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        checked = super()._checked_options(options)
        reserved = sorted({"model", "messages", "input", "stream"} & checked.keys())
        if reserved:
            raise ValueError(f"options can't set {reserved[0]!r}: the runtime does")
        return checked

    def _standing_prompt(self, model: str, options: Mapping[str, Any]) -> tuple[str, Prompt]:
        arguments = self._build(ModelRequest(model=model, options={**self._options, **options}))
        return self._api.name, self._api.read_request("", request_json(arguments))

    def _arguments(
        self,
        blocks: list[Block],
        model: str,
        response_format: object,
        is_stream: bool = False,
        messages: list[Message] | None = None,
        tools: list[dict[str, Any]] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Json:
        """Return the keyword arguments of the SDK's `create`. If there are `messages`, they include the blocks."""
        request = ModelRequest(
            model=model,
            options={**self._options, **(options or {})},
            messages=messages or [{"role": "user", "parts": [part_of(block) for block in blocks]}],
            tools=tools or [],
            response_format=response_format,
            is_conversation=messages is not None,
            is_stream=is_stream,
        )
        return self._build(request)

    def _endpoint(self, client: object) -> Callable[..., Any]:
        """Return the client's `create`, after telling the current model call the client's server and keys."""
        call = current_model_call()
        if call is not None:
            for key in (getattr(client, "api_key", None), getattr(client, "auth_token", None)):
                if isinstance(key, str):
                    call.snapshotter.redactor.learn(key)  # a server's error may quote it
            url = urlsplit(str(getattr(client, "base_url", "")))
            if url.hostname:
                call.set_server(url.hostname, url.port or _PORTS.get(url.scheme))
        return self._create_method(client)

    async def _async_endpoint(self) -> Callable[..., Any]:
        """Return the async client's `create`. A client that the runtime made is closed when its loop shuts down."""
        client = self._client(asyncio.get_running_loop())
        if client is not self._given_async_client and client not in self._closers:
            closer = _close_with_the_loop(client, self._closers)
            self._closers[client] = closer
            await anext(closer)
        return self._endpoint(client)

    def _client(self, loop: asyncio.AbstractEventLoop | None = None) -> object:
        """Return the sync client, or the async client for `loop`.

        Unless the program gave a client, one is made on first use, so that a replay needs no key.
        Each process and each loop gets its own, as they can't share connections.
        """
        given = self._given_client if loop is None else self._given_async_client
        if given is not None:
            return given
        if self._given_async_client is not None:
            raise TypeError("this runtime has only an async client: use async_exec or async_stream")
        key = (os.getpid(), loop)
        with self._lock:
            if key not in self._own_clients:
                self._forget_clients_of_closed_loops()
                sdk = importlib.import_module(self._package)
                class_name = self._client_class if loop is None else self._async_client_class
                self._own_clients[key] = self._new_client(getattr(sdk, class_name))
            return self._own_clients[key]

    def _forget_clients_of_closed_loops(self) -> None:
        self._own_clients = {
            (pid, loop): client
            for (pid, loop), client in self._own_clients.items()
            if loop is None or not loop.is_closed()
        }

    @property
    def _is_sync_only(self) -> bool:
        return self._given_client is not None and self._given_async_client is None

    def _call(self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any) -> Reply:
        arguments = self._arguments(blocks, model, response_format, **more)
        create = self._endpoint(self._client())
        try:
            response = create(**arguments)
        except ValueError as error:
            raise_if_interruption()
            if not self._needs_stream(error):
                raise
        else:
            return self._reply(response)
        stream = _SdkStream(self._api, self._shape)
        with create(**arguments, stream=True) as events:
            for event in events:
                stream.feed(event)
        return stream.reply()

    async def _async_call(
        self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any
    ) -> Reply:
        if self._is_sync_only:
            return await in_thread(lambda: self._call(blocks, model, response_format, **more))
        arguments = self._arguments(blocks, model, response_format, **more)
        create = await self._async_endpoint()
        try:
            response = await create(**arguments)
        except ValueError as error:
            raise_if_interruption()
            if not self._needs_stream(error):
                raise
        else:
            return self._reply(response)
        stream = _SdkStream(self._api, self._shape)
        async with await create(**arguments, stream=True) as events:
            async for event in events:
                stream.feed(event)
        return stream.reply()

    def _stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any
    ) -> Generator[str | Reply, None, None]:
        arguments = self._arguments(blocks, model, response_format, is_stream=True, **more)
        stream = _SdkStream(self._api, self._shape)
        create = self._endpoint(self._client())
        with create(**arguments) as events:
            for event in events:
                yield from stream.feed(event)
        yield stream.reply()

    async def _async_stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any
    ) -> AsyncGenerator[str | Reply, None]:
        if self._is_sync_only:
            raise TypeError("async_stream needs an async client: pass async_client= too")
        arguments = self._arguments(blocks, model, response_format, is_stream=True, **more)
        stream = _SdkStream(self._api, self._shape)
        create = await self._async_endpoint()
        async with await create(**arguments) as events:
            async for event in events:
                for piece in stream.feed(event):
                    yield piece
        yield stream.reply()

    def _reply(self, response: object) -> Reply:
        """Return the reply in an SDK's unstreamed response."""
        try:
            answer = self._api.read_response(reply_json(response, self._shape))
        except ValueError as error:
            raise_if_interruption()
            raise UnusableReplyError(f"{error}: {str(response)[:300]}") from None
        _report_answer(lambda: answer)
        return _checked_reply(answer)


class _SdkStream:
    """Reads one stream of an SDK's events, and lets the current model call see the answer so far."""

    def __init__(self, api: WireFormat, shape: Shape) -> None:
        self._reader = api.stream_reader()
        self._shape = shape
        self._has_begun = False

    def feed(self, event: object) -> list[str | Reply]:
        """Return what a `Runtime`'s stream yields for the event. An empty `Reply` marks the first chunk."""
        text = self._reader.feed(reply_json(event, self._shape))
        if self._has_begun:
            return [text]
        _report_answer(self._reader.answer)
        self._has_begun = bool(text) or self._reader.answer().has_begun
        return [Reply(""), text] if self._has_begun else []

    def reply(self) -> Reply:
        """Return the whole reply, once the stream has ended."""
        reply = _checked_reply(self._reader.answer())
        if reply.finish_reason is None:
            # The SDKs take a connection that closes between two events for the end of the reply.
            raise ConnectionError("the stream ended before the reply was complete")
        return reply


async def _close_with_the_loop(
    client: Any, closers: dict[object, AsyncGenerator[None, None]]
) -> AsyncGenerator[None, None]:
    """Close the client when this generator is closed, which a loop does to its async generators as it shuts down."""
    try:
        yield
    finally:
        closers.pop(client, None)
        await client.close()


def _report_answer(get_answer: Callable[[], Answer]) -> None:
    """Give the answer to the current model call, which counts its tokens even if the reply then raises."""
    call = current_model_call()
    if call is not None:
        call.follow(get_answer)


def _checked_reply(answer: Answer) -> Reply:
    """Return an answer as a `Reply`. Raise if it is an error or a refusal."""
    if answer.error is not None:
        raise UnusableReplyError(answer.error)
    if answer.refusal is not None:
        raise RefusalError(answer.refusal or "the model declined to answer")
    return whole_reply(answer.text, answer)
