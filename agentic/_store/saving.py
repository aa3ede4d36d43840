"""A live run as its files see it."""

import functools
import os
import re
import time
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any

from agentic._render.outline import markdown
from agentic._settings import Settings, configuration
from agentic._store import keys, write
from agentic._store.liveness import host, own_identity
from agentic._store.retention import retention
from agentic._store.shelf import FileShelf
from agentic._tree import memory
from agentic._tree.folding import MIN_PART
from agentic._tree.labels import NO_LABELS
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node, Origin, Recovers
from agentic._tree.run import Run
from agentic._tree.stored import whole
from agentic._tree.view import view_labels, view_session
from agentic_exporters.files.journal import Lines, RunFiles
from agentic_exporters.files.processor import saving
from agentic_exporters.support import disk
from agentic_exporters.support.guard import Guard, warn_once
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.process import process

_MARGIN = 512  # so that a secret which a prompt's cut would split is still known whole
_SHORT_LINE = 2048
_MAX_MODEL_CALLS = 10_000  # of one node, in memory and on one line
_LARGE_NODES = 300
_LARGE_BYTES = 2 << 20
_committing = Guard("keep a durable run's journal")


class SavableRun(Run):
    """A run with files. `agentic_exporters.files.journal.Savable` explains the methods that a processor calls."""

    def __init__(self, settings: Settings, resource: dict[str, Any], is_saved: bool) -> None:
        super().__init__(settings)
        self.files = RunFiles()
        self.pid, self.resource, self.is_saved = process.pid, resource, is_saved
        self.is_durable = is_saved and settings.durable
        self.recovers: Recovers | None = None
        self.failed_at: list[str] = []
        self.evict_at = settings.max_nodes
        self._evict_at_model_calls = settings.max_nodes
        self._evict_at_error_bytes = settings.max_run_bytes
        self._held: deque[tuple[weakref.ref[Node], LLMCall | None, int]] = deque()  # oldest first, with their bytes
        self._held_bytes = 0
        self._shelf: FileShelf | None = None
        self._digest_key = os.urandom(32)
        self._searched_at = 0  # the redactor's version when the journal was last searched for secrets
        self._has_key_file = False
        self._is_key_retired = False
        self._was_instrumented = configuration.is_instrumented

    def go_on_from(self, recovers: Recovers) -> None:
        """Become a recovery, before the root starts. Whatever the settings say, the next one will need its file."""
        self.recovers, self.is_saved, self.is_durable = recovers, True, True

    def catch_up(self) -> None:
        if self.recovers is not None and not self.recovers.is_caught_up:
            self.recovers.is_caught_up = True
            self.touch(self.root)

    def commit(self, is_due: bool = False) -> bool:
        """Put what has changed in the journal now. False if the disk refuses. `is_due`: this thread will save it."""
        files = self.files
        with _committing, files.lock:
            if not files.writing and (is_due or self.is_open()):  # the collector may have interrupted a write
                files.append(self)
            return True
        process.count_losses(1)
        return False

    def digest_key(self) -> bytes:
        """The key that seals the digests of this run's secrets. It is on disk while a recovery may need it."""
        if shared := keys.from_environment():
            return shared
        key = self._digest_key
        if self.is_saved and not self._has_key_file and not self._has_succeeded():
            with suppress(OSError):  # a recovery then stops at each secret that it can't compare
                keys.write(os.fspath(self.settings.log_dir), self.root, key)
                self._has_key_file = True
            self.drop_digest_key()  # the root may have ended meanwhile
        return key

    def drop_digest_key(self) -> None:
        """Remove the key's file, if the run has succeeded."""
        if self._has_key_file and self._has_succeeded():
            with saving:
                keys.remove([os.fspath(self.settings.log_dir)], self.root)

    def retire_digest_key(self) -> None:
        """A recovery has succeeded, which only `recover()` can tell."""
        self._is_key_retired = True
        self.drop_digest_key()

    def _has_succeeded(self) -> bool:
        is_done = self.recovers is None and self.root.status == "success" and not self.is_open()
        return is_done or self._is_key_retired

    def hold(self, node: Node, holder: Node | LLMCall, real_bytes: int) -> None:
        """Count the memory of a finished call, or of one of its model calls. Past the limit, the oldest let go."""
        size = real_bytes + sum(map(memory.size_of, memory.snapshots_of(holder)))
        if size < MIN_PART:
            return
        oldest = []
        with self.lock:
            self._held.append((weakref.ref(node), holder if isinstance(holder, LLMCall) else None, size))
            self._held_bytes += size
            while self._held and self._held_bytes + self.error_bytes > self.settings.max_run_bytes:
                reference, call, size = self._held.popleft()
                self._held_bytes -= size
                oldest.append((reference(), call))
        for old, call in oldest:
            if old is not None:
                self._let_go(old, call or old)

    def _let_go(self, node: Node, holder: Node | LLMCall) -> None:
        if holder is node:
            memory.drop_values(node)
        if not self.is_saved or node.recorded.capture == "none":  # then nothing of it may reach the disk
            memory.keep_only_starts(holder, self.settings.max_prompt_chars + _MARGIN)
            return
        with saving:  # if the disk is full, the snapshots stay, as the file may yet be written
            self._shelf = self._shelf or FileShelf(os.fspath(self.settings.log_dir))
            for stored in memory.snapshots_of(holder):
                memory.shelve(stored, self._shelf)

    def limit_model_calls(self, node: Node) -> None:
        """If a node has too many model calls, move the earliest tenth out of memory, as one line of its file."""
        limit = min(self.settings.max_nodes, _MAX_MODEL_CALLS)
        batch = max(limit // 10, 1)
        if len(node.llm_calls) <= limit or (len(node.llm_calls) - limit - 1) % batch:  # a failure is retried later
            return
        with saving, self.files.lock:
            while len(node.llm_calls) > limit and node.status == "running" and not self.files.writing:
                if any(call.status == "running" for call in node.llm_calls[:batch]):
                    return
                if self.is_saved:
                    self._shelve_model_calls(node, batch)
                self.forget_model_calls(node, batch)

    def _shelve_model_calls(self, node: Node, count: int) -> None:
        self.touch(node)
        self.files.journal(self)
        self._shelf = self._shelf or FileShelf(os.fspath(self.settings.log_dir))
        shelved = self._shelf.put(write.line(node, refer=True, call_count=count).decode())
        if node.live.shelved_calls is None:
            node.live.shelved_calls = []
        node.live.shelved_calls.append(shelved)

    def is_over_limit(self) -> bool:
        return (
            len(self.nodes) > self.evict_at
            or self.model_calls_in_memory > self._evict_at_model_calls
            or self.error_bytes > self._evict_at_error_bytes
        )

    def _oldest_past_limits(self) -> list[Node]:
        """The finished nodes that must go for each count to be a tenth under its limit."""
        most = self.settings.max_nodes - self.settings.max_nodes // 10
        nodes = len(self.nodes) - most
        model_calls = self.model_calls_in_memory - most
        error_bytes = self.error_bytes - self.settings.max_run_bytes * 9 // 10
        oldest = []
        for node in list(self.nodes.values()):
            is_needed = nodes > 0 or (model_calls > 0 and node.llm_calls) or (error_bytes > 0 and node.live.error_bytes)
            if is_needed and node.status != "running":
                oldest.append(node)
                nodes -= 1
                model_calls -= len(node.llm_calls)
                error_bytes -= node.live.error_bytes
        return oldest

    def evict(self) -> None:
        """Let the oldest finished nodes go, a tenth of the limit at a time, once the journal has them."""
        limit = self.settings.max_nodes
        with self.files.lock:
            if not self.is_over_limit():
                return
            oldest = self._oldest_past_limits()
            is_on_disk = False
            if self.is_saved:
                with saving:
                    self.files.journal(self)
                    is_on_disk = True
            self.forget(oldest, is_on_disk)
            # If little could go, as when most calls are running, don't try again at once.
            self.evict_at = max(limit, len(self.nodes) + limit // 20)
            self._evict_at_model_calls = max(limit, self.model_calls_in_memory + limit // 20)
            room = self.settings.max_run_bytes
            self._evict_at_error_bytes = max(room, self.error_bytes + room // 20)

    def lose_forgotten(self) -> None:
        """Nodes that are missing from the file make `flush()` say so."""
        lost, self.lost = self.lost, self.started - len(self.nodes)
        if self.lost > lost:
            process.count_losses(1)
            warn_once("lost calls", f"an open run's file was removed, so the new one lacks {self.lost} earlier calls")

    def saved(self, size: int) -> None:
        if (limit := self.settings.max_log_bytes) is not None:
            retention.saved(os.fspath(self.settings.log_dir), 2 * size, limit)  # the `.md` is the smaller of the two

    def stem(self) -> str:
        root = self.root
        seconds, micros = divmod(round(root.start_time * 1e6), 1_000_000)
        when = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
        name = f"{when}.{micros:06}Z_{_file_safe(root.name)}_{root.trace_id}_{root.span_id[:8]}"
        return os.path.join(self.settings.log_dir, name)

    def is_large(self) -> bool:
        return self.started > _LARGE_NODES or self.size > _LARGE_BYTES

    def is_wanted(self) -> bool:
        is_always = self.settings.save == "always" or self.recovers is not None
        return is_always or self.errors > 0 or self.root.status != "success"

    def lines(self) -> Lines:
        origin = self._origin()  # before the nodes are listed, so that it never counts more than there are
        for node in list(self.nodes.values()):
            if node.live.shelved_calls is not None:
                if node is self.root:  # a file's first line has the run's totals
                    yield 0, write.line(node, origin, refer=True, call_count=0)
                for shelved in node.live.shelved_calls:
                    yield node.recorded.number, self.revise(whole(shelved).encode())
            if (kept := node.live.line) is not None and kept[0] == self._state_of_leaf(node):
                yield node.recorded.number, kept[1]
            else:
                yield node.recorded.number, write.line(node, origin if node is self.root else None, refer=True)

    def changes(self) -> Lines:
        return map(self._journal_line, self.take_changed())

    def _journal_line(self, node: Node) -> tuple[int, bytes]:
        """That of a durable tool is kept for the finished file, so that it is made only twice."""
        state = self._state_of_leaf(node) if self.is_durable else None
        line = write.line(node, self._origin() if node is self.root else None, journal=True, refer=True)
        if state is not None and len(line) < _SHORT_LINE:
            node.live.line = (state, line)
        return node.recorded.number, line

    def _state_of_leaf(self, node: Node) -> object:
        """What may yet change in the line of a call that has ended with nothing below it. None for other calls."""
        if node.status == "running" or node.live.children or node.llm_calls or node is self.root:
            return None
        return self.snapshotter.redactor.version, node.recorded.usage, node.recorded.outgoing

    def revise(self, line: bytes) -> bytes:
        return write.masked_again(line, self)

    def has_learnt_secret_in(self, lines: Iterable[bytes]) -> bool:
        redactor = self.snapshotter.redactor
        since, now = self._searched_at, redactor.version
        if since == now:
            return False
        is_found = any(redactor.may_be_in(block.decode(errors="replace"), since) for block in lines)
        self._searched_at = now
        return is_found

    def markdown(self) -> Iterable[bytes]:
        return markdown(self.root)

    def _origin(self) -> Origin:
        labels = self.labels.labels()
        return Origin(
            calls=self.started,
            errors=self.errors,
            open=self.started - self.ended + self.open_model_calls,
            lost=self.lost,
            service=str(self.resource.get("service.name", "")),
            resource=self.resource,
            host=host(),
            pid=self.pid,
            process=own_identity(self.pid) if self.is_open() else "",
            capture=self.settings.capture,
            durable=self.is_durable,
            instrumented=self._was_instrumented and configuration.is_instrumented,
            recovers=self.recovers,
            failed_at=self.failed_at,
            sessions=[view_session(session, self)["id"] for session in list(self.sessions.values())],
            labels=view_labels(labels, self) if self.sessions or labels != NO_LABELS else None,
        )


def save(root: Node, path: str | os.PathLike[str]) -> None:
    """Write any tree, live, loaded or built by hand, as `.md` or `.jsonl`."""
    path = os.path.abspath(path)
    if not path.lower().endswith((".jsonl", ".md")):
        raise ValueError(f"cannot save as {os.path.basename(path)!r}: the name must end in .md or .jsonl")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    run = root.live.run
    if path.lower().endswith(".md"):
        disk.replace(path, markdown(root))
    elif isinstance(run, SavableRun) and run.root is root:  # some of it may be only in its journal
        with run.files.lock:
            disk.replace(path, write.without_references(lambda: (line for _, line in run.files.whole(run))))
    else:
        disk.replace(path, write.lines(root))


@functools.lru_cache(256)
def _file_safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60] or "run"
