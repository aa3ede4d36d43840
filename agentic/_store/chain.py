"""A run and its recoveries. A list of them, which is also their lock, lies in `recovery/` beside the runs."""

import errno
import os
import sys
import weakref
from pathlib import Path
from typing import BinaryIO, Literal

from agentic._store import catalog
from agentic._store.keys import FOLDER
from agentic._store.read import first_record
from agentic._tree.stored import LoadError
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import raise_if_interruption, suppress
from agentic_exporters.support.process import process

_COARSE = 2.0  # a file's time may be off by so many seconds
_locked: weakref.WeakSet[BinaryIO] = weakref.WeakSet()


def _close_inherited() -> None:
    """A forked child shares its parent's locks, and would keep them after the parent's death."""
    for file in list(_locked):
        file.close()


process.after_fork(_close_inherited)


class Chain:
    """The lists of one chain, locked until `close()` or the end of the process.

    There is one in the log folder, one beside the given run, and one wherever a listed run was recovered: workers
    may share any. `first` is the `run_key` of the first run. Making it raises `BlockingIOError` if another has a lock.
    """

    def __init__(self, first: str, run_folder: str, log_dir: str) -> None:
        self._first = first
        self._lists: dict[Path, BinaryIO] = {}
        disk.prepare_folder(log_dir)
        own = Path(log_dir).resolve()
        folders, seen = {own, Path(run_folder).resolve()}, set[Path]()
        try:
            while folders:
                for folder in sorted(folders):
                    self._open(folder, may_be_read_only=folder != own)
                seen |= folders
                named = {path.parent.resolve() for path in self._listed()} - seen
                folders = {folder for folder in named if os.path.exists(self._list_in(folder))}
        except BaseException:
            self.close()
            raise

    @property
    def folders(self) -> list[str]:
        """Those that have a list of this chain, and so may have its runs and their keys."""
        return [str(folder) for folder in self._lists]

    def _list_in(self, folder: Path) -> Path:
        return folder / FOLDER / f"{self._first}.txt"

    def _open(self, folder: Path, may_be_read_only: bool) -> None:
        path = self._list_in(folder)
        try:
            disk.prepare_folder(str(path.parent))
            self._lists[folder] = _lock(path, "a+b")
        except OSError as error:
            raise_if_interruption()
            if not (may_be_read_only and error.errno in (errno.EACCES, errno.EROFS)):
                raise
            with suppress(FileNotFoundError):
                self._lists[folder] = _lock(path, "rb")

    def _listed(self) -> list[Path]:
        """Oldest first. Each addition fills up all the lists in reach, so the longest has the order."""
        lists = sorted(map(_read, self._lists.values()), key=len, reverse=True)
        return list({path.name: path for paths in lists for path in paths}.values())

    def runs(self) -> list[str]:
        """The paths of their files, oldest first. A folder may have been moved, or be mounted elsewhere."""
        found = []
        for listed in self._listed():
            places = [*(folder / listed.name for folder in self._lists), listed]
            found.append(str(next(filter(os.path.exists, places), listed)))
        return found

    def find_recoveries(self, since: float) -> list[str]:
        """The files of those that started after a time, oldest first. It is for runs that have lost their list."""
        found = {}
        for path in catalog.files(self.folders):
            with suppress(FileNotFoundError, PermissionError, LoadError):
                if os.path.getmtime(path) >= since - _COARSE:
                    root = first_record(path)
                    if root.run and root.run.recovers and root.run.recovers.first == self._first:
                        found[root.start_time] = path
        return [found[start_time] for start_time in sorted(found) if start_time > since]

    def add(self, *paths: str) -> None:
        wanted = {path.name: path for path in [*self._listed(), *map(Path, paths)]}
        for file in self._lists.values():
            if file.writable():
                known = {path.name for path in _read(file)}
                lines = (os.fsencode(path) + b"\n" for name, path in wanted.items() if name not in known)
                disk.write_out(file.fileno(), bytearray().join(lines))

    def close(self) -> None:
        for file in self._lists.values():
            with suppress(OSError):
                file.close()


def _read(file: BinaryIO) -> list[Path]:
    file.seek(0)
    return [Path(os.fsdecode(line)) for line in file.read().split(b"\n")[:-1]]


def _lock(path: Path, mode: Literal["a+b", "rb"]) -> BinaryIO:
    file = open(path, mode, buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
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
