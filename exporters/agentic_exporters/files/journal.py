"""The two files of one run. While the run is open, its `.jsonl` is a journal."""

from __future__ import annotations

import os
import threading
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, Protocol

from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import suppress

Lines = Iterable[tuple[int, bytes]]
"""JSON lines, each with its node's number in order of starting."""
_MAX_OPEN_FILES = 32
_QUICK_TO_SEARCH = 1 << 20
_open_files: weakref.WeakSet[BinaryIO] = weakref.WeakSet()


class Savable(Protocol):
    """All that this package knows of a run. Its methods are called from any thread, with `files.lock` held."""

    files: RunFiles

    def stem(self) -> str:
        """The path of its files, without the ending."""

    def is_open(self) -> bool:
        """Whether any of its calls is still running."""

    def is_large(self) -> bool:
        """Whether writing it would hold up an event loop."""

    def is_wanted(self) -> bool:
        """Whether the settings ask to keep it, as it has gone so far."""

    def lines(self) -> Lines:
        """The nodes that are in memory, in order of starting."""

    def changes(self) -> Lines:
        """The nodes that changed since the last call of this; at first, all of them."""

    def revise(self, line: bytes) -> bytes:
        """A line that was written earlier, as it should be now."""

    def has_learnt_secret_in(self, lines: Iterable[bytes]) -> bool:
        """Whether these lines hold a secret that the run has learnt since this was last asked."""

    def lose_forgotten(self) -> None:
        """Note that the nodes which have left memory are gone from the disk too."""

    def saved(self, size: int) -> None:
        """Its files have been written, and the `.jsonl` has so many bytes."""

    def markdown(self) -> Iterable[bytes]:
        """The content of its `.md` file."""


def _exclusive(method: Callable[[RunFiles, Savable], None]) -> Callable[[RunFiles, Savable], None]:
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
        self.lock = threading.RLock()
        self.writing = False
        self.progress = 0
        """Goes up with each line of a rewrite, by which exit tells a slow disk from a stuck one."""
        self.retry_at = self.pause = 0.0
        """After a failure: when to try the journal again, by the monotonic clock, and how long that wait is."""
        self._stem = ""
        self._size = 0
        self._file: BinaryIO | None = None  # between appends
        self._is_marked = False  # as incomplete
        self._behind = True  # changes are missing from the file, so appending won't do
        self._offsets = array("q")  # by node number: where its latest line starts, or -1

    def journal(self, run: Savable) -> None:
        """As `append`, with a look at whether the file is as it was left, and a sign of life for its readers."""
        with self.lock:
            self._behind = self._behind or not self._is_intact()
            self.append(run)
            self._mask_late_secrets(run)
            os.utime(self._stem + ".jsonl")

    @_exclusive
    def append(self, run: Savable) -> None:
        """Put on disk what has changed. A later line for a node replaces the earlier one."""
        was_behind = self._behind
        self._behind = True  # before the changes are taken, as an interruption would lose them
        changes = run.changes()
        if was_behind or (self._file is None and not self._is_intact()):
            self._mark_incomplete()
            self._rewrite(run)
            self._open()
        else:
            try:
                self._write(changes)
            except BaseException:
                self._mark_incomplete()
                raise
            self._behind = False
        if self._size <= _QUICK_TO_SEARCH:  # a larger one is left to the background thread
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
        start, placed, pending = self._size, [], bytearray()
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
        if not self._size or self._is_marked:
            return
        with suppress(OSError):
            if self._file is not None:
                self._file.truncate(self._size - 1)
            elif self._is_intact():
                os.truncate(self._stem + ".jsonl", self._size - 1)
            else:
                return
            self._size -= 1
            self._is_marked = True

    def _open(self) -> BinaryIO:
        if self._file is None:
            self._file = disk.open_to_append(self._stem + ".jsonl")
            _open_files.add(self._file)
        return self._file

    def _close(self) -> None:
        file, self._file = self._file, None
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
        elif self._stem and not run.is_open():
            with suppress(FileNotFoundError):
                os.unlink(self._stem + ".jsonl")

    def whole(self, run: Savable) -> Lines:
        """Every node's line, in order. Those that have left memory come from the file."""
        if self._offsets and not self._is_intact():
            self._offsets, self._behind = array("q"), True
            run.lose_forgotten()
        following = 0
        for number, line in run.lines():
            if number != following:
                yield from self._read(run, range(following, number))
            following = number + 1
            yield number, line
        if following < len(self._offsets):
            yield from self._read(run, range(following, len(self._offsets)))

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
        self._behind = True
        self._stem = self._stem or run.stem()
        offsets, size = array("q"), 0

        def chunks() -> Iterator[bytes]:
            nonlocal size
            for number, line in self.whole(run):
                _place(offsets, number, size)
                self.progress += 1
                size += len(line)
                yield line

        disk.prepare_folder(os.path.dirname(self._stem))
        disk.replace(self._stem + ".jsonl", chunks())
        self._offsets, self._size, self._behind = offsets, size, False
        self._is_marked = False


def _blocks_of_lines(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while lines := file.readlines(disk.CHUNK):
            yield b"".join(lines)


def _place(offsets: array[int], number: int, offset: int) -> None:
    if number < len(offsets):
        offsets[number] = offset
        return
    if number > len(offsets):
        offsets.extend([-1] * (number - len(offsets)))
    offsets.append(offset)
