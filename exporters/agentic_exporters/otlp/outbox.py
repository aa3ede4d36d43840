"""Spans that wait on disk for their collector.

Each destination has a folder, and each file in it is one OTLP request. A sender locks the file that it is sending
and removes it afterwards, so a process that is killed loses nothing, and at worst sends a file twice.
"""

import hashlib
import hmac
import itertools
import os
import re
import sys
import time
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from agentic_exporters.otlp.destination import Destination
from agentic_exporters.support import disk
from agentic_exporters.support.guard import warn_once
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.process import process

if sys.platform != "win32":
    import fcntl

MAX_AGE = 7 * 86_400
_NAME = re.compile(r"(?P<time>\d{20})-\d+-\d+-(?P<spans>\d+)\.otlp(?P<unfinished>\..*\.tmp)?")
_serial = itertools.count()
_opened: weakref.WeakSet[BinaryIO] = weakref.WeakSet()


def _close_inherited() -> None:
    """A forked child shares its parent's locks, and would keep them after the parent's death."""
    for file in list(_opened):
        file.close()


process.after_fork(_close_inherited)


@dataclass
class Claim:
    """A file that this process is sending. The system lets go of its lock if the process dies."""

    path: Path
    file: BinaryIO
    unsettled: int

    def is_sent_in_part(self) -> bool:
        return self.unsettled < _count(self.path)

    def remove(self) -> None:
        if sys.platform == "win32":  # which removes no open file
            self.file.close()
        self.path.unlink(missing_ok=True)
        self.file.close()


class Outbox:
    """One destination's folder. Any number of processes and threads may share it.

    With no `max_bytes`, nothing is dropped from it, however old.
    """

    def __init__(
        self, log_dir: str, destination: Destination, max_bytes: int | None, folder: Path | None = None
    ) -> None:
        self._top, self._destination, self._folder = Path(log_dir, "outbox"), destination, folder
        self.max_bytes = max_bytes
        self._own: set[Path] = set()

    def is_for(self, log_dir: str, destination: Destination) -> bool:
        return (self._top, self._destination) == (Path(log_dir, "outbox"), destination)

    def put(self, request: bytes, spans: int) -> None:
        disk.prepare_folder(str(self._top.parent))
        disk.prepare_folder(str(self._top))
        (folder := self._own_folder()).mkdir(mode=0o700, exist_ok=True)
        path = folder / f"{time.time_ns():020}-{os.getpid()}-{next(_serial)}-{spans}.otlp"
        disk.replace(str(path), [request])
        self._own.add(path)
        self.trim()

    def shorten(self, claim: Claim, request: bytes) -> None:
        """Replace a file with one of the same age that has only its unsettled spans, which anyone may then send."""
        written_at = claim.path.name.partition("-")[0]
        path = claim.path.with_name(f"{written_at}-{os.getpid()}-{next(_serial)}-{claim.unsettled}.otlp")
        disk.replace(str(path), [request])
        if claim.path in self._own:
            self._own.add(path)
        claim.remove()

    def own_spans(self) -> dict[Path, int]:
        """How many spans of this process still wait here, by folder."""
        counts = Counter[Path]()
        for path in filter(Path.exists, list(self._own)):
            counts[path.parent] += _count(path)
        return counts

    def has_own(self) -> bool:
        """Whether spans of this process still wait here. Another may have sent them."""
        while paths := list(self._own):  # again, since `shorten` may have replaced one meanwhile
            for path in paths:
                if path.exists():
                    return True
                self._own.discard(path)
        return False

    def forget_own(self) -> None:
        self._own = set()

    def waiting(self) -> list[Path]:
        """Its files, oldest first."""
        if self._folder is None and not (self._top / "salt").exists():
            return []
        return [path for path, name in _files(self._own_folder()) if not name["unfinished"]]

    def claim(self, skip: set[Path]) -> Claim | None:
        """The oldest file that nobody is sending."""
        for path in self.waiting():
            if path not in skip and (claim := _claim(path)) is not None:
                return claim
        return None

    def trim(self) -> None:
        """Remove what is too old, and then the oldest until the rest fits, whatever its destination."""
        if self.max_bytes is None:
            return
        found = []
        for path, name in _files_of_all(self._top):
            with suppress(FileNotFoundError):
                found.append((path, name, path.stat().st_size))
        size = sum(size for _, _, size in found)
        for path, name, own_size in sorted(found, key=lambda each: each[0].name):
            age = time.time() - int(name["time"]) / 1e9
            if name["unfinished"]:
                if age > 3600:  # its writer was killed
                    path.unlink(missing_ok=True)
            elif (age > MAX_AGE or size > self.max_bytes) and (claim := _claim(path)) is not None:
                claim.remove()
                size -= own_size
                process.count_losses(claim.unsettled)
                cause = "over a week old" if age > MAX_AGE else "past max_outbox_bytes"
                warn_once(f"outbox {cause}", f"dropping spans from the outbox, {claim.unsettled} at first: {cause}")

    def _own_folder(self) -> Path:
        """Backends pick the tenant by header, so its name has a salted digest of the headers."""
        if self._folder is not None:
            return self._folder
        secrets = repr((self._destination.url, self._destination.headers)).encode()
        salt = disk.random_bytes(
            str(self._top / "salt")
        )  # read each time: there is a new one once the log folder has been emptied
        return self._top / f"{address_name(self._destination)}-{hmac.new(salt, secrets, 'sha256').hexdigest()[:16]}"


def address_name(destination: Destination) -> str:
    """How the folders of an endpoint and a protocol are named, before the digest of their headers."""
    address = re.sub(r"[^A-Za-z0-9.]+", "_", str(destination).partition("://")[2])[:80]
    path = hashlib.sha256(f"{destination}{urlsplit(destination.url).path}".encode()).hexdigest()[:6]
    return f"{'grpc' if destination.grpc else 'http'}_{address}_{path}"


def _files(folder: Path) -> Iterator[tuple[Path, re.Match[str]]]:
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in sorted(os.listdir(folder)):
            if match := _NAME.fullmatch(name):
                yield folder / name, match


def _files_of_all(top: Path) -> Iterator[tuple[Path, re.Match[str]]]:
    """Of every destination. `Path.glob` would import a module, which fails while Python finalizes."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in os.listdir(top):
            yield from _files(top / name)


def _count(path: Path) -> int:
    """How many spans a file has, by its name."""
    return int(path.stem.rpartition("-")[2])


def _claim(path: Path) -> Claim | None:
    try:
        file = path.open("r+b", buffering=0)  # NFS locks only a file that is open for writing
    except FileNotFoundError:
        return None
    _opened.add(file)
    with suppress(BlockingIOError):
        if sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if path.exists():  # else whoever had the lock has sent it
            return Claim(path, file, _count(path))
    file.close()
    return None
