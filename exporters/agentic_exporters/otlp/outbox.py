"""Spans that wait on disk for their collector.

Each destination has a folder, and each file in it is one OTLP request. A sender locks the file that it is sending
and removes it afterwards, so a process that is killed loses nothing, and at worst sends a file twice.
A process that loses another's spans leaves an empty `.lost` file, so that the writer's `flush()` can tell.
A `.tries` file beside a request records how its spans have failed: see `history.py`.
"""

import hashlib
import hmac
import itertools
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import msgspec

from agentic_exporters.otlp.destination import Destination
from agentic_exporters.support import disk
from agentic_exporters.support.guard import warn_once
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.process import process
from agentic_exporters.support.weak import WeakSet

if sys.platform != "win32":
    import fcntl

MAX_AGE = 7 * 86_400
_MAX_UNFINISHED_AGE = 3600
# The time of writing, the writer's pid and a serial number, then a count of spans and the kind of file.
_NAME = re.compile(
    r"(?P<time>\d{20})-\d+-\d+-(?P<spans>\d+)(?:\.\d+)?\.(?P<kind>otlp|tries|lost)(?P<unfinished>\..*\.tmp)?"
)
_serial = itertools.count()
_opened: WeakSet[BinaryIO] = WeakSet()


def _close_inherited() -> None:
    """Close the claimed files in a forked child, which would otherwise hold their locks after its parent's death."""
    for file in list(_opened):
        file.close()


process.after_fork(_close_inherited)


class Claim(msgspec.Struct):
    """A file that this process is sending. The system lets go of its lock if the process dies."""

    path: Path
    file: BinaryIO
    unsettled: int
    """How many of the file's spans are neither delivered nor given up."""

    def is_sent_in_part(self) -> bool:
        return self.unsettled < _count(self.path)

    def read_histories(self) -> bytes:
        with suppress(OSError):
            return _histories_path(self.path).read_bytes()
        return b""

    def write_histories(self, histories: bytes) -> None:
        with suppress(FileNotFoundError):  # someone has emptied the log folder
            _write_histories(self.path, histories)

    def remove(self, keep_histories: bool = False) -> None:
        if sys.platform == "win32":  # Windows removes no open file
            self.file.close()
        self.path.unlink(missing_ok=True)
        self.file.close()
        if not keep_histories:
            _histories_path(self.path).unlink(missing_ok=True)


class Outbox:
    """One destination's folder. Any number of processes and threads may share it.

    With no `max_bytes`, nothing is dropped from it, however old.
    """

    def __init__(
        self, log_dir: str, destination: Destination, max_bytes: int | None, folder: Path | None = None
    ) -> None:
        self._top = Path(log_dir, "outbox")
        self._destination = destination
        self._folder = folder
        self.max_bytes = max_bytes
        self._own: dict[str, Path] = {}  # the files that this process has written, by `_identity`

    def is_for(self, log_dir: str, destination: Destination) -> bool:
        return self._top == Path(log_dir, "outbox") and self._destination == destination

    def put(self, request: bytes, spans: int, histories: bytes = b"") -> Path:
        """Write a request of so many spans to a new file, and return its path."""
        disk.prepare_folder(str(self._top.parent))
        disk.prepare_folder(str(self._top))
        folder = self._own_folder()
        folder.mkdir(mode=0o700, exist_ok=True)
        path = folder / f"{time.time_ns():020}-{os.getpid()}-{next(_serial)}-{spans}.otlp"
        _write_histories(path, histories)  # first, since another process may claim the request at once
        disk.replace(str(path), [request])
        self._own[_identity(path)] = path
        self.trim()
        return path

    def shorten(self, claim: Claim, request: bytes) -> Path:
        """Replace a file with one of the same age that has only its unsettled spans, which anyone may then send."""
        path = claim.path.with_name(f"{_identity(claim.path)}-{claim.unsettled}.otlp")
        disk.replace(str(path), [request])
        claim.remove(keep_histories=True)
        return path

    def tell_writer(self, claim: Claim, lost: int) -> None:
        """Leave a `.lost` file for the process that wrote this file, unless that is this process."""
        if _identity(claim.path) not in self._own:
            claim.path.with_name(f"{_identity(claim.path)}-{lost}.{next(_serial)}.lost").touch(mode=0o600)

    def own_spans(self) -> dict[Path, int]:
        """Return how many spans of this process still wait here, by folder."""
        self._follow_own()
        counts = Counter[Path]()
        for path in list(self._own.values()):
            counts[path.parent] += _count(path)
        return counts

    def has_own(self) -> bool:
        """Whether spans of this process still wait here. Another process may have sent them."""
        if not any(path.exists() for path in list(self._own.values())):
            self._follow_own()
        return bool(self._own)

    def is_own(self, path: Path) -> bool:
        """Whether this process wrote the file, and hasn't yet seen it go."""
        return _identity(path) in self._own

    def claim_own(self, path: Path) -> Claim | None:
        """Claim a file that this process wrote at this path, even if it has been shortened since."""
        self._follow_own()
        current = self._own.get(_identity(path))
        return None if current is None else _claim(current)

    def forget_own(self) -> None:
        self._own = {}

    def _follow_own(self) -> None:
        """Find out what has become of this process's files that are gone, and count the spans that were lost."""
        gone = {identity: path for identity, path in list(self._own.items()) if not path.exists()}
        shortened = {}
        for folder in {path.parent for path in gone.values()}:
            for path, name in _files(folder):
                if _identity(path) not in gone or name["unfinished"]:
                    continue
                if name["kind"] == "lost":
                    with suppress(FileNotFoundError):  # another thread was quicker
                        path.unlink()
                        _count_lost(int(name["spans"]), "another process dropped them")
                elif name["kind"] == "otlp":
                    shortened[_identity(path)] = path
        for identity, path in gone.items():
            if identity in shortened:
                self._own[identity] = shortened[identity]
                continue
            if not path.parent.exists():
                _count_lost(_count(path), "its folder was removed")
            self._own.pop(identity, None)

    def waiting(self) -> list[Path]:
        """Return the files of requests, oldest first."""
        if self._folder is None and not (self._top / "salt").exists():
            return []
        return [path for path, name in _files(self._own_folder()) if name["kind"] == "otlp" and not name["unfinished"]]

    def claim(self, skip: set[Path]) -> Claim | None:
        """Claim the file that has waited longest for a try, of those that nobody is sending.

        So a file that always fails doesn't come first for each of many short-lived processes.
        """
        for path in sorted(self.waiting(), key=_last_tried):
            if path in skip:
                continue
            claim = _claim(path)
            if claim is not None:
                with suppress(OSError):
                    os.utime(path)
                return claim
        return None

    def trim(self) -> None:
        """Remove what is too old, and then the oldest until the rest fits, whatever its destination."""
        if self.max_bytes is None:
            return
        self._follow_own()
        found = []
        for path, name in _files_of_all(self._top):
            with suppress(FileNotFoundError):
                found.append((path, name, path.stat().st_size))
        total_size = sum(size for _, name, size in found if name["kind"] != "tries")
        for path, name, size in sorted(found, key=lambda entry: entry[0].name):
            age = time.time() - int(name["time"]) / 1e9
            if name["unfinished"]:
                if age > _MAX_UNFINISHED_AGE:  # its writer was killed
                    path.unlink(missing_ok=True)
            elif name["kind"] != "otlp":
                if age > 2 * MAX_AGE:  # nobody came for it
                    path.unlink(missing_ok=True)
            elif age > MAX_AGE or total_size > self.max_bytes:
                claim = _claim(path)
                if claim is not None:
                    self.tell_writer(claim, claim.unsettled)
                    claim.remove()
                    total_size -= size
                    _count_lost(claim.unsettled, "over a week old" if age > MAX_AGE else "past max_outbox_bytes")

    def _own_folder(self) -> Path:
        """Return the destination's folder. Backends pick the tenant by header, so its name has a digest of those."""
        if self._folder is not None:
            return self._folder
        secrets = repr((self._destination.url, self._destination.headers)).encode()
        # Read each time: there is a new salt once the log folder has been emptied.
        salt = disk.random_bytes(str(self._top / "salt"))
        return self._top / f"{address_name(self._destination)}-{hmac.new(salt, secrets, 'sha256').hexdigest()[:16]}"


def address_name(destination: Destination) -> str:
    """Return the start of the folders' names for an endpoint and a protocol. The digest of the headers follows it."""
    address = re.sub(r"[^A-Za-z0-9.]+", "_", str(destination).partition("://")[2])[:80]
    path = hashlib.sha256(f"{destination}{urlsplit(destination.url).path}".encode()).hexdigest()[:6]
    return f"{'grpc' if destination.grpc else 'http'}_{address}_{path}"


def _files(folder: Path) -> Iterator[tuple[Path, re.Match[str]]]:
    """Yield each of our files in a folder, with the parts of its name."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in sorted(os.listdir(folder)):
            match = _NAME.fullmatch(name)
            if match:
                yield folder / name, match


def _files_of_all(top: Path) -> Iterator[tuple[Path, re.Match[str]]]:
    """Yield the files of every destination. `Path.glob` would import a module, which fails while Python finalizes."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in os.listdir(top):
            yield from _files(top / name)


def _count_lost(spans: int, cause: str) -> None:
    process.count_losses(spans)
    warn_once(f"outbox {cause}", f"dropping spans from the outbox, {spans} at first: {cause}")


def _identity(path: Path) -> str:
    """Return a file's name without its count of spans. It stays the same when the file is shortened."""
    return "-".join(path.name.split("-")[:3])


def _histories_path(path: Path) -> Path:
    return path.with_name(f"{_identity(path)}-0.tries")


def _write_histories(path: Path, histories: bytes) -> None:
    if histories:
        disk.replace(str(_histories_path(path)), [histories])


def _count(path: Path) -> int:
    """Return how many spans a file has, by its name."""
    return int(path.stem.rpartition("-")[2])


def _last_tried(path: Path) -> int:
    """Return when a file was last claimed, or else written."""
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns
    return 0


def _claim(path: Path) -> Claim | None:
    """Open and lock a file. Return None if it is gone, or another sender has locked it."""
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
