"""Which saved runs may be removed."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from agentic._store import catalog, scores
from agentic._store.liveness import has_heartbeat, has_process
from agentic._store.read import first_record

_WAIT_FOR_RUN = 3600.0


@dataclass
class Saved:
    """The files of one run."""

    files: list[str]
    size: int
    ended: float
    may_be_live: bool
    is_just_killed: bool = False
    """Its process seems gone, and it stays only until its heartbeat is too. No newer run should go in its place."""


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
    beats, exists = has_heartbeat(file), has_process(first.run, file)
    return Saved(files, size, os.path.getmtime(file), beats or bool(exists), is_just_killed=beats and exists is False)


def add_scores(runs: list[Saved]) -> None:
    """Count each trace's later scores in the size of the run that they will go with, which is its last."""
    last = {}
    for run in sorted(runs, key=lambda run: run.ended):
        last[scores.file_of(os.path.dirname(run.files[-1]), catalog.trace_id_of(run.files[-1]))] = run
    for file, run in last.items():
        with suppress(FileNotFoundError, NotADirectoryError):
            run.size += os.path.getsize(file)


def expired(runs: list[Saved], older_than: float | None, max_size: float | None) -> list[Saved]:
    """Those that ended too long ago, and then the oldest, until the rest fit. Live runs stay."""
    left, chosen = sum(run.size for run in runs), []
    for run in sorted(runs, key=lambda run: run.ended):
        is_old = older_than is not None and time.time() - run.ended > older_than
        is_due = is_old or (max_size is not None and left > max_size)
        if is_due and not run.may_be_live:
            chosen.append(run)
            left -= run.size
        elif is_due and run.is_just_killed:
            left -= run.size
    return chosen


def unused_scores(folder: str, removed: Collection[str]) -> list[str]:
    """The files of later scores that no run in the folder needs, once the files `removed` have gone.

    A score may come before its run's file, so one that never had a run here is given some time.
    """
    if not (scored := scores.listing(folder)):
        return []
    kept = {catalog.trace_id_of(file) for file in catalog.files([folder]) if file not in removed}
    gone = {catalog.trace_id_of(file) for file in removed if file.endswith(".jsonl")}
    return [
        scores.file_of(folder, trace_id)
        for trace_id in sorted(scored.keys() - kept)
        if trace_id in gone or time.time() - scored[trace_id].st_mtime > _WAIT_FOR_RUN
    ]
