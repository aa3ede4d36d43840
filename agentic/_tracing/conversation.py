"""Takes the snapshots of a request to a model and of its answer: JSON, by the name of a field of `LLMCall`."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from agentic._secrets import CUT, MARK
from agentic._tree.messages import Answer, Message, Part, Prompt, text_of, url_part, with_more_extra
from agentic._values import Snapshotter, decode, encode

Secret = Literal[True] | list[str]
"""What a tool's decorator keeps out of the record: a whole value, or what its `redact` option names."""
ToolSecrets = Mapping[str, Secret]
"""What is secret in a tool's arguments, by the name of each tool that has such secrets."""
_MAX_WIRE = 2 << 20
_MAX_LOGPROBS = 8 << 20


def of_prompt(snapshotter: Snapshotter, prompt: Prompt) -> dict[str, str]:
    """Take the snapshots of the prompt's fields that aren't empty."""
    hiding_headers = snapshotter.hiding(("headers",))
    snapshots = {}
    if prompt.settings:
        settings = _of_repeated(hiding_headers, prompt.settings, hiding_headers.value)
        if settings.startswith("{"):  # and not a text that stands for the whole
            snapshots["settings"] = settings
    if prompt.response_format is not None:
        snapshots["response_format"] = snapshotter.schema(prompt.response_format)
    if prompt.tools:
        snapshots["tools"] = _of_tools(snapshotter, prompt.tools)
    if prompt.system:
        snapshots["system"] = snapshotter.each(prompt.system, snapshotter.value)
    if prompt.messages:
        snapshots["messages"] = snapshotter.each(prompt.messages, snapshotter.value)
    return snapshots


def _of_repeated(snapshotter: Snapshotter, value: object, take: Callable[[Any], str]) -> str:
    """Take the snapshot of a value that comes again with each model call. `each` doesn't walk it a second time."""
    return snapshotter.each([value], take)[1:-1]


def _of_tools(snapshotter: Snapshotter, tools: list[Any]) -> str:
    hiding_headers = snapshotter.hiding(("headers",))

    def snapshot_of_tool(tool: object) -> str:
        # A provider's own tool, such as an MCP server, may come with a key. A function has only a schema.
        is_function = isinstance(tool, dict) and tool.get("type") == "function"
        return snapshotter.schema(tool) if is_function else hiding_headers.value(tool)

    return snapshotter.each(tools, snapshot_of_tool)


def fields_of(prompt: Prompt) -> dict[str, object]:
    """Return the values that `of_prompt` takes its snapshots of, under the same names."""
    return {
        "settings": prompt.settings,
        "response_format": prompt.response_format,
        "tools": prompt.tools,
        "system": prompt.system,
        "messages": prompt.messages,
    }


def of_answer(snapshotter: Snapshotter, answer: Answer, secrets: ToolSecrets) -> dict[str, str]:
    """Take the snapshots of the answer's text and of its messages, or none if it has no message."""
    if not answer.output:
        return {}
    snapshotter = snapshotter.with_keeper(None)  # a replay couldn't tell a description from a model's quoting one
    messages = answer.output
    if secrets:
        messages = [recordable(snapshotter, with_secrets(message, secrets)) for message in messages]
    if answer.finish_reason is None:
        messages = [_mask_unfinished(snapshotter, message) for message in messages]
    output = snapshotter.each(messages, snapshotter.value)  # first, as a tool call may name a secret
    return {"reply": snapshotter.value(text_of(messages[0]["parts"])), "output": output}


def of_headers(snapshotter: Snapshotter, headers: dict[str, str]) -> dict[str, str]:
    """Take the snapshot of a response's headers. Only values are masked: a name with "token" in it is no secret."""
    pairs = [f"[{encode(name)},{snapshotter.value(value)}]" for name, value in headers.items()]
    return {"response_headers": f"[{','.join(pairs)}]"}


def of_wire(snapshotter: Snapshotter, answer: Answer, is_masked: bool) -> dict[str, str]:
    """Take the snapshot of the reply as the server sent it, or none if that can't be kept whole.

    Call `of_answer` first, as the answer may name secrets. `is_masked` says that its snapshot is masked or cut.
    """
    snapshotter = snapshotter.with_keeper(None)  # as in `of_answer`
    wire = answer.make_wire() if answer.make_wire else None
    if wire is None:
        return {}
    if any(MARK in snapshotter.value(piece) for piece in wire["unjoined"]):
        return {}  # a secret came whole, and may not be found with its neighbours joined to it
    mask_unfinished = snapshotter.redactor.mask_unfinished  # any of these texts may have broken off
    texts = [{name: mask_unfinished(text) for name, text in named.items()} for named in wire["texts"]]
    members = {
        "framing": encode(wire["framing"]),
        "events": snapshotter.each(wire["events"], snapshotter.value),
        "order": encode(wire["order"]),
        "slots": encode(wire["slots"]),  # only numbers, white space and paths into `output`
        "texts": snapshotter.each(texts, snapshotter.value),
        "echo": _json_object({name: _of_echo(snapshotter, name, value) for name, value in wire["echo"].items()}),
    }
    json = snapshotter.remask(_json_object(members))
    if CUT in json or len(json) > _MAX_WIRE:
        return {}
    logprobs = encode(wire["logprobs"]) if wire["logprobs"] and not is_masked else ""
    return {"wire": json, "logprobs": logprobs} if 0 < len(logprobs) <= _MAX_LOGPROBS else {"wire": json}


def _of_echo(snapshotter: Snapshotter, name: str, value: object) -> str:
    """Take the snapshot of a setting that a reply repeats, in the way in which `of_prompt` takes the request's."""
    if name == "tools" and isinstance(value, list):
        return _of_tools(snapshotter, value)
    return _of_repeated(snapshotter, value, snapshotter.schema if name == "text" else snapshotter.value)


def _json_object(members: dict[str, str]) -> str:
    """Return the JSON of an object, given the JSON of each member."""
    return "{" + ",".join(f'"{name}":{json}' for name, json in members.items()) + "}"


def _mask_unfinished(snapshotter: Snapshotter, message: Message) -> Message:
    """Return a copy of an unfinished message that is safe to keep, even if it breaks off inside a secret."""
    parts = [dict(part) for part in message["parts"]]
    for part in parts:
        for key in ("content", "arguments"):
            if isinstance(part.get(key), str):
                part[key] = snapshotter.redactor.mask_unfinished(part[key])
    return {**message, "parts": parts}


def with_secrets(message: Message, secrets: ToolSecrets) -> Message:
    """Return a copy of a reply in which each tool call lists its secrets under `redact`.

    The marks stay in the caller's history, so a later run that is given that history masks the same values.
    """
    parts = []
    for part in message["parts"]:
        if part["type"] == "tool_call" and part["name"] in secrets:
            part = {**part, "redact": secrets[part["name"]]}
        parts.append(part)
    return {**message, "parts": parts}


def recordable(snapshotter: Snapshotter, message: Message) -> Message:
    """Return a copy of a conversation's message without its inline media and what its tools keep secret."""
    fields = {name: value for name, value in message.items() if name != "origin"}
    return {**fields, "parts": [_recordable_part(snapshotter, part) for part in message["parts"]]}


def is_marked(part: Part) -> bool:
    """Whether the part lists its secrets under `redact`, or has a result to record in place of the real one."""
    return "redact" in part or "recorded" in part


def has_marked_part(messages: list[Message]) -> bool:
    """Whether `is_marked` holds for any part of these messages."""
    return any(is_marked(part) for message in messages for part in message["parts"])


def redacted_values(messages: list[Message], recorded: list[Message]) -> list[object]:
    """Return the arguments and results of tools that `recordable` has masked or cut in these messages.

    The values of a tool with `capture=False` are left out, as nothing is kept of them, not even a digest.
    """
    values = []
    for message, recorded_message in zip(messages, recorded, strict=True):
        for part, recorded_part in zip(message["parts"], recorded_message["parts"], strict=True):
            if not is_marked(part) or part.get("redact") is True:
                continue
            field = "arguments" if part["type"] == "tool_call" else "response"
            if part[field] != recorded_part[field]:
                values.append(part[field])
    return values


def _recordable_part(snapshotter: Snapshotter, part: Part) -> Part:
    if part["type"] == "uri":
        is_named = part["modality"] == "document" and "name" in part  # only a document's name is sent to the model
        return with_more_extra(url_part(part["modality"], part["uri"]), {"file_name": part["name"]} if is_named else {})
    if not is_marked(part):
        return part
    part = dict(part)
    field = "arguments" if part["type"] == "tool_call" else "response"
    secret = part.pop("redact", [])
    if secret is True or (field == "arguments" and not isinstance(part[field], dict)):
        return {**part, field: MARK}
    # The snapshot also teaches this run the secrets, which a later message may quote.
    snapshot = snapshotter.with_names(secret).value(part[field], secret="return" in secret)
    recorded = part.pop("recorded") if "recorded" in part else decode(snapshot)
    return {**part, field: recorded}
