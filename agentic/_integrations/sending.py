"""The steps of sending a model call that are the same for every HTTP client.

A client's hook supplies the three steps that differ:

    send_live()                  sends the request, and returns the client's response
    make_response(recorded)      returns the client's response for one from a saved run
    listen(response, exchange)   passes the response's status and body to the exchange

A client may run the program's own handlers on a response, such as hooks or `raise_for_status`. `make_response` runs
them too. If a handler raises, the hook leaves the response in the list `rejected`, so that it is still recorded.
"""

from collections.abc import Awaitable, Callable, Sequence
from http import HTTPStatus
from typing import TypeVar

from opentelemetry.context import attach, get_current

from agentic._formats.recognize import Outgoing
from agentic._integrations import exchange as exchanges
from agentic._integrations.exchange import Exchange
from agentic._integrations.intercepting import interceptors, response_to
from agentic._runtime.intercept import Response
from agentic._tracing.current import attached
from agentic._tracing.ending import EndingOnError
from agentic._tracing.model_call import current_model_call, recording
from agentic._tracing.waiting import async_wait, wait
from agentic._tracing.winding_down import admit_on_loop

_TRACER_FRAME = True
_REASON_PHRASES = {status.value: status.phrase for status in HTTPStatus}
ClientResponse = TypeVar("ClientResponse")


class Attempt(EndingOnError):
    """A `with` block around all that a hook does with a request. An interruption at any step of it ends the record."""

    def __init__(self) -> None:
        super().__init__([])

    def begin(self, describe: Callable[[], Outgoing]) -> Exchange | None:
        """Begin to record a request for which `may_record` holds. Return None if it is no model call after all."""
        with recording:
            return exchanges.begin(describe(), self._begun)
        return None

    def __enter__(self) -> "Attempt":  # type: ignore[override]
        return self


def send(
    exchange: Exchange,
    send_live: Callable[[], ClientResponse],
    make_response: Callable[[Response], ClientResponse],
    listen: Callable[[ClientResponse, Exchange], None],
    rejected: Sequence[ClientResponse] = (),
) -> ClientResponse:
    """Return the response to a model call: the one that a replay or a recovery has for it, or else the server's."""
    outer = get_current()
    try:
        attach(exchange.context)
        active = interceptors()
        recorded = wait(response_to(exchange, active)) if active else None
        if recorded is None:
            _charge_budgets(exchange)
        response = send_live() if recorded is None else make_response(recorded)
        attach(outer)
        _listen_guarded(listen, response, exchange)
        exchange.check_reply()
    except BaseException as error:
        attach(outer)
        _end_with_error(exchange, error, listen, rejected)
        raise
    return response


async def async_send(
    exchange: Exchange,
    send_live: Callable[[], Awaitable[ClientResponse]],
    make_response: Callable[[Response], Awaitable[ClientResponse]],
    listen: Callable[[ClientResponse, Exchange], None],
    rejected: Sequence[ClientResponse] = (),
) -> ClientResponse:
    """Do as `send` does, for an async client."""
    try:
        with attached(exchange.context):
            active = interceptors()
            recorded = await async_wait(response_to(exchange, active)) if active else None
            if recorded is None:
                await _async_charge_budgets(exchange)
            response = await (send_live() if recorded is None else make_response(recorded))
        _listen_guarded(listen, response, exchange)
        exchange.check_reply()
    except BaseException as error:
        _end_with_error(exchange, error, listen, rejected)
        raise
    return response


def _charge_budgets(exchange: Exchange) -> None:
    """Count a request that is about to be sent, or raise `BudgetError`. Fetching a background response is free."""
    call = current_model_call()
    if call is not None and call.charge is not None and exchange.method != "GET":
        call.charge.admit_request()


async def _async_charge_budgets(exchange: Exchange) -> None:
    call = current_model_call()
    if call is not None and call.charge is not None:
        await admit_on_loop(call, lambda: _charge_budgets(exchange))


def _end_with_error(
    exchange: Exchange,
    error: BaseException,
    listen: Callable[[ClientResponse, Exchange], None],
    rejected: Sequence[ClientResponse],
) -> None:
    """End an exchange whose client raised. If a handler rejected a response, the response is the outcome."""
    if rejected and isinstance(error, Exception):
        _listen_guarded(listen, rejected[-1], exchange)
        if exchange.has_error_status:
            exchange.end()
    exchange.end(error)  # does nothing if the exchange has ended


def _listen_guarded(
    listen: Callable[[ClientResponse, Exchange], None], response: ClientResponse, exchange: Exchange
) -> None:
    with recording:
        exchange.note_headers(getattr(response, "headers", {}))
        listen(response, exchange)
        return
    exchange.end()  # reached only if the guard caught an error


def reason_phrase(status: int) -> str:
    """Return the words that a server sends with a status, such as "Not Found"."""
    return _REASON_PHRASES.get(status, "")
