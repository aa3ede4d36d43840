"""Decides the calls that are made during an evaluation, but in none of its forks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from agentic._integrations.instrument import frameworks_as_saved, instrument
from agentic._replay.errors import ReplayError
from agentic._replay.fork_options import ForkOptions
from agentic._runtime.intercept import Interceptor, ModelRequest, RecordedAnswer, UnrecordedRequest
from agentic._settings import configuration
from agentic._tracing.run import Run
from agentic._tracing.tracer import tracer
from agentic._tracing.waiting import Waiting
from agentic._tree.node import Node

_TRACER_FRAME = True


class _LetsAllRun(Interceptor):
    """The interceptor of a check. Without one, the check's calls would be taken for those of another thread's fork."""

    def stand_in(
        self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool
    ) -> Waiting[Callable[..., Any] | None]:
        yield from ()
        return None

    def answer(self, question: ModelRequest, is_ambiguous: bool) -> Waiting[RecordedAnswer | None]:
        yield from ()
        return None

    def allow(self, request: UnrecordedRequest) -> None:
        """Do nothing: the request may be sent."""

    def run_begins(self, run: Run, name: str) -> None:
        """Do nothing: a run may begin."""

    def knows_as_tool(self, node: Node) -> bool:
        return False

    def allow_stray_tool(self, node: Node) -> None:
        """Do nothing: `Guard` sees the tools of threads that are in no block."""

    def allow_other_process(self, caller: Node | None, function: str) -> None:
        """Do nothing: the function may be handed on."""


class Guard(_LetsAllRun):
    """Refuses the tools that no fork decides, such as those of a background thread between two forks."""

    def __init__(self, options: ForkOptions, where: str) -> None:
        self.refusal = ""
        """The message of the first refusal."""
        self._options = options
        self._where = where

    def stand_in(
        self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool
    ) -> Waiting[Callable[..., Any] | None]:
        yield from ()
        if node.live.is_tool and not self._options.may_run(node.name):
            node.record.has_run = False
            self._refuse(f"the tool {node.name} was called")
        return None

    def answer(self, question: ModelRequest, is_ambiguous: bool) -> Waiting[RecordedAnswer | None]:
        yield from ()
        if question.asked.tools:
            self._refuse("a model was offered tools")
        return None

    def allow(self, request: UnrecordedRequest) -> None:
        if request.tools:
            self._refuse("a model was offered tools")

    def _refuse(self, what: str) -> NoReturn:
        message = f"{what} {self._where}"
        self.refusal = self.refusal or message
        raise ReplayError(message)


@contextmanager
def guarded(guard: Guard, folder: str | None) -> Iterator[None]:
    """Inside a block, have a guard decide the calls of every thread, and save their runs in `folder` or nowhere."""
    with instrument(), tracer.divert(folder, is_private=False), tracer.interceptors.enter(guard):
        yield


@contextmanager
def checking() -> Iterator[None]:
    """Let a check run as it is, while forks are open on other threads. Its runs are neither saved nor exported."""
    with (
        tracer.divert(None),
        frameworks_as_saved(configuration.frameworks, is_private=True),
        tracer.interceptors.enter(_LetsAllRun(), is_private=True),
    ):
        yield
