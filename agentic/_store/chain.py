"""A run and its recoveries. A list of them, which is also their lock, lies in `recovery/` beside the runs."""

import errno
import os
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from agentic._store.keys import FOLDER
from agentic_exporters.support import disk
from agentic_exporters.support.process import process

_locked: weakref.WeakSet[BinaryIO] = weakref.WeakSet()


def _close_inherited() -> None:
    """A forked child shares its parent's locks, and would keep them after the parent's death."""
    for file in list(_locked):
        file.close()


process.after_fork(_close_inherited)


class Chain:
    """The lists of one chain, locked until `close()` or the end of the process.

    There is one in the log folder, and one beside the run if that is elsewhere: workers may share either.
    Making it raises `BlockingIOError` if another has the lock.
    """

    def __init__(self, first: str, run_folder: str, log_dir: str) -> None:
        self._lists: dict[Path, BinaryIO] = {}
        disk.prepare_folder(log_dir)
        own = Path(log_dir).resolve()
        try:
            for folder in sorted({own, Path(run_folder).resolve()}):
                try:
                    self._lists[folder] = _lock(folder / FOLDER / f"{first}.txt")
                except OSError as error:
                    if folder == own or error.errno not in (errno.EACCES, errno.EROFS):
                        raise
        except BaseException:
            self.close()
            raise

    def runs(self) -> list[str]:
        """The paths of their files, oldest first. A folder may have been moved, or be mounted elsewhere."""
        found: dict[str, Path] = {}
        for file in self._lists.values():
            file.seek(0)
            for line in file.read().split(b"\n")[:-1]:
                listed = Path(os.fsdecode(line))
                places = [*(folder / listed.name for folder in self._lists), listed]
                found[listed.name] = next(filter(Path.exists, places), listed)
        return [str(path) for path in found.values()]

    def add(self, path: str) -> None:
        for file in self._lists.values():
            file.write(os.fsencode(path) + b"\n")

    def close(self) -> None:
        for file in self._lists.values():
            with suppress(OSError):
                file.close()


def _lock(path: Path) -> BinaryIO:
    disk.prepare_folder(str(path.parent))
    file = open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    _locked.add(file)
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # the latter is Windows' word for it
        file.close()
        raise BlockingIOError from None
    return file
