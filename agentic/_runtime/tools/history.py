"""A conversation as its caller keeps it, and as the model is sent it."""

from dataclasses import dataclass
from typing import Any

from agentic._formats.media import part_of
from agentic._runtime.request import Request
from agentic._tree.messages import Message, Part, text_of, text_part

NOT_RUN = "This call was not run."
INTERRUPTED = "This call was not run to its end, so it may have had part of its effect."
_ROLES = ("system", "user", "assistant", "tool")
_FIELDS = {
    "text": ("content",),
    "reasoning": ("content",),
    "tool_call": ("id", "name", "arguments"),
    "tool_call_response": ("id", "response"),
    "uri": ("modality", "uri"),
    "media": (),
    "other": ("value",),
}
_EXAMPLE = "{'role': 'user', 'content': '…'}"


@dataclass
class ToolCall:
    """One call that a model has made."""

    id: str
    name: str
    arguments: Any
    result: Part
    """Its part of the history, which says that it wasn't run until its outcome is written there."""
    is_replayed: bool
    """It is from a saved run, in which secrets are masked."""


class Conversation:
    """One call's messages. The caller's `history` can be sent again at any moment, however the call then ends.

    `origin` names the provider and its wire format. Only they understand their own reasoning and extra fields.
    """

    def __init__(self, history: Any, request: Request, origin: str) -> None:
        if not isinstance(history, list):
            raise TypeError(f"history must be a list, not a {type(history).__name__}. Begin with an empty one")
        self._history, self._origin = history, origin
        self.messages = [_for(origin, _checked(message, number)) for number, message in enumerate(history)]
        """What the model is sent."""
        _check_pairs(self.messages)
        self._ids = {part["id"] for message in self.messages for part in _calls(message)}
        self.context_at = len(self.messages)
        parts = [part_of(block) for block in request.content]
        if history:  # empty content goes on with no new question
            parts = [part for part in parts if part != text_part("")]
        self._unanswered = [{"role": "user", "parts": parts}] if parts else []
        if sent := [text_part(request.context), *parts] if request.context else parts:
            self.messages.append({"role": "user", "parts": sent})
        # Anthropic refuses thinking once anything before it has changed, as it has when the context is gone.
        self._keeps_reasoning = not (request.context and request.api == "anthropic.messages")

    def add_reply(self, reply: Message, is_replayed: bool) -> list[ToolCall]:
        """Add a reply, with a place for the result of each of its tool calls. Returns those calls."""
        parts = [self._with_id(part) if part["type"] == "tool_call" else part for part in reply["parts"]]
        calls = _calls({"parts": parts})
        results = [{"type": "tool_call_response", "id": call["id"]} for call in calls]
        for result in results:
            set_error(result, NOT_RUN)
        message = {**reply, "parts": [*map(_sendable, parts)], "origin": self._origin}
        answers = [{"role": "tool", "parts": results}] if results else []
        self.messages += [message, *answers]
        if not self._keeps_reasoning:
            message = {**message, "parts": [part for part in message["parts"] if part["type"] != "reasoning"]}
        self._history += [*self._unanswered, message, *answers]
        self._unanswered = []
        pairs = zip(calls, results, strict=True)
        return [ToolCall(call["id"], call["name"], call["arguments"], result, is_replayed) for call, result in pairs]

    def _with_id(self, call: Part) -> Part:
        """Some servers give no id, or the same one each time, and some no arguments where none are needed."""
        id, number = call.get("id"), len(self._ids)
        while not id or id in self._ids:
            number += 1
            id = f"call_{number}"
        self._ids.add(id)
        return {**call, "id": id, "name": str(call["name"]), "arguments": call["arguments"] or {}}


def set_result(part: Part, response: Any) -> None:
    part["response"] = response
    del part["extra"]


def set_error(part: Part, message: str) -> None:
    part["response"], part["extra"] = message, {"is_error": True}


def _calls(message: Message) -> list[Part]:
    return [part for part in message["parts"] if part["type"] == "tool_call"]


def _sendable(part: Part) -> Part:
    """A server refuses a whole conversation for one call in it whose arguments aren't an object."""
    is_broken = part["type"] == "tool_call" and not isinstance(part["arguments"], dict)
    return {**part, "arguments": {}} if is_broken else part


def _for(origin: str, message: Message) -> Message:
    """A reply that came from elsewhere is only its text and its tool calls."""
    if message["role"] != "assistant" or message.get("origin") == origin:
        return message
    text = text_of(message["parts"])
    calls = [{name: value for name, value in call.items() if name != "extra"} for call in _calls(message)]
    return {"role": "assistant", "parts": [text_part(text), *calls] if text else calls}


def _checked(message: Any, number: int) -> Message:
    place = f"history[{number}]"
    if not isinstance(message, dict) or message.get("role") not in _ROLES:
        raise ValueError(f"{place} must be a message such as {_EXAMPLE}, whose role is one of {', '.join(_ROLES)}")
    if "parts" not in message and isinstance(message.get("content"), str) and message["role"] != "tool":
        message = {"role": message["role"], "parts": [text_part(message["content"])]}
    if not isinstance(message.get("parts"), list):
        raise ValueError(f"{place} must be a message that exec has added, or one of plain text such as {_EXAMPLE}")
    for part in message["parts"]:
        if not isinstance(part, dict) or str(part.get("type")) not in _FIELDS:
            raise ValueError(f"{place} has a part whose type isn't one of {', '.join(_FIELDS)}")
        if missing := [name for name in _FIELDS[part["type"]] if name not in part]:
            raise ValueError(f"{place} has a part of type {part['type']} with no {missing[0]!r}")
    return dict(message)


def _check_pairs(messages: list[Message]) -> None:
    """Providers refuse a tool call that its result doesn't follow, and a result with no call before it."""
    advice = "Shorten a history only at a user's message, and add to it only at its end"
    unanswered: list[Any] = []
    for number, message in enumerate(messages):
        if message["role"] != "tool":
            if unanswered:
                break
            unanswered, place = [call["id"] for call in _calls(message)], f"history[{number}]"
            continue
        for part in message["parts"]:
            if part["type"] != "tool_call_response" or part["id"] not in unanswered:
                raise ValueError(f"history[{number}] has a tool's result without its call. {advice}")
            unanswered.remove(part["id"])
    if unanswered:
        raise ValueError(f"{place} has a tool call without its result. {advice}")
