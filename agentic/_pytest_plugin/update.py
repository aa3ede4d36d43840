"""Writes the runs that a test has made under `--agentic-update` as its recording, if they differ from that."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from agentic._pytest_plugin import files
from agentic._pytest_plugin.recording import LiveRun, Recording
from agentic._render.outline import plain
from agentic._replay.fork import Fork
from agentic._replay.forked import Divergence
from agentic._store.journal import save
from agentic._store.portable import Folders, write_portable
from agentic._tree.record import Forks
from agentic.context import load

_MAX_LISTED = 10
_MAX_DIFF_LINES = 8


@dataclass
class Update:
    """What the writing of one test's recordings needs."""

    scratch: str
    """A temporary folder."""
    folders: Folders
    is_partial: bool
    shown: Callable[[Path], str]

    def write(self, recording: Recording) -> list[str]:
        """Write the files whose runs differ, and return the summary's lines. There are none if nothing differs."""
        assert recording.first is not None
        kept = [saved for saved in recording.saved if saved.is_claimed or self.is_partial]
        places = {saved: files.numbered(recording.first, number) for number, saved in enumerate(kept, 1)}
        lines = []
        for saved in recording.saved:
            if saved not in places:
                lines.append(f"removed the run of {plain(saved.root.name)} in {self.shown(saved.path)}")
                saved.path.unlink(missing_ok=True)
            elif places[saved] != saved.path:
                os.replace(saved.path, places[saved])
        count = len(kept)
        for live in self._runs_to_write(recording):
            path = None if live.saved is None else places.pop(live.saved, None)
            if path is None:
                count += 1
            target = path or files.numbered(recording.first, count)
            self._write_run(live, target)
            lines.append(f"{'recorded' if path is None else 'updated'} {self.shown(target)}")
            lines += _differences(self._divergences(live)) if live.saved is not None else _tools_that_ran(live)
        return lines

    def _runs_to_write(self, recording: Recording) -> list[LiveRun]:
        """Return the new runs, and all that repeat a saved run from which any of them has diverged."""
        runs = list(recording.live.values())
        outdated = {live.saved for live in runs if self._divergences(live)}
        return [live for live in runs if live.saved is None or live.saved in outdated]

    def _divergences(self, live: LiveRun) -> list[Divergence]:
        assert isinstance(live.policy, Fork)
        return [each for each in live.policy.result.divergences if not (self.is_partial and each.reason == "not made")]

    def _write_run(self, live: LiveRun, path: Path) -> None:
        """Write a run as a portable file. An updated one links to the run that it replaces."""
        copy = os.path.join(self.scratch, "copy", "run.jsonl")
        save(live.run.tree.root, copy)
        root = load(copy)
        if live.saved is None:
            for call in (call for node in root.walk() for call in node.llm_calls):
                call.diverged = ""
        elif root.record.run is not None:
            root.record.run.forks = Forks(live.saved.root.trace_id, live.saved.root.span_id)
        write_portable(root, str(path), self.folders["rootdir"], self.folders)


def _differences(divergences: list[Divergence]) -> Iterator[str]:
    """Yield a line for each difference, and below it the changed lines that no earlier one has shown."""
    shown: set[str] = set()
    for divergence in divergences[:_MAX_LISTED]:
        yield f"  {plain(str(divergence))}"
        details = divergence.detail.splitlines()
        if details and details[0].startswith("---"):  # a diff
            details = [line for line in details[2:] if line.startswith(("-", "+"))]
        new = [line for line in details if line not in shown]
        shown.update(new)
        yield from (f"    {plain(line, 200)}" for line in new[:_MAX_DIFF_LINES])
    if len(divergences) > _MAX_LISTED:
        yield f"  and {len(divergences) - _MAX_LISTED} more"


def _tools_that_ran(live: LiveRun) -> list[str]:
    assert isinstance(live.policy, Fork)
    names = ", ".join(map(plain, dict.fromkeys(live.policy.tools_that_ran)))
    return [f"  tools that really ran: {names}"] if names else []
