"""What the runtimes on official SDKs have in common: clients, and the four ways to call."""

import asyncio
import importlib
import importlib.util
import inspect
import os
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from agentic._llm.dispatch import in_thread
from agentic._llm.request import Block
from agentic._tracing.model_call import current_model_call
from agentic._tree.usage import Reply
from agentic.runtime import Runtime

_TRACER_FRAME = True


class RefusalError(RuntimeError):
    """The model, or the provider's filter, declined to answer. The message is its reason, if it gave one."""


@dataclass
class Answer:
    """What has arrived of one reply."""

    reply: Reply = Reply("")  # noqa: RUF009
    refusal: str | None = None
    counts: Any = None
    """A provider's running totals."""


class SdkRuntime(Runtime):
    """A `Runtime` on a provider's SDK. A subclass builds the request and reads the answer."""

    _package: ClassVar[str]
    _classes: ClassVar[tuple[str, str]]
    """The SDK's sync and async client."""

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
        if reserved := sorted({"model", "messages", "stream"} & set(options or ())):
            raise ValueError(f"options can't set {reserved[0]!r}: the runtime does")
        if client is not None and inspect.iscoroutinefunction(getattr(client, "close", None)):
            client, async_client = None, client
        self._options = dict(options or {})
        self._client_options = {name: value for name, value in client_options.items() if value is not None}
        self._given = (client, async_client)
        self._own: dict[Any, Any] = {}
        self._closers: dict[Any, Any] = {}
        self._lock = threading.Lock()

    # What a provider defines.

    def _create(self, client: Any) -> Callable[..., Any]:
        raise NotImplementedError

    def _request(self, blocks: list[Block], model: str, response_format: Any, stream: bool) -> dict[str, Any]:
        raise NotImplementedError

    def _read(self, response: Any) -> Answer:
        raise NotImplementedError

    def _read_event(self, event: Any, answer: Answer) -> str:
        """Note what a stream's event says of the answer, and return its text."""
        raise NotImplementedError

    def _new_client(self, make: Callable[..., Any]) -> Any:
        raise NotImplementedError

    def _endpoint(self, client: Any) -> Callable[..., Any]:
        for key in (getattr(client, "api_key", None), getattr(client, "auth_token", None)):
            if isinstance(key, str) and (call := current_model_call()) is not None:
                call.snapshotter.redactor.learn(key)  # a server's error may quote it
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

    def _call(self, blocks: list[Block], model: str = "default", response_format: Any = None) -> Reply:
        request = self._request(blocks, model, response_format, stream=False)
        return _checked(self._read(self._endpoint(self._client())(**request)))

    async def _async_call(self, blocks: list[Block], model: str = "default", response_format: Any = None) -> Reply:
        if self._is_sync_only:
            return await in_thread(lambda: self._call(blocks, model, response_format))
        request = self._request(blocks, model, response_format, stream=False)
        return _checked(self._read(await (await self._async_endpoint())(**request)))

    def _stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None
    ) -> Generator[str | Reply, None, None]:
        request, answer = self._request(blocks, model, response_format, stream=True), Answer()
        with self._endpoint(self._client())(**request) as events:
            for event in events:
                yield from self._pieces_of(event, answer)
        _checked(answer, streamed=True)

    async def _async_stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None
    ) -> AsyncGenerator[str | Reply, None]:
        if self._is_sync_only:
            raise TypeError("async_stream needs an async client: pass async_client= too")
        request, answer = self._request(blocks, model, response_format, stream=True), Answer()
        async with await (await self._async_endpoint())(**request) as events:
            async for event in events:
                for piece in self._pieces_of(event, answer):
                    yield piece
        _checked(answer, streamed=True)

    def _pieces_of(self, event: Any, answer: Answer) -> Iterator[str | Reply]:
        text = self._read_event(event, answer)
        yield answer.reply
        yield text


async def _close_with_the_loop(client: Any, closers: dict[Any, Any]) -> AsyncGenerator[None, None]:
    """A loop closes its async generators as it shuts down, which is the last chance to close its connections."""
    try:
        yield
    finally:
        closers.pop(client, None)
        await client.close()


def _checked(answer: Answer, streamed: bool = False) -> Reply:
    if answer.refusal is not None:
        if (call := current_model_call()) is not None:
            call.reported(answer.reply)  # a refusal costs tokens too
        raise RefusalError(answer.refusal or "the model declined to answer")
    if streamed and answer.reply.finish_reason is None:
        # The SDKs take a connection that closes between two events for the end of the reply.
        raise ConnectionError("the stream ended before the reply was complete")
    return answer.reply
