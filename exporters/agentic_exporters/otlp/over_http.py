"""OTLP over HTTP."""

import codecs
import email.utils
import gzip
import os
import ssl
import sys
import time
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

import certifi
from urllib3.exceptions import HTTPError

from agentic_exporters.otlp.answers import outcome_of_success, text_of
from agentic_exporters.otlp.deadline import deadline_in
from agentic_exporters.otlp.destination import Destination, credential_provider
from agentic_exporters.otlp.http_client import Client, InvalidHeaderError, Response
from agentic_exporters.otlp.item import Item, Outcome, Verdict
from agentic_exporters.otlp.request import request_bytes
from agentic_exporters.otlp.urllib3_client import Urllib3Client

_COMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": lambda body: gzip.compress(body, 1),
    "deflate": lambda body: zlib.compress(body, 1),
}
_MAX_REDIRECTS = 3
_NETRC_FILES = ("~/.netrc", "~/_netrc")


class HttpTransport:
    """Sends requests over HTTP.

    It looks up proxies, certificates and `.netrc` when it is made: on macOS that can crash a forked child.
    """

    def __init__(self, destination: Destination) -> None:
        _import_ahead()
        self._destination = destination
        self._client = _new_client(destination)

    def send(self, items: list[Item]) -> Outcome:
        outcome = self._export(request_bytes(items))
        outcome.cause = self._destination.without_credentials(outcome.cause)
        return outcome

    def _export(self, request: bytes) -> Outcome:
        body = _COMPRESS[self._destination.compression](request)
        url = self._destination.url
        try:
            with deadline_in(self._destination.timeout):
                for _ in range(_MAX_REDIRECTS + 1):
                    response = self._client.post(url, body)
                    target = urljoin(url, response.headers.get("location", ""))
                    if response.status not in (307, 308) or not _may_follow(url, target):
                        break
                    url = target
        except InvalidHeaderError:
            return Outcome(Verdict.FAILED, "a header has a character that HTTP doesn't allow")
        except (HTTPError, OSError) as error:
            return _unanswered(error)
        return _outcome(response)

    def disconnect(self, close: bool) -> None:
        self._client.disconnect(close)


def _import_ahead() -> None:
    """Import the modules that a first request would, since importing fails while Python finalizes."""
    codecs.lookup("idna")
    weakref.finalize(_import_ahead, int).detach()


def _new_client(destination: Destination) -> Client:
    headers = {"user-agent": "agentic-trace", "accept": "*/*", **dict(destination.headers)}
    headers["content-type"] = "application/x-protobuf"
    if destination.compression != "none":
        headers["content-encoding"] = destination.compression
    authorities = _authorities(destination)
    if os.path.isfile(authorities) and not _may_need_requests(destination):
        return Urllib3Client(headers, destination.timeout, authorities)
    from agentic_exporters.otlp.requests_client import RequestsClient

    return RequestsClient(destination, headers)


def _authorities(destination: Destination) -> str:
    """Return the path of the certificates to trust, as `requests` would choose it."""
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return destination.certificate or bundle or certifi.where()


def _may_need_requests(destination: Destination) -> bool:
    """Whether anything is set that `requests` acts on and urllib3 doesn't. Whether it applies is left to `requests`."""
    has_login = "@" in destination.url
    has_netrc = "NETRC" in os.environ or any(os.path.exists(os.path.expanduser(path)) for path in _NETRC_FILES)
    has_certificate = bool(destination.client_certificate)
    has_provider = bool(credential_provider("HTTP"))
    needs_idna = not destination.url.isascii()  # urllib3 would import that only at the first request
    return has_login or has_netrc or has_certificate or has_provider or needs_idna or _has_proxy()


def _has_proxy() -> bool:
    """Whether a variable names a proxy, or the system's settings do. Only macOS and Windows have such settings."""
    if sys.platform not in ("darwin", "win32") and not any(name.lower().endswith("_proxy") for name in os.environ):
        return False
    from urllib.request import getproxies  # slow to import

    return not getproxies().keys().isdisjoint(("http", "https", "all"))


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
