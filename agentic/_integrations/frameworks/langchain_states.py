"""What is recorded of LangChain's messages and LangGraph's states.

A graph hands its whole conversation to every node, and gives each message a random id. So a message is recorded
without its id, by which a rerun can compare it, and a node's record leaves out the messages that earlier nodes have.

The types are `Any` because they are those of libraries that we don't import.
"""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from agentic._integrations.frameworks.classes import is_a
from agentic._settings import configuration
from agentic._values.class_cache import cached_by_class
from agentic._values.readers import hidden_fields, is_pydantic_model

_MAX_DEPTH = 4  # as in a `Command`, whose `goto` is a list of `Send`, each with a state
_ROLES = ("user", "human", "assistant", "ai", "system", "developer", "tool")
_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")
# The keys of `configurable` that LangGraph sets, or that are new in each run.
_RUN_KEYS = ("__", "checkpoint_", "langgraph_", "thread_id", "run_id")


def unbound(runnable: Any) -> Any:
    """Return the runnable inside those that `with_config`, `with_retry`, `with_fallbacks` and the like make."""
    while True:
        if is_a(runnable, "langchain_core.RunnableBindingBase"):
            runnable = runnable.bound
        elif is_a(runnable, "langchain_core.RunnableWithFallbacks"):
            runnable = runnable.runnable
        else:
            return runnable


def configurable_of(config: object) -> dict[str, object]:
    """Return the application's own entries in the `configurable` of a config."""
    settings = config.get("configurable") if isinstance(config, Mapping) else None
    return {key: value for key, value in dict(settings or {}).items() if not str(key).startswith(_RUN_KEYS)}


def is_message(value: object) -> bool:
    return type(value) is not dict and type(value) is not list and is_a(value, "langchain_core.BaseMessage")


def _is_message_dict(value: object) -> bool:
    """Whether a value is a dict that LangChain takes for a message."""
    if type(value) is not dict or "content" not in value:
        return False
    role = value.get("role", value.get("type"))
    return type(role) is str and role in _ROLES


def _has_message_dicts(value: object) -> bool:
    return type(value) is list and any(map(_is_message_dict, value[-1:] + value[:1]))


def _is_conversation(value: Any) -> bool:
    return type(value) is list and any(map(is_message, value[-1:] + value[:1]))


def _members(value: Any) -> dict[Any, Any] | None:
    """Return the members of a state, a `Command` or a `Send` by name, and None for any other value."""
    if type(value) is dict or is_a(value, "langchain_core.AddableDict"):
        return dict(value)
    if value is None or type(value) is str or type(value) is list:
        return None
    if is_a(value, "langgraph.Command"):
        members = {"update": value.update, "resume": _answers(value.resume), "goto": value.goto or None}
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


def _answers(resume: object) -> object:
    """Return what resumes a graph, without the ids of the interrupts, which are new in each run."""
    if type(resume) is dict and resume and all(type(key) is str and _INTERRUPT_ID.fullmatch(key) for key in resume):
        return list(resume.values())
    return resume


def conversations_in(value: Any, depth: int = _MAX_DEPTH) -> Iterator[list[Any]]:
    """Yield each list of messages in a state or an update. A message by itself is a list of one."""
    if is_message(value):
        yield [value]
    elif (_is_conversation(value) or _has_message_dicts(value)) and not _is_list_of_commands(value):
        yield value
    elif depth:
        members = value if _is_list_of_commands(value) else (_members(value) or {}).values()
        for member in members:
            yield from conversations_in(member, depth - 1)


def messages_in(value: object) -> list[Any]:
    """Return all the messages in a state or an update."""
    return [message for found in conversations_in(value) for message in found if is_message(message)]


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
        if is_message(value):
            return _recorded_message(value)
        if _is_conversation(value):
            return self._recorded_conversation(list(value), is_input)
        if _has_message_dicts(value):
            return [_recorded_message(item) for item in value]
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
        kept = [_recorded_message(item) for item in messages[left_out:]]
        return [f"<earlier messages: {left_out}>", *kept] if left_out else kept

    def _count_given(self, messages: list[Any]) -> int:
        """Return how many of these messages the node was given. The last is never counted: it may have been edited."""
        for count in range(len(messages), 0, -1):
            if any(messages[count - 1] is last for last in self._last_messages):
                return min(count, len(messages) - 1)
        return 0


def _recorded_message(message: Any) -> object:
    """Return what a message says. The model call that made it has its ids and its usage. Any other item is returned."""
    if _is_message_dict(message):
        return {name: value for name, value in message.items() if name != "id"}
    if not is_message(message):
        return message
    recorded = {"role": _attribute(message, "role", message.type), "content": message.content}
    if message.name:
        recorded["name"] = message.name
    if _attribute(message, "tool_calls"):
        recorded["tool_calls"] = [{"name": call.get("name"), "args": call.get("args")} for call in message.tool_calls]
    if _attribute(message, "status") == "error":
        recorded["status"] = "error"
    return recorded


def _attribute(message: Any, name: str, default: object = None) -> object:
    """Return an attribute that only some messages have. It looks first, as pydantic is slow to report a missing one."""
    is_there = name in vars(message) or name in (message.model_extra or ()) or name in _class_attributes(type(message))
    return getattr(message, name, default) if is_there else default


@cached_by_class
def _class_attributes(kind: type) -> frozenset[str]:
    return frozenset(dir(kind))


def without_messages(state: object) -> object:
    """Return a state as a rerun compares it: without its conversation, which is in the requests to the model.

    A message's id is new in each run, so wherever else the state has one, the message's number stands for it.
    """
    if _is_conversation(state) or is_message(state):
        return None
    members = _members(state)
    if members is None:
        return state
    numbers = {message.id: f"<message {number}>" for number, message in enumerate(messages_in(members)) if message.id}
    return {
        key: _numbered(member, numbers, _MAX_DEPTH)
        for key, member in members.items()
        if not (_is_conversation(member) or is_message(member))
    }


def _numbered(value: object, numbers: dict[str, str], depth: int) -> object:
    """Return a value with each message's id replaced. One that has no id is returned itself, so a change is seen."""
    if type(value) is str:
        return numbers.get(value, value)
    if not (depth and numbers and type(value) in (dict, list, tuple)):
        return value
    items = list(cast(Iterable[object], value.items() if type(value) is dict else value))
    # A dict's pairs are no level of their own.
    replaced = [_numbered(item, numbers, depth if type(value) is dict else depth - 1) for item in items]
    if all(new is old for new, old in zip(replaced, items, strict=True)):
        return value
    return cast(Any, type(value))(replaced)
