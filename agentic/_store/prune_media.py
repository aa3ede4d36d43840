"""Counts a log folder's media towards its runs, and finds the media that no run refers to any more."""

import os
import time
from collections.abc import Collection, Iterable

from agentic._store import log_folder
from agentic._store.media_folder import HASH, MediaFolder
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import suppress

_WAIT_FOR_RUN = 3600.0  # seconds for which a list, or a file that is being written, is kept without its run


def bytes_by_run(folder: str, oldest_first: Iterable[str]) -> dict[str, int]:
    """Return the bytes of media that go with each of these runs, if they are removed in this order.

    So a file that several of them refer to counts for the last. Runs without media are left out.
    """
    media = MediaFolder(folder)
    references = media.references()
    if not references:
        return {}
    last_run = {sha256: run_file for run_file in oldest_first for sha256 in references.get(run_file, ())}
    sizes: dict[str, int] = {}
    for sha256, run_file in last_run.items():
        sizes[run_file] = sizes.get(run_file, 0) + media.size_of(sha256)
    return sizes


def unused(folder: str, removed: Collection[str]) -> list[str]:
    """Return the lists and the media files that no run in the folder needs, once the files `removed` have gone."""
    media = MediaFolder(folder)
    names = media.names()  # before the lists are read, as a run lists a file before it writes it
    files = []
    used: set[str] = set()
    for run_file, hashes in media.references().items():
        has_list = log_folder.has_own_name(run_file)
        is_abandoned = has_list and not disk.exists(run_file) and _is_old(media.list_of(run_file))
        if has_list and (run_file in removed or is_abandoned):
            files.append(media.list_of(run_file))
        else:
            used |= hashes
    for name in names:
        path = os.path.join(media.path, name)
        is_leftover = not HASH.fullmatch(name) and _is_old(path)
        if is_leftover or name.partition(".")[0] not in used:
            files.append(path)
    return files


def remove(folder: str, files: Collection[str]) -> None:
    """Remove what `unused` has returned, except the media that a run has come to refer to since."""
    hashes = []
    for file in files:
        name = os.path.basename(file)
        if HASH.fullmatch(name):
            hashes.append(name)
        else:
            with suppress(FileNotFoundError):
                os.unlink(file)
    if hashes:
        MediaFolder(folder).remove_unused(hashes)


def _is_old(path: str) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - os.path.getmtime(path) > _WAIT_FOR_RUN
    return False
