"""The rules of translation that hold for every wire format."""

from collections.abc import Container, Mapping
from typing import Any

from agentic._formats.base import Json
from agentic._formats.fields import as_object, as_text
from agentic._tree.messages import Answer, Message, Part, media_part, text_of, url_part

CACHE_MARKS = frozenset({"cache_control", "prompt_cache_breakpoint"})
_NOT_KEPT = CACHE_MARKS | {"logprobs", "logprobsResult"}  # these spell a secret out in pieces too short to be known
_EMPTY: tuple[Any, ...] = (None, "", [], {})
_MIME_FIELDS = ("media_type", "mime_type", "mimeType")
_ENCODED_FIELDS = {"b64_json": "image", "imageBytes": "image", "image_bytes": "image", "file_data": "document"}


def modality_of(mime_type: str | None) -> str:
    kind = (mime_type or "").partition("/")[0]
    return kind if kind in ("image", "audio", "video") else "document"


def without_media(value: Any) -> Any:
    """A copy of any JSON with a media part in the place of inline media, and no cache marks on its blocks."""
    if isinstance(value, str):
        is_inline = value.startswith("data:") and ";base64," in value[:200]
        return url_part(modality_of(value.removeprefix("data:")[:200]), value) if is_inline else value
    if isinstance(value, list):
        return [without_media(each) for each in value]
    if not isinstance(value, dict):
        return value
    marks = CACHE_MARKS if "type" in value else ()
    copy = {name: without_media(each) for name, each in value.items() if name not in marks}
    if isinstance(copy.get("data"), str) and copy.get("type") != "text":
        mime_type = next((as_text(copy[name]) for name in _MIME_FIELDS if name in copy), None)
        if mime_type or copy.get("type") == "base64":
            copy["data"] = media_part(modality_of(mime_type), mime_type, copy["data"])
        elif copy.get("format") in ("wav", "mp3"):
            copy["data"] = media_part("audio", None, copy["data"])
    for name, modality in _ENCODED_FIELDS.items():
        if isinstance(copy.get(name), str):
            copy[name] = media_part(modality, None, copy[name])
    return copy


def with_extra(target: Json, source: Json, known: Container[str] = ()) -> Json:
    """Keep under the target's `extra` the fields of the source that aren't known.

    Empty ones are left out, as a client that sends a reply back may add or drop them.
    """
    for name, value in source.items():
        if name not in known and name not in _NOT_KEPT and value not in _EMPTY:
            target.setdefault("extra", {})[name] = without_media(value)
    return target


def other_part(block: Any) -> Part:
    if isinstance(block, dict):
        block = {name: value for name, value in block.items() if value is not None and name not in CACHE_MARKS}
    return {"type": "other", "value": without_media(block)}


def reasoning_part(text: Any) -> Part:
    return {"type": "reasoning", "content": as_text(text)}


def result_part(call_id: Any, parts: list[Part]) -> Part:
    """A tool's result. One plain text is a string, whether or not it was sent as a block to bear a cache mark."""
    is_plain = not parts or (len(parts) == 1 and parts[0]["type"] == "text" and "extra" not in parts[0])
    response = without_media(parts[0]["content"] if parts else "") if is_plain else parts
    return {"type": "tool_call_response", "id": call_id, "response": response}


def role_of(role: str, parts: list[Part]) -> str:
    """Some formats send the results of tools as the user's message."""
    for part in parts:
        if part["type"] != "tool_call_response":
            return role
    return "tool" if parts else role


def split_system(messages: list[Message]) -> tuple[list[Part], list[Message]]:
    """The parts of the system messages that a conversation opens with, and the rest of it."""
    system: list[Part] = []
    for index, message in enumerate(messages):
        if message["role"] != "system":
            return system, messages[index:]
        system += message["parts"]
    return system, []


def function_tool(declaration: Json, schema_field: str = "parameters") -> Json:
    tool = {
        "type": "function",
        "name": declaration.get("name"),
        "description": declaration.get("description"),
        "parameters": declaration.get(schema_field),
    }
    return with_extra(tool, declaration, ("type", "name", "description", schema_field))


def settings_of(body: Json, known: Container[str], names: Mapping[str, str]) -> Json:
    """The fields of a request that aren't known, under the conventions' `names` where they have one."""
    return {
        names.get(name, name): without_media(value)
        for name, value in body.items()
        if value is not None and name not in known
    }


def end_message(message: Message, field: str, word: Any, reasons: Mapping[str, str]) -> Message:
    """Give a reply its finish reason, from the provider's word for it.

    Where several words have one reason, the first is the usual one, and any other is kept under `extra`.
    """
    word = as_text(word)
    reason = message["finish_reason"] = reasons.get(word, word) or None
    usual = next((each for each in reasons if reasons[each] == reason), word)
    return message if word == usual else with_extra(message, {field: word})


def error_text(error: Any) -> str:
    """What a server said of an error, given as an object or a string."""
    details = as_object(error)
    code = details.get("code") or details.get("type")
    text = as_text(error) or as_text(details.get("message"))
    return ": ".join(str(each) for each in (code, text) if each) or "the server reported an error"


def concluded(answer: Answer, error: Any = None) -> Answer:
    """Set how an answer ended, from its first choice and from the error that the server reported, if any."""
    first: Message = answer.output[0] if answer.output else {"parts": []}
    answer.finish_reason = first.get("finish_reason")
    if error:
        answer.finish_reason = first["finish_reason"] = "error"
        answer.error = error_text(error)
    elif answer.finish_reason == "error":
        answer.error = "the server ended the reply with an error"
    elif answer.finish_reason == "content_filter":
        answer.refusal = answer.refusal or ""
    elif answer.finish_reason == "length" and _is_all_reasoning(first["parts"], answer):
        answer.error = "the model reached its token limit while reasoning, before it answered: raise the limit"
    return answer


def _is_all_reasoning(parts: list[Part], answer: Answer) -> bool:
    kinds = {part["type"] for part in parts}
    has_reasoned = "reasoning" in kinds or bool(answer.usage and answer.usage.reasoning_tokens)
    return has_reasoned and kinds <= {"reasoning", "text"} and not text_of(parts).strip()
