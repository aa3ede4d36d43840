"""The chain of a run and its recoveries.

A file in `recovery/` lists the chain's runs, one path a line. A recovery locks that file, so only one runs at a time.
"""

import errno
import os
import sys
from pathlib import Path
from typing import BinaryIO, Literal

from agentic._store import log_folder
from agentic._store.keys import RECOVERY_FOLDER
from agentic._store.read import first_record
from agentic._values import LoadError
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import raise_if_interruption, suppress
from agentic_exporters.support.process import process
from agentic_exporters.support.weak import WeakSet

_FILE_TIME_ERROR = 2.0  # seconds by which a file's modification time may be off
_locked: WeakSet[BinaryIO] = WeakSet()


def _close_inherited() -> None:
    """Close the locked files in a forked child, which would otherwise keep the locks after its parent's death."""
    for file in list(_locked):
        file.close()


process.after_fork(_close_inherited)


def list_file(folder: str | Path, first: str) -> Path:
    """Return the path of a chain's list in a log folder. `first` is the `run_key` of the chain's first run."""
    return Path(folder, RECOVERY_FOLDER, f"{os.path.basename(first)}.txt")


def parse_list(content: bytes) -> list[Path]:
    """Return the paths in a chain's list. A last line that was cut short is left out."""
    return [Path(os.fsdecode(line)) for line in content.split(b"\n")[:-1]]


class Chain:
    """The files that list the runs of one chain, locked until `close()` or the end of the process.

    Workers may share any folder, so there is a list in the log folder, one beside the given run, and one wherever a
    listed run was recovered. `first` is the `run_key` of the first run.

    Raises:
        BlockingIOError: another recovery has locked one of the lists.
    """

    def __init__(self, first: str, run_folder: str, log_dir: str) -> None:
        self._first = first
        self._lists: dict[Path, BinaryIO] = {}
        disk.prepare_folder(log_dir)
        own = Path(disk.real_path(log_dir))
        folders = {own, Path(disk.real_path(run_folder))}
        seen: set[Path] = set()
        try:
            while folders:
                for folder in sorted(folders):
                    self._open(folder, may_be_read_only=folder != own)
                seen |= folders
                named = {Path(disk.real_path(path.parent)) for path in self._listed()} - seen
                folders = {folder for folder in named if disk.exists(list_file(folder, first))}
        except BaseException:
            self.close()
            raise

    @property
    def folders(self) -> list[str]:
        """The folders that have a list of this chain, and so may have its runs and their keys."""
        return [str(folder) for folder in self._lists]

    def _open(self, folder: Path, may_be_read_only: bool) -> None:
        """Open and lock the list in a folder. A read-only folder that has no list is passed over."""
        path = list_file(folder, self._first)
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
        """Return the listed paths, oldest first. `add` fills up every list, so the longest one has the order."""
        lists = sorted(map(_read, self._lists.values()), key=len, reverse=True)
        return list({path.name: path for paths in lists for path in paths}.values())

    def runs(self) -> list[str]:
        """Return the files of the chain's runs, oldest first. A folder may have been moved, or be mounted elsewhere."""
        found = []
        for listed in self._listed():
            places = [*(folder / listed.name for folder in self._lists), listed]
            found.append(str(next(filter(disk.exists, places), listed)))
        return found

    def find_recoveries(self, since: float) -> list[str]:
        """Search the folders for the chain's recoveries that started after a time, in case its list was lost."""
        found = {}
        for path in log_folder.files(self.folders):
            with suppress(FileNotFoundError, PermissionError, LoadError):
                if os.path.getmtime(path) >= since - _FILE_TIME_ERROR:
                    root = first_record(path)
                    if root.run and root.run.recovers and root.run.recovers.first == self._first:
                        found[root.start_time] = path
        return [found[start_time] for start_time in sorted(found) if start_time > since]

    def add(self, *paths: str) -> None:
        """Add runs to every writable list, with any earlier runs that a list lacks."""
        wanted = {path.name: path for path in [*self._listed(), *map(Path, paths)]}
        for file in self._lists.values():
            if file.writable():
                known = {path.name for path in _read(file)}
                lines = (os.fsencode(path) + b"\n" for name, path in wanted.items() if name not in known)
                disk.write_out(file.fileno(), bytearray().join(lines))

    def close(self) -> None:
        """Release the locks."""
        for file in self._lists.values():
            with suppress(OSError):
                file.close()


def _read(file: BinaryIO) -> list[Path]:
    file.seek(0)
    return parse_list(file.read())


def _lock(path: Path, mode: Literal["a+b", "rb"]) -> BinaryIO:
    """Open a file with an exclusive lock. Raises `BlockingIOError` if the file is locked already."""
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
    except (BlockingIOError, PermissionError):  # Windows raises the latter
        file.close()
        raise BlockingIOError from None
    return file
