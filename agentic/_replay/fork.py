"""The policy of `fork()`: take from a saved run what still matches, ask the model the rest, and cause no effect.

Each call is looked for anywhere in the saved run (see `index.py`). In each list, the first case that fits decides.

A model call (`answer`):

1. The record has the same request, from before `at`, with a reply that can be given again: give that.
2. Otherwise, ask the model.

Either way, a reply that would make the program run an undecorated tool is refused (see `fork_replies.py`).

A tool call (`_decide`):

1. The record has the same call, with an outcome that can be given again: give that. But if `live` names the tool, and
   the saved call asked a model, run it: only so are the model calls inside it tried.
2. `stubs` has a function for the tool: call that.
3. `live` names the tool: run it, unless its arguments hold `[redacted]`.
4. The record has the same call, but fewer times: give the last outcome once more.
5. Otherwise, refuse.

A `Runtime` may always tell the model that its tool call was invalid, as that runs no tool.

To *refuse* is to raise `ReplayError`. The agent may catch that, so after it no tool runs and no model is asked.
"""

import difflib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agentic._replay import media, stops
from agentic._replay.errors import NotRestorable, ReplayError
from agentic._replay.fork_options import ForkOptions
from agentic._replay.fork_replies import ReplyGuard
from agentic._replay.forked import Divergence, Forked, Reason
from agentic._replay.history import History, SavedRun
from agentic._replay.identity import identity
from agentic._replay.index import Index, SavedModelCall
from agentic._replay.inputs import Difference, LiveInputs, Matcher, has_digests
from agentic._replay.playback import Playback, await_cancelling, finish_reason, tool_ending, what_is_missing
from agentic._replay.reused_tools import has_chat_inside, mark_as_reused
from agentic._replay.saved_errors import was_cancelled
from agentic._replay.stand_ins import LOSSES, StandIn, follow_masked_arguments, why_unskippable
from agentic._replay.stubs import Stub
from agentic._runtime.intercept import Interceptor, ModelRequest, RecordedAnswer, UnrecordedRequest
from agentic._runtime.request import Request
from agentic._runtime.tools.toolbox import only_reports_invalid_call
from agentic._tracing import registry
from agentic._tracing.model_call import current_model_call
from agentic._tracing.run import Run, run_of
from agentic._tracing.step import block
from agentic._tracing.tracer import tracer
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall
from agentic._tree.messages import Message, Prompt
from agentic._tree.node import Node
from agentic._tree.record import Forks
from agentic.context import Context
from agentic_exporters.support.locks import new_lock

_TRACER_FRAME = True
_AMBIGUOUS = "several fork() or replay() blocks are open, and this thread is in none: start it with agentic.bind()"
_WITHOUT_EFFECT = ("/moderations", "/count_tokens", "/input_tokens", ":countTokens")  # what an SDK may POST to
_NUMBER_IN_PATH = re.compile(r"_\d+(?=/|$)")
Body = Callable[..., Any] | None
"""What to call in place of a decorated function. None lets the function itself run."""
InputCheck = Callable[[Node], str]
"""Given a live call, returns why the input of its run isn't the saved one, or an empty text."""


@dataclass
class _LiveRun:
    """The state of one live run. A block may start several, and each is matched with the saved run from the top."""

    run: Run
    index: Index
    has_diverged: bool = False
    reused_tools: list[Node] = field(default_factory=list)  # saved calls, in the order in which they were reused


class Fork(Interceptor):
    """The interceptor of one `fork()` block. Any thread may call it."""

    def __init__(self, saved: Context, options: ForkOptions, check_input: InputCheck | None = None) -> None:
        self.result = Forked(saved)
        self.mismatch: ReplayError | None = None
        """The first error, in case the agent catches it."""
        self.warnings: dict[str, None] = {}  # an ordered set
        self.tools_that_ran: list[str] = []
        self._root = saved
        self._options = options
        self._check_input = check_input
        self._history = History([SavedRun(saved)], options.also_tools)
        self.frameworks = self._history.frameworks
        self._tool_use = self._history.tool_use
        self._tool_names = {node.name for node in self._tool_use.tools}
        self._matcher = Matcher(options.comparer, self._tool_use.tools, self._tool_use.dispatchers)
        self._replies = ReplyGuard(self._tool_use, options, self._matcher.tool_call_ids)
        self._lock = new_lock()
        self._runs: dict[Run, _LiveRun] = {}
        self._known_names = {node.name for node in saved.walk()}  # of functions and tools, to find misspelt ones
        self._allowed: set[Node] = set()  # the live calls of tools that really run, or whose stubs do
        self._tool_loop_turns: set[str] = set()  # the span ids of model calls whose `Runtime` runs the tools
        self._ask_from = math.inf  # saved model calls that began at this time or later aren't reused
        self._around_at: set[Node] = set()  # the saved tools that must run for the live run to come to `at`
        if options.at is not None:
            self._find_at(options.at)

    def _find_at(self, path: str) -> None:
        nodes = {node.path: node for node in self._root.walk()}
        if path not in nodes:
            similar = difflib.get_close_matches(path, list(nodes)[:2000], 3, 0.3) or [self._root.path]
            raise ValueError(f"at: the saved run has no call with the path {path!r}. Try {', '.join(similar)}")
        at = nodes[path]
        self._ask_from = at.start_time
        around = list(at.ancestors())
        if any(node.llm_calls for node in at.walk()):
            around.append(at)
        self._around_at = self._tool_use.tools.intersection(around)
        for tool in self._around_at:
            if not self._options.is_named(tool.name):
                raise ValueError(
                    f"at: to ask the model again in {path}, the tool {tool.name} must really run. "
                    f"If it may, pass live={[*self._options.live, tool.name]}"
                )

    # Runs

    def run_begins(self, run: Run, name: str) -> None:
        """Take a run that the block's code starts, or that has the saved root's name and can be in no other block."""
        is_late = self not in tracer.interceptors.open  # a thread or a task has outlasted the block
        is_only_block = tracer.interceptors_of(None) == [self]
        if is_late or tracer.interceptors.is_inside(self) or (is_only_block and name == self._root.name):
            self.take(run)

    def take(self, run: Run) -> _LiveRun:
        """Make a run one of this fork's, unless it is already. It stays so even if it outlasts the block."""
        with self._lock:
            if run not in self._runs:
                index = Index(self._history, self._matcher, lambda message: None, expects_all=False)
                self._runs[run] = _LiveRun(run, index)
                run.interceptor = self
                run.is_replay = self._options.is_for_replay
                run.journal.forks = Forks(self._root.trace_id, self._root.span_id)
                media.record_as(self._root, run)
            return self._runs[run]

    def _live_run(self, node: Node | None) -> _LiveRun | None:
        run = run_of(node)
        return None if run is None else self._runs.get(run)

    def _stop_at_other_input(self, node: Node) -> None:
        """Stop the fork if `check_input` objects, so that no model is asked and no tool runs from now on."""
        problem = "" if self._check_input is None else self._check_input(node)
        if problem:
            self._fail(problem).is_outcome_lost = True

    # Decorated calls

    def knows_as_tool(self, node: Node) -> bool:
        return self._tool_use.has_function_of(node) or self._is_named_tool(node)

    def _is_named_tool(self, node: Node) -> bool:
        """Whether a model or the user has named this function as a tool. The saved root's function is none."""
        if node.parent is None and node.name == self._root.name:
            return False
        options = self._options
        if node.record.is_never_a_tool:  # such as a handoff, or an agent that is a tool
            return node.name in options.stubs
        return node.name in self._replies.asked_names or node.name in options.stubs or node.name in options.also_tools

    def stand_in(self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool) -> Waiting[Body]:
        yield from ()  # a fork decides without waiting
        self._known_names.add(node.name)
        if is_ambiguous:
            self.allow_stray_tool(node)
            return None
        run = run_of(node)
        is_tool = self._is_tool(node)
        if run is None or not (is_tool or run in self._runs):
            return None
        inputs = LiveInputs(node, self._options.comparer, fn)
        with self._lock:
            live_run = self.take(run)
            live_run.index.progress.move()
            if is_tool:
                self._stop_at_other_input(node)
            if is_tool and not self._options.always_runs(node.name):
                return self._decide(live_run, inputs, fn, is_async)
            live_run.index.pair(node)
            if node.parent is None and node.name == self._root.name:
                self._compare_root(live_run, inputs)
            if not is_tool:
                return None
            self._check_not_stopped(node)
            if node.name in self._options.stubs:
                return self._stub(node, fn, is_async)
            self._check_no_stub_was_meant(node)
            return self._let_run(node)

    def _check_no_stub_was_meant(self, tool: Node) -> None:
        """Refuse a tool that runs only because no stub has its name, if one seems to have that name misspelt."""
        if tool.name in self._options.live:
            return
        unknown = [name for name in self._options.stubs if name not in self._known_names]
        for name in difflib.get_close_matches(tool.name, unknown):
            if not registry.is_decorated(name):
                tool.record.has_run = False
                raise self._fail(
                    f"{tool.path}: stubs names {name!r}, which is no tool. If that isn't meant for {tool.name}, "
                    f"and {tool.name} may really run, pass live={[*self._options.live, tool.name]}"
                )

    def _is_tool(self, node: Node) -> bool:
        """Whether a live call is a tool's. One that is only handed a model's tool call, as a guard is, is not."""
        if node.kind == "tool" or self._is_named_tool(node):
            return True
        return node.live.is_tool and node.name in self._tool_names

    def _compare_root(self, live_run: _LiveRun, inputs: LiveInputs) -> None:
        arguments = live_run.index.changed_root_arguments(inputs)
        if arguments:
            self.result.divergences.append(Divergence(inputs.node.path, "other arguments", ", ".join(arguments)))

    def _decide(self, live_run: _LiveRun, inputs: LiveInputs, fn: Callable[..., Any], is_async: bool) -> Body:
        """Decide on a tool call. The numbers are those at the top of this file."""
        node = inputs.node
        index = live_run.index
        self._check_not_stopped(node)
        index.pair(node)
        effect = index.tool_under_same_parent(inputs) or index.tool_anywhere(inputs)
        problem = ""
        if effect is not None:  # 1
            try:
                stand_in = self._saved_outcome(index, effect.node, inputs, fn)
            except NotRestorable as error:
                problem = str(error)
                index.take(effect.node, node)
            else:
                if self._options.may_run(node.name) and has_chat_inside(effect.node):
                    self._check_no_mask(live_run, inputs)
                    return self._enter(live_run, effect.node, node)
                return self._reuse(live_run, effect.node, node, stand_in, is_async)
        if only_reports_invalid_call(fn):
            self._diverge_at_tool(live_run, node, "invalid call")
            return None
        if node.name in self._options.stubs:  # 2
            self._diverge_at_tool(live_run, node, "stubbed")
            return self._stub(node, fn, is_async)
        if self._options.may_run(node.name):  # 3
            self._check_no_mask(live_run, inputs)
            self._diverge_at_tool(live_run, node, "ran live")
            return self._let_run(node)
        if effect is None:  # 4
            for saved in reversed(live_run.reused_tools):
                is_repeatable = saved.name == node.name and saved.status != "cancelled"  # a pause would never end
                if is_repeatable and not self._tool_difference(index, saved, inputs):
                    return self._repeat(live_run, saved, node, StandIn(saved, fn), is_async)
        message = (  # 5
            f"{node.path}: {problem or self._why_no_match(index, inputs)}. The call is {stops.call_text(node)}. "
            + self._options.ways_out(node.name)
        )
        is_outcome_lost = effect is not None and not index.difference(effect.node, inputs).changed
        raise self._refusal(live_run, node, message, is_outcome_lost)

    def _refusal(self, live_run: _LiveRun, node: Node, message: str, is_outcome_lost: bool) -> ReplayError:
        """Mark a tool as refused, and return the error to raise. `is_outcome_lost` blames the saved run."""
        node.record.has_run = False
        self._diverge_at_tool(live_run, node, "refused")
        refusal = self._fail(message)
        refusal.is_outcome_lost = is_outcome_lost
        return refusal

    def _check_not_stopped(self, tool: Node) -> None:
        if self.mismatch is not None:
            tool.record.has_run = False
            raise ReplayError(str(self.mismatch))

    def _check_no_mask(self, live_run: _LiveRun, inputs: LiveInputs) -> None:
        """Refuse a tool that would really run with `[redacted]` in its arguments."""
        masked = inputs.masked_arguments()
        if masked:
            node = inputs.node
            advice = f"Pass stubs={{{node.name!r}: a_function}} in place of naming it as live"
            message = f"{stops.masked_arguments(node.path, masked)}. {advice}"
            raise self._refusal(live_run, node, message, is_outcome_lost=True)

    def _tool_difference(self, index: Index, saved: Node, inputs: LiveInputs) -> str:
        """Return why a live call isn't shown to be a saved one. Secrets aren't compared: a test has keys of its own."""
        difference = index.difference(saved, inputs)
        found = Difference(difference.changed, difference.unreadable if has_digests(saved) else [])
        return "" if found.is_empty() else stops.difference_text(found)

    def _why_no_match(self, index: Index, inputs: LiveInputs) -> str:
        name = inputs.node.name
        namesakes = [effect.node for effect in self._history.effects.values() if effect.node.name == name]
        if not namesakes:
            return "the saved run has no call of this tool"
        nearest = next((saved for saved in namesakes if not index.is_taken(saved)), namesakes[-1])
        difference = self._tool_difference(index, nearest, inputs)
        if not difference:
            return "the saved run has this call only inside another, which is answered from the record"
        return f"the saved run has no such call. It has {stops.call_text(nearest)}, but {difference}"

    def _saved_outcome(self, index: Index, saved: Node, inputs: LiveInputs, fn: Callable[..., Any]) -> StandIn:
        """Return a saved tool's outcome. Raise `NotRestorable`, with the reason, if it is not to be given."""
        if saved in self._around_at:
            raise NotRestorable("`at` is inside it")
        if saved.status == "running":
            raise NotRestorable("the saved run stops during this call")
        why = self._tool_difference(index, saved, inputs) or why_unskippable(saved, self._matcher.changed_by(saved))
        if why:
            raise NotRestorable(why)
        stand_in = StandIn(saved, fn)
        stand_in.lacking = self._matcher.lacking_changes(saved, index.inputs(saved), inputs)
        if stand_in.fidelity == "masked":
            self.warnings[f"{inputs.node.path}: {LOSSES['masked']}"] = None
        return stand_in

    def _enter(self, live_run: _LiveRun, saved: Node, node: Node) -> Body:
        """Run a tool whose call the record has. That is no divergence, though the calls inside it may be."""
        live_run.index.take(saved, node)
        if _has_tool_moved(live_run.index, saved, node):
            self._diverge_at_tool(live_run, node, "moved")
        return self._let_run(node)

    def _reuse(self, live_run: _LiveRun, saved: Node, node: Node, stand_in: StandIn, is_async: bool) -> Body:
        live_run.index.skip_tool(saved, node)
        live_run.reused_tools.append(saved)
        if node.name not in self.result.untried and has_chat_inside(saved):
            self.result.untried.append(node.name)
        follow_masked_arguments(saved, node, self._options.comparer)
        mark_as_reused(live_run.run, node, saved)
        if _has_tool_moved(live_run.index, saved, node):
            self._diverge_at_tool(live_run, node, "moved")
        turn = _until_diverged(live_run, live_run.index.tool_turn(saved))
        return stand_in.function(self._ending(saved, node, turn), is_async)

    def _repeat(self, live_run: _LiveRun, saved: Node, node: Node, stand_in: StandIn, is_async: bool) -> Body:
        mark_as_reused(live_run.run, node, saved)
        node.record.reused = node.span_id  # a rerun of the new run must take this for a call of its own
        self._diverge_at_tool(live_run, node, "repeated")
        return stand_in.function(self._ending(saved, node, _at_once()), is_async)

    def _ending(self, saved: Node, node: Node, turn: Waiting[None]) -> Waiting[None]:
        return tool_ending(saved, turn, lambda problem: self._fail(f"{node.path}: {problem}"))

    def _let_run(self, node: Node) -> Body:
        self._allowed.add(node)
        self.tools_that_ran.append(node.name)
        return None

    def _stub(self, node: Node, fn: Callable[..., Any], is_async: bool) -> Body:
        def fail(problem: str) -> ReplayError:
            return self._fail(f"{node.path}: {problem}")

        if fn is block:
            raise fail("it is a step, whose block can't be replaced by a stub as a decorated function's body can")
        self._allowed.add(node)
        return Stub(self._options.stubs[node.name], fn, fail).function(is_async)

    def _diverge_at_tool(self, live_run: _LiveRun, node: Node, reason: Reason) -> None:
        node.record.diverged = reason
        live_run.run.tree.touch(node)
        live_run.has_diverged = True
        self.result.divergences.append(Divergence(node.path, reason, stops.call_text(node)))

    # Model calls

    def answer(self, question: ModelRequest, is_ambiguous: bool) -> Waiting[RecordedAnswer | None]:
        node = question.node
        live_run = None if is_ambiguous else self._live_run(node)
        where = _name_of_model_call(node, question.call)
        if live_run is not None and node is not None:
            self._stop_at_other_input(node)
            if self.mismatch is not None:
                raise ReplayError(str(self.mismatch))
            answering = yield from self._answer_from_record(live_run, question, node, where)
            if answering is not None:
                return answering
        self._guard_live_call(question, where)
        return None

    def _answer_from_record(
        self, live_run: _LiveRun, question: ModelRequest, node: Node, where: str
    ) -> Waiting[RecordedAnswer | None]:
        """Return the recorded answer to a request. None if the model is to be asked."""
        index = live_run.index
        with self._lock:
            saved = index.model_call_anywhere(question, node, index.pair(node))
            saved = saved or index.model_call_of_any_caller(question)
            if saved is None:
                self._diverge_at_new_request(live_run, question, node, where)
                return None
            recorded = saved.call
            if not self._can_reuse(saved):
                index.take(recorded, question.call)
                self._diverge_at_model_call(live_run, question.call, Divergence(where, "asked again"))
                return None
            if _has_request_moved(index, saved, node):
                self._diverge_at_model_call(live_run, question.call, Divergence(where, "moved"))
            index.skip_model_call(saved, question.call)
        self._refuse_if(where, self._replies.problem_with_recorded(recorded))
        question.call.reused = identity(recorded)
        if was_cancelled(recorded):
            yield from await_cancelling(recorded)
            question.call.reused = ""  # it hasn't been cancelled this time
            self._diverge_at_model_call(live_run, question.call, Divergence(where, "asked again"))
            return None
        turn = _until_diverged(live_run, index.model_call_turn(saved))
        return Playback(recorded, saved.caller, turn, lambda problem: self._fail(f"{where}: {problem}"))

    def _can_reuse(self, saved: SavedModelCall) -> bool:
        """Whether a saved model call's outcome is to be given again. A reply is, even with a secret masked in it."""
        call = saved.call
        if max(call.start_time, saved.caller.start_time) >= self._ask_from:
            return False
        if self._history.answers.get(identity(call)) is call:
            return True
        if call.status == "error" and self._options.is_for_replay:
            return True
        is_whole = call.status == "success" and call.finish_reason != "abandoned"
        has_reply = call.reply is not None or finish_reason(call) is not None
        return is_whole and has_reply and saved.caller.record.captured and not what_is_missing(call, saved.caller)

    def _diverge_at_new_request(self, live_run: _LiveRun, question: ModelRequest, node: Node, where: str) -> None:
        """Note a request that the record lacks, with its difference from the saved request in its place."""
        index = live_run.index
        if not any(call is question.call for call in node.llm_calls) or question.call.within:
            return  # it is sent by a `Runtime`, whose own call has been noted
        caller = index.call_in_place(node)
        in_place = [] if caller is None else index.model_calls_in_place(question, caller)
        earlier = [call for call in node.llm_calls if call.source == question.call.source and not call.within]
        number = next(number for number, call in enumerate(earlier) if call is question.call)
        difference = index.request_difference(question, in_place[number]) if number < len(in_place) else ""
        self._diverge_at_model_call(live_run, question.call, Divergence(where, "new request", difference))

    def _diverge_at_model_call(self, live_run: _LiveRun, call: LLMCall, divergence: Divergence) -> None:
        call.diverged = divergence.reason
        live_run.has_diverged = True
        self.result.divergences.append(divergence)

    def _guard_live_call(self, question: ModelRequest, where: str) -> None:
        """Refuse a request to the real model, or have its reply checked."""
        prompt = question.asked
        self._known_names.update(str(tool.get("name")) for tool in prompt.tools)
        if isinstance(prompt, Request):
            if prompt.tools:
                self._tool_loop_turns.add(question.call.span_id)
            return
        self._refuse_if(where, self._replies.problem_with_request(prompt))
        sender = current_model_call()
        if sender is None or self._tool_loop_turns.isdisjoint((sender.call.span_id, sender.call.within)):
            question.check_reply = self._reply_check(prompt, where)

    def _reply_check(self, prompt: Prompt, where: str) -> Callable[[list[Message]], None]:
        return lambda output: self._refuse_if(where, self._replies.problem_with_live(prompt, output))

    # The rest of what the tracer asks

    def allow_stray_tool(self, node: Node) -> None:
        """Refuse a tool that could belong to any of several blocks. Each fork fails, as any may have missed it."""
        forks = [each for each in tracer.interceptors_of(None) if isinstance(each, Fork)]
        errors = [fork.stray_error(node) for fork in forks]
        for error in filter(None, errors):
            node.record.has_run = False
            raise error

    def stray_error(self, node: Node) -> ReplayError | None:
        """Fail, and return the error, if a call on a thread in no block is a tool's that this fork doesn't let run."""
        if not self._is_tool(node) or self._options.may_run(node.name):
            return None
        run = run_of(node)
        if run is not None:  # so that nobody recovers it
            run.journal.forks = Forks(self._root.trace_id, self._root.span_id)
        return self._fail(f"{node.path}: {_AMBIGUOUS}")

    def allow_other_process(self, caller: Node | None, function: str) -> None:
        self._known_names.add(function)
        if not (self._options.may_run(function) or self._is_in_allowed_tool(caller)):
            raise self._fail(
                f"{caller.path if caller else 'the block'} hands {function} to another process, where its tools "
                f'would really run. Do that inside a function of kind="tool", or on a thread. If {function} may '
                f"really run, pass live={[*self._options.live, function]}"
            )

    def allow(self, request: UnrecordedRequest) -> None:
        where = request.node.path if request.node else "the block"
        live_run = self._live_run(request.node)
        if request.asks_model:
            if live_run is not None and self.mismatch is not None:
                raise ReplayError(str(self.mismatch))
            self._refuse_if(where, self._replies.problem_with_offer(request.tools))
            if live_run is not None:
                self.result.divergences.append(Divergence(where, "new request", f"{request.method} {request.path}"))
            return
        is_harmless = request.method in ("GET", "HEAD") or request.path.endswith(_WITHOUT_EFFECT)
        if not (is_harmless or self._is_in_allowed_tool(request.node)):
            raise self._fail(
                f"{where}: {request.method} {request.path} is no model call, and may have an effect. "
                'Make it in a function with kind="tool"'
            )

    def _is_in_allowed_tool(self, node: Node | None) -> bool:
        return node is not None and not self._allowed.isdisjoint((node, *node.ancestors()))

    # The end of the block

    def finish(self) -> None:
        """Complete `result`, and add the warnings that had to wait for the end."""
        with self._lock:
            for live_run in self._runs.values():
                run = live_run.run
                if not run.tree.started:
                    continue
                assert isinstance(run.tree.root, Context)
                self.result.runs.append(run.tree.root)
                if run.journal.is_saved:
                    self.result.files.append(run.journal.stem() + ".jsonl")
                if live_run.index.is_paired(self._root):
                    self.result.divergences += self._calls_not_made(live_run)
            if not any(live_run.index.is_paired(self._root) for live_run in self._runs.values()):
                self.result.divergences.append(Divergence(self._root.path, "not made"))
        for call in (call for node in self._root.walk() for call in node.llm_calls):
            self._known_names.update(str(tool.get("name")) for tool in call.tools if isinstance(tool, dict))
        for name in self._options.unknown_names(self._known_names | self._replies.asked_names):
            if not registry.is_decorated(name):
                self.warnings[f"live or stubs names {name!r}, but there is no such tool"] = None

    def _calls_not_made(self, live_run: _LiveRun) -> list[Divergence]:
        """Return the saved tool calls and model calls that the live run has nothing in place of."""
        index = live_run.index
        found = []
        for node in self._root.walk():
            if self._history.effects.get(identity(node)) and not index.is_taken(node):
                is_replaced = index.is_paired(node)
                if not is_replaced and node.status in ("success", "error"):
                    found.append(Divergence(node.path, "not made", stops.call_text(node)))
            calls = [call for call in node.llm_calls if call.source != "span" and not call.within]
            unmade = [call for call in calls if call.status in ("success", "error") and not index.is_taken(call)]
            live = index.live_call_for(node)
            replacements = 0 if live is None else sum(call.diverged == "new request" for call in live.llm_calls)
            found += [Divergence(_name_of_model_call(node, call), "not made") for call in unmade[replacements:]]
        return found

    def _refuse_if(self, where: str, problem: str) -> None:
        if problem:
            self.result.divergences.append(Divergence(where, "refused", problem))
            raise self._fail(f"{where}: {problem}")

    def _fail(self, message: str) -> ReplayError:
        """Return the error to raise, and remember it if it is the first."""
        error = ReplayError(message)
        if self.mismatch is None:
            self.mismatch = error
        return error


def _until_diverged(live_run: _LiveRun, turn: Waiting[None]) -> Waiting[None]:
    """Wait for a call's turn to end, but only while the run follows the record: other calls may now never come."""
    if live_run.has_diverged:
        return
    for pause in turn:
        yield pause
        if live_run.has_diverged:
            turn.close()
            return


def _at_once() -> Waiting[None]:
    yield from ()


def _place(node: Node) -> str:
    """Return a call's path without the numbers, which depend on the order of calls."""
    return _NUMBER_IN_PATH.sub("", node.path)


def _has_tool_moved(index: Index, saved: Node, node: Node) -> bool:
    """Whether a tool is called from another place than the saved call was, so that a replay wouldn't find it."""
    if _place(saved) != _place(node):
        return True
    if saved.parent is None or node.parent is None:
        return False
    paired = index.call_in_place(node.parent)
    if paired is saved.parent:
        return False
    return not (_is_twin(index, paired, saved.parent) and index.call_in_place(node) is not None)


def _is_twin(index: Index, paired: Node | None, caller: Node) -> bool:
    """Whether two saved calls are siblings with the same arguments, with which live ones may be paired crosswise."""
    if paired is None or paired.parent is not caller.parent:
        return False
    return index.inputs(paired).signature == index.inputs(caller).signature


def _has_other_caller(index: Index, caller: Node, node: Node) -> bool:
    """Whether a live call stands for another saved call than `caller`. Twins that ran at once count as one."""
    paired = index.call_in_place(node)
    if paired is None or paired is caller:
        return paired is None
    has_overlapped = paired.start_time < caller.end_time and caller.start_time < paired.end_time
    return not (has_overlapped and _is_twin(index, paired, caller))


def _has_request_moved(index: Index, saved: SavedModelCall, node: Node) -> bool:
    """Whether a request comes from another place than the saved one did, or before a request that it followed."""
    recorded = saved.call
    before = [call for call in saved.caller.llm_calls if 0 < call.end_time <= recorded.start_time and not call.within]
    is_early = any(call.source == recorded.source and not index.is_taken(call) for call in before)
    is_after_new_request = any(call.diverged for call in node.llm_calls)  # which may stand for an untaken one
    return _has_other_caller(index, saved.caller, node) or (is_early and not is_after_new_request)


def _name_of_model_call(node: Node | None, call: LLMCall) -> str:
    """Return the name of a model call in messages, such as `support, model call 2`."""
    if node is None:
        return "a model call outside any decorated function"
    numbers = (number for number, each in enumerate(node.llm_calls, 1) if each is call)
    return f"{node.path}, model call {next(numbers, len(node.llm_calls))}"
