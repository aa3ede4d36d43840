"""Calls a model, and gives it the run so far as context."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any, TypeVar, cast

from opentelemetry.context import attach, detach

from agentic._tracing import model_call as exchange
from agentic._tracing.model_call import Block, Exchange, Request
from agentic._tree.usage import Reply
from agentic._wrapping import proxies as streams

if TYPE_CHECKING:
    from agentic._replay.matching import Replay

T = TypeVar("T")
Content = str | Sequence[Block]
ModelCall = Callable[..., str | Reply | Awaitable[str | Reply]]
_TRACER_FRAME = True
_USE_ASYNC = "this Runtime's call is async: use `await runtime.async_exec(...)`"
replay: Replay | None = None
"""Set by `agentic.testing.replay()`."""


class Runtime:
    """The way to a model.

    Args:
        call: `call(blocks, model=…, response_format=…)`, sync or async, which returns a string or a `Reply`.
            A subclass may define `_call` or `_async_call` with that signature instead.
        model: the model for calls that name none.
    """

    provider = "custom"
    """For `gen_ai.provider.name`, and for looking up prices."""
    model = "default"
    _function: ModelCall | None = None

    def __init__(self, call: ModelCall | None = None, model: str = "default") -> None:
        if call is not None and not callable(call):
            raise TypeError("call must be a function: call(blocks, model=…, response_format=…) -> str")
        self._function, self.model = call, model

    def exec(
        self, content: Content, context: str | None = None, response_format: Any = None, model: str | None = None
    ) -> str:
        """Ask the model, and return its reply.

        Inside a decorated call, that call's `summarize()` text goes first. `context` replaces it, and
        `context=""` leaves it out.
        """
        request = Request.make(content, context, model or self.model, response_format)
        scope = exchange.begin(request, self.provider)
        if scope is None:
            return _text(self._ask(request))
        token = attach(scope.context)
        try:
            reply = self._ask(request)
            text = _text(reply)
        except BaseException as error:
            scope.end(None, error)
            raise
        finally:
            detach(token)
        scope.end(reply)
        return text

    async def async_exec(
        self, content: Content, context: str | None = None, response_format: Any = None, model: str | None = None
    ) -> str:
        """As `exec`. A `call` that isn't async runs in a thread."""
        request = Request.make(content, context, model or self.model, response_format)
        scope = exchange.begin(request, self.provider)
        asking = self._async_ask(request)
        return _text(await (asking if scope is None else streams.Steps(asking, scope)))

    def stream(
        self, content: Content, context: str | None = None, response_format: Any = None, model: str | None = None
    ) -> Generator[str, None, None]:
        """As `exec`, with the reply in pieces. A `Runtime` that can't stream gives it in one."""
        request = Request.make(content, context, model or self.model, response_format)
        scope = exchange.begin(request, self.provider, streaming=True)
        pieces = self._pieces(request, scope)
        return pieces if scope is None else streams.Generator(pieces, scope)

    def async_stream(
        self, content: Content, context: str | None = None, response_format: Any = None, model: str | None = None
    ) -> AsyncGenerator[str, None]:
        """As `stream`, for `async for`."""
        request = Request.make(content, context, model or self.model, response_format)
        scope = exchange.begin(request, self.provider, streaming=True)
        pieces = self._async_pieces(request, scope)
        return pieces if scope is None else streams.AsyncGenerator(pieces, scope)

    # What a subclass may define.

    def _call(self, blocks: list[Block], model: str = "default", response_format: Any = None) -> str | Reply:
        if self._function is None:
            if type(self)._async_call is not Runtime._async_call:
                raise TypeError(_USE_ASYNC)
            raise NotImplementedError("give Runtime a call=, or define _call or _async_call in a subclass")
        return self._function(blocks, model=model, response_format=response_format)  # type: ignore[return-value]

    async def _async_call(
        self, blocks: list[Block], model: str = "default", response_format: Any = None
    ) -> str | Reply:
        if type(self)._call is Runtime._call and inspect.iscoroutinefunction(self._function):
            reply = self._call(blocks, model=model, response_format=response_format)
        else:
            reply = await in_thread(lambda: self._call(blocks, model=model, response_format=response_format))
        return await reply if inspect.isawaitable(reply) else reply

    def _stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None
    ) -> Generator[str | Reply, None, None]:
        """Yields pieces of text; and, at any point, a `Reply` with what else is known so far."""
        reply = _not_async(self._call(blocks, model=model, response_format=response_format))
        yield from _as_pieces(reply)

    async def _async_stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None
    ) -> AsyncGenerator[str | Reply, None]:
        for piece in _as_pieces(await self._async_call(blocks, model=model, response_format=response_format)):
            yield piece

    def _ask(self, request: Request) -> str | Reply:
        source = self if replay is None else replay.source(request)
        return _not_async(source._call(request.blocks(), model=request.model, response_format=request.response_format))

    async def _async_ask(self, request: Request) -> str | Reply:
        source = self if replay is None else replay.source(request)
        reply = await source._async_call(request.blocks(), model=request.model, response_format=request.response_format)
        _text(reply)
        return reply

    def _pieces(self, request: Request, scope: Exchange | None) -> Generator[str, None, None]:
        source = self if replay is None else replay.source(request)
        pieces = source._stream(request.blocks(), model=request.model, response_format=request.response_format)
        with closing(pieces):
            for piece in pieces:
                if text := _piece(piece, scope):
                    yield text
        if scope is not None:
            scope.is_drained = True

    async def _async_pieces(self, request: Request, scope: Exchange | None) -> AsyncGenerator[str, None]:
        source = self if replay is None else replay.source(request)
        pieces = source._async_stream(request.blocks(), model=request.model, response_format=request.response_format)
        async with aclosing(pieces):
            step = streams.first_step(pieces.__anext__)
            while True:
                try:
                    piece = await step
                except StopAsyncIteration:
                    break
                if text := _piece(piece, scope):
                    yield text
                step = pieces.__anext__()
        if scope is not None:
            scope.is_drained = True


async def in_thread(call: Callable[[], T]) -> T:
    """A future would swap a `TimeoutError` for a copy, and hang on `StopIteration`: so errors go by hand."""
    import asyncio

    def attempt() -> tuple[Any, Exception | None]:
        try:
            return call(), None
        except Exception as error:
            return None, error

    result, error = await asyncio.to_thread(attempt)
    if error is not None:
        raise error
    return cast(T, result)


def _not_async(reply: str | Reply) -> str | Reply:
    if inspect.isawaitable(reply):
        if inspect.iscoroutine(reply):
            reply.close()
        raise TypeError(_USE_ASYNC)
    return reply


def _text(reply: object) -> str:
    text = reply.text if isinstance(reply, Reply) else reply
    if not isinstance(text, str):
        raise TypeError(f"a Runtime's call must return a string or an agentic.Reply, not a {type(text).__name__}")
    return text


def _as_pieces(reply: str | Reply) -> list[str | Reply]:
    return [reply, _text(reply)] if isinstance(reply, Reply) else [_text(reply)]


def _piece(piece: str | Reply, scope: Exchange | None) -> str:
    if not isinstance(piece, Reply):
        return _text(piece)
    if scope is not None:
        scope.reported(piece)
    return ""
