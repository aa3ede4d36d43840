"""The recorded calls that a recovery has not matched yet. Each class is used under the recovery's lock."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from agentic._replay.comparison import Comparer
from agentic._replay.history import Effect, HeldCall, History
from agentic._replay.matching import Difference, Matcher, SavedInputs
from agentic._replay.order import Progress, identity
from agentic._replay.pairing import signature
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node

T = TypeVar("T")
Asked = tuple[int, Node, LLMCall]
"""A saved model call, after the number of its run and the call that made it."""


class _Queues(Generic[T]):
    """Items by key, in order. Those that are gone leave as they reach the front, so a run in order never scans."""

    def __init__(self, is_gone: Callable[[T], bool]) -> None:
        self._is_gone = is_gone
        self._items: dict[object, deque[T]] = defaultdict(deque)

    def add(self, key: object, item: T) -> None:
        self._items[key].append(item)

    def of(self, key: object) -> Iterator[T]:
        items = self._items.get(key) or deque()
        while items and self._is_gone(items[0]):
            items.popleft()
        return (item for item in items if not self._is_gone(item))


class ToolsLeft:
    """The recorded calls of tools that no live call has claimed.

    One is *owed* unless it is claimed, lies inside a claimed call, or has had another call run in its place.
    """

    def __init__(self, history: History, progress: Progress, matcher: Matcher) -> None:
        self._history = history
        self._progress = progress
        self._matcher = matcher
        self._inputs: dict[Node, SavedInputs] = {}
        self._by_name = _Queues(self._is_taken)
        self._by_signature = _Queues(self._is_taken)
        self._owed = _Queues[Effect](lambda effect: effect.replaced_by is not None or self._is_taken(effect))
        self._unsettled = _Queues(self._is_settled)
        self._settled: set[Effect] = set()
        for key, effect in history.effects.items():
            if effect.replaced_by is not None:
                progress.given_up.add(key)
                if not self.difference(effect, SavedInputs(effect.replaced_by, matcher.comparer)).changed:
                    continue  # the later call speaks for both
            self._by_name.add(effect.node.name, effect)
            self._by_signature.add(signature(effect.node, matcher.comparer), effect)
            self._owed.add(None, effect)
            if effect.replaced_by is None:
                self._unsettled.add(None, effect)

    def inputs(self, saved: Effect | HeldCall) -> SavedInputs:
        if saved.node not in self._inputs:
            key = self._history.runs[saved.run].key
            self._inputs[saved.node] = SavedInputs(saved.node, self._matcher.comparer, key)
        return self._inputs[saved.node]

    def difference(self, saved: Effect | HeldCall, live: SavedInputs) -> Difference:
        return self._matcher.difference(self.inputs(saved), live)

    def same_as(self, live: SavedInputs, is_wanted: Callable[[Effect], bool] = lambda effect: True) -> Effect | None:
        """The first that is shown to be this call; or else the first that nothing shows not to be."""
        alike = self._by_signature.of(signature(live.node, self._matcher.comparer))
        possible = None
        # The signature misses those that are masked in other places now, or lack a new parameter.
        for effects in (alike, self._by_name.of(live.node.name)):
            for effect in filter(is_wanted, effects):
                difference = self.difference(effect, live)
                if difference.is_none() or not (difference.changed or self._history.runs[effect.run].key):
                    return effect
                if not difference.changed:
                    possible = possible or effect
        return possible

    def owed(self) -> Iterator[Effect]:
        return self._owed.of(None)

    def settle(self, effect: Effect) -> None:
        """The live run now has a call that stands for this one."""
        self._settled.add(effect)

    def are_all_settled(self) -> bool:
        return next(self._unsettled.of(None), None) is None

    def _is_taken(self, effect: Effect) -> bool:
        return identity(effect.node) in self._progress.taken

    def _is_settled(self, effect: Effect) -> bool:
        is_inside_a_reused_call = self._progress.taken.get(identity(effect.node), True) is None
        return is_inside_a_reused_call or effect in self._settled


class ModelCallsLeft:
    """The model calls: those whose outcome can be given again, and those that have to be made again."""

    def __init__(self, history: History, progress: Progress, comparer: Comparer) -> None:
        self._comparer = comparer
        self._answers, self._by_signature, self._others = (
            _Queues[Asked](lambda asked: identity(asked[2]) in progress.taken) for _ in range(3)
        )
        for number, run in enumerate(history.runs):
            for caller in run.root.walk():
                key = caller.llm_calls and signature(caller, comparer)
                for call in caller.llm_calls:
                    if (answer := history.answers.get(identity(call))) is None:
                        self._others.add(caller, (number, caller, call))
                    elif answer is call:
                        self._answers.add(caller, (number, caller, call))
                        self._by_signature.add(key, (number, caller, call))

    def of(self, node: Node, paired: list[Node]) -> Iterator[Asked]:
        """Those that a live call may repeat, given the saved calls that it is paired with. Answers come first."""
        for caller in paired:
            yield from self._answers.of(caller)
        # Of concurrent calls with the same arguments, any may be paired with any.
        yield from (each for each in self._by_signature.of(signature(node, self._comparer)) if each[1] not in paired)
        for caller in reversed(paired):
            yield from self._others.of(caller)
