"""The conversation of a call with tools: the caller's `history`, and the messages that the model is sent."""

from dataclasses import dataclass

from agentic._formats.media import part_of
from agentic._runtime.request import Request
from agentic._tree.messages import Message, Part, text_of, text_part

NOT_RUN = "This call was not run."
INTERRUPTED = "This call was not run to its end, so it may have had part of its effect."
_ROLES = ("system", "user", "assistant", "tool")
_REQUIRED_FIELDS = {  # by the type of a part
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
    """One call of a tool that a model has asked for."""

    id: str
    name: str
    arguments: object
    """A dict, unless the model has sent something else, such as broken JSON."""
    result: Part
    """The history's part for the result. Until the outcome is written there, it says that the call wasn't run."""
    is_replayed: bool
    """Whether the call is from a saved run, in which secrets are masked."""


class Conversation:
    """The messages of one `Runtime` call. The caller's `history` is valid to send again, however the call ends.

    `origin` names the provider and its wire format. Only that pair understands its own reasoning and extra fields.
    """

    def __init__(self, history: object, request: Request, origin: str) -> None:
        if not isinstance(history, list):
            raise TypeError(f"history must be a list, not a {type(history).__name__}. Begin with an empty one")
        self._history = history
        self._origin = origin
        self.messages = [_adapted_to(origin, _checked(message, number)) for number, message in enumerate(history)]
        """The messages that the model is sent."""
        _check_pairs(self.messages)
        self._call_ids = {part["id"] for message in self.messages for part in _tool_calls(message)}
        self.context_at = len(self.messages)
        """The index of the message that begins with the context, if there is a context."""
        parts = [part_of(block) for block in request.content]
        if history:  # empty content goes on with no new question
            parts = [part for part in parts if part != text_part("")]
        # The question joins the history only together with its reply, and without the context.
        self._unanswered = [{"role": "user", "parts": parts}] if parts else []
        sent = [text_part(request.context), *parts] if request.context else parts
        if sent:
            self.messages.append({"role": "user", "parts": sent})
        # Anthropic refuses thinking once anything before it has changed, as it has when the context is gone.
        self._keeps_reasoning = not (request.context and request.api == "anthropic.messages")

    def add_reply(self, reply: Message, is_replayed: bool) -> list[ToolCall]:
        """Add a reply, with a place for the result of each of its tool calls. Returns those calls."""
        parts = [self._with_id(part) if part["type"] == "tool_call" else part for part in reply["parts"]]
        calls = _tool_calls({"parts": parts})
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
        """Return the tool call with an id that is unique in the conversation, and with arguments.

        Some servers give no id, or the same one each time. Some give no arguments where none are needed.
        """
        call_id = call.get("id")
        number = len(self._call_ids)
        while not call_id or call_id in self._call_ids:
            number += 1
            call_id = f"call_{number}"
        self._call_ids.add(call_id)
        return {**call, "id": call_id, "name": str(call["name"]), "arguments": call["arguments"] or {}}


def set_result(part: Part, response: object) -> None:
    """Write a tool's result into its part of the history, in place of the error that was there."""
    part["response"] = response
    del part["extra"]


def set_error(part: Part, message: str) -> None:
    """Write a tool's failure into its part of the history."""
    part["response"] = message
    part["extra"] = {"is_error": True}


def _tool_calls(message: Message) -> list[Part]:
    return [part for part in message["parts"] if part["type"] == "tool_call"]


def _sendable(part: Part) -> Part:
    """Empty a tool call's arguments if they aren't an object. A server would refuse the whole conversation."""
    is_broken = part["type"] == "tool_call" and not isinstance(part["arguments"], dict)
    return {**part, "arguments": {}} if is_broken else part


def _adapted_to(origin: str, message: Message) -> Message:
    """Return the message as it can be sent to `origin`. Another origin's reply keeps only its text and tool calls."""
    if message["role"] != "assistant" or message.get("origin") == origin:
        return message
    text = text_of(message["parts"])
    calls = [{name: value for name, value in call.items() if name != "extra"} for call in _tool_calls(message)]
    return {"role": "assistant", "parts": [text_part(text), *calls] if text else calls}


def _checked(message: object, number: int) -> Message:
    """Return a copy of the history's message at this index, in parts. Raises `ValueError` if it is malformed."""
    place = f"history[{number}]"
    if not isinstance(message, dict) or message.get("role") not in _ROLES:
        raise ValueError(f"{place} must be a message such as {_EXAMPLE}, whose role is one of {', '.join(_ROLES)}")
    if "parts" not in message and isinstance(message.get("content"), str) and message["role"] != "tool":
        message = {"role": message["role"], "parts": [text_part(message["content"])]}
    if not isinstance(message.get("parts"), list):
        raise ValueError(f"{place} must be a message that exec has added, or one of plain text such as {_EXAMPLE}")
    for part in message["parts"]:
        if not isinstance(part, dict) or str(part.get("type")) not in _REQUIRED_FIELDS:
            raise ValueError(f"{place} has a part whose type isn't one of {', '.join(_REQUIRED_FIELDS)}")
        missing = [name for name in _REQUIRED_FIELDS[part["type"]] if name not in part]
        if missing:
            raise ValueError(f"{place} has a part of type {part['type']} with no {missing[0]!r}")
    return dict(message)


def _check_pairs(messages: list[Message]) -> None:
    """Raise `ValueError` for a tool call that its result doesn't follow, or a result with no call before it."""
    advice = "Shorten a history only at a user's message, and add to it only at its end"
    unanswered: list[str] = []
    for number, message in enumerate(messages):
        if message["role"] != "tool":
            if unanswered:
                break
            unanswered = [call["id"] for call in _tool_calls(message)]
            place = f"history[{number}]"
            continue
        for part in message["parts"]:
            if part["type"] != "tool_call_response" or part["id"] not in unanswered:
                raise ValueError(f"history[{number}] has a tool's result without its call. {advice}")
            unanswered.remove(part["id"])
    if unanswered:
        raise ValueError(f"{place} has a tool call without its result. {advice}")
