"""`score`: a rating of a run, while it runs or any time later."""

import math
import os
import re
from dataclasses import dataclass
from typing import Any, cast

from msgspec.structs import replace
from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan

from agentic._otel import to_spans
from agentic._otel.provider import Pipeline, ids
from agentic._settings import Capture
from agentic._store import log_folder, scores
from agentic._store.retention import retention
from agentic._tracing.clock import clock
from agentic._tracing.current import NODE, NodeRef, current, current_snapshotter, is_uncaptured
from agentic._tracing.marking import MAX_TEXT
from agentic._tracing.run import run_of
from agentic._tracing.tracer import tracer
from agentic._tree.marks import Score
from agentic._tree.node import Node
from agentic._values import Snapshotter
from agentic_exporters.otlp.item import Hold
from agentic_exporters.support.guard import Guard, warn_once
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.process import process

_TRACE_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")
_scoring = Guard("record a score")
_saving = Guard("save a score")


class RefusedScoreError(ValueError):
    """An argument of `score` can't be used. The message quotes no value, which might be a secret."""


@dataclass
class _RatedRun:
    """The run that a later score is for, as far as this process knows its root."""

    trace_id: str
    span_id: str = ""
    end_time: float = 0.0
    capture: Capture = "all"
    hold: Hold | None = None


def score(name: str, value: float | bool | str, comment: str | None = None, trace_id: str | None = None) -> None:
    """Rate the current run; or the one with `trace_id`, from any process and at any time.

    It never raises, since its arguments often come from a user or a model. A score that can't be kept is
    named in a warning on the `agentic` logger.

    Args:
        name: what is rated, such as "helpful". Of several scores with one name, the latest counts.
        value: a number, True or False, or a label.
        comment: why.
        trace_id: the run's `Context.trace_id`.
    """
    with _scoring:
        node = current()
        try:
            rating = checked_score(name, value, comment, current_snapshotter())
            trace_id = _trace_id(trace_id)
        except RefusedScoreError as refusal:
            process.count_losses(1)
            warn_once(f"score {refusal}", f"a score was left out: {refusal}")
            return
        if is_uncaptured():
            rating = replace(rating, comment="")
        if node is not None and node.trace_id == trace_id:
            _rate_own_run(node, rating)
        else:
            pipeline = tracer.pipeline()
            _rate_later(_look_up(trace_id, pipeline), rating, pipeline)


def checked_score(name: Any, value: Any, comment: Any, snapshotter: Snapshotter) -> Score:
    """Make a masked `Score` of the arguments of `score()`, or raise `RefusedScoreError`."""
    if not (isinstance(name, str) and name):
        raise RefusedScoreError("its name must be a string that isn't empty")
    text = "" if comment is None else snapshotter.text(str(comment), MAX_TEXT)
    if isinstance(value, str):
        value = snapshotter.label(str.__str__(value))  # of an enum's member, its value
    elif not isinstance(value, bool):
        number = math.nan
        with suppress(TypeError, ValueError, OverflowError):
            number = float(value)
        if not math.isfinite(number):
            raise RefusedScoreError(
                f"its value must be a finite number, a bool or a string, and this {type(value).__name__} isn't"
            )
        value = number
    return Score(snapshotter.label(str.__str__(name)), value, text, clock.seconds())


def _trace_id(given: object) -> str:
    """Return the given trace id in lower case, or that of the current run if none is given."""
    if given is None:
        reference = context.get_value(NODE)  # it outlasts a run that has left memory
        if not isinstance(reference, NodeRef):
            raise RefusedScoreError("no run is current, so it needs a trace_id")
        return reference.trace_id
    if not (isinstance(given, str) and _TRACE_ID.fullmatch(given.lower())):
        raise RefusedScoreError("its trace_id must be the 32 hex digits of a Context.trace_id")
    return given.lower()


def _rate_own_run(node: Node, rating: Score) -> None:
    """Add a score to the root of a live node's run. If the root can't take it any more, save it as a later score."""
    root = [node, *node.ancestors()][-1]
    run = run_of(node)
    if run is None or not run.tree.score(rating):
        rated = _RatedRun(
            root.trace_id, root.span_id, root.end_time, root.capture or "all", run.export_hold if run else None
        )
        _rate_later(rated, rating, run.pipeline if run else tracer.pipeline())


def _look_up(trace_id: str, pipeline: Pipeline) -> _RatedRun:
    """Find what the log folder says about the run with this trace id."""
    first = None if pipeline.on_root else log_folder.first_of_trace(os.fspath(pipeline.settings.log_dir), trace_id)
    if first is None or first.run is None:
        return _RatedRun(trace_id)
    capture: Capture = "all" if first.run.capture == "all" else "files"
    if not first.captured:
        capture = "none"
    return _RatedRun(trace_id, first.span_id, first.end_time, capture)


def _rate_later(rated: _RatedRun, rating: Score, pipeline: Pipeline) -> None:
    """Save and export a score for a run that has ended."""
    settings = pipeline.settings
    without_comment = replace(rating, comment="")
    captures = {rated.capture, settings.capture}
    if settings.save != "never" and pipeline.on_root is None:
        is_saved = False
        with _saving:
            folder = os.fspath(settings.log_dir)
            size = scores.append(folder, rated.trace_id, without_comment if "none" in captures else rating)
            is_saved = True
            if settings.max_log_bytes is not None:
                retention.saved(folder, size, settings.max_log_bytes)
        if not is_saved:
            process.count_losses(1)
    _export(rated, rating if captures == {"all"} else without_comment, pipeline)


def _export(rated: _RatedRun, rating: Score, pipeline: Pipeline) -> None:
    """Export a later score as a span of no length in the run's trace. The root's span has gone by then."""
    parent_id = int(rated.span_id, 16) if rated.span_id else ids.generate_span_id()
    parent = trace.SpanContext(int(rated.trace_id, 16), parent_id, True, trace.TraceFlags(trace.TraceFlags.SAMPLED))
    above = trace.set_span_in_context(trace.NonRecordingSpan(parent), context.Context())
    # At the run's end if that is known, or a score of the next day would stretch the trace's timeline over a day.
    moment = to_spans.nanoseconds(rated.end_time or rating.time)
    span = pipeline.tracer.start_span(f"score {rating.name}", above, start_time=moment)
    is_exported = span.is_recording() and span.get_span_context().trace_flags.sampled
    to_spans.describe_later_score(span, rating, pipeline.settings.max_attribute_bytes)
    span.end(moment)
    forwarder = pipeline.forwarder
    if is_exported and forwarder is not None and forwarder.queue is not None:
        forwarder.add_own(cast(ReadableSpan, span), None, rated.hold)
        forwarder.queue.send_soon()
    tracer.flush_if_due(pipeline)
