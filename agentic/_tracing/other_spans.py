"""Watches other libraries' spans: gives them the session, takes in their model calls, and masks them for export."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import SpanKind

from agentic._otel import from_spans, semconv
from agentic._otel.scrub import scrubbed
from agentic._otel.to_spans import session_attributes
from agentic._settings import configuration
from agentic._tracing import reported
from agentic._tracing.current import MODEL_CALL, NODE, SESSION, current_context, held
from agentic._tracing.run import Run, run_of
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.node_tables import TableKey
from agentic._tree.usage import Usage
from agentic._tree.view import shows_values, view_session
from agentic._values import Snapshotter, decode
from agentic_exporters import RunProcessor
from agentic_exporters.otlp.forwarder import Prepared
from agentic_exporters.otlp.item import Hold
from agentic_exporters.support.guard import Guard

_SPANS_TAKEN = TableKey[dict[str, set[str]]]()  # by a model call's span id: the other tools that reported it
_observing = Guard("read another library's span")


class _Watched:
    """Another library's span, and where it started."""

    def __init__(self, span: Span, ambient: Any, above: _Watched | None) -> None:
        self.span, self.above = weakref.ref(span), above
        self.node: Node | None = held(ambient, NODE) or (above.node if above else None)
        self.model_call, self.session = held(ambient, MODEL_CALL), ambient.get(SESSION)
        self.run = run_of(self.node)
        """The run that it is in; or, outside any, the latest that began below it."""
        self.inner: LLMCall | None = None
        """A model call below it, of which it can only be another report."""

    def line(self) -> Iterator[_Watched]:
        each: _Watched | None = self
        while each is not None:
            yield each
            each = each.above

    def nearest_run(self) -> Run | None:
        """Its own; or one beside it, under the same span."""
        return next((each.run for each in self.line() if each.run is not None), None)

    def snapshotter(self) -> Snapshotter:
        """One that knows the run's secrets, and teaches it none: what a span says depends on sampling."""
        known = (self.node and self.node.live.snapshotter) or ((run := self.nearest_run()) and run.snapshotter)
        known = known or configuration.settings.new_snapshotter()
        redactor = known.redactor.copy()
        if self.session is not None:
            redactor.inherit(self.session.redactor)
        return Snapshotter(known.limits, redactor, known.names)

    def hides_request(self) -> bool:
        return self.model_call is not None and self.model_call.hides_request


class OtherSpans(SpanProcessor):
    """The processor for spans that aren't ours. The SDK calls its hooks on the application's threads."""

    def __init__(self, saver: RunProcessor) -> None:
        self._saver = saver
        self._by_id: weakref.WeakValueDictionary[int, _Watched] = weakref.WeakValueDictionary()
        # Each entry lasts as long as its span does, so one that is never ended leaks nothing.
        self._keep: weakref.WeakKeyDictionary[Span, _Watched] = weakref.WeakKeyDictionary()

    def on_start(self, span: Span, parent_context: context.Context | None = None) -> None:
        if _scope(span) == semconv.SCOPE:
            return
        with _observing:
            # Instrumentation often starts a span from a context that it kept from an earlier one, as LangChain's does.
            ambient: Any = {**(parent_context or {}), **current_context()}
            watched = _Watched(span, ambient, span.parent and self._by_id.get(span.parent.span_id))
            self._by_id[span.context.span_id] = self._keep[span] = watched
            run, own = watched.run, span.attributes or {}
            if watched.session is not None:
                marks, limit = (
                    view_session(watched.session.marks, run),
                    (run or configuration).settings.max_attribute_bytes,
                )
                attributes = session_attributes(marks, limit, any(key.startswith("gen_ai.") for key in own))
                span.set_attributes({key: value for key, value in attributes.items() if key not in own})
            if run is not None and watched.node is not None and span.kind in (SpanKind.CLIENT, SpanKind.PRODUCER):
                run.tree.add_outgoing(watched.node, f"{span.context.span_id:016x}")

    def on_end(self, span: ReadableSpan) -> None:
        watched = self._by_id.get(span.context.span_id) if self._keep else None
        if watched is None or span.parent is None or (watched.node is None and watched.model_call is None):
            return
        with _observing:
            if (operation := from_spans.operation(span.attributes or {})) is not None:
                report = reported.read(span, watched.snapshotter(), (watched.run or configuration).settings)
                self._take(watched, report, is_embedding=operation == "embeddings")

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def for_export(self, span: ReadableSpan) -> Prepared:
        """What makes a span that is ending fit to leave, under its run's redaction and `capture`."""
        return functools.partial(_fit_to_leave, span, self._by_id.get(span.context.span_id))

    def run_began(self, run: Run, parent_span_id: int) -> None:
        """The spans around a run, such as a server's, may quote its secrets."""
        for watched in above.line() if (above := self._by_id.get(parent_span_id)) else ():
            if watched.node is None:
                watched.run = run

    def cover(self, ambient: context.Context, call: LLMCall) -> str | None:
        """Note that we record the request that starts now. Returns the scope of a GenAI span around it, if any."""
        above = self._by_id.get(trace.get_current_span(ambient).get_span_context().span_id) if self._keep else None
        around = list(above.line()) if above else []
        for watched in around:
            watched.inner = call
        # Some tools never make their span current, and then it is among the node's client spans.
        node = held(ambient, NODE)
        clients = node.record.outgoing or [] if node is not None else []
        beside = filter(None, (self._by_id.get(int(span_id, 16)) for span_id in clients))
        for watched in [*around, *beside]:
            span = watched.span()
            attributes = (span.attributes or {}) if span is not None and span.is_recording() else {}
            is_of_it = watched in around or attributes.get(semconv.REQUEST_MODEL) == call.model
            if span is not None and is_of_it and attributes.get(semconv.OPERATION) in semconv.MODEL_OPERATIONS:
                return _scope(span)
        return None

    def _take(self, watched: _Watched, report: reported.Report, is_embedding: bool) -> None:
        node, run, model_call, new = watched.node, run_of(watched.node), watched.model_call, report.call
        is_due, known = False, watched.inner
        if watched.hides_request():
            report.content = {name: json for name, json in report.content.items() if name in ("reply", "output")}
        # A model call that is further out belongs to a `Runtime` whose `call` ran this decorated function.
        if model_call is not None and model_call.caller is node and not is_embedding:
            known = known or reported.same_call(report, model_call.observed, model_call.spans_taken)
            if known is None:
                model_call.observed.append(known := new)
            elif known.source == "span":
                known.usage = known.usage or new.usage
            model_call.spans_taken.setdefault(known.span_id, set()).add(report.tool)
        elif node is None or run is None:
            return
        elif is_embedding:  # it has no conversation, and inside a `Runtime`'s call it is more work, not that call
            if known is None and (new.usage is not None or new.status == "success"):
                is_due, known = run.tree.add_observed(node, new.usage or Usage()), new
        else:
            taken = run.tables.get(_SPANS_TAKEN).setdefault(node.number, {})
            known = known or reported.same_call(report, node.llm_calls, taken)
            is_due = _record(run, node, report) if known is None else _complete(run, node, known, report)
            taken.setdefault((known := known or new).span_id, set()).add(report.tool)
            if model_call is not None and new.usage is not None:
                model_call.count_below()
        for above in watched.line():
            above.inner = above.inner or known
        if is_due and run is not None and run.journal.is_saved:
            self._saver.run_ended(run.journal)


def _scope(span: ReadableSpan) -> str:
    return span.instrumentation_scope.name if span.instrumentation_scope is not None else ""


def _fit_to_leave(span: ReadableSpan, watched: _Watched | None) -> tuple[ReadableSpan, Hold | None]:
    if watched is None:  # it began before we joined its provider
        settings = configuration.settings
        return scrubbed(span, settings.new_snapshotter(), settings.capture == "all", settings.max_attribute_bytes), None
    run = watched.nearest_run()
    settings = (run or configuration).settings
    with_content = settings.capture == "all" and not watched.hides_request()
    with_content = with_content and (not watched.node or shows_values(watched.node, "span"))
    fit = scrubbed(span, watched.snapshotter(), with_content, settings.max_attribute_bytes)
    return fit, run.export_hold if run is not None else None


def _record(run: Run, node: Node, report: reported.Report) -> bool:
    run.describe_model_call(node, report.call, report.content)
    run.asked_tools.add(report.call.span_id, decode(report.content.get("output", "[]")))
    run.tree.add_model_call(node, report.call)
    is_due = run.tree.finish_model_call(node, report.call)
    run.memory.hold_model_call(node, report.call)
    return is_due


def _complete(run: Run, node: Node, known: LLMCall, report: reported.Report) -> bool:
    """Add what a second tool knows of a call and the first didn't say."""
    known = next((call for call in reversed(node.llm_calls) if call.span_id == known.span_id), report.call)
    if known.source != "span" or known is report.call:
        return False
    run.describe_model_call(
        node, known, {name: json for name, json in report.content.items() if name not in known.snapshots}
    )
    known.response_id = known.response_id or report.call.response_id
    run.journal.rewrite_model_calls(node)
    return run.tree.add_to_model_call(node, known, None if known.usage else report.call.usage)
