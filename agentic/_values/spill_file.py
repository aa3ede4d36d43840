"""The temporary file that holds a long run's snapshots once they leave memory."""

import os
import tempfile

from agentic_exporters.support import disk
from agentic_exporters.support.locks import new_lock


class SpillFile:
    """A private file with no name in the log folder, which the system removes when the run or the process is gone.

    The run's own file won't do: it is written anew at the end, and anyone may delete it.
    """

    def __init__(self, folder: str) -> None:
        disk.prepare_folder(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            self._file = disk.SelfClosingFile(os.dup(file.fileno()), "r+")
        self._lock = new_lock()
        self._size = 0

    def put(self, json: str) -> tuple[int, int]:
        """Append a text, and return its start and its size in bytes."""
        data = json.encode()
        with self._lock:
            self._file.seek(self._size)
            if self._file.write(data) != len(data):
                raise OSError("the disk is full")
            self._size += len(data)
            return self._size - len(data), len(data)

    def read(self, start: int, size: int) -> str:
        """Return the text that `put` has stored at this place."""
        if hasattr(os, "pread"):  # it leaves alone the position, which a forked child shares
            return os.pread(self._file.fileno(), size, start).decode()
        with self._lock:
            self._file.seek(start)
            return self._file.read(size).decode()
