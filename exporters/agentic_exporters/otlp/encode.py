"""Spans as the protocol's bytes. Each is encoded once, and `request.py` puts requests together from those bytes."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, SpanFlags
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, StatusCode

from agentic_exporters.otlp.item import Draft, Item

if TYPE_CHECKING:
    from google.protobuf.internal.containers import RepeatedCompositeFieldContainer

_KINDS = {kind: Span.SpanKind.Value(f"SPAN_KIND_{kind.name}") for kind in SpanKind}
_LOCAL = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE = _LOCAL | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_UNSET = StatusCode.UNSET
_PLAIN = frozenset({str, int, float, bool})
_MAX_ENVELOPES = 256


Mask = Callable[[Mapping[str, Any]], Mapping[str, Any]]
"""A function that returns attributes as they may leave the process."""


class _Envelope(msgspec.Struct, frozen=True):
    """The masked resource and instrumentation scope that many spans share, and their bytes."""

    resource: Resource
    scope: InstrumentationScope | None
    encoded: bytes
    originals: tuple[Resource, InstrumentationScope | None]
    """Kept alive, since the envelope is looked up by their ids."""


class Encoder:
    """Encodes spans, and masks the attributes of their resource and scope with `mask`. Any thread may use it."""

    def __init__(self, mask: Mask = dict) -> None:
        self._mask = mask
        # By the ids of the resource and the scope: the SDK's hash of a resource takes long.
        self._envelopes: dict[tuple[int, int], _Envelope] = {}

    def encode(self, span: ReadableSpan, draft: Draft | None = None) -> Item:
        """Encode an ended span, with what `draft` adds to it."""
        attributes = span.attributes or {}
        constants: tuple[tuple[str, object], ...] = ()
        if draft is not None and attributes:
            attributes = {**attributes, **dict(draft.constants), **draft.attributes}
        elif draft is not None:
            attributes = draft.attributes
            constants = draft.constants
        parent = span.parent
        encode_common = _encode_common if draft is None else _cached_common  # other libraries' names may be unique
        holder = ScopeSpans.FromString(encode_common(span.name, span.kind, _flags(parent), constants))
        message = holder.spans[0]
        context = span.context
        message.trace_id = context.trace_id.to_bytes(16, "big")
        message.span_id = context.span_id.to_bytes(8, "big")
        if parent is not None:
            message.parent_span_id = parent.span_id.to_bytes(8, "big")
        message.start_time_unix_nano = span.start_time or 0
        message.end_time_unix_nano = span.end_time or 0
        if context.trace_state:
            message.trace_state = context.trace_state.to_header()
        if not constants:
            message.dropped_attributes_count = span.dropped_attributes
        _add_attributes(message.attributes, attributes)

        events = span.events
        links = span.links
        status = span.status
        if draft is not None:
            events = (*events, *draft.events)
            status = draft.status or status
        if status.status_code is not _UNSET:
            message.status.code = status.status_code.value
            message.status.message = _encodable(status.description or "")
        if draft is None or events or links:  # a draft's provider has the default limits, so it drops only among many
            _add_events_and_links(message, events, links)
            message.dropped_events_count = span.dropped_events
            message.dropped_links_count = span.dropped_links
        is_plain = draft is not None and not (events or links) and _PLAIN.issuperset(map(type, attributes.values()))
        return Item(self._envelope(span).encoded, holder.SerializeToString(), is_plain=is_plain)

    def with_masked_envelope(self, span: ReadableSpan) -> ReadableSpan:
        """Return the span with its resource and scope masked, for a `SpanExporter`."""
        envelope = self._envelope(span)
        if envelope.resource is span.resource and envelope.scope is span.instrumentation_scope:
            return span
        return ReadableSpan(
            name=span.name,
            context=span.context,
            parent=span.parent,
            resource=envelope.resource,
            attributes=span.attributes,
            events=span.events,
            links=span.links,
            kind=span.kind,
            status=span.status,
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=envelope.scope,
        )

    def _envelope(self, span: ReadableSpan) -> _Envelope:
        resource = span.resource
        scope = span.instrumentation_scope
        key = (id(resource), id(scope))
        envelope = self._envelopes.get(key)
        if envelope is None:
            envelope = self._new_envelope(resource, scope)
            if len(self._envelopes) >= _MAX_ENVELOPES:
                self._envelopes.clear()
            self._envelopes[key] = envelope
        return envelope

    def _new_envelope(self, resource: Resource, scope: InstrumentationScope | None) -> _Envelope:
        originals = (resource, scope)
        masked = self._mask(resource.attributes)
        if masked != dict(resource.attributes):
            resource = Resource(masked, resource.schema_url)
        if scope is not None and scope.attributes:
            scope = InstrumentationScope(scope.name, scope.version, scope.schema_url, self._mask(scope.attributes))
        message = ResourceSpans(schema_url=resource.schema_url)
        message.resource.SetInParent()
        _add_attributes(message.resource.attributes, resource.attributes)
        spans = message.scope_spans.add(scope={})
        if scope is not None:
            spans.scope.name = scope.name
            spans.scope.version = scope.version or ""
            spans.schema_url = scope.schema_url or ""
            _add_attributes(spans.scope.attributes, scope.attributes)
        return _Envelope(resource, scope, message.SerializeToString(), originals)


def _encode_common(name: str, kind: SpanKind, flags: int, attributes: tuple[tuple[str, object], ...]) -> bytes:
    """Return the bytes of a `ScopeSpans` with one span, which has only what many spans have in common."""
    holder = ScopeSpans()
    message = holder.spans.add(name=_encodable(name), kind=_KINDS[kind], flags=flags, status={})
    _add_attributes(message.attributes, dict(attributes))
    encoded: bytes = holder.SerializeToString()
    return encoded


_cached_common = functools.lru_cache(4096)(_encode_common)


def _add_events_and_links(message: Span, events: Sequence[Event], links: Sequence[Link]) -> None:
    for event in events:
        added = message.events.add(name=_encodable(event.name), time_unix_nano=event.timestamp)
        added.dropped_attributes_count = event.dropped_attributes
        _add_attributes(added.attributes, event.attributes)
    for link in links:
        linked = message.links.add(flags=_flags(link.context), dropped_attributes_count=link.dropped_attributes)
        linked.trace_id = link.context.trace_id.to_bytes(16, "big")
        linked.span_id = link.context.span_id.to_bytes(8, "big")
        _add_attributes(linked.attributes, link.attributes)


def _flags(context: SpanContext | None) -> int:
    return _REMOTE if context is not None and context.is_remote else _LOCAL


def _add_attributes(
    pairs: "RepeatedCompositeFieldContainer[KeyValue]", attributes: Mapping[str, object] | None
) -> None:
    if not attributes:
        return
    for key, value in attributes.items():
        if type(value) is str and value.isascii() and key.isascii():  # most are, and this is the hot path
            pairs.add(key=key).value.string_value = value
        else:
            _set(pairs.add(key=_encodable(str(key))).value, value)


def _set(target: AnyValue, value: object) -> None:
    """Write one value. A value that the protocol can't hold goes as text, so that it never costs the span."""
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
    """Return the text with its lone surrogates escaped, since UTF-8 can't hold them."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
