"""What the readers of all wire formats share: how to make parts, tools, settings and the end of an answer."""

from collections.abc import Container, Mapping
from typing import Any

import msgspec

from agentic._formats.base import Json
from agentic._formats.fields import as_object, as_text
from agentic._formats.tokens import LOGPROBS
from agentic._secrets.patterns import regex
from agentic._tree.messages import Answer, Message, Part, media_part, text_of, url_part

_CACHE_MARKS = frozenset({"cache_control", "prompt_cache_breakpoint"})
_NEVER_KEPT = _CACHE_MARKS | LOGPROBS
_EMPTY_VALUES: tuple[object, ...] = (None, "", [], {})
_MIME_FIELDS = ("media_type", "mime_type", "mimeType")
_BASE64_FIELDS = {"b64_json": "image", "imageBytes": "image", "image_bytes": "image", "file_data": "document"}
_MEDIA_CLUE = regex('"(?:{})'.format("|".join(["data", *_CACHE_MARKS, *_BASE64_FIELDS])).encode())


def modality_of(mime_type: str | None) -> str:
    """Return "image", "audio", "video" or "document" for a MIME type."""
    kind = (mime_type or "").partition("/")[0]
    return kind if kind in ("image", "audio", "video") else "document"


def without_media(value: object) -> Any:
    """Return a copy of any JSON with inline media replaced by media parts, and no cache marks on its blocks."""
    if isinstance(value, str):
        if value.startswith("data:") and ";base64," in value[:200]:
            return url_part(modality_of(value.removeprefix("data:")[:200]), value)
        return value
    if isinstance(value, list):
        return [without_media(item) for item in value]
    if not isinstance(value, dict):
        return value
    marks = _CACHE_MARKS if "type" in value else ()
    copy = {name: without_media(item) for name, item in value.items() if name not in marks}
    if isinstance(copy.get("data"), str) and copy.get("type") != "text":
        mime_type = next((as_text(copy[name]) for name in _MIME_FIELDS if name in copy), None)
        if mime_type or copy.get("type") == "base64":
            copy["data"] = media_part(modality_of(mime_type), mime_type, copy["data"])
        elif copy.get("format") in ("wav", "mp3"):
            copy["data"] = media_part("audio", None, copy["data"])
    for name, modality in _BASE64_FIELDS.items():
        if isinstance(copy.get(name), str):
            copy[name] = media_part(modality, None, copy[name])
    return copy


def has_media(value: object) -> bool:
    """Whether `without_media` would change this JSON. A search rules that out far sooner than a copy does."""
    return _MEDIA_CLUE.search(msgspec.json.encode(value)) is not None and without_media(value) != value


def with_extra(target: Json, source: Json, known: Container[str] = ()) -> Json:
    """Copy the source's fields that are not `known` into the target's `extra`, and return the target.

    Empty fields are left out, as a client that sends a reply back may add or drop them.
    """
    for name, value in source.items():
        if name not in known and name not in _NEVER_KEPT and value not in _EMPTY_VALUES:
            target.setdefault("extra", {})[name] = without_media(value)
    return target


def other_part(block: object) -> Part:
    """Return a part that keeps a block of an unknown type as it is."""
    if isinstance(block, dict):
        block = {name: value for name, value in block.items() if value is not None and name not in _CACHE_MARKS}
    return {"type": "other", "value": without_media(block)}


def reasoning_part(text: object) -> Part:
    return {"type": "reasoning", "content": as_text(text)}


def result_part(call_id: object, parts: list[Part]) -> Part:
    """Return the part for a tool's result.

    A single plain text becomes a string, so that a result reads the same with and without a cache mark.
    """
    response: object = parts
    if not parts:
        response = ""
    elif len(parts) == 1 and parts[0]["type"] == "text" and "extra" not in parts[0]:
        response = without_media(parts[0]["content"])
    return {"type": "tool_call_response", "id": call_id, "response": response}


def role_of(role: str, parts: list[Part]) -> str:
    """Return "tool" for a message of tool results, which some formats send as the user's; otherwise `role`."""
    for part in parts:
        if part["type"] != "tool_call_response":
            return role
    return "tool" if parts else role


def split_system(messages: list[Message]) -> tuple[list[Part], list[Message]]:
    """Return the parts of a conversation's opening system messages, and the remaining messages."""
    system: list[Part] = []
    for index, message in enumerate(messages):
        if message["role"] != "system":
            return system, messages[index:]
        system += message["parts"]
    return system, []


def function_tool(declaration: Json, schema_field: str = "parameters") -> Json:
    """Return a function's declaration in the form of `Prompt.tools`."""
    tool = {
        "type": "function",
        "name": declaration.get("name"),
        "description": declaration.get("description"),
        "parameters": declaration.get(schema_field),
    }
    return with_extra(tool, declaration, ("type", "name", "description", schema_field))


def settings_of(body: Json, known: Container[str], names: Mapping[str, str]) -> Json:
    """Return the fields of a request that are not `known`. `names` renames them to the GenAI conventions' names."""
    return {
        names.get(name, name): without_media(value)
        for name, value in body.items()
        if value is not None and name not in known
    }


def set_finish_reason(message: Message, field: str, provider_reason: object, reasons: Mapping[str, str]) -> Message:
    """Set a message's finish reason, translated from the provider's by `reasons`, and return the message.

    Several of a provider's reasons may translate to one. Any but the first in `reasons` is kept in `extra[field]`.
    """
    word = as_text(provider_reason)
    reason = reasons.get(word, word) or None
    message["finish_reason"] = reason
    usual_word = next((key for key in reasons if reasons[key] == reason), word)
    if word != usual_word:
        with_extra(message, {field: word})
    return message


def set_ending(answer: Answer, error: object = None) -> Answer:
    """Set an answer's finish reason, error and refusal, and return the answer.

    They follow from its first choice, and from the `error` that the server reported, if any.
    """
    first: Message = answer.output[0] if answer.output else {"parts": []}
    answer.finish_reason = first.get("finish_reason")
    if error:
        first["finish_reason"] = "error"
        answer.finish_reason = "error"
        answer.error = _error_text(error)
    elif answer.finish_reason == "error":
        answer.error = "the server ended the reply with an error"
    elif answer.finish_reason == "content_filter":
        answer.refusal = answer.refusal or ""
    elif answer.finish_reason == "length" and _is_all_reasoning(first["parts"], answer):
        answer.error = "the model reached its token limit while reasoning, before it answered: raise the limit"
    return answer


def _error_text(error: object) -> str:
    """Return "code: message" for a server's error, which is an object or a string."""
    details = as_object(error)
    code = details.get("code") or details.get("type")
    text = as_text(error) or as_text(details.get("message"))
    return ": ".join(str(item) for item in (code, text) if item) or "the server reported an error"


def _is_all_reasoning(parts: list[Part], answer: Answer) -> bool:
    """Whether the model reasoned, and gave no text and nothing else."""
    kinds = {part["type"] for part in parts}
    has_reasoned = "reasoning" in kinds or bool(answer.usage and answer.usage.reasoning_tokens)
    return has_reasoned and kinds <= {"reasoning", "text"} and not text_of(parts).strip()
