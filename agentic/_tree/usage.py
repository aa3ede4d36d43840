"""`Usage`, the tokens and cost of model calls, and `Reply`, by which a `Runtime`'s function reports them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

_MAX_NAMES = 8


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Tokens and cost. `input_tokens` includes both cache counts; `output_tokens` includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    """In US dollars. None if a price or a call's tokens are unknown."""
    known_cost: float = field(default=0.0, compare=False)
    """The part of the cost that is known. Where `cost` is None, the calls cost at least this much."""
    is_estimate: bool = field(default=False, compare=False)
    """Whether a price was assumed, as the maker's is for a model behind a gateway."""
    missing_prices: tuple[str, ...] = field(default=(), compare=False)
    """The models, and the fees, that have no known price. It names at most eight."""
    missing_tokens: tuple[str, ...] = field(default=(), compare=False)
    """The models that answered a call without its full token counts. It names at most eight."""

    def __post_init__(self) -> None:
        if self.cost is not None:
            object.__setattr__(self, "known_cost", self.cost)

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
            known_cost=self.known_cost + other.known_cost,
            is_estimate=self.is_estimate or other.is_estimate,
            missing_prices=_union(self.missing_prices, other.missing_prices),
            missing_tokens=_union(self.missing_tokens, other.missing_tokens),
        )


_FIELD_NAMES = [each.name for each in fields(Usage)]


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names of both in alphabetical order, so that a total doesn't depend on which call ended first."""
    if not second:
        return first
    return tuple(sorted({*first, *second})[:_MAX_NAMES])


class Advisor(NamedTuple):
    """Another model that the provider consulted during a call, and bills at that model's own rates."""

    model: str
    usage: Usage
    billing: dict[str, Any]


def total(first: Usage | None, second: Usage | None) -> Usage | None:
    """Add two usages. None means that there was no call, and so doesn't make the cost unknown."""
    return first + second if first is not None and second is not None else first or second


def sum_of(usages: Sequence[Usage]) -> Usage:
    """Add many usages, faster than one at a time. With none, the result is an empty `Usage`."""
    if len(usages) < 2:
        return usages[0] if usages else Usage()
    each = dict(zip(_FIELD_NAMES, zip(*map(attrgetter(*_FIELD_NAMES), usages), strict=True), strict=True))
    known_cost = sum(each["known_cost"])
    return Usage(
        input_tokens=sum(each["input_tokens"]),
        output_tokens=sum(each["output_tokens"]),
        cache_read_tokens=sum(each["cache_read_tokens"]),
        cache_write_tokens=sum(each["cache_write_tokens"]),
        reasoning_tokens=sum(each["reasoning_tokens"]),
        cost=None if None in each["cost"] else known_cost,
        known_cost=known_cost,
        is_estimate=any(each["is_estimate"]),
        missing_prices=_union((), tuple(chain.from_iterable(each["missing_prices"]))),
        missing_tokens=_union((), tuple(chain.from_iterable(each["missing_tokens"]))),
    )


@dataclass(frozen=True)
class Reply:
    """What a `Runtime`'s `call` may return in place of a string, to report more than the text."""

    text: str
    usage: Usage | None = None
    model: str | None = None
    """The model that answered, if the provider names it."""
    finish_reason: str | None = None
    id: str | None = None
    tool_calls: Sequence[dict[str, Any]] = field(default=(), hash=False)
    """Each is `{"id": …, "name": …, "arguments": …}`. The arguments are a dict or JSON text, and the id is optional."""

    def __post_init__(self) -> None:
        calls = self.tool_calls
        if not isinstance(calls, list | tuple) or not all(isinstance(call, dict) and "name" in call for call in calls):
            raise TypeError("tool_calls must be a list of dicts such as {'name': 'search', 'arguments': {…}}")
