"""The wire format of OpenAI's Responses API. A turn of the model is several items there, and one message here."""

import re
from collections.abc import Iterator
from functools import partial
from urllib.parse import SplitResult

from agentic._formats.base import Json, ModelRequest, ReplyBytes, StreamReader
from agentic._formats.building import without_last_reasoning
from agentic._formats.fields import add_text, as_count, as_object, as_objects, as_text, joined, without_nulls
from agentic._formats.openai_common import (
    CREATED,
    ROLES,
    RUNTIME_NAME,
    build_chat_block,
    build_chat_format,
    build_content,
    build_result,
    messages_to_send,
    read_billing,
    read_content,
    read_usage,
    refusal_of,
    write_block,
    write_usage,
)
from agentic._formats.reading import (
    function_tool,
    other_part,
    reasoning_part,
    result_part,
    set_ending,
    settings_of,
    split_system,
    with_extra,
    without_media,
)
from agentic._formats.writing import (
    TextCutter,
    arguments_text,
    extra_of,
    first_message,
    pop_fields,
    result_of,
    server_sent_events,
    writable_parts,
)
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, tool_call_part

_NOT_SETTINGS = frozenset({"model", "input", "instructions", "tools", "text", "stream", "stream_options"})
_SETTING_NAMES = {"max_output_tokens": "max_tokens"}
_FINISH_REASONS = {"completed": "stop", "failed": "error", "max_output_tokens": "length"}
_ENCRYPTED_REASONING = "reasoning.encrypted_content"


class OpenAIResponses:
    """The wire format of `/responses`. `RuntimeFormat` describes the methods."""

    name = "openai.responses"
    provider = "openai"
    end_of_stream = re.compile(rb'\.(?:completed?|incomplete)"')

    def serves(self, path: str) -> bool:
        return path.endswith("/responses")

    def read_request(self, path: str, body: Json) -> Prompt:
        if not any(name in body for name in ("model", "input", "prompt")):
            raise ValueError("the request has no model, input or prompt")
        items = body.get("input")
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        system, messages = split_system(_read_messages(as_objects(items)))
        settings = settings_of(body, _NOT_SETTINGS, _SETTING_NAMES)
        text = dict(as_object(body.get("text")))
        response_format = text.pop("format", None)
        if text:
            settings["text"] = text
        return Prompt(
            model=as_text(body.get("model")),
            system=read_content(body.get("instructions")) + system,
            messages=messages,
            tools=[_read_tool(tool) for tool in as_objects(body.get("tools"))],
            settings=settings,
            response_format=response_format,
            is_stream=bool(body.get("stream")),
        )

    def read_response(self, body: Json) -> Answer:
        fields = as_object(body)
        if not (isinstance(fields.get("output"), list) or fields.get("object") == "response" or fields.get("error")):
            raise ValueError("the server's answer is no response")
        return _read_answer({**body, "status": body.get("status") or "completed"})

    def stream_reader(self) -> StreamReader:
        return _StreamReader()

    def write_response(self, answer: Answer, error: Json | None) -> Json:
        message = first_message(answer)
        reason = "error" if error else answer.finish_reason
        incomplete_details = None
        if reason not in _STATUS_BY_REASON:
            incomplete_details = {"reason": "max_output_tokens" if reason == "length" else reason}
        return {
            "id": answer.id or "",
            "object": "response",
            "created_at": CREATED,
            "model": answer.model or "",
            "status": _STATUS_BY_REASON.get(reason, "incomplete"),
            "incomplete_details": incomplete_details,
            "error": error,
            "output": _write_items(writable_parts(message)),
            "usage": write_usage(answer.usage, "input_tokens", "output_tokens"),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            **extra_of(message),
        }

    def write_stream(self, answer: Answer, error: Json | None, sizes: list[int], url: SplitResult) -> ReplyBytes:
        has_ended = bool(error or answer.finish_reason)
        return server_sent_events(_write_events(self.write_response(answer, error), has_ended, TextCutter(sizes)))

    def build_request(self, request: ModelRequest) -> Json:
        arguments = {**request.options, "model": request.model}
        arguments["input"] = [item for message in messages_to_send(request) for item in _build_items(message)]
        system = arguments.pop("system", None)
        if system:
            arguments["instructions"] = system
        if request.tools:
            # Strict mode, the default here, would have the model set every optional argument.
            tools = [{**tool, "strict": False} for tool in request.tools]
            arguments["tools"] = [*arguments.get("tools", ()), *tools]
        included = list(arguments.get("include") or ())
        if request.is_conversation and arguments.get("store") is False and _ENCRYPTED_REASONING not in included:
            arguments["include"] = [*included, _ENCRYPTED_REASONING]  # the server won't know the reasoning by its id
        if request.is_stream:
            arguments["stream"] = True
        if request.response_format is not None:
            arguments["text"] = {**arguments.get("text", {}), "format": _build_format(request.response_format)}
        return arguments


# Reading


def _read_tool(tool: Json) -> Json:
    if tool.get("type") == "function":
        return function_tool(tool)
    return as_object(without_media(tool))


def _read_messages(items: list[Json]) -> list[Message]:
    """Return a message for each item, except that the assistant's neighbouring items make one message."""
    messages: list[Message] = []
    for item in items:
        role = _read_role(item)
        parts = _read_item(item)
        if role == "assistant" and messages and messages[-1]["role"] == role:
            messages[-1]["parts"] += parts
        else:
            messages.append({"role": role, "parts": parts})
    return messages


def _read_role(item: Json) -> str:
    role = as_text(item.get("role"))
    if role:
        return ROLES.get(role, role)
    return "tool" if as_text(item.get("type")).endswith(("_output", "_response")) else "assistant"


def _read_item(item: Json) -> list[Part]:
    """Return an item's parts. Each gets the item's own fields, such as its id, so that a writer can regroup them."""
    kind = item.get("type")
    known: tuple[str, ...]
    if kind == "message" or (not kind and "role" in item):
        parts = read_content(item.get("content"))
        known = ("type", "role", "content")
    elif kind == "function_call":
        parts = [tool_call_part(item.get("call_id"), item.get("name"), item.get("arguments"))]
        known = ("type", "call_id", "name", "arguments", "parsed_arguments")
    elif kind in ("function_call_output", "custom_tool_call_output"):
        parts = [result_part(item.get("call_id"), read_content(item.get("output")))]
        known = ("type", "call_id", "output")
    elif kind == "reasoning":
        parts = _read_reasoning(item)
        known = ("type", "summary", "content", "encrypted_content")
    elif kind == "custom_tool_call":
        call = {"id": item.get("call_id"), "name": item.get("name"), "arguments": item.get("input")}
        parts = [{"type": "tool_call", **call}]
        known = ("call_id", "name", "input")
    elif kind == "image_generation_call" and as_text(item.get("result")):
        mime_type = f"image/{item['output_format']}" if item.get("output_format") else None
        parts = [media_part("image", mime_type, item["result"])]
        known = ("result",)
    else:
        return [other_part(item)]
    if item.get("status") == "completed":  # clients send an item back with or without this status
        known += ("status",)
    for part in parts:
        with_extra(part, item, known)
    return parts


def _read_reasoning(item: Json) -> list[Part]:
    parts = [reasoning_part(block.get("text")) for block in as_objects(item.get("summary"))]
    for block in as_objects(item.get("content")):
        parts.append({**reasoning_part(block.get("text")), "extra": {"field": "content"}})
    if not parts:
        parts = [reasoning_part("")]
    with_extra(parts[0], {"encrypted_content": item.get("encrypted_content")})
    return parts


def _read_answer(body: Json) -> Answer:
    parts = [part for item in as_objects(body.get("output")) for part in _read_item(item)]
    message = {"role": "assistant", "parts": parts, "finish_reason": _read_finish_reason(body, parts)}
    answer = Answer(
        output=[with_extra(message, {"error_event": body.get("error_event")})],
        usage=read_usage(body),
        model=as_text(body.get("model")) or None,
        id=as_text(body.get("id")) or None,
        refusal=refusal_of(parts),
        billing=read_billing(body),
    )
    return set_ending(answer, body.get("error"))


def _read_finish_reason(body: Json, parts: list[Part]) -> str | None:
    status = as_text(body.get("status"))
    if status == "completed" and (any(part["type"] == "tool_call" for part in parts) or _waits_for_client(body)):
        return "tool_call"
    reason = as_text(as_object(body.get("incomplete_details")).get("reason")) or status
    return _FINISH_REASONS.get(reason, reason) or None


def _waits_for_client(body: Json) -> bool:
    """Whether the reply has a call that the program must answer, such as a computer or shell call.

    Such a call has a `call_id`. Where the server ran it, the reply has an output with the same id.
    """
    asked = set()
    answered = set()
    for item in as_objects(body.get("output")):
        kind = as_text(item.get("type"))
        call_id = as_text(item.get("call_id"))
        if kind == "mcp_approval_request":
            return True
        if kind.endswith("_call") and call_id:
            asked.add(call_id)
        elif kind.endswith("_output"):
            answered.add(call_id)
    return bool(asked - answered)


# Reading a stream

_STATUS_BY_LAST_EVENT = {
    "response.completed": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
}
# Events that add text to a block: the type of the item, the item's list, the type of the block, and the block's field.
_BLOCK_DELTAS = {
    "response.output_text.delta": ("message", "content", "output_text", "text"),
    "response.refusal.delta": ("message", "content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("reasoning", "content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary", "summary_text", "text"),
}
# Events that add text to an item itself: the type of the item, and the item's field.
_ITEM_DELTAS = {
    "response.function_call_arguments.delta": ("function_call", "arguments"),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "input"),
    "response.mcp_call_arguments.delta": ("mcp_call", "arguments"),
    "response.code_interpreter_call_code.delta": ("code_interpreter_call", "code"),
}


class _StreamReader:
    """Assembles a response's output from a stream's events, until the last event brings the whole response."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._items: dict[int, Json] = {}
        self._blocks: dict[tuple[int, str, int], Json] = {}  # by the item's index, its list, and the index in that

    def feed(self, event: Json) -> str:
        kind = as_text(event.get("type"))
        delta = as_text(event.get("delta"))
        index = as_count(event.get("output_index"))
        if kind in _BLOCK_DELTAS:
            item_type, list_name, block_type, field = _BLOCK_DELTAS[kind]
            position = (index, list_name, as_count(event.get(f"{list_name}_index")))
            if position not in self._blocks:
                self._blocks[position] = {"type": block_type}
                item = self._items.setdefault(index, {"type": item_type})
                item.setdefault(list_name, []).append(self._blocks[position])
            add_text(self._blocks[position], field, delta)
            return delta if block_type == "output_text" else ""
        if kind in _ITEM_DELTAS:
            item_type, field = _ITEM_DELTAS[kind]
            add_text(self._items.setdefault(index, {"type": item_type}), field, delta)
        elif kind == "response.output_item.added":
            item = as_object(event.get("item"))
            self._items[index] = {name: item[name] for name in item if name not in ("content", "summary")}
        elif kind == "response.output_item.done":
            self._items[index] = joined(without_nulls(as_object(event.get("item"))))
        elif as_object(event.get("response")):
            self._body.update(without_nulls(event["response"]), status=_STATUS_BY_LAST_EVENT.get(kind))
        elif kind == "error" or event.get("error"):
            self._body["error"] = event.get("error") or {"code": event.get("code"), "message": event.get("message")}
            # A replay needs the event itself: the SDK raises at one form of it, and not at `response.failed`.
            self._body["error_event"] = without_nulls({**event, "sequence_number": None})
        return ""

    def answer(self) -> Answer:
        if self._body.get("status") and self._body.get("output"):
            return _read_answer(self._body)
        output = [joined(self._items[index]) for index in sorted(self._items)]
        return _read_answer({**self._body, "output": output})


# Writing

_STATUS_BY_REASON: dict[str | None, str] = {
    None: "in_progress",
    "stop": "completed",
    "tool_call": "completed",
    "error": "failed",
    **{status: status for status in ("queued", "in_progress", "cancelled", "incomplete")},
}
# Items and blocks whose text is streamed: the name of their events, and the field that has the text.
_STREAMED_TEXTS = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
    "output_text": ("output_text", "text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("reasoning_text", "text"),
    "summary_text": ("reasoning_summary_text", "text"),
}
# An item's lists of blocks, and the name of the events that open and close a block in each.
_BLOCK_LISTS = {"summary": "reasoning_summary_part", "content": "content_part"}
_EMPTY_REASONING = {"summary": [{"type": "summary_text", "text": ""}], "content": None}


def _write_items(parts: list[Part]) -> list[Json]:
    """Return the output items for a message's parts. Neighbouring parts with the same item fields make one item."""
    items: list[Json] = []
    for part in parts:
        item = _write_item(part)
        if items and _continues(items[-1], item):
            for name in _BLOCK_LISTS.keys() & item.keys():
                items[-1][name] = items[-1].get(name, []) + item[name]
        else:
            items.append(item)
    for item in items:
        if all(item.get(name) == value for name, value in _EMPTY_REASONING.items()):
            item["summary"] = []
    return items


def _continues(last: Json, item: Json) -> bool:
    """Whether `item`, which holds one part, is more of the item `last`."""
    if item.get("type") not in ("message", "reasoning"):
        return False
    if "encrypted_content" in item:  # only an item's first part has it
        return False
    if last.get("content") and item.get("summary"):  # an item's summary comes before its content
        return False
    item_fields = {*last, *item} - {"encrypted_content", *_BLOCK_LISTS}
    return all(last.get(name) == item.get(name) for name in item_fields)


def _write_item(part: Part) -> Json:
    """Return an item that holds only this part."""
    kind = part["type"]
    fields = extra_of(part)
    if kind == "tool_call":
        call = {"type": "function_call", "call_id": part["id"], "name": part["name"], "status": "completed", **fields}
        if call["type"] == "custom_tool_call":
            return {**call, "input": part["arguments"]}
        return {**call, "arguments": arguments_text(part["arguments"])}
    if kind == "tool_call_response":
        output = result_of(part, partial(write_block, text_type="input_text"))
        return {"type": "function_call_output", "call_id": part["id"], "output": output, **fields}
    if kind == "reasoning":
        if fields.pop("field", None):
            block = {"type": "reasoning_text", "text": part["content"]}
            return {"type": "reasoning", "summary": [], "content": [block], **fields}
        return {"type": "reasoning", "summary": [{"type": "summary_text", "text": part["content"]}], **fields}
    block = write_block({**part, "extra": pop_fields(fields, "annotations")}, "output_text")
    if kind == "other" and not fields and as_object(part["value"]).get("type") != "refusal":
        return block
    if kind == "text":
        block = {"annotations": [], "logprobs": [], **block}
    return {"type": "message", "role": "assistant", "status": "completed", "content": [block], **fields}


def _write_events(body: Json, has_ended: bool, cutter: TextCutter) -> list[Json]:
    """Return the events in which a stream sends a written response."""
    error_event = body.pop("error_event", None)
    opening: Json = {**body, "status": "in_progress", "output": [], "error": None, "incomplete_details": None}
    if has_ended:
        opening["usage"] = None
    events = [_event("created", response=opening), _event("in_progress", response=opening)]
    for index, item in enumerate(body["output"]):
        events += _item_events(item, index, cutter)
    if error_event:
        events.append(error_event)
    if body["status"] in ("completed", "failed"):
        events.append(_event(body["status"], response=body))
    elif has_ended:
        details = body["incomplete_details"] or {"reason": body["status"]}
        events.append(_event("incomplete", response={**body, "incomplete_details": details}))
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _event(name: str, /, **fields: object) -> Json:
    return {"type": f"response.{name}", **fields}


def _item_events(item: Json, index: int, cutter: TextCutter) -> Iterator[Json]:
    """Yield the events of one item. An item in progress gets no `done` events: the stream broke off there."""
    is_done = item.get("status") != "in_progress"
    position = {"item_id": item.get("id"), "output_index": index}
    list_names = [name for name in _BLOCK_LISTS if name in item and item.get("type") in ("message", "reasoning")]
    opening = {**_without_text(item), **{name: [] for name in list_names}}
    if "status" in item:
        opening["status"] = "in_progress"
    yield _event("output_item.added", output_index=index, item=opening)
    yield from _text_events(item, position, cutter, is_done)
    for name in list_names:
        for block_index, block in enumerate(item[name]):
            block_position = {**position, f"{name}_index": block_index}
            yield _event(f"{_BLOCK_LISTS[name]}.added", **block_position, part=_without_text(block))
            yield from _text_events(block, block_position, cutter, is_done)
            if is_done:
                yield _event(f"{_BLOCK_LISTS[name]}.done", **block_position, part=block)
    if is_done:
        yield _event("output_item.done", output_index=index, item=item)


def _without_text(holder: Json) -> Json:
    """Return an item or a block as a stream announces it, before its text and annotations."""
    if holder.get("type") not in _STREAMED_TEXTS:
        return holder
    _, field = _STREAMED_TEXTS[holder["type"]]
    text = holder.get(field)
    opening = {**holder, field: "" if text else text}
    if "annotations" in holder:
        opening["annotations"] = []
    return opening


def _text_events(holder: Json, position: Json, cutter: TextCutter, is_done: bool) -> Iterator[Json]:
    """Yield the events that send the text and annotations of an item or a block."""
    name, field = _STREAMED_TEXTS.get(holder.get("type", ""), ("", ""))
    text = holder.get(field)
    if text is None:
        return
    fields = position
    pieces = [text]
    if name == "output_text":
        fields = {**position, "logprobs": []}
        pieces = cutter.cut(text)
    for piece in pieces:
        yield _event(f"{name}.delta", **fields, delta=piece)
    for index, annotation in enumerate(holder.get("annotations", [])):
        yield _event("output_text.annotation.added", **position, annotation_index=index, annotation=annotation)
    if is_done:
        final = {key: holder[key] for key in (field, "name") if key in holder}
        yield _event(f"{name}.done", **fields, **final)


# Building a request


def _build_items(message: Message) -> Iterator[Json]:
    """Yield the input items for one message."""
    if message["role"] == "assistant":
        for item in _write_items(without_last_reasoning(writable_parts(message))):
            if item.get("type") == "message" and "id" not in item:  # the API refuses an output message with no id
                yield {"role": "assistant", "content": "".join(block.get("text", "") for block in item["content"])}
            else:
                yield item
    elif message["role"] == "tool":
        for part in message["parts"]:
            yield {"type": "function_call_output", "call_id": part["id"], "output": build_result(part, _build_block)}
    else:
        yield {"role": message["role"], "content": build_content(message["parts"], _build_block)}


def _build_block(part: Part) -> Json:
    block = build_chat_block(part)
    if block["type"] == "text":
        return {**block, "type": "input_text"}
    if block["type"] == "image_url":
        return {"type": "input_image", "image_url": block["image_url"]["url"], "detail": "auto"}
    if block["type"] == "file":
        return {"type": "input_file", **block["file"]}
    raise ValueError(f"{RUNTIME_NAME} takes audio only with api='chat'")


def _build_format(response_format: object) -> Json:
    """Return `format` in `text`, which has the fields of Chat Completions' `response_format`, one level up."""
    if isinstance(response_format, dict) and {"type", "name", "schema"} <= response_format.keys():
        return response_format
    chat_format = build_chat_format(response_format)
    if "json_schema" in chat_format:
        return {"type": "json_schema", **chat_format["json_schema"]}
    return chat_format
