"""What a run and its recoveries have done so far: the tools that ran, and the model calls that were answered."""

from dataclasses import dataclass

from agentic._replay.errors import was_cancelled
from agentic._replay.order import identity, tell_apart
from agentic._replay.playback import finish_reason, what_is_missing
from agentic._replay.stand_ins import has_gaps
from agentic._snapshot import CUT, MARK
from agentic._tree.llm_call import LLMCall, snapshot, snapshots
from agentic._tree.node import Node, Origin


@dataclass(eq=False)
class Effect:
    """One call of a tool that really ran, or may have."""

    node: Node
    """Its earliest record."""
    run: int
    """The number in the chain of the run which has that."""
    doubt: str = ""
    """Why its outcome can't be given again, as far as the record alone tells."""
    may_rerun: bool = False
    """It failed, and the run failed next: perhaps because of it."""
    replaced_by: Node | None = None
    """The call that a recovery has run in its place."""


class History:
    """The runs of a chain, oldest first, as one record."""

    def __init__(self, runs: list[Node]) -> None:
        tell_apart(runs)
        self.runs = runs
        self.effects: dict[str, Effect] = {}
        """By `identity`, in order of starting."""
        self.answers: dict[str, LLMCall] = {}
        """By `identity`: the earliest record of each model call whose outcome can be given again."""
        for number, root in enumerate(runs):
            self._read(number, _Outcome(root))

    def _read(self, number: int, outcome: "_Outcome") -> None:
        for node in sorted(outcome.root.walk(), key=lambda node: node.recorded.number):
            if node.kind == "tool" and (node.recorded.has_run or node.recorded.reused):
                is_new = identity(node) not in self.effects
                effect = self.effects.setdefault(identity(node), Effect(node, number))
                # A failure that one run survived may end the next.
                if is_new or (node.status == "error" and effect.node.status != "success"):
                    effect.doubt, effect.may_rerun = outcome.doubt(node), outcome.is_last_before_failing(node)
                effect.replaced_by = None  # a call with its own arguments has come for it after all
                if (replaced := self.effects.get(node.recorded.replaces)) is not None:
                    replaced.replaced_by = node
            for call in node.llm_calls:
                if node.recorded.has_values and outcome.can_repeat(call, node):
                    self.answers.setdefault(identity(call), call)
                elif call.status == "error" == self.answers.get(identity(call), call).status:
                    self.answers.pop(identity(call), None)


class _Outcome:
    """How one run went: which of its failures it survived."""

    def __init__(self, root: Node) -> None:
        self.root = root
        nodes = list(root.walk())
        sources = set((root.recorded.origin or Origin()).failed_at)
        self._sources = {node for node in nodes if node.span_id in sources}
        self._fatal = {each for node in self._sources for each in (node, *node.ancestors())}
        starts = [node.start_time for node in nodes if node.kind == "tool"]
        self._last_start = max([0.0, *starts, *(call.start_time for node in nodes for call in node.llm_calls)])

    def doubt(self, tool: Node) -> str:
        if tool.status == "running":
            return "it had started and not ended"
        if tool.status == "success":
            return "it is a generator that was closed before its end" if tool.recorded.closed_early else ""
        if tool in self._fatal:
            return f"its failure ended the run ({tool.error_type})"
        if tool.status == "cancelled" and not (was_cancelled(tool) and self._went_on(tool, tool)):
            return f"it had started, and was stopped before its end ({tool.error_type})"
        return "its error's message was masked or cut" if MARK in tool.error or CUT in tool.error else ""

    def is_last_before_failing(self, tool: Node) -> bool:
        return tool.status == "error" and self.root.status == "error" and not self._went_on(tool, tool)

    def can_repeat(self, call: LLMCall, node: Node) -> bool:
        texts = (call.error, snapshot(call, "reply"), snapshot(call, "output"))
        if call.source == "span" or what_is_missing(call) or any(MARK in text or CUT in text for text in texts):
            return False
        if any(has_gaps(snapshots(call).get(name, "")) for name in ("reply", "output")):
            return False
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
        has_returned = any(each.status == "success" for each in (node, *node.ancestors()))
        return has_returned or self._last_start > ended.end_time
