"""Sessions, and traces that cross processes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agentic import _settings as config
from agentic._snapshot import Camera, Redactor, decode
from agentic._tracing.current import EXCHANGE, NODE, SESSION, current
from agentic_exporters.support.guard import Guard

_w3c = TraceContextTextMapPropagator()
_opening = Guard("open a session")
_resuming = Guard("read a carrier")


@contextmanager
def _attached(inner: context.Context) -> Iterator[None]:
    outer = context.get_current()
    token = context.attach(inner)
    try:
        yield
    finally:
        # A FastAPI dependency, for one, is entered in one context and left in another.
        try:
            token.var.reset(token)
        except (ValueError, AttributeError):
            if context.get_current() is inner:
                context.attach(outer)


@contextmanager
def session(id: object, user: object = None, **metadata: Any) -> Iterator[None]:
    """Mark every node and span inside as part of one conversation.

    An inner session takes the user and the metadata that it doesn't name from the outer one.
    """
    inner = context.get_current()
    with _opening:
        settings, node = config.current(), current()
        camera = (node and node._camera) or Camera(settings.limits, Redactor(settings.rules))
        outer: Any = context.get_value(SESSION) or {}
        marks = {
            "id": camera.text(str(id), 1000),
            "user": outer.get("user") if user is None else camera.text(str(user), 1000),
            "metadata": {**outer.get("metadata", {}), **decode(camera.arguments(metadata))},
        }
        inner = context.set_value(SESSION, marks)
    with _attached(inner):
        yield


def inject() -> dict[str, str]:
    """The W3C headers that let another process continue this trace, through `resume()`."""
    from opentelemetry import propagate

    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    _w3c.inject(carrier)
    node = current()
    if "traceparent" not in carrier and node is not None:  # the SDK is off, but the files still have ids
        carrier["traceparent"] = f"00-{node.trace_id}-{node.span_id}-00"
    return carrier


@contextmanager
def resume(carrier: Mapping[str, str]) -> Iterator[None]:
    """Continue the trace that `carrier` names. A call inside starts a new run in that trace."""
    from opentelemetry import propagate

    inner = context.get_current()
    with _resuming:
        headers = {key.lower(): value for key, value in carrier.items()}
        fresh = context.set_value(EXCHANGE, None, context.set_value(NODE, None))
        resumed = _w3c.extract(headers, propagate.extract(headers, fresh))
        if trace.get_current_span(resumed) is not trace.get_current_span(inner):
            inner = resumed
    with _attached(inner):
        yield
