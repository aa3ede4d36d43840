"""Whether a call of a tool that the record doesn't have may run in a recovery.

It might be a recorded call in a changed form: with a new timestamp, under a new name, or as another tool that a new
reply has picked. So it runs only once no recorded call is left that it could be.
"""

import threading
import time
from itertools import islice

from agentic._replay import stops
from agentic._replay.choices import Choices, Stopper
from agentic._replay.history import Effect, HeldCall, History
from agentic._replay.matching import LiveInputs
from agentic._replay.order import PATIENCE, POLL, Progress, identity
from agentic._replay.peers import are_peers
from agentic._replay.unmatched import ToolsLeft
from agentic._replay.unseen import UnseenTools
from agentic._runtime.intercept import Question
from agentic._tracing.waiting import Waiting
from agentic._tree.node import Node

_LONGEST_IDLE = 60.0
_LONGEST_WAIT = 600.0  # the work that it waits for may in turn be waiting for it


class NewCalls:
    """The new calls of one recovery. `lock` is the recovery's."""

    def __init__(
        self,
        history: History,
        tools: ToolsLeft,
        unseen: UnseenTools,
        progress: Progress,
        choices: Choices,
        stopper: Stopper,
        lock: threading.RLock,
    ) -> None:
        self._tools = tools
        self._unseen = unseen
        self._progress = progress
        self._choices = choices
        self._stopper = stopper
        self._lock = lock
        self._held = list(history.held.values())
        self._not_run = list(history.tool_use.not_run.values())
        self._drifted: set[str] = set()  # the tools in `rerun` that have waited in vain, and needn't again
        self._running_tools: list[Node] = []
        self._running_requests: list[Question] = []
        self._has_asked_model = False

    def note_running_tool(self, node: Node) -> None:
        with self._lock:
            self._running_tools = [each for each in self._running_tools if each.status == "running"] + [node]

    def note_request(self, question: Question | None) -> None:
        """A request really goes to a model. `question` is None if it isn't recorded."""
        with self._lock:
            self._has_asked_model = True
            self._running_requests = [each for each in self._running_requests if each.call.status == "running"]
            if question is not None:
                self._running_requests.append(question)

    def claim_held(self, live: LiveInputs) -> HeldCall | None:
        """Take the call at which an earlier recovery stopped, if this is that call and the user has named it."""
        for held in self._held:
            is_named = held.label in self._choices.results or held.label in self._choices.rerun
            if is_named and held.node.name == live.node.name and not self._tools.difference(held, live).changed:
                self._held.remove(held)
                return held
        return None

    def replace(self, node: Node) -> Waiting[Effect | None]:
        """The recorded call that a tool in `rerun` runs in place of. A call with its own arguments may yet claim it."""
        since = time.monotonic()
        while node.name not in self._drifted and self._first_owed(node.name) is not None:
            self._stopper.check()
            if self._progress.has_stalled(since):
                self._drifted.add(node.name)
            yield POLL
        with self._lock:
            return self._mark_replaced(self._first_owed(node.name), node)

    def replace_failed(self, node: Node) -> Effect | None:
        """The recorded call in doubt that `rerun` names by its label, and to which a fix has given other arguments."""
        if not self._choices.rerun:
            return None
        with self._lock:
            named = (each for each in self._tools.owed() if each.doubt and each.label in self._choices.rerun)
            return self._mark_replaced(next((each for each in named if each.node.name == node.name), None), node)

    def blocking(self, limit: int | None = None) -> list[Effect]:
        """The recorded calls that a new call might repeat: those that are owed, and that `rerun` doesn't name."""
        with self._lock:
            owed = (each for each in self._tools.owed() if not self._choices.lets_run(each.node.name, each.label))
            return list(islice(owed, limit))

    def wait_until_safe(self, live: LiveInputs) -> Waiting[str]:
        """Wait for other threads and tasks to claim the recorded calls. Returns why that failed, if it did."""
        since = time.monotonic()
        with self._lock:
            if self._claim_not_run(live.node) or self._is_on_a_peer(live):
                return ""
        while (effects := self.blocking(limit=1)) or self._unseen.blocking():
            self._stopper.check()
            if self._is_other_work_running(live.node) and time.monotonic() - since < _LONGEST_WAIT:
                self._progress.move()
            if self._progress.has_stalled(since, PATIENCE + sum(_idle_before(each.node) for each in effects)):
                return self._why_blocked(live)
            yield POLL
        return ""

    def _first_owed(self, name: str) -> Effect | None:
        with self._lock:
            owed = (each for each in self._tools.owed() if each.label not in self._choices.results)
            return next((each for each in owed if each.node.name == name), None)

    def _mark_replaced(self, effect: Effect | None, node: Node) -> Effect | None:
        if effect is not None:
            effect.replaced_by = node
            self._progress.given_up.add(identity(effect.node))
        return effect

    def _claim_not_run(self, node: Node) -> bool:
        """Whether a reply from the record asks for this very call, and no run had started it."""
        for asked in self._not_run:
            if identity(asked.model_call) in self._progress.taken and asked.is_answered_by(node):
                self._not_run.remove(asked)
                return True
        return False

    def _is_on_a_peer(self, live: LiveInputs) -> bool:
        """Whether the recorded calls of this name that are left are all those of other objects."""
        if self._has_asked_model:  # a new reply may have picked another way to do the same
            return False
        namesakes = [effect for effect in self.blocking() if effect.node.name == live.node.name]
        return bool(namesakes) and all(
            are_peers(self._tools.inputs(effect), live, self._tools.difference(effect, live)) for effect in namesakes
        )

    def _is_other_work_running(self, waiting: Node) -> bool:
        """Whether a tool or a model is really at work, after which its caller may come to a recorded call."""
        above = set(waiting.ancestors())
        for tool in self._running_tools:
            if tool.status == "running" and tool not in above and not _has_running_child(tool):
                return True
        requests = (each for each in self._running_requests if each.node not in above)
        return any(each.call.status == "running" for each in requests)

    def _why_blocked(self, live: LiveInputs) -> str:
        effects = self.blocking()
        for effect in effects:
            if effect.node.name == live.node.name:
                with self._lock:
                    difference = stops.difference_text(self._tools.difference(effect, live))
                return f"it may be a changed form of {effect.label}, which no call has come for: {difference}"
        left = [f"{each.label} ({stops.call_text(each.node)})" for each in effects]
        left += [f"{each.label} ({stops.asked_text(each.asked)})" for each in self._unseen.blocking()]
        return f"it is new, and may take the place of {left[0]}, which no call has come for" if left else ""


def _has_running_child(node: Node) -> bool:
    return any(child.status == "running" for child in list(node.children))


def _idle_before(saved: Node) -> float:
    """The seconds that the program spent, with no traced call to show for it, before it made a recorded call."""
    parent = saved.parent
    if parent is None:
        return 0.0
    ends = [child.end_time for child in parent.children] + [call.end_time for call in parent.llm_calls]
    since = max([parent.start_time, *(end for end in ends if end <= saved.start_time)])
    return min(saved.start_time - since, _LONGEST_IDLE)
