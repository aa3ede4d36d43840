"""OTLP over HTTP."""

import email.utils
import gzip
import http.client
import ssl
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol
from urllib.parse import urljoin, urlsplit

from agentic_exporters.otlp.answers import outcome_of_success, text_of
from agentic_exporters.otlp.deadline import deadline_in
from agentic_exporters.otlp.destination import Destination
from agentic_exporters.otlp.encode import request_of
from agentic_exporters.otlp.http_plain import BadHeaderError, PlainClient, Response, is_plain
from agentic_exporters.otlp.item import Item, Outcome, Verdict

_COMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": lambda body: gzip.compress(body, 1),
    "deflate": lambda body: zlib.compress(body, 1),
}
_MAX_REDIRECTS = 3


class _Client(Protocol):
    """Sends single requests, and follows no redirect."""

    def post(self, url: str, body: bytes) -> Response: ...
    def disconnect(self, close: bool) -> None: ...


class HttpTransport:
    """Sends requests over HTTP."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._headers = {"user-agent": "agentic-trace", **dict(destination.headers)}
        self._headers["content-type"] = "application/x-protobuf"
        if destination.compression != "none":
            self._headers["content-encoding"] = destination.compression
        self._client = PlainClient(destination, self._headers) if is_plain(destination) else self._full_client()

    def _full_client(self) -> _Client:
        from agentic_exporters.otlp.http_requests import RequestsClient

        return RequestsClient(self._destination, self._headers)

    def send(self, items: list[Item]) -> Outcome:
        outcome = self._export(request_of(items).SerializeToString())
        outcome.cause = self._destination.without_credentials(outcome.cause)
        return outcome

    def _export(self, request: bytes) -> Outcome:
        body = _COMPRESS[self._destination.compression](request)
        url = self._destination.url
        try:
            with deadline_in(self._destination.timeout):
                for _ in range(_MAX_REDIRECTS + 1):
                    response = self._post(url, body)
                    if response.status not in (307, 308):
                        break
                    target = urljoin(url, response.headers.get("location", ""))
                    if not _may_follow(url, target):
                        break
                    url = target
        except BadHeaderError:
            return Outcome(Verdict.FAILED, "a header has a character that HTTP doesn't allow")
        except (OSError, http.client.HTTPException) as error:  # those of `requests` are `OSError`s
            return _unanswered(error)
        return _outcome(response)

    def _post(self, url: str, body: bytes) -> Response:
        client = self._client
        if isinstance(client, PlainClient) and urlsplit(url).scheme != "http":  # after a redirect to TLS
            self._client = self._full_client()
            client.disconnect(close=True)
        return self._client.post(url, body)

    def disconnect(self, close: bool) -> None:
        self._client.disconnect(close)


def _may_follow(url: str, target: str) -> bool:
    """Whether a redirect is safe. The headers hold keys, so they go to no other host, and never from TLS to plain."""
    old = urlsplit(url)
    new = urlsplit(target)
    return new.hostname == old.hostname and new.scheme in (old.scheme, "https")


def _unanswered(error: BaseException) -> Outcome:
    """Return the failure of a request that got no answer. It names the innermost cause: outer ones quote the URL."""
    while True:
        inner = error.__cause__ or error.__context__
        if inner is None:
            break
        error = inner
    if error.args and isinstance(error.args[0], ssl.SSLError):  # urllib3 wraps these without chaining them
        error = error.args[0]
    return Outcome(Verdict.FAILED, f"{type(error).__name__}: {getattr(error, 'strerror', None) or error}")


def _outcome(response: Response) -> Outcome:
    status = response.status
    body = response.body
    if status < 300:
        return outcome_of_success(body, response.headers.get("content-type", ""))
    if status < 400:
        target = urlsplit(response.headers.get("location", ""))
        return Outcome(Verdict.FAILED, f"status {status}, a redirect to {target.hostname or ''}{target.path}")
    cause = f"status {status} {response.reason}".strip()
    if body:
        cause += f": {text_of(body)}"
    return Outcome(Verdict.TOO_LARGE if status == 413 else Verdict.FAILED, cause, _retry_after(response))


def _retry_after(response: Response) -> float | None:
    """Return the seconds of a `Retry-After` header, which holds a number or a date."""
    text = response.headers.get("retry-after", "").strip()
    with suppress(ValueError, OverflowError):
        return int(text) if text.isdecimal() else email.utils.parsedate_to_datetime(text).timestamp() - time.time()
    return None
