"""`Tree`: the nodes of one live run, and every change that is made to them."""

from bisect import insort
from collections import deque
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import replace

from agentic._tree.figures import has_failed
from agentic._tree.labels import MAX_SESSIONS, LabelSet
from agentic._tree.llm_call import LLMCall
from agentic._tree.marks import MAX_ANNOTATIONS, MAX_LOGS, MAX_SCORES, NO_MARKS, LogLine, Marks, Score
from agentic._tree.node import ChildIndex, Node
from agentic._tree.node_tables import NodeTables
from agentic._tree.record import Status
from agentic._tree.usage import Usage, total
from agentic._tree.view import view, view_model_call
from agentic._values import Snapshot
from agentic_exporters.support.locks import new_lock

N = TypeVar("N", bound=Node)
_number = attrgetter("number")
_MAX_OUTGOING = 200
_FEW_LOGS = 3  # what a call keeps once the run's log lines fill `max_log_memory`


class Tree:
    """A root call and all below it. Calls on any thread change it, under `lock`.

    A method that ends something returns whether the run is now *due* to be saved: its root has ended, or nothing in
    it is open any more. `when_due` is called just before that, under the lock.

    Whoever writes the run's files doesn't take the lock: a collected generator can end, and so save, on a thread
    that holds it. So each public attribute can be read in one step.
    """

    root: Node

    def __init__(self, max_log_memory: int, when_due: Callable[[], None]) -> None:
        self.lock = new_lock()
        self.nodes: dict[int, Node] = {}  # those in memory, by number
        self.tables = NodeTables()
        self.started = 0
        self.ended = 0
        self.errors = 0
        self.open_model_calls = 0
        self.lost = 0  # nodes that left memory without reaching a file
        self.has_forgotten = False  # a call or a model call has left memory
        self.has_forgotten_failure = False  # one of those had failed
        self.model_calls_in_memory = 0
        self.error_bytes = 0  # of the nodes in memory
        self.log_bytes = 0  # of the nodes in memory
        self.withholds_values = False  # some call keeps its values out of files
        self.sessions: dict[str, dict[str, Any]] = {}  # by id
        self.labels = LabelSet()  # annotations join when their call ends, as they may be replaced until then
        self._max_log_memory = max_log_memory
        self._when_due = when_due
        self._changed: deque[Node] | None = None  # None until someone asks for the changes

    def is_open(self) -> bool:
        """Whether a call is running. A model call counts too: a stream can outlive the call that returned it."""
        return self.started > self.ended or self.open_model_calls > 0

    def is_locked_by_this_thread(self) -> bool:
        """Whether this thread holds `lock`, as it may when the garbage collector ends a generator's call."""
        return bool(self.lock._is_owned())  # type: ignore[attr-defined]  # noqa: SLF001

    def touch(self, node: Node) -> None:
        """Note that a node has changed, so that the journal gets a new line for it."""
        if self._changed is not None:
            self._changed.append(node)

    def take_changed(self) -> list[Node]:
        """The nodes that changed since this was last asked. The first time, all of them."""
        queue = self._changed
        if queue is None:
            self._changed = deque()
            return list(self.nodes.values())
        changed = dict.fromkeys([queue.popleft() for _ in range(len(queue))])
        return [node for node in changed if node.number in self.nodes]

    # Calls

    def parent_for(self, caller: N) -> N | None:
        """The parent for a call that starts under `caller`, or None if that call is a new root."""
        if caller.record.status == "running":
            return caller
        callers = [caller, *caller.ancestors()]
        if not any(node.record.status == "running" for node in callers):
            return None
        return next(node for node in callers if node.number in self.nodes)

    def add(self, node: Node) -> None:
        """Give a new node its number, its path and its place among its parent's children. It is safe to repeat."""
        parent = node.parent
        record = node.record
        name = record.name
        with self.lock:
            if record.path:
                return
            if record.session is not None:
                self._list_session(record.session)
            # Python runs signal handlers only at calls and loops. So the changes below, which have none, are one step.
            if parent is None:
                self.root = node
                record.path = name
            else:
                index = parent.live.children = parent.live.children or ChildIndex()
                earlier = index.counts.get(name, 0)
                index.counts[name] = earlier + 1
                record.path = f"{parent.record.path}/{name}_{earlier}"
                record.depth = parent.record.depth + 1
                parent.children += [node]
                if index.names is not None:
                    index.names += [name]
            node.number = self.started
            self.withholds_values |= node.capture == "none"
            self.nodes[node.number] = node
            self.started += 1
            if self._changed is not None:
                self._changed.append(node)

    def finish(self, node: Node, status: Status, end_time: float, output: Any, snapshot: Snapshot) -> bool:
        """Mark a call as ended, with its result and the snapshot of that. It is safe to repeat."""
        record = node.record
        record.end_time = end_time
        record.output = snapshot
        node.output = output
        with self.lock:
            is_repeated = record.status != "running"
            if not is_repeated:
                self.ended += 1
                self.errors += status == "error"
                record.end_order = self.ended
                record.status = status
                if record.error:
                    self.error_bytes += record.error_size()
            if record.marks is not None and node.capture != "none":
                self.labels.add_annotations(record.marks.annotations)
            siblings = None if node.parent is None else node.parent.live.children
            if siblings is not None:
                if is_repeated:
                    _unlist(node, siblings)
                _list_as_finished(node, siblings)
            return self._note_end(node, is_root_end=node.parent is None)

    def add_outgoing(self, node: Node, span_id: str) -> None:
        """Note a request below a node. Another process's run may hang under it, and is joined by its id."""
        earlier = node.record.outgoing or []
        node.record.outgoing = [*earlier[-_MAX_OUTGOING:], span_id]

    # Calls of a replay or a recovery

    def reuse(self, node: Node, saved: Node) -> None:
        """Note that a call takes its outcome from a saved one, in place of running."""
        record = node.record
        record.has_run = False
        record.reused = saved.record.reused or saved.span_id
        record.raw_reply = saved.record.raw_reply and Snapshot(saved.record.raw_reply.json())
        node.raw_reply = saved.raw_reply
        self.touch(node)

    def give(self, node: Node, call_id: str) -> None:
        """Note that a call takes the result which the user has given for the saved call with this id."""
        node.record.has_run = False
        node.record.is_given = True
        node.record.reused = call_id
        self.touch(node)

    def let_run(self, node: Node, replaces: str = "") -> None:
        """Note that a tool of a recovery is about to run, perhaps in place of a saved call."""
        node.record.has_run = True
        node.record.replaces = replaces
        self.touch(node)

    # Annotations, log lines and scores

    def annotate(self, caller: Node, values: dict[str, Any]) -> bool:
        """Add annotations to a call. Returns False if some of the names didn't fit."""
        with self.lock:
            node = _taker_of_marks(caller)
            if node is None:
                return True
            marks = node.record.marks or NO_MARKS
            merged = list({**marks.annotations, **values}.items())
            self._set_marks(node, replace(marks, annotations=dict(merged[:MAX_ANNOTATIONS])))
            return len(merged) <= MAX_ANNOTATIONS

    def log(self, caller: Node, line: LogLine) -> None:
        """Add a log line to a call. It keeps its latest lines, which are those that tell why it failed."""
        with self.lock:
            node = _taker_of_marks(caller)
            if node is None:
                return
            marks = node.record.marks or NO_MARKS
            limit = MAX_LOGS if self.log_bytes < self._max_log_memory else _FEW_LOGS
            lines = [*marks.logs, line]
            dropped = lines[:-limit]
            self.log_bytes += line.size() - sum(each.size() for each in dropped)
            self._set_marks(node, replace(marks, logs=lines[-limit:], dropped_logs=marks.dropped_logs + len(dropped)))

    def score(self, score: Score) -> bool:
        """Add a score to the root. Returns False if the root has ended, or has too many."""
        with self.lock:
            marks = self.root.record.marks or NO_MARKS
            if self.root.status != "running" or len(marks.scores) >= MAX_SCORES:
                return False
            self._set_marks(self.root, replace(marks, scores=[*marks.scores, score]))
            return True

    def _set_marks(self, node: Node, marks: Marks) -> None:
        node.record.marks = marks
        self.touch(node)

    # Model calls

    def add_model_call(self, node: Node, call: LLMCall) -> None:
        """Add a model call that has begun."""
        with self.lock:
            if call.session is not None:
                self._list_session(call.session)
            self.open_model_calls += 1
            self.model_calls_in_memory += 1
            node.llm_calls.append(call)
            self.touch(node)

    def _list_session(self, session: dict[str, Any]) -> None:
        self.labels.add_session(session)
        if len(self.sessions) < MAX_SESSIONS:
            self.sessions[session["id"]] = session

    def set_reply(self, node: Node, text: str, snapshot: Snapshot) -> None:
        """Set the node's latest reply from a model."""
        node.raw_reply = text
        node.record.raw_reply = snapshot
        self.tables.drop_cached(node.number)

    def finish_model_call(
        self, node: Node, call: LLMCall, status: Status | None = None, is_replay: bool = False
    ) -> bool:
        """Mark a model call as ended. With a status, it is safe to repeat. Without, the call came with its own."""
        with self.lock:
            if status is not None:
                if call.status != "running":
                    return self._note_end(node)
                call.status = status
            self.open_model_calls -= 1
            if call.reused and is_replay:
                for each in (node, *node.ancestors()):
                    each.live.replayed_usage = total(each.live.replayed_usage, call.spent())
            return self._add_usage(node, call.counted())

    def add_to_model_call(self, node: Node, call: LLMCall, usage: Usage | None) -> bool:
        """Note that a finished model call has gained content; and these tokens, if it had none."""
        with self.lock:
            call.usage = call.usage or usage
            return self._add_usage(node, usage)

    def add_observed(self, node: Node, usage: Usage) -> bool:
        """Count the tokens of an embedding that other instrumentation reports below a node."""
        with self.lock:
            node.record.observed_usage = total(node.record.observed_usage, usage)
            return self._add_usage(node, usage)

    def _add_usage(self, node: Node, usage: Usage | None) -> bool:
        for each in (node, *node.ancestors()):
            each.record.usage = total(each.record.usage, usage)
        return self._note_end(node)

    def _note_end(self, node: Node, is_root_end: bool = False) -> bool:
        """Note that something of this node's has ended. Returns whether the run is due."""
        if self._changed is not None:
            self._changed.append(node)
        if self.is_open() and not is_root_end:
            return False
        self._when_due()
        return True

    # Late secrets

    def mask_public_fields(self) -> None:
        """Mask the secrets that were learnt late in errors, sessions and model calls, which applications log."""
        for node in list(self.nodes.values()):
            record = node.record
            if record.error or record.session:
                shown = view(node, "person")
                record.error = shown.error
                record.session = shown.session
            for number, call in enumerate(node.llm_calls):
                if call.status != "running":
                    node.llm_calls[number] = view_model_call(node, call, "person")

    # Leaving memory

    def forget_model_calls(self, node: Node, count: int) -> None:
        """Let a node's earliest model calls leave memory. Their usage stays in its total."""
        with self.lock:
            self._note_forgotten(node.llm_calls[:count])
            node.live.forgotten_calls += count
            self.model_calls_in_memory -= count
            node.llm_calls = node.llm_calls[count:]  # a new list, as another thread may be going through the old

    def forget(self, oldest: list[Node], is_on_disk: bool) -> None:
        """Let these finished nodes leave memory, except those that have something in use below them."""
        parents = {}
        with self.lock:
            for node in reversed(oldest):
                has_children = any(child.number in self.nodes for child in node.children)
                is_asking = any(call.status == "running" for call in node.llm_calls)
                if node.parent is None or has_children or is_asking:
                    continue
                self._note_forgotten(node.llm_calls, node.record.status == "error")
                del self.nodes[node.number]
                self.tables.drop(node.number)
                self.lost += not is_on_disk
                self.model_calls_in_memory -= len(node.llm_calls)
                self.error_bytes -= node.record.error_size()
                self.log_bytes -= (node.record.marks or NO_MARKS).log_bytes()
                parents[node.parent.number] = node.parent
            for parent in parents.values():
                self._drop_forgotten_children(parent)

    def _note_forgotten(self, model_calls: list[LLMCall], is_failed_call: bool = False) -> None:
        self.has_forgotten = True
        self.has_forgotten_failure |= is_failed_call or any(map(has_failed, model_calls))

    def _drop_forgotten_children(self, parent: Node) -> None:
        index = parent.live.children
        if parent.number not in self.nodes or index is None:
            parent.children = []  # so that no cycle is left for the garbage collector
            parent.live.children = None
            return
        index.names = index.names or [child.record.name for child in parent.children]
        parent.children = [child for child in parent.children if child.number in self.nodes]
        gone = [child for child in index.finished if child.number not in self.nodes]
        index.forgotten += len(gone)
        index.forgotten_silent += sum(child.record.render == "silent" for child in gone)
        for listed in (index.finished, index.not_silent or []):
            listed[:] = [child for child in listed if child.number in self.nodes]


def _taker_of_marks(node: Node) -> Node | None:
    """The nearest running call at or above a node. A task may outlive its call, whose span has then gone."""
    if node.status == "running":
        return node
    if node.capture == "none":  # a call above it would show what this one withholds
        return None
    return next((above for above in node.ancestors() if above.status == "running"), None)


def _unlist(node: Node, index: ChildIndex) -> None:
    for listed in (index.finished, index.not_silent or []):
        if node in listed:
            listed.remove(node)


def _list_as_finished(node: Node, index: ChildIndex) -> None:
    """Index a finished child, so that a summary never has to step over running or silent siblings."""
    finished = index.finished
    if node.record.render == "silent":
        if index.not_silent is None:
            index.not_silent = list(finished)
    elif index.not_silent is not None:
        insort(index.not_silent, node, key=_number)
    if finished and finished[-1].number > node.number:
        insort(finished, node, key=_number)
    else:
        finished.append(node)
