"""Calls a model, and gives it the run so far as context."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from typing import Any

from agentic._llm.dispatch import USE_ASYNC, Dispatch, Source, as_pieces, in_thread, not_async
from agentic._llm.request import Block, Request
from agentic._tracing.model_call import recording
from agentic._tree.messages import Prompt
from agentic._tree.usage import Reply

Content = str | Sequence[Block]
ModelFunction = Callable[..., str | Reply | Awaitable[str | Reply]]
_TRACER_FRAME = True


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
    _function: ModelFunction | None = None

    def __init__(self, call: ModelFunction | None = None, model: str = "default") -> None:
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
        return self._dispatch(content, context, response_format, model).exec()

    async def async_exec(
        self, content: Content, context: str | None = None, response_format: Any = None, model: str | None = None
    ) -> str:
        """As `exec`. A `call` that isn't async runs in a thread."""
        return await self._dispatch(content, context, response_format, model).async_exec()

    def stream(
        self, content: Content, context: str | None = None, response_format: Any = None, model: str | None = None
    ) -> Generator[str, None, None]:
        """As `exec`, with the reply in pieces. A `Runtime` that can't stream gives it in one."""
        return self._dispatch(content, context, response_format, model).stream()

    def async_stream(
        self, content: Content, context: str | None = None, response_format: Any = None, model: str | None = None
    ) -> AsyncGenerator[str, None]:
        """As `stream`, for `async for`."""
        return self._dispatch(content, context, response_format, model).async_stream()

    # What a subclass may define.

    def _call(self, blocks: list[Block], model: str = "default", response_format: Any = None) -> str | Reply:
        if self._function is None:
            if self._overrides("_async_call"):
                raise TypeError(USE_ASYNC)
            raise NotImplementedError("give Runtime a call=, or define _call or _async_call in a subclass")
        return self._function(blocks, model=model, response_format=response_format)  # type: ignore[return-value]

    async def _async_call(
        self, blocks: list[Block], model: str = "default", response_format: Any = None
    ) -> str | Reply:
        if not self._overrides("_call") and inspect.iscoroutinefunction(self._function):
            reply = self._call(blocks, model=model, response_format=response_format)
        else:
            reply = await in_thread(lambda: self._call(blocks, model=model, response_format=response_format))
        return await reply if inspect.isawaitable(reply) else reply

    def _stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None
    ) -> Generator[str | Reply, None, None]:
        """Yields pieces of text; and, at any point, a `Reply` with what else is known so far."""
        reply = not_async(self._call(blocks, model=model, response_format=response_format))
        yield from as_pieces(reply)

    async def _async_stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None
    ) -> AsyncGenerator[str | Reply, None]:
        for piece in as_pieces(await self._async_call(blocks, model=model, response_format=response_format)):
            yield piece

    def _standing_prompt(self, model: str) -> tuple[str, Prompt] | None:
        """The name of its wire format, and what it adds to every request, if that is known."""
        return None

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Runtime, method)

    def _dispatch(self, content: Content, context: str | None, response_format: Any, model: str | None) -> Dispatch:
        request = Request.make(content, context, model or self.model, response_format)
        with recording:
            request.api, request.standing = self._standing_prompt(request.model) or ("", None)
        return Dispatch(request, self.provider, Source(self._call, self._async_call, self._stream, self._async_stream))
