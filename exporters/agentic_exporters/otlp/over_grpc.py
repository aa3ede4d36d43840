"""OTLP over gRPC."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from agentic_exporters.otlp.answers import outcome_of_success
from agentic_exporters.otlp.destination import Destination, provided_credentials
from agentic_exporters.otlp.item import Item, Outcome, Verdict
from agentic_exporters.otlp.request import request_bytes

_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_COMPRESSIONS = {
    "none": grpc.Compression.NoCompression,
    "gzip": grpc.Compression.Gzip,
    "deflate": grpc.Compression.Deflate,
}
# The queue decides when to try again, so a new channel mustn't inherit the wait of an earlier one.
_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.primary_user_agent", "agentic-trace")]


class GrpcTransport:
    """Sends requests over gRPC. It connects at the first request, so that a prefork server forks without a channel."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._channel: grpc.Channel | None = None
        self._inherited: list[grpc.Channel] = []  # a parent's, kept so that collection doesn't close them

    def send(self, items: list[Item]) -> Outcome:
        outcome = self._export(request_bytes(items))
        outcome.cause = self._destination.without_credentials(outcome.cause)
        return outcome

    def _export(self, request: bytes) -> Outcome:
        destination = self._destination
        try:
            channel = self._channel
            if channel is None:
                channel = self._connect()
                self._channel = channel
            export = channel.unary_unary(_EXPORT)
            body = export(request, metadata=destination.headers, timeout=destination.timeout)
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                self.disconnect(close=True)
            return _outcome(error)
        return outcome_of_success(body)

    def disconnect(self, close: bool) -> None:
        channel = self._channel
        self._channel = None
        if channel is not None and close:
            channel.close()
        elif channel is not None:
            self._inherited.append(channel)

    def _connect(self) -> grpc.Channel:
        destination = self._destination
        parts = urlsplit(destination.url)
        compression = _COMPRESSIONS[destination.compression]
        if parts.scheme == "http":
            return grpc.insecure_channel(parts.netloc, _OPTIONS, compression)
        paths = (destination.certificate, destination.client_key, destination.client_certificate)
        files = [Path(path).read_bytes() if path else None for path in paths]
        credentials = provided_credentials("GRPC") or grpc.ssl_channel_credentials(*files)
        return grpc.secure_channel(parts.netloc, credentials, _OPTIONS, compression)


def _outcome(error: grpc.RpcError) -> Outcome:
    code = error.code().name
    details = error.details() or ""
    wait = _retry_delay(error)
    # Quotas use this code too.
    is_size = code == "RESOURCE_EXHAUSTED" and wait is None and ("larger than" in details or "too large" in details)
    return Outcome(Verdict.TOO_LARGE if is_size else Verdict.FAILED, f"{code}: {details}", wait)


def _retry_delay(error: grpc.RpcError) -> float | None:
    """Return the seconds of pause that the collector asks for in a `RetryInfo`."""
    info = RetryInfo()
    trailers = dict(error.trailing_metadata() or ())
    with suppress(Exception):
        info.ParseFromString(trailers.get("google.rpc.retryinfo-bin", b""))
        for detail in Status.FromString(trailers.get("grpc-status-details-bin", b"")).details:
            detail.Unpack(info)
    return info.retry_delay.ToTimedelta().total_seconds() if info.HasField("retry_delay") else None
