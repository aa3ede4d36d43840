"""`Scope`: the base class of `Call` and `ModelCall`, which opens and ends their span."""

from collections.abc import Sequence
from typing import Any

from opentelemetry import context, trace

from agentic._otel.provider import ids
from agentic._otel.to_spans import Attributes, Writable, nanoseconds
from agentic._tracing.clock import clock
from agentic._tracing.run import Run
from agentic._tracing.tracer import tracer
from agentic._tree.record import Status
from agentic_exporters.files.processor import HANDOVER, Handover
from agentic_exporters.otlp.item import Draft
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.locks import protect_span
from agentic_exporters.support.process import process

# What frameworks raise to pause a run or to hand on control. By name, so that none is imported.
_PAUSES = {
    "google.adk.workflow._errors.NodeInterruptedError",
    "langgraph.errors.GraphBubbleUp",
    "pydantic_ai.exceptions.ApprovalRequired",
    "pydantic_ai.exceptions.CallDeferred",
}
_starting = Guard("start a span")
_ending = Guard("end a span")
_finishing = Guard("record the end of a call")


class Scope:
    """A piece of traced work, with a span and an OpenTelemetry context to run in. It ends once, on any thread.

    An interruption, such as a timeout from a signal handler, can come at any step of the tracer's. So `end` has
    three parts: `_record` reads the application's values and may be cut short, `_settle` is safe to repeat, and
    `_report` may be skipped.
    """

    __slots__ = (
        "__weakref__",
        "_draft",
        "_handover",
        "_is_sampled",
        "_micros",
        "_offset",
        "_pid",
        "_run",
        "context",
        "span",
    )

    def __init__(self, run: Run, start_time: float = 0.0) -> None:
        self._run = run
        self._draft: Draft | None = None
        self._pid: int | None = process.pid  # None once it has ended
        self._handover: Handover | None = None  # of a root whose span a processor has seen start
        self._is_sampled = False
        self.span: trace.Span = trace.INVALID_SPAN
        now, self._offset = clock.read()
        self._micros = int(start_time * 1e6) if start_time else now

    def _open(
        self,
        outer: context.Context,
        name: str,
        kind: trace.SpanKind,
        attributes: Attributes | None,
        links: Sequence[trace.Link] = (),
        is_root: bool = False,
    ) -> tuple[int, int, int]:
        """Start the span. Returns the ids of the trace, the span and its parent. The first is 0 if there is no span."""
        run = self._run
        journal = run.journal
        trace_id = span_id = parent_id = 0
        self.context = parent_context = outer
        handover = None
        if is_root and journal.is_saved:
            handover = Handover(journal)
            parent_context = context.set_value(HANDOVER, handover, outer)
        with _starting:
            span = run.pipeline.tracer.start_span(name, parent_context, kind, attributes, links, self._micros * 1000)
            protect_span(span)
            above = getattr(span, "parent", None)  # the SDK's span has it, and looking it up takes longer
            if not isinstance(above, trace.SpanContext):
                above = trace.get_current_span(outer).get_span_context()
            own = span.get_span_context()
            own_id = own.span_id
            parent_id = above.span_id
            if own_id and own_id != parent_id:  # a tracer that does nothing hands back the parent
                self.context = trace.set_span_in_context(span, outer)
                self.span = span
                self._is_sampled = own.trace_flags.sampled
                trace_id = own.trace_id
                span_id = own_id
            else:
                trace_id = above.trace_id
        if handover is not None:
            handover.run = None
            self._handover = handover if handover.is_taken else None
        # A processor is told of the run only through a root's span, and only if that is recorded.
        if self._handover is None and journal.is_saved:
            tracer.saver.call_started(journal)
        return trace_id, span_id or ids.generate_span_id(), parent_id

    def _now(self) -> float:
        """The time in seconds, by the clock that this scope started with."""
        return clock.read_on(self._offset) / 1e6

    def _writable(self) -> Writable | None:
        """The span to set attributes on, or None if nobody would read them.

        If only our exporter reads the span, this is a cheaper `Draft` in place of the SDK's span.
        """
        pipeline = self._run.pipeline
        if not pipeline.is_read_by_us_alone:
            return self.span if self.span.is_recording() else None
        if self._is_sampled and pipeline.forwarder is not None and pipeline.forwarder.queue is not None:
            self._draft = Draft()
        return self._draft

    def _close(self, end_time: float, is_due: bool) -> None:
        """End the span, and have the run saved if that is due. The processor does so at the end of a root's span."""
        run = self._run
        span = self.span
        handover = self._handover
        is_to_save = is_due and run.journal.is_saved
        if handover is not None and is_to_save:
            handover.run = run.journal
        has_reached_processor = False
        with _ending:
            if getattr(span, "end_time", None) is None:  # otherwise an interrupted attempt has ended it
                span.end(nanoseconds(end_time))
                has_reached_processor = handover is not None
        forwarder = run.pipeline.forwarder
        if forwarder is not None and self._is_sampled and hasattr(span, "resource"):
            forwarder.add_own(span, self._draft, run.export_hold)  # type: ignore[arg-type]  # it is the SDK's span
        self._draft = None
        is_saved_already = handover is not None and handover.run is None  # a processor after ours may have raised
        if is_to_save and not (has_reached_processor or is_saved_already):
            tracer.saver.run_ended(run.journal)

    def yielded(self, item: Any) -> None:
        """Record what a generator in this scope has yielded."""
        raise NotImplementedError

    def exhausted(self, has_value: bool = False) -> None:
        """Note that a generator in this scope has run to its own end, and whether it returned a value there."""

    def end(self, result: Any = None, error: BaseException | None = None) -> None:
        """End the work with its result or its error.

        Only the first call counts. In a forked child none does, since the work belongs to the parent process.
        """
        pid = self._pid
        self._pid = None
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
        """Whether the work has yet to end."""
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
        """The status that this exception, or None, gives the work."""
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
