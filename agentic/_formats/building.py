"""What the request builders of all wire formats share: tool results, schemas, and where to mark for the cache.

A builder marks a part for the provider's prompt cache by setting `part["cache"] = True` on a copy.
"""

import json

from agentic._formats.base import Json
from agentic._render.entries import split_stable
from agentic._secrets import encodable
from agentic._tree.messages import Message, Part, text_part


def result_text(part: Part) -> str:
    """Return a tool's result as text for the model, without lone surrogates: a file's name may have one."""
    result = part["response"]
    if not isinstance(result, str):
        result = json.dumps(result, ensure_ascii=False)
    return encodable(result)


def without_last_reasoning(parts: list[Part]) -> list[Part]:
    """Return the parts without any reasoning at their end. Providers refuse a past reply that ends in reasoning."""
    while parts and parts[-1]["type"] == "reasoning":
        parts = parts[:-1]
    return parts


def schema_of(response_format: object) -> Json:
    """Return the JSON schema of a response format: a pydantic model, a schema, or OpenAI's wrapping of a schema."""
    if hasattr(response_format, "model_json_schema"):
        return dict(response_format.model_json_schema())
    if not isinstance(response_format, dict):
        raise TypeError("response_format must be a JSON schema, as a dict, or a pydantic model class")
    if response_format.get("type") == "json_schema":
        return dict(response_format.get("json_schema", response_format)["schema"])
    return response_format


def copy_for_marking(messages: list[Message]) -> tuple[list[Message], list[Part]]:
    """Return a copy of the messages to put cache marks on, and the context's stable parts in that copy.

    The stable parts are the entries of the context that the next prompt will repeat.
    There are none once the conversation has an earlier question.
    """
    copy = [{**message, "parts": [dict(part) for part in message["parts"]]} for message in messages]
    questions = [message for message in copy if message["role"] == "user"]
    if len(questions) != 1:
        return copy, []
    return copy, _split_context(questions[0]["parts"])


def _split_context(parts: list[Part]) -> list[Part]:
    """Split the context, which is the first part, into a part for each stable entry, and return those new parts.

    A cache matches whole blocks. With a block for each entry, the next prompt has a boundary wherever this one has.
    """
    if not parts or parts[0]["type"] != "text":
        return []
    entries, rest = split_stable(parts[0]["content"])
    stable = [text_part(entry) for entry in entries]
    if stable:
        parts[:1] = [*stable, text_part(rest)] if rest else stable
    return stable
