"""What a traced call and a model call have in common."""

from typing import Any, cast

from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan

from agentic._otel.provider import ids
from agentic._otel.to_spans import Writable, nanoseconds
from agentic._tracing.clock import clock
from agentic._tracing.run import TracedRun
from agentic._tracing.tracer import tracer
from agentic._tree.node import Status
from agentic_exporters.files.processor import HANDOVER, Handover
from agentic_exporters.otlp.item import Draft
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.process import process

# What frameworks raise to pause a run or to hand on control. By name, so that none is imported.
_PAUSES = {
    "langgraph.errors.GraphBubbleUp",
    "pydantic_ai.exceptions.ApprovalRequired",
    "pydantic_ai.exceptions.CallDeferred",
}
_starting = Guard("start a span")
_ending = Guard("end a span")
_finishing = Guard("record the end of a call")


class Scope:
    """Work in a run that has a span, a context to run in, and one ending. It may end on any thread.

    An interruption, such as a timeout from a signal handler, can come at any step of the tracer's. So a scope ends
    in two parts: `_record` reads the application's values and may be cut short, and `_settle` is safe to repeat.
    """

    __slots__ = ("__weakref__", "_draft", "_handover", "_micros", "_offset", "_pid", "_run", "context", "span")

    def __init__(self, run: TracedRun, start_time: float = 0.0) -> None:
        self._run = run
        self._draft: Draft | None = None
        self._pid: int | None = process.pid  # None once it has ended
        self._handover = Handover(None)
        self.span: trace.Span = trace.INVALID_SPAN
        now, self._offset = clock.read()
        self._micros = int(start_time * 1e6) if start_time else now

    def _open(
        self, outer: context.Context, name: str, kind: trace.SpanKind, attributes: Any, links: Any = ()
    ) -> tuple[int, int, int]:
        """Start the span. Returns the trace, span and parent ids; the first is 0 if it has to be made up."""
        self.context = outer
        run, handover = self._run, Handover(self._run)
        trace_id = span_id = parent_id = 0
        with _starting:
            above = trace.get_current_span(outer).get_span_context()
            offering = context.Context({**outer, HANDOVER: handover}) if run.is_saved else outer
            span = run.pipeline.tracer.start_span(name, offering, kind, attributes, links, self._micros * 1000)
            own, trace_id, parent_id = span.get_span_context(), above.trace_id, above.span_id
            if own.span_id not in (0, parent_id):  # a tracer that does nothing hands back the parent
                self.span, self.context = span, trace.set_span_in_context(span, outer)
                trace_id, span_id = own.trace_id, own.span_id
        self._handover, handover.run = handover, None
        if run.is_saved and not handover.is_taken:
            tracer.saver.call_started(run)
        return trace_id, span_id or ids.generate_span_id(), parent_id

    def _now(self) -> float:
        return clock.read_on(self._offset) / 1e6

    def _writable(self) -> Writable | None:
        """Where to describe the work, if anyone would read it. Only others' processors need the SDK's span."""
        pipeline = self._run.pipeline
        if not pipeline.is_read_by_us_alone:
            return self.span if self.span.is_recording() else None
        if (
            pipeline.forwarder is not None
            and pipeline.forwarder.queue is not None
            and self.span is not trace.INVALID_SPAN
        ):
            self._draft = Draft() if self.span.get_span_context().trace_flags.sampled else None
        return self._draft

    def _close(self, end_time: float, is_due: bool) -> None:
        """End the span, which makes the processor save the run if that is due."""
        self._handover.run, is_heard = self._run if is_due and self._run.is_saved else None, False
        with _ending:
            is_recording = self.span.is_recording()
            if getattr(self.span, "end_time", None) is None:  # else an interrupted attempt has ended it
                self.span.end(nanoseconds(end_time))
            is_heard = is_recording and self._handover.is_taken
        if (forwarder := self._run.pipeline.forwarder) is not None and hasattr(
            self.span, "resource"
        ):  # so it was recorded
            forwarder.add_own(cast(ReadableSpan, self.span), self._draft, self._run.export_hold)
        self._draft = None
        if self._handover.run is not None and not is_heard:
            tracer.saver.run_ended(self._run)

    def yielded(self, item: Any) -> None:
        """Record what a generator in this scope has yielded."""
        raise NotImplementedError

    def exhausted(self, has_value: bool = False) -> None:
        """Note that a generator in this scope has run to its own end, and whether it returned a value there."""

    def end(self, result: Any = None, error: BaseException | None = None) -> None:
        """Record the outcome. Only the first ending counts; and none in a forked child, as the call is its parent's."""
        pid, self._pid = self._pid, None
        if pid != process.pid:
            return
        try:
            with _finishing:
                self._record(result, error)
            with _finishing:
                self._settle(error)
        except BaseException:
            with _finishing:
                self._settle(error)
            raise
        with _finishing:
            self._report()

    @property
    def is_open(self) -> bool:
        return self._pid is not None

    def _record(self, result: Any, error: BaseException | None) -> None:
        """Take the snapshots of the outcome."""
        raise NotImplementedError

    def _settle(self, error: BaseException | None) -> None:
        """Mark the work as ended, end its span, and save the run if that is due."""
        raise NotImplementedError

    def _report(self) -> None:
        """Do what an interruption may skip: metrics, freeing memory, and waiting for export."""
        raise NotImplementedError

    def _status(self, error: BaseException | None) -> Status:
        if error is None:
            return "success"
        kind = type(error)
        is_pause = any(f"{base.__module__}.{base.__name__}" in _PAUSES for base in kind.__mro__)
        if is_pause or issubclass(kind, tuple(self._run.settings.control_flow)):
            return "cancelled"
        if isinstance(error, SystemExit):
            return "success" if error.code is None or (type(error.code) is int and error.code == 0) else "error"
        # By name, to cover asyncio's and trio's without importing either.
        stopped = kind.__name__ in ("CancelledError", "Cancelled") and not issubclass(kind, Exception)
        return "cancelled" if stopped or issubclass(kind, KeyboardInterrupt | GeneratorExit) else "error"
