"""Works out what a model call cost: by the application's own prices, else by the table of `genai-prices`.

The table comes with its package and is never fetched. It is slow to load, so it is imported at its first use.
"""

from __future__ import annotations

import decimal
import functools
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from agentic._tracing.reconcile import model_names
from agentic._tree.llm_call import LLMCall
from agentic._tree.usage import Usage
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

Prices = Mapping[str, Mapping[str, float]]
"""The application's own prices: for each model, its rates in dollars for a million tokens."""
Billing = Mapping[str, Any]
"""What a reply says of its price besides its `Usage`. `Answer.billing` lists the keys."""

# The table's id for each provider that the GenAI conventions name otherwise.
_PROVIDER_IDS = {
    "azure.ai.inference": "azure",
    "azure.ai.openai": "azure",
    "aws.bedrock": "aws",
    "gcp.gemini": "google",
    "gcp.gen_ai": "google",
    "gcp.vertex_ai": "google",
    "x_ai": "x-ai",
}
_PRICE_VARIANTS = ("service_tier", "speed")  # the keys of `billing` that select another price
_FEES = ("web_searches", "storage_searches", "image_generations")  # the keys that count what is billed apiece
_ORDINARY_COUNTS = 4  # input, output, cache reads and cache writes
_EXACT = decimal.Context(prec=40)  # the application's own context may round
_BEDROCK_ID = re.compile(r"[a-z-]+\.[a-z]")  # such as `amazon.nova-pro-v1:0` or `us.anthropic.claude-…`
_CLOSED_WEIGHTS = re.compile(r"claude|gemini|grok|gpt-(?!oss)|^o\d|^text-embedding-(3|ada)|amazon\.", re.IGNORECASE)
_LOCAL_NAMES = ("localhost", "host.docker.internal", "ollama")


class _Listing(NamedTuple):
    """A model's entry in the table."""

    provider: Provider
    model: ModelInfo
    is_estimate: bool
    """Whether this is the entry of the model's maker, as the table has none for the server that was called."""


def priced(usage: Usage, call: LLMCall, prices: Prices, billing: Billing) -> Usage:
    """Return the call's usage with its cost, or with the names of what has no price. A given cost stays."""
    if usage.cost is not None or usage.known_cost or usage.missing_tokens:
        return usage
    models = model_names(call)
    is_openrouter = f".{call.provider}".endswith(".openrouter.ai")  # whose credits are dollars
    if is_openrouter and "charged" in billing and not any(model in prices for model in models):
        return replace(usage, cost=float(billing["charged"]), missing_prices=())

    advisors = billing.get("advisors", ())
    own_tokens = usage
    for advisor in advisors:
        own_tokens = _without(own_tokens, advisor.usage)
    result = _priced_for_model(own_tokens, call.provider, models, prices, billing)
    for advisor in advisors:
        result += _priced_for_model(advisor.usage, call.provider, [advisor.model], prices, advisor.billing)
    return result


def _without(whole: Usage, part: Usage) -> Usage:
    """Return the tokens that remain of the whole when a part is taken out."""
    return Usage(
        input_tokens=max(whole.input_tokens - part.input_tokens, 0),
        output_tokens=max(whole.output_tokens - part.output_tokens, 0),
        cache_read_tokens=max(whole.cache_read_tokens - part.cache_read_tokens, 0),
        cache_write_tokens=max(whole.cache_write_tokens - part.cache_write_tokens, 0),
        reasoning_tokens=max(whole.reasoning_tokens - part.reasoning_tokens, 0),
    )


def _priced_for_model(usage: Usage, provider: str, models: list[str], prices: Prices, billing: Billing) -> Usage:
    """Price the tokens of one model. `models` are its names, the most exact first."""
    for model in models:
        if model in prices:
            has_fees = any(billing.get(fee) for fee in _FEES)  # for which the application's prices have no rate
            return replace(usage, cost=_by_rates(usage, prices[model]), is_estimate=has_fees, missing_prices=())

    import genai_prices

    listing = _find_listing(provider, tuple(models), genai_prices.data_snapshot.get_snapshot().timestamp)
    by_table = None if listing is None else _by_table(usage, listing, billing)
    return by_table or replace(usage, missing_prices=(models[-1] if models else "a model",))


def _by_rates(usage: Usage, rates: Mapping[str, float]) -> float:
    """Return the cost at these rates, which are in dollars for a million tokens."""
    uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
    return (
        uncached * rates["input"]
        + usage.cache_read_tokens * rates.get("cache_read", rates["input"])
        + usage.cache_write_tokens * rates.get("cache_write", rates["input"])
        + usage.output_tokens * rates["output"]
    ) / 1e6


def _by_table(usage: Usage, listing: _Listing, billing: Billing) -> Usage | None:
    """Return the usage with the table's price, or None if the entry has no rates or the counts contradict it."""
    import genai_prices

    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
    }
    for name, count in billing.items():
        if count and name.endswith(("_tokens", "_searches")):
            counts[name] = count
    if "cache_write_1h_tokens" in counts:
        counts["cache_write_1h_tokens"] = min(counts["cache_write_1h_tokens"], usage.cache_write_tokens)
    for modality in ("audio", "image", "video"):
        if f"input_{modality}_tokens" in counts:  # the table refuses to guess how many of these were cached
            counts.setdefault(f"cache_{modality}_read_tokens", 0)
    variant = {name: billing[name] for name in _PRICE_VARIANTS if name in billing}

    is_ordinary = len(counts) == _ORDINARY_COUNTS and not any(map(billing.get, _FEES))
    flat_cost = _flat_cost(usage, listing.model, variant) if is_ordinary else None
    if flat_cost is not None:
        return replace(usage, cost=flat_cost, known_cost=flat_cost, is_estimate=listing.is_estimate, missing_prices=())

    price = None
    with suppress(ValueError):
        price = listing.model.calc_price(genai_prices.Usage(**counts), listing.provider, price_context=variant)
    if price is None:
        return None
    rates = {name for name, rate in vars(price.model_price).items() if rate is not None}
    if not rates:
        return None
    cost = float(price.total_price)
    unpriced = tuple(fee.replace("_", " ") for fee in _FEES if billing.get(fee) and f"{fee}_kcount" not in rates)
    return replace(
        usage,
        cost=None if unpriced else cost,
        known_cost=cost,
        is_estimate=listing.is_estimate,
        missing_prices=unpriced,
    )


def _flat_cost(usage: Usage, model: ModelInfo, variant: dict[str, Any]) -> float | None:
    """Return the cost of plain tokens if the entry has one rate for each kind, as most have, and otherwise None.

    The table's own `calc_price` gives the same, but checks the whole entry again at each call.
    """
    now = datetime.now(timezone.utc)
    standard = vars(model.get_prices(now))
    if _may_have_other_rates(model, variant) and vars(model.get_prices(now, variant)) != standard:
        return None
    rates = {name: rate for name, rate in standard.items() if rate is not None}
    has_no_tiers = set(map(type, rates.values())) == {decimal.Decimal}
    is_flat = has_no_tiers and _are_plain_rates(tuple(rates))
    uncached = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    counts = (uncached, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens)
    if not (is_flat and "input_mtok" in rates and "output_mtok" in rates and min(counts) >= 0):
        return None
    names = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "output_mtok")
    with decimal.localcontext(_EXACT):
        costs = (count * rates.get(name, rates["input_mtok"]) for name, count in zip(names, counts, strict=True))
        return float(sum(costs) / 1_000_000)


def _may_have_other_rates(model: ModelInfo, variant: dict[str, Any]) -> bool:
    """Whether the entry lists prices for this service tier or speed."""
    return bool(variant) and any(listed.when.items() <= variant.items() for listed in model.price_variants or ())


@functools.lru_cache(maxsize=256)
def _are_plain_rates(names: tuple[str, ...]) -> bool:
    """Whether rates of these names are all for tokens or for searches."""
    return all(name.endswith(("_mtok", "_searches_kcount")) for name in names)


@functools.lru_cache(maxsize=1024)
def _find_listing(provider: str, models: tuple[str, ...], edition: object) -> _Listing | None:
    """Return the model's entry at this provider, else at its maker, else None.

    `edition` is for the cache: it changes when the application updates the table.
    """
    if provider == "aws.bedrock" or any(_BEDROCK_ID.match(_bare_name(model)) for model in models):
        models = models[::-1]  # only the request names the inference profile, which sets the price
    bare_names = [_bare_name(model) for model in models]

    if "." in provider and provider not in _PROVIDER_IDS:
        provider_id = None
        url = f"https://{provider}"
    else:
        provider_id = _PROVIDER_IDS.get(provider, provider)
        url = None
    for model, bare_name in zip(models, bare_names, strict=True):
        entry = _look_up(model, provider_id, url) or _look_up(bare_name, provider_id, url)
        if entry is not None:
            return _Listing(*entry, is_estimate=False)

    for name in bare_names:
        # A server on this machine may be a gateway, or may run the model itself, at a cost that no table knows.
        if _is_local(provider) and not _CLOSED_WEIGHTS.search(name):
            continue
        entry = _look_up(name, "aws") if _BEDROCK_ID.match(name) else None
        entry = entry or _look_up(name) or _look_up(name, "openai")  # the table can't tell who makes its embeddings
        if entry is not None:
            return _Listing(*entry, is_estimate=True)
    return None


def _look_up(model: str, provider_id: str | None = None, url: str | None = None) -> tuple[Provider, ModelInfo] | None:
    """Return the table's entry for a model at a provider. With no provider, the model's name decides."""
    import genai_prices

    try:
        return genai_prices.data_snapshot.get_snapshot().find_provider_model(model, None, provider_id, url)
    except LookupError:
        raise_if_interruption()
        return None


def _bare_name(model: str) -> str:
    """Return a model's name without its path, as in `google/gemini-2.5-pro` or a Bedrock ARN."""
    return unquote(model).rpartition("/")[2]


def _is_local(host: str) -> bool:
    """Whether the host is this machine or one in a private network."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_private
    return host in _LOCAL_NAMES
