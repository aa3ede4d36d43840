"""Asks a model, runs the tools that it calls, and asks again until it answers."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from dataclasses import replace

from opentelemetry import context

from agentic._runtime.dispatch import Dispatch, ModelMethods, OwnedIterator
from agentic._runtime.request import Request
from agentic._runtime.tools import TurnLimitError
from agentic._runtime.tools.history import Conversation, ToolCall, set_error
from agentic._runtime.tools.toolbox import Toolbox
from agentic._runtime.transcript import Transcript
from agentic._tracing.conversation import with_secrets
from agentic._tracing.current import attached
from agentic._tree.messages import message_of

_TRACER_FRAME = True
_CUT_OFF = "This call was not run: the reply reached its token limit before the call was complete."


class ToolLoop:
    """Makes a call with tools or a history. It has the four public methods of `Runtime`, and only one is called.

    Each turn is a `Dispatch`. The turns and the tools belong to the call that was current when the loop was made.
    """

    def __init__(
        self, request: Request, provider: str, methods: ModelMethods, tools: object, history: object, max_turns: int
    ) -> None:
        self._request = request
        self._provider = provider
        self._methods = methods
        self._max_turns = max_turns
        self._ambient = context.get_current()
        self._toolbox = Toolbox(tools, self._ambient)
        origin = f"{provider} {request.api}".strip()
        self._conversation = Conversation([] if history is None else history, request, origin)
        # Outside a run, the turns have no snapshots in common.
        self._transcript = None if request.node is None else Transcript(is_shared=history is not None)
        self._turn = 0

    def exec(self) -> str:
        self._toolbox.require_sync()
        while True:
            turn = self._next_turn()
            text = turn.exec()
            calls = self._add_reply(turn, text)
            if calls is None:
                return text
            self._run(calls)

    async def async_exec(self) -> str:
        while True:
            turn = self._next_turn()
            text = await turn.async_exec()
            calls = self._add_reply(turn, text)
            if calls is None:
                return text
            await self._run_together(calls)

    def stream(self) -> Generator[str, None, None]:
        self._toolbox.require_sync()
        return self._pieces()

    def _pieces(self) -> Generator[str, None, None]:
        while True:
            with attached(self._ambient):
                turn = self._next_turn()
                pieces = turn.stream()
            texts = []
            with closing(pieces):
                for piece in pieces:
                    texts.append(piece)
                    yield piece
            calls = self._add_reply(turn, "".join(texts))
            if calls is None:
                return
            self._run(calls)

    async def async_stream(self) -> AsyncGenerator[str, None]:
        while True:
            with attached(self._ambient):
                turn = self._next_turn()
                pieces = turn.async_stream()
            texts = []
            async with aclosing(pieces):
                async for piece in OwnedIterator(pieces):
                    texts.append(piece)
                    yield piece
            calls = self._add_reply(turn, "".join(texts))
            if calls is None:
                return
            await self._run_together(calls)

    def _next_turn(self) -> Dispatch:
        self._turn += 1
        request = replace(
            self._request,
            turn=self._turn,
            messages=list(self._conversation.messages),
            context_at=self._conversation.context_at,
            tools=self._toolbox.declarations,
            tool_secrets=self._toolbox.secrets,
        )
        return Dispatch(request, self._provider, self._methods, self._transcript)

    def _add_reply(self, turn: Dispatch, text: str) -> list[ToolCall] | None:
        """Add a reply to the conversation. Returns the tool calls to run next, or None if the reply is final."""
        reply = replace(turn.reply, text=text)
        message = message_of(reply)
        calls = self._conversation.add_reply(with_secrets(message, self._toolbox.secrets), turn.is_replayed)
        is_paused = reply.finish_reason == "pause_turn"  # by Anthropic, while its own tools work
        if not (is_paused or (calls and self._toolbox.declarations)):
            return None
        if self._turn >= self._max_turns:
            raise TurnLimitError(f"the model has not finished after {self._turn} requests: raise max_turns to let it")
        if reply.finish_reason == "length" and message["parts"][-1]["type"] == "tool_call":
            set_error(calls.pop().result, _CUT_OFF)
        return calls

    def _run(self, calls: list[ToolCall]) -> None:
        for call in calls:
            self._toolbox.run(call)

    async def _run_together(self, calls: list[ToolCall]) -> None:
        """Run tool calls concurrently. If one raises, as to pause the run, the others finish first."""
        running = [self._toolbox.async_run(call) for call in calls]
        for outcome in await asyncio.gather(*running, return_exceptions=True):
            if outcome is not None:
                raise outcome
