"""Finds the calls in which a failed root's exception arose, as opposed to failures that were handled."""

from typing import NamedTuple

from agentic._tree.node import Node
from agentic._values import errors

_MAX_KNOWN = 1000
_Key = tuple[int, type, int]


class _Source(NamedTuple):
    """The innermost call that an exception has left."""

    path: str
    span_id: str
    is_tool: bool


_UNKNOWN = _Source("", "", is_tool=False)


class Blame:
    """Remembers in which call each of a run's latest exceptions arose. It holds no exception, and so no frames."""

    def __init__(self) -> None:
        self._arose: dict[_Key, _Source] = {}

    def note(self, node: Node, error: BaseException) -> None:
        """Note that an exception is leaving this call."""
        key = _key(error)
        known = self._arose.get(key)
        if known is None or not known.path.startswith(f"{node.path}/"):
            if len(self._arose) >= 2 * _MAX_KNOWN:
                self._arose = dict(list(self._arose.items())[-_MAX_KNOWN:])
            self._arose[key] = _Source(node.path, node.span_id, node.live.is_tool)

    def sources(self, error: BaseException) -> list[str]:
        """Return the span ids of the calls in which this exception and its causes arose."""
        found: dict[str, None] = {}
        seen: set[int] = set()
        pending = [error]
        while pending and len(seen) < _MAX_KNOWN:
            error = pending.pop()
            if id(error) in seen:
                continue
            seen.add(id(error))
            source = self._arose.get(_key(error), _UNKNOWN)
            found[source.span_id] = None
            # A tool that was tried while handling a failure is a way of surviving that one.
            earlier = [error.__cause__, None if source.is_tool else error.__context__]
            pending += [each for each in (*earlier, *errors.members_of(error)) if each is not None]
        return [span_id for span_id in found if span_id]


def _key(error: BaseException) -> _Key:
    """Identify an exception without holding it. The address alone is not enough, as a later exception may reuse it."""
    return id(error), type(error), hash(errors.message(error))
