"""The protocol by which a replay or a recovery answers model calls, and the types that it is asked with."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Protocol, cast

from agentic._runtime.request import Request
from agentic._tracing.run import CallInterceptor, Run
from agentic._tracing.tracer import tracer
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall
from agentic._tree.messages import Message, Prompt
from agentic._tree.node import Node
from agentic._tree.usage import Reply

# By each SDK's package: its class of errors that it neither wraps nor retries.
_SDKS = {"openai": "OpenAIError", "anthropic": "AnthropicError", "google.genai": None}


class InterceptorError(Exception):
    """The error by which an interceptor stops a run. The tool loop doesn't hand it to the model as a tool's failure."""


@dataclass
class ModelRequest:
    """A model call that is about to be made: a `Runtime`'s request, or an SDK's prompt."""

    node: Node | None
    call: LLMCall
    """The model call's record in the live run."""
    asked: Request | Prompt
    is_from_sdk: bool = True
    """False for an HTTP request of any other client than the providers' own SDKs."""
    check_reply: Callable[[list[Message]], None] | None = None
    """An interceptor that lets an HTTP request out may set this. It raises if the program must not get the reply."""


@dataclass
class UnrecordedRequest:
    """An HTTP request that isn't recorded as a model call, though it asks a model or comes from a model's SDK."""

    method: str
    path: str
    node: Node | None
    """The decorated call that makes the request."""
    asks_model: bool = False
    tools: tuple[str, ...] = ()
    """The names of the functions that the request offers to the model."""


@dataclass
class Response:
    """An HTTP response. A number among its chunks is a pause, in seconds."""

    status: int
    headers: dict[str, str]
    chunks: Iterator[bytes | float]


class RecordedAnswer(Protocol):
    """One model call that is answered without a model. Only one of the methods is called."""

    def reply(self) -> Waiting[Reply]:
        """Return the reply to a `Runtime`'s request."""

    def pieces(self) -> Iterator[str | Reply | float]:
        """Yield the pieces of a `Runtime`'s stream. A number is a pause, in seconds."""

    def response(self, url: str, is_stream: bool) -> Waiting[Response]:
        """Return the HTTP response to an SDK's request."""


class Interceptor(CallInterceptor, Protocol):
    """A replay or a recovery: a handler that may answer decorated calls and model calls from a saved run."""

    def answer(self, question: ModelRequest, is_ambiguous: bool) -> Waiting[RecordedAnswer | None]:
        """Return the answer to a model call, or None if the model is to be asked.

        `is_ambiguous` says that the call could as well belong to another open block.
        """

    def allow(self, request: UnrecordedRequest) -> None:
        """Raise, unless this request may be sent."""


interceptors_of = cast(Callable[[Run | None], list[Interceptor]], tracer.interceptors_of)
"""`Tracer.interceptors_of` with the whole protocol as its type. The tracer's layer can name only `CallInterceptor`."""


def calling_sdk() -> str | None:
    """Return the package of the model SDK that is on this stack. Headers can't tell: other SDKs send the same."""
    frame: FrameType | None = sys._getframe()  # noqa: SLF001
    while frame is not None:
        module = f"{frame.f_globals.get('__name__')}."
        for package in _SDKS:
            if module.startswith(f"{package}."):
                return package
        frame = frame.f_back
    return None


def as_sdk_error(error: AssertionError) -> AssertionError:
    """Return the error as a subclass that the calling SDK lets through. An SDK takes others for a lost connection."""
    # LiteLLM wraps every error in one of its own, and goes by this status to decide whether to try again.
    vars(error)["status_code"] = 400
    package = calling_sdk()
    if package is None:
        return error
    name = _SDKS[package]
    if name is None:
        return error
    kind = type(error)
    both = type(kind.__name__, (kind, getattr(sys.modules[package], name)), {"__module__": kind.__module__})
    passing: AssertionError = both(*error.args)
    vars(passing).update(vars(error))
    return passing
