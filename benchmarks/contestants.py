"""One contestant's turn, in its own environment and process: `python contestants.py NAME WORKLOAD SINK_URL`.

Each `set_up` returns a decorator and a flush. Every one exports over OTLP/HTTP, to the sink and nowhere else.
"""

import functools
import json
import os
import sys
import time

MIME_TYPES = ["input.mime_type", "output.mime_type"]
WORDS = "The quick review: we compared well-known options, e.g. caching at 42 ms (see notes_v2), and kept it. "


def provider(url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    return BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces"))


def floor(url, more=()):
    from opentelemetry import context, trace
    from opentelemetry.sdk.trace import TracerProvider

    own = TracerProvider()
    own.add_span_processor(provider(url))
    tracer, more = own.get_tracer("floor"), dict(more)

    def decorate(fn):
        @functools.wraps(fn)
        def wrapper(*args, **kwargs):
            span = tracer.start_span(fn.__name__, attributes={"input.value": json.dumps([args, kwargs]), **more})
            token = context.attach(trace.set_span_in_context(span))
            try:
                result = fn(*args, **kwargs)
                span.set_attribute("output.value", json.dumps(result))
                return result
            finally:
                context.detach(token)
                span.end()

        return wrapper

    return decorate, own.force_flush


def floor_with_our_attributes(url):
    """What OpenTelemetry alone charges for as many attributes as one of our spans has."""
    names = "agentic.path agentic.docstring code.function.name code.file.path openinference.span.kind"
    return floor(url, {**dict.fromkeys(names.split() + MIME_TYPES, "about twenty letters"), "code.line.number": 1})


def agentic(url, save="never"):
    import agentic

    agentic.configure(endpoint=url, save=save, max_attribute_bytes=200_000)
    return agentic.agentic_function, lambda: agentic.flush(60)


def agentic_with_files(url):
    return agentic(url, save="always")


def traceloop(url):
    os.environ["TRACELOOP_METRICS_ENABLED"] = "false"
    from opentelemetry import trace
    from traceloop.sdk import Traceloop
    from traceloop.sdk.decorators import task

    Traceloop.init("bench", api_endpoint=url, telemetry_enabled=False, traceloop_sync_enabled=False, instruments=set())
    return task(), trace.get_tracer_provider().force_flush


def openinference(url):
    from openinference.instrumentation import TracerProvider

    own = TracerProvider()
    own.add_span_processor(provider(url))
    return own.get_tracer("bench").chain, own.force_flush


def langfuse(url):
    os.environ["LANGFUSE_MEDIA_UPLOAD_ENABLED"] = "false"
    from langfuse import Langfuse, observe

    return observe, Langfuse(base_url=url, public_key="pk-lf-dummy", secret_key="sk-lf-dummy").flush


def logfire(url):
    import logfire

    off = {"send_to_logfire": False, "fleet": False, "console": False, "metrics": False}
    logfire.configure(additional_span_processors=[provider(url)], **off)
    return logfire.instrument(record_return=True), logfire.force_flush


def mlflow(url):
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_MODEL_CATALOG_URI="",
        MLFLOW_TRACKING_URI=url,
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{url}/v1/traces",
        OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="http/protobuf",
    )
    import mlflow
    from mlflow.tracing.provider import provider as own

    return mlflow.trace, lambda: own.get().force_flush()


def small(decorate):
    """A root with ten children, and small arguments and results."""

    @decorate
    def search(query, limit):
        """Search the index."""
        return {"hits": limit, "best": query}

    @decorate
    def answer(question):
        """Answer a question."""
        for limit in range(10):
            search(question, limit)
        return "the answer"

    return [functools.partial(answer, f"question {number}") for number in range(400)], 11


def conversation(decorate):
    """100 kB of messages, of which each call has one that the call before had not."""
    return large(decorate, step=1)


def tool_output(decorate):
    """Our worst case: all new, as JSON text full of ids and URLs, with a key in every call."""
    row = '{"id": "123e4567-e89b-12d3-a456-426614174000", "url": "https://example.com/a?page=2", "ok": true}\n'
    calls, spans = large(decorate, text=row)
    for call in calls:
        call.args[0][50]["content"] += " api_key=abc123xyz789"
    return calls, spans


def large(decorate, step=100, text=WORDS):
    """100 kB of messages, all of them new."""

    @decorate
    def chat(messages):
        """Continue the conversation."""
        return "the reply"

    turns = [{"role": "user", "content": f"{turn} {text * 10}"[:970]} for turn in range(120 * step + 100)]
    return [functools.partial(chat, turns[number * step :][:100]) for number in range(120)], 1


def main(name, workload, url):
    os.environ["OTEL_BSP_MAX_QUEUE_SIZE"] = "100000"  # so that none drops spans
    start = time.perf_counter()
    decorate, flush = globals()[name](url)
    decorate(lambda request, text: text)("123e4567-e89b-12d3-a456-426614174000", "Note: the first call")
    start_up = time.perf_counter() - start
    calls, spans = globals()[workload](decorate)
    warm_up, timed = calls[: len(calls) // 10], calls[len(calls) // 10 :]
    for call in warm_up:
        call()
    flush()
    process, thread = time.process_time(), time.thread_time()
    for call in timed:
        call()
    thread = time.thread_time() - thread
    flush()
    process, count = time.process_time() - process, len(timed) * spans
    times = {"process": process / count * 1e6, "thread": thread / count * 1e6, "start": start_up * 1e3}
    print(json.dumps({**times, "spans": len(calls) * spans + 1}))


if __name__ == "__main__":
    main(*sys.argv[1:])
