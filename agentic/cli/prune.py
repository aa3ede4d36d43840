"""`agentic prune`"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import click

from agentic._render.outline import plain
from agentic._store import catalog as folder
from agentic._store import read as loading
from agentic.cli.terminal import counting, emit, emit_json, json_option

_SIZE = folder.Amount("size", "500MB", {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9})


@dataclass
class _Saved:
    files: list[str]
    size: int
    ended: float
    may_be_live: bool


@click.command(epilog="Example: agentic prune --older-than 30d --max-size 2GB --dry-run")
@folder.dir_option
@click.option("--older-than", type=folder.AGE, help="Remove runs that ended longer ago, such as 30d.")
@click.option("--max-size", type=_SIZE, help="Remove the oldest runs until the rest fit, such as 2GB.")
@click.option("--dry-run", "-n", is_flag=True, help="Only list what would go.")
@json_option
def prune(
    folders: Sequence[str], older_than: float | None, max_size: float | None, dry_run: bool, as_json: bool
) -> None:
    """Remove old runs. Live runs, and files that agentic didn't save and name by itself, stay."""
    if older_than is None and max_size is None:
        raise click.UsageError("give --older-than, --max-size or both")
    own = [file for file in folder.files(folders) if folder.OWN_NAME.fullmatch(os.path.basename(file))]
    selection = folder.Selection(folders)
    runs = sorted(filter(None, selection.each(own, _examine)), key=lambda run: run.ended)
    left = before = sum(run.size for run in runs)
    doomed = []
    for run in runs:
        is_old = older_than is not None and time.time() - run.ended > older_than
        if not run.may_be_live and (is_old or (max_size is not None and left > max_size)):
            doomed.append(run)
            left -= run.size
    files = [file for run in doomed for file in run.files]
    for file in counting([] if dry_run else files, "Removing"):
        with suppress(FileNotFoundError):
            os.unlink(file)
    if as_json:
        emit_json({"dry_run": dry_run, "runs": len(doomed), "bytes": before - left, "files": files})
        raise SystemExit(1 if selection.damaged else 0)
    emit(plain(file, 4096) for file in files if dry_run)
    verb = "Would remove" if dry_run else "Removed"
    click.echo(f"{verb} {len(doomed)} of {len(runs)} runs: {(before - left) / 1e6:.2f} of {before / 1e6:.2f} MB.")
    raise SystemExit(1 if selection.damaged else 0)


def _examine(file: str) -> _Saved | None:
    folder.entry(file)  # raises if it has been cut short
    first = loading.first_record(file)
    if os.path.islink(file) or first.run is None or f"_{first.trace_id}_{first.span_id[:8]}." not in file:
        return None
    files, view = [file], file.removesuffix(".jsonl") + ".md"
    if os.path.isfile(view) and not os.path.islink(view):
        with open(view, "rb") as opened:
            if opened.read(3) == b"```":
                files.insert(0, view)
    size = sum(map(os.path.getsize, files))
    if not first.run.open:
        return _Saved(files, size, first.end_time, may_be_live=False)
    # Either sign of life will do: a paused process has no heartbeat, and a container's has another id.
    return _Saved(
        files, size, os.path.getmtime(file), folder.has_heartbeat(file) or bool(folder.has_process(first.run))
    )
