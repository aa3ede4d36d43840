"""The arguments of `create`, in OpenAI's two formats."""

from collections.abc import Callable, Iterator
from typing import Any

from agentic._formats.base import Json
from agentic._formats.media import IMAGES, PDF, File
from agentic._formats.writers.openai_chat import assistant_message
from agentic._formats.writers.openai_responses import output_items
from agentic._tree.messages import Message, Part, text_part
from agentic.providers.content import Asked, result_text, without_last_reasoning
from agentic.providers.openai_schemas import chat_format, responses_format

_AUDIO = {"audio/wav": "wav", "audio/mpeg": "mp3"}
_ENCRYPTED = "reasoning.encrypted_content"
_RUNTIME = "OpenAIRuntime"


def chat_request(asked: Asked) -> Json:
    request: Json = {"stream_options": {"include_usage": True}} if asked.is_stream else {}
    messages = [each for message in asked.messages for each in _chat_messages(message)]
    request.update(asked.options, model=asked.model, messages=messages)
    if system := request.pop("system", None):
        messages.insert(0, {"role": "system", "content": system})
    if asked.tools:
        functions = ({name: value for name, value in tool.items() if name != "type"} for tool in asked.tools)
        request["tools"] = [*request.get("tools", ()), *({"type": "function", "function": each} for each in functions)]
    if asked.is_stream:
        request["stream"] = True
    else:
        request.pop("stream_options", None)
    if asked.response_format is not None:
        request["response_format"] = chat_format(asked.response_format)
    return request


def responses_request(asked: Asked) -> Json:
    request = {**asked.options, "model": asked.model}
    request["input"] = [item for message in asked.messages for item in _items(message)]
    if system := request.pop("system", None):
        request["instructions"] = system
    if asked.tools:
        # Strict mode, the default here, would have the model set every optional argument.
        request["tools"] = [*request.get("tools", ()), *({**tool, "strict": False} for tool in asked.tools)]
    included = list(request.get("include") or ())
    if asked.is_conversation and request.get("store") is False and _ENCRYPTED not in included:
        request["include"] = [*included, _ENCRYPTED]  # the server won't know the reasoning by its id
    if asked.is_stream:
        request["stream"] = True
    if asked.response_format is not None:
        request["text"] = {**request.get("text", {}), "format": responses_format(asked.response_format)}
    return request


def _chat_messages(message: Message) -> Iterator[Json]:
    if message["role"] == "assistant":
        yield assistant_message(message)
    elif message["role"] == "tool":
        for part in message["parts"]:
            yield {"role": "tool", "tool_call_id": part["id"], "content": _result(part, _chat_block)}
    else:
        yield {"role": message["role"], "content": _content(message["parts"], _chat_block)}


def _items(message: Message) -> Iterator[Json]:
    if message["role"] == "assistant":
        parts = [part for part in message["parts"] if part["type"] != "media"]
        for item in output_items(without_last_reasoning(parts)):
            if item.get("type") == "message" and "id" not in item:  # an output message has to have one
                item = {"role": "assistant", "content": "".join(block.get("text", "") for block in item["content"])}
            yield item
    elif message["role"] == "tool":
        for part in message["parts"]:
            yield {"type": "function_call_output", "call_id": part["id"], "output": _result(part, _input_block)}
    else:
        yield {"role": message["role"], "content": _content(message["parts"], _input_block)}


def _result(part: Part, block_of: Callable[[Part], Json]) -> Any:
    return _content([{**text_part(result_text(part)), "cache": part.get("cache")}], block_of)


def _content(parts: list[Part], block_of: Callable[[Part], Json]) -> Any:
    """A string where that will do, as some compatible servers take nothing else."""
    blocks = [block_of(part) for part in parts]
    marked = [block for block, part in zip(blocks, parts, strict=True) if part.get("cache")]
    for block in marked:
        block["prompt_cache_breakpoint"] = {"mode": "explicit"}
    is_plain = not marked and all("text" in block for block in blocks)
    return "\n\n".join(block["text"] for block in blocks) if is_plain else blocks


def _chat_block(part: Part) -> Json:
    if part["type"] == "text":
        return {"type": "text", "text": part["content"]}
    if (file := File.of_part(part)) is None:
        return {"type": "image_url", "image_url": {"url": part["uri"]}}
    if part["modality"] == "audio":
        file.require(list(_AUDIO), _RUNTIME)
        return {"type": "input_audio", "input_audio": {"data": file.base64, "format": _AUDIO[file.media_type]}}
    if part["modality"] == "image":
        file.require(IMAGES, _RUNTIME)
        return {"type": "image_url", "image_url": {"url": part["uri"]}}
    if file.media_type == PDF:
        return {"type": "file", "file": {"filename": file.name, "file_data": part["uri"]}}
    return {"type": "text", "text": f"{file.name}:\n{file.text(_RUNTIME)}"}


def _input_block(part: Part) -> Json:
    block = _chat_block(part)
    if block["type"] == "text":
        return {**block, "type": "input_text"}
    if block["type"] == "image_url":
        return {"type": "input_image", "image_url": block["image_url"]["url"], "detail": "auto"}
    if block["type"] == "file":
        return {"type": "input_file", **block["file"]}
    raise ValueError(f"{_RUNTIME} takes audio only with api='chat'")
