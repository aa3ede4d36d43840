"""Works out what a model call would have cost with other token counts."""

import math
from collections.abc import Iterable
from dataclasses import replace

from agentic._tracing.prices import priced
from agentic._tree.llm_call import LLMCall
from agentic._tree.usage import Usage


def saving(alternatives: Iterable[tuple[LLMCall, Usage]]) -> float | None:
    """Return how much less some calls would have cost, each with the usage beside it.

    A run doesn't record its rates. So this is None unless the price table gives each call the cost that it has.
    """
    saved = 0.0
    for call, usage in alternatives:
        if call.usage is None or call.usage.cost is None:
            return None
        actual = _by_table(call, call.usage)
        cheaper = _by_table(call, usage)
        if actual is None or cheaper is None or not math.isclose(actual, call.usage.cost, rel_tol=0.01):
            return None
        saved += actual - cheaper
    return max(saved, 0.0)


def _by_table(call: LLMCall, usage: Usage) -> float | None:
    return priced(replace(usage, cost=None, known_cost=0.0), call, {}, {}).cost
