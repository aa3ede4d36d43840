"""A `recover()` block: a live run takes from the record what that has, and does the rest."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agentic._llm.intercept import Answering, Question
from agentic._replay.alike import Comparer
from agentic._replay.errors import RecoveryError, was_cancelled
from agentic._replay.history import Effect, History
from agentic._replay.order import POLL, Order, Progress, identity
from agentic._replay.pairing import Pairing, signature
from agentic._replay.playback import Playback, await_cancelling
from agentic._replay.requests import Requests, is_of_its_sort
from agentic._replay.restore import NotRestorable
from agentic._replay.stand_ins import LOSSES, StandIn
from agentic._store.chain import Chain
from agentic._tracing.run import TracedRun, run_of
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node, Recovers
from agentic_exporters.support.guard import logger

_TRACER_FRAME = True


class Recovery:
    """An `agentic._llm.intercept.Interceptor` for one live run. Any thread may ask it."""

    def __init__(self, history: History, chain: Chain, first: str, rerun: Sequence[str], comparer: Comparer) -> None:
        self._history, self._chain, self._first, self._rerun, self._comparer = history, chain, first, rerun, comparer
        self._lock = threading.RLock()
        self._progress = Progress(lambda message: logger.warning("agentic: %s", message))
        self._pairings = [Pairing(root, comparer) for root in history.runs]
        self._requests = [Requests(pairing, comparer) for pairing in self._pairings]
        self._orders = [Order(pairing, self._progress) for pairing in self._pairings]
        self._left: dict[str, dict[str, Effect]] = defaultdict(dict)  # not yet come to: by name, then by identity
        for key, effect in history.effects.items():
            if not (effect.is_replaced and effect.doubt):
                self._left[effect.node.name][key] = effect
            if effect.is_replaced:
                self._progress.given_up.add(key)
        self._is_listed = False
        self.run: TracedRun | None = None
        self.stopped: str | None = None
        """The message of the first error. After it, no tool runs and no model is asked."""

    def run_begins(self, run: TracedRun, name: str) -> None:
        with self._lock:
            latest = self._history.runs[-1]
            if self.run is None and name == latest.name:
                self.run, run.interceptor = run, self
                run.go_on_from(Recovers(latest.trace_id, latest.span_id, self._first, not self._is_any_left()))

    def allow(self, method: str, path: str) -> None:
        """What isn't recorded goes out as ever."""

    def stand_in(
        self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool
    ) -> Waiting[Callable[..., Any] | None]:
        if (run := self._own_run(node)) is None:
            if node.kind == "tool":
                self._doubt(node, f"it is in a run of its own, apart from that of {self._history.runs[-1].name}")
            return None
        if node.kind != "tool":
            return None
        self._check_not_stopped()
        effect, doubt = yield from self._find(node)
        if effect is not None and not doubt:
            try:
                stand_in = self._outcome(effect, node, fn, is_async)
            except NotRestorable as problem:
                doubt = str(problem)
            else:
                self._reuse(run, node, effect)
                if not was_cancelled(effect.node):
                    return stand_in.function(self._orders[effect.run].turn(effect.node, effect.node), is_async)
                yield from await_cancelling(effect.node)
                doubt = "it was cancelled then, and hasn't been this time"
        if effect is not None:
            self._doubt(node, doubt)
            if effect.node.status == "running":  # so it would have ended after all that was recorded
                yield from self._orders[effect.run].turn(effect.node, effect.node)
        self._check_not_stopped()
        run.let_run(node, identity(effect.node) if effect else "")
        self._commit(run)
        return None

    def answer(self, question: Question, is_ambiguous: bool) -> Waiting[Answering | None]:
        if (node := question.node) is None or self._own_run(node) is None:
            return None
        self._check_not_stopped()
        with self._lock:
            for number, saved, recorded in self._recorded_calls(question, node):
                if self._requests[number].is_same(question, saved, recorded):
                    is_answered = self._history.answers.get(identity(recorded)) is recorded
                    if is_answered:
                        self._progress.take(recorded, question.call, saved)
                    else:
                        self._progress.taken[identity(recorded)] = question.call
                    break
            else:
                return None
        turn = self._orders[number].turn(recorded, saved)
        if not is_answered:
            yield from turn if recorded.status == "running" else ()
        elif was_cancelled(recorded):
            question.call.reused = identity(recorded)
            yield from await_cancelling(recorded)
            question.call.reused = ""
        else:
            question.call.reused = identity(recorded)
            return Playback(recorded, saved, turn, lambda problem: self._stop(f"{node.path}: {problem}"))
        return None

    def _own_run(self, node: Node) -> TracedRun | None:
        """The live run, if this call is of it. The chain lists it before any of its calls does anything."""
        if (run := run_of(node)) is None or run is not self.run:
            return None
        with self._lock:
            for pairing in self._pairings:
                pairing.saved(node)
            self._progress.move()
            if not self._is_listed:
                self._commit(run)
                try:
                    self._chain.add(run.stem() + ".jsonl")
                except OSError as error:
                    raise self._stop(f"this recovery can't be added to the run's list of them ({error})") from None
                self._is_listed = True
        return run

    def _commit(self, run: TracedRun) -> None:
        if not self._is_any_left():
            run.catch_up()
        if not run.commit():
            raise self._stop("the journal can't be written, so a later recovery wouldn't know what this one did")

    def _recorded_calls(self, question: Question, node: Node) -> Iterator[tuple[int, Node, LLMCall]]:
        """Those that are left, each with its run's number and its caller: first the ones that can be answered."""
        paired = [(number, saved) for number, pairing in enumerate(self._pairings) if (saved := pairing.saved(node))]

        def left(callers: list[tuple[int, Node]], is_answered: bool) -> Iterator[tuple[int, Node, LLMCall]]:
            for number, saved in callers:
                for call in saved.llm_calls:
                    key = identity(call)
                    if key not in self._progress.taken and is_of_its_sort(question, call):
                        found = self._history.answers.get(key)
                        if found is call if is_answered else found is None:
                            yield number, saved, call

        yield from left(paired, is_answered=True)
        # Of concurrent calls with the same arguments, any may be paired with any.
        own = signature(node, self._comparer)
        for each in left(self._history.callers[node.name], is_answered=True):
            if each[:2] not in paired and signature(each[1], self._comparer) == own:
                yield each
        yield from left(paired[::-1], is_answered=False)

    def _find(self, node: Node) -> Waiting[tuple[Effect | None, str]]:
        """The call in the record that this one repeats, and what is wrong with its arguments. None if it is new."""
        since = time.monotonic()
        with self._lock:
            parents = [node.parent and pairing.saved(node.parent) for pairing in self._pairings]
            for effect in self._effects_left(node.name):
                if effect.node.parent is parents[effect.run] and not self._changed(effect, node):
                    return self._claim(effect, node)
        # Those that are left may be for other threads or tasks, which have yet to come to them.
        while self._is_any_left(node.name) and not self._progress.has_stalled(since):
            self._check_not_stopped()
            yield POLL
        with self._lock:
            left = list(self._effects_left(node.name))
            same = [effect for effect in left if not self._changed(effect, node)]
            others = [effect for effect in left if not effect.is_replaced]
            others.sort(key=lambda effect: effect.node.parent is not parents[effect.run])
            return self._claim((same or others)[0], node) if same or others else (None, "")

    def _effects_left(self, name: str) -> Iterator[Effect]:
        left = self._left[name]
        for key, effect in list(left.items()):
            if key in self._progress.taken:
                del left[key]
            else:
                yield effect

    def _is_any_left(self, name: str | None = None) -> bool:
        with self._lock:
            names = list(self._left) if name is None else [name]
            return any(not effect.is_replaced for each in names for effect in self._effects_left(each))

    def _changed(self, effect: Effect, node: Node) -> list[str]:
        return self._comparer.changed_arguments(effect.node, node) if effect.node.recorded.has_values else []

    def _claim(self, effect: Effect, node: Node) -> tuple[Effect, str]:
        if changed := self._changed(effect, node):
            doubt = (
                f"it ran as {effect.node.path} with other values for {changed} (ignore= names those that may change)"
            )
            effect.is_replaced = True  # but a call with its own arguments may yet come for it
            self._progress.given_up.add(identity(effect.node))
            return effect, doubt
        self._progress.taken[identity(effect.node)] = node
        if not effect.doubt and (unproven := self._comparer.unproven_arguments(effect.node, node)):
            return effect, (
                f"its arguments {unproven} were masked, cut or only described, and no digest shows that they are "
                "the same (ignore= names those that don't matter)"
            )
        return effect, effect.doubt

    def _outcome(self, effect: Effect, node: Node, fn: Callable[..., Any], is_async: bool) -> StandIn:
        saved = effect.node
        if effect.may_rerun and node.name in self._rerun:
            raise NotRestorable("its failure may have ended the run")
        if was_cancelled(saved) and not is_async:
            raise NotRestorable("it was cancelled before its end")
        if saved.status == "success" and saved.recorded.has_values and saved.recorded.fidelity != "exact":
            raise NotRestorable(LOSSES[saved.recorded.fidelity])
        stand_in = StandIn(saved, fn)
        if stand_in.fidelity != "exact":  # of what a generator had yielded before it failed
            raise NotRestorable(LOSSES[stand_in.fidelity])
        return stand_in

    def _reuse(self, run: TracedRun, node: Node, effect: Effect) -> None:
        with self._lock:
            if not was_cancelled(effect.node):
                self._progress.take(effect.node, node)
            run.reuse(node, effect.node)

    def _doubt(self, node: Node, why: str) -> None:
        if node.name not in self._rerun:
            raise self._stop(
                f"{node.path} is in doubt: {why}. Find out whether it took effect. "
                f"To run it again, pass rerun={[*self._rerun, node.name]}"
            )

    def _check_not_stopped(self) -> None:
        if self.stopped is not None:
            raise RecoveryError(self.stopped)

    def _stop(self, message: str) -> RecoveryError:
        self.stopped = self.stopped or message
        return RecoveryError(message)
