"""Hides the ids of tool calls in recorded values. A model makes them up, so they are new in each run."""

from functools import cached_property

from agentic._tree.llm_call import parts_of
from agentic._tree.node import Node
from agentic._values import decode

_KEYS = ("id", "tool_call_id", "call_id", "tool_use_id")
_HIDDEN = "<tool call id>"


class ToolCallIds:
    """The ids of the tool calls in some runs."""

    def __init__(self, roots: list[Node]) -> None:
        self._roots = roots

    @cached_property
    def _ids(self) -> set[str]:
        found: set[str] = set()
        for node in (node for root in self._roots for node in root.walk()):
            if node.record.tool_call_id:
                found.add(node.record.tool_call_id)
            for call in node.llm_calls:
                for message in decode(call.json_of("output") or "[]") or []:
                    found.update(str(part.get("id")) for part in parts_of(message) if part.get("type") == "tool_call")
        return found

    def hidden_in(self, value: object) -> object:
        """Return a copy of a JSON value, with one placeholder in each field that holds such an id."""
        if isinstance(value, list):
            return [self.hidden_in(item) for item in value]
        if isinstance(value, dict):
            return {key: _HIDDEN if self._is_id(key, item) else self.hidden_in(item) for key, item in value.items()}
        return value

    def _is_id(self, key: str, value: object) -> bool:
        return key in _KEYS and isinstance(value, str) and value in self._ids
