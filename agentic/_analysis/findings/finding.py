"""`Finding`, which is one piece of trouble in a run, and the sums of what it wasted."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.usage import Usage


@dataclass(frozen=True)
class CallRef:
    """A call that a finding names. A model call has its own span id, and the path of the call that made it."""

    path: str
    span_id: str


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One piece of trouble. A figure is None if it is unknown."""

    rule: str
    title: str
    """One line, with no recorded text in it."""
    detail: str
    """The evidence, in a few lines of plain text. It quotes recorded text, so it must be shown as data."""
    advice: str
    """What to try, with no recorded text in it."""
    calls: tuple[CallRef, ...]
    cost: float | None
    """The US dollars that were wasted."""
    tokens: int | None
    duration_ms: float | None
    is_estimate: bool = False
    """Whether the cost or the tokens are estimated."""

    def as_data(self) -> dict[str, object]:
        """Return the finding as plain JSON values."""
        return {**vars(self), "calls": [asdict(call) for call in self.calls]}


class Spent(NamedTuple):
    """What some calls took together. A figure is None if it is unknown for any of them."""

    cost: float | None
    tokens: int | None
    duration_ms: float | None
    is_estimate: bool


def spent_by(calls: Iterable[Node | LLMCall]) -> Spent:
    """Add up calls, of which none may be inside another. Time during which several ran counts once."""
    usage = Usage(cost=0.0)
    periods = []
    for call in calls:
        own = call.record.usage if isinstance(call, Node) else _usage_of(call)
        if own is not None:
            usage += own
        periods.append((call.start_time, call.end_time))
    tokens = None if usage.missing_tokens else usage.total_tokens
    return Spent(usage.cost, tokens, milliseconds_in(periods), usage.is_estimate)


def _usage_of(call: LLMCall) -> Usage | None:
    """Return a model call's usage. A request that got no response at all may have been billed."""
    usage = call.counted()
    if usage is None and (call.http_status or 0) < 400:
        return Usage(missing_tokens=(call.model_name,))
    return usage


def milliseconds_in(periods: Sequence[tuple[float, float]]) -> float | None:
    """Return the time that some periods cover, each a start and an end. It is None if one has not ended."""
    seconds = 0.0
    reached = 0.0
    for start, end in sorted(periods):
        if not end:
            return None
        seconds += max(end - max(start, reached), 0.0)
        reached = max(reached, end)
    return round(seconds * 1000, 3)


def finding_of(rule: str, title: str, detail: str, advice: str, calls: Iterable[CallRef], spent: Spent) -> Finding:
    """Make a finding that names each of its calls once."""
    return Finding(
        rule=rule,
        title=title,
        detail=detail,
        advice=advice,
        calls=tuple(dict.fromkeys(calls)),
        cost=spent.cost,
        tokens=spent.tokens,
        duration_ms=spent.duration_ms,
        is_estimate=spent.is_estimate,
    )


def ref_of(node: Node) -> CallRef:
    return CallRef(node.path, node.span_id)


def counted(count: int, singular: str, plural: str = "") -> str:
    """Return a count with its noun, as in "1 call" and "2 calls"."""
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"
