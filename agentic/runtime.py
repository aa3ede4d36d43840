"""Calls a model, and gives it the run so far as context."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentic._checks import between
from agentic._formats.media import Block
from agentic._runtime.dispatch import USE_ASYNC, Dispatch, ModelMethods, as_pieces, in_thread, not_async
from agentic._runtime.request import Request
from agentic._tracing.model_call import recording
from agentic._tree.messages import Prompt
from agentic._tree.usage import Reply

if TYPE_CHECKING:
    from agentic._runtime.tools.loop import ToolLoop

Content = str | Sequence[Block]
Tools = Sequence[Callable[..., Any]]
ModelFunction = Callable[..., str | Reply | Awaitable[str | Reply]]
_TRACER_FRAME = True
_check_turns = between(1, 1_000_000)


class Runtime:
    """Calls a model, records the call, and sends the run so far as its context.

    Args:
        call: `call(blocks, model=…, response_format=…)`, sync or async, which returns a string or a `Reply`.
            It gets `messages=`, `tools=` and `options=` too, from a call that uses them.
            A subclass may define `_call` or `_async_call` with that signature instead.
        model: the model for calls that name none.
    """

    provider = "custom"
    """The provider's name, for `gen_ai.provider.name` and for looking up prices."""
    model = "default"
    _function: ModelFunction | None = None

    def __init__(self, call: ModelFunction | None = None, model: str = "default") -> None:
        if call is not None and not callable(call):
            raise TypeError("call must be a function: call(blocks, model=…, response_format=…) -> str")
        self._function = call
        self.model = model

    def exec(
        self,
        content: Content,
        context: str | None = None,
        response_format: Any = None,
        model: str | None = None,
        *,
        tools: Tools | None = None,
        history: list[Any] | None = None,
        max_turns: int = 20,
        options: Mapping[str, Any] | None = None,
    ) -> str:
        """Ask the model, run the tools that it calls, and return its final reply.

        Args:
            content: a string or a list of blocks.
            context: what goes before the content. Inside a decorated call it is that call's `summarize()` text
                by default, and `""` leaves it out.
            response_format: a JSON schema or a pydantic model class.
            model: the model to ask in place of the runtime's.
            tools: functions that the model may call.
            history: a list of the conversation's earlier messages, which this call extends.
            max_turns: how many requests the call may make before it raises `TurnLimitError`.
            options: more arguments for the provider, for this call.
        """
        return self._begin(content, context, response_format, model, tools, history, max_turns, options).exec()

    async def async_exec(
        self,
        content: Content,
        context: str | None = None,
        response_format: Any = None,
        model: str | None = None,
        *,
        tools: Tools | None = None,
        history: list[Any] | None = None,
        max_turns: int = 20,
        options: Mapping[str, Any] | None = None,
    ) -> str:
        """Like `exec`, but async. One reply's tool calls run together, and a sync `call` or tool gets a thread."""
        call = self._begin(content, context, response_format, model, tools, history, max_turns, options)
        return await call.async_exec()

    def stream(
        self,
        content: Content,
        context: str | None = None,
        response_format: Any = None,
        model: str | None = None,
        *,
        tools: Tools | None = None,
        history: list[Any] | None = None,
        max_turns: int = 20,
        options: Mapping[str, Any] | None = None,
    ) -> Generator[str, None, None]:
        """Like `exec`, but yield the text of each reply in pieces. A `Runtime` that can't stream yields one piece."""
        return self._begin(content, context, response_format, model, tools, history, max_turns, options).stream()

    def async_stream(
        self,
        content: Content,
        context: str | None = None,
        response_format: Any = None,
        model: str | None = None,
        *,
        tools: Tools | None = None,
        history: list[Any] | None = None,
        max_turns: int = 20,
        options: Mapping[str, Any] | None = None,
    ) -> AsyncGenerator[str, None]:
        """Like `stream`, but for `async for`."""
        return self._begin(content, context, response_format, model, tools, history, max_turns, options).async_stream()

    # What a subclass may define. `more` has `messages`, `tools` and `options`, each only where it is used.

    def _call(
        self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any
    ) -> str | Reply:
        if self._function is None:
            if self._overrides("_async_call"):
                raise TypeError(USE_ASYNC)
            raise NotImplementedError("give Runtime a call=, or define _call or _async_call in a subclass")
        return self._function(blocks, model=model, response_format=response_format, **more)  # type: ignore[return-value]

    async def _async_call(
        self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any
    ) -> str | Reply:
        if not self._overrides("_call") and inspect.iscoroutinefunction(self._function):
            reply = self._call(blocks, model=model, response_format=response_format, **more)
        else:
            reply = await in_thread(lambda: self._call(blocks, model=model, response_format=response_format, **more))
        return await reply if inspect.isawaitable(reply) else reply

    def _stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any
    ) -> Generator[str | Reply, None, None]:
        """Yield pieces of text; and, at any point, a `Reply` with what else is known so far, such as the usage."""
        reply = not_async(self._call(blocks, model=model, response_format=response_format, **more))
        yield from as_pieces(reply)

    async def _async_stream(
        self, blocks: list[Block], model: str = "default", response_format: Any = None, **more: Any
    ) -> AsyncGenerator[str | Reply, None]:
        for piece in as_pieces(await self._async_call(blocks, model=model, response_format=response_format, **more)):
            yield piece

    def _checked_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return a copy of a call's options. Raises if they can't be used."""
        if not isinstance(options, Mapping):
            raise TypeError(f"options must be a dict, not a {type(options).__name__}")
        return dict(options)

    def _standing_prompt(self, model: str, options: Mapping[str, Any]) -> tuple[str, Prompt] | None:
        """Return the name of the wire format and what this runtime adds to each request, or None if unknown."""
        return None

    def _overrides(self, method: str) -> bool:
        """Whether a subclass defines the method of this name."""
        return getattr(type(self), method) is not getattr(Runtime, method)

    def _begin(
        self,
        content: Content,
        context: str | None,
        response_format: Any,
        model: str | None,
        tools: Tools | None,
        history: list[Any] | None,
        max_turns: int,
        options: Mapping[str, Any] | None,
    ) -> "Dispatch | ToolLoop":
        """Check the arguments, and return the object that will make the call."""
        _check_turns("max_turns", max_turns)
        request = Request.make(content, context, model or self.model, response_format)
        request.options = None if options is None else self._checked_options(options)
        with recording:
            standing = self._standing_prompt(request.model, options or {})
            if standing is not None:
                request.api, request.standing = standing
        methods = ModelMethods(self._call, self._async_call, self._stream, self._async_stream)
        if not tools and history is None:
            return Dispatch(request, self.provider, methods)
        from agentic._runtime.tools.loop import ToolLoop

        return ToolLoop(request, self.provider, methods, tools or (), history, max_turns)
