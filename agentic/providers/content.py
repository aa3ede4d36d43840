"""What any provider starts its request from."""

import json
from dataclasses import dataclass, field
from typing import Any

from agentic._render.entries import split_stable
from agentic._secrets import encodable
from agentic._tree.messages import Message, Part, text_part


@dataclass(kw_only=True)
class Asked:
    """One request, in no provider's format. `options` are the runtime's and the call's together."""

    model: str
    options: dict[str, Any]
    messages: list[Message] = field(default_factory=list)
    tools: list[dict[str, Any]] = field(default_factory=list)
    response_format: Any = None
    is_conversation: bool = False
    """A later request is likely to begin with all of this one."""
    is_stream: bool = False


def result_text(part: Part) -> str:
    """A tool's result as the model reads it. No request can hold half a surrogate pair, as a file's name may."""
    result = part["response"]
    return encodable(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False))


def without_last_reasoning(parts: list[Part]) -> list[Part]:
    """Providers refuse a reply that ends in reasoning, as one does whose answer was empty."""
    while parts and parts[-1]["type"] == "reasoning":
        parts = parts[:-1]
    return parts


def schema_of(response_format: Any) -> dict[str, Any]:
    """The JSON schema in a pydantic model, a schema, or OpenAI's wrapping of one."""
    if hasattr(response_format, "model_json_schema"):
        return dict(response_format.model_json_schema())
    if not isinstance(response_format, dict):
        raise TypeError("response_format must be a JSON schema, as a dict, or a pydantic model class")
    if response_format.get("type") == "json_schema":
        return dict(response_format.get("json_schema", response_format)["schema"])
    return response_format


def split_context(message: Message) -> tuple[Message, list[Part]]:
    """A copy of a user's message with a part for each entry of its context that the next prompt will repeat; and those.

    A cache matches whole blocks. With a block for each entry, the next prompt has a boundary wherever this one has.
    """
    parts = [dict(part) for part in message["parts"]]
    texts, rest = split_stable(parts[0]["content"] if parts and parts[0]["type"] == "text" else "")
    stable = [text_part(text) for text in texts]
    if stable:
        parts[:1] = [*stable, text_part(rest)] if rest else stable
    return {**message, "parts": parts}, stable
