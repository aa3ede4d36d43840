"""Rebuilds the spans of a saved run, with the run's own ids and times."""

import copy
from collections.abc import Iterator, Sequence

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, TraceFlags

from agentic._otel import semconv, to_spans
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.record import RunHeader
from agentic_exporters.otlp.item import Draft

_SCOPE = InstrumentationScope(semconv.SCOPE, "")


def _span_context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id or "0", 16), int(span_id or "0", 16), False, TraceFlags(TraceFlags.SAMPLED))


def saved_spans(root: Node, origin: RunHeader, stopped: float, limit: int) -> Iterator[ReadableSpan]:
    """Yield a span for each call and model call. Unfinished calls end at `stopped`. `limit` bounds each attribute."""
    if origin.resource:
        resource = Resource(origin.resource)
    else:
        resource = Resource.create({"service.name": origin.service or "agentic"})

    def finished(
        opening: tuple[str, to_spans.Attributes | None],
        draft: Draft,
        source: Node | LLMCall,
        kind: SpanKind,
        links: Sequence[Link] = (),
    ) -> ReadableSpan:
        name, opening_attributes = opening
        return ReadableSpan(
            name=name,
            attributes={**(opening_attributes or {}), **dict(draft.constants), **draft.attributes},
            events=draft.events,
            status=draft.status or Status(),
            context=_span_context(root.trace_id, source.span_id),
            parent=_span_context(root.trace_id, source.parent_span_id) if source.parent_span_id else None,
            resource=resource,
            links=links,
            kind=kind,
            start_time=to_spans.nanoseconds(source.start_time),
            end_time=to_spans.nanoseconds(source.end_time or stopped),
            instrumentation_scope=_SCOPE,
        )

    for node in root.walk():
        draft = Draft()
        links = [to_spans.link_to(*node.record.link)] if node.record.link else []
        earlier = origin.recovers or origin.forks
        if node is root and earlier is not None:
            links.append(to_spans.link_to(earlier.trace_id, earlier.span_id))
        to_spans.describe_call(draft, node, limit, to_spans.constants(node.kind, node.record.code))
        yield finished(to_spans.opening(node.name, node.kind), draft, node, SpanKind.INTERNAL, links)
        own_ids = {call.span_id for call in node.llm_calls}
        for call in node.llm_calls:
            draft = Draft()
            to_spans.describe_chat(draft, node, call, call.session or node.session, limit)
            if call.parent_span_id not in own_ids:  # another library's span, which the file doesn't have
                call = copy.copy(call)
                call.parent_span_id = node.span_id
            yield finished(to_spans.chat_opening(call), draft, call, SpanKind.CLIENT)
