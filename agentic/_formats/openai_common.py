"""What OpenAI's two formats share: content blocks, token counts, cache breakpoints and response formats."""

from collections.abc import Callable
from typing import Any

from agentic._formats.base import Json, ModelRequest
from agentic._formats.billing import modality_tokens, read_charge
from agentic._formats.building import copy_for_marking, result_text, schema_of
from agentic._formats.fields import as_count, as_object, as_objects, as_text
from agentic._formats.media import IMAGES, PDF, File
from agentic._formats.reading import other_part, reasoning_part, with_extra
from agentic._formats.writing import extra_of
from agentic._tree.messages import Message, Part, media_part, text_part, url_part
from agentic._tree.usage import Usage

# Reading

ROLES = {"developer": "system", "function": "tool"}
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_LINK_BLOCKS = {"image_url": "image", "video_url": "video", "audio_url": "audio", "document_url": "document"}
_AUDIO_TYPES = {"wav": "audio/wav", "mp3": "audio/mpeg"}
_INPUT_COUNTS = ("prompt_tokens", "input_tokens")
_OUTPUT_COUNTS = ("completion_tokens", "output_tokens")
_TOOL_FEES = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "image_generation_call": "image_generations",
}


def read_content(content: object) -> list[Part]:
    """Return the parts of a message's content. Null and an empty string both give no parts."""
    if not content:
        return []
    if isinstance(content, str):
        return [text_part(content)]
    blocks = content if isinstance(content, list) else [content]
    return [_read_block(block) for block in blocks]


def refusal_of(parts: list[Part]) -> str | None:
    """Return the text of the refusals among the parts, or None if there are none."""
    blocks = (as_object(part["value"]) for part in parts if part["type"] == "other")
    reasons = [as_text(block.get("refusal")) for block in blocks if block.get("type") == "refusal"]
    return "".join(reasons) if reasons else None


def thinking_text(block: Json) -> str:
    """Return the text of a thinking block. Mistral sends it as a list of text blocks."""
    thinking = block.get("thinking")
    return as_text(thinking) or "".join(as_text(inner.get("text")) for inner in as_objects(thinking))


def _read_block(block: object) -> Part:
    if isinstance(block, str):
        return text_part(block)
    if not isinstance(block, dict):
        return other_part(block)
    kind = as_text(block.get("type"))
    if kind in _TEXT_BLOCKS:
        return with_extra(text_part(as_text(block.get("text"))), block, ("type", "text", "parsed"))
    if kind == "thinking":
        return with_extra(reasoning_part(thinking_text(block)), block, ("type", "thinking", "closed"))
    # Chat Completions nests a block's fields under the name of its type.
    fields = block[kind] if isinstance(block.get(kind), dict) else block
    return _read_media(kind, fields) or other_part(block)


def _read_media(kind: str, fields: Json) -> Part | None:
    """Return the part for a block of inline or linked media, or None for any other block."""
    if kind in _LINK_BLOCKS or kind == "input_image":
        if "url" in fields:
            name = "url"
        elif kind == "input_image":
            name = "image_url"
        else:
            name = kind
        url = as_text(fields.get(name))
        if url:
            return with_extra(url_part(_LINK_BLOCKS.get(kind, "image"), url), fields, ("type", name))
    elif kind == "input_audio":
        data = as_text(fields.get("data"))
        if data:
            part = media_part("audio", _AUDIO_TYPES.get(as_text(fields.get("format"))), data)
            return with_extra(part, fields, ("type", "data"))
    elif kind in ("file", "input_file"):
        data = as_text(fields.get("file_data"))
        if data:
            part = url_part("document", data) if data.startswith("data:") else media_part("document", None, data)
            return with_extra(part, fields, ("type", "file_data"))
        url = as_text(fields.get("file_url"))
        if url:
            return with_extra(url_part("document", url), fields, ("type", "file_url"))
    return None


def read_usage(body: Json) -> Usage | None:
    """Return a reply's token counts, under OpenAI's names for them or a compatible server's."""
    counts = as_object(body.get("usage") or as_object(body.get("x_groq")).get("usage"))
    if all(counts.get(name) is None for name in (*_INPUT_COUNTS, *_OUTPUT_COUNTS)):
        return None
    input_details = as_object(counts.get("prompt_tokens_details") or counts.get("input_tokens_details"))
    output_details = as_object(counts.get("completion_tokens_details") or counts.get("output_tokens_details"))
    input_tokens = as_count(*map(counts.get, _INPUT_COUNTS))
    output_tokens = as_count(*map(counts.get, _OUTPUT_COUNTS))
    # Gemini and xAI count reasoning in the total but not in the completion. It is billed as output.
    uncounted = 0
    if input_tokens:
        uncounted = max(as_count(counts.get("total_tokens")) - input_tokens - output_tokens, 0)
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


def read_billing(body: Json) -> Json:
    """Return what decides a reply's price besides its token counts: see `Answer.billing`."""
    counts = as_object(body.get("usage"))
    billing = read_charge(counts) | _read_tool_fees(body)
    tier = as_text(body.get("service_tier"))
    if tier:
        billing["service_tier"] = tier
    inputs = as_object(counts.get("prompt_tokens_details") or counts.get("input_tokens_details"))
    outputs = as_object(counts.get("completion_tokens_details") or counts.get("output_tokens_details"))
    cached = as_object(inputs.get("cached_tokens_details"))
    return billing | modality_tokens(_by_modality(inputs), _by_modality(outputs), _by_modality(cached))


def _by_modality(details: Json) -> Json:
    return {name.removesuffix("_tokens"): count for name, count in details.items()}


def _read_tool_fees(body: Json) -> Json:
    """Count the calls of OpenAI's own tools that have a fee. Only a Response has any."""
    fees: Json = {}
    for item in as_objects(body.get("output")):
        fee = _TOOL_FEES.get(as_text(item.get("type")))
        is_free = as_object(item.get("action")).get("type") in ("open_page", "find_in_page")
        if fee and not is_free and item.get("status") != "failed":
            fees[fee] = fees.get(fee, 0) + 1
    reported_searches = as_object(as_object(body.get("tool_usage")).get("web_search")).get("num_requests")
    if as_count(reported_searches):
        fees["web_searches"] = reported_searches
    return fees


# Writing

CREATED = 1_700_000_000
"""The creation time of every written reply. The real time isn't recorded."""


def write_block(part: Part, text_type: str = "text") -> Json:
    """Return the content block for a recorded part. `text_type` is the format's name for a block of text."""
    kind = part["type"]
    extra = extra_of(part)
    if kind == "text":
        return {"type": text_type, "text": part["content"], **extra}
    if kind == "reasoning":
        return {"type": "thinking", "thinking": [{"type": "text", "text": part["content"]}], **extra}
    if kind == "uri":
        name = f"{part['modality']}_url"
        return {"type": name, name: {"url": part["uri"], **extra}}
    return dict(as_object(part["value"]))


def write_usage(usage: Usage | None, input_name: str, output_name: str) -> Json | None:
    """Return a reply's `usage`, with the format's names for the input and output counts."""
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


# Building a request

RUNTIME_NAME = "OpenAIRuntime"
_AUDIO_FORMATS = {mime_type: name for name, mime_type in _AUDIO_TYPES.items()}
_MAX_BREAKPOINTS = 64  # OpenAI matches a request on its latest 80


def messages_to_send(request: ModelRequest) -> list[Message]:
    """Return a request's messages, with cache breakpoints if it asks for them.

    OpenAI writes its cache at the latest breakpoints, and looks for a match at any of them.
    """
    if not request.marks_cache:
        return request.messages
    messages, breakpoints = copy_for_marking(request.messages)
    if request.is_conversation:
        for message in messages:
            if message["role"] != "assistant" and message["parts"]:
                breakpoints.append(message["parts"][-1])
    for part in breakpoints[-_MAX_BREAKPOINTS:]:
        part["cache"] = True
    return messages


def build_content(parts: list[Part], build_block: Callable[[Part], Json]) -> str | list[Json]:
    """Return a message's content. Unmarked text becomes a string, as some compatible servers take nothing else."""
    blocks = [build_block(part) for part in parts]
    marked = [block for block, part in zip(blocks, parts, strict=True) if part.get("cache")]
    for block in marked:
        block["prompt_cache_breakpoint"] = {"mode": "explicit"}
    if not marked and all("text" in block for block in blocks):
        return "\n\n".join(block["text"] for block in blocks)
    return blocks


def build_result(part: Part, build_block: Callable[[Part], Json]) -> str | list[Json]:
    """Return the content for a tool's result."""
    text = {**text_part(result_text(part)), "cache": part.get("cache")}
    return build_content([text], build_block)


def build_chat_block(part: Part) -> Json:
    """Return the Chat Completions block for a text or a file. The Responses API's blocks are made from these."""
    if part["type"] == "text":
        return {"type": "text", "text": part["content"]}
    file = File.of_part(part)
    if file is None:
        return {"type": "image_url", "image_url": {"url": part["uri"]}}
    if part["modality"] == "audio":
        file.require(list(_AUDIO_FORMATS), RUNTIME_NAME)
        audio = {"data": file.base64, "format": _AUDIO_FORMATS[file.media_type]}
        return {"type": "input_audio", "input_audio": audio}
    if part["modality"] == "image":
        file.require(IMAGES, RUNTIME_NAME)
        return {"type": "image_url", "image_url": {"url": part["uri"]}}
    if file.media_type == PDF:
        return {"type": "file", "file": {"filename": file.name, "file_data": part["uri"]}}
    return {"type": "text", "text": f"{file.name}:\n{file.text(RUNTIME_NAME)}"}


def build_chat_format(response_format: object) -> Json:
    """Return the `response_format` of Chat Completions, in strict mode if the schema allows that."""
    if isinstance(response_format, dict) and (
        "json_schema" in response_format or response_format.get("type") in ("json_object", "text")
    ):
        return response_format
    schema = schema_of(response_format)
    is_strict = _allows_strict_mode(schema)
    if is_strict:
        schema = _with_bare_references(schema, schema)
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": is_strict}}


def _allows_strict_mode(schema: Json) -> bool:
    """Whether each object in a schema is closed and requires all its properties, as strict mode demands."""
    pending: list[object] = [schema]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            if node.get("type") == "object":
                if node.get("additionalProperties") is not False:
                    return False
                if set(node.get("required", ())) != set(node.get("properties", ())):
                    return False
            pending += node.values()
    return True


def _with_bare_references(node: object, schema: Json, expanding: tuple[str, ...] = ()) -> Any:
    """Return a copy of a node of `schema` in which no `$ref` has other keys beside it.

    Strict mode refuses such keys, but pydantic puts a field's description there. So the reference is replaced by
    its definition. A recursive reference moves into an `anyOf` instead.
    """
    if isinstance(node, list):
        return [_with_bare_references(item, schema, expanding) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {name: _with_bare_references(item, schema, expanding) for name, item in node.items()}
    if len(copy) == 1 or not isinstance(copy.get("$ref"), str):
        return copy
    reference = copy.pop("$ref")
    definition: object = schema
    for name in reference.split("/")[1:]:
        definition = as_object(definition).get(name)
    if reference in expanding or definition is schema or not isinstance(definition, dict):
        return {"anyOf": [{"$ref": reference}], **copy}
    return {**_with_bare_references(definition, schema, (*expanding, reference)), **copy}
