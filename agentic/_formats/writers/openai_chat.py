"""Writes OpenAI's Chat Completions."""

from collections.abc import Iterator
from itertools import pairwise

from agentic._formats.base import Json
from agentic._formats.fields import as_object
from agentic._formats.openai_chat import REASONS
from agentic._formats.writers.common import CREATED, Cutter, arguments_text, extra_of, finish_word, parts_of, take
from agentic._formats.writers.openai_content import content_block, usage_counts
from agentic._tree.messages import Answer, Message, Part


def response(answer: Answer, error: Json | None) -> Json:
    body = {**_head(answer, "chat.completion"), "usage": _usage(answer)}
    if answer.output:
        body["choices"] = [
            _choice(index, _word(message), message=assistant_message(message))
            for index, message in enumerate(answer.output)
        ]
    return {**body, "error": error} if error else body


def events(answer: Answer, error: Json | None, cutter: Cutter) -> list[Json]:
    choices = []
    for index, message in enumerate(answer.output):
        deltas = _deltas(assistant_message(message), Cutter([]) if index else cutter)
        choices += [_choice(index, None, delta=delta) for delta in deltas]
        if word := _word(message):
            choices.append(_choice(index, word, delta={}))
    head = _head(answer, "chat.completion.chunk")
    chunks = [{**head, "choices": [choice]} for choice in choices]
    if answer.usage:
        chunks.append({**head, "choices": [], "usage": _usage(answer)})
    if error:
        chunks.append({**head, "error": error})
    elif not chunks and (answer.id or answer.model):
        chunks.append({**head, "choices": []})
    return chunks


def with_choices(chunks: list[Json]) -> list[Json]:
    """OpenAI's usage comes in a chunk with no choices, which a program written for another server may not expect."""
    for before, chunk in pairwise(chunks):
        if chunk.get("choices") == []:
            before["usage"] = chunk["usage"]
    return chunks[:1] + [chunk for chunk in chunks[1:] if chunk.get("choices") != []]


def _head(answer: Answer, kind: str) -> Json:
    return {"id": answer.id or "", "object": kind, "created": CREATED, "model": answer.model or ""}


def _usage(answer: Answer) -> Json | None:
    return usage_counts(answer.usage, "prompt_tokens", "completion_tokens")


def _word(message: Message) -> str | None:
    return finish_word(message, "finish_reason", REASONS)


def _choice(index: int, word: str | None, **fields: Json) -> Json:
    return {"index": index, **fields, "logprobs": None, "finish_reason": word}


def assistant_message(message: Message) -> Json:
    """The parts go back to their fields from the last, in the reverse of the order in which they were read."""
    fields = {"role": "assistant", **extra_of(message)}
    take(fields, "finish_reason")
    parts = [part for part in parts_of(message) if part["type"] != "tool_call"]
    calls = [_call(part) for part in message["parts"] if part["type"] == "tool_call"]
    if len(calls) == 1 and calls[0]["id"] is None and "function" in calls[0] and _word(message) != "tool_calls":
        fields["function_call"] = calls[0]["function"]
    elif calls:
        fields["tool_calls"] = calls
    while parts and parts[-1]["type"] == "uri":
        fields["images"] = [content_block(parts.pop()), *fields.get("images", [])]
    if _last_block(parts).get("type") == "audio":
        fields["audio"] = {name: value for name, value in parts.pop()["value"].items() if name != "type"}
    if _last_block(parts).keys() == {"type", "refusal"}:
        fields["refusal"] = parts.pop()["value"]["refusal"]
    if parts and parts[0]["type"] == "reasoning" and (field := extra_of(parts[0]).get("field")):
        fields[field] = parts.pop(0)["content"]
    if not parts:
        return {**fields, "content": None if calls or fields.keys() & {"refusal", "audio"} else ""}
    is_plain = len(parts) == 1 and parts[0]["type"] == "text" and parts[0]["content"] and not extra_of(parts[0])
    return {**fields, "content": parts[0]["content"] if is_plain else [content_block(part) for part in parts]}


def _last_block(parts: list[Part]) -> Json:
    return as_object(parts[-1].get("value")) if parts else {}


def _call(part: Part) -> Json:
    call = {"id": part["id"], "type": "function", **extra_of(part)}
    if call["type"] == "custom":
        return {**call, "custom": {"name": part["name"], "input": part["arguments"]}}
    return {**call, "function": {"name": part["name"], "arguments": arguments_text(part["arguments"])}}


def _deltas(fields: Json, cutter: Cutter) -> Iterator[Json]:
    content, calls = fields.pop("content"), fields.pop("tool_calls", [])
    later = take(fields, "refusal", "annotations", "audio", "images", "function_call")
    yield {"role": fields.pop("role"), "content": "" if isinstance(content, str) else None}
    if fields:  # the reasoning, and whatever else the provider adds
        yield fields
    if content and isinstance(content, str):
        content = [{"type": "text", "text": content}]
    for block in content or []:
        if block.get("type") != "text":
            yield {"content": [block]}
            continue
        first, *rest = cutter.cut(block["text"])
        yield {"content": first if block.keys() == {"type", "text"} else [{**block, "text": first}]}
        yield from ({"content": piece} for piece in rest)
    if later:
        yield later
    for index, call in enumerate(calls):
        arguments = call.get("function", {}).get("arguments")
        if arguments:
            yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        yield {"tool_calls": [{"index": index, **({"function": {"arguments": arguments}} if arguments else call)}]}
