"""Takes a `Runtime`'s request to whatever answers it, inside a traced model call."""

import functools
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Mapping
from contextlib import aclosing, closing
from typing import NamedTuple, TypeVar, cast

from opentelemetry.context import attach, get_current

from agentic._runtime.hidden import set_hidden_digest
from agentic._runtime.intercept import Interceptor, ModelRequest, RecordedAnswer, interceptors_of
from agentic._runtime.request import Request
from agentic._runtime.transcript import Transcript
from agentic._tracing.ending import EndingOnError
from agentic._tracing.model_call import RuntimeCall, recording
from agentic._tracing.run import run_of
from agentic._tracing.scope import Scope
from agentic._tracing.tracer import tracer
from agentic._tracing.waiting import Waiting, async_paced, async_wait, paced, wait
from agentic._tracing.winding_down import admit_on_loop
from agentic._tree.llm_call import LLMCall
from agentic._tree.usage import Reply
from agentic._values import GrowingList, Snapshotter
from agentic._wrapping import proxies
from agentic_exporters.support.interruptions import raise_if_interruption

T = TypeVar("T")
USE_ASYNC = "this Runtime's call is async: use `await runtime.async_exec(...)`"
_NO_REPLY = Reply("")
_TRACER_FRAME = True


class ModelMethods(NamedTuple):
    """A `Runtime`'s four methods that reach the model. Each takes a request's blocks and its keywords."""

    call: Callable[..., str | Reply]
    async_call: Callable[..., Awaitable[str | Reply]]
    stream: Callable[..., Generator[str | Reply, None, None]]
    async_stream: Callable[..., AsyncGenerator[str | Reply, None]]


class Dispatch:
    """Sends one request to the model. It has the four public methods of `Runtime`, and only one of them is called."""

    def __init__(
        self, request: Request, provider: str, methods: ModelMethods, transcript: Transcript | None = None
    ) -> None:
        self._transcript = transcript  # of the earlier turns, in a tool loop
        self._request = request
        self._provider = provider
        self._methods = methods
        self._interceptors: list[Interceptor] = []
        self._scope: RuntimeCall | None = None  # None if it can't be traced, in which case the model is just called
        self._begun: list[Scope] = []
        self.reply = _NO_REPLY
        """The latest `Reply` that the model's function gave. A stream's text isn't in it."""
        self.is_replayed = False
        """Whether the reply is from a saved run."""

    def exec(self) -> str:
        outer = get_current()
        with EndingOnError(self._begun):
            scope = self._begin()
            if scope is None:
                return self._keep(self._reply())
            try:
                attach(scope.context)
                reply = self._reply()
                text = self._keep(reply)
                attach(outer)
            except BaseException:
                attach(outer)
                raise
            scope.end(reply)
            return text

    async def async_exec(self) -> str:
        with EndingOnError(self._begun):
            scope = self._begin()
            pending = self._async_reply()
            reply = await (pending if scope is None else proxies.Coroutine(pending, scope))
            return self._keep(reply)

    def stream(self) -> Generator[str, None, None]:
        with EndingOnError(self._begun):
            scope = self._begin(is_stream=True)
            pieces = self._pieces()
            return pieces if scope is None else proxies.Generator(pieces, scope)

    def async_stream(self) -> AsyncGenerator[str, None]:
        with EndingOnError(self._begun):
            scope = self._begin(is_stream=True)
            pieces = self._async_pieces()
            return pieces if scope is None else proxies.AsyncGenerator(pieces, scope)

    def _begin(self, is_stream: bool = False) -> RuntimeCall | None:
        """Start the model call, or return None if that fails."""
        request = self._request
        with recording:
            self._interceptors = interceptors_of(run_of(request.node))
            call = LLMCall(model=request.model, provider=self._provider, ends_seen=request.ends_seen, api=request.api)
            call.turn = request.turn
            call.chunk_sizes = [] if is_stream else None
            describe = functools.partial(self._describe, call)
            if self._transcript is None:
                hides_request = request.has_withheld_values()
            else:
                self._transcript.follow(request)
                hides_request = self._transcript.has_withheld_values(request)
            ambient = tracer.enclosed(get_current())
            self._scope = RuntimeCall(call, describe, ambient, self._begun, hides_request, request.tool_secrets)
        return self._scope

    def _describe(self, call: LLMCall, snapshotter: Snapshotter) -> Mapping[str, str | GrowingList]:
        """Take the snapshots of the request, and give the call the digest of what they hide."""
        messages = None
        if self._transcript is None:
            description = self._request.describe(snapshotter)
        else:
            description, messages = self._transcript.describe(self._request, snapshotter)
        set_hidden_digest(call, self._request.node, description, snapshotter)
        return description.snapshots if messages is None else {**description.snapshots, "messages": messages}

    def _intercept(self) -> Waiting[RecordedAnswer | None]:
        """Ask the active replay or recovery for the answer. Returns None if the model is to be asked."""
        question = ModelRequest(self._request.node, self._scope.call if self._scope else LLMCall(), self._request)
        answering = yield from self._interceptors[-1].answer(question, is_ambiguous=len(self._interceptors) > 1)
        self.is_replayed = answering is not None
        return answering

    def _ask(self, method: Callable[..., T]) -> T:
        if self._scope is not None and self._scope.charge is not None:
            self._scope.charge.admit_runtime()
        return method(self._request.blocks(), **self._request.keywords())

    async def _async_ask(self, method: Callable[..., T]) -> T:
        """Do as `_ask` does, on an event loop. What the method returns is not awaited."""
        if self._scope is not None and self._scope.charge is not None:
            await admit_on_loop(self._scope, self._scope.charge.admit_runtime)
        return method(self._request.blocks(), **self._request.keywords())

    def _keep(self, reply: object) -> str:
        """Keep a whole reply, and return its text."""
        if isinstance(reply, Reply):
            self.reply = reply
        return text_of(reply)

    def _reply(self) -> str | Reply:
        answering = wait(self._intercept()) if self._interceptors else None
        if answering:
            return wait(answering.reply())
        return not_async(self._ask(self._methods.call))

    async def _async_reply(self) -> object:
        answering = await async_wait(self._intercept()) if self._interceptors else None
        if answering:
            return await async_wait(answering.reply())
        asked = await self._async_ask(self._methods.async_call)
        reply = await asked
        text_of(reply)  # a reply of the wrong type fails the model call
        return reply

    def _pieces(self) -> Generator[str, None, None]:
        answering = wait(self._intercept()) if self._interceptors else None
        pieces = paced(answering.pieces()) if answering else self._ask(self._methods.stream)
        with closing(pieces):
            for piece in pieces:
                text = self._take(piece)
                if text:
                    yield text

    async def _async_pieces(self) -> AsyncGenerator[str, None]:
        answering = await async_wait(self._intercept()) if self._interceptors else None
        pieces = async_paced(answering.pieces()) if answering else await self._async_ask(self._methods.async_stream)
        async with aclosing(pieces):
            async for piece in OwnedIterator(pieces):
                text = self._take(piece)
                if text:
                    yield text

    def _take(self, piece: str | Reply) -> str:
        """Return the text of a stream's piece. A `Reply` only reports on the stream, so it is kept and has none."""
        if not isinstance(piece, Reply):
            return text_of(piece)
        self.reply = piece
        if self._scope is not None:
            self._scope.reported(piece)
        return ""


class OwnedIterator(AsyncIterator[T]):
    """Iterates over an async generator that its reader will close, and keeps the event loop from closing it too."""

    def __init__(self, generator: AsyncGenerator[T, None]) -> None:
        self._generator = generator
        self._has_begun = False

    def __anext__(self) -> Awaitable[T]:
        if self._has_begun:
            return self._generator.__anext__()
        self._has_begun = True
        first_item: Awaitable[T] = proxies.first_step(self._generator.__anext__)
        return first_item


async def in_thread(call: Callable[[], T]) -> T:
    """Run a function in a thread, off the event loop.

    Its error is passed back as a value: a future would swap a `TimeoutError` for a copy, and hang on `StopIteration`.
    """
    import asyncio

    def attempt() -> tuple[T | None, Exception | None]:
        try:
            return call(), None
        except Exception as error:
            raise_if_interruption()
            return None, error

    result, error = await asyncio.to_thread(attempt)
    if error is not None:
        raise error
    return cast(T, result)


def not_async(reply: str | Reply) -> str | Reply:
    """Return the reply. Raises `TypeError` if an async function has given an awaitable in its place."""
    if inspect.isawaitable(reply):
        if inspect.iscoroutine(reply):
            reply.close()
        raise TypeError(USE_ASYNC)
    return reply


def text_of(reply: object) -> str:
    """Return the text of a reply. Raises `TypeError` if the reply is of the wrong type."""
    text = reply.text if isinstance(reply, Reply) else reply
    if not isinstance(text, str):
        raise TypeError(f"a Runtime's call must return a string or an agentic.Reply, not a {type(text).__name__}")
    return text


def as_pieces(reply: str | Reply) -> list[str | Reply]:
    """Return a whole reply as the pieces of a stream."""
    return [reply, text_of(reply)] if isinstance(reply, Reply) else [text_of(reply)]
