"""What of a chain's record a recovery has yet to come to. Each class is used under the recovery's lock."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from agentic._replay.alike import Comparer
from agentic._replay.history import Effect, History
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
    """The calls of tools. One is owed unless a call with other arguments has run in its place."""

    def __init__(self, history: History, progress: Progress, comparer: Comparer) -> None:
        self._progress, self._comparer = progress, comparer
        self._by_name, self._by_signature = _Queues(self._is_taken), _Queues(self._is_taken)
        self._owed = _Queues[Effect](lambda effect: effect.replaced_by is not None or self._is_taken(effect))
        self._unsettled = _Queues(self._is_settled)
        self._settled: set[Effect] = set()
        for key, effect in history.effects.items():
            if effect.replaced_by is not None:
                progress.given_up.add(key)
                if self.is_same(effect, effect.replaced_by):
                    continue  # the later call speaks for both
            self._by_name.add(effect.node.name, effect)
            self._by_signature.add(signature(effect.node, comparer), effect)
            self._owed.add(effect.node.name, effect)
            if effect.replaced_by is None:
                self._unsettled.add(None, effect)

    def changed(self, effect: Effect, node: Node) -> list[str]:
        """The arguments that are seen to differ."""
        return self._comparer.changed_arguments(effect.node, node) if effect.node.recorded.has_values else []

    def is_same(self, effect: Effect, node: Node) -> bool:
        """Whether nothing shows that the arguments differ."""
        return not (self.changed(effect, node) or self._comparer.has_other_digest(effect.node, node))

    def same_as(self, node: Node, is_wanted: Callable[[Effect], bool] = lambda effect: True) -> Effect | None:
        # The signature misses those that are masked in other places now.
        for effects in (self._by_signature.of(signature(node, self._comparer)), self._by_name.of(node.name)):
            for effect in effects:
                if is_wanted(effect) and self.is_same(effect, node):
                    return effect
        return None

    def owed(self, name: str) -> Iterator[Effect]:
        return self._owed.of(name)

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
        for number, root in enumerate(history.runs):
            for caller in root.walk():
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
