"""Cuts an encoded span to the limits just before it is sent, whoever made it and however long it has waited."""

import base64
import json
from collections.abc import Iterable

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from agentic_exporters.otlp.item import NAME_BYTES, Item, Limits, cut_text

_MAX_ESCAPE = 6  # a backend may store a list as JSON, in which one byte can become six
_MIN_ATTRIBUTE_BYTES = 256
_MIN_WHOLE_ATTRIBUTES = 8  # however high their limit is set, a span has room for so many


def within_limits(item: Item, limits: Limits) -> Item:
    """Return the span cut to the limits; or the item itself, if it is too small to be past any limit."""
    limit = limits.attribute_bytes
    most_stored = len(item.span) if item.is_plain else len(item.span) * _MAX_ESCAPE
    if max(most_stored, len(item.envelope) * _MAX_ESCAPE) <= limit:
        return item
    envelope = ResourceSpans.FromString(item.envelope)
    _cut_attributes(envelope.resource.attributes, limit)
    _cut_attributes(envelope.scope_spans[0].scope.attributes, limit)
    holder = ScopeSpans.FromString(item.span)
    _cut_span(holder.spans[0], limit)
    # A span with many long attributes must fit one request. A low limit on requests only splits them.
    span_limit = max(limits.request_bytes, Limits.request_bytes, limit * _MIN_WHOLE_ATTRIBUTES)
    while holder.ByteSize() > span_limit and limit > _MIN_ATTRIBUTE_BYTES:
        limit //= 2
        _cut_span(holder.spans[0], limit)
    return Item(envelope.SerializeToString(), holder.SerializeToString(), item.original)


def _cut_span(span: Span, limit: int) -> None:
    span.name = cut_text(span.name, NAME_BYTES)
    if span.status.message:
        span.status.message = cut_text(span.status.message, limit)
    _cut_attributes(span.attributes, limit)
    for event in span.events:
        event.name = cut_text(event.name, max(limit, NAME_BYTES))  # it may be a log's message
        _cut_attributes(event.attributes, limit)
    for link in span.links:
        _cut_attributes(link.attributes, limit)


def _cut_attributes(pairs: Iterable[KeyValue], limit: int) -> None:
    for pair in pairs:
        pair.key = cut_text(pair.key, NAME_BYTES)
        value = pair.value
        kind = value.WhichOneof("value")
        if kind == "string_value":
            value.string_value = cut_text(value.string_value, limit)
        elif kind == "bytes_value":
            value.bytes_value = value.bytes_value[: limit // 2]  # Jaeger indexes it in hex
        elif kind in ("array_value", "kvlist_value"):
            text = _as_json(value)
            if len(text.encode()) > limit:
                value.string_value = cut_text(text, limit)


def _as_json(value: AnyValue) -> str:
    """Return the value as JSON of the same length as Jaeger's, which escapes the characters that HTML would read."""
    text = json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":"))
    return text.translate({ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"})


def _plain(value: AnyValue) -> object:
    """Return a value of the protocol as lists, dicts and scalars."""
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: _plain(pair.value) for pair in value.kvlist_value.values}
    if kind == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()
    return None if kind is None else getattr(value, kind)
