"""The content blocks of OpenAI's two formats, and of the servers that speak them."""

from typing import Any

from agentic._formats.base import Json
from agentic._formats.common import other_part, reasoning_part, with_extra
from agentic._formats.fields import as_object, as_objects, as_text
from agentic._tree.messages import Part, media_part, text_part, url_part

ROLES = {"developer": "system", "function": "tool"}
_TEXTS = ("text", "input_text", "output_text")
_LINKS = {"image_url": "image", "video_url": "video", "audio_url": "audio", "document_url": "document"}
_AUDIO_TYPES = {"wav": "audio/wav", "mp3": "audio/mpeg"}


def content_parts(content: Any) -> list[Part]:
    """An empty content has no parts, as servers and clients write it as either null or an empty string."""
    if not content:
        return []
    if isinstance(content, str):
        return [text_part(content)]
    return [_part(block) for block in (content if isinstance(content, list) else [content])]


def refusal_of(parts: list[Part]) -> str | None:
    blocks = (as_object(part["value"]) for part in parts if part["type"] == "other")
    reasons = [as_text(block.get("refusal")) for block in blocks if block.get("type") == "refusal"]
    return "".join(reasons) if reasons else None


def thinking_text(block: Json) -> str:
    """Mistral's thinking is itself a list of text blocks."""
    thinking = block.get("thinking")
    return as_text(thinking) or "".join(as_text(each.get("text")) for each in as_objects(thinking))


def _part(block: Any) -> Part:
    if not isinstance(block, dict):
        return text_part(block) if isinstance(block, str) else other_part(block)
    kind = as_text(block.get("type"))
    if kind in _TEXTS:
        return with_extra(text_part(as_text(block.get("text"))), block, ("type", "text", "parsed"))
    if kind == "thinking":
        return with_extra(reasoning_part(thinking_text(block)), block, ("type", "thinking", "closed"))
    # Chat Completions nests a block's fields under the name of its type.
    fields = block[kind] if isinstance(block.get(kind), dict) else block
    return _media(kind, fields) or other_part(block)


def _media(kind: str, fields: Json) -> Part | None:
    if kind in _LINKS or kind == "input_image":
        name = "url" if "url" in fields else "image_url" if kind == "input_image" else kind
        if url := as_text(fields.get(name)):
            return with_extra(url_part(_LINKS.get(kind, "image"), url), fields, ("type", name))
    elif kind == "input_audio":
        if data := as_text(fields.get("data")):
            part = media_part("audio", _AUDIO_TYPES.get(as_text(fields.get("format"))), data)
            return with_extra(part, fields, ("type", "data"))
    elif kind in ("file", "input_file"):
        if data := as_text(fields.get("file_data")):
            part = url_part("document", data) if data.startswith("data:") else media_part("document", None, data)
            return with_extra(part, fields, ("type", "file_data"))
        if url := as_text(fields.get("file_url")):
            return with_extra(url_part("document", url), fields, ("type", "file_url"))
    return None
