"""Tells the failures that ended a run from those that it survived."""

from agentic._tree.node import Node
from agentic._values import errors

_MAX_KNOWN = 1000
_Key = tuple[int, type, int]


class Blame:
    """Where a run's latest exceptions arose. It holds none of them, as that would keep their frames alive."""

    def __init__(self) -> None:
        self._arose: dict[_Key, tuple[str, str, bool]] = {}  # the call's path, its span id, and whether it is a tool

    def note(self, node: Node, error: BaseException) -> None:
        """An exception is leaving this call."""
        key = _key(error)
        known = self._arose.get(key)
        if known is None or not known[0].startswith(f"{node.path}/"):
            if len(self._arose) >= 2 * _MAX_KNOWN:
                self._arose = dict(list(self._arose.items())[-_MAX_KNOWN:])
            self._arose[key] = (node.path, node.span_id, node.live.is_tool)

    def sources(self, error: BaseException) -> list[str]:
        """The span ids of the calls in which this exception arose, and those that led to it."""
        found: dict[str, None] = {}
        seen: set[int] = set()
        pending = [error]
        while pending and len(seen) < _MAX_KNOWN:
            if id(error := pending.pop()) in seen:
                continue
            seen.add(id(error))
            _, span_id, is_tool = self._arose.get(_key(error), ("", "", False))
            found[span_id] = None
            # A tool that was tried while handling a failure is a way of surviving that one.
            earlier = [error.__cause__, None if is_tool else error.__context__]
            pending += [each for each in (*earlier, *errors.members_of(error)) if each is not None]
        return [span_id for span_id in found if span_id]


def _key(error: BaseException) -> _Key:
    """A later exception may well have the same address."""
    return id(error), type(error), hash(errors.message(error))
