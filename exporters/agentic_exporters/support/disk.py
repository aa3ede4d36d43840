"""Writes files atomically, and so that only their owner can read them."""

import io
import itertools
import os
import shutil
import stat
import time
from collections.abc import Iterable
from typing import BinaryIO

from agentic_exporters.support.interruptions import raise_if_interruption, suppress

_FLAGS = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
CHUNK = 1 << 18
_RETRY_PAUSES = (0.001, 0.004, 0.015, 0.03)
_serial = itertools.count()
_open = open  # the builtin is gone once Python finalizes, when a generator's last span may end


# `os.path.exists`, `isfile`, `isdir`, `realpath` and `os.makedirs` swallow any `OSError`, and a signal handler's
# `TimeoutError` is one. So code that runs on the application's thread uses the next five functions.


def exists(path: str | os.PathLike[str]) -> bool:
    """Whether a file or a folder is at the path."""
    return _mode(path) != 0


def is_file(path: str | os.PathLike[str]) -> bool:
    """Whether a regular file is at the path."""
    return stat.S_ISREG(_mode(path))


def is_folder(path: str | os.PathLike[str]) -> bool:
    """Whether a folder is at the path."""
    return stat.S_ISDIR(_mode(path))


def real_path(path: str | os.PathLike[str]) -> str:
    """Return the absolute path without symbolic links. The part of it that can't be reached stays as it is."""
    with suppress(OSError):
        return os.path.realpath(path, strict=True)
    parent, name = os.path.split(path)
    if parent == os.fspath(path):
        return os.path.abspath(path)
    return os.path.normpath(os.path.join(real_path(parent), name))


def make_folder(path: str, mode: int = 0o700) -> None:
    """Make a folder, and those above it, unless it is there. Only the last one gets the mode."""
    if is_folder(path):
        return
    parent, name = os.path.split(path)
    if not name:  # the path ends in a separator
        parent = os.path.dirname(parent)
    if parent not in ("", path) and not exists(parent):
        make_folder(parent, 0o777)
    try:
        os.mkdir(path, mode)
    except FileExistsError:
        if not is_folder(path):
            raise


def _mode(path: str | os.PathLike[str]) -> int:
    with suppress(OSError, ValueError):
        return os.stat(path).st_mode
    return 0


def prepare_folder(folder: str) -> None:
    """Make the log folder, and keep its runs out of git."""
    ignore = os.path.join(folder, ".gitignore")
    if not os.access(ignore, os.F_OK):
        make_folder(folder)
        # A folder with other things in it may be a project's own, where `*` would hide the source.
        rules = "/[0-9]*T[0-9]*Z_*.jsonl\n/[0-9]*T[0-9]*Z_*.md\n" if os.listdir(folder) else "*\n"
        with suppress(FileExistsError), _open(ignore, "x", encoding="utf-8") as file:
            file.write(rules)


def replace(path: str, chunks: Iterable[bytes]) -> None:
    """Write a file that readers see whole or not at all, unless a reader on Windows keeps it open."""
    temporary = f"{path}.{os.getpid()}-{next(_serial)}.tmp"
    try:
        descriptor = os.open(temporary, _FLAGS | os.O_EXCL, 0o600)
        try:
            _write(descriptor, chunks)
        finally:
            os.close(descriptor)
        _move(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def random_bytes(path: str) -> bytes:
    """Return the random bytes in a file, which is made at first use. If processes race to make it, the first wins."""
    if not exists(path):
        temporary = f"{path}.{os.getpid()}-{next(_serial)}"
        replace(temporary, [os.urandom(32)])
        try:
            os.link(temporary, path)
        except OSError:
            raise_if_interruption()
            if not exists(path):  # this file system has no links
                os.replace(temporary, path)
        with suppress(FileNotFoundError):
            os.unlink(temporary)
    with _open(path, "rb") as file:
        return file.read()


def _move(temporary: str, path: str) -> None:
    """Rename a file over another. Windows won't replace an open file, so wait a little, and then write over it."""
    for pause in _RETRY_PAUSES:
        with suppress(PermissionError):
            return os.replace(temporary, path)
        time.sleep(pause)
    try:
        return os.replace(temporary, path)
    except PermissionError:
        # In a shared folder on Unix, the refusal means that the file is another user's.
        if not is_file(path) or os.lstat(path).st_uid != os.lstat(temporary).st_uid:
            raise
    with _open(temporary, "rb") as source, _open(path, "r+b") as target:
        shutil.copyfileobj(source, target)
        target.truncate()
    with suppress(OSError):
        os.unlink(temporary)
    return None


class SelfClosingFile(io.FileIO):
    """A file that closes when it is collected. It runs no Python code then, as that would swallow a timeout."""

    __del__ = io.FileIO.close


def open_to_append(path: str) -> BinaryIO:
    """Open a file that must exist. It gets no buffer, since a forked child would write that out again."""
    return SelfClosingFile(path, "ab", opener=lambda name, flags: os.open(name, flags & ~os.O_CREAT))


def _write(descriptor: int, chunks: Iterable[bytes]) -> None:
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        if len(buffer) >= CHUNK:
            write_out(descriptor, buffer)
    write_out(descriptor, buffer)


def write_out(descriptor: int, buffer: bytearray) -> None:
    """Write all of the buffer, and leave it empty."""
    while buffer:
        del buffer[: os.write(descriptor, buffer)]
