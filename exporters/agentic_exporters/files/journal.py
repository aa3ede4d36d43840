"""The two files of one run. While the run is open, its `.jsonl` is a journal."""

from __future__ import annotations

import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, Protocol

from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.locks import new_lock
from agentic_exporters.support.weak import WeakSet

Lines = Iterable[tuple[int, bytes]]
"""JSON lines, each with its node's number in order of starting."""
_MAX_OPEN_FILES = 32
_MAX_BYTES_TO_SEARCH_INLINE = 1 << 20
_open_files: WeakSet[BinaryIO] = WeakSet()


class Savable(Protocol):
    """A run, as the writer of its files sees it. Its methods are called from any thread, with `files.lock` held."""

    files: RunFiles

    def stem(self) -> str:
        """Return the path of the run's files, without the extension."""

    def is_open(self) -> bool:
        """Whether any call of the run is still running."""

    def may_wait_for_files(self) -> bool:
        """Whether this thread may wait for `files.lock`. It may not while it holds a lock that a writer may need."""

    def is_large(self) -> bool:
        """Whether writing the run would hold up an event loop."""

    def is_wanted(self) -> bool:
        """Whether the settings ask to keep the run, as it has gone so far."""

    def lines(self) -> Lines:
        """Return the lines of the nodes that are in memory, in order of starting."""

    def changes(self) -> Lines:
        """Return the lines of the nodes that have changed since the last call; at first, of all nodes."""

    def revise(self, line: bytes) -> bytes:
        """Return a line that was written earlier, without the secrets that have been learnt since."""

    def has_learnt_secret_in(self, lines: Iterable[bytes]) -> bool:
        """Whether these lines hold a secret that the run has learnt since the last call."""

    def lose_forgotten(self) -> None:
        """Note that the nodes which have left memory are gone from the disk too."""

    def saved(self, size: int) -> None:
        """Note that the run's files have been written, and that the `.jsonl` has so many bytes."""

    def discarded(self) -> None:
        """It has ended and isn't wanted, so nothing of it may stay on disk."""

    def markdown(self) -> Iterable[bytes]:
        """Return the content of the run's `.md` file."""


def _exclusive(method: Callable[[RunFiles, Savable], None]) -> Callable[[RunFiles, Savable], None]:
    """Make a method of `RunFiles` hold the lock, and set `writing` while it runs."""

    def write(files: RunFiles, run: Savable) -> None:
        with files.lock:
            try:
                files.writing = True
                method(files, run)
            finally:
                files.writing = False

    return write


class RunFiles:
    """Writes the files of one run, one thread at a time.

    It is handed the run at each call, so that whoever holds the files doesn't keep the run alive.
    """

    def __init__(self) -> None:
        self.lock = new_lock()
        self.writing = False
        self.progress = 0
        """The number of lines rewritten so far, by which exit tells a slow disk from a stuck one."""
        self.retry_at = 0.0
        """After a failure, when to try the journal again, by the monotonic clock."""
        self.pause = 0.0
        """The seconds from the last failure to `retry_at`."""
        self._stem = ""
        self._size = 0
        self._file: BinaryIO | None = None  # stays open between appends
        self._is_marked_incomplete = False
        self._needs_rewrite = True  # changes are missing from the file, so appending won't do
        self._offsets = array("q")  # by node number: where its latest line starts, or -1

    def journal(self, run: Savable) -> None:
        """Append the changes, repair a file that someone has cut, and touch it to show readers that the run lives."""
        with self.lock:
            self._needs_rewrite = self._needs_rewrite or not self._is_intact()
            self.append(run)
            self._mask_late_secrets(run)
            os.utime(self._stem + ".jsonl")

    @_exclusive
    def append(self, run: Savable) -> None:
        """Put on disk what has changed. A later line for a node replaces the earlier one."""
        needed_rewrite = self._needs_rewrite
        self._needs_rewrite = True  # before the changes are taken, as an interruption would lose them
        changes = run.changes()
        if needed_rewrite or (self._file is None and not self._is_intact()):
            self._mark_incomplete()
            self._rewrite(run)
            self._open()
        else:
            try:
                self._write(changes)
            except BaseException:
                self._mark_incomplete()
                raise
            self._needs_rewrite = False
        if self._size <= _MAX_BYTES_TO_SEARCH_INLINE:  # a larger file is left to the background thread
            self._mask_late_secrets(run)
        # An open file can still be marked when its path can't be reached. But a process may have only so many.
        if len(_open_files) > _MAX_OPEN_FILES or os.name == "nt":
            self._close()

    def _mask_late_secrets(self, run: Savable) -> None:
        """Write the journal anew if its earlier lines hold a secret, since a kill would leave them as they are."""
        if run.has_learnt_secret_in(_blocks_of_lines(self._stem + ".jsonl")):
            was_writing = self.writing
            self.writing = True
            try:
                self._rewrite(run)
            finally:
                self.writing = was_writing

    def _write(self, changes: Lines) -> None:
        descriptor = self._open().fileno()
        start = self._size
        placed: list[tuple[int, int]] = []
        pending = bytearray()
        for number, line in changes:
            placed.append((number, start))
            start += len(line)
            pending += line
            if len(pending) >= disk.CHUNK:
                disk.write_out(descriptor, pending)
        disk.write_out(descriptor, pending)
        for number, offset in placed:
            _place(self._offsets, number, offset)
        self._size = start

    def _mark_incomplete(self) -> None:
        """Take the line break off the file's last whole line, which tells a recovery that calls may be missing.

        Making a file shorter works on a full disk, past a quota and with no descriptor to spare.
        """
        if not self._size or self._is_marked_incomplete:
            return
        with suppress(OSError):
            if self._file is not None:
                self._file.truncate(self._size - 1)
            elif self._is_intact():
                os.truncate(self._stem + ".jsonl", self._size - 1)
            else:
                return
            self._size -= 1
            self._is_marked_incomplete = True

    def _open(self) -> BinaryIO:
        if self._file is None:
            self._file = disk.open_to_append(self._stem + ".jsonl")
            _open_files.add(self._file)
        return self._file

    def _close(self) -> None:
        file = self._file
        self._file = None
        if file is not None:
            _open_files.discard(file)
            file.close()

    @_exclusive
    def save(self, run: Savable) -> None:
        """Write both files whole; or remove the journal of a run that turned out not to be wanted."""
        self._close()
        if run.is_wanted():
            if run.is_open():
                run.changes()  # the journal goes on from here
            self._rewrite(run)
            disk.replace(self._stem + ".md", run.markdown())
            run.saved(self._size)
        elif not run.is_open():
            if self._stem:
                with suppress(FileNotFoundError):
                    os.unlink(self._stem + ".jsonl")
            run.discarded()

    def whole(self, run: Savable) -> Lines:
        """Yield every node's line, in order. The lines of nodes that have left memory come from the file."""
        if self._offsets and not self._is_intact():
            self._offsets = array("q")
            self._needs_rewrite = True
            run.lose_forgotten()
        next_number = 0
        for number, line in run.lines():
            if number != next_number:
                yield from self._read(run, range(next_number, number))
            next_number = number + 1
            yield number, line
        if next_number < len(self._offsets):
            yield from self._read(run, range(next_number, len(self._offsets)))

    def _is_intact(self) -> bool:
        """Whether the file is as it was left. Someone may have emptied the log folder."""
        with suppress(OSError):
            return os.path.getsize(self._stem + ".jsonl") >= self._size
        return False

    def _read(self, run: Savable, numbers: range) -> Lines:
        with suppress(FileNotFoundError), open(self._stem + ".jsonl", "rb") as file:
            for number in numbers:
                if number < len(self._offsets) and self._offsets[number] >= 0:
                    file.seek(self._offsets[number])
                    yield number, run.revise(file.readline().removesuffix(b"\n") + b"\n")

    def _rewrite(self, run: Savable) -> None:
        self._close()
        self._needs_rewrite = True
        self._stem = self._stem or run.stem()
        offsets = array("q")
        size = 0

        def chunks() -> Iterator[bytes]:
            nonlocal size
            for number, line in self.whole(run):
                _place(offsets, number, size)
                self.progress += 1
                size += len(line)
                yield line

        disk.prepare_folder(os.path.dirname(self._stem))
        disk.replace(self._stem + ".jsonl", chunks())
        self._offsets = offsets
        self._size = size
        self._needs_rewrite = False
        self._is_marked_incomplete = False


def _blocks_of_lines(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while lines := file.readlines(disk.CHUNK):
            yield b"".join(lines)


def _place(offsets: array[int], number: int, offset: int) -> None:
    """Set the offset of a node's line, and fill any gap before it with -1."""
    if number < len(offsets):
        offsets[number] = offset
        return
    if number > len(offsets):
        offsets.extend([-1] * (number - len(offsets)))
    offsets.append(offset)
