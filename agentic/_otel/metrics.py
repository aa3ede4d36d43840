"""Durations and tokens, for the application's `MeterProvider` if it has one."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from agentic._otel import semconv
from agentic._tree.usage import LLMCall
from agentic_exporters.support.guard import Guard

if TYPE_CHECKING:
    from agentic.context import Context

# The bucket boundaries that the GenAI conventions advise.
_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4**power for power in range(14)]
_measuring = Guard("record metrics")


class Meters:
    def __init__(self, provider: Any) -> None:
        self.provider = provider
        meter = provider.get_meter(semconv.SCOPE)

        def histogram(name: str, unit: str, description: str, buckets: Any) -> Any:
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=buckets)

        self._calls = histogram(semconv.CALL_METRIC, "s", "Duration of decorated calls.", _SECONDS)
        self._chats = histogram(semconv.DURATION_METRIC, "s", "GenAI operation duration.", _SECONDS)
        self._tokens = histogram(semconv.TOKEN_METRIC, "{token}", "Input and output tokens used.", _TOKENS)

    def call(self, node: Context) -> None:
        with _measuring:
            attributes = {semconv.FUNCTION: node.name, semconv.STATUS: node.status}
            self._calls.record(node.duration_ms / 1000, attributes)

    def chat(self, call: LLMCall) -> None:
        attributes = {semconv.OPERATION: "chat", semconv.PROVIDER: call.provider, semconv.REQUEST_MODEL: call.model}
        if call.response_model:
            attributes[semconv.RESPONSE_MODEL] = call.response_model
        failure = {semconv.ERROR_TYPE: call.error_type} if call.status == "error" else {}
        with _measuring:
            self._chats.record(call.end_time - call.start_time, {**attributes, **failure})
            if call.usage is not None:
                self._tokens.record(call.usage.input_tokens, {**attributes, semconv.TOKEN_TYPE: "input"})
                self._tokens.record(call.usage.output_tokens, {**attributes, semconv.TOKEN_TYPE: "output"})


_meters: Meters | None = None


def current() -> Meters | None:
    global _meters
    api = sys.modules.get("opentelemetry.metrics")
    if api is None:
        return None
    with _measuring:
        provider = api.get_meter_provider()
        if type(provider).__module__.startswith("opentelemetry.metrics"):  # the API's stand-ins do nothing
            return None
        if _meters is None or _meters.provider is not provider:
            _meters = Meters(provider)
    return _meters
