"""Offers an SDK's request to a replay or a recovery, before it is sent."""

from urllib.parse import urlsplit

from agentic._llm.exchange import Exchange
from agentic._llm.intercept import Interceptor, Response, UnrecordedRequest, calling_sdk, past_the_sdk
from agentic._tracing.current import current
from agentic._tracing.model_call import recording
from agentic._tracing.run import run_of
from agentic._tracing.tracer import tracer
from agentic._tracing.waiting import Waiting

_TRACER_FRAME = True


def interceptors() -> list[Interceptor]:
    with recording:
        return tracer.interceptors_of(run_of(current()))
    return []


def check_unrecorded(method: str, url: object) -> None:
    """Raise if an SDK is making this request, which isn't recorded, and may not."""
    if (active := interceptors()) and calling_sdk():
        try:
            active[-1].allow(UnrecordedRequest(method, urlsplit(str(url)).path, current()))
        except AssertionError as error:
            raise past_the_sdk(error) from None


def response_to(exchange: Exchange, url: str, active: list[Interceptor]) -> Waiting[Response | None]:
    """None if the request is to be sent."""
    question = exchange.question()
    try:
        answering = yield from active[-1].answer(question, is_ambiguous=len(active) > 1)
        if answering is None:
            return None
        return (yield from answering.response(url, question.call.chunk_sizes is not None))
    except AssertionError as error:
        raise past_the_sdk(error) from None
