"""Helpers for the tests of delivery."""

from opentelemetry.sdk.trace import TracerProvider

from agentic_exporters.otlp.destination import Destination
from agentic_exporters.otlp.encode import Encoder
from agentic_exporters.otlp.outbox import Outbox
from agentic_exporters.otlp.request import request_bytes
from agentic_exporters.support.process import process
from support import wait_for


def call_until_a_span_is_given_up(call, warnings):
    """Make spans that pass, which shows that another is at fault. Returns when all are settled."""

    def is_given_up():
        call()
        process.flush(0.05)
        return any("keeps failing on one span" in warning for warning in warnings())

    wait_for(is_given_up, 120)
    assert process.flush(60)


def leave_uncut_span(logs, endpoint, protocol):
    """Leave a span with a `text` of 71 kB in the outbox, as released versions could. Returns its trace's id."""
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("other")
    span = tracer.start_span("left", attributes={"text": "a word. " * 8875})
    span.end()
    request = request_bytes([Encoder().encode(span)])
    Outbox(str(logs), Destination.parse(endpoint, protocol, None), None).put(request, 1)
    return f"{span.context.trace_id:032x}"
