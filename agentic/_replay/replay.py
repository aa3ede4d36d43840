"""A `replay()` block: a live run must ask what the saved one did, and nothing reaches a model."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal

from agentic._render.request_diff import unified
from agentic._replay import stops
from agentic._replay.comparison import Comparer
from agentic._replay.errors import ReplayError, was_cancelled
from agentic._replay.matching import Difference, LiveInputs, Matcher, SavedInputs
from agentic._replay.order import Order, Progress, assign_unique_ids, identity
from agentic._replay.pairing import Pairing, signature
from agentic._replay.playback import Playback, await_cancelling, what_is_missing
from agentic._replay.requests import Requests, is_of_its_sort
from agentic._replay.restore import NotRestorable
from agentic._replay.secrets import follow_masked_arguments
from agentic._replay.stand_ins import LOSSES, StandIn
from agentic._replay.tool_use import ToolUse
from agentic._replay.unskippable import why_unskippable
from agentic._runtime.intercept import Answering, Question, UnrecordedRequest
from agentic._tracing.run import Run, run_of
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node

Tools = Literal["live", "recorded"] | Sequence[str]
_AMBIGUOUS = "several replay() blocks are open, and this thread is in none: start it with bind()"
_MAX_LISTED = 10
_TRACER_FRAME = True


class _Following:
    """One live run, on its way through the saved one."""

    def __init__(self, saved_root: Node, comparer: Comparer, warn: Callable[[str], None]) -> None:
        self.pairing, self.progress = Pairing(saved_root, comparer), Progress(warn)
        self.requests, self.order = Requests(self.pairing, comparer), Order(self.pairing, self.progress)
        self.has_answered_tool = False
        self.other_root = ""
        """How the root's arguments differ from the recorded ones, which may be what decided a tool's result."""


class Replay:
    """An `agentic._runtime.intercept.Interceptor`. Any thread may ask it."""

    def __init__(self, recorded: Node, tools: Tools, comparer: Comparer, rerun: Sequence[str], partial: bool) -> None:
        self._root = recorded
        self._tools = tools
        self._comparer = comparer
        self._rerun = rerun
        self._is_partial = partial
        self._lock = threading.RLock()
        self._runs: dict[object, _Following] = {}
        self.mismatch: ReplayError | None = None
        """The first error, in case the agent catches it."""
        self._warnings: dict[str, None] = {}
        assign_unique_ids([recorded])
        self._tool_use = ToolUse([recorded])
        self._tool_names = {node.name for node in self._tool_use.tools}
        self._matcher = Matcher(comparer, self._tool_use.tools, self._tool_use.dispatchers)
        self._check_run()

    def finish(self) -> None:
        """Make the checks that had to wait for the end."""
        for following in self._runs.values():
            if problem := following.requests.broken_assumption():
                self._fail(problem)
            if following.other_root and following.has_answered_tool and not self._is_partial:
                self._fail(following.other_root)
        if not self._is_partial:
            repeats = [each for each in self._runs.values() if self._root in each.pairing.live]
            for following in repeats or [_Following(self._root, self._comparer, self._warnings.setdefault)]:
                self._check_all_are_claimed(following)

    def warn(self) -> None:
        """Not at once, since a test may turn warnings into exceptions, which the agent would get."""
        for message in self._warnings:
            warnings.warn(f"agentic: {message}", stacklevel=4)

    def run_begins(self, run: Run, name: str) -> None:
        """Each root of the saved one's name starts from the top."""

    def knows_as_tool(self, node: Node) -> bool:
        if isinstance(self._tools, str):
            return self._tools == "recorded" and self._tool_use.has_function_of(node)
        return node.name in self._tools

    def allow_stray_tool(self, node: Node) -> None:
        """A replay answers the calls of every thread, so none is stray."""

    def allow_other_process(self, caller: Node | None, function: str) -> None:
        is_answered = self._tools == "recorded" if isinstance(self._tools, str) else function in self._tools
        is_inside_tool = caller is not None and any(each.kind == "tool" for each in (caller, *caller.ancestors()))
        if is_answered and not is_inside_tool and function not in self._rerun:
            raise self._fail(stops.other_process(caller, function, self._rerun))

    def allow(self, request: UnrecordedRequest) -> None:
        what = "asks a model through a client that isn't recorded" if request.asks_model else "is no model call"
        where = f"{request.node.path}: " if request.node else ""
        raise self._fail(
            f"{where}{request.method} {request.path} {what}, and a replay lets no request out. "
            'Make it in a function with kind="tool", and replay with tools="recorded"'
        )

    def stand_in(
        self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool
    ) -> Waiting[Callable[..., Any] | None]:
        yield from ()
        may_be_answered = self._may_be_answered(node)
        if is_ambiguous:
            if may_be_answered:
                raise self._fail(_AMBIGUOUS)
            return None
        inputs = LiveInputs(node, self._comparer, fn)
        with self._lock:
            following = self._following(node)
            following.progress.move()
            if node.parent is None and node.name == self._root.name:
                following.other_root = self._how_root_differs(inputs)
            if not may_be_answered:
                following.pairing.saved(node)
                return None
            saved = self._saved_tool(following, inputs)
            if saved is not None and not self._is_answered(saved) and self._is_same(saved, inputs):
                return None  # it is handed a tool call, but doesn't run the tool itself
            if saved is None:
                self._check_not_inside_reused(following, node)
            if saved is None or identity(saved) in following.progress.taken:
                raise self._fail(f"{node.path}: the saved run has no such call (its root is {self._root.path})")
            self._check_same(saved, inputs)
            stand_in = self._outcome(saved, node, fn)
            if stand_in is None:
                following.progress.taken[identity(saved)] = node
                return None
            following.progress.take(saved, node)
            following.has_answered_tool = True
        follow_masked_arguments(saved, node, self._comparer)
        if (run := run_of(node)) is not None:
            run.tree.reuse(node, saved)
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
            if not saved.record.captured:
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
        self._check_no_unseen_tool(recorded, where)
        question.call.reused = identity(recorded)
        if (run := run_of(node)) is not None:
            run.is_replay = True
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
            if saved is not None and saved.record.reused and not saved.record.has_run:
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

    def _check_no_unseen_tool(self, recorded: LLMCall, where: str) -> None:
        """Fail in place of handing over a reply that would make the program run a tool which can't be answered."""
        for node in self._tool_use.no_longer_decorated(recorded):
            if self._is_answered(node) and node.name not in self._rerun:
                raise self._fail(stops.no_longer_decorated(node))
        for asked in self._tool_use.unseen.values():
            name = asked.call.name
            is_wanted = self._tools == "recorded" if isinstance(self._tools, str) else name in self._tools
            if asked.model_call is recorded and is_wanted and name not in self._rerun:
                raise self._fail(
                    f"{where}: its reply asks for {stops.asked_text(asked)}, and no decorated function stands for "
                    f'that, so it would really run. Put @agentic_function(kind="tool") on {name} and record the run '
                    f'again. If it is safe to run, pass rerun={[*self._rerun, name]}; tools="live" runs every tool'
                )

    def _check_all_are_claimed(self, following: _Following) -> None:
        """Fail if a recorded model call or tool has not been made."""
        left = []
        taken = following.progress.taken
        for node in self._root.walk():
            is_tool = self._is_answered(node) or node.kind == "tool"
            was_made = identity(node) in taken or node in following.pairing.live
            if is_tool and _has_ended(node) and (node.record.has_run or node.record.reused) and not was_made:
                left.append(node.path)
            asked = [call for call in node.llm_calls if call.source != "span" and not call.within]
            for number, call in enumerate(asked, 1):
                if _has_ended(call) and identity(call) not in taken:
                    left.append(f"{node.path}, model call {number}")
        if left:
            more = f"; and {len(left) - _MAX_LISTED} more" if len(left) > _MAX_LISTED else ""
            self._fail(
                f"the saved run has calls that weren't made: {'; '.join(left[:_MAX_LISTED])}{more}. "
                "If the test covers only a part of the run, pass partial=True"
            )

    def _how_root_differs(self, inputs: LiveInputs) -> str:
        saved = SavedInputs(self._root, self._comparer)
        changed = self._matcher.difference(saved, inputs, with_function=False).changed
        if arguments := [name for name in changed if name.partition(".")[0] in inputs.values]:
            return f"{self._root.path} isn't the call that was recorded: {stops.difference_text(Difference(arguments))}"
        return ""

    def _may_be_answered(self, live: Node) -> bool:
        """Whether a live call is one to answer. For one that isn't of `kind="tool"`, the record has the last word."""
        if isinstance(self._tools, str):
            is_tool = live.kind == "tool" or (live.live.is_tool and live.name in self._tool_names)
            return self._tools == "recorded" and is_tool
        return live.name in self._tools

    def _is_answered(self, saved: Node) -> bool:
        if isinstance(self._tools, str):
            return self._tools == "recorded" and saved in self._tool_use.tools
        return saved.name in self._tools

    def _saved_tool(self, following: _Following, inputs: LiveInputs) -> Node | None:
        """The saved call that a live one repeats. Of concurrent callers that look alike, any may have made it."""
        saved = following.pairing.saved(inputs.node, lambda each: self._is_same(each, inputs))
        if saved is None or saved.parent is None or saved.parent.parent is None:
            return saved
        if identity(saved) not in following.progress.taken and self._is_same(saved, inputs):
            return saved
        alike = signature(saved.parent, self._comparer)
        callers = (each for each in saved.parent.parent.children if signature(each, self._comparer) == alike)
        unclaimed = (each for caller in callers for each in caller.children if each.name == saved.name)
        unclaimed = (each for each in unclaimed if identity(each) not in following.progress.taken)
        return next((each for each in unclaimed if self._is_same(each, inputs)), saved)

    def _is_same(self, saved: Node, inputs: LiveInputs) -> bool:
        return not self._matcher.difference(SavedInputs(saved, self._comparer), inputs).changed

    def _following(self, node: Node) -> _Following:
        if (run := node.live.run) not in self._runs:
            self._runs[run] = _Following(self._root, self._comparer, self._warnings.setdefault)
        return self._runs[run]

    def _check_same(self, saved: Node, inputs: LiveInputs) -> None:
        """Fail unless the call is shown to be the saved one. Secrets aren't compared: a test has keys of its own."""
        recorded = SavedInputs(saved, self._comparer)
        difference = self._matcher.difference(recorded, inputs)
        path = inputs.node.path
        if arguments := [name for name in difference.changed if name in recorded.values or name in inputs.values]:
            both = (recorded.arguments, inputs.arguments)
            then, now = ([f"{name}={each[name][:2000]}" for name in arguments if name in each] for each in both)
            raise self._fail(
                f"{path}: the arguments differ from the recorded ones. If they change by themselves, "
                f"pass ignore={arguments}\n" + "\n".join(unified(then, now, ("recorded", "now")))
            )
        # Without digests, the file has nothing more that could be compared.
        has_digests = saved.record.format >= 3 and saved.record.digests is not None
        unreadable = difference.unreadable if has_digests and inputs.node.name not in self._rerun else []
        if difference.changed or unreadable:
            reason = stops.difference_text(Difference(difference.changed, unreadable))
            raise self._fail(f"{path} isn't shown to be the recorded call: {reason}")

    def _outcome(self, saved: Node, node: Node, fn: Callable[..., Any]) -> StandIn | None:
        """None if the record can't give it, and `rerun` lets the tool run."""
        try:
            if saved.status == "running" or not (saved.record.has_run or saved.record.reused):
                raise NotRestorable("the saved run stops during this call")
            if why := why_unskippable(saved, self._matcher.changed_by(saved)):
                raise NotRestorable(why)
            stand_in = StandIn(saved, fn)
        except NotRestorable as problem:
            if node.name in self._rerun or saved.path in self._rerun:
                return None
            advice = f"If it is safe to run in a test, pass rerun={[*self._rerun, node.name]}"
            raise self._fail(f"{node.path}: {problem}. {advice}") from None
        if stand_in.fidelity == "masked":
            self._warnings[f"{node.path}: {LOSSES['masked']}"] = None
        return stand_in

    def _turn(self, following: _Following, saved: Node, node: Node) -> Waiting[None]:
        if was_cancelled(saved):
            yield from await_cancelling(saved)
            raise self._fail(f"{node.path}: the recorded call was cancelled, and this one was not")
        if saved.record.closed_early:
            raise self._fail(f"{node.path}: the recorded generator was closed here, so it has no more")
        yield from following.order.turn(saved, saved)

    def _fail(self, message: str) -> ReplayError:
        error = ReplayError(message)
        self.mismatch = self.mismatch or error
        return error


def _has_ended(saved: Node | LLMCall) -> bool:
    """Whether it came to its own end. One that was cancelled may not even start this time."""
    return saved.status in ("success", "error")
