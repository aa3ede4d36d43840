"""The HTTP client for a collector that needs a proxy, a client certificate, a login or a credential provider."""

from typing import Any

import requests

from agentic_exporters.otlp.answers import MAX_BODY
from agentic_exporters.otlp.deadline import enable_deadlines
from agentic_exporters.otlp.destination import Destination, provided_credentials
from agentic_exporters.otlp.http_client import InvalidHeaderError, Response, gevent_pool_options, start_of_body


class RequestsClient:
    """Posts through a `requests.Session`. It reads the environment only when it is made."""

    def __init__(self, destination: Destination, headers: dict[str, str]) -> None:
        requests.Request("POST", "http://localhost").prepare()  # imports what a first request would
        self._headers = headers
        self._session: requests.Session | None = None
        self._inherited: list[requests.Session] = []  # a parent's, kept so that collection doesn't close them
        with requests.Session() as session:
            settings = session.merge_environment_settings(
                destination.url, {}, False, destination.certificate or True, _client_certificate(destination)
            )
        self._options: dict[str, Any] = {
            **settings,
            "auth": None if "authorization" in headers else requests.utils.get_netrc_auth(destination.url),
            "timeout": destination.timeout,
            "allow_redirects": False,
            "stream": True,
        }

    def post(self, url: str, body: bytes) -> Response:
        session = self._session
        if session is None:
            session = _new_session()
            self._session = session
        starts: list[bytes] = []

        # In a hook, since requests reads the whole body of a redirect before it returns, even one it doesn't follow.
        def read(response: requests.Response, **_: object) -> None:
            with response:
                starts.append(start_of_body(response.iter_content(MAX_BODY)))

        try:
            response = session.post(url, body, headers=self._headers, hooks={"response": read}, **self._options)
        except requests.exceptions.InvalidHeader:
            raise InvalidHeaderError from None
        return Response(response.status_code, response.reason, response.headers, starts[-1])

    def disconnect(self, close: bool) -> None:
        session = self._session
        self._session = None
        if session is not None and close:
            session.close()
        elif session is not None:
            self._inherited.append(session)


class _GeventAdapter(requests.adapters.HTTPAdapter):
    """An adapter whose pools work once gevent has patched `ssl`."""

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        options.update(gevent_pool_options())
        super().init_poolmanager(*args, **options)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        options.update(gevent_pool_options())
        return super().proxy_manager_for(proxy, **options)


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
        if gevent_pool_options():
            session.mount("https://", _GeventAdapter())
    session.trust_env = False
    for adapter in session.adapters.values():  # they stay, since a credential provider may have mounted its own
        if isinstance(adapter, requests.adapters.HTTPAdapter):
            _enable_deadlines_on(adapter)
    return session


def _enable_deadlines_on(adapter: Any) -> None:
    """Hook `cert_verify`, which an adapter calls with the connection pool of each request, direct or proxied."""
    cert_verify = adapter.cert_verify

    def prepare_pool(pool: Any, *args: object, **options: object) -> None:
        enable_deadlines(pool)
        cert_verify(pool, *args, **options)

    adapter.cert_verify = prepare_pool
