"""From tokens to dollars: by the application's own prices, else by the table that `genai-prices` ships."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from agentic._tree.usage import Usage
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

# From the GenAI conventions' names to the table's. With None, it goes by the model's name.
_IDS = {
    "custom": None,
    "azure.ai.inference": "azure",
    "azure.ai.openai": "azure",
    "aws.bedrock": "aws",
    "gcp.gemini": "google",
    "gcp.gen_ai": "google",
    "gcp.vertex_ai": "google",
    "x_ai": "x-ai",
}
_VARIANTS = ("service_tier", "speed")


def priced(
    usage: Usage,
    provider: str,
    models: list[str],
    prices: Mapping[str, Mapping[str, float]],
    billing: Mapping[str, Any] | None = None,
) -> Usage:
    """`models` are the names to try, the most exact first. `billing` is that of the `Answer`."""
    if usage.cost is not None:
        return usage
    billing = billing or {}
    cost: float | None
    if (own := next((prices[model] for model in models if model in prices), None)) is not None:
        cost = _by_rates(usage, own)
    elif "charged" in billing and f".{provider}".endswith(".openrouter.ai"):  # whose credits are dollars
        cost = float(billing["charged"])
    else:
        cost = _by_table(usage, provider, models, billing)
    return usage if cost is None else dataclasses.replace(usage, cost=cost)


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


def _by_table(usage: Usage, provider: str, models: list[str], billing: Mapping[str, Any]) -> float | None:
    table = _table()
    if table is None:
        return None
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
    }
    options: dict[str, Any] = {}
    if billing:
        options["price_context"] = {name: billing[name] for name in _VARIANTS if name in billing}
        if written := billing.get("cache_write_1h_tokens"):
            counts["cache_write_1h_tokens"] = min(written, usage.cache_write_tokens)
    edition = table.data_snapshot.get_snapshot().timestamp
    for model in models:
        with suppress(LookupError, ValueError):
            if _is_listed(provider, model, edition):
                price = table.calc_price(table.Usage(**counts), model, **_where(provider), **options)
                # The table has models with no price listed, which come out as free.
                return float(price.total_price) or None
    return None


@functools.lru_cache(maxsize=1024)
def _is_listed(provider: str, model: str, edition: object) -> bool:
    """The table remembers the models that it finds, but searches again for one that it lacks.

    `edition` changes when the application updates the table.
    """
    try:
        _table().calc_price(_table().Usage(), model, **_where(provider))
    except LookupError:
        raise_if_interruption()
        return False
    return True


def _where(provider: str) -> dict[str, str | None]:
    is_host = "." in provider and provider not in _IDS
    return {"provider_api_url": f"https://{provider}"} if is_host else {"provider_id": _IDS.get(provider, provider)}
