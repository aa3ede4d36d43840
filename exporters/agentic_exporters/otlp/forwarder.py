"""The `SpanProcessor` that picks other libraries' spans for export."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from agentic_exporters.otlp.item import Draft, Hold
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.locks import new_lock
from agentic_exporters.support.process import process

if TYPE_CHECKING:  # it loads the protocol's classes, which a program that exports nothing shouldn't wait for
    from agentic_exporters.otlp.queue import ExportQueue

_MAX_TRACES = 20_000
_MAX_EARLY = 2_048
_queueing = Guard("queue a span for export")
Prepared = Callable[[], tuple[ReadableSpan, Hold | None]]
"""A function that returns a span as it may leave the process, and the hold that the span is under."""


class Forwarder(SpanProcessor):
    """Hands ended spans to an `ExportQueue`, which can be swapped, since a processor can't be removed.

    Whoever ends a span of the instrumentation scope `scope` passes it to `add_own`. Other spans go through
    `prepare`. Unless it `takes_all`, only the traces that have a span of `scope` are forwarded. Spans that end before
    the first such span starts are kept back, the latest 2,048 of them, in case one comes.
    """

    def __init__(self, scope: str, takes_all: bool, prepare: Callable[[ReadableSpan], Prepared]) -> None:
        self.queue: ExportQueue | None = None
        self._scope = scope
        self._takes_all = takes_all
        self._prepare = prepare
        self._reset()
        process.after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = new_lock()
        self._wanted: OrderedDict[int, None] = OrderedDict()  # the ids of the traces that have a span of ours
        self._early: OrderedDict[int, list[Prepared]] = OrderedDict()  # the spans kept back, by trace id
        self._early_count = 0

    def add_own(self, span: ReadableSpan, draft: Draft | None, hold: Hold | None) -> None:
        """Queue an ended and sampled span of our own scope, which needs no masking."""
        queue = self.queue
        if queue is not None:
            with _queueing:
                if not self._takes_all:
                    self._want(span.context.trace_id, queue)
                queue.add(span, draft, hold)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if not self._takes_all and self.queue is not None and self._is_own(span):
            with _queueing:
                self._want(span.context.trace_id, self.queue)

    def on_end(self, span: ReadableSpan) -> None:
        queue = self.queue
        if queue is None or self._is_own(span) or not span.context.trace_flags.sampled:
            return
        with _queueing:
            if self._takes_all or span.context.trace_id in self._wanted:
                _add(self._prepare(span), queue)
            else:
                self._keep_back(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True  # `RunProcessor`, on the same provider, flushes every queue

    def shutdown(self) -> None:
        """Send what is waiting, while that progresses, and put the rest in the outbox. Later spans are still sent."""
        queue = self.queue
        if queue is not None and not process.has_exited:
            process.drain([queue])

    def _is_own(self, span: ReadableSpan) -> bool:
        scope = span.instrumentation_scope
        return scope is not None and scope.name == self._scope

    def _want(self, trace_id: int, queue: ExportQueue) -> None:
        """Forward this trace from now on, and its spans that have been kept back."""
        with self._lock:
            self._wanted[trace_id] = None
            self._wanted.move_to_end(trace_id)
            if len(self._wanted) > _MAX_TRACES:
                self._wanted.popitem(last=False)
            early = self._early.pop(trace_id, [])
            self._early_count -= len(early)
        for prepared in early:
            _add(prepared, queue)

    def _keep_back(self, span: ReadableSpan) -> None:
        with self._lock:
            self._early.setdefault(span.context.trace_id, []).append(self._prepare(span))
            self._early_count += 1
            while self._early_count > _MAX_EARLY:
                _, oldest = self._early.popitem(last=False)
                self._early_count -= len(oldest)


def _add(prepared: Prepared, queue: ExportQueue) -> None:
    span, hold = prepared()
    queue.add(span, hold=hold)
