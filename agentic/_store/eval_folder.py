"""The folder in which evaluations save their runs. It is inside a log folder, where no listing looks."""

import os
from collections.abc import Sequence

from agentic._store import log_folder
from agentic._store.retention import retention
from agentic_exporters.support import disk
from agentic_exporters.support.process import process

_NAME = "evals"
_MAX_BYTES = 256 << 20
_PATIENCE = 60.0  # seconds


def inside(folder: str) -> str:
    """Return the path of a log folder's folder for evaluations."""
    return os.path.join(folder, _NAME)


def existing(folders: Sequence[str]) -> list[str]:
    """Return the folders for evaluations that these log folders have. With no folders, that of the log folder."""
    named = log_folder.named_folders(folders)
    found = (disk.real_path(inside(folder)) for folder in named)
    return [folder for folder in found if disk.is_folder(folder) and folder not in named]


def make_room(folder: str, max_log_bytes: int | None) -> None:
    """Remove the oldest runs of earlier evaluations, until the rest are within the limit."""
    limit = min(max_log_bytes or _MAX_BYTES, _MAX_BYTES)
    retention.saved(folder, limit + 1, limit)  # so large that the folder is counted again
    process.flush(_PATIENCE, [retention])
