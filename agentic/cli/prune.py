"""`agentic prune`"""

import os
from collections.abc import Sequence
from contextlib import suppress

import click

from agentic._render.outline import plain
from agentic._store import catalog
from agentic._store.prune import add_scores, choose, examine, unused_scores
from agentic.cli.selection import AGE, Amount, Selection, dir_option
from agentic.cli.terminal import counting, emit, emit_json, json_option

_SIZE = Amount("size", "500MB", {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9})


@click.command(epilog="Example: agentic prune --older-than 30d --max-size 2GB --dry-run")
@dir_option
@click.option("--older-than", type=AGE, help="Remove runs that ended longer ago, such as 30d.")
@click.option("--max-size", type=_SIZE, help="Remove the oldest runs until the rest fit, such as 2GB.")
@click.option("--dry-run", "-n", is_flag=True, help="Only list what would go.")
@json_option
def prune(
    folders: Sequence[str], older_than: float | None, max_size: float | None, dry_run: bool, as_json: bool
) -> None:
    """Remove old runs. Live runs, and files that agentic didn't save and name by itself, stay.

    By size, a killed run that has tool calls and hasn't been recovered goes last, and not within a week.
    """
    if older_than is None and max_size is None:
        raise click.UsageError("give --older-than, --max-size or both")
    own = [file for file in catalog.files(folders) if catalog.OWN_NAME.fullmatch(os.path.basename(file))]
    selection = Selection(folders)
    runs = list(filter(None, selection.each(own, examine)))
    add_scores(runs)
    before = sum(run.size for run in runs)
    excess = 0 if max_size is None else before - max_size
    choice = choose(sorted(runs, key=lambda run: run.ended), excess, older_than)
    doomed = choice.removed
    freed = sum(run.size for run in doomed)
    kept = [run.files[-1] for run in choice.kept_for_recovery]
    files = [file for run in doomed for file in run.files]
    files += [file for folder in catalog.named_folders(folders) for file in unused_scores(folder, set(files))]
    for file in counting([] if dry_run else files, "Removing"):
        with suppress(FileNotFoundError):
            os.unlink(file)
    if as_json:
        emit_json({"dry_run": dry_run, "runs": len(doomed), "bytes": freed, "files": files, "kept_for_recovery": kept})
        raise SystemExit(1 if selection.damaged else 0)
    emit(plain(file, 4096) for file in files if dry_run)
    verb = "Would remove" if dry_run else "Removed"
    click.echo(f"{verb} {len(doomed)} of {len(runs)} runs: {freed / 1e6:.2f} of {before / 1e6:.2f} MB.")
    if kept:
        click.echo("Kept for the recovery of a killed run that has tool calls (--older-than removes these too):")
        emit(f"  {plain(file, 4096)}" for file in kept)
    if max_size is not None and before - freed - sum(run.size for run in choice.kept_for_recovery) > max_size:
        click.echo("The rest don't fit yet: a run stays while it is live, and for 30 seconds after a kill.")
    raise SystemExit(1 if selection.damaged else 0)
