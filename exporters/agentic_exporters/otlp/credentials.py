"""The credential providers of OpenTelemetry's Python exporters, such as that for Google Cloud."""

import os
from typing import Any


def provided(protocol: str) -> Any:
    """The `requests.Session` or the gRPC credentials of the provider that the environment names, or None."""
    names = (f"OTEL_PYTHON_EXPORTER_OTLP_{protocol}{signal}_CREDENTIAL_PROVIDER" for signal in ("_TRACES", ""))
    if (name := next(filter(None, map(os.environ.get, names)), None)) is None:
        return None
    from importlib.metadata import entry_points

    for entry in entry_points(group="opentelemetry_otlp_credential_provider", name=name):
        return entry.load()()
    raise ImportError(f"the credential provider {name!r} is not installed")
