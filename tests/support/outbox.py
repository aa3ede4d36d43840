"""An outbox as released versions left it."""

from opentelemetry.sdk.trace import TracerProvider

from agentic_exporters.otlp.destination import Destination
from agentic_exporters.otlp.encode import Encoder, request_of
from agentic_exporters.otlp.outbox import Outbox


def leave_uncut_span(logs, endpoint, protocol):
    """Leave another library's span, with an attribute `text` of 71 kB. Returns its trace's id."""
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("other")
    span = tracer.start_span("left", attributes={"text": "a word. " * 8875})
    span.end()
    request = request_of([Encoder().encode(span)]).SerializeToString()
    Outbox(str(logs), Destination.parse(endpoint, protocol, None), None).put(request, 1)
    return f"{span.context.trace_id:032x}"
