"""The spans of a saved run, with its own ids and times."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, TraceFlags

from agentic._otel import semconv, to_spans
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node

_SCOPE = InstrumentationScope(semconv.SCOPE, "")


class _Draft:
    """Takes what `to_spans` writes to a live span."""

    def __init__(self, name: str, attributes: dict[str, Any] | None) -> None:
        self.name, self.attributes, self.status = name, attributes or {}, Status()
        self.events: list[Event] = []

    def set_attributes(self, attributes: dict[str, Any]) -> None:
        self.attributes.update(attributes)

    def set_status(self, status: Status) -> None:
        self.status = status

    def add_event(self, name: str, attributes: dict[str, Any], timestamp: int) -> None:
        self.events.append(Event(name, attributes, timestamp))


def _ids(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id or "0", 16), int(span_id or "0", 16), False, TraceFlags(TraceFlags.SAMPLED))


def saved_spans(root: Node, service: str, stopped: float, limit: int) -> Iterator[ReadableSpan]:
    """Calls that never ended end at `stopped`. `limit` bounds each attribute."""
    resource = Resource.create({"service.name": service or "agentic"})

    def finished(draft: _Draft, of: Node | LLMCall, kind: SpanKind, links: Sequence[Link] = ()) -> ReadableSpan:
        return ReadableSpan(
            **vars(draft),
            context=_ids(root.trace_id, of.span_id),
            parent=_ids(root.trace_id, of.parent_span_id) if of.parent_span_id else None,
            resource=resource,
            links=links,
            kind=kind,
            start_time=to_spans.nanoseconds(of.start_time),
            end_time=to_spans.nanoseconds(of.end_time or stopped),
            instrumentation_scope=_SCOPE,
        )

    for node in root.walk():
        draft, link = _Draft(*to_spans.opening(node.name, node.kind)), node.recorded.link
        to_spans.describe_call(draft, node, limit, to_spans.constants(node.kind, node.recorded.code))
        yield finished(draft, node, SpanKind.INTERNAL, [Link(_ids(*link))] if link else ())
        own_ids = {call.span_id for call in node.llm_calls}
        for call in node.llm_calls:
            draft = _Draft(*to_spans.chat_opening(call))
            to_spans.describe_chat(draft, node, call, node.session, limit)
            if call.parent_span_id not in own_ids:  # another library's span, which the file doesn't have
                call = copy.copy(call)
                call.parent_span_id = node.span_id
            yield finished(draft, call, SpanKind.CLIENT)
