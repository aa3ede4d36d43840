"""A collector, and all that the arguments and the standard variables say of how to reach it."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from opentelemetry.util.re import parse_env_headers

from agentic_exporters.support.guard import warn_once
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

PROTOCOLS = ("grpc", "http", "http/protobuf")
_COMPRESSIONS = ("none", "gzip", "deflate")


def variable(name: str) -> str:
    """`OTEL_EXPORTER_OTLP_TRACES_<name>`, else `OTEL_EXPORTER_OTLP_<name>`."""
    values = (os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}{name}", "").strip() for signal in ("TRACES_", ""))
    return next(filter(None, values), "")


@dataclass(frozen=True)
class Destination:
    """A collector, and how to talk to it. The three last fields are paths."""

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
        """With `exact`, a path in the endpoint is taken as it is. The variables fill in the rest."""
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
            is_local = parts.hostname in ("localhost", "::1") or parts.hostname.startswith("127.")
            is_plain = is_local or (port in (4317, 4318) and "." not in parts.hostname)
            is_plain = {"true": True, "false": False}.get(variable("INSECURE").lower(), is_plain)
            parts = parts._replace(scheme="http" if is_plain else "https")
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

    def __str__(self) -> str:
        """The address without credentials, for messages."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _timeout() -> float:
    """In seconds, as OpenTelemetry's Python exporters read it."""
    if text := variable("TIMEOUT"):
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
