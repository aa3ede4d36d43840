"""Which saved runs may be removed."""

import os
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from agentic._store import catalog, scores
from agentic._store.keys import FOLDER, run_key
from agentic._store.liveness import has_heartbeat, has_process
from agentic._store.read import first_record
from agentic._store.unrecovered import needed_since
from agentic._tree.node import Node
from agentic_exporters.support.interruptions import suppress

_WAIT_FOR_RUN = 3600.0
_WAIT_FOR_RECOVERY = 7 * 86_400.0


@dataclass
class Saved:
    """The files of one run."""

    files: list[str]
    size: int
    ended: float
    may_be_live: bool
    is_just_killed: bool = False
    """Its process seems gone, and it stays only until its heartbeat is too. No newer run should go in its place."""
    needed_since: float | None = None
    """If the recovery of a killed run may need it: when that run, or a recovery of it, was last at work."""


@dataclass
class Choice:
    """What becomes of the runs that are due to go."""

    removed: list[Saved] = field(default_factory=list)
    just_killed: list[Saved] = field(default_factory=list)
    """They go once their heartbeat has run out."""
    kept_for_recovery: list[Saved] = field(default_factory=list)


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
    key = run_key(Node(span_id=first.span_id, start_time=first.start_time))
    key_file = os.path.join(os.path.dirname(file), FOLDER, f"{key}.key")
    if os.path.isfile(key_file):
        files.insert(0, key_file)
    run = Saved(files, size, first.end_time, may_be_live=False, needed_since=needed_since(file, first.run, key))
    if first.run.open:
        # Either sign of life will do: a paused process has no heartbeat, and a container's has another id.
        beats = has_heartbeat(file)
        exists = has_process(first.run, file)
        run.ended = os.path.getmtime(file)
        run.may_be_live = beats or bool(exists)
        run.is_just_killed = beats and exists is False
    return run


def add_scores(runs: list[Saved]) -> None:
    """Count each trace's later scores in the size of the run that they will go with, which is its last."""
    last = {}
    for run in sorted(runs, key=lambda run: run.ended):
        last[scores.file_of(os.path.dirname(run.files[-1]), catalog.trace_id_of(run.files[-1]))] = run
    for file, run in last.items():
        with suppress(FileNotFoundError, NotADirectoryError):
            run.size += os.path.getsize(file)


def choose(oldest_first: Iterable[Saved], excess: float, older_than: float | None = None) -> Choice:
    """The runs that ended too long ago, and then the oldest, until `excess` bytes are free. Live runs stay.

    By size, a run that a recovery may need goes last, and not within a week. `oldest_first` is read no further
    than necessary.
    """
    choice = Choice()
    last_to_go = []
    for run in oldest_first:
        is_old = older_than is not None and time.time() - run.ended > older_than
        if not is_old and excess <= 0:
            break
        if run.may_be_live and not run.is_just_killed:
            continue
        if run.needed_since is not None and not is_old:
            last_to_go.append(run)
            continue
        excess -= run.size
        if run.is_just_killed:
            choice.just_killed.append(run)
        else:
            choice.removed.append(run)
    for run in last_to_go:
        has_waited = run.needed_since is not None and time.time() - run.needed_since > _WAIT_FOR_RECOVERY
        if has_waited and excess > 0:
            excess -= run.size
            choice.removed.append(run)
        else:
            choice.kept_for_recovery.append(run)
    return choice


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
