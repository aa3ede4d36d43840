"""Shows a request to the active replay or recovery before it is sent, to be answered, allowed or refused."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from agentic._formats.recognize import Outgoing, asks_model, offered_tools
from agentic._integrations.exchange import Exchange, is_free
from agentic._integrations.reply_check import ReplyCheck
from agentic._runtime.intercept import (
    Interceptor,
    Response,
    UnrecordedRequest,
    as_sdk_error,
    calling_sdk,
    interceptors_of,
)
from agentic._tracing import spending
from agentic._tracing.current import current
from agentic._tracing.model_call import current_model_call, recording
from agentic._tracing.run import run_of
from agentic._tracing.waiting import Waiting
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True
# True while a request that has been allowed is on its way, as one client may send through another.
_is_allowed = ContextVar("agentic.request_is_allowed", default=False)


def interceptors() -> list[Interceptor]:
    """Return the active replay or recovery handlers."""
    with recording:
        return interceptors_of(run_of(current()))
    return []


@contextmanager
def watched(describe: Callable[[], Outgoing | None]) -> Iterator[None]:
    """Wrap the sending of an unrecorded request. Raise if it asks a model, and a rerun or a budget forbids that.

    `describe` is called only inside a rerun or a budget. It returns None for a request that stays in the process.
    """
    active = interceptors()
    budgets = spending.current_budgets()
    request = describe() if (active or budgets) and not _is_accounted_for() else None
    if request is None or not asks_model(request):
        yield
        return
    method = request.method.upper()
    if active:
        tools = offered_tools(request)
        _allow(active[-1], UnrecordedRequest(method, request.path, current(), asks_model=True, tools=tools))
    if budgets and not is_free(request):
        spending.admit_unrecorded(budgets, f"{method} {request.path}")
    token = _is_allowed.set(True)
    try:
        yield
    finally:
        _is_allowed.reset(token)


def check_sdk_request(describe: Callable[[], Outgoing]) -> None:
    """Raise if a replay or recovery forbids a model SDK's request that asks no model, such as an upload."""
    active = interceptors()
    if not active or not calling_sdk():
        return
    request = describe()
    if not asks_model(request):
        _allow(active[-1], UnrecordedRequest(request.method.upper(), request.path, current()))


def _is_accounted_for() -> bool:
    """Whether the request has been allowed already, or is part of a model call that is being recorded."""
    call = current_model_call()
    return _is_allowed.get() or (call is not None and call.is_open and call.caller is current())


def _allow(interceptor: Interceptor, request: UnrecordedRequest) -> None:
    """Ask the interceptor to allow a request. A refusal is raised in a form that the SDK won't catch and retry."""
    try:
        interceptor.allow(request)
    except AssertionError as error:
        raise_if_interruption()
        raise as_sdk_error(error) from None


def response_to(exchange: Exchange, active: list[Interceptor]) -> Waiting[Response | None]:
    """Return the recorded response to a model request, or None if the request is to be sent."""
    question = exchange.question()
    try:
        answering = yield from active[-1].answer(question, is_ambiguous=len(active) > 1)
        if question.check_reply is not None:
            exchange.reply_check = ReplyCheck(question.check_reply)
        if answering is None:
            return None
        return (yield from answering.response(exchange.url, question.call.chunk_sizes is not None))
    except AssertionError as error:
        raise_if_interruption()
        raise as_sdk_error(error) from None
