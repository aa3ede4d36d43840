"""What is recorded of LangChain's messages and LangGraph's states.

A graph hands its whole conversation to every node, and gives each message a random id. So a message is recorded
without its id, by which a rerun can compare it, and a node's record leaves out the messages that earlier nodes have.

The types are `Any` because they are those of libraries that we don't import.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agentic._settings import configuration
from agentic._values.class_cache import cached_by_class
from agentic._values.readers import hidden_fields, is_pydantic_model

_MAX_DEPTH = 4  # as in a `Command`, whose `goto` is a list of `Send`, each with a state


@cached_by_class
def _base_names(kind: type) -> frozenset[str]:
    return frozenset(f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__)


def is_a(value: object, name: str) -> bool:
    """Whether a value is of the class that "package.Class" names."""
    return name in _base_names(type(value))


def unbound(runnable: Any) -> Any:
    """Return the runnable inside those that `with_config`, `with_retry`, `with_fallbacks` and the like make."""
    while True:
        if is_a(runnable, "langchain_core.RunnableBindingBase"):
            runnable = runnable.bound
        elif is_a(runnable, "langchain_core.RunnableWithFallbacks"):
            runnable = runnable.runnable
        else:
            return runnable


def _is_message(value: object) -> bool:
    return is_a(value, "langchain_core.BaseMessage")


def _is_conversation(value: Any) -> bool:
    return type(value) is list and any(map(_is_message, value[-1:] + value[:1]))


def _members(value: Any) -> dict[Any, Any] | None:
    """Return the members of a state, a `Command` or a `Send` by name, and None for any other value."""
    if type(value) is dict or is_a(value, "langchain_core.AddableDict"):
        return dict(value)
    if is_a(value, "langgraph.Command"):
        members = {"update": value.update, "resume": value.resume, "goto": value.goto or None}
        return {name: member for name, member in members.items() if member is not None}
    if is_a(value, "langgraph.Send"):
        return {"node": value.node, "arg": value.arg}
    kind = type(value)
    if not (dataclasses.is_dataclass(kind) or is_pydantic_model(kind)):
        return None
    if hidden_fields(kind) or configuration.settings.limits.reader.encoder_of(kind):
        return None  # its class or the application decides what is shown of it
    fields = dict(getattr(value, "__dict__", {}))
    return fields if any(map(_is_conversation, fields.values())) else None


def conversations_in(value: Any, depth: int = _MAX_DEPTH) -> Iterator[list[Any]]:
    """Yield each list of messages in a state or an update. A message by itself is a list of one."""
    if _is_message(value):
        yield [value]
    elif _is_conversation(value):
        yield value
    elif depth:
        members = value if _is_list_of_commands(value) else (_members(value) or {}).values()
        for member in members:
            yield from conversations_in(member, depth - 1)


def messages_in(value: object) -> list[Any]:
    """Return all the messages in a state or an update."""
    return [message for found in conversations_in(value) for message in found if _is_message(message)]


def _is_list_of_commands(value: Any) -> bool:
    if type(value) not in (list, tuple):
        return False
    return any(is_a(item, "langgraph.Command") or is_a(item, "langgraph.Send") for item in value[:1] + value[-1:])


class StateRecorder:
    """Makes the recorded forms of one node's input and output. With `is_whole`, no message is left out."""

    def __init__(self, is_whole: bool) -> None:
        self._is_whole = is_whole
        self._last_messages: list[object] = []  # of each conversation in the input

    def params(self, state: object) -> dict[str, object]:
        """Return the node's arguments: the keys of its state, with only the last message of a conversation."""
        recorded = self._recorded(state, _MAX_DEPTH, is_input=True)
        if type(recorded) is dict and all(type(key) is str and key.isidentifier() for key in recorded):
            return recorded
        return {"input": recorded}

    def output(self, update: object) -> object:
        """Return the node's result, without the messages that the node was given."""
        return self._recorded(update, _MAX_DEPTH, is_input=False)

    def _recorded(self, value: Any, depth: int, is_input: bool) -> object:
        if _is_message(value):
            return _recorded_message(value)
        if _is_conversation(value):
            return self._recorded_conversation(list(value), is_input)
        if not depth:
            return value
        if _is_list_of_commands(value):
            return [self._recorded(item, depth - 1, is_input) for item in value]
        members = _members(value)
        if members is None:
            return value
        return {key: self._recorded(member, depth - 1, is_input) for key, member in members.items()}

    def _recorded_conversation(self, messages: list[Any], is_input: bool) -> list[object]:
        if self._is_whole:
            left_out = 0
        elif is_input:
            self._last_messages.append(messages[-1])
            left_out = len(messages) - 1
        else:
            left_out = self._count_given(messages)
        kept = [_recorded_message(item) if _is_message(item) else item for item in messages[left_out:]]
        return [f"<earlier messages: {left_out}>", *kept] if left_out else kept

    def _count_given(self, messages: list[Any]) -> int:
        """Return how many of these messages the node was given. The last is never counted: it may have been edited."""
        for count in range(len(messages), 0, -1):
            if any(messages[count - 1] is last for last in self._last_messages):
                return min(count, len(messages) - 1)
        return 0


def _recorded_message(message: Any) -> dict[str, object]:
    """Return what a message says. The model call that made it has its ids and its usage."""
    recorded = {"role": getattr(message, "role", message.type), "content": message.content}
    if message.name:
        recorded["name"] = message.name
    if getattr(message, "tool_calls", None):
        recorded["tool_calls"] = [{"name": call.get("name"), "args": call.get("args")} for call in message.tool_calls]
    if getattr(message, "status", None) == "error":
        recorded["status"] = "error"
    return recorded


def without_messages(state: object) -> object:
    """Return a state without its conversation, which a rerun compares in the requests to the model."""
    if _is_conversation(state) or _is_message(state):
        return None
    members = _members(state)
    if members is None:
        return state
    return {key: member for key, member in members.items() if not (_is_conversation(member) or _is_message(member))}


def adopt_ids(restored: object, state: object) -> None:
    """Give the messages in a tool's restored result the ids that the same messages have in the live state.

    A handoff returns the conversation, which LangGraph merges by id. With the saved run's ids, it would be doubled.
    """
    for conversation in conversations_in(restored):
        live_ids: dict[str, list[str]] = defaultdict(list)
        for message in messages_in(state):
            live_ids[_identity(message)].append(message.id)
        for message in filter(_is_message, reversed(conversation)):
            same = live_ids[_identity(message)]
            if message.id and same:
                message.id = same.pop()


def _identity(message: Any) -> str:
    """Return a text that is equal for a message and its repeat in a rerun."""
    call_ids = [call.get("id") for call in getattr(message, "tool_calls", ())]
    return repr((message.type, message.content, call_ids, getattr(message, "tool_call_id", None)))
