"""One tracer's round of timed SDK calls, in a process of its own. Part of `conversations.py`.

    python conversation_calls.py CONTESTANT MODEL_URL SINK_URL

The same calls are made with the tracer off and on, in turns, and the difference is what it adds. The time is the
whole process's, up to the end of the export. Limits on spans are raised, so that each tracer sends every message.
Only agentic works out a price, as it does by default.
"""

import gc
import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import openai
import sink
from conversation_loops import MODEL, TOOLS, new_text, opening

import agentic

PAIRS = 6


@dataclass
class Tracer:
    turned_on: Callable
    """Gives a context manager."""
    in_a_run: Callable
    """Calls a function below a root span."""
    flush: Callable


def ours(sink_url, save):
    agentic.configure(endpoint=sink_url, save=save, max_attribute_bytes=1_000_000)
    return Tracer(agentic.instrument, agentic.agentic_function(lambda work: work(), name="run"), agentic.flush)


def theirs(sink_url, instrumentor):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import SpanLimits, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{sink_url}/v1/traces")))

    @contextmanager
    def turned_on():
        instrumentor.instrument(tracer_provider=provider)
        yield
        instrumentor.uninstrument()

    def in_a_run(work):
        with provider.get_tracer("benchmark").start_as_current_span("run"):
            return work()

    return Tracer(turned_on, in_a_run, provider.force_flush)


def official(sink_url):
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    return theirs(sink_url, OpenAIInstrumentor())


def openinference(sink_url):
    from openinference.instrumentation.openai import OpenAIInstrumentor

    return theirs(sink_url, OpenAIInstrumentor())


CONTESTANTS = {
    "agentic": lambda sink_url: ours(sink_url, "never"),
    "agentic with files": lambda sink_url: ours(sink_url, "always"),
    "official": official,
    "openinference": openinference,
}


def conversation(length):
    messages = opening()
    while len(messages) < length:
        function = {"name": "search", "arguments": json.dumps({"query": f"topic {len(messages)}"})}
        call = {"id": f"call_{time.monotonic_ns()}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": new_text()})
    return messages


def growing():
    """From 180 messages to 220, after an untimed call with 178."""
    messages = conversation(220)
    return [messages[:length] for length in range(178, 221, 2)]


WORKLOADS = {
    "2 messages": lambda: [conversation(2) for _ in range(61)],
    "200 messages, growing": growing,
    "200 messages, all new": lambda: [conversation(200) for _ in range(9)],
}


def microseconds_a_call(client, tracer, prompts):
    """The first prompt is sent before the clock starts."""
    first, *timed = prompts

    def work():
        client.chat.completions.create(model=MODEL, messages=first, tools=TOOLS)
        tracer.flush()
        gc.collect()
        start = time.process_time()
        for messages in timed:
            client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS)
        return start

    start = tracer.in_a_run(work)
    tracer.flush()
    return (time.process_time() - start) / len(timed) * 1e6


def check_delivery(sink_url, prompts):
    """The sink must have the root's span, and one for each of these prompts, large enough to hold its text."""
    spans, size = sink.take_counts(sink_url)
    text = sum(len(message["content"] or "") for messages in prompts for message in messages)
    if spans != len(prompts) + 1 or size < text:
        sys.exit(f"{spans} spans of {size} bytes arrived, for {len(prompts)} calls with {text} characters")


def pair(client, tracer, workload, sink_url):
    off = microseconds_a_call(client, tracer, workload())
    check_delivery(sink_url, [])
    prompts = workload()
    with tracer.turned_on():
        on = microseconds_a_call(client, tracer, prompts)
    check_delivery(sink_url, prompts)
    return {"bare": off, "added": on - off}


def main(contestant, model_url, sink_url):
    client, tracer = openai.OpenAI(base_url=model_url, api_key="none"), CONTESTANTS[contestant](sink_url)
    pair(client, tracer, WORKLOADS["2 messages"], sink_url)  # to warm up
    return {name: [pair(client, tracer, each, sink_url) for _ in range(PAIRS)] for name, each in WORKLOADS.items()}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
