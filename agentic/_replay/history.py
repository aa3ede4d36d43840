"""What a run and its recoveries have done so far: the tools that ran, and the model calls that were answered."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

from agentic._replay.identity import assign_unique_ids, identity
from agentic._replay.playback import finish_reason, what_is_missing
from agentic._replay.saved_errors import was_cancelled
from agentic._replay.tool_use import AskedTool, ToolUse
from agentic._secrets import CUT, MARK
from agentic._settings import configuration
from agentic._store.legacy import format_of
from agentic._tracing.spending import was_refused
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.record import RunHeader

HELD_BACK = "agentic.NewCallError"
"""The `error_type` of a new call at which a recovery has stopped."""


@dataclass(eq=False)
class SavedRun:
    """One loaded run of a chain: a first run, or one of its recoveries."""

    root: Node
    key: bytes | None = None
    """The key that sealed the run's digests, if the key is still there."""
    gap: str = ""
    """Why the run's file may lack calls. Empty if it has them all."""

    @property
    def header(self) -> RunHeader:
        return self.root.record.run or RunHeader()


@dataclass(eq=False)
class Effect:
    """A saved call of a tool that really ran, or may have. Its repeats in later runs of the chain count as the same."""

    node: Node
    """The call's earliest record."""
    run: int
    """The number in the chain of the run that has `node`."""
    label: str
    outcome: Node
    """The record of the call's outcome: `node`, or a later call that the user has given a result to."""
    doubt: str = ""
    """Why the outcome can't be given again, as far as the record alone tells."""
    may_rerun: bool = False
    """The call failed, and the run failed next: perhaps because of that."""
    is_paused: bool = False
    """The call may have been ended by a pause that the run expected, such as LangGraph's `interrupt()`."""
    replaced_by: Node | None = None
    """The call that a recovery has run in this one's place."""


@dataclass(eq=False)
class HeldCall:
    """A new call at which a recovery has stopped. It didn't run, and is kept so that its label can be given."""

    node: Node
    run: int
    label: str


@dataclass(eq=False)
class Unseen:
    """A model's tool call that ran, or may have, with no decorated call to stand for it."""

    asked: AskedTool
    label: str


class Labels:
    """The names by which messages, `rerun` and `results` refer to the calls of a chain.

    A call's label is its path, such as `main/pay_1`. Calls may come in another order in each run of a chain, so one
    path can stand for several. The first keeps the path, and a later one has the start of its id after it, as in
    `main/pay_1@3fa2c1`. A label never changes its call.
    """

    def __init__(self) -> None:
        self._by_id: dict[str, str] = {}
        self._used: set[str] = set()

    def assign(self, call_id: str, path: str) -> str:
        """Return a call's label, and give the call one now if it has none."""
        if call_id not in self._by_id:
            label = self.propose(call_id, path)
            self._by_id[call_id] = label
            self._used.add(label)
        return self._by_id[call_id]

    def propose(self, call_id: str, path: str) -> str:
        """Return the label that a call of the live run will have in the next recovery."""
        return f"{path}@{call_id[:6]}" if path in self._used else path

    def assign_unseen(self, asked: AskedTool) -> str:
        """Return the label of a tool call that wasn't traced: the path that the call would have had.

        If a later run may have run the tool again, that is a call of its own, which the earlier label doesn't name.
        """
        if asked.id in self._by_id:
            path = self._by_id[asked.id].partition("@")[0]
            again = hashlib.blake2s(f"{asked.id} {asked.model_call.start_time}".encode(), digest_size=8).hexdigest()
            self._by_id[asked.id] = self.assign(again, path)
            return self._by_id[asked.id]
        prefix = f"{asked.caller.path}/{asked.call.name}"
        number = 0
        while f"{prefix}_{number}" in self._used:
            number += 1
        return self.assign(asked.id, f"{prefix}_{number}")

    def unknown(self, names: Collection[str]) -> list[str]:
        """Return the names that are no call's label."""
        return [name for name in names if name not in self._used]


class History:
    """The tool calls and the answered model calls of a chain of saved runs, which are given oldest first.

    A replay's chain has one run. `Index` searches a history for the calls of a live run.
    The functions that `also_tools` names count as tools, whatever their kind.
    """

    def __init__(self, runs: list[SavedRun], also_tools: Collection[str] = ()) -> None:
        roots = [run.root for run in runs]
        assign_unique_ids(roots)
        self.runs = runs
        self.tool_use = ToolUse(roots)
        self.tool_use.tools.update(node for root in roots for node in root.walk() if node.name in also_tools)
        self.labels = Labels()
        self.effects: dict[str, Effect] = {}
        """The tool calls by `identity`, in order of starting."""
        self.held: dict[str, HeldCall] = {}
        """By `identity`: the held calls that no later run has run or been given a result for."""
        self.unseen: list[Unseen] = []
        self.answers: dict[str, LLMCall] = {}
        """By `identity`: the earliest record of each model call whose outcome can be given again."""
        has_sdk_calls = any(call.source == "sdk" for node in roots[0].walk() for call in node.llm_calls)
        self.was_instrumented = runs[0].header.instrumented or has_sdk_calls
        self._used_frameworks = {node.record.framework for root in roots for node in root.walk()} - {""}
        self.frameworks = frozenset(self._used_frameworks).union(runs[0].header.frameworks)
        """The frameworks that were traced. A rerun makes no nodes for any other, so that its tree has the same form."""
        for number, root in enumerate(roots):
            self._read(number, _RunOutcome(root, self.tool_use.tools))
            self._label_unseen(root)

    @property
    def gap(self) -> str:
        """Why the record may lack calls. Empty if it has them all."""
        return next((f"the saved run {run.gap}" for run in self.runs if run.gap), "")

    def why_requests_are_missing(self, is_from_sdk: bool = True) -> str:
        """Return why the record may lack an SDK's or another client's requests to a model. Empty if it has them all."""
        if not is_from_sdk and not all(format_of(run.root.record).has_every_client for run in self.runs):
            return "the saved run doesn't have such requests"
        return self.gap or ("" if self.was_instrumented else "the saved run was made without instrument()")

    def untraced_frameworks(self) -> list[str]:
        """Return the frameworks that the record has nodes of, and whose integrations are off now."""
        return sorted(self._used_frameworks - configuration.frameworks)

    def has_succeeded_since(self, number: int) -> bool:
        """Whether the run with this number or a later one has succeeded, and so has removed that run's key."""
        return any(run.root.status == "success" for run in self.runs[number:])

    def _read(self, number: int, outcome: "_RunOutcome") -> None:
        """Add the tool calls, the held calls and the answered model calls of the run with this number."""
        for node in sorted(outcome.root.walk(), key=lambda node: node.number):
            if node.error_type == HELD_BACK and not node.record.has_run:
                label = self.labels.assign(identity(node), node.path)
                self.held[identity(node)] = HeldCall(node, number, label)
            elif node in self.tool_use.tools and (node.record.has_run or node.record.reused):
                self._read_tool(node, number, outcome)
            for call in node.llm_calls:
                if node.record.captured and outcome.can_repeat(call, node):
                    self.answers.setdefault(identity(call), call)
                elif call.status == "error":
                    # A failure that an earlier run survived has ended this one, so the model is asked again.
                    earlier = self.answers.get(identity(call))
                    if earlier is not None and earlier.status == "error":
                        del self.answers[identity(call)]

    def has_ended_later(self, paused: Effect) -> bool:
        """Whether the record has a later attempt at a paused tool call, and the first that wasn't paused ended."""
        effects = list(self.effects.values())
        call = _call_of(paused.node)
        attempts = (each for each in effects[effects.index(paused) :] if _call_of(each.node) == call)
        last = next((attempt for attempt in attempts if not attempt.is_paused), None)
        return last is not None and not last.doubt

    def _read_tool(self, node: Node, number: int, outcome: "_RunOutcome") -> None:
        """Add a saved tool call as an effect, or update the effect that it repeats."""
        key = identity(node)
        is_new = key not in self.effects
        if is_new:
            self.effects[key] = Effect(node, number, self.labels.assign(key, node.path), outcome=node)
        effect = self.effects[key]
        is_given = node.record.is_given and node.status != "running"
        if is_given:
            effect.outcome = node
        # A failure that one run survived may end the next.
        if is_new or is_given or (node.status == "error" and effect.outcome.status != "success"):
            effect.doubt = outcome.doubt(node)
            effect.may_rerun = outcome.is_last_before_failing(node)
            effect.is_paused = outcome.is_paused(node)
        effect.replaced_by = None  # a call with its own arguments has come for it after all
        replaced = self.effects.get(node.record.replaces)
        if replaced is not None:
            replaced.replaced_by = node
        self.held.pop(key, None)
        self.held.pop(node.record.replaces, None)

    def _label_unseen(self, root: Node) -> None:
        """Label the unseen tool calls of one run, and keep those for which no later run has had a call."""
        for asked in self.tool_use.ever_unseen:
            if root in (asked.caller, *asked.caller.ancestors()):
                label = self.labels.assign_unseen(asked)
                if self.tool_use.unseen.get(asked.id) is asked:
                    self.unseen.append(Unseen(asked, label))


def _call_of(tool: Node) -> tuple[str, str, str]:
    """Return what the attempts at one tool call have in common."""
    return tool.name, tool.record.tool_call_id, tool.record.params.json()


class _RunOutcome:
    """Judges the calls of one saved run by how the run went on after them, such as which failures it survived."""

    def __init__(self, root: Node, tools: set[Node]) -> None:
        self.root = root
        nodes = list(root.walk())
        failed_at = set((root.record.run or RunHeader()).failed_at)
        self._sources = {node for node in nodes if node.span_id in failed_at}  # where the root's exception arose
        self._fatal = {node for source in self._sources for node in (source, *source.ancestors())}
        starts = [node.start_time for node in nodes if node in tools]
        self._last_start = max([0.0, *starts, *(call.start_time for node in nodes for call in node.llm_calls)])
        sent = [call.start_time for node in nodes for call in node.llm_calls if call.status == "success"]
        self._last_sent = max(sent, default=0.0)

    def doubt(self, tool: Node) -> str:
        """Return why a saved tool call's outcome can't be trusted. Empty if it can."""
        if tool.status == "running":
            return "it had started and not ended"
        if tool.status == "success":
            return "it is a generator that was closed before its end" if tool.record.closed_early else ""
        if tool in self._fatal:
            return f"its failure ended the run ({tool.error_type})"
        if tool.status == "cancelled" and not (was_cancelled(tool) and self._went_on(tool, tool)):
            return f"it had started, and was stopped before its end ({tool.error_type})"
        has_only_message = not format_of(tool.record).has_state  # a `state` says how exact the whole error is
        is_inexact = has_only_message and (MARK in tool.error or CUT in tool.error)
        return "its error's message was masked or cut" if is_inexact else ""

    def is_paused(self, tool: Node) -> bool:
        """Whether a tool was stopped without ending the run, as by a framework's pause."""
        return tool.status == "cancelled" and tool not in self._fatal

    def is_last_before_failing(self, tool: Node) -> bool:
        """Whether a tool failed, and the run then failed before it started another tool or model call."""
        return tool.status == "error" and self.root.status == "error" and not self._went_on(tool, tool)

    def can_repeat(self, call: LLMCall, node: Node) -> bool:
        """Whether a saved model call's reply or failure can be given again. `node` made the call."""
        texts = (call.error, call.json_of("reply"), call.json_of("output"))
        if call.source == "span" or what_is_missing(call, node) or any(MARK in text or CUT in text for text in texts):
            return False
        if any(call.snapshots[name].has_gaps() for name in ("reply", "output") if name in call.snapshots):
            return False
        if was_refused(call):  # only a budget around a part of the run lets a later request through
            return self.root.status != "error" and self._last_sent > call.end_time
        if call.source == "sdk" and finish_reason(call) not in (None, "error"):  # whatever became of its stream
            return True
        if call.status == "running":
            return False
        if call.status == "success":
            return call.finish_reason != "abandoned" or self._went_on(call, node)
        if call.status == "cancelled" and not was_cancelled(call):
            return False
        # An SDK raises an exception of its own for a failed request, so only the place tells that it was this one.
        if any(later.status == "success" and later.start_time >= call.end_time for later in node.llm_calls):
            return True
        return node not in self._sources and self._went_on(call, node)

    def _went_on(self, ended: Node | LLMCall, node: Node) -> bool:
        """Whether the run carried on after a call had ended. `node` is that call, or the one that made it."""
        has_returned = any(call.status == "success" for call in (node, *node.ancestors()))
        return has_returned or self._last_start > ended.end_time
