"""The policy of `recover()`: take from the record what it has, do the rest, and stop where that may not be safe.

Each call is looked for anywhere in the chain of saved runs (see `index.py`). `results` and `rerun` are the user's
arguments to `recover()`. In each list, the first case that fits decides.

A tool call that the record has (`_decide_recorded`):

1. Its outcome is certain: give that again. Only a failure can be overruled, by `results`.
2. It is in doubt (see `_certain_outcome`), and `results` names it: give the user's result.
3. It is in doubt, and `rerun` names it or its tool: run it.
4. Otherwise, stop.

A tool call that the record doesn't have (`_decide_new`). It might be a recorded call in a changed form.

1. The record shows that its function only looks at a model's tool call, as a guard does: run it.
2. `results` names it: give the user's result.
3. `rerun` names it: run it.
4. `rerun` names its tool: run it, in place of a recorded call of that tool if one is left over.
5. The record is complete, and has no call that this one might repeat (see `new_calls.py` and `twins.py`): run it.
6. Otherwise, stop.

A model call (`answer`):

1. It could lead to a tool that no decorated function stands for, and that may have run (see `unseen.py`): stop.
2. The record has the same request, with an outcome that can be given again: give that.
3. Otherwise, ask the model.

Any other decorated function runs again, but a root with other arguments stops (`_check_root`).
At the end, a recorded tool call that nothing came for stops too, unless `results` or `rerun` names it (`finish`).
To *stop* is to raise `RecoveryError`. After that, no tool runs and no model is asked.

An *effect* is a recorded tool call (see `history.py`). Its *label* is the name by which stops, `results` and `rerun`
refer to it. A method that returns `Waiting` yields the seconds to pause for, while other calls take their turn.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from agentic._replay import media, stops
from agentic._replay.comparison import Comparer
from agentic._replay.errors import NewCallError, NotRestorable
from agentic._replay.history import Effect, History
from agentic._replay.identity import identity
from agentic._replay.index import Index
from agentic._replay.inputs import LiveInputs, Matcher
from agentic._replay.new_calls import NewCalls
from agentic._replay.order import POLL
from agentic._replay.playback import Playback, await_cancelling
from agentic._replay.recovery_file import RecoveryFile
from agentic._replay.reused_tools import mark_as_reused
from agentic._replay.saved_errors import rebuild, was_cancelled
from agentic._replay.stand_ins import LOSSES, StandIn, follow_masked_arguments, why_unskippable
from agentic._replay.stops import Choices, Stopper
from agentic._replay.twins import Twins
from agentic._replay.unseen import UnseenTools
from agentic._runtime.intercept import Interceptor, ModelRequest, RecordedAnswer, UnrecordedRequest
from agentic._store.chain import Chain
from agentic._store.legacy import format_of
from agentic._tracing.questions import ask_again, has_inner_work
from agentic._tracing.run import Run, run_of
from agentic._tracing.waiting import Waiting
from agentic._tree.messages import Prompt
from agentic._tree.node import Node
from agentic_exporters.support.guard import logger
from agentic_exporters.support.locks import new_lock

_TRACER_FRAME = True
Body = Callable[..., Any] | None
"""What to call in place of a decorated function. None lets the function itself run."""


@dataclass
class _LiveCall:
    """A call of a tool that waits for the recovery's decision."""

    node: Node
    run: Run
    fn: Callable[..., Any]
    is_async: bool
    inputs: LiveInputs
    mix_up: str = ""
    """Why the call may have been mixed up with an earlier one that had another client. Empty if it can't have been."""


class Recovery(Interceptor):
    """The interceptor of one `recover()` block, which recovers one live run. Any thread may call it.

    `first` is the id of the chain's first run.
    """

    def __init__(self, history: History, chain: Chain, first: str, choices: Choices, comparer: Comparer) -> None:
        self.run: Run | None = None
        """The live run, once the block has called the root."""
        self.stopper = Stopper()
        self._history = history
        self._choices = choices
        self._comparer = comparer
        self._lock = new_lock()
        self._matcher = Matcher(comparer, history.tool_use.tools, history.tool_use.dispatchers)
        self._index = Index(history, self._matcher, lambda message: logger.warning("agentic: %s", message))
        self._unseen = UnseenTools(self._index, choices, self.stopper)
        self._new = NewCalls(self._index, self._unseen, choices, self.stopper, self._lock)
        self._twins = Twins(self._index)
        self._file = RecoveryFile(self._index, self._unseen, chain, first, self.stopper, self._lock)
        self._why_record_is_incomplete = history.gap  # while this is set, a new call runs only if `rerun` names it
        self._first_time_calls: set[Node] = set()  # the tools that run now, and that no earlier run had started
        for effect in history.effects.values():
            if effect.replaced_by is not None:  # in an earlier recovery, so no call waits for its end
                self._index.replace(effect, effect.replaced_by)

    # Decorated calls

    def stand_in(self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool) -> Waiting[Body]:
        run = self._enter_run(node)
        if run is None:
            return self._decide_in_another_run(node, fn, is_async)
        if node.parent is None:
            self._unseen.check_frameworks()
            self._check_root(node, fn)
            self._unseen.check_before_running(None)
        if not node.live.is_tool:
            return None
        self.stopper.check()
        call = _LiveCall(node, run, fn, is_async, LiveInputs(node, self._comparer, fn))
        effect = yield from self._take_same_call(call)
        if effect is None:
            return (yield from self._decide_new(call))
        return (yield from self._decide_recorded(call, effect))

    def _decide_recorded(self, call: _LiveCall, effect: Effect) -> Waiting[Body]:
        """Decide on a tool call that the record has. The numbers are those at the top of this file."""
        has_result = effect.label in self._choices.results
        is_overruled = has_result and effect.outcome.status != "success"
        try:  # 1
            stand_in = self._certain_outcome(call, effect)
            if not is_overruled:
                return (yield from self._reuse(call, effect, stand_in))
        except NotRestorable as problem:
            doubt = str(problem)
        if has_result:  # 2
            return self._give_for_recorded(call, effect)
        if self._choices.lets_run(call.node.name, effect.label):  # 3
            return (yield from self._run_again(call, effect))
        message = stops.in_doubt(effect, doubt, self._choices.rerun)  # 4
        raise self.stopper.stop(message, unsaved=stops.bound_data(call.node, call.run.snapshotter.redactor))

    def _decide_new(self, call: _LiveCall) -> Waiting[Body]:
        """Decide on a tool call that the record doesn't have. The numbers are those at the top of this file."""
        node = call.node
        if self._new.only_looks_at_tool_call(node):  # 1
            return self._let_run(call)
        call_id, label = self._name_new_call(call)
        if label in self._choices.results:  # 2
            return self._give(call, call_id or node.span_id, label, None)
        if label in self._choices.rerun:  # 3
            return self._let_run(call, call_id)
        if self._choices.lets_run(node.name):  # 4
            replaced = yield from self._new.replace_left_over(node)
            return self._let_run_in_place_of(call, replaced)
        doubt = self._why_record_is_incomplete
        if self._new.skipped_in_earlier_attempt(call.inputs):
            doubt = "LangGraph repeats this call, and the graph or task inside it, which was skipped, would start anew"
        if not doubt:
            doubt = yield from self._new.wait_until_safe(call.inputs)
        with self._lock:
            mix_up = self._twins.meet(call.inputs, None)
        if not (doubt or mix_up):  # 5
            return self._let_new_call_run(call)
        label = self._history.labels.propose(node.span_id, node.path)  # 6
        if mix_up:
            raise self.stopper.stop(f"{label} is in doubt: {mix_up}", NewCallError)
        message = stops.new_call(label, node, doubt, self._choices.rerun)
        raise self.stopper.stop(message, NewCallError, stops.bound_data(node, call.run.snapshotter.redactor))

    def _decide_in_another_run(self, node: Node, fn: Callable[..., Any], is_async: bool) -> Body:
        """Decide on a call outside the recovered run. No record has it, so a tool is always in doubt."""
        if not node.live.is_tool:
            return None
        self.stopper.check()
        if node.path in self._choices.results:
            return StandIn.of_result(self._choices.results[node.path], fn).function(_at_once(), is_async)
        if self._choices.lets_run(node.name, node.path):
            return None
        why = f"it is in a run of its own, apart from that of {self._history.runs[-1].root.name}"
        raise self.stopper.stop(stops.unknown_outcome(node.path, node, why, self._choices.rerun))

    def _certain_outcome(self, call: _LiveCall, effect: Effect) -> StandIn:
        """Return a recorded tool call's outcome. Raise `NotRestorable`, with the reason, if the call is in doubt."""
        saved = effect.outcome

        # The record doesn't show how the call ended.
        if effect.doubt and not (effect.is_paused and StandIn(saved, call.fn).is_pause):
            raise NotRestorable(effect.doubt)

        # Nothing shows that the live call has the same inputs.
        difference = self._index.difference(effect.node, call.inputs, effect.run)
        if difference.secret and self._history.has_succeeded_since(effect.run):
            # Its key is gone. Taking it for the same call repeats nothing, as long as no new call runs after it.
            difference.secret = []
            self._why_record_is_incomplete = (
                "the saved run has succeeded, so the secrets in its calls can't be compared"
            )
        if not difference.is_empty():
            raise NotRestorable(stops.difference_text(difference))
        if call.mix_up and not self._history.has_succeeded_since(effect.run):
            raise NotRestorable(call.mix_up)

        # The tool did more to the program than return.
        why = why_unskippable(saved, self._matcher.changed_by(saved))
        if why:
            raise NotRestorable(why)

        # The call failed, in a way that shouldn't simply be repeated.
        if effect.may_rerun and self._choices.lets_run(call.node.name, effect.label):
            raise NotRestorable("its failure may have ended the run")
        if was_cancelled(saved) and not call.is_async:
            raise NotRestorable("it was cancelled before its end")
        if saved.status == "error" and not isinstance(rebuild(saved), Exception):  # as by gevent's timeout
            raise NotRestorable(f"it had started, and was stopped before its end ({saved.error_type})")

        # The outcome can't be restored exactly.
        if saved.status == "success" and saved.record.captured and not saved.record.fidelity:
            raise NotRestorable(LOSSES[""])
        stand_in = StandIn(saved, call.fn)
        if stand_in.fidelity != "exact":
            raise NotRestorable(LOSSES[stand_in.fidelity])

        # A skipped graph saves no checkpoint, so the tool's next attempt would start it anew and repeat its effects.
        if stand_in.is_pause and has_inner_work(saved) and not self._history.has_ended_later(effect):
            raise NotRestorable(
                "it ran a graph or a task and was paused. Those can go on only if the tool runs again, "
                f"so pass rerun={[*self._choices.rerun, saved.name]}: the tools inside it are still answered"
            )

        # The tool changed its closure, in a way that the outcome doesn't repeat.
        saved_inputs = self._index.inputs(effect.node, effect.run)
        stand_in.lacking = self._matcher.lacking_changes(saved, saved_inputs, call.inputs)
        why = why_unskippable(saved, self._matcher.lost_closure_changes(saved, stand_in.restores))
        if why:
            raise NotRestorable(why)
        return stand_in

    def _check_root(self, node: Node, fn: Callable[..., Any]) -> None:
        """Stop a root that has other arguments. The attributes that the saved root changed itself are left out."""
        runs = self._history.runs
        number = next((number for number, run in enumerate(runs) if run.root.record.has_run), 0)
        saved = runs[number].root
        live = LiveInputs(node, self._comparer, fn)
        difference = self._matcher.difference(self._index.inputs(saved, number), live, with_function=False)
        own_state = [name for name in saved.record.changed or () if name.partition(".")[0] == "self"]
        difference.changed = [name for name in difference.changed if name not in own_state]
        has_digests = format_of(saved.record).has_input_digests
        if not has_digests:
            difference.unreadable = []
        if not has_digests or self._history.has_succeeded_since(number):
            difference.secret = []
        if not difference.is_empty():
            node.record.has_run = False
            raise self.stopper.stop(stops.other_root(node.name, difference))

    # Model calls

    def answer(self, question: ModelRequest, is_ambiguous: bool) -> Waiting[RecordedAnswer | None]:
        node = question.node
        self.stopper.check()
        self._unseen.check_are_decorated()
        if node is None or self._enter_run(node) is None:
            self._check_offered_tools(node, _offered(question), "its run is apart from the one that is recovered")
            return None
        answering = yield from self._answer_from_record(question, node)
        if answering is not None:
            return answering
        why = self._history.why_requests_are_missing(question.is_from_sdk)
        if why:
            self._check_offered_tools(node, _offered(question), why)
        self._new.note_request(question)
        return None

    def _answer_from_record(self, question: ModelRequest, node: Node) -> Waiting[RecordedAnswer | None]:
        """Return the recorded answer to a request. None if the model is to be asked."""
        with self._lock:
            paired = self._index.pair(node)
            saved = self._index.model_call_anywhere(question, node, paired)
            if saved is None:
                if question.call.source == "runtime":
                    self._unseen.check_before_runtime(paired)
                return None
            recorded = saved.call
            has_answer = self._history.answers.get(identity(recorded)) is recorded
            if has_answer:
                self._index.skip_model_call(saved, question.call)
            else:
                self._index.take(recorded, question.call)
        self._unseen.check_before_reply(recorded)
        turn = self._index.model_call_turn(saved)
        if not has_answer:
            if recorded.status == "running":  # so it would have ended after all that was recorded
                yield from turn
            return None
        question.call.reused = identity(recorded)
        if was_cancelled(recorded):
            yield from await_cancelling(recorded)
            question.call.reused = ""  # it hasn't been cancelled this time
            return None
        return Playback(recorded, saved.caller, turn, lambda problem: self.stopper.stop(f"{node.path}: {problem}"))

    def _check_offered_tools(self, node: Node | None, names: Sequence[str], why: str) -> None:
        """Check the tools of a request that the record may lack. No earlier run made one inside a first-time call."""
        if node is None:
            self._unseen.check_offered("a request to a model", names, why)
        elif self._first_time_calls.isdisjoint((node, *node.ancestors())):
            self._unseen.check_offered(node.path, names, why)

    # The end of the block

    def finish(self) -> bool:
        """Stop if the root has succeeded without coming to a recorded call. Return whether the recovery succeeded."""
        if self.run is None or not self.run.tree.started or self.run.tree.root.status != "success":
            return False
        owed = self._new.describe_blocking()
        unnamed = [(label, text) for label, text in owed if label not in self._choices.results]
        if unnamed:
            self.stopper.stop(stops.unclaimed(unnamed))
        return self.stopper.message is None

    # The rest of what the tracer asks

    def run_begins(self, run: Run, name: str) -> None:
        with self._lock:
            if self.run is None and name == self._history.runs[-1].root.name:
                self.run = run
                run.interceptor = self
                self._file.begin(run)
                media.record_as(self._history.runs[0].root, run)

    def knows_as_tool(self, node: Node) -> bool:
        return self._history.tool_use.has_function_of(node)

    def allow_stray_tool(self, node: Node) -> None:
        if not self._choices.lets_run(node.name):
            raise self.stopper.stop(stops.stray_tool(node, self._choices.rerun))

    def allow_other_process(self, caller: Node | None, function: str) -> None:
        self.stopper.check()
        is_inside_tool = caller is not None and any(node.live.is_tool for node in (caller, *caller.ancestors()))
        if not (is_inside_tool or self._choices.lets_run(function)):  # a tool that runs has been let run whole
            raise self.stopper.stop(stops.other_process(caller, function, self._choices.rerun))

    def allow(self, request: UnrecordedRequest) -> None:
        if request.asks_model:
            self.stopper.check()
            self._unseen.check_are_decorated()
            self._check_offered_tools(request.node, request.tools, "the saved run doesn't have such requests")
            self._new.note_request(None)

    # Finding a call in the record

    def _enter_run(self, node: Node) -> Run | None:
        """Pair a call of the recovered run, and return that run. None if the call is in another run.

        The chain lists the run before any of its calls does anything.
        """
        run = run_of(node)
        if run is None or run is not self.run:
            return None
        with self._lock:
            self._index.pair(node)
            self._index.progress.move()
            self._file.add_to_chain(run)
        return run

    def _take_same_call(self, call: _LiveCall) -> Waiting[Effect | None]:
        """Take the recorded call that a live one repeats, and return it. None if the live call is new."""
        index = self._index
        since = time.monotonic()
        with self._lock:
            effect = index.tool_under_same_parent(call.inputs)
            if effect is not None:
                self._take(call, effect)
                return effect
            effect = index.tool_anywhere(call.inputs)
        # A match under another parent may be for another thread or task, which has yet to come to it.
        while effect is not None and not index.progress.has_stalled(since):
            self.stopper.check()
            yield POLL
            with self._lock:
                effect = index.tool_anywhere(call.inputs)
        if effect is None:
            return None
        with self._lock:
            effect = index.tool_anywhere(call.inputs)
            if effect is not None:
                self._take(call, effect)
            return effect

    def _take(self, call: _LiveCall, effect: Effect) -> None:
        # In this order, an error in the check leaves the saved call for a retry, which would otherwise look new.
        call.mix_up = self._twins.meet(call.inputs, effect)
        self._index.take(effect.node, call.node)

    def _name_new_call(self, call: _LiveCall) -> tuple[str, str]:
        """Return the id and the label by which the user may have named a new call. The id is empty if no run has it."""
        with self._lock:
            unseen = self._unseen.claim(call.node)
            if unseen is not None:
                return unseen.asked.id, unseen.label
            held = self._new.claim_held(call.inputs)
            if held is not None:
                return identity(held.node), held.label
        return "", self._history.labels.propose(call.node.span_id, call.node.path)

    # Carrying out a decision

    def _reuse(self, call: _LiveCall, effect: Effect, stand_in: StandIn) -> Waiting[Body]:
        """Give a call its recorded outcome. Raise `NotRestorable` if that was a cancellation which doesn't recur."""
        saved = effect.outcome
        with self._lock:
            if not was_cancelled(saved):
                self._index.skip_tool(effect.node, call.node)
            follow_masked_arguments(effect.node, call.node, self._comparer)
            mark_as_reused(call.run, call.node, saved)
            if has_inner_work(saved):
                self._new.note_skipped_graph(call.inputs, saved)
            self._file.settle(call.run, effect)
        if was_cancelled(saved):
            yield from await_cancelling(saved)
            call.node.record.reused = ""
            raise NotRestorable("it was cancelled then, and hasn't been this time")
        return stand_in.function(self._index.tool_turn(effect.node, effect.run), call.is_async)

    def _give_for_recorded(self, call: _LiveCall, effect: Effect) -> Body:
        """Give a recorded call the result that the user has passed for it."""
        with self._lock:
            self._index.skip_tool(effect.node, call.node)
        return self._give(call, identity(effect.node), effect.label, effect)

    def _give(self, call: _LiveCall, call_id: str, label: str, effect: Effect | None) -> Body:
        """Give a call the result that `results` has under this label. `effect` is its record, if it has one."""
        turn = _at_once() if effect is None else self._index.tool_turn(effect.node, effect.run)
        call.run.tree.give(call.node, call_id)
        saved = None if effect is None else effect.node
        earlier = self._new.skipped_in_earlier_attempt(call.inputs)
        if saved is None and earlier is not None:
            ask_again(earlier, is_repeat=True)
        body = StandIn.of_result(self._choices.results[label], call.fn, saved).function(turn, call.is_async)
        self._file.settle(call.run, effect)
        return body

    def _run_again(self, call: _LiveCall, effect: Effect) -> Waiting[Body]:
        """Let a recorded call that is in doubt run."""
        self._unseen.check_before_running(effect.node)
        if effect.node.status == "running":  # so it would have ended after all that was recorded
            yield from self._index.tool_turn(effect.node, effect.run)
        return self._let_run_in_place_of(call, effect)

    def _let_new_call_run(self, call: _LiveCall) -> Body:
        """Let a new call run that repeats nothing. It may be the fixed form of a failed call that `rerun` names."""
        replaced = self._new.replace_failed(call.node)
        if replaced is None:
            self._first_time_calls.add(call.node)
        return self._let_run_in_place_of(call, replaced)

    def _let_run_in_place_of(self, call: _LiveCall, effect: Effect | None) -> Body:
        if effect is None:
            return self._let_run(call)
        return self._let_run(call, identity(effect.node), effect)

    def _let_run(self, call: _LiveCall, replaces: str = "", effect: Effect | None = None) -> Body:
        """Put the call's start in the journal. `replaces` is the id of the recorded call that it runs in place of."""
        self.stopper.check()
        call.run.tree.let_run(call.node, replaces)
        self._file.settle(call.run, effect)
        self._file.commit(call.run)
        self._new.note_running_tool(call.node)
        return None


def _at_once() -> Waiting[None]:
    """Return the turn of a call that waits for no other."""
    yield from ()


def _offered(question: ModelRequest) -> list[str]:
    """Return the names of the functions that an SDK's request offers. A `Runtime` runs its tools as decorated calls."""
    tools = question.asked.tools if isinstance(question.asked, Prompt) else []
    return [str(tool.get("name")) for tool in tools if tool.get("type") == "function"]
