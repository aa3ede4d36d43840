"""Keeps the spans that other libraries make during an evaluation from reaching a backend.

They are dropped where they would be exported. An unsampled parent would keep them from being recorded at all, and a
run would then lack the model calls that only such a span reports.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

from opentelemetry.sdk.trace import ReadableSpan

from agentic._integrations.patching import Patch

_starts: list[int] = []  # when each open block began, in nanoseconds


def _on_end(module: ModuleType, processor: object, on_end: Callable[..., object], /, span: ReadableSpan) -> None:
    """Pass a span on only if it began before the evaluation did."""
    if not any(start <= (span.start_time or 0) for start in _starts):
        on_end(span)


_PATCHES = [
    Patch("opentelemetry.sdk.trace.export", "BatchSpanProcessor", "on_end", _on_end),
    Patch("opentelemetry.sdk.trace.export", "SimpleSpanProcessor", "on_end", _on_end),
    Patch("agentic_exporters.otlp.forwarder", "Forwarder", "on_end", _on_end),
]


@contextmanager
def unexported_spans() -> Iterator[None]:
    """Export no span that begins and ends inside a `with` block, on any thread."""
    start = time.time_ns()
    with ExitStack() as stack:
        _starts.append(start)
        stack.callback(_starts.remove, start)
        for patch in _PATCHES:
            patch.hold()
            stack.callback(patch.release)
        yield
