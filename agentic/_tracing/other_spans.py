"""Watches other libraries' spans: gives them the session, takes in their model calls, and masks them for export."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator, Mapping
from typing import Protocol, cast

from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import SpanKind

from agentic._otel import from_spans, semconv
from agentic._otel.scrub import scrubbed
from agentic._otel.to_spans import session_attributes
from agentic._settings import configuration
from agentic._tracing import reported
from agentic._tracing.current import MODEL_CALL, NODE, SESSION, Session, current_context, held
from agentic._tracing.reconcile import Inside, TokensCountedInside
from agentic._tracing.reported import Report, library_of
from agentic._tracing.run import Run, run_of
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.usage import Usage
from agentic._tree.view import shows_values, view_session
from agentic._values import Snapshotter
from agentic_exporters import RunProcessor
from agentic_exporters.otlp.forwarder import Prepared
from agentic_exporters.otlp.item import Hold
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.weak import WeakKeyDictionary

_observing = Guard("read another library's span")


class _ModelCall(Protocol):
    """The part of a `ModelCall` that a span inside it needs."""

    caller: Node | None
    hides_request: bool

    def observe(self, observation: Inside) -> None: ...


class _WatchedSpan:
    """Another library's span, with the node, the model call and the session in which it started."""

    def __init__(self, span: Span, ambient: Mapping[str, object], parent: _WatchedSpan | None) -> None:
        self.span = weakref.ref(span)
        self.parent = parent
        self.node: Node | None = held(ambient, NODE)
        if self.node is None and parent is not None:
            self.node = parent.node
        self.model_call: _ModelCall | None = held(ambient, MODEL_CALL)
        self.session = cast("Session | None", ambient.get(SESSION))
        self.run = run_of(self.node)
        """The run that the span is in; or, outside any, the latest run that began below it."""
        self.inner_call: LLMCall | None = None
        """A model call that was seen below the span. The span can then only be another report of that call."""

    def with_ancestors(self) -> Iterator[_WatchedSpan]:
        """Yield this span and then the watched spans above it, nearest first."""
        watched: _WatchedSpan | None = self
        while watched is not None:
            yield watched
            watched = watched.parent

    def nearest_run(self) -> Run | None:
        """Return the span's own run, or else a run that began under one of its ancestors."""
        return next((watched.run for watched in self.with_ancestors() if watched.run is not None), None)

    def snapshotter(self) -> Snapshotter:
        """Make a snapshotter that knows the run's secrets, but teaches the run none: spans depend on sampling."""
        original = None if self.node is None else self.node.live.snapshotter
        if original is None:
            run = self.nearest_run()
            original = configuration.settings.new_snapshotter() if run is None else run.snapshotter
        redactor = original.redactor.copy()
        if self.session is not None:
            redactor.inherit(self.session.redactor)
        return Snapshotter(original.limits, redactor, original.names)

    def hides_request(self) -> bool:
        """Whether the span is inside a model call whose request must stay out of files."""
        return self.model_call is not None and self.model_call.hides_request


class OtherSpans(SpanProcessor):
    """The processor for spans that aren't ours. The SDK calls its hooks on the application's threads."""

    def __init__(self, saver: RunProcessor) -> None:
        self._saver = saver
        self._by_id: weakref.WeakValueDictionary[int, _WatchedSpan] = weakref.WeakValueDictionary()
        # Each entry lasts as long as its span does, so a span that is never ended leaks nothing.
        self._by_span: WeakKeyDictionary[Span, _WatchedSpan] = WeakKeyDictionary()

    def on_start(self, span: Span, parent_context: context.Context | None = None) -> None:
        if library_of(span) == semconv.SCOPE:
            return
        with _observing:
            # Instrumentation often starts a span from a context that it kept from an earlier one, as LangChain's does.
            ambient = {**(parent_context or {}), **current_context()}
            parent = None if span.parent is None else self._by_id.get(span.parent.span_id)
            watched = _WatchedSpan(span, ambient, parent)
            self._by_id[span.context.span_id] = watched
            self._by_span[span] = watched
            run = watched.run
            if watched.session is not None:
                _add_session(span, watched.session, run)
            if run is not None and watched.node is not None and span.kind in (SpanKind.CLIENT, SpanKind.PRODUCER):
                run.tree.add_outgoing(watched.node, f"{span.context.span_id:016x}")

    def on_end(self, span: ReadableSpan) -> None:
        watched = self._by_id.get(span.context.span_id) if self._by_span else None
        if watched is None or span.parent is None or (watched.node is None and watched.model_call is None):
            return
        with _observing:
            operation = from_spans.operation(span.attributes or {})
            if operation is None:
                return
            settings = (watched.run or configuration).settings
            report = reported.read(span, watched.inner_call, watched.snapshotter(), settings)
            if watched.hides_request():
                report = report.without_request()
            self._take(watched, report, is_embedding=operation == "embeddings")

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def for_export(self, span: ReadableSpan) -> Prepared:
        """Return a function that masks a span that is ending, under its run's redaction and `capture`."""
        return functools.partial(_masked_for_export, span, self._by_id.get(span.context.span_id))

    def run_began(self, run: Run, parent_span_id: int) -> None:
        """Tie the spans around a new run to it. Such a span, as a server's, may quote the run's secrets."""
        parent = self._by_id.get(parent_span_id)
        if parent is None:
            return
        for watched in parent.with_ancestors():
            if watched.node is None:
                watched.run = run

    def note_request(self, ambient: context.Context, call: LLMCall) -> str:
        """Tell the spans around an HTTP request that it is recorded as this call.

        Returns the name of a library that has a model span open for the same request, or an empty string.
        """
        if not self._by_span:
            return ""
        current = self._by_id.get(trace.get_current_span(ambient).get_span_context().span_id)
        enclosing = [] if current is None else list(current.with_ancestors())
        for watched in enclosing:
            watched.inner_call = call
        for watched in enclosing:
            span = _open_model_span(watched)
            if span is not None:
                return library_of(span)
        # Some libraries never make their span current, and then it is among the node's client spans.
        node: Node | None = held(ambient, NODE)
        if node is None:
            return ""
        for span_id in node.record.outgoing or ():
            span = _open_model_span(self._by_id.get(int(span_id, 16)))
            if span is not None and (span.attributes or {}).get(semconv.REQUEST_MODEL) == call.model:
                return library_of(span)
        return ""

    def _take(self, watched: _WatchedSpan, report: Report, is_embedding: bool) -> None:
        """Hand the report to the model call that the span is in, or else record it on the span's node."""
        node = watched.node
        run = run_of(node)
        model_call = watched.model_call
        usage = report.call.usage
        call = report.inner
        is_due = False
        # A model call with another caller belongs to a `Runtime` whose `call` ran this decorated function.
        if model_call is not None and model_call.caller is node and not is_embedding:
            model_call.observe(report.observation())
            call = call or report.call
        elif node is None or run is None:
            return
        elif is_embedding:  # it has no conversation, and inside a `Runtime`'s call it is more work, not that call
            if call is None and (usage is not None or report.call.status == "success"):
                call = report.call
                is_due = run.tree.add_observed(node, usage or Usage(missing_tokens=(call.model_name,)))
        else:
            call, is_due = reported.record(run, node, report)
            if model_call is not None and usage is not None:
                model_call.observe(TokensCountedInside())
        for enclosing in watched.with_ancestors():
            enclosing.inner_call = enclosing.inner_call or call
        if is_due and run is not None and run.journal.is_saved:
            self._saver.run_ended(run.journal)


def _add_session(span: Span, session: Session, run: Run | None) -> None:
    """Give a span the session's attributes, except those that it has already."""
    existing = span.attributes or {}
    is_gen_ai = any(key.startswith("gen_ai.") for key in existing)
    limit = (run or configuration).settings.max_attribute_bytes
    attributes = session_attributes(view_session(session.marks, run), limit, is_gen_ai)
    span.set_attributes({key: value for key, value in attributes.items() if key not in existing})


def _open_model_span(watched: _WatchedSpan | None) -> Span | None:
    """Return the watched span if it is still open and stands for a model call."""
    span = None if watched is None else watched.span()
    if span is None or not span.is_recording():
        return None
    return span if (span.attributes or {}).get(semconv.OPERATION) in semconv.MODEL_OPERATIONS else None


def _masked_for_export(span: ReadableSpan, watched: _WatchedSpan | None) -> tuple[ReadableSpan, Hold | None]:
    """Return a masked copy of the span, and the place where it must wait for `export_if`, if any."""
    if watched is None:  # the span began before we joined its provider
        settings = configuration.settings
        return scrubbed(span, settings.new_snapshotter(), settings.capture == "all", settings.max_attribute_bytes), None
    run = watched.nearest_run()
    settings = (run or configuration).settings
    with_content = (
        settings.capture == "all"
        and not watched.hides_request()
        and (watched.node is None or shows_values(watched.node, "span"))
    )
    masked = scrubbed(span, watched.snapshotter(), with_content, settings.max_attribute_bytes)
    return masked, None if run is None else run.export_hold
