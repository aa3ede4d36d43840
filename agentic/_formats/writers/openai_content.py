"""The content blocks and token counts of OpenAI's two formats."""

from agentic._formats.base import Json
from agentic._formats.fields import as_object
from agentic._formats.writers.common import extra_of
from agentic._tree.messages import Part
from agentic._tree.usage import Usage


def content_block(part: Part, text_type: str = "text") -> Json:
    kind, extra = part["type"], extra_of(part)
    if kind == "text":
        return {"type": text_type, "text": part["content"], **extra}
    if kind == "reasoning":
        return {"type": "thinking", "thinking": [{"type": "text", "text": part["content"]}], **extra}
    if kind == "uri":
        name = f"{part['modality']}_url"
        return {"type": name, name: {"url": part["uri"], **extra}}
    return dict(as_object(part["value"]))


def usage_counts(usage: Usage | None, input_name: str, output_name: str) -> Json | None:
    if usage is None:
        return None
    cache = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        input_name: usage.input_tokens,
        output_name: usage.output_tokens,
        "total_tokens": usage.total_tokens,
        f"{input_name}_details": cache,
        f"{output_name}_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
