"""`agentic prune`, which removes saved runs by age, by size or by owner."""

import dataclasses
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import click

from agentic._analysis import catalog, erase
from agentic._analysis.catalog import Entry
from agentic._render.outline import plain
from agentic._store import eval_folder, log_folder, prune_media
from agentic._store.prune import RunFiles, add_media, add_scores, choose, examine, unused_scores
from agentic._store.read import first_record
from agentic._values import LoadError
from agentic.cli.selection import Amount, Selection, with_selection
from agentic.cli.terminal import counting, emit, emit_json, json_option

_SIZE = Amount("size", "500MB", {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9})
_MAX_PATH = 4096
_TITLES = {
    "kept_for_recovery": "Kept for the recovery of a killed run that has tool calls (--older-than removes these too):",
    "live": "Not removed, as they are live or were killed in the last 30 seconds. Run this again later:",
    "copies": "Not removed, as agentic didn't save them under these names. Delete them yourself:",
    "of_others": "Not removed, as they are someone else's, though they share a trace with what was:",
    "undecided": "Not removed, as they may be someone else's, though they share a trace or a session. Check them:",
    "shared_scores": "Not removed: scores and comments of traces in which other runs stay. Check them:",
    "unsent": "Not removed: unsent spans of these runs, in files that hold other runs' spans too:",
    "trace_ids": "Spans that were exported are out of reach. Delete them in your backend, from these traces:",
}


@dataclass
class _Report:
    """What the command removes, and what it leaves. `--json` prints it, and `_TITLES` explains the lists."""

    dry_run: bool
    runs: int = 0
    bytes: int = 0
    files: list[str] = field(default_factory=list)
    kept_for_recovery: list[str] = field(default_factory=list)
    live: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)
    of_others: list[str] = field(default_factory=list)
    undecided: list[str] = field(default_factory=list)
    shared_scores: list[str] = field(default_factory=list)
    unsent: list[str] = field(default_factory=list)
    trace_ids: list[str] = field(default_factory=list)

    def may_leave_data(self) -> bool:
        """Whether a file that stays on this machine may hold data of the erased runs' owner."""
        return bool(self.live or self.copies or self.undecided or self.shared_scores or self.unsent)


@click.command(epilog="Example: agentic prune --older-than 30d --max-size 2GB; agentic prune --user ann --dry-run")
@with_selection
@click.option("--max-size", type=_SIZE, help="Remove the oldest runs until the rest fit, such as 2GB.")
@click.option("--dry-run", "-n", is_flag=True, help="Only list what would go.")
@json_option
def prune(selection: Selection, max_size: float | None, dry_run: bool, as_json: bool) -> None:
    """Remove the runs that the filters pick. Live runs, and files that agentic didn't save and name by itself, stay.

    --user, --session and --where also remove what belongs to those runs: the other parts of their traces, their
    recoveries, scores and media. What may be someone else's stays, and is listed. --older-than counts from a run's
    end. By size, a killed run that has tool calls and hasn't been recovered goes last, and not within a week.
    """
    if not selection.wanted.narrows() and max_size is None:
        raise click.UsageError("give --older-than, --max-size, or a filter such as --user")
    plan = _Plan(selection, max_size, dry_run)
    if not dry_run:
        for file in counting(plan.report.files, "Removing"):
            with suppress(FileNotFoundError):
                os.unlink(file)
        for folder, files in plan.media.items():
            prune_media.remove(folder, files)
    for files in plan.media.values():
        plan.report.files += files
    if as_json:
        emit_json(dataclasses.asdict(plan.report))
    else:
        emit(plan.lines())
    if selection.wanted.is_about_owner() and plan.report.may_leave_data():
        raise SystemExit(1)  # a script that erases must not take it for done


class _Plan:
    """Works out what one `agentic prune` removes and what it leaves, and puts that in `report`. It removes nothing."""

    def __init__(self, selection: Selection, max_size: float | None, dry_run: bool) -> None:
        self.report = _Report(dry_run)
        self._selection = selection
        self._eval_folders = eval_folder.existing(selection.folders)
        self._folders = log_folder.named_folders(selection.folders) + self._eval_folders
        self._max_size = max_size
        self._older_than = selection.wanted.older_than  # here it counts from a run's end, so the filter can't apply it
        self._wanted = dataclasses.replace(selection.wanted, older_than=None)
        self._damaged: dict[str, LoadError] = {}  # by file, where the first line can still be read
        self._picked_bytes = 0
        self._held_to_size: list[list[RunFiles]] = []  # each group of runs must fit in `max_size` by itself

        files = log_folder.files(self._folders)
        own_files = list(filter(log_folder.has_own_name, files))
        self._saved_runs = len(own_files)
        self._entries = list(selection.each(files if self._wanted.narrows() else own_files, self._entry))
        picked = [entry for entry in self._entries if self._wanted.picks(entry)]
        if self._wanted.is_about_owner():
            self._erase(picked)
        else:
            self._remove(self._due(picked))
        removed = set(self.report.files)
        self.media = {folder: prune_media.unused(folder, removed) for folder in self._folders}
        """The media that no remaining run refers to, by log folder. They aren't in `report`, and go last."""

    def lines(self) -> Iterator[str]:
        """Yield the report as text."""
        report = self.report
        if report.dry_run:
            yield from (plain(file, _MAX_PATH) for file in report.files)
        verb = "Would remove" if report.dry_run else "Removed"
        size = max(self._picked_bytes, report.bytes)
        yield f"{verb} {report.runs} of {self._saved_runs} runs: {report.bytes / 1e6:.2f} of {size / 1e6:.2f} MB."
        for name, title in _TITLES.items():
            items = getattr(report, name)
            if items:
                yield title
                yield from (f"  {plain(item, _MAX_PATH)}" for item in items)
        if not self._does_rest_fit():
            yield "The rest don't fit yet: a run stays while it is live, and for 30 seconds after a kill."

    def _does_rest_fit(self) -> bool:
        """Whether the runs that stay are within `max_size`. Those that are kept for a recovery don't count."""
        if self._max_size is None:
            return True
        not_counted = {*self.report.files, *self.report.kept_for_recovery}
        sizes = [sum(run.size for run in runs if run.main_file not in not_counted) for runs in self._held_to_size]
        return max(sizes) <= self._max_size

    def _entry(self, file: str) -> Entry:
        """Return a file's entry. When erasing, a damaged file's first line is enough to show whose it is."""
        try:
            return catalog.entry(file)
        except LoadError as error:
            if not self._wanted.is_about_owner():
                raise
            entry = catalog.entry_of_first_line(file, first_record(file))
            self._damaged[file] = error
            return entry

    def _examine(self, entries: list[Entry]) -> list[RunFiles]:
        """Return the files of each of these runs that agentic saved and named by itself."""
        own_files = [entry.file for entry in entries if log_folder.has_own_name(entry.file)]
        examined = self._selection.each(own_files, lambda file: examine(file, may_be_damaged=file in self._damaged))
        runs = [run for run in examined if run is not None]
        add_scores(runs)
        add_media(runs)
        return runs

    def _has_limit(self) -> bool:
        return self._older_than is not None or self._max_size is not None

    def _due(self, picked: list[Entry]) -> list[RunFiles]:
        """Return the picked runs that are past the limit on age or size, or all of them if there is no limit."""
        of_evals = [entry for entry in picked if os.path.dirname(entry.file) in self._eval_folders]
        others = [entry for entry in picked if os.path.dirname(entry.file) not in self._eval_folders]
        return self._due_among(of_evals) + self._due_among(others)  # apart, so that neither pushes the other out

    def _due_among(self, picked: list[Entry]) -> list[RunFiles]:
        runs = self._examine(picked)
        size = sum(run.size for run in runs)
        self._picked_bytes += size
        self._held_to_size.append(runs)
        if not self._has_limit():
            return runs
        excess = 0 if self._max_size is None else size - self._max_size
        choice = choose(sorted(runs, key=lambda run: run.ended), excess, self._older_than)
        self.report.kept_for_recovery += [run.main_file for run in choice.kept_for_recovery]
        return choice.removed

    def _remove(self, runs: list[RunFiles]) -> None:
        """Put the files of these runs in the report, with the scores that no other run needs. Live runs stay."""
        report = self.report
        for run in runs:
            if run.may_be_live:
                report.live.append(run.main_file)
            else:
                report.runs += 1
                report.bytes += run.size
                report.files += run.files
        removed = set(report.files)
        for folder in self._folders:
            report.files += unused_scores(folder, removed)

    def _erase(self, picked: list[Entry]) -> None:
        """Put the picked runs in the report with all that belongs to them, and list what stays."""
        erasure = erase.Erasure(self._entries, self._wanted, self._damaged)
        picked = picked + erasure.anonymous_runs()
        due = {run.main_file for run in self._due(picked)}
        if self._has_limit():
            picked = [entry for entry in picked if entry.file in due]
        picked = erasure.with_related(picked)
        self._remove(self._examine(picked))

        report = self.report
        removed = set(report.files)
        erased = [entry for entry in picked if entry.file in removed]
        remaining = [entry for entry in self._entries if entry.file not in removed]
        trace_ids = {entry.trace_id for entry in picked}
        shared_trace_ids = trace_ids.intersection(entry.trace_id for entry in remaining)
        report.shared_scores = erase.score_files(self._folders, shared_trace_ids)
        report.files = [file for file in report.files if file not in report.shared_scores]
        report.files += erase.leftovers(erased, remaining, self._folders)
        report.copies = [entry.file for entry in picked if entry.file not in removed and entry.file not in report.live]
        report.of_others = erasure.of_others()
        report.undecided = erasure.undecided()
        report.trace_ids = sorted(trace_ids)
        report.unsent = erase.unsent_files(self._folders, trace_ids)
        for file, error in self._damaged.items():
            if file not in removed:
                self._selection.report_damage(error)
