"""What answers calls in place of models and tools, as a replay and a recovery do."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from agentic._runtime.request import Request
from agentic._tracing.run import Run
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall
from agentic._tree.messages import Prompt
from agentic._tree.node import Node
from agentic._tree.usage import Reply

# By each SDK's package: its class of errors that it neither wraps nor retries.
_SDKS = {"openai": "OpenAIError", "anthropic": "AnthropicError", "google.genai": None}


class InterceptorError(Exception):
    """An interceptor stops the run. It is no failure of a tool's, so the tool loop doesn't hand it to the model."""


@dataclass
class Question:
    """A model call that is about to be made: a `Runtime`'s request, or an SDK's prompt."""

    node: Node | None
    call: LLMCall
    """Its record in the live run."""
    asked: Request | Prompt


@dataclass
class UnrecordedRequest:
    """An HTTP request that isn't recorded as a model call, though it asks a model or comes from a model's SDK."""

    method: str
    path: str
    node: Node | None
    """The call that makes it."""
    asks_model: bool = False
    tools: tuple[str, ...] = ()
    """The names of the functions that it offers to the model."""


@dataclass
class Response:
    """An HTTP response. A number among its chunks is a pause, in seconds."""

    status: int
    headers: dict[str, str]
    chunks: Iterator[bytes | float]


class Answering(Protocol):
    """One model call that is answered without a model. Only one of the methods is called."""

    def reply(self) -> Waiting[Reply]:
        """For a `Runtime`."""

    def pieces(self) -> Iterator[str | Reply | float]:
        """For a `Runtime`'s stream. A number is a pause, in seconds."""

    def response(self, url: str, is_stream: bool) -> Waiting[Response]:
        """For an SDK."""


class Interceptor(Protocol):
    """The `Tracer` lists those that are active. `is_ambiguous` says that a call could as well be another's."""

    def run_begins(self, run: Run, name: str) -> None:
        """A root of this name is about to start."""

    def knows_as_tool(self, node: Node) -> bool:
        """Whether the record has this call's function as a tool, whatever its kind."""

    def allow_stray_tool(self, node: Node) -> None:
        """Raise, unless this tool may run. It has no caller, and its thread is in no block."""

    def allow_other_process(self, caller: Node | None, function: str) -> None:
        """Raise, unless the function of this name may be handed to another process."""

    def stand_in(
        self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool
    ) -> Waiting[Callable[..., Any] | None]:
        """What to call in place of a decorated function, or None if that is to run."""

    def answer(self, question: Question, is_ambiguous: bool) -> Waiting[Answering | None]:
        """None if the model is to be asked."""

    def allow(self, request: UnrecordedRequest) -> None:
        """Raise, unless this request may be sent."""


def calling_sdk() -> str | None:
    """The package of the model SDK that is on this stack. Other services' SDKs send the same headers."""
    frame: Any = sys._getframe()  # noqa: SLF001
    while frame is not None:
        module = f"{frame.f_globals.get('__name__')}."
        if package := next((package for package in _SDKS if module.startswith(f"{package}.")), None):
            return package
        frame = frame.f_back
    return None


def past_the_sdk(error: AssertionError) -> AssertionError:
    """The same error, of a subclass that the calling SDK lets through. It takes any other for a lost connection."""
    # LiteLLM wraps every error in one of its own, and goes by this status to decide whether to try again.
    vars(error)["status_code"] = 400
    package = calling_sdk()
    if package is None or (name := _SDKS[package]) is None:
        return error
    kind = type(error)
    both = type(kind.__name__, (kind, getattr(sys.modules[package], name)), {"__module__": kind.__module__})
    passing: AssertionError = both(*error.args)
    vars(passing).update(vars(error))
    return passing
