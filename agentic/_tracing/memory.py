"""`MemoryLimits`: keeps a live run within `max_run_bytes` and `max_nodes`, by letting its oldest calls go."""

import os
import weakref
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from agentic._settings import Settings
from agentic._store.journal import Journal
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import VALUE_FIELDS, Node
from agentic._tree.record import CallRecord
from agentic._tree.tree import Tree
from agentic._values import MIN_PART, Snapshot, ValueStore, decode, shorten
from agentic_exporters.files.processor import saving

_MARGIN = 512  # so that a secret which a prompt's cut would split is still known whole
_MAX_MODEL_CALLS = 10_000  # of one node, in memory and on one line


class _Held(NamedTuple):
    """A finished call, or one of its model calls, that still has its values in memory."""

    node: weakref.ref[Node]
    model_call: LLMCall | None
    size: int


class MemoryLimits:
    """Bounds three things of one run: the bytes of its values, its number of nodes, and one node's model calls."""

    def __init__(self, settings: Settings, tree: Tree, values: ValueStore, journal: Journal) -> None:
        self._settings = settings
        self._tree = tree
        self._values = values
        self._journal = journal
        self._held: deque[_Held] = deque()  # oldest first
        self._held_bytes = 0
        self._evict_at_nodes = settings.max_nodes
        self._evict_at_model_calls = settings.max_nodes
        self._evict_at_error_bytes = settings.max_run_bytes

    # The bytes of values

    def hold_call(self, node: Node, real_bytes: int) -> None:
        """Count the memory of a finished call. Past `max_run_bytes`, the oldest calls let go of their values."""
        if real_bytes >= MIN_PART:
            self._hold(node, None, real_bytes)

    def hold_model_call(self, node: Node, call: LLMCall) -> None:
        """Count the memory of a finished model call, in the same way."""
        self._hold(node, call, 0)

    def _hold(self, node: Node, model_call: LLMCall | None, real_bytes: int) -> None:
        size = real_bytes + sum(snapshot.size() for snapshot in _snapshots_of(node, model_call))
        if size < MIN_PART:
            return
        oldest = []
        with self._tree.lock:
            self._held.append(_Held(weakref.ref(node), model_call, size))
            self._held_bytes += size
            while self._held and self._held_bytes + self._tree.error_bytes > self._settings.max_run_bytes:
                oldest.append(self._held.popleft())
                self._held_bytes -= oldest[-1].size
        for held in oldest:
            old_node = held.node()
            if old_node is not None:
                self._let_go(old_node, held.model_call)

    def _let_go(self, node: Node, model_call: LLMCall | None) -> None:
        if model_call is None:
            _drop_real_values(node)
            self._tree.tables.drop_cached(node.number)
        if self._journal.is_saved and node.capture != "none":
            with saving:  # if the disk is full, the snapshots stay, as the file may yet be written
                for snapshot in _snapshots_of(node, model_call):
                    self._values.spill(snapshot, os.fspath(self._settings.log_dir))
            return
        # Nothing of it may reach the disk, so only what a prompt shows is kept.
        keep = self._settings.max_prompt_chars + _MARGIN
        if model_call is None:
            _shorten_snapshots(node.record, keep)
        else:
            model_call.snapshots = {name: snapshot.shortened(keep) for name, snapshot in model_call.snapshots.items()}

    # One node's model calls

    def limit_model_calls(self, node: Node) -> None:
        """If a node has too many model calls, move the earliest tenth out of memory."""
        limit = min(self._settings.max_nodes, _MAX_MODEL_CALLS)
        batch = max(limit // 10, 1)
        excess = len(node.llm_calls) - limit
        if excess <= 0 or (excess - 1) % batch:  # after a failure, it is tried again a batch later
            return
        if not self._journal.may_wait_for_files():
            return
        files = self._journal.files
        with saving, files.lock:
            while len(node.llm_calls) > limit and node.status == "running" and not files.writing:
                if any(call.status == "running" for call in node.llm_calls[:batch]):
                    return
                if self._journal.is_saved:
                    self._journal.spill_model_calls(node, batch)
                self._tree.forget_model_calls(node, batch)

    # The number of nodes

    def limit_nodes(self) -> None:
        """Evict the oldest finished nodes, if the run has too many nodes, model calls or bytes of errors."""
        if self.is_over_limit() and self._journal.may_wait_for_files():
            self._evict()

    def is_over_limit(self) -> bool:
        """Whether `limit_nodes` has anything to do."""
        tree = self._tree
        return (
            len(tree.nodes) > self._evict_at_nodes
            or tree.model_calls_in_memory > self._evict_at_model_calls
            or tree.error_bytes > self._evict_at_error_bytes
        )

    def _evict(self) -> None:
        """Let the oldest finished nodes go, a tenth of the limit at a time, once the journal has them."""
        tree = self._tree
        journal = self._journal
        with journal.files.lock:
            if not self.is_over_limit():
                return
            oldest = self._oldest_past_limits()
            is_on_disk = False
            if journal.is_saved:
                with saving:
                    journal.files.journal(journal)
                    is_on_disk = True
            tree.forget([node for node in oldest if journal.can_give_back(node)], is_on_disk)

            # If little could go, as when most calls are running, don't try again at once.
            max_nodes = self._settings.max_nodes
            max_bytes = self._settings.max_run_bytes
            self._evict_at_nodes = max(max_nodes, len(tree.nodes) + max_nodes // 20)
            self._evict_at_model_calls = max(max_nodes, tree.model_calls_in_memory + max_nodes // 20)
            self._evict_at_error_bytes = max(max_bytes, tree.error_bytes + max_bytes // 20)

    def _oldest_past_limits(self) -> list[Node]:
        """The finished nodes that must go for each count to be a tenth under its limit."""
        tree = self._tree
        most = self._settings.max_nodes - self._settings.max_nodes // 10
        nodes = len(tree.nodes) - most
        model_calls = tree.model_calls_in_memory - most
        error_bytes = tree.error_bytes - self._settings.max_run_bytes * 9 // 10
        oldest = []
        for node in list(tree.nodes.values()):
            record = node.record
            must_go = nodes > 0 or (model_calls > 0 and node.llm_calls) or (error_bytes > 0 and record.error)
            if must_go and record.status != "running":
                oldest.append(node)
                nodes -= 1
                model_calls -= len(node.llm_calls)
                error_bytes -= record.error_size()
        return oldest


def _snapshots_of(node: Node, model_call: LLMCall | None) -> Iterable[Snapshot]:
    return (node.record.snapshots() if model_call is None else model_call.snapshots).values()


def _drop_real_values(node: Node) -> None:
    """From now on, `params`, `output` and `raw_reply` read as their snapshots."""
    node.live.weak_values = None
    for name in VALUE_FIELDS:
        vars(node).pop(name, None)


def _shorten_snapshots(record: CallRecord, keep: int) -> None:
    """Keep the first `keep` characters of each long value."""
    if record.params.is_long():
        arguments = record.params.members().items()
        record.params = Snapshot.of({name: decode(shorten(value.json(), keep)) for name, value in arguments})
    if record.fidelity and (record.output.is_long() or (record.state is not None and record.state.is_long())):
        record.fidelity = "cut"
        record.state = None
    record.output = record.output.shortened(keep)
    record.raw_reply = record.raw_reply and record.raw_reply.shortened(keep)
