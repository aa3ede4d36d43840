"""From an endpoint's name to OpenTelemetry's exporter for it."""

from __future__ import annotations

import functools
import logging
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.sdk.trace.export import SpanExporter

PROTOCOLS = ("grpc", "http", "http/protobuf")
_LOGGERS = (
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "opentelemetry.exporter.otlp.proto.grpc.exporter",
)


@dataclass(frozen=True)
class Destination:
    """A collector, and how to talk to it."""

    url: str
    grpc: bool
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @classmethod
    def parse(
        cls, endpoint: str, protocol: str | None, headers: Mapping[str, str] | None, exact: bool = False
    ) -> Destination:
        """With `exact`, a path in the endpoint is taken as it is."""
        schemeless = "://" not in endpoint
        parts = urlsplit("//" + endpoint if schemeless else endpoint)
        try:
            port = parts.port
        except ValueError:
            port = -1
        if port == -1 or not parts.hostname or " " in endpoint or parts.scheme not in ("", "http", "https"):
            raise ValueError("endpoint must look like http://host:port, https://host or host:port")
        if schemeless:
            local = parts.hostname in ("localhost", "::1") or parts.hostname.startswith("127.")
            plain = local or (port in (4317, 4318) and "." not in parts.hostname)
            parts = parts._replace(scheme="http" if plain else "https")
        grpc = protocol == "grpc" or (protocol is None and port == 4317)
        path = parts.path.rstrip("/")
        if grpc:
            parts = parts._replace(path="")
        elif not (exact and path):
            parts = parts._replace(path=path if path.endswith("/v1/traces") else path + "/v1/traces")
        # gRPC refuses capitals in a header's name.
        return cls(parts.geturl(), grpc, tuple((k.lower(), v) for k, v in (headers or {}).items()))

    def __str__(self) -> str:
        """The address without credentials, for messages."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def exporter_factory(self, **options: Any) -> Callable[[], SpanExporter]:
        """Import now and connect later: a background import can deadlock a fork."""
        headers = dict(self.headers) or None  # None lets the exporter read the standard variables
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(exporter_log)
        if self.grpc:
            from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc

            return functools.partial(grpc.OTLPSpanExporter, endpoint=self.url, headers=headers, **options)
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as http

        return functools.partial(http.OTLPSpanExporter, endpoint=self.url, headers=headers, **options)


class _ExporterLog(logging.Filter, threading.local):
    """The exporters log every retry. On our thread, those lines go to a listener, which warns once."""

    listener: Callable[[str], None] | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        if self.listener is None or record.levelno < logging.WARNING:
            return True
        self.listener(record.getMessage())
        return False


exporter_log = _ExporterLog()
