"""`agentic prune`"""

import dataclasses
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import click

from agentic._analysis import catalog, erase
from agentic._analysis.catalog import Entry, Filter
from agentic._render.outline import plain
from agentic._store import log_folder
from agentic._store.prune import Saved, add_scores, choose, examine, unused_scores
from agentic.cli.selection import Amount, Selection, with_selection
from agentic.cli.terminal import counting, emit, emit_json, json_option

_SIZE = Amount("size", "500MB", {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9})
_MAX_PATH = 4096


@dataclass
class _Report:
    """What the command has removed, and what it has left. `--json` prints it."""

    dry_run: bool
    runs: int = 0
    bytes: int = 0
    files: list[str] = field(default_factory=list)
    kept_for_recovery: list[str] = field(default_factory=list)
    live: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)
    of_others: list[str] = field(default_factory=list)
    unsent: list[str] = field(default_factory=list)
    trace_ids: list[str] = field(default_factory=list)


@click.command(epilog="Example: agentic prune --older-than 30d --max-size 2GB; agentic prune --user ann --dry-run")
@with_selection
@click.option("--max-size", type=_SIZE, help="Remove the oldest runs until the rest fit, such as 2GB.")
@click.option("--dry-run", "-n", is_flag=True, help="Only list what would go.")
@json_option
def prune(selection: Selection, max_size: float | None, dry_run: bool, as_json: bool) -> None:
    """Remove the runs that the filters pick. Live runs, and files that agentic didn't save and name by itself, stay.

    --user, --session and --where also remove what belongs to those runs: the other parts of their traces, their
    recoveries and their scores. --older-than counts from a run's end. By size, a killed run that has tool calls and
    hasn't been recovered goes last, and not within a week.
    """
    older_than = selection.wanted.older_than
    wanted = dataclasses.replace(selection.wanted, older_than=None)
    if not wanted.narrows() and older_than is None and max_size is None:
        raise click.UsageError("give --older-than, --max-size, or a filter such as --user")
    files = log_folder.files(selection.folders)
    files = files if wanted.narrows() else list(filter(_is_own, files))
    entries = list(selection.each(files, catalog.entry))
    picked = [entry for entry in entries if wanted.picks(entry)]
    runs = _examined(selection, picked)
    before = sum(run.size for run in runs)
    report = _Report(dry_run)
    kept_bytes = 0
    if older_than is None and max_size is None:
        doomed = runs
    else:
        excess = 0 if max_size is None else before - max_size
        choice = choose(sorted(runs, key=lambda run: run.ended), excess, older_than)
        doomed = choice.removed
        report.kept_for_recovery = [run.files[-1] for run in choice.kept_for_recovery]
        chosen = {run.files[-1] for run in doomed}
        picked = [entry for entry in picked if entry.file in chosen]
        kept_bytes = sum(run.size for run in choice.kept_for_recovery)
    if wanted.is_about_owner():
        picked, others = erase.with_related(picked, entries, wanted)
        report.of_others = [entry.file for entry in others]
        doomed = _examined(selection, picked)
    _plan(report, doomed, picked, entries, wanted, log_folder.named_folders(selection.folders))
    for file in counting([] if dry_run else report.files, "Removing"):
        with suppress(FileNotFoundError):
            os.unlink(file)
    if as_json:
        emit_json(dataclasses.asdict(report))
    else:
        emit(_lines(report, sum(map(_is_own, files)), max(before, report.bytes)))
        if max_size is not None and before - report.bytes - kept_bytes > max_size:
            click.echo("The rest don't fit yet: a run stays while it is live, and for 30 seconds after a kill.")
    if wanted.is_about_owner() and (report.live or report.copies or report.unsent):
        raise SystemExit(1)  # a script that erases must not take it for done


def _is_own(file: str) -> bool:
    return log_folder.OWN_NAME.fullmatch(os.path.basename(file)) is not None


def _examined(selection: Selection, entries: list[Entry]) -> list[Saved]:
    own = [entry.file for entry in entries if _is_own(entry.file)]
    runs = list(filter(None, selection.each(own, examine)))
    add_scores(runs)
    return runs


def _plan(
    report: _Report, doomed: list[Saved], picked: list[Entry], entries: list[Entry], wanted: Filter, folders: list[str]
) -> None:
    """List the files to remove, and what is out of reach."""
    removable = [run for run in doomed if not run.may_be_live]
    report.runs = len(removable)
    report.bytes = sum(run.size for run in removable)
    report.live = [run.files[-1] for run in doomed if run.may_be_live]
    report.files = [file for run in removable for file in run.files]
    removed = set(report.files)
    report.files += [file for folder in folders for file in unused_scores(folder, removed)]
    if not wanted.is_about_owner():
        return
    erased = [entry for entry in picked if entry.file in removed]
    report.files += erase.leftovers(erased, (entry for entry in entries if entry.file not in removed), folders)
    report.copies = [entry.file for entry in picked if entry.file not in removed and entry.file not in report.live]
    report.trace_ids = sorted({entry.trace_id for entry in picked})
    report.unsent = erase.unsent_files(folders, set(report.trace_ids))


def _lines(report: _Report, runs: int, size: int) -> Iterator[str]:
    if report.dry_run:
        yield from (plain(file, _MAX_PATH) for file in report.files)
    verb = "Would remove" if report.dry_run else "Removed"
    yield f"{verb} {report.runs} of {runs} runs: {report.bytes / 1e6:.2f} of {size / 1e6:.2f} MB."
    left = {
        "Kept for the recovery of a killed run that has tool calls (--older-than removes these too):": (
            report.kept_for_recovery
        ),
        "Not removed, as they are live or were killed in the last 30 seconds. Run this again later:": report.live,
        "Not removed, as agentic didn't save them under these names. Delete them yourself:": report.copies,
        "Not removed, as they are someone else's, though they share a trace with what was:": report.of_others,
        "Not removed: unsent spans of these runs, in files that hold other runs' spans too:": report.unsent,
        "Spans that were exported are out of reach. Delete these traces in your backend:": report.trace_ids,
    }
    for title, items in left.items():
        if items:
            yield title
            yield from (f"  {plain(item, _MAX_PATH)}" for item in items)
