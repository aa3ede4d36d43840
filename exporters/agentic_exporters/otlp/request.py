"""Puts encoded spans together as one OTLP request, and takes such a request apart."""

from collections.abc import Iterable, Iterator

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans

from agentic_exporters.otlp.item import Item

_HAS_LENGTH = 2  # protobuf's wire type for a nested message


def request_bytes(items: Iterable[Item]) -> bytes:
    """Return the encoded request that holds these spans.

    The spans' bytes are only joined. To parse them into one message and encode that would copy each value five times.
    """
    by_envelope: dict[bytes, list[bytes]] = {}
    for item in items:
        by_envelope.setdefault(item.envelope, []).append(item.span)
    pieces = []
    for envelope, spans in by_envelope.items():
        resource = ResourceSpans.FromString(envelope)
        scope = resource.scope_spans.pop()
        scope_spans = _nested(ResourceSpans.SCOPE_SPANS_FIELD_NUMBER, [scope.SerializeToString(), *spans])
        resource_spans = [resource.SerializeToString(), *scope_spans]
        pieces += _nested(ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER, resource_spans)
    return b"".join(pieces)


def items_in(request: bytes) -> Iterator[Item]:
    """Yield the spans of a request that `request_bytes` has made."""
    for message in ExportTraceServiceRequest.FromString(request).resource_spans:
        spans = [ScopeSpans(spans=[span]).SerializeToString() for span in message.scope_spans[0].spans]
        message.scope_spans[0].ClearField("spans")
        envelope = message.SerializeToString()
        yield from (Item(envelope, span) for span in spans)


def _nested(field_number: int, message: list[bytes]) -> list[bytes]:
    """Return a message's pieces as a field of another message: after the field's tag and the message's length."""
    return [_varint(field_number << 3 | _HAS_LENGTH), _varint(sum(map(len, message))), *message]


def _varint(number: int) -> bytes:
    """Return a number as protobuf writes it: seven bits a byte, lowest first. The top bit says that more follow."""
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
