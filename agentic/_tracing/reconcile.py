"""The rules by which a model call is recorded once, and its tokens are counted once.

Up to three observers see the same call: a `Runtime`, `instrument()` on the wire, and other libraries' spans.
Each hands in an immutable observation. The functions here only decide, and change nothing:

- `reconcile()` says what a call's answer and usage are, and who reports its tokens.
- `is_split()` says whether a `Runtime`'s call and its HTTP request are one record or several.
- `find_same_call()` says which known call, if any, another library's span describes.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple, TypeVar

from agentic._tree.llm_call import LLMCall
from agentic._tree.messages import Answer, Prompt, message_of
from agentic._tree.usage import Reply, Usage, total

_MAX_CONCURRENT_CALLS = 512
_NO_TOKENS = Usage(cost=0.0)


# What the observers hand in. A `Runtime`'s own observation is the `Reply` that its function returns.


@dataclass(frozen=True)
class WireObservation:
    """An HTTP request to a model and its answer, as `instrument()` saw them inside a `Runtime`'s call."""

    api: str
    provider: str
    host: str
    port: int | None
    prompt: Prompt
    answer: Answer
    reused: str
    """The span id of the saved call that answered the request, in a replay or a recovery."""


@dataclass(frozen=True, kw_only=True)
class SpanObservation:
    """A model call as another library's span describes it. The fields that `LLMCall` has too mean the same."""

    source: ClassVar[str] = "span"
    library: str
    """The name of the span's instrumentation scope."""
    span_id: str
    start_time: float
    end_time: float
    status: str = "success"
    model: str = ""
    response_model: str | None = None
    response_id: str | None = None
    usage: Usage | None = None
    inner_span_id: str | None = None
    """The span id of a model call that was seen below this span. The span is then another report of that call."""


@dataclass(frozen=True, kw_only=True)
class InnerRequest:
    """An HTTP request that was made inside the call, and recorded as a model call of its own."""

    is_same_caller: bool
    """False if the request belongs to a decorated function that the call ran."""
    has_failed: bool
    has_usage: bool


@dataclass(frozen=True)
class InnerRuntimeCall:
    """A `Runtime`'s call that was made inside the call, as when a router hands a request on."""

    usage: Usage | None = None
    """Its tokens, with those of the calls that it handed on in turn."""


@dataclass(frozen=True)
class TokensCountedInside:
    """Tokens that are on the tree already, and were spent further inside the call than an `InnerRequest` is."""


Inside = SpanObservation | InnerRequest | InnerRuntimeCall | TokensCountedInside
"""Something that was observed inside a model call while it ran."""


# The answer, the usage, and who reports the tokens


class Reconciled(NamedTuple):
    """What to record and report of a model call, given all its observations."""

    answer: Answer
    usage: Usage | None
    """What the call itself adds to its caller's total. None if nobody has said."""
    usage_from: Literal["answer", "spans", "inner_calls"] | None
    """Only a usage from the answer has yet to be priced. With `inner_calls`, they have the tokens and this is zero."""
    has_tokens_inside: bool
    """Whether the calls around this one must be told of `TokensCountedInside`."""
    reports_on_span: bool
    """Whether our span carries the token counts."""
    reports_metrics: bool
    """Whether our metrics measure the call."""


def reconcile(
    reply: Reply | None = None,
    wire: Answer | None = None,
    inside: Sequence[Inside] = (),
    enclosing_library: str = "",
    is_reused: bool = False,
) -> Reconciled:
    """Decide the answer and the usage of a model call that has ended, and who reports its tokens.

    Args:
        reply: what the `Runtime`'s function returned, if that was more than text.
        wire: the answer as it was read from the provider's response.
        inside: what was observed inside the call, in the order in which it ended.
        enclosing_library: the instrumentation scope of another library's span for the same request, if there is one.
        is_reused: whether a saved run answered the call, so that no tokens were spent now.
    """
    has_own_requests = False
    has_tokens_inside = False
    inner_calls: list[InnerRuntimeCall] = []
    span_usage = None
    if inside:
        has_own_requests = is_split(inside)
        has_tokens_inside = _has_tokens_inside(inside)
        inner_calls = [each for each in inside if isinstance(each, InnerRuntimeCall)]
        span_usage = _usage_of_spans([each for each in inside if isinstance(each, SpanObservation)])

    # A split call has no one answer on the wire: each of its requests has its own.
    answer = _merged_answer(reply, None if has_own_requests else wire)

    # The first rule that applies gives the usage.
    usage: Usage | None = None
    usage_from: Literal["answer", "spans", "inner_calls"] | None = None
    if has_tokens_inside or (inner_calls and _repeats(answer.usage, inner_calls)):
        usage_from = "inner_calls"
    elif answer.usage is not None:
        usage_from = "answer"
        usage = answer.usage
    elif has_own_requests:
        usage_from = "inner_calls"
    elif span_usage is not None:
        usage_from = "spans"
        usage = span_usage
    elif inner_calls:
        usage_from = "inner_calls"
    if usage_from == "inner_calls":
        usage = _NO_TOKENS

    # A backend adds up what all spans and metrics say, so we leave out what another library reports.
    is_ours_to_report = usage_from != "inner_calls" and span_usage is None and not is_reused
    reports_on_span = is_ours_to_report and not enclosing_library
    # OpenTelemetry's instrumentations measure what they trace. An SDK's own spans come with no metrics.
    reports_metrics = is_ours_to_report and not enclosing_library.startswith("opentelemetry.")
    return Reconciled(answer, usage, usage_from, has_tokens_inside, reports_on_span, reports_metrics)


def is_split(inside: Sequence[Inside]) -> bool:
    """Whether each HTTP request of a `Runtime`'s call is a model call of its own.

    A request that another follows always gets its own record. If all such requests failed, they were only attempts,
    and the last request is the `Runtime`'s call itself. If one was answered, the last gets its own record too.
    """
    return any(map(_is_answered_request, inside))


def usage_handed_on(inside: Sequence[Inside]) -> Usage | None:
    """Add up the usage of the `Runtime` calls that were made inside a call."""
    usage = None
    for observation in inside:
        if isinstance(observation, InnerRuntimeCall):
            usage = total(usage, observation.usage)
    return usage


def _repeats(usage: Usage | None, inner_calls: Sequence[InnerRuntimeCall]) -> bool:
    """Whether a router's usage is that of one of its inner calls, or their sum. Any other usage is its own."""
    if usage is None:
        return False
    candidates = [usage_handed_on(inner_calls), *(call.usage for call in inner_calls)]
    counts = [(inner.input_tokens, inner.output_tokens) for inner in candidates if inner is not None]
    return (usage.input_tokens, usage.output_tokens) in counts


def _is_answered_request(observation: Inside) -> bool:
    return isinstance(observation, InnerRequest) and observation.is_same_caller and not observation.has_failed


def _has_tokens_inside(inside: Sequence[Inside]) -> bool:
    """Whether the call's tokens are on the tree already. A failed attempt's tokens are extra, and not the call's."""
    is_split_by_now = False
    for observation in inside:
        if isinstance(observation, TokensCountedInside):
            return True
        if isinstance(observation, InnerRequest):
            is_split_by_now = is_split_by_now or _is_answered_request(observation)
            is_attempt = observation.is_same_caller and not is_split_by_now
            if observation.has_usage and not is_attempt:
                return True
    return False


def _merged_answer(reply: Reply | None, wire: Answer | None) -> Answer:
    """Combine two views of one answer. The wire has the fuller messages; on all else the `Runtime` is believed."""
    answer = wire or Answer()
    if reply is None:
        return answer
    output = answer.output
    if not output and reply.tool_calls:
        output = [message_of(reply)]
    return replace(
        answer,
        output=output,
        usage=reply.usage or answer.usage,
        model=reply.model or answer.model,
        id=reply.id or answer.id,
        finish_reason=reply.finish_reason or answer.finish_reason,
    )


def _usage_of_spans(spans: Sequence[SpanObservation]) -> Usage | None:
    """Add up the usage of the calls that the spans describe. For each call, the first span that has a usage counts."""
    calls: list[SpanObservation] = []
    index_of_call: dict[str, int] = {}  # by the id of each span that describes it
    libraries: dict[str, set[str]] = {}
    for span in spans:
        known_id = span.inner_span_id
        if known_id is None:
            known = find_same_call(span, calls, libraries)
            known_id = None if known is None else known.span_id
        if known_id is None:
            index = len(calls)
            calls.append(span)
        elif known_id in index_of_call:
            index = index_of_call[known_id]
            calls[index] = replace(calls[index], usage=calls[index].usage or span.usage)
        else:
            continue  # the span is around a call that has a record, and its tokens, elsewhere
        index_of_call[span.span_id] = index
        libraries.setdefault(calls[index].span_id, set()).add(span.library)

    usage = None
    for call in calls:
        usage = total(usage, call.usage)
    return usage


# Which call a span describes

KnownCall = TypeVar("KnownCall", LLMCall, SpanObservation)


def find_same_call(
    span: SpanObservation, calls: Sequence[KnownCall], libraries: Mapping[str, Collection[str]]
) -> KnownCall | None:
    """Return the known call that the span describes, or None if it describes a new one.

    Args:
        span: a span with no model call below it.
        calls: the known calls of the same caller, oldest first.
        libraries: the libraries that have reported each of the calls, by the call's span id.
    """
    candidates = [
        call
        for call in calls[-_MAX_CONCURRENT_CALLS:]
        if call.start_time <= span.end_time
        and not 0 < call.end_time < span.start_time  # a call that is still running has no end time
        and call.source != "runtime"  # a span of a `Runtime`'s call starts inside it, and is handed to it
        and span.library not in libraries.get(call.span_id, ())  # a library reports each call once
    ]
    for call in candidates:
        if call.response_id and call.response_id == span.response_id:
            return call
    possible = [call for call in candidates if _may_be_same(call, span)]
    for call in possible:
        if call.usage and span.usage:  # so they agree on the number of output tokens
            return call
    return possible[0] if possible else None


def takes_more_from_spans(call: LLMCall) -> bool:
    """Whether a further span may fill the gaps in this record. What we saw ourselves is never added to."""
    return call.source == "span"


def model_names(call: LLMCall | SpanObservation) -> list[str]:
    """Return the names that are known of the call's model, the most exact first."""
    return [name for name in (call.response_model, call.model) if name]


def _may_be_same(call: LLMCall | SpanObservation, span: SpanObservation) -> bool:
    """Whether nothing tells the two apart, given that they don't share a response id."""
    if call.response_id and span.response_id:
        return False
    if call.status == "error" and span.status != "error":
        return False
    if call.source == "sdk" and call.start_time < span.start_time:  # a span around a request starts before it
        return False
    # Libraries disagree on whether the cache is part of the input, so only the output tells.
    if call.usage and span.usage and call.usage.output_tokens != span.usage.output_tokens:
        return False
    # Names differ by a date or a prefix: `gpt-4o` and `gpt-4o-2024-08-06`, `models/gemini` and `gemini`.
    pairs = [(one, other) for one in model_names(call) for other in model_names(span)]
    return not pairs or any(one in other or other in one for one, other in pairs)
