"""`Journal`: a live run as its files see it. While the run is open, its `.jsonl` gets a line for each change."""

import functools
import os
import re
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import msgspec
from msgspec.structs import astuple, replace

from agentic._render.outline import markdown
from agentic._settings import configuration
from agentic._store import write
from agentic._store.liveness import host, own_identity
from agentic._store.media_folder import MediaFolder, hashes_in_file
from agentic._store.run_media import RunMedia
from agentic._store.schema import Line
from agentic._tree.figures import MAX_CALLS_IN_HEADER, figures_of
from agentic._tree.labels import NO_LABELS
from agentic._tree.marks import NO_MARKS
from agentic._tree.node import LiveRun, Node
from agentic._tree.node_tables import TableKey
from agentic._tree.record import CallRecord, Forks, Recovers, RunHeader
from agentic._tree.tally import Figures
from agentic._tree.tree import Tree
from agentic._tree.view import view_for_file, view_labels, view_session
from agentic._values import Snapshot, ValueStore
from agentic_exporters.files.journal import Lines, RunFiles
from agentic_exporters.support import disk
from agentic_exporters.support.guard import Guard, warn_once
from agentic_exporters.support.process import process

if TYPE_CHECKING:
    from agentic._store.retention import Retention

_SHORT_LINE = 2048
# A run's lines are kept for its finished file, until they have this many bytes:
_KEEP_LONG_LINES_UNTIL = 256 << 10
_KEEP_SHORT_LINES_UNTIL = 4 << 20
_LARGE_NODES = 300
_LARGE_BYTES = 2 << 20
_committing = Guard("keep a durable run's journal")


class _Written(msgspec.Struct):
    """How much of a running node is in the journal, so that its next line needs only the rest."""

    model_calls: int = 0  # finished ones
    logs: int = 0  # with those that were dropped
    spilled_lines: list[Snapshot] = []  # those of the model calls that have left memory


_WRITTEN = TableKey[_Written]()
_KEPT_LINES = TableKey[tuple[object, bytes]](is_cache=True)  # the state that a line shows, and the line


class Journal:
    """Makes the lines of one run. `agentic_exporters.files.journal.Savable` explains what a processor calls."""

    def __init__(self, run: LiveRun, tree: Tree, values: ValueStore, resource: dict[str, Any], is_saved: bool) -> None:
        self.files = RunFiles()
        self.is_saved = is_saved
        self.is_durable = is_saved and run.settings.durable
        """A tool's start and end, and a model's reply, are written before the program goes on."""
        self.media = RunMedia(run.settings, is_saved, self._file, self.files.lock)
        self.recovers: Recovers | None = None
        self.forks: Forks | None = None
        self.failed_at: list[str] = []
        self._run = run
        self._tree = tree
        self._values = values
        self._resource = resource
        self._pid = process.pid
        self._retention = None if run.settings.max_log_bytes is None else _retention()
        self._kept_bytes = 0
        self._searched_at = 0  # the redactor's version when the file was last searched for secrets
        self._was_instrumented = configuration.is_instrumented
        self.frameworks = configuration.frameworks
        """The frameworks that were traced when the run began."""

    # What the run asks for

    def go_on_from(self, recovers: Recovers) -> None:
        """Become a recovery, before the root starts. Whatever the settings say, the next one will need the file."""
        self.recovers = recovers
        self.is_saved = True
        self.media.is_saved = True
        self.is_durable = True

    def catch_up(self) -> None:
        """Note that a recovery has reached every tool call of the runs before it."""
        if self.recovers is not None and not self.recovers.is_caught_up:
            self.recovers.is_caught_up = True
            self._tree.touch(self._tree.root)

    def commit(self, is_due: bool = False) -> bool:
        """Write what has changed now. Return whether that worked. `is_due`: this thread will save the run."""
        files = self.files
        with _committing:
            if self.may_wait_for_files():
                with files.lock:
                    self._append(is_due)
                return True
            if not files.lock.acquire(blocking=False):
                return False  # the background thread will write the changes
            try:
                self._append(is_due)
            finally:
                files.lock.release()
            return True
        process.count_losses(1)
        return False

    def _append(self, is_due: bool) -> None:
        is_interrupted_write = self.files.writing  # the garbage collector may have ended a call in the middle of one
        if not is_interrupted_write and (is_due or self.is_open()):
            self.files.append(self)

    def rewrite_model_calls(self, node: Node) -> None:
        """Have a running node's next line hold all its model calls, as a finished one has changed."""
        written = self._tree.tables.get(_WRITTEN).get(node.number)
        if written is not None:
            written.model_calls = 0

    def spill_model_calls(self, node: Node, count: int) -> None:
        """Keep a line of a node's earliest model calls outside memory, so that the tree can forget them."""
        self._tree.touch(node)
        self.files.journal(self)
        line = self._line(node, None, call_count=count)
        spilled = self._values.spilled(line.decode(), os.fspath(self._run.settings.log_dir))
        self._written_of(node).spilled_lines.append(spilled)

    def can_give_back(self, node: Node) -> bool:
        """Whether the file alone can give a node back. It keeps track of only the last line of each."""
        written = self._tree.tables.get(_WRITTEN).get(node.number)
        return written is None or not written.spilled_lines

    def save_whole(self, path: str) -> None:
        """Write a copy of the run that has no references. Some of its calls may be only in the journal."""
        with self.files.lock:
            disk.replace(path, write.without_references(lambda: (line for _, line in self.files.whole(self))))

    # What a processor asks for

    def stem(self) -> str:
        return os.path.join(self._run.settings.log_dir, file_stem(self._tree.root.record))

    def _file(self) -> str | None:
        """The path of the run's `.jsonl`, or None until the root has started."""
        return self.stem() + ".jsonl" if self._tree.started else None

    def is_open(self) -> bool:
        return self._tree.is_open()

    def may_wait_for_files(self) -> bool:
        return not self._tree.is_locked_by_this_thread()

    def is_large(self) -> bool:
        return self._tree.started > _LARGE_NODES or self._values.size + self._tree.log_bytes > _LARGE_BYTES

    def is_wanted(self) -> bool:
        is_always = self._run.settings.save == "always" or self.recovers is not None or self.forks is not None
        return is_always or self._tree.errors > 0 or self._tree.root.status != "success"

    def lines(self) -> Lines:
        tree = self._tree
        header = self._header()  # before the nodes are listed, so that it never counts more than there are
        all_written = tree.tables.get(_WRITTEN)
        kept_lines = tree.tables.get(_KEPT_LINES)
        for node in list(tree.nodes.values()):
            own_header = header if node is tree.root else None
            written = all_written.get(node.number)
            if written is not None and written.spilled_lines:
                if own_header is not None:  # a file's first line has the run's totals
                    yield 0, self._line(node, own_header, call_count=0)
                for spilled in written.spilled_lines:
                    yield node.number, self.revise(spilled.json().encode())
            kept = kept_lines.get(node.number)
            if kept is not None and kept[0] == self._state_of_ended(node):
                yield node.number, kept[1]
            else:
                yield node.number, self._line(node, own_header)

    def changes(self) -> Lines:
        return map(self._changed_line, self._tree.take_changed())

    def revise(self, line: bytes) -> bytes:
        return write.masked_again(line, self._run)

    def has_learnt_secret_in(self, lines: Iterable[bytes]) -> bool:
        redactor = self._run.snapshotter.redactor
        since = self._searched_at
        now = redactor.version
        if since == now:
            return False
        is_found = any(redactor.may_be_in(block.decode(errors="replace"), since) for block in lines)
        self._searched_at = now
        return is_found

    def lose_forgotten(self) -> None:
        tree = self._tree
        lost_before = tree.lost
        tree.lost = tree.started - len(tree.nodes)
        if tree.lost > lost_before:
            process.count_losses(1)  # so that `flush()` says so
            warn_once("lost calls", f"an open run's file was removed, so the new one lacks {tree.lost} earlier calls")

    def saved(self, size: int) -> None:
        settings = self._run.settings
        if self._retention is not None and settings.max_log_bytes is not None:
            both_files = 2 * size  # the `.md` is the smaller of the two
            self._retention.saved(os.fspath(settings.log_dir), both_files + self.media.size, settings.max_log_bytes)

    def discarded(self) -> None:
        self.media.discard()

    def markdown(self) -> Iterable[bytes]:
        return markdown(self._tree.root)

    # Lines

    def _line(self, node: Node, header: RunHeader | None, call_count: int | None = None) -> bytes:
        """A node's whole line. With a `call_count`, it has only so many model calls, and no children."""
        forgotten = node.live.forgotten_calls
        line = write.line_of(node, header, node.llm_calls[:call_count], with_children=call_count is None)
        line.llm_calls_from = forgotten
        return self._encoded(line)

    def _encoded(self, line: Line) -> bytes:
        """A line's bytes. The media that it refers to are on disk before it can be."""
        if self.media.waiting:
            self.media.write()
        return write.encode_with_references(line)

    def _changed_line(self, node: Node) -> tuple[int, bytes]:
        header = self._header() if node is self._tree.root else None
        if node.record.status == "running":
            return node.number, self._encoded(self._line_of_running(node, header))
        state = self._state_of_ended(node) if self.is_durable else None
        line = self._line(node, header)
        limit = _KEEP_SHORT_LINES_UNTIL if len(line) < _SHORT_LINE else _KEEP_LONG_LINES_UNTIL
        if state is not None and self._kept_bytes + len(line) <= limit:
            self._kept_bytes += len(line)
            self._tree.tables.get(_KEPT_LINES)[node.number] = (state, line)  # the finished file needn't make it again
        return node.number, line

    def _line_of_running(self, node: Node, header: RunHeader | None) -> Line:
        """It lists no children, and only new model calls and log lines. Otherwise each line would repeat them all."""
        if not (node.llm_calls or node.record.marks):
            line = write.line_of(node, header, [], with_children=False)
            line.llm_calls_from = node.live.forgotten_calls
        else:
            line = self._line_of_what_is_new(node, header, self._written_of(node))
        line.record.status = "running"  # if it has ended meanwhile, a whole line will follow
        return line

    def _line_of_what_is_new(self, node: Node, header: RunHeader | None, written: _Written) -> Line:
        forgotten = node.live.forgotten_calls
        skipped = max(written.model_calls, forgotten)
        calls = node.llm_calls[skipped - forgotten :]
        finished = next((number for number, call in enumerate(calls) if call.status == "running"), len(calls))
        written.model_calls = skipped + finished
        line = write.line_of(node, header, calls, with_children=False)
        line.llm_calls_from = skipped
        marks = line.record.marks
        if marks is not None:
            line.logs_from = written.logs
            written.logs = marks.dropped_logs + len(marks.logs)
            new_marks = replace(marks, logs=marks.logs[max(line.logs_from - marks.dropped_logs, 0) :])
            line.record.marks = None if new_marks == NO_MARKS and not line.logs_from else new_marks
        return line

    def _written_of(self, node: Node) -> _Written:
        return self._tree.tables.get(_WRITTEN).setdefault(node.number, _Written())

    def _state_of_ended(self, node: Node) -> object:
        """All that the line of an ended call is made of. None for a call whose line mustn't be used again."""
        if node.record.status == "running" or node is self._tree.root:
            return None
        model_calls = [vars(call).copy() for call in node.llm_calls]
        if model_calls and (node.capture == "none" or any(call["status"] == "running" for call in model_calls)):
            return None  # the first would keep withheld values in memory, and the second changes in place
        index = node.live.children
        child_count = 0 if index is None else sum(list(index.counts.values()))
        return self._run.snapshotter.redactor.version, astuple(node.record), child_count, model_calls

    def _header(self) -> RunHeader:
        tree = self._tree
        labels = tree.labels.labels()
        return RunHeader(
            calls=tree.started,
            errors=tree.errors,
            open=tree.started - tree.ended + tree.open_model_calls,
            lost=tree.lost,
            service=str(self._resource.get("service.name", "")),
            resource=self._resource,
            host=host(),
            pid=self._pid,
            process=own_identity(self._pid) if tree.is_open() else "",
            capture=self._run.settings.capture,
            durable=self.is_durable,
            instrumented=self._was_instrumented and configuration.is_instrumented,
            frameworks=sorted(self.frameworks & configuration.frameworks),
            recovers=self.recovers,
            forks=self.forks,
            failed_at=self.failed_at,
            sessions=[view_session(session, self._run)["id"] for session in list(tree.sessions.values())],
            labels=view_labels(labels, self._run) if tree.sessions or labels != NO_LABELS else None,
            figures=self._figures(),
        )

    def _figures(self) -> Figures | None:
        """The figures of a finished run, if what is still in memory is enough to count its errors."""
        tree = self._tree
        if tree.is_open() or tree.has_forgotten_failure:
            return None
        is_small = tree.started + tree.model_calls_in_memory <= MAX_CALLS_IN_HEADER
        return figures_of(list(tree.nodes.values()), view_for_file, is_small and not tree.has_forgotten)


def _retention() -> "Retention | None":
    """Load what removes old runs. A run does so as it starts: it may be saved where importing fails or deadlocks."""
    if sys.is_finalizing() and "agentic._store.retention" not in sys.modules:
        return None
    from agentic._store.retention import retention

    return retention


@runtime_checkable
class _HasJournal(Protocol):
    journal: Journal


def save(root: Node, path: str | os.PathLike[str]) -> None:
    """Write any tree, whether live, loaded or built by hand, as `.md` or `.jsonl`."""
    path = os.path.abspath(path)
    if not path.lower().endswith((".jsonl", ".md")):
        raise ValueError(f"cannot save as {os.path.basename(path)!r}: the name must end in .md or .jsonl")
    disk.make_folder(os.path.dirname(path), 0o777)
    run = root.live.run
    if path.lower().endswith(".md"):
        disk.replace(path, markdown(root))
        return
    if isinstance(run, _HasJournal) and root.parent is None:
        run.journal.save_whole(path)
    else:
        disk.replace(path, write.encode_tree(root))
    _copy_media(root, path)


def _copy_media(root: Node, path: str) -> None:
    """Put the media that a saved copy refers to in `media/` beside it, as far as the tree's run has them."""
    target = MediaFolder(os.path.dirname(path))
    for sha256 in hashes_in_file(path):
        data = media_of(root, sha256)
        if data is not None and target.read(sha256) is None:
            target.write(sha256, data)


def media_of(node: Node, sha256: str) -> bytes | None:
    """Return the media with this hash from a live or a loaded node's run, or None if the run doesn't have it."""
    run = node.live.run
    if isinstance(run, _HasJournal):
        return run.journal.media.read(sha256)
    while node.parent is not None:
        node = node.parent
    return MediaFolder(node.loaded_from or os.fspath(configuration.settings.log_dir)).read(sha256)


def file_stem(root: CallRecord) -> str:
    """Return the name of a run's files, without their ending."""
    seconds, micros = divmod(round(root.start_time * 1e6), 1_000_000)
    when = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
    return f"{when}.{micros:06}Z_{_file_safe(root.name)}_{root.trace_id}_{root.span_id[:8]}"


@functools.lru_cache(256)
def _file_safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60] or "run"
