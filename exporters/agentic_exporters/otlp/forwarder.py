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
Clean = Callable[[ReadableSpan], ReadableSpan]
"""Gives a span as it may leave the process."""


class Forwarder(SpanProcessor):
    """Hands ended spans to an `ExportQueue`, which can be swapped, since a processor can't be removed.

    With a `scope`, only the traces that have a span of that instrumentation scope are forwarded. Spans that
    end before the first such span starts are held back, the latest 2,048 of them, in case one comes.
    """

    def __init__(self, scope: str | None, clean: Clean) -> None:
        self.queue: ExportQueue | None = None
        self._scope, self._clean = scope, clean
        self._reset()
        process.after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._wanted: OrderedDict[int, None] = OrderedDict()
        self._held: OrderedDict[int, list[ReadableSpan]] = OrderedDict()
        self._held_count = 0

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if self._scope is not None and self.queue is not None and self._is_ours(span):
            with _queueing:
                self._want(span.get_span_context().trace_id, self.queue)

    def on_end(self, span: ReadableSpan) -> None:
        queue, ids = self.queue, span.context
        if queue is None or not ids.trace_flags.sampled:
            return
        with _queueing:
            if self._scope is None:
                queue.add(self._clean(span))
            elif self._is_ours(span) or ids.trace_id in self._wanted:
                self._want(ids.trace_id, queue)
                queue.add(self._clean(span))
            else:
                self._hold(span)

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
        for span in held:
            queue.add(self._clean(span))

    def _hold(self, span: ReadableSpan) -> None:
        with self._lock:
            self._held.setdefault(span.context.trace_id, []).append(span)
            self._held_count += 1
            while self._held_count > _MAX_HELD:
                self._held_count -= len(self._held.popitem(last=False)[1])
