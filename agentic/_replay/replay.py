"""A `replay()` block: a live run must ask what the saved one did, and nothing reaches a model."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal

from agentic._llm.intercept import Answering, Question, UnrecordedRequest
from agentic._replay.alike import Comparer
from agentic._replay.errors import ReplayError, was_cancelled
from agentic._replay.order import Order, Progress, identity, tell_apart
from agentic._replay.pairing import Pairing
from agentic._replay.playback import Playback, await_cancelling, what_is_missing
from agentic._replay.requests import Requests, is_of_its_sort
from agentic._replay.restore import NotRestorable
from agentic._replay.secrets import follow_masked_arguments
from agentic._replay.stand_ins import LOSSES, StandIn
from agentic._store.compare import unified
from agentic._tracing.run import TracedRun, run_of
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node

Tools = Literal["live", "recorded"] | Sequence[str]
_AMBIGUOUS = "several replay() blocks are open, and this thread is in none: start it with bind()"
_TRACER_FRAME = True


class _Following:
    """One live run, on its way through the saved one."""

    def __init__(self, saved_root: Node, comparer: Comparer, warn: Callable[[str], None]) -> None:
        self.pairing, self.progress = Pairing(saved_root, comparer), Progress(warn)
        self.requests, self.order = Requests(self.pairing, comparer), Order(self.pairing, self.progress)


class Replay:
    """An `agentic._llm.intercept.Interceptor`. Any thread may ask it."""

    def __init__(self, recorded: Node, tools: Tools, comparer: Comparer) -> None:
        self._root, self._tools, self._comparer = recorded, tools, comparer
        self._lock = threading.RLock()
        self._runs: dict[object, _Following] = {}
        self.mismatch: ReplayError | None = None
        """The first error, in case the agent catches it."""
        self._warnings: dict[str, None] = {}
        tell_apart([recorded])
        self._check_run()

    def finish(self) -> None:
        """Make the checks that had to wait for the end."""
        for following in self._runs.values():
            if problem := following.requests.broken_assumption():
                self._fail(problem)

    def warn(self) -> None:
        """Not at once, since a test may turn warnings into exceptions, which the agent would get."""
        for message in self._warnings:
            warnings.warn(f"agentic: {message}", stacklevel=4)

    def run_begins(self, run: TracedRun, name: str) -> None:
        """Each root of the saved one's name starts from the top."""

    def allow(self, request: UnrecordedRequest) -> None:
        raise self._fail(
            f"{request.method} {request.path} is no model call that is recorded, and a replay lets no request out. "
            'Make it in a function with kind="tool", and replay with tools="recorded"'
        )

    def stand_in(
        self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool
    ) -> Waiting[Callable[..., Any] | None]:
        yield from ()
        is_answered = self._is_answered(node)
        if is_ambiguous:
            if is_answered:
                raise self._fail(_AMBIGUOUS)
            return None
        with self._lock:
            following = self._following(node)
            saved = following.pairing.saved(node)
            following.progress.move()
            if not is_answered:
                return None
            if saved is None:
                self._check_not_inside_reused(following, node)
            if saved is None or identity(saved) in following.progress.taken:
                raise self._fail(f"{node.path}: the saved run has no such call (its root is {self._root.path})")
            following.progress.take(saved, node)
        stand_in = self._checked(saved, node, fn)
        follow_masked_arguments(saved, node, self._comparer)
        if (run := run_of(node)) is not None:
            run.reuse(node, saved)
        return stand_in.function(self._turn(following, saved, node), is_async)

    def answer(self, question: Question, is_ambiguous: bool) -> Waiting[Answering | None]:
        yield from ()
        if is_ambiguous:
            raise self._fail(_AMBIGUOUS)
        if (node := question.node) is None:
            raise self._fail("a Runtime was called outside any @agentic_function, where nothing is recorded")
        with self._lock:
            following = self._following(node)
            saved = following.pairing.saved(node)
            calls = [call for call in saved.llm_calls if is_of_its_sort(question, call)] if saved else []
            calls = [call for call in calls if not call.within]
            unused = [call for call in calls if identity(call) not in following.progress.taken]
            where = f"{node.path}, model call {len(calls) - len(unused) + 1}"
            if not calls:
                self._check_not_inside_reused(following, node)
            if saved is None:
                raise self._fail(f"{where}: the saved run has no such call (its root is {self._root.path})")
            if not saved.recorded.has_values:
                raise self._fail(f"{where}: it was saved with its values left out")
            if not unused:
                advice = ". Record it with agentic.instrument()" if question.call.source == "sdk" and not calls else ""
                raise self._fail(f"{where}: the saved run has only {len(calls)} there{advice}")
            # Order counts, unless the calls were concurrent.
            is_concurrent = any(first.end_time > second.start_time for first, second in pairwise(calls))
            for recorded in unused if is_concurrent else unused[:1]:
                if following.requests.is_same(question, saved, recorded):
                    break
            else:
                difference = following.requests.difference(question, saved, unused[0])
                raise self._fail(f"{where}: the request differs from the recorded one\n{difference}")
            following.progress.take(recorded, question.call, saved)
        if problem := what_is_missing(recorded):
            raise self._fail(f"{where}: {problem}")
        turn = following.order.turn(recorded, saved)
        return Playback(recorded, saved, turn, lambda problem: self._fail(f"{where}: {problem}"))

    def _check_run(self) -> None:
        if not isinstance(self._tools, str):
            for name in set(self._tools).difference(node.name for node in self._root.walk()):
                self._warnings[f"tools names {name!r}, but the saved run has no call of it"] = None
        if {call.source for call in self._reachable_calls()} == {"span"}:
            raise ReplayError(
                "this run's model calls were reported by other instrumentation, whose spans don't hold the whole "
                "request and reply. Record it again with agentic.instrument()"
            )

    def _check_not_inside_reused(self, following: _Following, node: Node) -> None:
        for each in (node, *node.ancestors()):
            saved = following.pairing.saved(each)
            if saved is not None and saved.recorded.reused and not saved.recorded.has_run:
                raise self._fail(
                    f"{each.path}: the saved run reused this call from an earlier one, and so has nothing of what "
                    f"happens inside it. Add {each.name!r} to tools"
                )

    def _reachable_calls(self) -> Iterator[LLMCall]:
        pending = [self._root]
        while pending:
            if not self._is_answered(node := pending.pop()):
                yield from node.llm_calls
                pending += node.children

    def _is_answered(self, node: Node) -> bool:
        if isinstance(self._tools, str):
            return self._tools == "recorded" and node.kind == "tool"
        return node.name in self._tools

    def _following(self, node: Node) -> _Following:
        if (run := node.live.run) not in self._runs:
            self._runs[run] = _Following(self._root, self._comparer, self._warnings.setdefault)
        return self._runs[run]

    def _checked(self, saved: Node, node: Node, fn: Callable[..., Any]) -> StandIn:
        if saved.recorded.has_values and (changed := self._comparer.changed_arguments(saved, node)):
            both = map(self._comparer.arguments, (saved, node))
            then, now = ([f"{name}={each[name][:2000]}" for name in changed if name in each] for each in both)
            raise self._fail(
                f"{node.path}: the arguments differ from the recorded ones. If they change by themselves, "
                f"pass ignore={changed}\n" + "\n".join(unified(then, now, ("recorded", "now")))
            )
        if saved.status == "running" or not (saved.recorded.has_run or saved.recorded.reused):
            raise self._fail(f"{node.path}: the saved run stops during this call")
        try:
            stand_in = StandIn(saved, fn)
        except NotRestorable as problem:
            raise self._fail(f"{node.path}: {problem}") from None
        if stand_in.fidelity == "masked":
            self._warnings[f"{node.path}: {LOSSES['masked']}"] = None
        return stand_in

    def _turn(self, following: _Following, saved: Node, node: Node) -> Waiting[None]:
        if was_cancelled(saved):
            yield from await_cancelling(saved)
            raise self._fail(f"{node.path}: the recorded call was cancelled, and this one was not")
        if saved.recorded.closed_early:
            raise self._fail(f"{node.path}: the recorded generator was closed here, so it has no more")
        yield from following.order.turn(saved, saved)

    def _fail(self, message: str) -> ReplayError:
        error = ReplayError(message)
        self.mismatch = self.mismatch or error
        return error
