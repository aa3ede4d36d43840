"""Model calls that other instrumentation reports. However many tools see one call, it is recorded once."""

from collections.abc import Sequence
from dataclasses import dataclass

from opentelemetry.sdk.trace import ReadableSpan

from agentic._otel import from_spans, semconv
from agentic._settings import Settings
from agentic._tracing import conversation
from agentic._tracing.prices import priced
from agentic._tree.llm_call import LLMCall
from agentic._values import Snapshotter

_MAX_CONCURRENT = 512


@dataclass
class Report:
    """What one span says of a model call. `tool` is its instrumentation scope."""

    call: LLMCall
    content: dict[str, str]
    tool: str


def read(span: ReadableSpan, snapshotter: Snapshotter, settings: Settings) -> Report:
    attributes = span.attributes or {}
    prompt, answer = from_spans.prompt(attributes), from_spans.answer(attributes)
    content = conversation.of_prompt(snapshotter, prompt) | conversation.of_answer(snapshotter, answer, {})

    def short(text: object) -> str | None:
        return snapshotter.label(text) or None

    call = LLMCall(
        source="span",
        model=short(prompt.model) or "",
        provider=short(from_spans.provider(attributes)) or "",
        server_address=short(attributes.get(semconv.SERVER)) or "",
        response_model=short(answer.model),
        response_id=short(answer.id),
        finish_reason=short(answer.finish_reason),
        status="success" if span.status.is_ok else "error",
        start_time=(span.start_time or 0) // 1000 / 1e6,
        end_time=(span.end_time or 0) // 1000 / 1e6,
        span_id=f"{span.context.span_id:016x}",
        parent_span_id=f"{span.parent.span_id:016x}" if span.parent else "",
    )
    if not span.status.is_ok:
        call.error_type = short(attributes.get(semconv.ERROR_TYPE)) or "Error"
        call.error = snapshotter.text(span.status.description or call.error_type)
    if answer.usage is not None:
        call.usage = priced(answer.usage, call.provider, _models(call), settings.prices)
    content = {name: snapshotter.remask(json) for name, json in content.items()}
    return Report(call, content, span.instrumentation_scope.name if span.instrumentation_scope else "")


def same_call(report: Report, calls: Sequence[LLMCall], tools: dict[str, set[str]]) -> LLMCall | None:
    """The one of a node's calls that the report is of. `tools` are those that have reported each, by its span id."""
    new = report.call
    overlapping = [
        call
        for call in calls[-_MAX_CONCURRENT:]
        if call.source != "runtime" and call.start_time <= new.end_time and not 0 < call.end_time < new.start_time
    ]
    untold = [call for call in overlapping if report.tool not in tools.get(call.span_id, ())]  # a tool tells once
    if named := [call for call in untold if call.response_id and call.response_id == new.response_id]:
        return named[0]
    possible = [call for call in untold if _may_be(call, new)]
    return next((call for call in possible if call.usage and new.usage), possible[0] if possible else None)


def _may_be(call: LLMCall, new: LLMCall) -> bool:
    """Whether nothing that both say tells them apart."""
    if (call.response_id and new.response_id) or (call.status == "error" and new.status != "error"):
        return False
    if call.source == "sdk" and call.start_time < new.start_time:  # a span around a request starts before it
        return False
    # Tools disagree on whether the cache is part of the input, so only the output tells.
    if call.usage and new.usage and call.usage.output_tokens != new.usage.output_tokens:
        return False
    # Names differ by a date or a prefix: `gpt-4o` and `gpt-4o-2024-08-06`, `models/gemini` and `gemini`.
    pairs = [(one, other) for one in _models(call) for other in _models(new)]
    return not pairs or any(one in other or other in one for one, other in pairs)


def _models(call: LLMCall) -> list[str]:
    return [model for model in (call.response_model, call.model) if model]
