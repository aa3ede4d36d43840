"""Pairs the tool calls that a model asks for with the calls of tools that follow."""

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
        """The id of the call with this name and these arguments, or of the only one with this name; or nothing."""
        named = {id: arguments for id, (asked, arguments) in list(self._asked.items()) if asked == name}
        given = decode(whole(args)) if len(named) > 1 else {}
        for id, arguments in named.items():
            asked = arguments if isinstance(arguments, dict) else {}
            # As texts, since a framework may have made a number of "5".
            is_alike = all(str(given[key]) == str(asked[key]) for key in asked.keys() & given)
            if is_alike and self._asked.pop(id, None) is not None:
                return id
        return ""
