"""One run while it happens: its nodes, their numbering, and the bound on their memory."""

import threading
from bisect import insort
from collections import deque
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import replace

from agentic._settings import Settings
from agentic._snapshot import Fidelity, Form
from agentic._tree.folding import MIN_PART, Folder
from agentic._tree.labels import MAX_SESSIONS, LabelSet
from agentic._tree.llm_call import LLMCall, set_snapshots, snapshots, spent
from agentic._tree.marks import MAX_ANNOTATIONS, MAX_LOGS, MAX_SCORES, NO_MARKS, LogLine, Marks, Score
from agentic._tree.memory import size_of
from agentic._tree.node import ChildIndex, Node, Status
from agentic._tree.stored import Stored, whole
from agentic._tree.tool_calls import AskedTools
from agentic._tree.usage import Usage, total
from agentic._tree.view import view, view_model_call

N = TypeVar("N", bound=Node)
_number = attrgetter("recorded.number")
_MAX_OUTGOING = 200
_FEW_LOGS = 3  # what a call keeps once the run's lines fill `max_run_bytes`


class Run:
    """A root call and all below it. Calls on any thread change it, under `lock`.

    A method that returns a flag says whether the run is now due to be saved: its root has ended, or nothing is open.

    Whoever writes its files doesn't take the lock: a collected generator can end, and so save, on a thread
    that holds it. So the public attributes are such as can be read in one step.
    """

    root: Node

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.snapshotter = settings.new_snapshotter()
        self.lock = threading.RLock()
        self.nodes: dict[int, Node] = {}  # those in memory, by number
        self.started = self.ended = self.errors = self.open_model_calls = 0
        self.lost = 0  # nodes that left memory without reaching a file
        self.size = 0  # of its snapshots, roughly
        self.model_calls_in_memory = 0
        self.error_bytes = 0  # of the nodes in memory
        self.withholds_values = False  # some call keeps its values out of files
        self.is_replay = False
        self.asked_tools = AskedTools()
        self.sessions: dict[str, dict[str, Any]] = {}
        self.labels = LabelSet()  # annotations join when their call ends, as they may be replaced until then
        self._log_bytes = 0  # of the nodes in memory
        self._folders: dict[bool, Folder] = {}  # withheld values have their own, as no file may refer to them
        self._changed: deque[Node] | None = None  # None until someone asks for the changes

    def digest_key(self) -> bytes:
        """The key that seals the digests of this run's secrets."""
        raise NotImplementedError

    def is_open(self) -> bool:
        """A model call keeps the run open too: a stream can outlive the call that returned it."""
        return self.started > self.ended or self.open_model_calls > 0

    def take_changed(self) -> list[Node]:
        """The nodes that changed since this was last asked; at first, all of them."""
        queue = self._changed
        if queue is None:
            self._changed = deque()
            return list(self.nodes.values())
        changed = dict.fromkeys([queue.popleft() for _ in range(len(queue))])
        return [node for node in changed if node.recorded.number in self.nodes]

    def parent_for(self, caller: N) -> N | None:
        """The parent for a call that starts under `caller`, or None if that call is a new root."""
        if caller.status == "running":
            return caller
        line = [caller, *caller.ancestors()]
        if not any(node.status == "running" for node in line):
            return None
        return next(node for node in line if node.recorded.number in self.nodes)

    def keep(self, node: Node, snapshot: str, is_lasting: bool = True) -> Stored:
        """A snapshot of this node's, without what it repeats. One that will be replaced isn't lasting."""
        self.size += min(len(snapshot), MIN_PART)
        if len(snapshot) < MIN_PART:
            return snapshot
        is_withheld = node.recorded.capture == "none"
        folder = self._folders.get(is_withheld) or self._folders.setdefault(is_withheld, Folder())
        stored = folder.fold(snapshot, is_lasting)
        self.size += size_of(stored)
        return stored

    def add(self, node: Node) -> None:
        """Give a new node its number, its path and its place among its parent's children. It is safe to repeat."""
        parent, name, recorded = node.parent, node.name, node.recorded
        with self.lock:
            if recorded.path is not None:
                return
            if node.session is not None:
                self.labels.add_session(node.session)
                if len(self.sessions) < MAX_SESSIONS:
                    self.sessions[node.session["id"]] = node.session
            # Python runs signal handlers only at calls and loops. So the changes below, which have none, are one step.
            if parent is None:
                self.root, recorded.path = node, name
            else:
                index = parent.live.children = parent.live.children or ChildIndex()
                earlier = index.counts.get(name, 0)
                index.counts[name] = earlier + 1
                recorded.path, recorded.depth = f"{parent.recorded.path}/{name}_{earlier}", parent.recorded.depth + 1
                parent.children += [node]
                if index.names is not None:
                    index.names += [name]
            recorded.number = self.started
            self.withholds_values |= recorded.capture == "none"
            self.nodes[recorded.number] = node
            self.started += 1
            if self._changed is not None:
                self._changed.append(node)

    def fail(self, node: Node, error: str, error_type: str, stack: str = "") -> None:
        """Note why a call that is about to finish didn't succeed."""
        node.error, node.error_type, node.recorded.stacktrace = error, error_type, stack

    def judge(self, node: Node, fidelity: Fidelity, form: Form | None) -> None:
        """Note how true the snapshot is with which a call is about to finish."""
        node.recorded.fidelity, node.recorded.form = fidelity, form

    def reuse(self, node: Node, saved: Node) -> None:
        """Note that a call takes its outcome from a saved one, in place of running."""
        node.recorded.has_run, node.recorded.reused = False, saved.recorded.reused or saved.span_id
        node.raw_reply, node.recorded.reply = saved.raw_reply, saved.recorded.reply and whole(saved.recorded.reply)
        self.touch(node)

    def give(self, node: Node, call_id: str) -> None:
        """Note that a call takes the result which the user has given for the recorded call with this id."""
        node.recorded.has_run = False
        node.recorded.is_given = True
        node.recorded.reused = call_id
        self.touch(node)

    def let_run(self, node: Node, replaces: str = "") -> None:
        """Note that a tool of a recovery is about to run, perhaps in place of a saved call."""
        node.recorded.has_run, node.recorded.replaces = True, replaces
        self.touch(node)

    def touch(self, node: Node) -> None:
        """Have its line in the journal written again."""
        if self._changed is not None:
            self._changed.append(node)

    def annotate(self, caller: Node, values: dict[str, Any]) -> bool:
        """False if some of the names didn't fit."""
        with self.lock:
            if (node := _still_running(caller)) is None:
                return True
            marks = node.recorded.marks or NO_MARKS
            merged = list({**marks.annotations, **values}.items())
            self._mark(node, replace(marks, annotations=dict(merged[:MAX_ANNOTATIONS])))
            return len(merged) <= MAX_ANNOTATIONS

    def log(self, caller: Node, line: LogLine) -> None:
        """A call keeps its latest lines, which are those that tell why it failed."""
        with self.lock:
            if (node := _still_running(caller)) is None:
                return
            marks = node.recorded.marks or NO_MARKS
            room = MAX_LOGS if self._log_bytes < self.settings.max_run_bytes else _FEW_LOGS
            lines = [*marks.logs, line]
            dropped = lines[:-room]
            self._log_bytes += line.size() - sum(each.size() for each in dropped)
            self.size += 0 if dropped else line.size()
            self._mark(node, replace(marks, logs=lines[-room:], dropped_logs=marks.dropped_logs + len(dropped)))

    def score(self, score: Score) -> bool:
        """False if the root has ended, or has no room for it."""
        with self.lock:
            marks = self.root.recorded.marks or NO_MARKS
            if is_taken := self.root.status == "running" and len(marks.scores) < MAX_SCORES:
                self._mark(self.root, replace(marks, scores=[*marks.scores, score]))
            return is_taken

    def _mark(self, node: Node, marks: Marks) -> None:
        node.recorded.marks = marks
        self.touch(node)

    def finish(self, node: Node, status: Status, end_time: float, output: Any, snapshot: Stored) -> bool:
        """Mark a call as ended. It is safe to repeat."""
        node.end_time, node.output, node.recorded.result = end_time, output, snapshot
        with self.lock:
            is_repeated = node.status != "running"
            if not is_repeated:
                self.ended += 1
                self.errors += status == "error"
                node.recorded.end_order, node.status = self.ended, status
                if node.error:
                    self._count_error(node, node.error, node.recorded.stacktrace, node.recorded.causes)
            if node.recorded.marks is not None and node.recorded.capture != "none":
                self.labels.add_annotations(node.recorded.marks.annotations)
            if node.parent is not None and (index := node.parent.live.children) is not None:
                if is_repeated:
                    _unlist(node, index)
                _list_as_finished(node, index)
            return self._note_change(node, is_root_end=node.parent is None)

    def _count_error(self, node: Node, *texts: str) -> None:
        size = sum(map(len, texts))
        node.live.error_bytes += size
        self.error_bytes += size

    def add_model_call(self, node: Node, call: LLMCall) -> None:
        with self.lock:
            self.open_model_calls += 1
            self.model_calls_in_memory += 1
            node.llm_calls.append(call)
            self._note_change(node)

    def describe_model_call(self, node: Node, call: LLMCall, content: dict[str, str], is_lasting: bool = True) -> None:
        """Add snapshots of its request or its answer to a model call."""
        kept = {name: self.keep(node, json, is_lasting) for name, json in content.items()}
        set_snapshots(call, {**snapshots(call), **kept})

    def set_reply(self, node: Node, text: str, snapshot: str) -> None:
        node.raw_reply, node.recorded.reply = text, self.keep(node, snapshot, is_lasting=False)
        node.live.entry_key = None

    def finish_model_call(self, node: Node, call: LLMCall, status: Status | None = None) -> bool:
        """With a status, it is safe to repeat. Without, the call came with its own."""
        with self.lock:
            if status is not None:
                if call.status != "running":
                    return self._note_change(node)
                call.status = status
            self.open_model_calls -= 1
            if call.reused and self.is_replay:
                for each in (node, *node.ancestors()):
                    each.live.replayed_usage = total(each.live.replayed_usage, spent(call))
            return self._spend(node, call.counted())

    def add_to_model_call(self, node: Node, call: LLMCall, usage: Usage | None) -> bool:
        """Note that a finished call has gained content; and these tokens, if it had none."""
        with self.lock:
            call.usage, node.live.journalled_calls = call.usage or usage, 0
            return self._spend(node, usage)

    def forget_model_calls(self, node: Node, count: int) -> None:
        """Let a node's earliest model calls leave memory. Their usage stays in its total."""
        with self.lock:
            node.live.forgotten_calls += count
            self.model_calls_in_memory -= count
            node.llm_calls = node.llm_calls[count:]  # a new list, as another thread may be going through the old

    def add_observed(self, node: Node, usage: Usage) -> bool:
        """Count the tokens of an embedding that other instrumentation reports below a node."""
        with self.lock:
            node.recorded.observed_usage = total(node.recorded.observed_usage, usage)
            return self._spend(node, usage)

    def add_outgoing(self, node: Node, span_id: str) -> None:
        """Note a request below a node. Another process's run may hang under it, and is joined by its id."""
        node.recorded.outgoing = [*(node.recorded.outgoing or ())[-_MAX_OUTGOING:], span_id]

    def forget(self, oldest: list[Node], is_on_disk: bool) -> None:
        """Let these finished nodes leave memory, except those that have something in use below them."""
        nodes, parents = self.nodes, {}
        with self.lock:
            for node in reversed(oldest):
                has_children = any(child.recorded.number in nodes for child in node.children)
                is_asking = any(call.status == "running" for call in node.llm_calls)
                has_several_lines = node.live.shelved_calls is not None  # a journal gives back only the last
                if node.parent is not None and not (has_children or is_asking or has_several_lines):
                    del nodes[node.recorded.number]
                    self.lost += not is_on_disk
                    self.model_calls_in_memory -= len(node.llm_calls)
                    self.error_bytes -= node.live.error_bytes
                    self._log_bytes -= node.recorded.marks.log_bytes() if node.recorded.marks else 0
                    parents[node.parent.recorded.number] = node.parent
            for number, parent in parents.items():
                if number not in nodes or (index := parent.live.children) is None:
                    parent.children, parent.live.children = [], None  # no cycle is left for the collector
                    continue
                index.names = index.names or [child.name for child in parent.children]
                parent.children = [child for child in parent.children if child.recorded.number in nodes]
                gone = [child for child in index.finished if child.recorded.number not in nodes]
                index.forgotten += len(gone)
                index.forgotten_silent += sum(child.render == "silent" for child in gone)
                for listed in filter(None, (index.finished, index.not_silent)):
                    listed[:] = [child for child in listed if child.recorded.number in nodes]

    def _spend(self, node: Node, usage: Usage | None) -> bool:
        for each in (node, *node.ancestors()):
            each.recorded.usage = total(each.recorded.usage, usage)
        return self._note_change(node)

    def _note_change(self, node: Node, is_root_end: bool = False) -> bool:
        if self._changed is not None:
            self._changed.append(node)
        if self.is_open() and not is_root_end:
            return False
        for folder in list(self._folders.values()):
            folder.rest()
        if self.snapshotter.redactor.version:
            self._mask_public_fields()
        return True

    def _mask_public_fields(self) -> None:
        """Applications log these themselves, so once the root has ended they hold what a view of them would."""
        for node in list(self.nodes.values()):
            if node.error or node.session:
                shown = view(node, "person")
                node.error, node.session = shown.error, shown.session
            for number, call in enumerate(node.llm_calls):
                if call.status != "running":
                    node.llm_calls[number] = view_model_call(node, call, "person")


def _still_running(node: Node) -> Node | None:
    """The call that takes a node's marks. A task may outlive its call, whose span has then gone."""
    if node.status == "running":
        return node
    if node.recorded.capture == "none":  # a call above it would show what this one withholds
        return None
    return next((above for above in node.ancestors() if above.status == "running"), None)


def _unlist(node: Node, index: ChildIndex) -> None:
    for listed in (index.finished, index.not_silent or []):
        if node in listed:
            listed.remove(node)


def _list_as_finished(node: Node, index: ChildIndex) -> None:
    """So that a summary never has to step over running or silent siblings."""
    finished = index.finished
    if node.render == "silent":
        if index.not_silent is None:
            index.not_silent = list(finished)
    elif index.not_silent is not None:
        insort(index.not_silent, node, key=_number)
    if finished and finished[-1].recorded.number > node.recorded.number:
        insort(finished, node, key=_number)
    else:
        finished.append(node)
