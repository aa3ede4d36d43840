"""A `recover()` block: a live run takes from the record what that has, and does the rest.

The rule is that it stops whenever it can't prove that going on is safe. For each call of a tool:

1. If the record has the same call, its outcome is given again, unless that is in doubt.
2. Otherwise it is a new call. It runs once no recorded call is left that it might be a changed form of.
3. A call in doubt takes its result from `results`, runs if `rerun` names it, and otherwise stops the recovery.
"""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from agentic._llm.intercept import Answering, Question, UnrecordedRequest
from agentic._replay import stops
from agentic._replay.alike import Comparer
from agentic._replay.choices import Choices, NewCallError, Stopper
from agentic._replay.errors import rebuild, was_cancelled
from agentic._replay.history import Effect, History
from agentic._replay.left import ModelCallsLeft, ToolsLeft
from agentic._replay.matching import LiveInputs, Matcher, SavedInputs
from agentic._replay.new_calls import NewCalls
from agentic._replay.order import POLL, Order, Progress, identity
from agentic._replay.pairing import Pairing, signature
from agentic._replay.playback import Playback, await_cancelling
from agentic._replay.requests import Requests, is_of_its_sort
from agentic._replay.restore import NotRestorable
from agentic._replay.secrets import follow_masked_arguments
from agentic._replay.stand_ins import LOSSES, StandIn
from agentic._replay.unseen import UnseenTools
from agentic._replay.unskippable import why_unskippable
from agentic._store.chain import Chain
from agentic._tracing.run import TracedRun, run_of
from agentic._tracing.waiting import Waiting
from agentic._tree.messages import Prompt
from agentic._tree.node import Node, Recovers
from agentic_exporters.support.guard import logger
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True
Body = Callable[..., Any] | None
"""What to call in place of a decorated function. None lets the function itself run."""


@dataclass
class _LiveCall:
    """A call of a tool that waits for the recovery's decision."""

    node: Node
    run: TracedRun
    fn: Callable[..., Any]
    is_async: bool
    inputs: LiveInputs


class Recovery:
    """An `agentic._llm.intercept.Interceptor` for one live run. Any thread may ask it."""

    def __init__(self, history: History, chain: Chain, first: str, choices: Choices, comparer: Comparer) -> None:
        self._history = history
        self._chain = chain
        self._first = first
        self._choices = choices
        self._comparer = comparer
        self._matcher = Matcher(comparer, history.tool_use.tools, history.tool_use.dispatchers)
        self._lock = threading.RLock()
        self.stopper = Stopper()
        self._progress = Progress(lambda message: logger.warning("agentic: %s", message))
        self._pairings = [Pairing(run.root, comparer) for run in history.runs]
        self._requests = [
            Requests(pairing, comparer, run.key) for pairing, run in zip(self._pairings, history.runs, strict=True)
        ]
        self._orders = [Order(pairing, self._progress) for pairing in self._pairings]
        self._tools = ToolsLeft(history, self._progress, self._matcher)
        self._model_calls = ModelCallsLeft(history, self._progress, comparer)
        self._unseen = UnseenTools(history, self._progress, choices, self.stopper)
        self._new = NewCalls(history, self._tools, self._unseen, self._progress, choices, self.stopper, self._lock)
        tools = history.tool_use.tools
        self._tool_names = {node.name for node in tools}
        plain = [
            node for run in history.runs for node in run.root.walk() if node not in tools and node.recorded.has_run
        ]
        self._plain_names = {node.name for node in plain}
        self._plain_calls = {signature(node, comparer) for node in plain if node.name in self._tool_names}
        self._why_no_new_call = history.gap  # while this is set, a new call runs only if `rerun` names it
        self._first_time_calls: set[Node] = set()  # the running tools that no earlier run had started
        self._is_listed = False
        self.run: TracedRun | None = None

    # What the tracer asks.

    def run_begins(self, run: TracedRun, name: str) -> None:
        with self._lock:
            latest = self._history.runs[-1].root
            if self.run is None and name == latest.name:
                self.run = run
                run.interceptor = self
                run.go_on_from(Recovers(latest.trace_id, latest.span_id, self._first, self._is_caught_up()))

    def knows_as_tool(self, node: Node) -> bool:
        return self._history.tool_use.has_function_of(node)

    def allow_stray_tool(self, node: Node) -> None:
        if not self._choices.lets_run(node.name):
            raise self.stopper.stop(
                f"{node.path} is in doubt: it was called on a thread that is in no run, so no record can show "
                f"whether it ran before. The call is {stops.call_text(node)}. Give the thread its work with "
                f"agentic.bind(). If the tool is safe to repeat, pass rerun={[*self._choices.rerun, node.name]}"
            )

    def allow_other_process(self, caller: Node | None, function: str) -> None:
        self.stopper.check()
        is_inside_tool = caller is not None and any(each.live.is_tool for each in (caller, *caller.ancestors()))
        if not (is_inside_tool or self._choices.lets_run(function)):  # a tool that runs has been let run whole
            raise self.stopper.stop(stops.other_process(caller, function, self._choices.rerun))

    def allow(self, request: UnrecordedRequest) -> None:
        if request.asks_model:
            self.stopper.check()
            self._unseen.check_are_decorated()
            self._check_offered_tools(request.node, request.tools, "the saved run doesn't have such requests")
            self._new.note_request(None)

    def stand_in(self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool) -> Waiting[Body]:
        run = self._own_run(node)
        if run is None:
            return self._decide_outside_the_run(node, fn, is_async) if node.live.is_tool else None
        if node.parent is None:
            self._check_root(node, fn)
            self._unseen.check_before_running(None)
        if not node.live.is_tool:
            return None
        self.stopper.check()
        call = _LiveCall(node, run, fn, is_async, LiveInputs(node, self._comparer, fn))
        effect = yield from self._claim(call)
        if effect is not None:
            return (yield from self._decide_recorded(call, effect))
        if self._is_plain(node):
            return self._let_run(call)
        return (yield from self._decide_new(call))

    def answer(self, question: Question, is_ambiguous: bool) -> Waiting[Answering | None]:
        node = question.node
        self.stopper.check()
        self._unseen.check_are_decorated()
        if node is None or self._own_run(node) is None:
            self._check_offered_tools(node, _offered(question), "its run is apart from the one that is recovered")
            return None
        answering = yield from self._answer_from_record(question, node)
        if answering is None:
            if why := self._history.why_requests_are_missing():
                self._check_offered_tools(node, _offered(question), why)
            self._new.note_request(question)
        return answering

    def has_succeeded(self) -> bool:
        """Whether the root has succeeded. If it never came to a recorded call that the user hasn't named, it stops."""
        if self.run is None or self.run.root.status != "success":
            return False
        left = [(each.label, stops.call_text(each.node)) for each in self._new.blocking()]
        left += [(each.label, stops.asked_text(each.asked)) for each in self._unseen.blocking()]
        if unnamed := [call for call in left if call[0] not in self._choices.results]:
            self.stopper.stop(stops.unclaimed(unnamed))
        return self.stopper.message is None

    # The root.

    def _check_root(self, node: Node, fn: Callable[..., Any]) -> None:
        """Refuse a root with other arguments. Those that the saved one changed on its way are left out."""
        runs = self._history.runs
        number = next((number for number, run in enumerate(runs) if run.root.recorded.has_run), 0)
        saved = runs[number].root
        inputs = SavedInputs(saved, self._comparer, runs[number].key)
        difference = self._matcher.difference(inputs, LiveInputs(node, self._comparer, fn), with_function=False)
        own_state = [name for name in saved.recorded.changed or () if name.partition(".")[0] == "self"]
        difference.changed = [name for name in difference.changed if name not in own_state]
        if saved.recorded.format < 3:  # it has no digests of a root
            difference.unreadable = []
        if saved.recorded.format < 3 or self._history.has_succeeded_since(number):
            difference.secret = []
        if not difference.is_none():
            node.recorded.has_run = False
            raise self.stopper.stop(stops.other_root(node.name, difference))

    # A call that the record has.

    def _claim(self, call: _LiveCall) -> Waiting[Effect | None]:
        """Take the recorded call that this one repeats. None if it is new."""
        since = time.monotonic()
        with self._lock:
            parents = [call.node.parent and pairing.saved(call.node.parent) for pairing in self._pairings]
            effect = self._tools.same_as(call.inputs, lambda effect: effect.node.parent is parents[effect.run])
            if effect is not None:
                return self._take(effect, call)
            effect = self._tools.same_as(call.inputs)
        # One under another parent may be for another thread or task, which has yet to come to it.
        while effect is not None and not self._progress.has_stalled(since):
            self.stopper.check()
            yield POLL
            with self._lock:
                effect = self._tools.same_as(call.inputs)
        with self._lock:
            effect = effect and self._tools.same_as(call.inputs)
            return effect and self._take(effect, call)

    def _take(self, effect: Effect, call: _LiveCall) -> Effect:
        self._progress.taken[identity(effect.node)] = call.node
        return effect

    def _decide_recorded(self, call: _LiveCall, effect: Effect) -> Waiting[Body]:
        saved = effect.outcome
        has_result = effect.label in self._choices.results
        try:
            stand_in = self._recorded_outcome(call, effect)
        except NotRestorable as problem:
            doubt = str(problem)
        else:
            if saved.status == "success" or not has_result:
                self._reuse(call, effect)
                if not was_cancelled(saved):
                    return stand_in.function(self._turn(effect), call.is_async)
                yield from await_cancelling(saved)
                call.node.recorded.reused = ""
            doubt = "it was cancelled then, and hasn't been this time"
        if has_result:
            with self._lock:
                self._progress.take(effect.node, call.node)
            body = self._give(call, identity(effect.node), effect.label, self._turn(effect))
            self._settle(call.run, effect)
            return body
        if not self._choices.lets_run(call.node.name, effect.label):
            if saved.status == "success" and not saved.recorded.closed_early:
                message = stops.took_effect(effect.label, effect.node, doubt)
            else:
                message = stops.unknown_outcome(effect.label, effect.node, doubt, self._choices.rerun)
            raise self.stopper.stop(message, unsaved=stops.bound_data(call.node, call.run.snapshotter.redactor))
        self._unseen.check_before_running(effect.node)
        if effect.node.status == "running":  # so it would have ended after all that was recorded
            yield from self._turn(effect)
        return self._let_run_in_place_of(call, effect)

    def _recorded_outcome(self, call: _LiveCall, effect: Effect) -> StandIn:
        """Raises `NotRestorable`, with the reason, if the call is in doubt."""
        saved = effect.outcome
        if effect.doubt and not (effect.is_paused and _is_pause(saved, call.fn)):
            raise NotRestorable(effect.doubt)
        difference = self._tools.difference(effect, call.inputs)
        if difference.secret and self._history.has_succeeded_since(effect.run):
            # Its key is gone. Taking it for the same call repeats nothing, as long as no new call runs after it.
            difference.secret = []
            self._why_no_new_call = "the saved run has succeeded, so the secrets in its calls can't be compared"
        if not difference.is_none():
            raise NotRestorable(stops.difference_text(difference))
        changed = self._matcher.changed_by(saved)
        if saved is effect.node:
            changed += self._matcher.lost_closure_changes(self._tools.inputs(effect), call.inputs)
        if why := why_unskippable(saved, changed):
            raise NotRestorable(why)
        if effect.may_rerun and self._choices.lets_run(call.node.name, effect.label):
            raise NotRestorable("its failure may have ended the run")
        if was_cancelled(saved) and not call.is_async:
            raise NotRestorable("it was cancelled before its end")
        if saved.status == "error" and not isinstance(rebuild(saved), Exception):  # as by gevent's timeout
            raise NotRestorable(f"it had started, and was stopped before its end ({saved.error_type})")
        if saved.status == "success" and saved.recorded.has_values and not saved.recorded.fidelity:
            raise NotRestorable(LOSSES[""])
        stand_in = StandIn(saved, call.fn)
        if stand_in.fidelity != "exact":
            raise NotRestorable(LOSSES[stand_in.fidelity])
        return stand_in

    def _turn(self, effect: Effect) -> Waiting[None]:
        return self._orders[effect.run].turn(effect.node, effect.node)

    def _reuse(self, call: _LiveCall, effect: Effect) -> None:
        with self._lock:
            if not was_cancelled(effect.outcome):
                self._progress.take(effect.node, call.node)
            follow_masked_arguments(effect.node, call.node, self._comparer)
            call.run.reuse(call.node, effect.outcome)
            self._settle(call.run, effect)

    # A call that the record doesn't have.

    def _is_plain(self, node: Node) -> bool:
        """Whether a call that is handed a tool call is known not to run it itself, as a guard or a router is."""
        if node.kind == "tool" or node.recorded.tool_call_id:
            return False
        if node.name in self._tool_names:
            return signature(node, self._comparer) in self._plain_calls
        return node.name in self._plain_names

    def _decide_new(self, call: _LiveCall) -> Waiting[Body]:
        node, choices = call.node, self._choices
        call_id, label = self._claim_named(call)
        if label in choices.results:
            body = self._give(call, call_id or node.span_id, label, _at_once())
            self._settle(call.run, None)
            return body
        if label in choices.rerun:
            return self._let_run(call, call_id)
        if choices.lets_run(node.name):
            return self._let_run_in_place_of(call, (yield from self._new.replace(node)))
        why = self._why_no_new_call or (yield from self._new.wait_until_safe(call.inputs))
        if why:
            label = self._history.labels.propose(node.span_id, node.path)
            bound = stops.bound_data(node, call.run.snapshotter.redactor)
            raise self.stopper.stop(stops.new_call(label, node, why, choices.rerun), NewCallError, bound)
        replaced = self._new.replace_failed(node)
        if replaced is None:
            self._first_time_calls.add(node)
        return self._let_run_in_place_of(call, replaced)

    def _claim_named(self, call: _LiveCall) -> tuple[str, str]:
        """The id and the label by which the user may have named a new call. The id is empty if no run has it."""
        with self._lock:
            if (unseen := self._unseen.claim(call.node)) is not None:
                return unseen.asked.id, unseen.label
            if (held := self._new.claim_held(call.inputs)) is not None:
                return identity(held.node), held.label
        return "", self._history.labels.propose(call.node.span_id, call.node.path)

    def _decide_outside_the_run(self, node: Node, fn: Callable[..., Any], is_async: bool) -> Body:
        self.stopper.check()
        if node.path in self._choices.results:
            return StandIn.of_result(self._choices.results[node.path], fn).function(_at_once(), is_async)
        if not self._choices.lets_run(node.name, node.path):
            why = f"it is in a run of its own, apart from that of {self._history.runs[-1].root.name}"
            raise self.stopper.stop(stops.unknown_outcome(node.path, node, why, self._choices.rerun))
        return None

    # The two ways out of a doubt.

    def _give(self, call: _LiveCall, call_id: str, label: str, turn: Waiting[None]) -> Body:
        call.run.give(call.node, call_id)
        return StandIn.of_result(self._choices.results[label], call.fn).function(turn, call.is_async)

    def _let_run_in_place_of(self, call: _LiveCall, effect: Effect | None) -> Body:
        return self._let_run(call, identity(effect.node) if effect else "", effect)

    def _let_run(self, call: _LiveCall, replaces: str = "", effect: Effect | None = None) -> Body:
        """Put the call's start in the journal. `replaces` is the id of the recorded call that it runs in place of."""
        self.stopper.check()
        call.run.let_run(call.node, replaces)
        self._settle(call.run, effect)
        self._commit(call.run)
        self._new.note_running_tool(call.node)
        return None

    # Model calls.

    def _answer_from_record(self, question: Question, node: Node) -> Waiting[Answering | None]:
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
                if question.call.source == "runtime":
                    self._unseen.check_before_runtime(paired)
                return None
        self._unseen.check_before_reply(recorded)
        turn = self._orders[number].turn(recorded, saved)
        if not is_answered:
            yield from turn if recorded.status == "running" else ()
        elif was_cancelled(recorded):
            question.call.reused = identity(recorded)
            yield from await_cancelling(recorded)
            question.call.reused = ""
        else:
            question.call.reused = identity(recorded)
            return Playback(recorded, saved, turn, lambda problem: self.stopper.stop(f"{node.path}: {problem}"))
        return None

    def _check_offered_tools(self, node: Node | None, names: Sequence[str], why: str) -> None:
        if node is None:
            self._unseen.check_offered("a request to a model", names, why)
        elif self._first_time_calls.isdisjoint((node, *node.ancestors())):
            self._unseen.check_offered(node.path, names, why)

    # The live run's own file.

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
                    raise_if_interruption()
                    raise self.stopper.stop(
                        f"this recovery can't be added to the run's list of them ({error})"
                    ) from None
                self._is_listed = True
        return run

    def _settle(self, run: TracedRun, effect: Effect | None) -> None:
        """After the call that stands for it has been marked, so that no journal is caught up without that mark."""
        with self._lock:
            if effect is not None:
                self._tools.settle(effect)
            if self._is_caught_up():
                run.catch_up()

    def _is_caught_up(self) -> bool:
        """Whether the live run's file says all that the earlier ones say of tools."""
        return self._tools.are_all_settled() and not self._history.gap and not self._unseen.blocking()

    def _commit(self, run: TracedRun) -> None:
        if not run.commit():
            raise self.stopper.stop(
                "the journal can't be written, so a later recovery wouldn't know what this one did. "
                "Make room in the log folder, and recover again"
            )


def _at_once() -> Waiting[None]:
    yield from ()


def _offered(question: Question) -> list[str]:
    """The names of the functions that an SDK's request offers. A `Runtime` runs its own tools as decorated calls."""
    tools = question.asked.tools if isinstance(question.asked, Prompt) else []
    return [str(tool.get("name")) for tool in tools if tool.get("type") == "function"]


def _is_pause(saved: Node, fn: Callable[..., Any]) -> bool:
    return StandIn(saved, fn).is_pause
