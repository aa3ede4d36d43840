"""The index of a saved run, or of a chain of runs: it finds the saved call that a live call repeats.

The index decides nothing. A *policy* (`Replay`, `Recovery`, `Fork`) asks it for a match, and decides what happens on
a match, on a mismatch and at the end. A policy searches in one of two places:

- *in place*: among the calls of the saved call that the live one is paired with (see `pairing.py`);
- *anywhere*: among all calls of the chain, in any order.

Both searches use the same comparisons: `Matcher` for a tool's inputs, and `Requests` for a request to a model.
A saved call is *taken* once a live call stands for it, and is never matched again.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Generic, TypeVar

from agentic._replay.history import Effect, History
from agentic._replay.identity import identity
from agentic._replay.inputs import Difference, LiveInputs, Matcher, SavedInputs
from agentic._replay.order import Order, Progress
from agentic._replay.pairing import Pairing, signature
from agentic._replay.requests import Requests, has_same_source
from agentic._runtime.intercept import ModelRequest
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._values.digests import seal

T = TypeVar("T")
LATEST = -1
"""The number of a chain's latest run. A search in place looks only there."""


@dataclass(frozen=True, eq=False)
class SavedModelCall:
    """A saved model call, with the saved call that made it and the number of its run in the chain."""

    call: LLMCall
    caller: Node
    run: int


class Index:
    """The saved calls that one live run may repeat, and which of them are taken.

    The index has no lock: its policy holds one around each search and the taking that follows.
    `matcher` may be shared by several indexes of one history. `warn` is told when a call ends out of order.
    `expects_all` says that the live run should make every saved call.
    """

    def __init__(
        self, history: History, matcher: Matcher, warn: Callable[[str], None], expects_all: bool = True
    ) -> None:
        self.history = history
        self.matcher = matcher
        self.progress = Progress(warn)
        self._comparer = matcher.comparer
        self._pairings = [Pairing(run.root, self._comparer) for run in history.runs]
        self._orders = [Order(pairing, self.progress) for pairing in self._pairings]
        self._requests = [
            Requests(pairing, self._comparer, run.key, expects_all)
            for pairing, run in zip(self._pairings, history.runs, strict=True)
        ]

        self._tools_by_name = _Queues(self._is_tool_taken)
        self._tools_by_signature = _Queues(self._is_tool_taken)
        self._owed_tools = _Queues(self._is_tool_accounted_for)
        self._add_tools()

        self._answers_by_caller = _Queues(self._is_model_call_taken)
        self._answers_by_signature = _Queues(self._is_model_call_taken)  # the signature is their caller's
        self._unanswered_by_caller = _Queues(self._is_model_call_taken)  # their outcome can't be given again
        self._add_model_calls()

    # Pairing

    def pair(self, node: Node) -> list[Node]:
        """Return the saved calls that a live call is paired with: at most one of each run, oldest first."""
        found = [pairing.saved(node) for pairing in self._pairings]
        return [saved for saved in found if saved is not None]

    def call_in_place(self, node: Node) -> Node | None:
        """Return the call of the latest run that a live call is paired with."""
        return self._pairings[LATEST].saved(node)

    def live_call_for(self, saved: Node) -> Node | None:
        """Return the live call that a call of the latest run is paired with."""
        return self._pairings[LATEST].live.get(saved)

    def is_paired(self, saved: Node) -> bool:
        """Whether a live call has been paired with this saved call."""
        return any(saved in pairing.live for pairing in self._pairings)

    # Finding a tool

    def inputs(self, saved: Node, run: int = LATEST) -> SavedInputs:
        """Return what a saved call was given. `run` is the number of the call's run."""
        return self.matcher.saved_inputs(saved, self.history.runs[run].key)

    def difference(self, saved: Node, live: SavedInputs, run: int = LATEST) -> Difference:
        """Return how a live call differs from a saved call of the run with this number."""
        return self.matcher.difference(self.inputs(saved, run), live)

    def has_same_clients(self, effect: Effect, live: LiveInputs) -> bool:
        """Whether the record shows that a saved tool call had the clients which a live one has."""
        return self.matcher.has_same_clients(self.inputs(effect.node, effect.run), live)

    def changed_root_arguments(self, live: LiveInputs) -> list[str]:
        """Return the names of the arguments, or of values in them, in which a live root differs from the saved one."""
        saved = self.inputs(self.history.runs[LATEST].root)
        changed = self.matcher.difference(saved, live, with_function=False).changed
        return [name for name in changed if name.partition(".")[0] in live.values]

    def tool_in_place(self, live: LiveInputs) -> Node | None:
        """Return the saved call in the place of a live tool call. It may be taken, or have other inputs."""

        def is_same(saved: Node) -> bool:
            return not self.difference(saved, live).changed

        paired = self._pairings[LATEST].saved(live.node, is_same)
        if paired is None or paired.parent is None or paired.parent.parent is None:
            return paired
        if not self.is_taken(paired) and is_same(paired):
            return paired
        # Concurrent callers with the same arguments may have been paired crosswise.
        callers_signature = signature(paired.parent, self._comparer)
        for caller in paired.parent.parent.children:
            if signature(caller, self._comparer) != callers_signature:
                continue
            for saved in caller.children:
                if saved.name == paired.name and not self.is_taken(saved) and is_same(saved):
                    return saved
        return paired

    def tool_under_same_parent(self, live: LiveInputs) -> Effect | None:
        """Return what `tool_anywhere` would, among the children of the calls that the live caller is paired with."""
        parent = live.node.parent
        parents = [None if parent is None else pairing.saved(parent) for pairing in self._pairings]
        return self._find_tool(live, lambda effect: effect.node.parent is parents[effect.run])

    def tool_anywhere(self, live: LiveInputs) -> Effect | None:
        """Return the first untaken tool call that is shown to be the live one, or else the first that may be."""
        return self._find_tool(live, lambda effect: True)

    def owed_tools(self) -> Iterator[Effect]:
        """Yield the saved tool calls that are not taken, and in whose place no other call has run."""
        return self._owed_tools.of(None)

    def _find_tool(self, live: LiveInputs, is_candidate: Callable[[Effect], bool]) -> Effect | None:
        with_same_signature = self._tools_by_signature.of(signature(live.node, self._comparer))
        # The signature misses the calls that are masked in other places now, or that lack a new parameter.
        with_same_name = self._tools_by_name.of(live.node.name)
        but_for_clients = None  # the first that is the same, but isn't shown to have had the same clients
        possible = None
        for effects in (with_same_signature, with_same_name):
            for effect in filter(is_candidate, effects):
                if but_for_clients is not None and not self.has_same_clients(effect, live):
                    continue
                difference = self.difference(effect.node, live, effect.run)
                if difference.changed:
                    continue
                # Without its run's key, no later candidate could be shown to be a better match.
                if not self.history.runs[effect.run].key:
                    return effect
                if not difference.is_empty():
                    possible = possible or effect
                elif self.has_same_clients(effect, live) or not self._knows_clients(live):
                    return effect
                else:
                    but_for_clients = effect
            if but_for_clients is not None:
                return but_for_clients
        return possible

    def _knows_clients(self, live: LiveInputs) -> bool:
        """Whether any saved call has had a live call's clients. That spares a search after a token has changed."""
        keys = [run.key for run in self.history.runs if run.key]
        clients = self.matcher.clients(live).values()
        return all(any(seal(each, key) in self._fingerprints for key in keys) for each in clients)

    @cached_property
    def _fingerprints(self) -> set[str]:
        effects = self.history.effects.values()
        return {each for effect in effects for each in (effect.node.record.fingerprints or {}).values()}

    # Finding a model call

    def model_calls_in_place(self, question: ModelRequest, caller: Node) -> list[SavedModelCall]:
        """Return the model calls of a saved call that could answer this question, whether or not they are taken."""
        calls = [call for call in caller.llm_calls if has_same_source(question, call) and not call.within]
        return [SavedModelCall(call, caller, LATEST) for call in calls]

    def next_model_call(self, question: ModelRequest, calls: list[SavedModelCall]) -> SavedModelCall | None:
        """Return the first untaken one of `calls` if it has this request. If the calls overlapped, any may have it."""
        untaken = [saved for saved in calls if not self.is_taken(saved.call)]
        were_concurrent = any(first.call.end_time > second.call.start_time for first, second in pairwise(calls))
        return self._find_model_call(question, untaken if were_concurrent else untaken[:1])

    def model_call_anywhere(self, question: ModelRequest, node: Node, paired: list[Node]) -> SavedModelCall | None:
        """Return an untaken model call with this request, made by a call like `node`. `paired` is `pair(node)`.

        A call whose outcome can be given again is preferred.
        """
        return self._find_model_call(question, self._model_calls_of_callers_like(node, paired))

    def model_call_of_any_caller(self, question: ModelRequest) -> SavedModelCall | None:
        """Return an untaken model call of the latest run with this request, which any function but a tool has made."""
        key = self._requests[LATEST].key_of(question, self.history.runs[LATEST].root)
        return None if key is None else self._find_model_call(question, self._model_calls_by_request.of(key))

    @cached_property
    def _model_calls_by_request(self) -> "_Queues[SavedModelCall]":
        found = _Queues(self._is_model_call_taken)
        tools = self.history.tool_use.tools
        for caller in self.history.runs[LATEST].root.walk():
            if caller.llm_calls and tools.isdisjoint((caller, *caller.ancestors())):
                for call in caller.llm_calls:
                    found.add(self._requests[LATEST].key_of_recorded(call), SavedModelCall(call, caller, LATEST))
        return found

    def request_difference(self, question: ModelRequest, saved: SavedModelCall) -> str:
        """Return how a live request differs from a saved one, usually as a diff."""
        return self._requests[saved.run].difference(question, saved.caller, saved.call)

    def broken_assumption(self) -> str | None:
        """Return what was wrong with a request that matched, as far as only the end of the live run can show it."""
        return self._requests[LATEST].broken_assumption()

    def _find_model_call(self, question: ModelRequest, candidates: Iterable[SavedModelCall]) -> SavedModelCall | None:
        for saved in candidates:
            requests = self._requests[saved.run]
            if has_same_source(question, saved.call) and requests.is_same(question, saved.caller, saved.call):
                return saved
        return None

    def _model_calls_of_callers_like(self, node: Node, paired: list[Node]) -> Iterator[SavedModelCall]:
        for caller in paired:
            yield from self._answers_by_caller.of(caller)
        # Concurrent callers with the same arguments may have been paired crosswise.
        for saved in self._answers_by_signature.of(signature(node, self._comparer)):
            if saved.caller not in paired:
                yield saved
        for caller in reversed(paired):
            yield from self._unanswered_by_caller.of(caller)

    # Taking a match

    def is_taken(self, saved: Node | LLMCall) -> bool:
        """Whether a live call stands for this saved call, or for a skipped call around it."""
        return identity(saved) in self.progress.taken

    def is_inside_skipped_call(self, saved: Node | LLMCall) -> bool:
        """Whether this saved call won't be made, because a call around it is answered from the record."""
        return self.progress.is_inside_skipped_call(saved)

    def take(self, saved: Node | LLMCall, live: Node | LLMCall) -> None:
        """Take a saved call for a live one that may still run. The calls inside the saved one stay untaken."""
        self.progress.taken[identity(saved)] = live

    def skip_tool(self, saved: Node, live: Node) -> None:
        """Take a saved tool call, and every call inside it, for a live call that won't run."""
        self._skip(saved, live, saved.children, saved.llm_calls)

    def skip_model_call(self, saved: SavedModelCall, live: LLMCall) -> None:
        """Take a saved model call, and every call inside it, for a live request that won't be sent."""
        model_calls = [call for call in saved.caller.llm_calls if call.within == saved.call.span_id]
        span_ids = {call.span_id for call in (saved.call, *model_calls)}
        children = [child for child in saved.caller.children if child.parent_span_id in span_ids]
        self._skip(saved.call, live, children, model_calls)

    def replace(self, effect: Effect, live: Node) -> None:
        """Note that a live call runs in place of a saved one. A call with the saved inputs may still take that."""
        effect.replaced_by = live
        self.progress.given_up.add(identity(effect.node))

    def _skip(
        self, saved: Node | LLMCall, live: Node | LLMCall, children: Iterable[Node], model_calls: Iterable[LLMCall]
    ) -> None:
        nodes = [node for child in children for node in child.walk()]
        inside: list[Node | LLMCall] = [*nodes, *model_calls]
        for node in nodes:
            inside += node.llm_calls
        for call in inside:
            self.progress.taken.setdefault(identity(call), None)
        self.take(saved, live)
        self.progress.move()

    # Ending in the recorded order

    def tool_turn(self, saved: Node, run: int = LATEST) -> Waiting[None]:
        """Wait until the live call that took this saved tool call may end."""
        return self._orders[run].turn(saved, saved)

    def model_call_turn(self, saved: SavedModelCall) -> Waiting[None]:
        """Wait until the live request that took this saved model call may end."""
        return self._orders[saved.run].turn(saved.call, saved.caller)

    # Building the index

    def _add_tools(self) -> None:
        for effect in self.history.effects.values():
            if effect.replaced_by is not None:
                replacement = SavedInputs(effect.replaced_by, self._comparer)
                if not self.difference(effect.node, replacement, effect.run).changed:
                    continue  # the replacement has the same inputs, and is matched for both
            self._tools_by_name.add(effect.node.name, effect)
            self._tools_by_signature.add(self.inputs(effect.node, effect.run).signature, effect)
            self._owed_tools.add(None, effect)

    def _add_model_calls(self) -> None:
        for number, run in enumerate(self.history.runs):
            for caller in run.root.walk():
                for call in caller.llm_calls:
                    saved = SavedModelCall(call, caller, number)
                    answer = self.history.answers.get(identity(call))
                    if answer is None:
                        self._unanswered_by_caller.add(caller, saved)
                    elif answer is call:
                        self._answers_by_caller.add(caller, saved)
                        self._answers_by_signature.add(self.inputs(caller, number).signature, saved)

    def _is_tool_taken(self, effect: Effect) -> bool:
        return self.is_taken(effect.node)

    def _is_tool_accounted_for(self, effect: Effect) -> bool:
        return effect.replaced_by is not None or self.is_taken(effect.node)

    def _is_model_call_taken(self, saved: SavedModelCall) -> bool:
        return self.is_taken(saved.call)


class _Queues(Generic[T]):
    """A queue of items for each key, which hides the items that are done.

    Such an item is dropped when it reaches the front, so a run that keeps the recorded order never scans.
    """

    def __init__(self, is_done: Callable[[T], bool]) -> None:
        self._is_done = is_done
        self._items: dict[Hashable, deque[T]] = defaultdict(deque)

    def add(self, key: Hashable, item: T) -> None:
        self._items[key].append(item)

    def of(self, key: Hashable) -> Iterator[T]:
        items = self._items.get(key, deque())
        while items and self._is_done(items[0]):
            items.popleft()
        return (item for item in items if not self._is_done(item))
