"""Watches other libraries' spans: gives them the session, and counts their tokens."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

from opentelemetry import context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import SpanKind

from agentic._otel import semconv
from agentic._otel.to_spans import session_attributes
from agentic._settings import Settings, configuration
from agentic._tracing.current import MODEL_CALL, NODE, SESSION
from agentic._tracing.prices import priced
from agentic._tracing.run import run_of
from agentic._tree.node import Node
from agentic._tree.usage import Usage, total
from agentic._tree.view import view_session
from agentic_exporters import RunProcessor
from agentic_exporters.support.guard import Guard

_observing = Guard("read another library's span")


class _Watched:
    """Another library's span, while it is open."""

    __slots__ = ("__weakref__", "above", "covered", "model_call", "node")

    def __init__(self, node: Node | None, model_call: Any, above: _Watched | None) -> None:
        self.node, self.model_call, self.above = node, model_call, above
        self.covered = False  # a span below it has reported the tokens already


class OtherSpans(SpanProcessor):
    """The processor for spans that aren't ours. The SDK calls its hooks on the application's threads."""

    def __init__(self, saver: RunProcessor) -> None:
        self._saver = saver
        self._open: weakref.WeakValueDictionary[int, _Watched] = weakref.WeakValueDictionary()
        # Each entry lasts as long as its span does, so one that is never ended leaks nothing.
        self._keep: weakref.WeakKeyDictionary[Span, _Watched] = weakref.WeakKeyDictionary()

    def on_start(self, span: Span, parent_context: context.Context | None = None) -> None:
        scope = span.instrumentation_scope
        if scope is not None and scope.name == semconv.SCOPE:
            return
        with _observing:
            # Instrumentation often starts a span from a context that holds nothing but the parent span.
            ambient: Any = {**context.get_current(), **(parent_context or {})}
            node, model_call = ambient.get(NODE), ambient.get(MODEL_CALL)
            run = run_of(node)
            if (session := ambient.get(SESSION)) is not None:
                own = span.attributes or {}
                attributes = session_attributes(
                    view_session(session.marks, run), (run or configuration).settings.max_attribute_bytes
                )
                span.set_attributes({key: value for key, value in attributes.items() if key not in own})
            if run is not None and span.kind in (SpanKind.CLIENT, SpanKind.PRODUCER):
                run.add_outgoing(node, f"{span.context.span_id:016x}")
            if span.parent is not None and (node is not None or model_call is not None):
                watched = _Watched(node, model_call, self._open.get(span.parent.span_id))
                self._open[span.context.span_id] = self._keep[span] = watched

    def on_end(self, span: ReadableSpan) -> None:
        watched = self._open.pop(span.context.span_id, None) if self._keep else None
        if watched is None:
            return
        with _observing:
            attributes = span.attributes or {}
            usage = None if watched.covered else _usage(attributes, (run_of(watched.node) or configuration).settings)
            operation = attributes.get(semconv.OPERATION)
            is_uncounted = operation in semconv.MODEL_OPERATIONS and span.status.is_ok and watched.model_call is None
            if usage is not None or (is_uncounted and not watched.covered):
                # An embedding inside a `Runtime`'s call is more work, not another report of that call.
                self._count(watched, usage or Usage(), None if operation == "embeddings" else watched.model_call)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def _count(self, watched: _Watched, usage: Usage, model_call: Any) -> None:
        above = watched.above
        while above is not None:
            above.covered, above = above.covered or usage.total_tokens > 0, above.above
        node = watched.node
        # A model call that is further out belongs to a `Runtime` whose `call` ran this decorated function.
        if model_call is not None and model_call.caller is node:
            model_call.observed = total(model_call.observed, usage)
        elif node is not None and (run := run_of(node)) is not None:
            if run.add_observed(node, usage) and run.is_saved:
                self._saver.run_ended(run)
            if model_call is not None:
                model_call.count_below()


def _usage(attributes: Mapping[str, Any], settings: Settings) -> Usage | None:
    """None for a span that isn't a model's: an agent's span may hold the totals of those below it."""
    if attributes.get(semconv.OPERATION, "chat") not in semconv.MODEL_OPERATIONS:
        return None
    counts: dict[str, Any] = {}
    for field, (written, older) in semconv.USAGE.items():
        for name in (*written, *older):
            if type(attributes.get(name)) is int:
                counts.setdefault(field, attributes[name])
    if not counts:
        return None
    provider = attributes.get(semconv.PROVIDER) or attributes.get(semconv.OLD_PROVIDER) or "custom"
    models = [str(attributes[key]) for key in (semconv.RESPONSE_MODEL, semconv.REQUEST_MODEL) if key in attributes]
    return priced(Usage(**counts), str(provider).lower(), models, settings.prices)
