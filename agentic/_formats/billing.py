"""Reads the parts of `Answer.billing` that several wire formats share."""

from collections.abc import Mapping

from agentic._formats.base import Json
from agentic._formats.fields import as_count, as_object

_MODALITIES = ("audio", "image", "video")  # those that may have another rate than text


def read_charge(counts: Json) -> Json:
    """Return as `charged` the cost that a gateway such as OpenRouter reports beside the token counts, if any."""
    charges = [counts.get("cost")]
    if counts.get("is_byok"):  # with the user's own key, OpenRouter's cost is only its fee
        charges.append(as_object(counts.get("cost_details")).get("upstream_inference_cost"))
    amounts = [charge for charge in charges if isinstance(charge, int | float)]
    return {"charged": sum(amounts)} if len(amounts) == len(charges) else {}


def modality_tokens(
    inputs: Mapping[str, object], outputs: Mapping[str, object], cached: Mapping[str, object]
) -> dict[str, int]:
    """Return the counts of audio, image and video tokens. Each argument has its counts by the modality's name."""
    counts = {}
    for modality in _MODALITIES:
        counts[f"input_{modality}_tokens"] = as_count(inputs.get(modality))
        counts[f"output_{modality}_tokens"] = as_count(outputs.get(modality))
        counts[f"cache_{modality}_read_tokens"] = as_count(cached.get(modality))
    return {name: count for name, count in counts.items() if count}


def google_searches(model: str, queries: int) -> dict[str, int]:
    """Return how many searches Google bills: each query, but before Gemini 3 only one for a whole request."""
    if not queries:
        return {}
    is_billed_once = "gemini-1" in model or "gemini-2" in model
    return {"web_searches": 1 if is_billed_once else queries}
