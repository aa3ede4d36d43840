"""The HTTP client for a collector that is reached directly. It spares most programs the import of `requests`."""

import urllib3

from agentic_exporters.otlp.answers import MAX_BODY
from agentic_exporters.otlp.deadline import enable_deadlines
from agentic_exporters.otlp.http_client import InvalidHeaderError, Response, gevent_pool_options, start_of_body
from agentic_exporters.support.interruptions import raise_if_interruption


class Urllib3Client:
    """Posts straight to the collector. `authorities` is the file of the certificates that it trusts."""

    def __init__(self, headers: dict[str, str], timeout: float, authorities: str) -> None:
        self._headers = headers
        self._timeout = timeout
        self._authorities = authorities
        self._pools: urllib3.PoolManager | None = None
        self._inherited: list[urllib3.PoolManager] = []  # a parent's, kept so that collection doesn't close them

    def post(self, url: str, body: bytes) -> Response:
        pools = self._pools
        if pools is None:
            pools = urllib3.PoolManager(ca_certs=self._authorities, **gevent_pool_options())
            self._pools = pools
        enable_deadlines(pools.connection_from_url(url))
        try:
            response = pools.urlopen(
                "POST",
                url,
                body=body,
                headers=self._headers,
                timeout=self._timeout,
                retries=False,
                redirect=False,
                preload_content=False,
                enforce_content_length=True,  # the default only since urllib3 2
            )
        except urllib3.exceptions.HTTPError:  # one about the URL is a `ValueError` too
            raise
        except ValueError:  # `http.client` has refused a header
            raise_if_interruption()
            raise InvalidHeaderError from None
        try:
            start = start_of_body(response.stream(MAX_BODY, decode_content=True))
        finally:
            response.close()  # this leaves the connection open if the body was read to its end
            response.release_conn()
        return Response(response.status, response.reason or "", response.headers, start)

    def disconnect(self, close: bool) -> None:
        pools = self._pools
        self._pools = None
        if pools is not None and close:
            pools.clear()
        elif pools is not None:
            self._inherited.append(pools)
