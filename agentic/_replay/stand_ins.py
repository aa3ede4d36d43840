"""Acts out one recorded call of a decorated function."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from agentic._replay.errors import rebuild
from agentic._replay.playback import pieces_of
from agentic._replay.restore import NotRestorable, annotated_classes, restore
from agentic._snapshot import CUT, MARK, Fidelity, decode
from agentic._tracing.step import block
from agentic._tracing.waiting import Waiting, async_wait, wait
from agentic._tree.node import Node
from agentic._tree.stored import Part, Stored, whole

_TRACER_FRAME = True
LOSSES = {
    "cut": "its recorded result was cut (see max_value_bytes, max_value_items and max_value_depth)",
    "described": "its result is or has an object that was only described",
    "masked": "its recorded result has a secret masked in it",
    "": "it was saved by an earlier version, which didn't mark whether a result is exact",
}


def fidelity_of(saved: Node, fn: Callable[..., Any]) -> Fidelity:
    """Of its result. A file that doesn't say is judged by its text, and is taken for JSON if the annotation allows."""
    if saved.recorded.fidelity or saved.status != "success":
        return saved.recorded.fidelity or "exact"
    json = whole(saved.recorded.result)
    if CUT in json or '"<' in json or annotated_classes(fn):
        return "cut" if CUT in json else ""
    return "masked" if MARK in json else "exact"


def has_gaps(stored: Stored) -> bool:
    """Whether a loaded snapshot repeats part of another call's, which a kill has kept from reaching the file."""
    pending, seen = [stored], set()
    while pending:
        if isinstance(each := pending.pop(), dict):
            pending += each.values()
        elif isinstance(each, Part) and each not in seen:
            seen.add(each)
            if any(ref.source not in each.sources for ref in each.refs):
                return True
            pending += (*each.inner.values(), *(each.sources[ref.source] for ref in each.refs))
    return False


class StandIn:
    """What a function gave, ready to be given again. Making it raises `NotRestorable` if it can't be."""

    def __init__(self, saved: Node, fn: Callable[..., Any]) -> None:
        self._saved = saved
        if fn is block:
            raise NotRestorable("it is a step, whose block can't be skipped as a decorated function's body can")
        if not saved.recorded.has_values:
            raise NotRestorable("it was saved with its values left out")
        if has_gaps(saved.recorded.result):
            raise NotRestorable("part of its result never reached the file")
        self.fidelity = fidelity_of(saved, fn)
        if self.fidelity not in ("exact", "masked"):
            raise NotRestorable(LOSSES[self.fidelity])
        self._result = restore(decode(whole(saved.recorded.result)), saved.recorded.form, fn)

    def function(self, turn: Waiting[None], is_async: bool) -> Callable[..., Any]:
        """One that delivers it as the real function would. `turn` waits until the call may end."""
        returns = "coroutine" if is_async else self._saved.recorded.returns
        way = {
            "value": self._value,
            "coroutine": self._coroutine,
            "generator": self._generator,
            "async_generator": self._async_generator,
        }[returns]
        return lambda *args, **kwargs: way(turn)

    def _value(self, turn: Waiting[None]) -> Any:
        wait(turn)
        return self._outcome()

    async def _coroutine(self, turn: Waiting[None]) -> Any:
        await async_wait(_after_others(turn))
        return self._outcome()

    def _generator(self, turn: Waiting[None]) -> Iterator[Any]:
        yield from self._items()
        self._value(turn)

    async def _async_generator(self, turn: Waiting[None]) -> AsyncIterator[Any]:
        for item in self._items():
            yield item
        await self._coroutine(turn)

    def _items(self) -> Iterator[Any]:
        if isinstance(self._result, str):
            return pieces_of(self._result, self._saved.recorded.form.sizes if self._saved.recorded.form else [])
        return iter(self._result or ())

    def _outcome(self) -> Any:
        if self._saved.status != "success":
            raise rebuild(self._saved)
        return self._result


def _after_others(turn: Waiting[None]) -> Waiting[None]:
    yield 0.0  # as a real call lets the other tasks start
    yield from turn
