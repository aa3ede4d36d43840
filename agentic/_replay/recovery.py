"""A `recover()` block: a live run takes from the record what that has, and does the rest."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from agentic._llm.intercept import Answering, Question, UnrecordedRequest
from agentic._replay.alike import Comparer
from agentic._replay.errors import RecoveryError, rebuild, was_cancelled
from agentic._replay.history import Effect, History
from agentic._replay.left import ModelCallsLeft, ToolsLeft
from agentic._replay.order import POLL, Order, Progress, identity
from agentic._replay.pairing import Pairing
from agentic._replay.playback import Playback, await_cancelling
from agentic._replay.requests import Requests, is_of_its_sort
from agentic._replay.restore import NotRestorable
from agentic._replay.secrets import follow_masked_arguments
from agentic._replay.stand_ins import LOSSES, StandIn
from agentic._store.chain import Chain
from agentic._tracing.run import TracedRun, run_of
from agentic._tracing.waiting import Waiting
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
        self._tools = ToolsLeft(history, self._progress, comparer)
        self._model_calls = ModelCallsLeft(history, self._progress, comparer)
        self._drifted: set[str] = set()  # the tools in `rerun` that have waited in vain, and needn't again
        self._is_listed = False
        self.run: TracedRun | None = None
        self.stopped: str | None = None
        """The message of the first error. After it, no tool runs and no model is asked."""

    def run_begins(self, run: TracedRun, name: str) -> None:
        with self._lock:
            latest = self._history.runs[-1]
            if self.run is None and name == latest.name:
                self.run, run.interceptor = run, self
                run.go_on_from(Recovers(latest.trace_id, latest.span_id, self._first, self._tools.are_all_settled()))

    def allow(self, request: UnrecordedRequest) -> None:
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
        node.recorded.reused = ""  # as it was while it waited to be cancelled
        run.let_run(node, identity(effect.node) if effect else "")
        self._settle(run, effect)
        self._commit(run)
        return None

    def answer(self, question: Question, is_ambiguous: bool) -> Waiting[Answering | None]:
        if (node := question.node) is None or self._own_run(node) is None:
            return None
        self._check_not_stopped()
        with self._lock:
            paired = [saved for pairing in self._pairings if (saved := pairing.saved(node))]
            for number, saved, recorded in self._model_calls.of(node, paired):
                if is_of_its_sort(question, recorded) and self._requests[number].is_same(question, saved, recorded):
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

    def _settle(self, run: TracedRun, effect: Effect | None) -> None:
        """After the call that stands for it has been marked, so that no journal is caught up without that mark."""
        with self._lock:
            if effect is not None:
                self._tools.settle(effect)
            if self._tools.are_all_settled():
                run.catch_up()

    def _commit(self, run: TracedRun) -> None:
        if not run.commit():
            raise self._stop("the journal can't be written, so a later recovery wouldn't know what this one did")

    def _find(self, node: Node) -> Waiting[tuple[Effect | None, str]]:
        """The call in the record that this one repeats, and what is wrong with its arguments. None if it is new."""
        since = time.monotonic()
        with self._lock:
            parents = [node.parent and pairing.saved(node.parent) for pairing in self._pairings]

            def has_same_parent(effect: Effect) -> bool:
                return effect.node.parent is parents[effect.run]

            if (effect := self._tools.same_as(node, has_same_parent)) is not None:
                return self._claim(effect, node)
        # Those that are left may be for other threads or tasks, which have yet to come to them.
        while node.name not in self._drifted and self._is_any_owed(node.name):
            self._check_not_stopped()
            if self._progress.has_stalled(since):
                if node.name in self._rerun:
                    self._drifted.add(node.name)
                break
            yield POLL
        with self._lock:
            if (effect := self._tools.same_as(node)) is not None:
                return self._claim(effect, node)
            effect = next(filter(has_same_parent, self._tools.owed(node.name)), None)
            effect = effect or next(self._tools.owed(node.name), None)
            return self._replace(effect, node) if effect else (None, "")

    def _is_any_owed(self, name: str) -> bool:
        with self._lock:
            return next(self._tools.owed(name), None) is not None

    def _claim(self, effect: Effect, node: Node) -> tuple[Effect, str]:
        self._progress.taken[identity(effect.node)] = node
        return effect, effect.doubt or self._unproven(effect, node)

    def _replace(self, effect: Effect, node: Node) -> tuple[Effect, str]:
        """It isn't taken, as a call with its own arguments may yet come for it."""
        doubt = self._unproven(effect, node)
        if changed := self._tools.changed(effect, node):
            doubt = (
                f"it ran as {effect.node.path} with other values for {changed} (ignore= names those that may change)"
            )
        self._doubt(node, doubt)  # before another thread finds none owed, and takes its own call for new
        effect.replaced_by = node
        self._progress.given_up.add(identity(effect.node))
        return effect, doubt

    def _unproven(self, effect: Effect, node: Node) -> str:
        if not (unproven := self._comparer.unproven_arguments(effect.node, node)):
            return ""
        return (
            f"its arguments {unproven} were masked, cut or only described, and no digest shows that they are "
            "the same (ignore= names those that don't matter)"
        )

    def _outcome(self, effect: Effect, node: Node, fn: Callable[..., Any], is_async: bool) -> StandIn:
        saved = effect.node
        if effect.may_rerun and node.name in self._rerun:
            raise NotRestorable("its failure may have ended the run")
        if was_cancelled(saved) and not is_async:
            raise NotRestorable("it was cancelled before its end")
        if saved.status == "error" and not isinstance(rebuild(saved), Exception):  # as by gevent's timeout
            raise NotRestorable(f"it had started, and was stopped before its end ({saved.error_type})")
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
            follow_masked_arguments(effect.node, node, self._comparer)
            run.reuse(node, effect.node)
            self._settle(run, effect)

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
