"""Which saved runs may be removed."""

import os
import re
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from agentic._store import catalog, scores
from agentic._store.liveness import has_heartbeat, has_process
from agentic._store.read import first_record

_SCORES_NAME = re.compile(r"([0-9a-f]{32})\.jsonl")
_WAIT_FOR_RUN = 3600.0


@dataclass
class Saved:
    """The files of one run."""

    files: list[str]
    size: int
    ended: float
    may_be_live: bool


def examine(file: str) -> Saved | None:
    """None for a file that we didn't save under this name."""
    catalog.entry(file)  # raises if it has been cut short
    first = first_record(file)
    if os.path.islink(file) or first.run is None or f"_{first.trace_id}_{first.span_id[:8]}." not in file:
        return None
    files, view = [file], file.removesuffix(".jsonl") + ".md"
    if os.path.isfile(view) and not os.path.islink(view):
        with open(view, "rb") as opened:
            if opened.read(3) == b"```":
                files.insert(0, view)
    size = sum(map(os.path.getsize, files))
    if not first.run.open:
        return Saved(files, size, first.end_time, may_be_live=False)
    # Either sign of life will do: a paused process has no heartbeat, and a container's has another id.
    return Saved(files, size, os.path.getmtime(file), has_heartbeat(file) or bool(has_process(first.run, file)))


def expired(runs: list[Saved], older_than: float | None, max_size: float | None) -> list[Saved]:
    """Those that ended too long ago, and then the oldest, until the rest fit. Live runs stay."""
    left, chosen = sum(run.size for run in runs), []
    for run in sorted(runs, key=lambda run: run.ended):
        is_old = older_than is not None and time.time() - run.ended > older_than
        if not run.may_be_live and (is_old or (max_size is not None and left > max_size)):
            chosen.append(run)
            left -= run.size
    return chosen


def unused_scores(folder: str, removed: Collection[str]) -> list[str]:
    """The files of later scores that no run in the folder needs, once the files `removed` have gone.

    A score may come before its run's file, so one that never had a run here is given some time.
    """
    try:
        names = os.listdir(os.path.join(folder, scores.FOLDER))
    except (FileNotFoundError, NotADirectoryError):
        return []
    kept = {catalog.trace_id_of(file) for file in catalog.files([folder]) if file not in removed}
    gone = {catalog.trace_id_of(file) for file in removed if file.endswith(".jsonl")}
    unused = []
    for trace_id in {own[1] for name in names if (own := _SCORES_NAME.fullmatch(name))} - kept:
        with suppress(FileNotFoundError):
            path = scores.file_of(folder, trace_id)
            if trace_id in gone or time.time() - os.path.getmtime(path) > _WAIT_FOR_RUN:
                unused.append(path)
    return sorted(unused)
