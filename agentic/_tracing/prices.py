"""From tokens to dollars: by the application's own prices, else by the table that `genai-prices` ships."""

import dataclasses
import functools
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentic._tree.usage import Usage

# From the GenAI conventions' names to the table's. With None, it goes by the model's name.
_IDS = {
    "custom": None,
    "azure.ai.openai": "azure",
    "aws.bedrock": "aws",
    "gcp.gemini": "google",
    "gcp.vertex_ai": "google",
}


def priced(usage: Usage, provider: str, models: list[str], prices: Mapping[str, Mapping[str, float]]) -> Usage:
    """`models` are the names to try, the most exact first."""
    if usage.cost is not None:
        return usage
    own = next((prices[model] for model in models if model in prices), None)
    cost = _by_rates(usage, own) if own is not None else _by_table(usage, provider, models)
    return dataclasses.replace(usage, cost=cost)


def _by_rates(usage: Usage, rates: Mapping[str, float]) -> float:
    fresh = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
    return (
        fresh * rates["input"]
        + usage.cache_read_tokens * rates.get("cache_read", rates["input"])
        + usage.cache_write_tokens * rates.get("cache_write", rates["input"])
        + usage.output_tokens * rates["output"]
    ) / 1e6


@functools.cache
def _table() -> Any:
    try:
        import genai_prices
    except ImportError:
        return None
    return genai_prices


def _by_table(usage: Usage, provider: str, models: list[str]) -> float | None:
    table = _table()
    if table is None:
        return None
    tokens = table.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    is_host = "." in provider and provider not in _IDS
    where = {"provider_api_url": f"https://{provider}"} if is_host else {"provider_id": _IDS.get(provider, provider)}
    for model in models:
        with suppress(LookupError, ValueError):
            price = table.calc_price(tokens, model, **where)
            # The table has models with no price listed, which come out as free.
            return float(price.total_price) or None
    return None
