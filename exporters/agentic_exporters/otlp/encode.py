"""Spans as the protocol's bytes. Each is encoded once, as it ends, and requests are put together from those bytes."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, SpanFlags
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, SpanKind, StatusCode

from agentic_exporters.otlp.item import Draft, Item

_KINDS = {kind: Span.SpanKind.Value(f"SPAN_KIND_{kind.name}") for kind in SpanKind}
_LOCAL = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE = _LOCAL | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_MAX_ENVELOPES = 256


class Encoder:
    """It remembers the envelopes of the resources and scopes that it has seen. Any thread may use it."""

    def __init__(self) -> None:
        # By the ids of the two, which are kept alive beside it: the SDK's hash of a resource takes long.
        self._envelopes: dict[tuple[int, int], tuple[bytes, object, object]] = {}

    def encode(self, span: ReadableSpan, draft: Draft | None = None) -> Item:
        """An ended span, with what `draft` adds to it."""
        holder, context, parent = ScopeSpans(), span.context, span.parent
        message = holder.spans.add(
            trace_id=context.trace_id.to_bytes(16, "big"),
            span_id=context.span_id.to_bytes(8, "big"),
            parent_span_id=parent.span_id.to_bytes(8, "big") if parent else None,
            name=_encodable(span.name),
            kind=_KINDS[span.kind],
            start_time_unix_nano=span.start_time,
            end_time_unix_nano=span.end_time,
            flags=_flags(parent),
        )
        if context.trace_state:
            message.trace_state = context.trace_state.to_header()
        attributes, events, status = span.attributes, span.events, span.status
        if draft is None or attributes:
            message.dropped_attributes_count = span.dropped_attributes
            attributes = (
                attributes if draft is None else {**(attributes or {}), **dict(draft.constants), **draft.attributes}
            )
        else:
            message.MergeFromString(_encoded(draft.constants))
            attributes = draft.attributes
        if draft is not None:
            events, status = (*events, *draft.events), draft.status or status
        _add_attributes(message.attributes, attributes)
        message.status.SetInParent()
        if status.status_code is not StatusCode.UNSET:
            message.status.code, message.status.message = status.status_code.value, _encodable(status.description or "")
        for event in events:
            added = message.events.add(name=_encodable(event.name), time_unix_nano=event.timestamp)
            added.dropped_attributes_count = event.dropped_attributes
            _add_attributes(added.attributes, event.attributes)
        for link in (links := span.links):
            linked = message.links.add(flags=_flags(link.context), dropped_attributes_count=link.dropped_attributes)
            linked.trace_id = link.context.trace_id.to_bytes(16, "big")
            linked.span_id = link.context.span_id.to_bytes(8, "big")
            _add_attributes(linked.attributes, link.attributes)
        if draft is None or events or links:  # a draft's provider has the default limits, so it drops only among many
            message.dropped_events_count, message.dropped_links_count = span.dropped_events, span.dropped_links
        return Item(self._envelope(span), holder.SerializeToString())

    def _envelope(self, span: ReadableSpan) -> bytes:
        resource, scope = span.resource, span.instrumentation_scope
        if (known := self._envelopes.get(key := (id(resource), id(scope)))) is None:
            message = ResourceSpans(schema_url=resource.schema_url)
            message.resource.SetInParent()
            _add_attributes(message.resource.attributes, resource.attributes)
            spans = message.scope_spans.add(scope={})
            if scope is not None:
                spans.scope.name, spans.scope.version = scope.name, scope.version or ""
                spans.schema_url = scope.schema_url or ""
                _add_attributes(spans.scope.attributes, scope.attributes)
            if len(self._envelopes) >= _MAX_ENVELOPES:
                self._envelopes.clear()
            known = self._envelopes[key] = (message.SerializeToString(), resource, scope)
        return known[0]


def request_of(items: Iterable[Item]) -> ExportTraceServiceRequest:
    by_envelope: dict[bytes, list[bytes]] = {}
    for item in items:
        by_envelope.setdefault(item.envelope, []).append(item.span)
    request = ExportTraceServiceRequest()
    for envelope, spans in by_envelope.items():
        (message := request.resource_spans.add()).MergeFromString(envelope)
        message.scope_spans[0].MergeFromString(b"".join(spans))
    return request


def items_in(request: bytes) -> Iterator[Item]:
    """The reverse of `request_of`."""
    for message in ExportTraceServiceRequest.FromString(request).resource_spans:
        spans = [ScopeSpans(spans=[span]).SerializeToString() for span in message.scope_spans[0].spans]
        message.scope_spans[0].ClearField("spans")
        envelope = message.SerializeToString()
        yield from (Item(envelope, span) for span in spans)


@functools.lru_cache(4096)
def _encoded(attributes: tuple[tuple[str, Any], ...]) -> bytes:
    _add_attributes((message := Span()).attributes, dict(attributes))
    encoded: bytes = message.SerializeToString()
    return encoded


def _flags(context: SpanContext | None) -> int:
    return _REMOTE if context is not None and context.is_remote else _LOCAL


def _add_attributes(pairs: Any, attributes: Mapping[str, Any] | None) -> None:
    for key, value in attributes.items() if attributes else ():
        if type(value) is str and value.isascii() and key.isascii():  # most are, and this is the hot path
            pairs.add(key=key).value.string_value = value
        else:
            _set(pairs.add(key=_encodable(str(key))).value, value)


def _set(target: Any, value: Any) -> None:
    """What the protocol can't hold as it is goes as text, so that it never costs the span."""
    if value is None:
        target.SetInParent()
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and -(1 << 63) <= value < 1 << 63:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()
        _add_attributes(target.kvlist_value.values, {str(key): item for key, item in value.items()})
    elif isinstance(value, Sequence) and not isinstance(value, str):
        target.array_value.SetInParent()
        for item in value:
            _set(target.array_value.values.add(), item)
    else:
        target.string_value = _encodable(value if isinstance(value, str) else str(value))


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
