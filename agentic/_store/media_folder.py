"""The folder `media/` beside saved runs, which holds each picture, sound or document once, named by its SHA-256.

In a log folder, `media/runs/` has a list for each run of the files that the run refers to.

A run adds a hash to its list before it looks whether the file exists. A remover moves a file aside before it reads
the lists a last time. So whichever comes first, a live run keeps its file or writes it again.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterable

from agentic._store import log_folder
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import suppress

NAME = "media"
HASH = re.compile(r"[0-9a-f]{64}")
_LISTS = "runs"
_LIST_ENDING = ".txt"
_OWN_FILE = re.compile(r"[0-9a-f]{64}(?:\.[0-9a-f-]+\.tmp)?")
_REFERENCE = re.compile(r'sha256(?:": ?"| )([0-9a-f]{64})')  # in a message's part, or in a value's description
_IGNORED = f"/.gitignore\n/{_LISTS}/\n/{'[0-9a-f]' * 64}*\n"  # not `*`, as a project may have a `media/` of its own


def hashes_in(json: str) -> list[str]:
    """Return the hashes by which a snapshot or a line may refer to media."""
    return _REFERENCE.findall(json)


def hashes_in_file(path: str) -> set[str]:
    """Return the hashes by which a saved run may refer to media."""
    with open(path, encoding="utf-8", errors="replace") as lines:
        return {sha256 for line in lines for sha256 in hashes_in(line)}


class MediaFolder:
    """The media of the runs that are saved in the folder `parent`."""

    def __init__(self, parent: str) -> None:
        self.parent = parent
        self.path = os.path.join(parent, NAME)
        self._lists = os.path.join(self.path, _LISTS)

    def file_of(self, sha256: str) -> str:
        """Return the path of the file with this hash. Raise `ValueError` for a text that is no hash."""
        if not HASH.fullmatch(sha256):
            raise ValueError(f"{sha256[:80]!r} is no SHA-256")
        return os.path.join(self.path, sha256)

    def read(self, sha256: str) -> bytes | None:
        """Return the bytes with this hash, or None if their file is missing or has other content."""
        with suppress(OSError, ValueError):
            path = self.file_of(sha256)
            if disk.is_file(path):
                with open(path, "rb") as file:
                    data = file.read()
                if hashlib.sha256(data).hexdigest() == sha256:
                    return data
        return None

    def size_of(self, sha256: str) -> int:
        """Return the bytes of the file with this hash, or 0 if there is none."""
        with suppress(OSError):
            return os.path.getsize(self.file_of(sha256))
        return 0

    def write(self, sha256: str, data: bytes) -> None:
        """Write a file that only its owner can read, and that readers see whole or not at all."""
        disk.make_folder(self.path)
        disk.replace(self.file_of(sha256), [data])

    # The lists of a log folder

    def list_of(self, run_file: str) -> str:
        """Return the path of the list for the run with this `.jsonl`."""
        return os.path.join(self._lists, os.path.basename(run_file).removesuffix(".jsonl") + _LIST_ENDING)

    def add_to_list(self, run_file: str, hashes: Iterable[str]) -> None:
        """Note that a run refers to these files."""
        if not disk.exists(self._lists):
            self._prepare()
        with open(self.list_of(run_file), "a", encoding="ascii", opener=_owner_only) as file:
            file.write("".join(f"{sha256}\n" for sha256 in hashes))

    def _prepare(self) -> None:
        """Make the folder, and keep it out of git."""
        disk.prepare_folder(self.parent)
        disk.make_folder(self.path)
        with suppress(FileExistsError), open(os.path.join(self.path, ".gitignore"), "x", encoding="ascii") as file:
            file.write(_IGNORED)
        disk.make_folder(self._lists)

    def references(self) -> dict[str, set[str]]:
        """Return the hashes that each run refers to, by the path of its `.jsonl`, which may be gone or yet to come.

        A run under a name of the user's, such as a copy, has no list, and is searched instead.
        """
        if not disk.exists(self._lists):
            return {}
        found = {}
        for name in os.listdir(self._lists):
            run_file = os.path.join(self.parent, name.removesuffix(_LIST_ENDING) + ".jsonl")
            if log_folder.has_own_name(run_file):
                with suppress(FileNotFoundError), open(self.list_of(run_file), "rb") as file:
                    found[run_file] = set(HASH.findall(file.read().decode(errors="replace")))
        for name in os.listdir(self.parent):
            if name.lower().endswith(".jsonl") and not log_folder.has_own_name(name):
                with suppress(FileNotFoundError, IsADirectoryError):
                    found[os.path.join(self.parent, name)] = hashes_in_file(os.path.join(self.parent, name))
        return found

    def names(self) -> list[str]:
        """Return the names of a log folder's media files, and of those that a kill left half written or set aside."""
        if not disk.exists(self._lists):
            return []
        return sorted(name for name in os.listdir(self.path) if _OWN_FILE.fullmatch(name))

    def remove_unused(self, hashes: Collection[str]) -> None:
        """Remove the files with these hashes, except those that a run refers to."""
        set_aside = {}
        used = set(hashes)  # so that all are put back, should the lists prove unreadable
        try:
            for sha256 in used - self._used():
                aside = f"{self.file_of(sha256)}.{os.urandom(4).hex()}.tmp"
                with suppress(FileNotFoundError):
                    os.replace(self.file_of(sha256), aside)
                    set_aside[sha256] = aside
            used = self._used() if set_aside else set()
        finally:
            for sha256, aside in set_aside.items():
                with suppress(FileNotFoundError):
                    if sha256 in used:
                        os.replace(aside, self.file_of(sha256))
                    else:
                        os.unlink(aside)

    def _used(self) -> set[str]:
        return set().union(*self.references().values())


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
