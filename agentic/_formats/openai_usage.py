"""Token counts in OpenAI's two formats, with the names that compatible servers have for them."""

from agentic._formats.base import Json
from agentic._formats.fields import as_count, as_object, as_text
from agentic._tree.usage import Usage

_INPUT = ("prompt_tokens", "input_tokens")
_OUTPUT = ("completion_tokens", "output_tokens")


def usage_of(body: Json) -> Usage | None:
    counts = as_object(body.get("usage") or as_object(body.get("x_groq")).get("usage"))
    if all(counts.get(name) is None for name in (*_INPUT, *_OUTPUT)):
        return None
    input_details = as_object(counts.get("prompt_tokens_details") or counts.get("input_tokens_details"))
    output_details = as_object(counts.get("completion_tokens_details") or counts.get("output_tokens_details"))
    input_tokens, output_tokens = as_count(*map(counts.get, _INPUT)), as_count(*map(counts.get, _OUTPUT))
    # Gemini and xAI count reasoning in the total but not in the completion. It is billed as output.
    uncounted = max(as_count(counts.get("total_tokens")) - input_tokens - output_tokens, 0) if input_tokens else 0
    return Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens + uncounted,
        cache_read_tokens=as_count(
            input_details.get("cached_tokens"),
            counts.get("prompt_cache_hit_tokens"),  # DeepSeek
            counts.get("num_cached_tokens"),  # Mistral
        ),
        cache_write_tokens=as_count(input_details.get("cache_write_tokens")),
        reasoning_tokens=as_count(output_details.get("reasoning_tokens"), uncounted),
    )


def billing_of(body: Json) -> Json:
    """The service tier; and `charged`, what the server says that the call cost, in a unit of its own."""
    billing: Json = {}
    if tier := as_text(body.get("service_tier")):
        billing["service_tier"] = tier
    counts = as_object(body.get("usage"))
    charges = [counts.get("cost")]
    if counts.get("is_byok"):  # with the user's own key, OpenRouter's cost is only its fee
        charges.append(as_object(counts.get("cost_details")).get("upstream_inference_cost"))
    amounts = [charge for charge in charges if isinstance(charge, int | float)]
    if len(amounts) == len(charges):
        billing["charged"] = sum(amounts)
    return billing
