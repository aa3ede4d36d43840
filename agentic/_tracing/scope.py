"""What a traced call and a model call have in common: a span, a context to run in, and one ending."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace

from agentic._otel.provider import Wire, ids
from agentic._otel.to_spans import nanoseconds
from agentic_exporters.support import process as lifetime
from agentic_exporters.support.guard import Guard

if TYPE_CHECKING:
    from agentic.context import Status

_starting = Guard("start a span")
_ending = Guard("end a span")
_finishing = Guard("record the end of a call")


class Scope:
    __slots__ = ("_clock", "_micros", "_pid", "_start", "context", "span", "wire")

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self._pid: int | None = lifetime.pid  # None once it has ended
        self._micros = int(time.time() * 1e6)
        self._clock = time.perf_counter_ns()
        self._start = self._micros / 1e6

    def _open(
        self, outer: context.Context, name: str, kind: trace.SpanKind, attributes: Any, links: Any = ()
    ) -> tuple[int, int, int]:
        """Start the span. Returns the trace, span and parent ids; the first is 0 if it has to be made up."""
        self.span: trace.Span = trace.INVALID_SPAN
        self.context = outer
        with _starting:
            above = trace.get_current_span(outer).get_span_context()
            span = self.wire.tracer.start_span(name, outer, kind, attributes, links, self._micros * 1000)
            own = span.get_span_context()
            if own.span_id in (0, above.span_id):  # a tracer that does nothing hands back the parent
                return above.trace_id, ids.generate_span_id(), above.span_id
            self.span, self.context = span, trace.set_span_in_context(span, outer)
            return own.trace_id, own.span_id, above.span_id
        return 0, ids.generate_span_id(), 0

    def _now(self) -> float:
        """By the monotonic clock, so that setting the system's clock back makes no duration negative."""
        return (self._micros + (time.perf_counter_ns() - self._clock) // 1000) / 1e6

    def _close(self, end_time: float) -> None:
        with _ending:
            self.span.end(nanoseconds(end_time))

    def yielded(self, item: Any) -> None:
        raise NotImplementedError

    def end(self, result: Any = None, error: BaseException | None = None) -> None:
        """Only the first ending counts; and none in a forked child, as the call is its parent's."""
        pid, self._pid = self._pid, None
        if pid == lifetime.pid:
            with _finishing:
                self._finish(result, error)

    @property
    def is_open(self) -> bool:
        return self._pid is not None

    def _finish(self, result: Any, error: BaseException | None) -> None:
        raise NotImplementedError

    def _status(self, error: BaseException | None) -> Status:
        if error is None:
            return "success"
        kind = type(error)
        if issubclass(kind, self.wire.settings.control_flow):
            return "cancelled"
        if isinstance(error, SystemExit):
            return "success" if error.code is None or (type(error.code) is int and error.code == 0) else "error"
        # By name, to cover asyncio's and trio's without importing either.
        stopped = kind.__name__ in ("CancelledError", "Cancelled") and not issubclass(kind, Exception)
        return "cancelled" if stopped or issubclass(kind, KeyboardInterrupt | GeneratorExit) else "error"
