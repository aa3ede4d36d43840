"""The `SpanProcessor` that picks the spans to export."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from agentic_exporters.otlp.queue import ExportQueue
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.process import process

_MAX_TRACES = 20_000
_MAX_HELD = 2_048
_queueing = Guard("queue a span for export")
Clean = Callable[[ReadableSpan], Callable[[], ReadableSpan]]
"""Is given a span as it ends. What it returns makes the span as it may leave the process, should it come to that."""


class Forwarder(SpanProcessor):
    """Hands ended spans to an `ExportQueue`, which can be swapped, since a processor can't be removed.

    Spans of another instrumentation scope than `scope` pass through `clean`. Unless it `takes_all`, only the traces
    that have a span of `scope` are forwarded. Spans that end before the first such span starts are held back, the
    latest 2,048 of them, in case one comes.
    """

    def __init__(self, scope: str, takes_all: bool, clean: Clean) -> None:
        self.queue: ExportQueue | None = None
        self._scope, self._takes_all, self._clean = scope, takes_all, clean
        self._reset()
        process.after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._wanted: OrderedDict[int, None] = OrderedDict()
        self._held: OrderedDict[int, list[Callable[[], ReadableSpan]]] = OrderedDict()
        self._held_count = 0

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if not self._takes_all and self.queue is not None and self._is_ours(span):
            with _queueing:
                self._want(span.get_span_context().trace_id, self.queue)

    def on_end(self, span: ReadableSpan) -> None:
        queue, ids = self.queue, span.context
        if queue is None or not ids.trace_flags.sampled:
            return
        with _queueing:
            is_ours = self._is_ours(span)
            if not self._takes_all and not (is_ours or ids.trace_id in self._wanted):
                self._hold(span)
                return
            if not self._takes_all:
                self._want(ids.trace_id, queue)
            queue.add(span if is_ours else self._clean(span)())

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True  # `RunProcessor`, on the same provider, flushes every queue

    def _is_ours(self, span: ReadableSpan) -> bool:
        return span.instrumentation_scope is not None and span.instrumentation_scope.name == self._scope

    def _want(self, trace_id: int, queue: ExportQueue) -> None:
        with self._lock:
            self._wanted[trace_id] = None
            self._wanted.move_to_end(trace_id)
            if len(self._wanted) > _MAX_TRACES:
                self._wanted.popitem(last=False)
            held = self._held.pop(trace_id, [])
            self._held_count -= len(held)
        for cleaned in held:
            queue.add(cleaned())

    def _hold(self, span: ReadableSpan) -> None:
        with self._lock:
            self._held.setdefault(span.context.trace_id, []).append(self._clean(span))
            self._held_count += 1
            while self._held_count > _MAX_HELD:
                self._held_count -= len(self._held.popitem(last=False)[1])
