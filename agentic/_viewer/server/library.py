"""The runs in the served folders. A request names a run by its id, and never by a path."""

import hashlib
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentic._analysis import catalog, traces
from agentic._analysis.catalog import Entry
from agentic._store import log_folder, scores
from agentic._store.log_folder import NotFoundError
from agentic._values import LoadError


@dataclass
class _CachedEntry:
    """A file's entry, with the state that the file was in when it was read."""

    stamp: tuple[int, int]  # the file's modification time and size
    entry: Entry | None = None
    problem: str = ""  # why the file has no entry
    size_of_scores: int = 0


@dataclass
class Listing:
    """The runs in the served folders at one moment."""

    folders: list[str]
    entries: list[Entry]
    """One for each file."""
    traces: list[Entry]
    """One for each trace, newest first."""
    problems: list[str]
    """Why each of the other files can't be listed."""


class Library:
    """The runs in the served folders, which needn't exist yet, with a cache of their entries. Any thread may use it."""

    def __init__(self, folders: Sequence[str]) -> None:
        self.folders = log_folder.named_folders(folders)
        self._cache: dict[str, _CachedEntry] = {}
        self._merged: dict[str, tuple[list[Entry], Entry]] = {}  # the runs of a trace and its entry, by its id
        self._lock = threading.Lock()

    def listing(self) -> Listing:
        """Return the runs that the folders have now. Only the files that changed are read again."""
        with self._lock:
            known = {}
            problems = []
            score_sizes = self._sizes_of_scores()
            for file in self._files():
                try:
                    known[file] = self._up_to_date(file, score_sizes)
                except FileNotFoundError:
                    continue  # pruned meanwhile
                except OSError as error:
                    problems.append(str(error))
            self._cache = known
            entries = [cached.entry for cached in known.values() if cached.entry is not None]
            whole_traces = catalog.newest_first(map(self._trace_of, traces.by_trace(entries)))
        problems += [cached.problem for cached in known.values() if cached.entry is None]
        return Listing(self.folders, entries, whole_traces, problems)

    def _trace_of(self, runs: list[Entry]) -> Entry:
        """Return the entry of a trace, from the cache unless one of its runs has changed."""
        if len(runs) == 1:
            self._merged.pop(runs[0].trace_id, None)
            return runs[0]
        known = self._merged.get(runs[0].trace_id)
        if known is None or known[0] != runs:
            known = (runs, traces.merged(runs))
            self._merged[runs[0].trace_id] = known
        return known[1]

    def files_of(self, id: str) -> list[str]:
        """Return the files of the one trace whose id starts with `id`."""
        found: dict[str, list[str]] = {}
        candidates = [file for file in self._listed() if id in file or not log_folder.has_own_name(file)]
        for file in filter(self._is_inside, candidates):
            whole_id = run_id(file, log_folder.trace_id_of(file))
            if whole_id.startswith(id):
                found.setdefault(whole_id, []).append(file)
        if len(found) != 1:
            raise NotFoundError(f"{'Several runs have' if found else 'No run in the folders has'} the id {id}.")
        return sorted(*found.values())

    def id_of(self, file: str) -> str:
        """Return the id of a file's run. Raises `NotFoundError` if the file isn't served."""
        if file not in self._files():
            raise NotFoundError(f"{file} isn't served: a run must be a .jsonl file, and no link out of its folder")
        return run_id(file, log_folder.trace_id_of(file))

    def _files(self) -> list[str]:
        """Return the files that are served."""
        return list(filter(self._is_inside, self._listed()))

    def _listed(self) -> list[str]:
        """Return the `.jsonl` files in the folders, with the links among them."""
        found = []
        for folder in self.folders:
            with suppress(NotFoundError):  # no run has been saved there yet
                found += log_folder.files([folder])
        return found

    def _is_inside(self, file: str) -> bool:
        """Whether a file is really in a served folder, and no link to somewhere else."""
        return not os.path.islink(file) or os.path.dirname(os.path.realpath(file)) in self.folders

    def _up_to_date(self, file: str, score_sizes: dict[str, int]) -> _CachedEntry:
        """Return a file's entry, from the cache unless the file or its later scores have changed."""
        stat = os.stat(file)
        stamp = (stat.st_mtime_ns, stat.st_size)
        known = self._cache.get(file)
        if known is not None and known.stamp == stamp:
            if known.entry is None:
                return known
            # A running run is always read again, as a process that is killed leaves its file as it was.
            if known.entry.status != "running" and known.size_of_scores == score_sizes.get(known.entry.trace_id, 0):
                return known
        try:
            entry = catalog.entry(file)
        except LoadError as error:
            return _CachedEntry(stamp, problem=str(error))
        return _CachedEntry(stamp, entry, size_of_scores=score_sizes.get(entry.trace_id, 0))

    def _sizes_of_scores(self) -> dict[str, int]:
        """Return the bytes of later scores, by trace id."""
        sizes: dict[str, int] = {}
        for folder in self.folders:
            with suppress(OSError), os.scandir(os.path.join(folder, scores.FOLDER)) as files:
                for file in files:
                    trace_id = file.name.removesuffix(".jsonl")
                    sizes[trace_id] = sizes.get(trace_id, 0) + file.stat().st_size
        return sizes


def run_id(file: str, trace_id: str) -> str:
    """Return the id by which requests name a run: its trace id, or a digest of its path if it was built by hand."""
    return trace_id or hashlib.sha256(os.fsencode(file)).hexdigest()[:32]
