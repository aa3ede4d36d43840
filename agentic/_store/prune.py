"""Chooses the saved runs to remove, for `agentic prune` and for `max_log_bytes`."""

import os
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from agentic._store import log_folder, prune_media, scores
from agentic._store.keys import RECOVERY_FOLDER, run_key
from agentic._store.liveness import has_heartbeat, has_process
from agentic._store.read import read
from agentic._store.unrecovered import needed_since
from agentic._tree.node import Node
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import suppress

_WAIT_FOR_RUN = 3600.0  # seconds for which scores are kept without their run
_WAIT_FOR_RECOVERY = 7 * 86_400.0  # seconds for which a killed run is kept, whatever the folder's size


@dataclass
class RunFiles:
    """The files of one saved run, with the facts that decide whether they may be removed."""

    files: list[str]
    """The paths in the order of removal: the key, the `.md`, and the `.jsonl` last."""
    size: int
    ended: float
    may_be_live: bool
    is_just_killed: bool = False
    """Whether the process is gone but the heartbeat hasn't run out. No newer run should go in this one's place."""
    needed_since: float | None = None
    """When the run's chain was last active, if the recovery of a killed run may need this run. Otherwise None."""

    @property
    def main_file(self) -> str:
        """The run's `.jsonl` file."""
        return self.files[-1]


@dataclass
class Choice:
    """The runs that are due to go, split into those that are removed now and those that must wait."""

    removed: list[RunFiles] = field(default_factory=list)
    just_killed: list[RunFiles] = field(default_factory=list)
    """The runs that can go once their heartbeat has run out."""
    kept_for_recovery: list[RunFiles] = field(default_factory=list)


def examine(file: str, may_be_damaged: bool = False) -> RunFiles | None:
    """Return the files of a run, or None if agentic didn't save the run under this name.

    A file that is cut short raises `LoadError`, unless `may_be_damaged`: then a readable first line is enough.
    """
    first, is_whole = log_folder.peek(file)
    if not (is_whole or may_be_damaged):
        read(file, Node)  # raises if it has been cut short
    if os.path.islink(file) or first.run is None or f"_{first.trace_id}_{first.span_id[:8]}." not in file:
        return None
    files = [file]
    markdown = file.removesuffix(".jsonl") + ".md"
    if _is_own_markdown(markdown):
        files.insert(0, markdown)
    size = sum(map(os.path.getsize, files))
    key = run_key(first)
    key_file = os.path.join(os.path.dirname(file), RECOVERY_FOLDER, f"{key}.key")
    if disk.is_file(key_file):
        files.insert(0, key_file)
    run = RunFiles(files, size, first.end_time, may_be_live=False, needed_since=needed_since(file, first.run, key))
    if first.run.open:
        # Either sign of life will do: a paused process has no heartbeat, and a container's has another id.
        is_beating = has_heartbeat(file)
        exists = has_process(first.run, file)
        run.ended = os.path.getmtime(file)
        run.may_be_live = is_beating or bool(exists)
        run.is_just_killed = is_beating and exists is False
    return run


def _is_own_markdown(path: str) -> bool:
    """Whether a file starts as the `.md` that agentic writes beside a run does."""
    if not disk.is_file(path) or os.path.islink(path):
        return False
    with open(path, "rb") as file:
        return file.read(3) == b"```"


def add_scores(runs: list[RunFiles]) -> None:
    """Add the size of each trace's later scores to the trace's last run, with which they will be removed."""
    last = {}
    for run in sorted(runs, key=lambda run: run.ended):
        file = scores.file_of(os.path.dirname(run.main_file), log_folder.trace_id_of(run.main_file))
        last[file] = run
    for file, run in last.items():
        with suppress(FileNotFoundError, NotADirectoryError):
            run.size += os.path.getsize(file)


def add_media(runs: list[RunFiles]) -> None:
    """Add the size of each media file to the last run that refers to it, with which it will be removed."""
    oldest_first = {run.main_file: run for run in sorted(runs, key=lambda run: run.ended)}
    for folder in set(map(os.path.dirname, oldest_first)):
        for file, size in prune_media.bytes_by_run(folder, oldest_first).items():
            oldest_first[file].size += size


def choose(oldest_first: Iterable[RunFiles], excess: float, older_than: float | None = None) -> Choice:
    """Choose the runs that ended too long ago, and then the oldest, until `excess` bytes are free. Live runs stay.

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
    """Return the files of later scores that no run in the folder needs, once the files `removed` have gone.

    A score may come before its run's file, so one that never had a run here is given some time.
    """
    scored = scores.listing(folder)
    if not scored:
        return []
    kept = {log_folder.trace_id_of(file) for file in log_folder.files([folder]) if file not in removed}
    gone = {log_folder.trace_id_of(file) for file in removed if file.endswith(".jsonl")}
    return [
        scores.file_of(folder, trace_id)
        for trace_id in sorted(scored.keys() - kept)
        if trace_id in gone or time.time() - scored[trace_id].st_mtime > _WAIT_FOR_RUN
    ]
