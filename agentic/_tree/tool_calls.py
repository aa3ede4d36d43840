"""Pairs the tool calls that a model asks for with the calls of tools that follow."""

import operator
from typing import Any

from agentic._snapshot import decode
from agentic._tree.llm_call import parts_of
from agentic._tree.stored import Stored, whole

_MAX_ASKED = 256


class AskedTools:
    """The latest tool calls of a run's replies. A race between threads costs at most an id."""

    __slots__ = ("_asked",)

    def __init__(self) -> None:
        # By the model call's span id and the tool call's id: the name and the arguments, or None once it is taken.
        self._asked: dict[tuple[str, str], tuple[str, Any] | None] = {}

    def add(self, span_id: str, output: list[Any]) -> None:
        """Note the calls in a recorded reply, or in as much of it as has come."""
        for part in (part for message in output for part in parts_of(message)):
            if part.get("type") == "tool_call" and part.get("id"):
                key = (span_id, str(part["id"]))
                if self._asked.get(key, True) is not None:
                    self._asked[key] = (str(part.get("name")), part.get("arguments"))
        if len(self._asked) > 2 * _MAX_ASKED:
            self._asked = dict(list(self._asked.items())[-_MAX_ASKED:])

    def take(self, name: str, args: Stored) -> str:
        """The id of the earliest call with this name and these arguments, or nothing."""
        named = {key: call[1] for key, call in list(self._asked.items()) if call is not None and call[0] == name}
        given = decode(whole(args)) if named else {}
        for is_alike in (operator.eq, _may_be_converted):
            for key, arguments in named.items():
                asked = arguments if isinstance(arguments, dict) else {}
                if all(is_alike(asked[each], given[each]) for each in asked.keys() & given) and self._asked.get(key):
                    self._asked[key] = None
                    return key[1]
        return ""


def _may_be_converted(asked: Any, given: Any) -> bool:
    """A framework makes a number of "5", `Colour.RED` of "red", and a model with its defaults of an object."""
    if isinstance(asked, dict | list):
        return True
    return str(given).lower().rpartition(".")[2] == str(asked).lower() or str(given).startswith(f"{asked}.")
