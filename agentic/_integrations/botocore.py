"""The integrations for `botocore`, whose model calls are recorded, and for `aiobotocore`, which is only watched.

Both libraries retry on any error of the HTTP client below them. So they are hooked themselves, above that client.
"""

import functools
import json
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Protocol

from agentic._formats.recognize import Outgoing, lowercase_headers
from agentic._integrations import raw_bodies, sending
from agentic._integrations.base import Integration
from agentic._integrations.exchange import Exchange, may_record
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch
from agentic._runtime.intercept import Response
from agentic_exporters.support.interruptions import suppress

_TRACER_FRAME = True


class _PreparedRequest(Protocol):
    """The fields that are read from botocore's `AWSPreparedRequest`."""

    method: str
    url: str
    headers: object
    body: object
    stream_output: bool


class _AwsResponse(Protocol):
    """The fields that are used of botocore's `AWSResponse`."""

    status_code: int
    headers: Mapping[str, str]
    content: bytes
    raw: object


def send(
    httpsession: ModuleType, session: object, original: Callable[..., _AwsResponse], request: _PreparedRequest
) -> _AwsResponse:
    """Replace `URLLib3Session.send`. A model call is recorded, and a replay or a recovery may answer it."""
    with sending.Attempt() as attempt:
        exchange = attempt.begin(lambda: _outgoing(request)) if may_record(request.method, request.url) else None
        if exchange is None:
            with watched(lambda: _outgoing(request)):
                return original(request)
        response: _AwsResponse = sending.send(
            exchange,
            send_live=functools.partial(original, request),
            make_response=functools.partial(_response, httpsession.botocore, request),
            listen=functools.partial(_listen, request),
        )
        return response


async def async_send(
    botocore: ModuleType, session: object, original: Callable[..., Any], request: _PreparedRequest
) -> object:
    with watched(lambda: _outgoing(request)):
        return await original(request)


def _outgoing(request: _PreparedRequest) -> Outgoing:
    return Outgoing(request.method, request.url, lowercase_headers(request.headers), request.body)


def _response(botocore: ModuleType, request: _PreparedRequest, recorded: Response) -> _AwsResponse:
    """Make the response to a request that is answered from a saved run."""
    body = raw_bodies.RecordedBody(recorded)
    response: _AwsResponse = botocore.awsrequest.AWSResponse(request.url, recorded.status, recorded.headers, body)
    return response


def _listen(request: _PreparedRequest, response: _AwsResponse, exchange: Exchange) -> None:
    """Pass a response's body to the exchange: now if botocore reads it itself, or else as the program reads it."""
    if request.stream_output and response.status_code < 300:
        response.raw = raw_bodies.tapped(response.raw, exchange, response.status_code)
    elif request.stream_output:
        rewrite = functools.partial(_with_error_type, response.headers)
        response.raw = raw_bodies.tapped(response.raw, exchange, response.status_code, rewrite)
    else:
        exchange.received_whole(response.status_code, _with_error_type(response.headers, response.content))


def _with_error_type(headers: Mapping[str, str], body: bytes) -> bytes:
    """Return a body with the type of its error, if it is an error's.

    AWS sends the type in a header. Under `__type` it shows in the recorded error, and botocore finds it there too.
    """
    error_type = headers.get("x-amzn-errortype")
    if error_type:
        with suppress(ValueError, TypeError):
            return json.dumps({**json.loads(body), "__type": error_type.partition(":")[0]}).encode()
    return body


_PATCHES = [Patch("botocore.httpsession", "URLLib3Session", "send", send)]
BOTOCORE = Integration(module="botocore", tested_versions=("1.45",), patches={"record": _PATCHES, "watch": _PATCHES})
AIOBOTOCORE = Integration(
    module="aiobotocore",
    tested_versions=(),  # no test extra installs it
    patches={"watch": [Patch("aiobotocore.httpsession", "AIOHTTPSession", "send", async_send)]},
)
