"""Reads the model call that another library's span reports, and puts it on the tree."""

from dataclasses import dataclass, replace

from opentelemetry.sdk.trace import ReadableSpan
from typing_extensions import Self

from agentic._otel import from_spans, semconv
from agentic._settings import Settings
from agentic._tracing import conversation
from agentic._tracing.prices import priced
from agentic._tracing.reconcile import SpanObservation, find_same_call, takes_more_from_spans
from agentic._tracing.run import Run
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.node_tables import TableKey
from agentic._values import Snapshotter, decode

_LIBRARIES = TableKey[dict[str, set[str]]]()  # for each node: the libraries that reported a call, by its span id


@dataclass(frozen=True)
class Report:
    """All that one span says of a model call."""

    call: LLMCall
    """The record to add, should the call be a new one."""
    snapshots: dict[str, str]
    """The request and the answer: JSON, by the name of a field of `LLMCall`."""
    library: str
    inner: LLMCall | None
    """A model call that was seen below the span. The span is then another report of that call."""

    def without_request(self) -> Self:
        answer = {name: json for name, json in self.snapshots.items() if name in ("reply", "output")}
        return replace(self, snapshots=answer)

    def observation(self) -> SpanObservation:
        call = self.call
        return SpanObservation(
            library=self.library,
            span_id=call.span_id,
            start_time=call.start_time,
            end_time=call.end_time,
            status=call.status,
            model=call.model,
            response_model=call.response_model,
            response_id=call.response_id,
            usage=call.usage,
            inner_span_id=None if self.inner is None else self.inner.span_id,
        )


def library_of(span: ReadableSpan) -> str:
    """Return the name of the span's instrumentation scope."""
    return span.instrumentation_scope.name if span.instrumentation_scope is not None else ""


def read(span: ReadableSpan, inner: LLMCall | None, snapshotter: Snapshotter, settings: Settings) -> Report:
    """Read a GenAI or OpenInference span that has ended, with its secrets masked and its usage priced."""
    attributes = span.attributes or {}
    prompt = from_spans.prompt(attributes)
    answer = from_spans.answer(attributes)
    snapshots = conversation.of_prompt(snapshotter, prompt) | conversation.of_answer(snapshotter, answer, {})
    label = snapshotter.label
    call = LLMCall(
        source="span",
        model=label(prompt.model),
        provider=label(from_spans.provider(attributes)),
        server_address=label(attributes.get(semconv.SERVER)),
        response_model=label(answer.model) or None,
        response_id=label(answer.id) or None,
        finish_reason=label(answer.finish_reason) or None,
        status="success" if span.status.is_ok else "error",
        start_time=(span.start_time or 0) // 1000 / 1e6,
        end_time=(span.end_time or 0) // 1000 / 1e6,
        span_id=f"{span.context.span_id:016x}",
        parent_span_id=f"{span.parent.span_id:016x}" if span.parent else "",
    )
    if not span.status.is_ok:
        call.error_type = label(attributes.get(semconv.ERROR_TYPE)) or "Error"
        call.error = snapshotter.text(span.status.description or call.error_type)
    if answer.usage is not None:
        call.usage = priced(answer.usage, call, settings.prices, {})
    # A later snapshot may have named a secret that an earlier one quotes.
    snapshots = {name: snapshotter.remask(json) for name, json in snapshots.items()}
    return Report(call, snapshots, library_of(span), inner)


def record(run: Run, node: Node, report: Report) -> tuple[LLMCall, bool]:
    """Add the report to the node, as a new model call or to a known one. Return that call, and if the run is due."""
    libraries = run.tables.get(_LIBRARIES).setdefault(node.number, {})
    call = report.inner or find_same_call(report.observation(), node.llm_calls, libraries)
    if call is None:
        call = report.call
        is_due = _add_new_call(run, node, report)
    else:
        is_due = _fill_gaps(run, node, call.span_id, report)
    libraries.setdefault(call.span_id, set()).add(report.library)
    return call, is_due


def _add_new_call(run: Run, node: Node, report: Report) -> bool:
    call = report.call
    run.describe_model_call(node, call, report.snapshots)
    run.asked_tools.add(call.span_id, decode(report.snapshots.get("output", "[]")))
    run.tree.add_model_call(node, call)
    is_due = run.tree.finish_model_call(node, call)
    run.memory.hold_model_call(node, call)
    return is_due


def _fill_gaps(run: Run, node: Node, span_id: str, report: Report) -> bool:
    """Add to a known call of the node what a second library says and the first didn't. Return if the run is due."""
    known = next((call for call in reversed(node.llm_calls) if call.span_id == span_id), None)
    if known is None or not takes_more_from_spans(known):
        return False
    missing = {name: json for name, json in report.snapshots.items() if name not in known.snapshots}
    run.describe_model_call(node, known, missing)
    known.response_id = known.response_id or report.call.response_id
    run.journal.rewrite_model_calls(node)
    return run.tree.add_to_model_call(node, known, None if known.usage else report.call.usage)
