"""The key for the digests of a durable tool's arguments. No run's file has it."""

import functools
import hashlib
import os

from agentic_exporters.support import disk

FOLDER = "recovery"


@functools.lru_cache(16)
def digest_key(log_dir: str) -> bytes:
    if given := os.environ.get("AGENTIC_DIGEST_KEY"):
        return hashlib.sha256(os.fsencode(given)).digest()
    disk.prepare_folder(log_dir)
    disk.prepare_folder(folder := os.path.join(log_dir, FOLDER))
    return hashlib.sha256(disk.random_bytes(os.path.join(folder, "key"))).digest()
