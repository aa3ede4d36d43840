"""Skips a call of a decorated function: checks that it can be skipped, and gives its recorded outcome in its place."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Set
from typing import Any, cast

import msgspec
from typing_extensions import Self

from agentic._replay import legacy
from agentic._replay.comparison import Comparer, between
from agentic._replay.errors import NotRestorable
from agentic._replay.inputs import shown
from agentic._replay.restore import Restorer
from agentic._replay.saved_errors import rebuild, was_cancelled
from agentic._secrets import CUT, MARK
from agentic._store.legacy import format_of
from agentic._tracing import questions
from agentic._tracing.interception import SavedOutcome
from agentic._tracing.step import block
from agentic._tracing.waiting import Waiting, async_wait, wait
from agentic._tree.node import Node
from agentic._tree.record import Returns
from agentic._tree.view import view
from agentic._values import Fidelity, decode, errors
from agentic._values.digests import is_within
from agentic._values.forms import State
from agentic._values.left_out import NotRecorded
from agentic._wrapping.target import unpartial

_TRACER_FRAME = True
LOSSES = {
    "cut": "its recorded result or error was cut (see max_value_bytes, max_value_items and max_value_depth)",
    "described": "its result or error is or has an object that was only described",
    "masked": "its recorded result has a secret masked in it",
    "": "it was saved by an earlier version, which didn't mark whether a result is exact",
}
"""Why an outcome can't be given again exactly, by its fidelity."""


class StandIn:
    """A saved call's result or error, ready to be given again. Making one raises `NotRestorable` if it can't be."""

    fidelity: Fidelity
    """How exactly the result and the error are restored: "exact" or "masked"."""
    lacking: Set[str] = frozenset()
    """The names of the bound values whose saved changes are to be made again."""
    _changes: dict[str, Any] | None = None
    _saved: Node | None

    def __init__(self, saved: Node, fn: Callable[..., Any]) -> None:
        recorded = saved.record
        if fn is block:
            raise NotRestorable("it is a step, whose block can't be skipped as a decorated function's body can")
        if not recorded.captured:
            raise NotRestorable("it was saved with its values left out")
        if recorded.output.has_gaps() or (recorded.state is not None and recorded.state.has_gaps()):
            raise NotRestorable("part of its result never reached the file")
        self._saved = saved
        self._returns: Returns = recorded.returns
        self._result: Any = None  # for a generator, its items
        self._error: BaseException | None = None
        self._is_pause = False
        if not format_of(recorded).has_state:
            self._restore_without_state(saved, fn)
        elif was_cancelled(saved) and recorded.returns in ("value", "coroutine"):  # its event loop will do that again
            self.fidelity = "exact"
            self._error = rebuild(saved)
        else:
            self._restore(saved, fn)

    @classmethod
    def of_result(cls, value: object, fn: Callable[..., Any], saved: Node | None = None) -> Self:
        """Return a stand-in that delivers `value` as `fn` would.

        An exception is raised, and a generator yields the value's items. `saved` is the call's record, if it has one.
        """
        stand_in = cls.__new__(cls)
        stand_in.fidelity = "exact"
        stand_in._saved = saved  # noqa: SLF001
        stand_in._is_pause = False  # noqa: SLF001
        stand_in._give(value, how_it_returns(fn))  # noqa: SLF001
        return stand_in

    @property
    def is_pause(self) -> bool:
        """Whether the call ended with an exception by which a framework pauses, and that comes back exactly."""
        return self._is_pause

    def restores(self, name: str) -> bool:
        """Whether the outcome has the change that the tool made to the bound value of this name."""
        changes = self._changes or {}
        return name in changes or any(
            is_within(name, outer) and "members" not in change for outer, change in changes.items()
        )

    def function(self, turn: Waiting[None], is_async: bool) -> Callable[..., Any]:
        """Return a function that delivers the outcome as the real one would. `turn` waits until the call may end."""
        if self._saved is not None:
            questions.ask_again(self._saved, self._error)
        ways = {
            "value": self._value,
            "coroutine": self._coroutine,
            "generator": self._generator,
            "async_generator": self._async_generator,
        }
        deliver = ways["coroutine" if is_async else self._returns]
        return SavedOutcome(lambda: deliver(turn), self._changes, self.lacking)

    def _give(self, value: object, returns: Returns) -> None:
        self._returns = returns
        self._error = value if isinstance(value, BaseException) else None
        self._result = value if self._error is None else None
        if returns in ("generator", "async_generator") and not isinstance(self._result, Iterable | None):
            raise TypeError(f"the result of a generator is a list of its items, not {type(value).__name__}")

    def _restore(self, saved: Node, fn: Callable[..., Any]) -> None:
        """Restore the outcome from the record's `state`."""
        recorded = saved.record
        self.fidelity = _usable(recorded.fidelity or "described")
        json = "{}" if recorded.state is None else recorded.state.json()
        try:
            state = msgspec.json.decode(json, type=State)
        except (msgspec.MsgspecError, RecursionError):
            raise NotRestorable("the `state` of its line is damaged") from None
        marks = json.count(MARK)
        if state.data is msgspec.UNSET:
            snapshot = recorded.output.json()
            state.data = decode(snapshot)
            marks += snapshot.count(MARK)
        if marks > state.marks:  # as when a secret was masked later on another line, which this one repeats
            self.fidelity = "masked"
        restorer = Restorer(saved, fn, is_masked=self.fidelity == "masked")
        self._result = restorer.restore(state.data, state.shape)
        if state.changes is not None:
            self._changes = restorer.restore(state.changes, state.changes_shape)
        if recorded.returns in ("generator", "async_generator") and type(self._result) not in (list, str):
            raise NotRestorable("the `state` of its line has no items")
        if saved.status != "success":
            self._error = self._restore_error(saved, state, restorer)
            is_ordinary = isinstance(self._error, Exception)
            self._is_pause = saved.status == "cancelled" and is_ordinary and self.fidelity == "exact"

    def _restore_error(self, saved: Node, state: State, restorer: Restorer) -> BaseException:
        if state.error_shape is None and self.fidelity == "masked":  # its attributes were withheld
            return rebuild(saved)
        error = restorer.restore(state.error, state.error_shape)
        if not issubclass(type(error), BaseException):
            raise NotRestorable("the `state` of its line has no exception")
        if restorer.has_left_out and self.fidelity == "exact" and not _has_message(error, saved.error):
            raise NotRestorable("its error's message is made from an object that was only described")
        return cast(BaseException, error)

    def _restore_without_state(self, saved: Node, fn: Callable[..., Any]) -> None:
        """Restore the outcome from an older file, which has only the class and the message of an error."""
        self.fidelity = _usable(legacy.result_fidelity(saved.record, fn))
        self._result = legacy.restore_result(saved.record, fn)
        if saved.status != "success":
            self._error = rebuild(saved)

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
        if isinstance(self._result, str | bytes):
            return iter([self._result])
        return iter(() if self._result is None else self._result)

    def _outcome(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._result


def _usable(fidelity: Fidelity) -> Fidelity:
    """Return a fidelity that is good enough to give an outcome again. Raise `NotRestorable` for any other."""
    if fidelity not in ("exact", "masked"):
        raise NotRestorable(LOSSES[fidelity])
    return fidelity


def _has_message(error: BaseException, recorded: str) -> bool:
    """Whether a restored exception has the recorded message, up to any cut in that."""
    try:
        return errors.message(error).startswith(recorded.partition(CUT)[0])
    except NotRecorded:
        return False


def how_it_returns(fn: Callable[..., Any]) -> Returns:
    """Return how a function delivers its result, judged by itself, by the one it wraps, or by its `__call__`."""
    inner = unpartial(fn)
    for function in (inner, inspect.unwrap(inner), type(inner).__call__):
        if inspect.isasyncgenfunction(function):
            return "async_generator"
        if inspect.isgeneratorfunction(function):
            return "generator"
        if inspect.iscoroutinefunction(function):
            return "coroutine"
    return "value"


def _after_others(turn: Waiting[None]) -> Waiting[None]:
    """Let the other tasks start, as a real call would, and then wait for the turn."""
    yield 0.0
    yield from turn


# Whether a tool can be skipped


def why_unskippable(saved: Node, changed: list[str]) -> str:
    """Return what a saved tool did to the program that giving its result wouldn't do. Empty if nothing.

    `changed` has the names of the values that the tool changed.
    """
    if changed:
        return (
            f"it changed {', '.join(shown(changed))}, and its result alone wouldn't "
            f"(if the program doesn't depend on that change, pass ignore={shown(changed)}; if it does, "
            "make the change yourself before you give the result)"
        )
    outliving = [node.path for node in saved.walk() if _outlives(node, saved)]
    if outliving:
        return f"it left {', '.join(outliving[:5])} running, which wouldn't be started again"
    if saved.record.left_running:
        return "it left a thread or a task running, which wouldn't be started again"
    return ""


def _outlives(node: Node, tool: Node) -> bool:
    """Whether a call below a saved tool was still running when the tool ended."""
    if node is tool or not tool.record.end_order:
        return False
    return node.status == "running" or node.record.end_order > tool.record.end_order


# The secrets that a skipped tool would have made known


def follow_masked_arguments(tool: Node, live: Node, comparer: Comparer) -> None:
    """Make the live run mask the values that are masked in the arguments of a saved tool, or of its callers.

    An argument may have been known for a secret only because of what the tool did with it. A skipped tool does
    nothing, so the mask in the saved call is all that tells.

    Nothing is learnt before a tool that had a secret in it: the saved run may show the secret in earlier calls, which
    would then no longer match.
    """
    run = live.live.run
    if run is None or not any(map(_has_masked_argument, tool.walk())):
        return
    for then, now in zip((tool, *tool.ancestors()), (live, *live.ancestors()), strict=False):
        if _has_masked_argument(then) and not comparer.changed_arguments(then, now):
            for secret in _unmasked(decode(_arguments(then)), decode(_arguments(now))):
                run.snapshotter.redactor.learn(secret)


def _arguments(node: Node) -> str:
    return view(node, "file").params.json()


def _has_masked_argument(node: Node) -> bool:
    return MARK in _arguments(node)


def _unmasked(then: object, now: object) -> Iterator[str]:
    """Yield the texts that a live value has where the saved value has a mask."""
    if isinstance(then, dict) and isinstance(now, dict):
        yield from _unmasked(list(then), list(now))
        for key in then.keys() & now.keys():
            yield from _unmasked(then[key], now[key])
    elif isinstance(then, list) and isinstance(now, list):
        for old, new in zip(then, now, strict=False):
            yield from _unmasked(old, new)
    elif isinstance(then, str) and isinstance(now, str):
        yield from between(then.split(MARK), now) or ()
