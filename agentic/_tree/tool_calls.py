"""Pairs the tool calls that a model asks for with the calls of decorated functions that follow."""

import operator
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from agentic._tree.llm_call import parts_of
from agentic._tree.messages import parsed_arguments
from agentic._values import Snapshot, decode

_MAX_ASKED = 256
_MAX_NESTING = 8
_ROLES_OF_A_HISTORY = ("user", "human", "system", "tool")

Dispatch = Literal["one", "several"]
"""How a function is handed a model's tool call: by itself, or in a reply or a list that may hold several."""


class ToolCall(msgspec.Struct, frozen=True, eq=False):
    """A tool call in a model's reply. Some providers give it no id."""

    id: str
    name: str
    arguments: Any

    @property
    def named_arguments(self) -> dict[str, Any]:
        return self.arguments if isinstance(self.arguments, dict) else {}

    def agrees_with(self, given: dict[str, Any], exactly: bool = False) -> bool:
        """Whether a function's arguments are those that the model asked for, as far as both have them."""
        is_alike = operator.eq if exactly else _may_be_converted
        asked = self.named_arguments
        return all(is_alike(asked[name], given[name]) for name in asked.keys() & given)

    def dispatch_in(self, given: dict[str, Any]) -> Dispatch | None:
        """Return how a dispatching function's arguments hold this tool call, or None if they don't.

        A whole conversation that contains the call doesn't count.
        """
        values = list(given.values())
        if self._is_spelt_out(values, given):
            return "one"
        if any(isinstance(value, dict) and self._is_this(value) for value in values):
            return "one"
        for value in values:
            objects = list(_objects_in(value, _MAX_NESTING))
            if any(map(self._is_this, objects)) and not any(map(_is_message_of_a_history, objects)):
                return "several"
        return None

    def _is_spelt_out(self, values: list[Any], given: dict[str, Any]) -> bool:
        """Whether the arguments spell this call out, as in `dispatch(name, args)` or `dispatch(name, **args)`."""
        if self.name not in values:
            return False
        asked = self.named_arguments
        if asked.keys() <= given.keys() and self.agrees_with(given):
            return True
        return any(parsed_arguments(value) == self.arguments for value in values)

    def _is_this(self, members: dict[str, Any]) -> bool:
        """Whether an object is this call, in the form of some SDK or framework."""
        if self.id and self.id in (members.get("id"), members.get("call_id"), members.get("tool_call_id")):
            return True
        values = list(members.values())
        return self.name in values and any(parsed_arguments(value) == self.arguments for value in values)


def tool_calls_in(output: list[Any]) -> list[ToolCall]:
    """The calls in a recorded reply that are for the program to run, and not for the provider."""
    parts = [part for message in output for part in parts_of(message)]
    others = [part["value"] for part in parts if isinstance(part.get("value"), dict)]
    run_by_provider = {str(item.get("call_id")) for item in others if str(item.get("type")).endswith("_output")}
    calls = [
        ToolCall(str(part.get("id") or ""), str(part.get("name")), part.get("arguments"))
        for part in parts
        if part.get("type") == "tool_call"
    ]
    for item in others:  # such as a `computer_call` or a `shell_call`
        is_call = str(item.get("type")).endswith("_call") and item.get("call_id")
        if is_call and str(item["call_id"]) not in run_by_provider:
            calls.append(ToolCall(str(item["call_id"]), item["type"], item.get("action") or item.get("operation")))
    return calls


class AskedTools:
    """The tool calls that a live run's models have lately asked for, until a decorated function takes each.

    It has no lock: a race between threads costs at most an id.
    """

    __slots__ = ("_asked", "has_any", "traced_names")

    def __init__(self) -> None:
        # By the model call's span id and the tool call's place in the reply. None once a function has taken it.
        self._asked: dict[tuple[str, int], ToolCall | None] = {}
        self.has_any = False
        self.traced_names: set[str] = set()
        """The tools whose calls a framework's integration will make nodes of."""

    def add(self, span_id: str, output: list[Any]) -> list[ToolCall]:
        """Note the calls in a recorded reply, or in as much of it as has come, and return them."""
        calls = tool_calls_in(output)
        for place, call in enumerate(calls):
            if self._asked.get((span_id, place), call) is not None:
                self._asked[span_id, place] = call
                self.has_any = True
        if len(self._asked) > 2 * _MAX_ASKED:
            self._asked = dict(list(self._asked.items())[-_MAX_ASKED:])
        return calls

    def take(self, name: str, args: Snapshot) -> ToolCall | None:
        """Take and return the earliest tool call with this name and these arguments, or None if there is none."""
        named = {key: call for key, call in list(self._asked.items()) if call is not None and call.name == name}
        given = args.value() if named else {}
        for exactly in (True, False):
            for key, call in named.items():
                if call.agrees_with(given, exactly) and self._asked.get(key):
                    self._asked[key] = None
                    return call
        return None

    def may_be_answered_by(self, name: str, args: Snapshot) -> bool:
        """Whether a function may be running a waiting tool call: it has the same name, or is handed the call."""
        waiting = [call for call in list(self._asked.values()) if call is not None]
        if not waiting:
            return False
        if any(call.name == name for call in waiting):
            return True
        json = args.json()
        mentioned = [call for call in waiting[-_MAX_ASKED // 8 :] if call.name in json or (call.id and call.id in json)]
        if not mentioned:
            return False
        given = without_histories(decode(json))
        return any(call.dispatch_in(given) for call in mentioned)


def without_histories(given: dict[str, Any]) -> dict[str, Any]:
    """Return a function's arguments without those that are a conversation."""
    return {
        name: value
        for name, value in given.items()
        if not any(map(_is_message_of_a_history, _objects_in(value, _MAX_NESTING)))
    }


def _objects_in(value: Any, levels: int) -> Iterator[dict[str, Any]]:
    """Yield the dicts in a value, down to so many levels."""
    if isinstance(value, dict):
        yield value
    if levels and isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        for member in members:
            yield from _objects_in(member, levels - 1)


def _is_message_of_a_history(members: dict[str, Any]) -> bool:
    return members.get("role") in _ROLES_OF_A_HISTORY or members.get("type") == "human"


def _may_be_converted(asked: Any, given: Any) -> bool:
    """Whether a framework may have made `given` of `asked`, as it makes 5 of "5" and `Colour.RED` of "red"."""
    if asked == given or isinstance(asked, dict | list):
        return True
    return str(given).lower().rpartition(".")[2] == str(asked).lower() or str(given).startswith(f"{asked}.")
