"""`session()`, which groups calls into a conversation, and `inject()` and `resume()`, for traces across processes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agentic._settings import configuration
from agentic._tracing import concurrency
from agentic._tracing.current import (
    MODEL_CALL,
    NODE,
    OUTER_ROOT,
    SESSION,
    Session,
    attached,
    attached_as_block,
    current,
    current_context,
)
from agentic._values import decode
from agentic_exporters.support.guard import Guard

w3c = TraceContextTextMapPropagator()
_opening = Guard("open a session")
_resuming = Guard("read a carrier")


@contextmanager
def session(id: object, user: object = None, **metadata: Any) -> Iterator[None]:
    """Mark every node and span inside as part of one conversation.

    An inner session takes the user and the metadata that it doesn't name from the outer one.
    """
    concurrency.install()
    inner = current_context()
    with _opening:
        node = current()
        snapshotter = (node and node.live.snapshotter) or configuration.settings.new_snapshotter()
        outer: Any = inner.get(SESSION)
        inherited = outer.marks if outer else {}
        if outer:
            snapshotter.redactor.inherit(outer.redactor)
        named = decode(snapshotter.arguments(metadata))  # first, as the id or the user may repeat a secret of it
        marks = {
            "id": snapshotter.text(str(id), 1000),
            "user": inherited.get("user") if user is None else snapshotter.text(str(user), 1000),
            "metadata": {**inherited.get("metadata", {}), **named},
        }
        inner = context.set_value(SESSION, Session(marks, snapshotter.redactor), inner)
    with attached_as_block(inner, may_span_yield=True):
        yield


def inject() -> dict[str, str]:
    """The W3C headers that let another process continue this trace, through `resume()`."""
    from opentelemetry import propagate

    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    w3c.inject(carrier)
    node = current()
    if "traceparent" not in carrier and node is not None:  # the SDK is off, but the files still have ids
        carrier["traceparent"] = f"00-{node.trace_id}-{node.span_id}-00"
    return carrier


@contextmanager
def resume(carrier: Mapping[str, str]) -> Iterator[None]:
    """Continue the trace that `carrier` names. A call inside starts a new run in that trace."""
    from opentelemetry import propagate

    inner = current_context()
    with _resuming:
        headers = {key.lower(): value for key, value in carrier.items()}
        fresh = context.set_value(MODEL_CALL, None, context.set_value(NODE, None, inner))
        resumed = w3c.extract(headers, propagate.extract(headers, fresh))
        if trace.get_current_span(resumed) is not trace.get_current_span(inner):
            inner = context.set_value(OUTER_ROOT, False, resumed)
    with attached(inner, may_span_yield=True):
        yield
