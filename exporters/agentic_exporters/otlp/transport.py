"""Chooses the transport for a destination: HTTP, gRPC or the application's `SpanExporter`."""

from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from agentic_exporters.otlp.destination import Destination
from agentic_exporters.otlp.item import Item, Outcome, Transport, Verdict


class ExporterTransport:
    """Sends through a `SpanExporter`, which reports only success or failure. The application shuts it down."""

    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter

    def send(self, items: list[Item]) -> Outcome:
        result = self._exporter.export([item.original for item in items if item.original is not None])
        if result is SpanExportResult.FAILURE:
            return Outcome(Verdict.FAILED, "the exporter failed")
        return Outcome(Verdict.ACCEPTED)

    def disconnect(self, close: bool) -> None:
        pass


def transport_to(destination: Destination | SpanExporter) -> Transport:
    """Return a transport that connects later. Its module is imported now: a background import can deadlock a fork."""
    if not isinstance(destination, Destination):
        return ExporterTransport(destination)
    if destination.grpc:
        from agentic_exporters.otlp.over_grpc import GrpcTransport

        return GrpcTransport(destination)
    from agentic_exporters.otlp.over_http import HttpTransport

    return HttpTransport(destination)
