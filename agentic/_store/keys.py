"""The keys that seal the digests of secrets. Each run has its own, in `recovery/` beside it, until it has succeeded."""

import hashlib
import os
from collections.abc import Iterable

from agentic._tree.node import Node
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import suppress

FOLDER = "recovery"


def run_key(root: Node) -> str:
    """What tells a run from all others. With a seeded `random`, an application's provider repeats its span ids."""
    return f"{root.span_id}-{round(root.start_time * 1e6)}"


def from_environment() -> bytes | None:
    """The key that all workers share, if they are given one. It is never written."""
    given = os.environ.get("AGENTIC_DIGEST_KEY")
    return hashlib.sha256(os.fsencode(given)).digest() if given else None


def write(folder: str, root: Node, key: bytes) -> None:
    disk.prepare_folder(folder)
    disk.prepare_folder(os.path.join(folder, FOLDER))
    disk.replace(_file(folder, root), [key])


def read(folders: Iterable[str], root: Node) -> bytes | None:
    """The key of a saved run. None if it is gone."""
    for folder in folders:
        with suppress(OSError), open(_file(folder, root), "rb") as file:
            if root.recorded.format < 3:
                return from_environment() or hashlib.sha256(file.read()).digest()
            return file.read(32)
    return from_environment()


def remove(folders: Iterable[str], root: Node) -> None:
    if root.recorded.format >= 3:
        for folder in folders:
            with suppress(FileNotFoundError, PermissionError):
                os.unlink(_file(folder, root))


def _file(folder: str, root: Node) -> str:
    """The runs of format 2 in a folder all share one key."""
    return os.path.join(folder, FOLDER, "key" if root.recorded.format < 3 else f"{run_key(root)}.key")
