"""The snapshots of a request to a model and of its answer, by the field of `LLMCall` that each is for."""

from collections.abc import Mapping
from typing import Any, Literal

from agentic._secrets import MARK
from agentic._tree.messages import Answer, Message, Part, Prompt, url_part, with_more_extra
from agentic._values import Snapshotter, decode

Secret = Literal[True] | list[str]
"""What a tool's decorator keeps out of the record: a whole value, or what its `redact` option names."""
ToolSecrets = Mapping[str, Secret]
"""Those of their arguments, by the names of the tools that have any."""


def of_prompt(snapshotter: Snapshotter, prompt: Prompt) -> dict[str, str]:
    def tool(offered: Any) -> str:
        # A provider's own tool, such as an MCP server, may come with a key. A function has only a schema.
        is_function = isinstance(offered, dict) and offered.get("type") == "function"
        return snapshotter.schema(offered) if is_function else with_headers.value(offered)

    content, with_headers = {}, snapshotter.hiding(("headers",))
    if prompt.settings and (settings := with_headers.value(prompt.settings))[0] == "{":
        content["settings"] = settings
    if prompt.response_format is not None:
        content["response_format"] = snapshotter.schema(prompt.response_format)
    if prompt.tools:
        content["tools"] = snapshotter.each(prompt.tools, tool)
    if prompt.system:
        content["system"] = snapshotter.each(prompt.system, snapshotter.value)
    if prompt.messages:
        content["messages"] = snapshotter.each(prompt.messages, snapshotter.value)
    return content


def fields_of(prompt: Prompt) -> dict[str, object]:
    """What `of_prompt` takes its snapshots of."""
    return {
        "settings": prompt.settings,
        "response_format": prompt.response_format,
        "tools": prompt.tools,
        "system": prompt.system,
        "messages": prompt.messages,
    }


def of_answer(snapshotter: Snapshotter, answer: Answer, secrets: ToolSecrets) -> dict[str, str]:
    def unfinished(part: Part) -> Part:
        texts = {key: part[key] for key in ("content", "arguments") if isinstance(part.get(key), str)}
        return part | {key: snapshotter.redactor.mask_unfinished(text) for key, text in texts.items()}

    if not answer.output:
        return {}
    if secrets:
        messages = [recordable(snapshotter, with_secrets(message, secrets)) for message in answer.output]
        answer = Answer(output=messages, finish_reason=answer.finish_reason)
    if answer.finish_reason is None:  # it may break off inside a secret
        answer = Answer(
            output=[{**message, "parts": [*map(unfinished, message["parts"])]} for message in answer.output]
        )
    output = snapshotter.each(answer.output, snapshotter.value)  # first, as a tool call may name a secret
    return {"reply": snapshotter.value(answer.text), "output": output}


def with_secrets(message: Message, secrets: ToolSecrets) -> Message:
    """A reply whose tool calls say, under `redact`, what is secret in them. A history then tells any later run."""
    parts = [
        {**part, "redact": secrets[part["name"]]} if part["type"] == "tool_call" and part["name"] in secrets else part
        for part in message["parts"]
    ]
    return {**message, "parts": parts}


def recordable(snapshotter: Snapshotter, message: Message) -> Message:
    """A message of a `Runtime`'s conversation, without its inline media and what its tools keep secret."""
    fields = {name: value for name, value in message.items() if name != "origin"}
    return {**fields, "parts": [_recordable_part(snapshotter, part) for part in message["parts"]]}


def is_marked(part: Part) -> bool:
    """Whether it says what is secret in it, under `redact`, or what to record in place of its result."""
    return "redact" in part or "recorded" in part


def redacted_values(messages: list[Message], recorded: list[Message]) -> list[object]:
    """The arguments and results of tools that `recordable` has masked or cut in these messages.

    Those of a tool with `capture=False` are left out, as nothing is kept of them, not even a digest.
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
    part, field = dict(part), "arguments" if part["type"] == "tool_call" else "response"
    secret = part.pop("redact", [])
    if secret is True or (field == "arguments" and not isinstance(part[field], dict)):
        return {**part, field: MARK}
    # The snapshot also teaches this run the secrets, which a later message may quote.
    snapshot = snapshotter.with_names(secret).value(part[field], secret="return" in secret)
    recorded = part.pop("recorded") if "recorded" in part else decode(snapshot)
    return {**part, field: recorded}
