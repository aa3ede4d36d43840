"""Posts over HTTP with `requests`: for TLS, proxies, `.netrc` and credential providers."""

import codecs
import functools
import ssl
import sys
import weakref
from typing import Any

import requests

from agentic_exporters.otlp.answers import MAX_BODY
from agentic_exporters.otlp.deadline import DeadlineConnection
from agentic_exporters.otlp.destination import Destination, provided_credentials
from agentic_exporters.otlp.http_plain import BadHeaderError, Response


class RequestsClient:
    """Posts through a `requests.Session`.

    It looks up proxies, certificates and `.netrc` when it is made: on macOS that can crash a forked child.
    """

    def __init__(self, destination: Destination, headers: dict[str, str]) -> None:
        _import_ahead()
        self._destination = destination
        self._headers = headers
        self._session: requests.Session | None = None
        self._inherited: list[requests.Session] = []  # a parent's, kept so that collection doesn't close them
        with requests.Session() as session:
            self._options: dict[str, Any] = session.merge_environment_settings(
                destination.url, {}, False, destination.certificate or True, _client_certificate(destination)
            )
        self._auth = None if "authorization" in self._headers else requests.utils.get_netrc_auth(destination.url)

    def disconnect(self, close: bool) -> None:
        session = self._session
        self._session = None
        if session is not None and close:
            session.close()
        elif session is not None:
            self._inherited.append(session)

    def post(self, url: str, body: bytes) -> Response:
        session = self._session
        if session is None:
            session = _new_session()
            self._session = session
        answers: list[bytes] = []

        def read(response: requests.Response, **_: object) -> None:
            answers.append(_read_body(response))

        # In a hook, since requests reads the whole body of a redirect before it returns, even one it doesn't follow.
        options = {**self._options, "timeout": self._destination.timeout, "allow_redirects": False, "stream": True}
        try:
            response = session.post(
                url, body, headers=self._headers, auth=self._auth, hooks={"response": read}, **options
            )
        except requests.exceptions.InvalidHeader:
            raise BadHeaderError from None
        return Response(response.status_code, response.reason, dict(response.headers.lower_items()), answers[-1])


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
    _enable_deadlines(session)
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


def _enable_deadlines(session: requests.Session) -> None:
    """Make a session obey `deadline_in`. Its adapters stay, since a credential provider may have mounted its own."""
    for adapter in session.adapters.values():
        if isinstance(adapter, requests.adapters.HTTPAdapter):
            _enable_on_adapter(adapter)


def _enable_on_adapter(adapter: Any) -> None:
    """Hook `cert_verify`, which an adapter calls with the connection pool of each request, direct or proxied."""
    cert_verify = adapter.cert_verify

    def prepare_pool(pool: Any, *args: object, **options: object) -> None:
        pool.ConnectionCls = _with_deadline(pool.ConnectionCls)
        cert_verify(pool, *args, **options)

    adapter.cert_verify = prepare_pool


@functools.cache
def _with_deadline(connection_class: type) -> type:
    if issubclass(connection_class, DeadlineConnection):
        return connection_class
    return type(connection_class.__name__, (connection_class, DeadlineConnection), {})
