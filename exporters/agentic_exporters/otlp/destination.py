"""A collector's address, headers and credentials, from the arguments and OpenTelemetry's standard variables."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from opentelemetry.util.re import parse_env_headers

from agentic_exporters.support.guard import warn_once
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

PROTOCOLS = ("grpc", "http", "http/protobuf")
_COMPRESSIONS = ("none", "gzip", "deflate")
_MIN_CREDENTIAL = 6


def variable(name: str) -> str:
    """Return `OTEL_EXPORTER_OTLP_TRACES_<name>`, or else `OTEL_EXPORTER_OTLP_<name>`."""
    for_traces = os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}", "").strip()
    return for_traces or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "").strip()


def provided_credentials(protocol: str) -> Any:
    """Return the `requests.Session` or the gRPC credentials of the credential provider that the environment names.

    Such providers are plugins of OpenTelemetry's Python exporters, as for Google Cloud. With none, return None.
    """
    prefix = f"OTEL_PYTHON_EXPORTER_OTLP_{protocol}"
    name = os.environ.get(f"{prefix}_TRACES_CREDENTIAL_PROVIDER") or os.environ.get(f"{prefix}_CREDENTIAL_PROVIDER")
    if not name:
        return None
    from importlib.metadata import entry_points

    for entry in entry_points(group="opentelemetry_otlp_credential_provider", name=name):
        return entry.load()()
    raise ImportError(f"the credential provider {name!r} is not installed")


@dataclass(frozen=True)
class Destination:
    """A collector, and how to talk to it. The last three fields are paths of files."""

    url: str
    grpc: bool
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    timeout: float = 10.0
    compression: str = "none"
    certificate: str = ""
    client_certificate: str = ""
    client_key: str = ""

    @classmethod
    def parse(
        cls, endpoint: str, protocol: str | None, headers: Mapping[str, str] | None, exact: bool = False
    ) -> Destination:
        """Return the destination that the arguments and the variables name. With `exact`, the path is left as it is."""
        schemeless = "://" not in endpoint
        parts = urlsplit("//" + endpoint if schemeless else endpoint)
        try:
            port = parts.port
        except ValueError:
            raise_if_interruption()
            port = -1
        if port == -1 or not parts.hostname or " " in endpoint or parts.scheme not in ("", "http", "https"):
            raise ValueError("endpoint must look like http://host:port, https://host or host:port")
        if schemeless:
            parts = parts._replace(scheme=_default_scheme(parts.hostname, port))
        grpc = protocol == "grpc" or (protocol is None and port == 4317)
        path = parts.path.rstrip("/")
        if grpc:
            parts = parts._replace(path="")
        elif not (exact and path):
            parts = parts._replace(path=path if path.endswith("/v1/traces") else path + "/v1/traces")
        given = {**parse_env_headers(variable("HEADERS"), liberal=True), **(headers or {})}
        lower = {name.lower(): value for name, value in given.items()}  # gRPC refuses capitals in a header's name
        return cls(
            url=parts.geturl(),
            grpc=grpc,
            headers=tuple(sorted(lower.items())),
            timeout=_timeout(),
            compression=_compression(),
            certificate=variable("CERTIFICATE"),
            client_certificate=variable("CLIENT_CERTIFICATE"),
            client_key=variable("CLIENT_KEY"),
        )

    def without_credentials(self, text: str) -> str:
        """Mask our credentials in a collector's message, which may quote the key that it refuses."""
        parts = urlsplit(self.url)
        values = [value for _, value in self.headers]
        values += [value.partition(" ")[2] for value in values]  # what follows "Bearer"
        values += [parts.password or "", *(value for _, value in parse_qsl(parts.query))]
        for value in sorted(values, key=len, reverse=True):
            if len(value) >= _MIN_CREDENTIAL:
                text = text.replace(value, "[redacted]")
        return text

    def __str__(self) -> str:
        """Return the address without credentials, for messages."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _default_scheme(host: str, port: int | None) -> str:
    """Return the scheme for an endpoint that has none: TLS, unless the collector seems to be nearby."""
    insecure = variable("INSECURE").lower()
    if insecure in ("true", "false"):
        return "http" if insecure == "true" else "https"
    is_loopback = host in ("localhost", "::1") or host.startswith("127.")
    is_in_cluster = port in (4317, 4318) and "." not in host
    return "http" if is_loopback or is_in_cluster else "https"


def _timeout() -> float:
    """Return the timeout of a request. The variable is in seconds, as OpenTelemetry's Python exporters read it."""
    text = variable("TIMEOUT")
    if text:
        with suppress(ValueError):
            if 0 < float(text) < math.inf:
                return float(text)
        warn_once("OTEL_EXPORTER_OTLP_TIMEOUT", f"ignoring OTEL_EXPORTER_OTLP_TIMEOUT={text!r}: it must be seconds")
    return Destination.timeout


def _compression() -> str:
    name = variable("COMPRESSION").lower() or "none"
    if name in _COMPRESSIONS:
        return name
    valid = ", ".join(_COMPRESSIONS)
    warn_once("compression", f"ignoring OTEL_EXPORTER_OTLP_COMPRESSION={name!r}: it must be one of {valid}")
    return "none"
