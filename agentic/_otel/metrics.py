"""Records durations and token counts on the application's `MeterProvider`, if it has one."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentic._otel import semconv
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic_exporters.support.guard import Guard

if TYPE_CHECKING:
    from opentelemetry.metrics import Histogram, MeterProvider

# The bucket boundaries that the GenAI conventions advise.
_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4**power for power in range(14)]
_measuring = Guard("record metrics")


class Meters:
    """Our histograms on one `MeterProvider`."""

    def __init__(self, provider: MeterProvider) -> None:
        meter = provider.get_meter(semconv.SCOPE)

        def histogram(name: str, unit: str, description: str, buckets: Sequence[float]) -> Histogram:
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=buckets)

        self._calls = histogram(semconv.CALL_METRIC, "s", "Duration of decorated calls.", _SECONDS)
        self._chats = histogram(semconv.DURATION_METRIC, "s", "GenAI operation duration.", _SECONDS)
        self._tokens = histogram(semconv.TOKEN_METRIC, "{token}", "Input and output tokens used.", _TOKENS)

    def call(self, node: Node) -> None:
        """Record the duration of a decorated call."""
        with _measuring:
            attributes = {semconv.FUNCTION: node.name, semconv.STATUS: node.status}
            self._calls.record(node.duration_ms / 1000, attributes)

    def chat(self, call: LLMCall) -> None:
        """Record the duration and the tokens of a model call."""
        attributes = {semconv.OPERATION: "chat", semconv.PROVIDER: call.provider, semconv.REQUEST_MODEL: call.model}
        if call.response_model:
            attributes[semconv.RESPONSE_MODEL] = call.response_model
        failure = {semconv.ERROR_TYPE: call.error_type} if call.status == "error" else {}
        with _measuring:
            self._chats.record(call.end_time - call.start_time, {**attributes, **failure})
            if call.usage is not None:
                self._tokens.record(call.usage.input_tokens, {**attributes, semconv.TOKEN_TYPE: "input"})
                self._tokens.record(call.usage.output_tokens, {**attributes, semconv.TOKEN_TYPE: "output"})


_meters_on = functools.lru_cache(1)(Meters)


def application_meters() -> Meters | None:
    """Return our histograms, or None unless the application has set a `MeterProvider`."""
    api = sys.modules.get("opentelemetry.metrics")
    if api is not None:
        with _measuring:
            provider = api.get_meter_provider()
            if not type(provider).__module__.startswith("opentelemetry.metrics"):  # the API's stand-ins do nothing
                return _meters_on(provider)
    return None
