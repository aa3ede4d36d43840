"""Counts the runs that a program's processes save, and words the closing message."""

import os
import shlex
import shutil

import msgspec

from agentic._store.log_folder import trace_id_of
from agentic._tracing.run import Run
from agentic_exporters.support import disk
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.locks import new_lock

_counting = Guard("count a run")
_SHORT_ID = 8


class Counts(msgspec.Struct):
    """What one process has done."""

    ended: int = 0
    saved: int = 0
    failed: int = 0
    """How many of the saved runs failed."""
    latest_file: str = ""
    has_rerun: bool = False
    notes: list[str] = []
    """What there is to say of the rerun, such as where a fork has diverged."""
    problem: str = ""
    """Why the rerun failed in this process."""


class Tally:
    """The counts of this process. Every process but the first also keeps them in a file, which the first one reads."""

    def __init__(self, folder: str, is_first: bool) -> None:
        self.counts = Counts()
        self._folder = folder
        self._is_first = is_first
        self._file = os.path.join(folder, os.urandom(8).hex())
        self._lock = new_lock()

    def add_run(self, run: Run) -> None:
        """Count a run whose root has ended."""
        with _counting, self._lock:
            self.counts.ended += 1
            if run.journal.is_saved and run.journal.is_wanted():
                self.counts.saved += 1
                self.counts.failed += run.tree.root.status == "error"
                self.counts.latest_file = run.journal.stem() + ".jsonl"
            self.share()

    def share(self) -> None:
        """Let the first process see the counts. Without a temporary folder, its message just lacks them."""
        if self._is_first:
            return
        with self._lock, suppress(OSError):
            disk.make_folder(self._folder)
            with open(self._file, "wb") as file:
                file.write(msgspec.json.encode(self.counts))

    def collect(self) -> list[Counts]:
        """Return the counts of all processes, with this one's first, and remove their files."""
        found = [self.counts]
        with suppress(OSError):
            for name in os.listdir(self._folder):
                with suppress(OSError, msgspec.MsgspecError), open(os.path.join(self._folder, name), "rb") as file:
                    found.append(msgspec.json.decode(file.read(), type=Counts))
        shutil.rmtree(self._folder, ignore_errors=True)
        return found


def closing_lines(counts: list[Counts], start_folder: str) -> list[str]:
    """Return the lines that say where the runs are and how to open them. There are none if nothing was traced."""
    saved = sum(each.saved for each in counts)
    if not saved:
        has_traced = any(each.ended for each in counts)
        return ["no run was saved, as the setting `save` or AGENTIC_SAVE asks"] if has_traced else []
    file = max((each.latest_file for each in counts), key=os.path.basename)
    folder = os.path.dirname(file)
    default_folder = os.path.join(start_folder, "agentic", "logs")
    option = "" if folder == default_folder else f" --dir {shlex.quote(_shown(folder, start_folder))}"
    if saved == 1:
        run = trace_id_of(file)[:_SHORT_ID] + option
        return [
            f"the run is in {_shown(file, start_folder)}",
            f"open it with `agentic show {run}` or `agentic ui {run}`",
        ]
    failed = sum(each.failed for each in counts)
    failures = f" ({failed:,} failed)" if failed else ""
    return [
        f"{saved:,} runs{failures} are in {_shown(folder, start_folder)}",
        f"list them with `agentic ls{option}` or `agentic ui{option}`",
    ]


def _shown(path: str, start_folder: str) -> str:
    """Return a path as it can be typed in the folder where the command was started."""
    return path.removeprefix(os.path.join(start_folder, ""))
