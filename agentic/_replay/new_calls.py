"""Decides whether a tool call that the record doesn't have may run in a recovery.

It might be a recorded call in a changed form: with a new timestamp, under a new name, or as another tool that a new
reply has picked. So it runs only once no recorded call is left that it could be.
"""

import threading
import time
from collections.abc import Hashable
from itertools import islice

from agentic._replay import stops, visible
from agentic._replay.history import Effect, HeldCall
from agentic._replay.index import Index
from agentic._replay.inputs import Difference, LiveInputs, SavedInputs, is_same_qualified_name, qualified_name
from agentic._replay.order import PATIENCE, POLL
from agentic._replay.pairing import signature
from agentic._replay.stops import Choices, Stopper
from agentic._replay.unseen import UnseenTools
from agentic._runtime.intercept import ModelRequest
from agentic._tracing import questions, registry
from agentic._tracing.waiting import Waiting
from agentic._tree.node import Node
from agentic._values.content import ContentReader
from agentic._values.digests import FUNCTION, hashes, top_name
from agentic._values.libraries import top_package
from agentic._values.readers import Readers

_LONGEST_IDLE = 60.0  # seconds of a recorded pause that a new call waits out
_LONGEST_WAIT = 600.0  # seconds; the work that a new call waits for may in turn be waiting for that call


class NewCalls:
    """Checks the new tool calls of one recovery against the recorded calls that are left. `lock` is the recovery's."""

    def __init__(
        self, index: Index, unseen: UnseenTools, choices: Choices, stopper: Stopper, lock: threading.RLock
    ) -> None:
        history = index.history
        self._index = index
        self._unseen = unseen
        self._choices = choices
        self._stopper = stopper
        self._lock = lock
        self._held = list(history.held.values())
        self._not_run = list(history.tool_use.not_run.values())
        self._drifted: set[str] = set()  # the tools in `rerun` that have waited in vain, and needn't again
        self._running_tools: list[Node] = []
        self._running_requests: list[ModelRequest] = []
        self._has_asked_model = False
        # By task and call: the attempt at the task that skipped the call, and the call's record.
        self._skipped_graphs: dict[Hashable, tuple[object, Node]] = {}

        tools = history.tool_use.tools
        nodes = [node for run in history.runs for node in run.root.walk()]
        non_tools = [node for node in nodes if node not in tools and node.record.has_run]
        self._tool_names = {node.name for node in tools}
        self._non_tool_names = {node.name for node in non_tools}
        self._non_tool_signatures = {
            signature(node, index.matcher.comparer) for node in non_tools if node.name in self._tool_names
        }

    def note_running_tool(self, node: Node) -> None:
        """Note that a tool really runs."""
        with self._lock:
            still_running = [tool for tool in self._running_tools if tool.status == "running"]
            self._running_tools = [*still_running, node]

    def note_request(self, question: ModelRequest | None) -> None:
        """Note that a request really goes to a model. `question` is None if the request isn't recorded."""
        with self._lock:
            self._has_asked_model = True
            self._running_requests = [other for other in self._running_requests if other.call.status == "running"]
            if question is not None:
                self._running_requests.append(question)

    def note_skipped_graph(self, live: LiveInputs, saved: Node) -> None:
        """Note that a tool which had run a graph or a `@task` is answered from the record, so those save nothing."""
        self._skipped_graphs[questions.task_of(live.node), live.signature] = (live.node.live.task, saved)

    def skipped_in_earlier_attempt(self, live: LiveInputs) -> Node | None:
        """Return the record of such a tool, if LangGraph is repeating it, as it does a whole task after a pause."""
        attempt, saved = self._skipped_graphs.get((questions.task_of(live.node), live.signature), (None, None))
        return None if attempt is live.node.live.task else saved

    def only_looks_at_tool_call(self, node: Node) -> bool:
        """Whether a call that is handed a model's tool call is known not to run it, as a guard or a router is."""
        if node.kind == "tool" or node.record.tool_call_id:
            return False
        if node.name in self._tool_names:
            return signature(node, self._index.matcher.comparer) in self._non_tool_signatures
        return node.name in self._non_tool_names

    def claim_held(self, live: LiveInputs) -> HeldCall | None:
        """Take the call at which an earlier recovery stopped, if this is that call and the user has named it."""
        for held in self._held:
            is_named = held.label in self._choices.results or held.label in self._choices.rerun
            if is_named and held.node.name == live.node.name and not self._difference(held, live).changed:
                self._held.remove(held)
                return held
        return None

    def replace_left_over(self, node: Node) -> Waiting[Effect | None]:
        """Return the recorded call that a tool in `rerun` runs in place of, once no other call has come for it."""
        since = time.monotonic()
        while node.name not in self._drifted and self._first_owed(node.name) is not None:
            self._stopper.check()
            if self._index.progress.has_stalled(since):
                self._drifted.add(node.name)
            yield POLL
        with self._lock:
            effect = self._first_owed(node.name)
            if effect is not None:
                self._index.replace(effect, node)
            return effect

    def replace_failed(self, node: Node) -> Effect | None:
        """Return the recorded call in doubt that `rerun` names by its label, and that a fix has given other inputs."""
        if not self._choices.rerun:
            return None
        with self._lock:
            for effect in self._index.owed_tools():
                if effect.doubt and effect.label in self._choices.rerun and effect.node.name == node.name:
                    self._index.replace(effect, node)
                    return effect
        return None

    def wait_until_safe(self, live: LiveInputs) -> Waiting[str]:
        """Wait for other threads and tasks to take the recorded calls. Return why that failed, or an empty string."""
        progress = self._index.progress
        since = time.monotonic()
        with self._lock:
            if self._claim_not_run(live.node) or self._is_on_a_peer(live):
                return ""
        while True:
            blocking = self._blocking(limit=1)
            if not blocking and not self._unseen.blocking():
                return ""
            self._stopper.check()
            if self._is_other_work_running(live.node) and time.monotonic() - since < _LONGEST_WAIT:
                progress.move()
            idle = _idle_before(blocking[0].node) if blocking else 0.0
            if progress.has_stalled(since, PATIENCE + idle):
                return self._why_blocked(live)
            yield POLL

    def describe_blocking(self) -> list[tuple[str, str]]:
        """Return the label and the text of each recorded call, seen or unseen, that a new call might repeat."""
        return self._describe_with_unseen(self._blocking())

    def _blocking(self, limit: int | None = None) -> list[Effect]:
        """Return the recorded calls that a new call might repeat: those that are owed, and that `rerun` lacks."""
        with self._lock:
            owed = self._index.owed_tools()
            unnamed = (effect for effect in owed if not self._choices.lets_run(effect.node.name, effect.label))
            return list(islice(unnamed, limit))

    def _describe_with_unseen(self, effects: list[Effect]) -> list[tuple[str, str]]:
        calls = [(effect.label, stops.call_text(effect.node)) for effect in effects]
        calls += [(unseen.label, stops.asked_text(unseen.asked)) for unseen in self._unseen.blocking()]
        return calls

    def _first_owed(self, name: str) -> Effect | None:
        with self._lock:
            for effect in self._index.owed_tools():
                if effect.node.name == name and effect.label not in self._choices.results:
                    return effect
        return None

    def _difference(self, saved: Effect | HeldCall, live: LiveInputs) -> Difference:
        return self._index.difference(saved.node, live, saved.run)

    def _claim_not_run(self, node: Node) -> bool:
        """Whether a reply from the record asks for this very call, and no run had started it."""
        for asked in self._not_run:
            if self._index.is_taken(asked.model_call) and asked.is_answered_by(node):
                self._not_run.remove(asked)
                return True
        return False

    def _is_on_a_peer(self, live: LiveInputs) -> bool:
        """Whether the recorded calls of this name that are left are all those of other objects."""
        if self._has_asked_model:  # a new reply may have picked another way to do the same
            return False
        namesakes = [effect for effect in self._blocking() if effect.node.name == live.node.name]
        call_id = live.node.record.tool_call_id
        if call_id and any(effect.node.record.tool_call_id == call_id for effect in namesakes):
            return False  # the model's one call has been run already, though on another object
        return bool(namesakes) and all(
            are_peers(self._index.inputs(effect.node, effect.run), live, self._difference(effect, live))
            for effect in namesakes
        )

    def _is_other_work_running(self, waiting: Node) -> bool:
        """Whether a tool or a model is really at work, after which its caller may come to a recorded call."""
        ancestors = set(waiting.ancestors())
        for tool in self._running_tools:
            if tool.status == "running" and tool not in ancestors and not _has_running_child(tool):
                return True
        requests = (request for request in self._running_requests if request.node not in ancestors)
        return any(request.call.status == "running" for request in requests)

    def _why_blocked(self, live: LiveInputs) -> str:
        """Return why a new call can't run. Empty if the last recorded call has just been taken."""
        effects = self._blocking()
        for effect in effects:
            if effect.node.name == live.node.name:
                with self._lock:
                    difference = stops.difference_text(self._difference(effect, live))
                return f"it may be a changed form of {effect.label}, which no call has come for: {difference}"
        calls = self._describe_with_unseen(effects)
        if not calls:
            return ""
        label, text = calls[0]
        return f"it is new, and may take the place of {label} ({text}), which no call has come for"


def _has_running_child(node: Node) -> bool:
    return any(child.status == "running" for child in list(node.children))


def _idle_before(saved: Node) -> float:
    """Return the seconds that the program spent, with no traced call to show for it, before a recorded call."""
    parent = saved.parent
    if parent is None:
        return 0.0
    ends = [child.end_time for child in parent.children] + [call.end_time for call in parent.llm_calls]
    since = max([parent.start_time, *(end for end in ends if end <= saved.start_time)])
    return min(saved.start_time - since, _LONGEST_IDLE)


def are_peers(saved: SavedInputs, live: SavedInputs, difference: Difference) -> bool:
    """Whether two calls of one name are on different objects, both of which the program has.

    `bob.pay(5)` may come before `alice.pay(5)` in a recovery, and must then run. But an object with a new timestamp or
    id in it looks like another object too, and its call must not. So two objects count as *peers* only if the program
    holds both side by side: in one list, tuple, set or dict, or as constants of one function.
    """
    if difference.is_only_of_clients:
        return False
    if FUNCTION in difference.changed:  # such as `Refund.run` and `Email.run`
        recorded = qualified_name(saved.node)
        if is_same_qualified_name(recorded, qualified_name(live.node)):  # a lambda that may have been edited
            return False
        specs = registry.named(saved.node.name)
        return any(spec.code and is_same_qualified_name(recorded, spec.code[0]) for spec in specs)
    bound = [name for name in difference.changed if top_name(name) not in live.values]
    if not bound or any(map(questions.is_answer, bound)) or not all(name in live.digests for name in bound):
        return False
    wanted = {inputs.digests[name] for name in bound for inputs in (saved, live)}
    application = top_package(qualified_name(live.node))
    return any(wanted <= _hashes_in(group, application) for group in visible.groups(live.node, application))


def _hashes_in(group: list[object], application: str) -> set[str]:
    """Return the digests of a container's members, and of their attributes."""
    found: set[str] = set()
    reader = ContentReader(Readers({}), application)
    for member in group:
        found.update(hashes({"self": member}, reader).values())
    return found
