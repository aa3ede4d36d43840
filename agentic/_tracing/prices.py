"""Works out what a model call cost: by the application's own prices, else by the table of `genai-prices`."""

import dataclasses
import functools
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from agentic._tree.usage import Usage
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

# The table's id for each provider that the GenAI conventions name otherwise. With None, the model's name decides.
_PROVIDER_IDS = {
    "custom": None,
    "azure.ai.inference": "azure",
    "azure.ai.openai": "azure",
    "aws.bedrock": "aws",
    "gcp.gemini": "google",
    "gcp.gen_ai": "google",
    "gcp.vertex_ai": "google",
    "x_ai": "x-ai",
}
_PRICE_VARIANTS = ("service_tier", "speed")  # the keys of `billing` that select another price


def priced(
    usage: Usage,
    provider: str,
    models: list[str],
    prices: Mapping[str, Mapping[str, float]],
    billing: Mapping[str, Any] | None = None,
) -> Usage:
    """Return the usage with its cost, or unchanged if it has one or no price is known.

    `models` are the names to try, the most exact first. `billing` is the `Answer`'s field of that name.
    """
    if usage.cost is not None:
        return usage
    billing = billing or {}
    cost: float | None
    rates = next((prices[model] for model in models if model in prices), None)
    if rates is not None:
        cost = _by_rates(usage, rates)
    elif "charged" in billing and f".{provider}".endswith(".openrouter.ai"):  # whose credits are dollars
        cost = float(billing["charged"])
    else:
        cost = _by_table(usage, provider, models, billing)
    return usage if cost is None else dataclasses.replace(usage, cost=cost)


def _by_rates(usage: Usage, rates: Mapping[str, float]) -> float:
    """Return the cost at these rates, which are in dollars for a million tokens."""
    uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
    return (
        uncached * rates["input"]
        + usage.cache_read_tokens * rates.get("cache_read", rates["input"])
        + usage.cache_write_tokens * rates.get("cache_write", rates["input"])
        + usage.output_tokens * rates["output"]
    ) / 1e6


@functools.cache
def _table() -> ModuleType | None:
    """Import `genai_prices`, which is slow to load. Returns None if the `[prices]` extra isn't installed."""
    try:
        import genai_prices
    except ImportError:
        return None
    return genai_prices


def _by_table(usage: Usage, provider: str, models: list[str], billing: Mapping[str, Any]) -> float | None:
    """Return the cost of the first of the models that the table lists, or None."""
    table = _table()
    if table is None:
        return None
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
    }
    long_lived_writes = billing.get("cache_write_1h_tokens")
    if long_lived_writes:
        counts["cache_write_1h_tokens"] = min(long_lived_writes, usage.cache_write_tokens)
    variant = {name: billing[name] for name in _PRICE_VARIANTS if name in billing} if billing else None
    edition = table.data_snapshot.get_snapshot().timestamp
    for model in models:
        with suppress(LookupError, ValueError):
            if _is_listed(table, provider, model, edition):
                price = table.calc_price(table.Usage(**counts), model, price_context=variant, **_lookup(provider))
                # The table has models with no price listed, which come out as free.
                return float(price.total_price) or None
    return None


@functools.lru_cache(maxsize=1024)
def _is_listed(table: ModuleType, provider: str, model: str, edition: object) -> bool:
    """Whether the table has the model. It is cached here, as the table searches again for a model that it lacks.

    `edition` changes when the application updates the table.
    """
    try:
        table.calc_price(table.Usage(), model, **_lookup(provider))
    except LookupError:
        raise_if_interruption()
        return False
    return True


def _lookup(provider: str) -> dict[str, str | None]:
    """Return the arguments that name a provider to the table: by its URL if it is a host, else by its id."""
    if "." in provider and provider not in _PROVIDER_IDS:
        return {"provider_api_url": f"https://{provider}"}
    return {"provider_id": _PROVIDER_IDS.get(provider, provider)}
