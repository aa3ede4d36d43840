"""Writes OpenAI's Responses API."""

from collections.abc import Iterator

from agentic._formats.base import Json
from agentic._formats.fields import as_object
from agentic._formats.writers.common import (
    CREATED,
    Cutter,
    arguments_text,
    extra_of,
    first_message,
    parts_of,
    result_of,
    take,
)
from agentic._formats.writers.openai_content import content_block, usage_counts
from agentic._tree.messages import Answer, Part

_STATUSES: dict[str | None, str] = {
    None: "in_progress",
    "stop": "completed",
    "tool_call": "completed",
    "error": "failed",
    **{word: word for word in ("queued", "in_progress", "cancelled", "incomplete")},
}
# For a type of item or block that comes in pieces: the name of its events, and the field that they fill.
_STREAMED = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
    "output_text": ("output_text", "text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("reasoning_text", "text"),
    "summary_text": ("reasoning_summary_text", "text"),
}
_LISTS = {"summary": "reasoning_summary_part", "content": "content_part"}
_EMPTY_REASONING = {"summary": [{"type": "summary_text", "text": ""}], "content": None}


def response(answer: Answer, error: Json | None) -> Json:
    message, reason = first_message(answer), "error" if error else answer.finish_reason
    details = {"reason": "max_output_tokens" if reason == "length" else reason}
    return {
        "id": answer.id or "",
        "object": "response",
        "created_at": CREATED,
        "model": answer.model or "",
        "status": _STATUSES.get(reason, "incomplete"),
        "incomplete_details": None if reason in _STATUSES else details,
        "error": error,
        "output": output_items(parts_of(message)),
        "usage": usage_counts(answer.usage, "input_tokens", "output_tokens"),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        **extra_of(message),
    }


def events(answer: Answer, error: Json | None, cutter: Cutter) -> list[Json]:
    body = response(answer, error)
    error_event, has_ended = body.pop("error_event", None), bool(error or answer.finish_reason)
    opened: Json = {**body, "status": "in_progress", "output": [], "error": None, "incomplete_details": None}
    if has_ended:
        opened["usage"] = None
    sent = [_event("created", response=opened), _event("in_progress", response=opened)]
    for index, item in enumerate(body["output"]):
        sent += _item_events(item, index, cutter)
    if error_event:
        sent.append(error_event)
    if body["status"] in ("completed", "failed"):
        sent.append(_event(body["status"], response=body))
    elif has_ended:
        details = body["incomplete_details"] or {"reason": body["status"]}
        sent.append(_event("incomplete", response={**body, "incomplete_details": details}))
    return [{**event, "sequence_number": number} for number, event in enumerate(sent)]


def output_items(parts: list[Part]) -> list[Json]:
    """Each part bears the fields of its item, so neighbours with the same fields were one item."""
    items: list[Json] = []
    for part in parts:
        item = _item(part)
        if items and _continues(items[-1], item):
            for name in _LISTS.keys() & item.keys():
                items[-1][name] = items[-1].get(name, []) + item[name]
        else:
            items.append(item)
    for item in items:
        if all(item.get(name) == value for name, value in _EMPTY_REASONING.items()):
            item["summary"] = []
    return items


def _continues(last: Json, item: Json) -> bool:
    """Only an item's first part has its encrypted reasoning, and its summary comes before its content."""
    starts_anew = "encrypted_content" in item or (last.get("content") and item.get("summary"))
    if starts_anew or item.get("type") not in ("message", "reasoning"):
        return False
    return all(last.get(name) == item.get(name) for name in {*last, *item} - {"encrypted_content", *_LISTS})


def _item(part: Part) -> Json:
    """An item that holds only this part."""
    kind, fields = part["type"], extra_of(part)
    if kind == "tool_call":
        call = {"type": "function_call", "call_id": part["id"], "name": part["name"], "status": "completed", **fields}
        if call["type"] == "custom_tool_call":
            return {**call, "input": part["arguments"]}
        return {**call, "arguments": arguments_text(part["arguments"])}
    if kind == "tool_call_response":
        output = result_of(part, lambda each: content_block(each, "input_text"))
        return {"type": "function_call_output", "call_id": part["id"], "output": output, **fields}
    if kind == "reasoning":
        if fields.pop("field", None):
            block = {"type": "reasoning_text", "text": part["content"]}
            return {"type": "reasoning", "summary": [], "content": [block], **fields}
        return {"type": "reasoning", "summary": [{"type": "summary_text", "text": part["content"]}], **fields}
    block = content_block({**part, "extra": take(fields, "annotations")}, "output_text")
    if kind == "other" and not fields and as_object(part["value"]).get("type") != "refusal":
        return block
    if kind == "text":
        block = {"annotations": [], "logprobs": [], **block}
    return {"type": "message", "role": "assistant", "status": "completed", "content": [block], **fields}


def _event(name: str, /, **fields: object) -> Json:
    return {"type": f"response.{name}", **fields}


def _item_events(item: Json, index: int, cutter: Cutter) -> Iterator[Json]:
    """An item that is still in progress is where the stream broke off."""
    is_done, place = item.get("status") != "in_progress", {"item_id": item.get("id"), "output_index": index}
    lists = [name for name in _LISTS if name in item and item.get("type") in ("message", "reasoning")]
    opened = {**_emptied(item), **{name: [] for name in lists}}
    if "status" in item:
        opened["status"] = "in_progress"
    yield _event("output_item.added", output_index=index, item=opened)
    yield from _text_events(item, place, cutter, is_done)
    for name in lists:
        for position, block in enumerate(item[name]):
            inner = {**place, f"{name}_index": position}
            yield _event(f"{_LISTS[name]}.added", **inner, part=_emptied(block))
            yield from _text_events(block, inner, cutter, is_done)
            if is_done:
                yield _event(f"{_LISTS[name]}.done", **inner, part=block)
    if is_done:
        yield _event("output_item.done", output_index=index, item=item)


def _emptied(whole: Json) -> Json:
    """An item or a block as it is before its pieces come."""
    if whole.get("type") not in _STREAMED:
        return whole
    field = _STREAMED[whole["type"]][1]
    return {**whole, field: whole.get(field) and "", **({"annotations": []} if "annotations" in whole else {})}


def _text_events(whole: Json, place: Json, cutter: Cutter, is_done: bool) -> Iterator[Json]:
    name, field = _STREAMED.get(whole.get("type", ""), ("", ""))
    if (text := whole.get(field)) is None:
        return
    fields = {**place, "logprobs": []} if name == "output_text" else place
    for piece in cutter.cut(text) if name == "output_text" else [text]:
        yield _event(f"{name}.delta", **fields, delta=piece)
    for position, annotation in enumerate(whole.get("annotations", [])):
        yield _event("output_text.annotation.added", **place, annotation_index=position, annotation=annotation)
    if is_done:
        yield _event(f"{name}.done", **fields, **{key: whole[key] for key in (field, "name") if key in whole})
