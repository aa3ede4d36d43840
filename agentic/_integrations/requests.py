"""The integration for `requests`, which records model calls. Its other requests are watched in `urllib3`.

The hook is on `Session.send`, above the adapters, so that it sees a custom adapter's replies and a mock's.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, Any

from agentic._formats.recognize import Outgoing, lowercase_headers
from agentic._integrations import raw_bodies, sending
from agentic._integrations.base import Integration
from agentic._integrations.exchange import Exchange, may_record
from agentic._integrations.patching import Patch
from agentic._runtime.intercept import Response
from agentic_exporters.support.interruptions import suppress

if TYPE_CHECKING:
    from requests import PreparedRequest
    from requests import Response as RequestsResponse

_TRACER_FRAME = True


def send(
    requests: ModuleType,
    session: object,
    original: Callable[..., RequestsResponse],
    request: PreparedRequest,
    **options: object,
) -> RequestsResponse:
    """Replace `Session.send`. A model call is recorded, and a replay or a recovery may answer it."""
    with sending.Attempt() as attempt:
        exchange = None
        if isinstance(request, requests.PreparedRequest) and may_record(str(request.method), request.url):
            exchange = attempt.begin(lambda: _outgoing(request))
        if exchange is None:
            return original(request, **options)
        rejected: list[RequestsResponse] = []
        with _noting_rejections(request, rejected):
            return sending.send(
                exchange,
                send_live=functools.partial(original, request, **options),
                make_response=functools.partial(_response, requests, request, options),
                listen=_listen,
                rejected=rejected,
            )


@contextmanager
def _noting_rejections(request: PreparedRequest, rejected: list[RequestsResponse]) -> Iterator[None]:
    """Have a response added to `rejected` if one of the request's hooks raises at it."""
    hooks = request.hooks
    if not hooks or not hooks.get("response"):
        yield
        return
    request.hooks = {**hooks, "response": [functools.partial(_run_hooks, hooks, rejected)]}
    try:
        yield
    finally:
        request.hooks = hooks


def _run_hooks(
    hooks: Any, rejected: list[RequestsResponse], response: RequestsResponse, **options: Any
) -> RequestsResponse:
    """Run the program's response hooks. If one raises, read the body, which the program may still ask for."""
    from requests.hooks import dispatch_hook  # the client has imported it

    try:
        handled: RequestsResponse = dispatch_hook("response", hooks, response, **options)
    except Exception:
        with suppress(Exception):
            if not response.ok or not options.get("stream"):
                response.content  # noqa: B018
                rejected.append(response)
        raise
    return handled


def _outgoing(request: PreparedRequest) -> Outgoing:
    return Outgoing(str(request.method), str(request.url), lowercase_headers(request.headers), request.body)


def _response(
    requests: ModuleType, request: PreparedRequest, options: dict[str, object], recorded: Response
) -> RequestsResponse:
    """Make the response to a request that is answered from a saved run."""
    with closing(requests.adapters.HTTPAdapter()) as adapter:
        built = adapter.build_response(request, raw_bodies.RecordedBody(recorded))
    hook_options = {name: value for name, value in options.items() if name != "allow_redirects"}
    response: RequestsResponse = requests.hooks.dispatch_hook("response", request.hooks, built, **hook_options)
    if not options.get("stream"):
        response.content  # noqa: B018 (this reads the body, as `Session.send` does)
    return response


def _listen(response: RequestsResponse, exchange: Exchange) -> None:
    """Pass a response's body to the exchange: now if it has been read, or else as the program reads it."""
    body = vars(response)["_content"]
    if body is False:
        response.raw = raw_bodies.tapped(response.raw, exchange, response.status_code)
    else:
        exchange.received_whole(response.status_code, body or b"")


REQUESTS = Integration(
    module="requests",
    tested_versions=("2.34",),
    patches={"record": [Patch("requests", "Session", "send", send)]},
)
