"""The runs in the served folders. A request names a run by its id, and never by a path."""

import hashlib
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentic._analysis import catalog
from agentic._analysis.catalog import Entry
from agentic._store import log_folder, scores
from agentic._store.log_folder import NotFoundError
from agentic._values import LoadError


@dataclass
class _Known:
    """What was read of a file, and the state that it was in."""

    stamp: tuple[int, int]  # its time and its size
    entry: Entry | None = None
    problem: str = ""  # why it has no entry
    size_of_scores: int = 0


@dataclass
class Listing:
    entries: list[Entry]
    problems: list[str]
    """Why each of the other files can't be listed."""


class Library:
    """It reads a file's entry again only when that has changed. Any thread may use it."""

    def __init__(self, folders: Sequence[str]) -> None:
        self.folders = log_folder.named_folders(folders)
        log_folder.files(self.folders)  # raises if one is missing
        self._known: dict[str, _Known] = {}
        self._lock = threading.Lock()

    def listing(self) -> Listing:
        with self._lock:
            known, problems = {}, []
            scored = self._sizes_of_scores()
            for file in filter(self._is_inside, log_folder.files(self.folders)):
                try:
                    known[file] = self._up_to_date(file, scored)
                except FileNotFoundError:
                    continue  # pruned meanwhile
                except OSError as error:
                    problems.append(str(error))
            self._known = known
        problems += [each.problem for each in known.values() if each.entry is None]
        return Listing([each.entry for each in known.values() if each.entry is not None], problems)

    def files_of(self, id: str) -> list[str]:
        """All the parts of the trace whose id starts so."""
        found: dict[str, list[str]] = {}
        for file in filter(self._is_inside, log_folder.files(self.folders)):
            if (known := run_id(file, log_folder.trace_id_of(file))).startswith(id):
                found.setdefault(known, []).append(file)
        if len(found) != 1:
            raise NotFoundError(f"{'Several runs have' if found else 'No run in the folders has'} the id {id}.")
        return sorted(*found.values())

    def id_of(self, file: str) -> str:
        """Raises if it is no file that would be listed."""
        if file not in log_folder.files(self.folders) or not self._is_inside(file):
            raise NotFoundError(f"{file} isn't served: a run must be a .jsonl file, and no link out of its folder")
        return run_id(file, log_folder.trace_id_of(file))

    def _is_inside(self, file: str) -> bool:
        return not os.path.islink(file) or os.path.dirname(os.path.realpath(file)) in self.folders

    def _up_to_date(self, file: str, scored: dict[str, int]) -> _Known:
        stat = os.stat(file)
        stamp = (stat.st_mtime_ns, stat.st_size)
        known = self._known.get(file)
        if known is not None and known.stamp == stamp:
            if known.entry is None:
                return known
            # A running one is always read again, as a process that is killed leaves its file as it was.
            if known.entry.status != "running" and known.size_of_scores == scored.get(known.entry.trace_id, 0):
                return known
        try:
            entry = catalog.entry(file)
        except LoadError as error:
            return _Known(stamp, problem=str(error))
        return _Known(stamp, entry, size_of_scores=scored.get(entry.trace_id, 0))

    def _sizes_of_scores(self) -> dict[str, int]:
        """By trace id."""
        sizes: dict[str, int] = {}
        for folder in self.folders:
            with suppress(OSError), os.scandir(os.path.join(folder, scores.FOLDER)) as files:
                for file in files:
                    trace_id = file.name.removesuffix(".jsonl")
                    sizes[trace_id] = sizes.get(trace_id, 0) + file.stat().st_size
        return sizes


def run_id(file: str, trace_id: str) -> str:
    """A tree that was built by hand has no trace id."""
    return trace_id or hashlib.sha256(os.fsencode(file)).hexdigest()[:32]
