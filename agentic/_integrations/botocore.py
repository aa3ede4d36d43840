"""The integrations for `botocore` and `aiobotocore`, which watch for unrecorded requests.

Both libraries retry on any error of the HTTP client below them. So they are hooked themselves, above that client.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Protocol

from agentic._formats.recognize import Outgoing, lowercase_headers
from agentic._integrations.base import Integration
from agentic._integrations.intercepting import watched
from agentic._integrations.patching import Patch

_TRACER_FRAME = True


class _PreparedRequest(Protocol):
    """The fields that are read from botocore's `AWSPreparedRequest`."""

    method: str
    url: str
    headers: object
    body: object


def send(botocore: ModuleType, session: object, original: Callable[..., Any], request: _PreparedRequest) -> object:
    with watched(lambda: _outgoing(request)):
        return original(request)


async def async_send(
    botocore: ModuleType, session: object, original: Callable[..., Any], request: _PreparedRequest
) -> object:
    with watched(lambda: _outgoing(request)):
        return await original(request)


def _outgoing(request: _PreparedRequest) -> Outgoing:
    return Outgoing(request.method, request.url, lowercase_headers(request.headers), request.body)


BOTOCORE = Integration(
    module="botocore",
    tested_versions=("1.45",),
    patches={"watch": [Patch("botocore.httpsession", "URLLib3Session", "send", send)]},
)
AIOBOTOCORE = Integration(
    module="aiobotocore",
    tested_versions=(),  # no test extra installs it
    patches={"watch": [Patch("aiobotocore.httpsession", "AIOHTTPSession", "send", async_send)]},
)
