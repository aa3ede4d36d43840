"""The policy of `replay()`: a live run must make the calls that the saved one made, and no request reaches a model.

Each call is looked for in its own place in the saved run (see `index.py`).

- On a match, the call gets its saved outcome. If that can't be given, it fails, unless `rerun` lets the tool run.
- A tool that `rerun` names also runs if it asked a model, so that the calls inside it are checked.
- On a mismatch, the call raises `ReplayError`.
- At the end, a saved call that wasn't made is a `ReplayError` too, unless the replay is `partial`.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agentic import _checks as check
from agentic._render.request_diff import unified
from agentic._replay import media, stops
from agentic._replay.comparison import Comparer
from agentic._replay.errors import NotRestorable, ReplayError
from agentic._replay.history import History, SavedRun
from agentic._replay.identity import identity
from agentic._replay.index import Index, SavedModelCall
from agentic._replay.inputs import Difference, LiveInputs, Matcher, has_digests
from agentic._replay.playback import Playback, tool_ending, what_is_missing
from agentic._replay.reused_tools import has_chat_inside
from agentic._replay.stand_ins import LOSSES, StandIn, follow_masked_arguments, why_unskippable
from agentic._runtime.intercept import Interceptor, ModelRequest, RecordedAnswer, UnrecordedRequest
from agentic._tracing.run import Run, run_of
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic_exporters.support.locks import new_lock

Tools = Literal["live", "recorded"] | Sequence[str]
"""Which functions a replay answers: none, every tool, or the functions with these names."""
OUTSIDE_ANY_CALL = "a Runtime was called outside any @agentic_function, where nothing is recorded"
_AMBIGUOUS = "several replay() blocks are open, and this thread is in none: start it with bind()"
_MAX_LISTED = 10
_TRACER_FRAME = True


def checked_tools(tools: Tools) -> Tools:
    """Check the argument `tools`, and return the value to use."""
    accept = check.one_of(("live", "recorded")) if isinstance(tools, str) else check.names
    checked: Tools = accept("tools", tools)
    return checked


@dataclass
class _LiveRun:
    """The state of one live run. A block may start several, and each repeats the saved run from the top."""

    index: Index
    has_answered_tool: bool = False
    root_difference: str = ""
    """How the root's arguments differ from the recorded ones, which may be what decided a tool's result."""


class Replay(Interceptor):
    """The interceptor of one `replay()` block. Any thread may call it."""

    def __init__(self, recorded: Node, tools: Tools, comparer: Comparer, rerun: Sequence[str], partial: bool) -> None:
        self.mismatch: ReplayError | None = None
        """The first error, in case the agent catches it."""
        self._root = recorded
        self._tools = tools
        self._rerun = rerun
        self._is_partial = partial
        self._history = History([SavedRun(recorded)])
        self.frameworks = self._history.frameworks
        self._tool_use = self._history.tool_use
        self._tool_names = {node.name for node in self._tool_use.tools}
        self._matcher = Matcher(comparer, self._tool_use.tools, self._tool_use.dispatchers)
        self._lock = new_lock()
        self._runs: dict[object, _LiveRun] = {}
        self._warnings: dict[str, None] = {}  # an ordered set
        self._check_saved_run()

    # Decorated calls

    def stand_in(
        self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool
    ) -> Waiting[Callable[..., Any] | None]:
        yield from ()  # a replay decides without waiting
        may_be_answered = self._may_be_answered(node)
        if is_ambiguous:
            if may_be_answered:
                raise self._fail(_AMBIGUOUS)
            return None
        inputs = LiveInputs(node, self._matcher.comparer, fn)
        with self._lock:
            live_run = self._live_run(node)
            index = live_run.index
            index.progress.move()
            if node.parent is None and node.name == self._root.name:
                live_run.root_difference = self._root_difference(index, inputs)
            if not may_be_answered:
                index.pair(node)
                return None
            saved = self._match_tool(index, inputs)
            if saved is None:
                return None
            stand_in = self._saved_outcome(saved, node, fn)
            if stand_in is None:
                self._check_no_mask(inputs)
                index.take(saved, node)
                return None
            stand_in.lacking = self._matcher.lacking_changes(saved, index.inputs(saved), inputs)
            index.skip_tool(saved, node)
            live_run.has_answered_tool = True
        follow_masked_arguments(saved, node, self._matcher.comparer)
        run = run_of(node)
        if run is not None:
            run.tree.reuse(node, saved)
        ending = tool_ending(saved, index.tool_turn(saved), lambda problem: self._fail(f"{node.path}: {problem}"))
        return stand_in.function(ending, is_async)

    def _match_tool(self, index: Index, inputs: LiveInputs) -> Node | None:
        """Return the saved tool call that a live call repeats, or raise. None if the call turns out to be no tool."""
        node = inputs.node
        saved = index.tool_in_place(inputs)
        if saved is not None and saved.record.is_never_a_tool:  # as when a guardrail had answered in the tool's place
            saved = None
        if saved is None:
            self._check_not_inside_reused(index, node)
        elif not self._is_answered(saved) and not index.difference(saved, inputs).changed:
            return None  # it is handed a tool call, but doesn't run the tool itself
        if saved is None or index.is_taken(saved):
            raise self._fail(f"{node.path}: the saved run has no such call (its root is {self._root.path})")
        self._check_same_inputs(index, saved, inputs)
        return saved

    def _check_same_inputs(self, index: Index, saved: Node, inputs: LiveInputs) -> None:
        """Fail unless the call is shown to be the saved one. Secrets aren't compared: a test has keys of its own."""
        recorded = index.inputs(saved)
        difference = index.difference(saved, inputs)
        path = inputs.node.path
        arguments = [name for name in difference.changed if name in recorded.values or name in inputs.values]
        if arguments:
            then = _argument_lines(recorded.arguments, arguments)
            now = _argument_lines(inputs.arguments, arguments)
            raise self._fail(
                f"{path}: the arguments differ from the recorded ones. If they change by themselves, "
                f"pass ignore={arguments}\n" + "\n".join(unified(then, now, ("recorded", "now")))
            )
        unreadable = difference.unreadable if has_digests(saved) and inputs.node.name not in self._rerun else []
        if difference.changed or unreadable:
            reason = stops.difference_text(Difference(difference.changed, unreadable))
            raise self._fail(f"{path} isn't shown to be the recorded call: {reason}")

    def _saved_outcome(self, saved: Node, node: Node, fn: Callable[..., Any]) -> StandIn | None:
        """Return a saved tool's outcome, or raise. None if the tool is to run, which `rerun` must allow."""
        may_run = node.name in self._rerun or saved.path in self._rerun
        if may_run and has_chat_inside(saved):
            return None
        try:
            if saved.status == "running" or not (saved.record.has_run or saved.record.reused):
                raise NotRestorable("the saved run stops during this call")
            why = why_unskippable(saved, self._matcher.changed_by(saved))
            if why:
                raise NotRestorable(why)
            stand_in = StandIn(saved, fn)
        except NotRestorable as problem:
            if may_run:
                return None
            advice = f"If it is safe to run in a test, pass rerun={[*self._rerun, node.name]}"
            raise self._fail(f"{node.path}: {problem}. {advice}") from None
        if stand_in.fidelity == "masked":
            self._add_warning(f"{node.path}: {LOSSES['masked']}")
        return stand_in

    def _check_no_mask(self, inputs: LiveInputs) -> None:
        """Fail in place of running a tool with `[redacted]` in its arguments."""
        masked = inputs.masked_arguments()
        if masked:
            raise self._fail(stops.masked_arguments(inputs.node.path, masked))

    def _root_difference(self, index: Index, inputs: LiveInputs) -> str:
        arguments = index.changed_root_arguments(inputs)
        if not arguments:
            return ""
        return f"{self._root.path} isn't the call that was recorded: {stops.difference_text(Difference(arguments))}"

    # Model calls

    def answer(self, question: ModelRequest, is_ambiguous: bool) -> Waiting[RecordedAnswer | None]:
        yield from ()  # a replay decides without waiting
        node = question.node
        if is_ambiguous:
            raise self._fail(_AMBIGUOUS)
        for name in self._history.untraced_frameworks():
            raise self._fail(stops.untraced_framework(name))
        if node is None:
            raise self._fail(OUTSIDE_ANY_CALL)
        with self._lock:
            index = self._live_run(node).index
            saved, where = self._match_model_call(index, question, node)
            index.skip_model_call(saved, question.call)
        missing = what_is_missing(saved.call, saved.caller)
        if missing:
            raise self._fail(f"{where}: {missing}")
        self._check_no_unseen_tool(saved.call, where)
        question.call.reused = identity(saved.call)
        run = run_of(node)
        if run is not None:
            run.is_replay = True
        turn = index.model_call_turn(saved)
        return Playback(saved.call, saved.caller, turn, lambda problem: self._fail(f"{where}: {problem}"))

    def _match_model_call(self, index: Index, question: ModelRequest, node: Node) -> tuple[SavedModelCall, str]:
        """Return the saved model call that a live one repeats, and its name in messages. Raise if there is none."""
        caller = index.call_in_place(node)
        calls = [] if caller is None else index.model_calls_in_place(question, caller)
        untaken = [saved for saved in calls if not index.is_taken(saved.call)]
        where = f"{node.path}, model call {len(calls) - len(untaken) + 1}"
        if not calls:
            self._check_not_inside_reused(index, node)
        if caller is None:
            raise self._fail(f"{where}: the saved run has no such call (its root is {self._root.path})")
        if not caller.record.captured:
            raise self._fail(f"{where}: it was saved with its values left out")
        if not untaken:
            advice = ". Record it with agentic.instrument()" if question.call.source == "sdk" and not calls else ""
            raise self._fail(f"{where}: the saved run has only {len(calls)} there{advice}")
        match = index.next_model_call(question, calls)
        if match is None:
            difference = index.request_difference(question, untaken[0])
            raise self._fail(f"{where}: the request differs from the recorded one\n{difference}")
        return match, where

    def _check_no_unseen_tool(self, recorded: LLMCall, where: str) -> None:
        """Fail in place of handing over a reply that would make the program run a tool which can't be answered."""
        for node in self._tool_use.no_longer_decorated(recorded):
            if self._is_answered(node) and node.name not in self._rerun:
                raise self._fail(stops.no_longer_decorated(node))
        for asked in self._tool_use.unseen_in(recorded):
            name = asked.call.name
            if name in self._rerun and asked.has_mask():
                raise self._fail(stops.masked_arguments(f"{where}: {name}", ["its arguments"]))
            if self._must_not_run(name):
                raise self._fail(
                    f"{where}: its reply asks for {stops.asked_text(asked)}, and no decorated function stands for "
                    f'that, so it would really run. Put @agentic_function(kind="tool") on {name} and record the run '
                    f'again. If it is safe to run, pass rerun={[*self._rerun, name]}; tools="live" runs every tool'
                )

    # The rest of what the tracer asks

    def run_begins(self, run: Run, name: str) -> None:
        """Have the run record values as the saved run did. It gets its index at its first call."""
        media.record_as(self._root, run)

    def knows_as_tool(self, node: Node) -> bool:
        if isinstance(self._tools, str):
            return self._tools == "recorded" and self._tool_use.has_function_of(node)
        return node.name in self._tools

    def allow_stray_tool(self, node: Node) -> None:
        """Do nothing: a replay answers the calls of every thread, so none is stray."""

    def allow_other_process(self, caller: Node | None, function: str) -> None:
        is_inside_tool = caller is not None and any(node.kind == "tool" for node in (caller, *caller.ancestors()))
        if self._must_not_run(function) and not is_inside_tool:
            raise self._fail(stops.other_process(caller, function, self._rerun))

    def allow(self, request: UnrecordedRequest) -> None:
        what = "asks a model through a client that isn't recorded" if request.asks_model else "is no model call"
        where = f"{request.node.path}: " if request.node else ""
        raise self._fail(
            f"{where}{request.method} {request.path} {what}, and a replay lets no request out. "
            'Make it in a function with kind="tool", and replay with tools="recorded"'
        )

    # The end of the block

    def finish(self) -> None:
        """Make the checks that had to wait for the end. A failure is left in `mismatch`."""
        for live_run in self._runs.values():
            problem = live_run.index.broken_assumption()
            if problem:
                self._fail(problem)
            if live_run.root_difference and live_run.has_answered_tool and not self._is_partial:
                self._fail(live_run.root_difference)
        if not self._is_partial:
            indexes = [run.index for run in self._runs.values() if run.index.is_paired(self._root)]
            for index in indexes or [self._new_index()]:
                self._check_all_were_made(index)

    def warn(self) -> None:
        """Issue the warnings. They wait for the end, as a test may turn them into exceptions that the agent catches."""
        for message in self._warnings:
            warnings.warn(f"agentic: {message}", stacklevel=4)

    def _check_all_were_made(self, index: Index) -> None:
        """Fail if a recorded model call or tool has not been made."""
        missing = []
        for node in self._root.walk():
            is_tool = self._is_answered(node) or node.kind == "tool"
            was_made = index.is_taken(node) or index.is_paired(node)
            if is_tool and _has_ended(node) and (node.record.has_run or node.record.reused) and not was_made:
                missing.append(node.path)
            model_calls = [call for call in node.llm_calls if call.source != "span" and not call.within]
            for number, call in enumerate(model_calls, 1):
                if _has_ended(call) and not index.is_taken(call):
                    missing.append(f"{node.path}, model call {number}")
        if missing:
            more = f"; and {len(missing) - _MAX_LISTED} more" if len(missing) > _MAX_LISTED else ""
            self._fail(
                f"the saved run has calls that weren't made: {'; '.join(missing[:_MAX_LISTED])}{more}. "
                "If the test covers only a part of the run, pass partial=True"
            )

    # What the saved run can't answer

    def _check_saved_run(self) -> None:
        if not isinstance(self._tools, str):
            for name in set(self._tools).difference(node.name for node in self._root.walk()):
                self._add_warning(f"tools names {name!r}, but the saved run has no call of it")
        if {call.source for call in self._reachable_model_calls()} == {"span"}:
            raise ReplayError(
                "this run's model calls were reported by other instrumentation, whose spans don't hold the whole "
                "request and reply. Record it again with agentic.instrument()"
            )

    def _reachable_model_calls(self) -> Iterator[LLMCall]:
        """Yield the saved model calls that are inside no answered tool."""
        pending = [self._root]
        while pending:
            node = pending.pop()
            if not self._is_answered(node):
                yield from node.llm_calls
                pending += node.children

    def _check_not_inside_reused(self, index: Index, node: Node) -> None:
        """Fail if the saved run is a recovery that skipped this call, or one around it."""
        for live in (node, *node.ancestors()):
            saved = index.call_in_place(live)
            if saved is not None and saved.record.reused and not saved.record.has_run:
                advice = "Record the run again" if live.name in self._rerun else f"Add {live.name!r} to tools"
                raise self._fail(
                    f"{live.path}: the saved run reused this call from an earlier one, and so has nothing of what "
                    f"happens inside it. {advice}"
                )

    # What `tools` and `rerun` say

    def _may_be_answered(self, live: Node) -> bool:
        """Whether a live call is one to answer. For one that isn't of `kind="tool"`, the record has the last word."""
        if isinstance(self._tools, str):
            is_tool = live.kind == "tool" or (live.live.is_tool and live.name in self._tool_names)
            return self._tools == "recorded" and is_tool
        return live.name in self._tools

    def _is_answered(self, saved: Node) -> bool:
        """Whether a repeat of this saved call gets its outcome from the record."""
        if isinstance(self._tools, str):
            return self._tools == "recorded" and saved in self._tool_use.tools
        return saved.name in self._tools

    def _must_not_run(self, name: str) -> bool:
        """Whether the user expects a tool of this name never to run."""
        if name in self._rerun:
            return False
        if isinstance(self._tools, str):
            return self._tools == "recorded"
        return name in self._tools

    # The block's state

    def _live_run(self, node: Node) -> _LiveRun:
        run = node.live.run
        if run not in self._runs:
            self._runs[run] = _LiveRun(self._new_index())
        return self._runs[run]

    def _new_index(self) -> Index:
        return Index(self._history, self._matcher, self._add_warning)

    def _add_warning(self, message: str) -> None:
        self._warnings[message] = None

    def _fail(self, message: str) -> ReplayError:
        """Return the error to raise, and remember it if it is the first."""
        error = ReplayError(message)
        if self.mismatch is None:
            self.mismatch = error
        return error


def _argument_lines(arguments: dict[str, str], names: list[str]) -> list[str]:
    return [f"{name}={arguments[name][:2000]}" for name in names if name in arguments]


def _has_ended(saved: Node | LLMCall) -> bool:
    """Whether a saved call came to its own end. A call that was cancelled may not even start this time."""
    return saved.status in ("success", "error")
