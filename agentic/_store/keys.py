"""The key files for digests of secrets. Each run has its own key in `recovery/`, which is removed once it succeeds."""

import hashlib
import os
from collections.abc import Iterable
from typing import Protocol

from agentic._store.legacy import format_of
from agentic._tree.node import Node
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import suppress

RECOVERY_FOLDER = "recovery"


class _Root(Protocol):
    """A run's root call, as a node, a record or an entry of a listing."""

    @property
    def span_id(self) -> str: ...

    @property
    def start_time(self) -> float: ...


def run_key(root: _Root) -> str:
    """Return a run's unique name. Its span id isn't enough: with a seeded `random`, span ids repeat."""
    return f"{root.span_id}-{round(root.start_time * 1e6)}"


def from_environment() -> bytes | None:
    """Return the key that all workers share through `AGENTIC_DIGEST_KEY`, if that is set. It is never saved."""
    given = os.environ.get("AGENTIC_DIGEST_KEY")
    return hashlib.sha256(os.fsencode(given)).digest() if given else None


def write(folder: str, root: Node, key: bytes) -> None:
    """Save a run's key in a log folder."""
    disk.prepare_folder(folder)
    disk.prepare_folder(os.path.join(folder, RECOVERY_FOLDER))
    disk.replace(_file(folder, root), [key])


def read(folders: Iterable[str], root: Node) -> bytes | None:
    """Return the key of a saved run, or None if the key is gone."""
    for folder in folders:
        with suppress(OSError), open(_file(folder, root), "rb") as file:
            if not format_of(root.record).has_own_key:
                return from_environment() or hashlib.sha256(file.read()).digest()
            return file.read(32)
    return from_environment()


def remove(folders: Iterable[str], root: Node) -> None:
    """Delete a run's key. A key that older runs share stays."""
    if format_of(root.record).has_own_key:
        for folder in folders:
            with suppress(FileNotFoundError, PermissionError):
                os.unlink(_file(folder, root))


def _file(folder: str, root: Node) -> str:
    name = f"{run_key(root)}.key" if format_of(root.record).has_own_key else "key"
    return os.path.join(folder, RECOVERY_FOLDER, name)
