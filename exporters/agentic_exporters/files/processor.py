"""The `SpanProcessor` that saves runs."""

from __future__ import annotations

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from agentic_exporters.files.journal import RunFiles, SavableRun
from agentic_exporters.files.writer import writer
from agentic_exporters.support import process as lifetime

_due: dict[tuple[int, int], tuple[SavableRun, RunFiles]] = {}


def save_at_end(ids: tuple[int, int], run: SavableRun, files: RunFiles) -> None:
    """Have `run` saved when the span with this trace id and span id ends."""
    _due[ids] = (run, files)


def save_if_due(ids: tuple[int, int]) -> None:
    """Save the run that waits for this span, unless that has been done."""
    due = _due.pop(ids, None)
    if due is not None:
        writer.save(*due)


class RunProcessor(SpanProcessor):
    """Writes a run's `.md` and `.jsonl` when its root span ends.

    `agentic` adds one to the provider that it uses. You may add one to your own provider, to choose its
    place among your processors; a run is saved once, however many there are.
    """

    def on_end(self, span: ReadableSpan) -> None:
        if _due and (ids := span.context) is not None:
            save_if_due((ids.trace_id, ids.span_id))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return lifetime.settle(timeout_millis / 1000)
