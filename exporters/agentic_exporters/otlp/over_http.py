"""OTLP over HTTP."""

import codecs
import email.utils
import gzip
import ssl
import sys
import time
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from agentic_exporters.otlp.answers import MAX_BODY, outcome_of_success, text_of
from agentic_exporters.otlp.deadline import deadline_in, enable_deadlines
from agentic_exporters.otlp.destination import Destination, provided_credentials
from agentic_exporters.otlp.item import Item, Outcome, Verdict
from agentic_exporters.otlp.request import request_bytes

_COMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": lambda body: gzip.compress(body, 1),
    "deflate": lambda body: zlib.compress(body, 1),
}
_MAX_REDIRECTS = 3


class HttpTransport:
    """Sends requests over HTTP.

    It looks up proxies, certificates and `.netrc` when it is made: on macOS that can crash a forked child.
    """

    def __init__(self, destination: Destination) -> None:
        _import_ahead()
        self._destination = destination
        self._session: requests.Session | None = None
        self._inherited: list[requests.Session] = []  # a parent's, kept so that collection doesn't close them
        self._headers = {"user-agent": "agentic-trace", **dict(destination.headers)}
        self._headers["content-type"] = "application/x-protobuf"
        if destination.compression != "none":
            self._headers["content-encoding"] = destination.compression
        with requests.Session() as session:
            self._options: dict[str, Any] = session.merge_environment_settings(
                destination.url, {}, False, destination.certificate or True, _client_certificate(destination)
            )
        self._auth = None if "authorization" in self._headers else requests.utils.get_netrc_auth(destination.url)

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
                    response, answer = self._post(url, body)
                    target = urljoin(url, response.headers.get("location", ""))
                    if response.status_code not in (307, 308) or not _may_follow(url, target):
                        break
                    url = target
        except requests.exceptions.InvalidHeader:  # its message quotes the value
            return Outcome(Verdict.FAILED, "a header has a character that HTTP doesn't allow")
        except (requests.RequestException, OSError) as error:
            return _unanswered(error)
        return _outcome(response, answer)

    def disconnect(self, close: bool) -> None:
        session = self._session
        self._session = None
        if session is not None and close:
            session.close()
        elif session is not None:
            self._inherited.append(session)

    def _post(self, url: str, body: bytes) -> tuple[requests.Response, bytes]:
        """Send one request. Return the response and the start of its body."""
        session = self._session
        if session is None:
            session = _new_session()
            self._session = session
        answers: list[bytes] = []

        def read(response: requests.Response, **_: object) -> None:
            answers.append(_read_body(response))

        # In a hook, since requests reads the whole body of a redirect before it returns, even one it doesn't follow.
        options = {**self._options, "timeout": self._destination.timeout, "allow_redirects": False, "stream": True}
        response = session.post(url, body, headers=self._headers, auth=self._auth, hooks={"response": read}, **options)
        return response, answers[-1]


class _GeventAdapter(requests.adapters.HTTPAdapter):
    """An adapter that makes its own TLS contexts. Those of a urllib3 imported before gevent's patch recurse."""

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options, ssl_context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, **options, ssl_context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


def _import_ahead() -> None:
    """Import the modules that a first request would, since importing fails while Python finalizes."""
    requests.Request("POST", "http://localhost").prepare()
    codecs.lookup("idna")
    weakref.finalize(_import_ahead, int).detach()


def _client_certificate(destination: Destination) -> str | tuple[str, str] | None:
    """Return the paths of the client's certificate and key, in the form that `requests` takes."""
    if not destination.client_certificate:
        return None
    if not destination.client_key:
        return destination.client_certificate
    return destination.client_certificate, destination.client_key


def _new_session() -> requests.Session:
    session: requests.Session | None = provided_credentials("HTTP")
    if session is None:
        session = requests.Session()
        monkey = sys.modules.get("gevent.monkey")
        if monkey is not None and monkey.is_module_patched("ssl"):
            session.mount("https://", _GeventAdapter())
    session.trust_env = False
    enable_deadlines(session)
    return session


def _read_body(response: requests.Response) -> bytes:
    """Return the start of a body that may have no end."""
    body = bytearray()
    with response:
        for chunk in response.iter_content(MAX_BODY):
            body += chunk
            if len(body) >= MAX_BODY:
                break
    return bytes(body[:MAX_BODY])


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


def _outcome(response: requests.Response, body: bytes) -> Outcome:
    status = response.status_code
    if status < 300:
        return outcome_of_success(body, response.headers.get("content-type", ""))
    if status < 400:
        target = urlsplit(response.headers.get("location", ""))
        return Outcome(Verdict.FAILED, f"status {status}, a redirect to {target.hostname or ''}{target.path}")
    cause = f"status {status} {response.reason}".strip()
    if body:
        cause += f": {text_of(body)}"
    return Outcome(Verdict.TOO_LARGE if status == 413 else Verdict.FAILED, cause, _retry_after(response))


def _retry_after(response: requests.Response) -> float | None:
    """Return the seconds of a `Retry-After` header, which holds a number or a date."""
    text = response.headers.get("retry-after", "").strip()
    with suppress(ValueError, OverflowError):
        return int(text) if text.isdecimal() else email.utils.parsedate_to_datetime(text).timestamp() - time.time()
    return None
