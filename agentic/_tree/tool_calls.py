"""Pairs the tool calls that a model asks for with the calls of tools that follow."""

import operator
from typing import Any

from agentic._snapshot import decode
from agentic._tree.llm_call import parts_of
from agentic._tree.stored import Stored, whole

_MAX_ASKED = 256


class AskedTools:
    """The latest tool calls of a run's replies that no tool has answered yet. Any thread may use it."""

    __slots__ = ("_asked",)

    def __init__(self) -> None:
        self._asked: dict[str, tuple[str, Any]] = {}  # by id: the name and the arguments

    def add(self, output: list[Any]) -> None:
        """Note the calls in a recorded reply."""
        for part in (part for message in output for part in parts_of(message)):
            if part.get("type") == "tool_call" and part.get("id"):
                self._asked[str(part["id"])] = (str(part.get("name")), part.get("arguments"))
        for stale in list(self._asked)[:-_MAX_ASKED]:
            self._asked.pop(stale, None)

    def take(self, name: str, args: Stored) -> str:
        """The id of the earliest call with this name and these arguments, or nothing."""
        named = {id: arguments for id, (asked, arguments) in list(self._asked.items()) if asked == name}
        given = decode(whole(args)) if named else {}
        for is_alike in (operator.eq, _may_be_converted):
            for id, arguments in named.items():
                asked = arguments if isinstance(arguments, dict) else {}
                is_match = all(is_alike(asked[key], given[key]) for key in asked.keys() & given)
                if is_match and self._asked.pop(id, None) is not None:
                    return id
        return ""


def _may_be_converted(asked: Any, given: Any) -> bool:
    """A framework makes a number of "5", `Colour.RED` of "red", and a model with its defaults of an object."""
    if isinstance(asked, dict | list):
        return True
    return str(given).lower().rpartition(".")[2] == str(asked).lower() or str(given).startswith(f"{asked}.")
