"""Writes the runs that a test has made under `--agentic-update` as its recording, if they differ from that."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from agentic._pytest_plugin import files
from agentic._pytest_plugin.recording import LiveRun, Recording, SavedFile
from agentic._render.outline import plain
from agentic._replay.fork import Fork
from agentic._replay.forked import Divergence
from agentic._replay.tool_use import ToolUse
from agentic._store.journal import save
from agentic._store.portable import Folders, write_portable
from agentic._tree.node import Node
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

    def is_needed(self, recording: Recording) -> bool:
        """Whether any file of a recording is to be written or removed."""
        return bool(self._runs_to_write(recording)) or self._kept(recording) != recording.saved

    def write(self, recording: Recording) -> list[str]:
        """Write the files whose runs differ, and return the summary's lines. There are none if nothing differs."""
        first = recording.first
        assert first is not None
        places = {saved: files.numbered(first, number) for number, saved in enumerate(self._kept(recording), 1)}
        new_places = (files.numbered(first, number) for number in itertools.count(len(places) + 1))
        removed = [saved for saved in recording.saved if saved not in places]
        lines = [f"removed the run of {plain(saved.root.name)} in {self.shown(saved.path)}" for saved in removed]
        drafts: dict[Path, Path] = {}
        try:
            for live in self._runs_to_write(recording):  # all are written before any saved run is touched
                target = next(new_places) if live.is_new or live.saved is None else places[live.saved]
                drafts[target] = target.with_suffix(f".{os.getpid()}.tmp")
                root = self._write_run(live, drafts[target])
                lines.append(f"{'recorded' if live.is_new else 'updated'} {self.shown(target)}")
                lines += self._details(live, root)
            for saved in removed:
                saved.path.unlink(missing_ok=True)
            for saved, place in places.items():
                if place != saved.path:
                    os.replace(saved.path, place)
            for target, draft in drafts.items():
                os.replace(draft, target)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
        return lines

    def _kept(self, recording: Recording) -> list[SavedFile]:
        return [saved for saved in recording.saved if saved.is_claimed or self.is_partial]

    def _runs_to_write(self, recording: Recording) -> list[LiveRun]:
        """Return the new runs, and those that have diverged from their saved runs."""
        return [live for live in recording.live.values() if live.is_new or self._divergences(live)]

    def _divergences(self, live: LiveRun) -> list[Divergence]:
        assert isinstance(live.policy, Fork)
        may_omit_calls = self.is_partial or live.is_new
        return [each for each in live.policy.result.divergences if not (may_omit_calls and each.reason == "not made")]

    def _details(self, live: LiveRun, root: Node) -> list[str]:
        """Return the summary's lines on one run. `root` is the run as it was written."""
        if live.saved is None:
            return _tools_that_ran(live, root)
        source = [f"  answered from {self.shown(live.saved.path)}"] if live.is_new else []
        return [*source, *_differences(self._divergences(live))]

    def _write_run(self, live: LiveRun, path: Path) -> Node:
        """Write a run as a portable file, and return its root. An updated one links to the run that it replaces."""
        copy = os.path.join(self.scratch, "copy", "run.jsonl")
        save(live.run.tree.root, copy)
        root = load(copy)
        header = root.record.run
        assert header is not None
        header.instrumented = True  # the mark has switched these off by now
        header.frameworks = sorted(live.run.journal.frameworks)
        if live.saved is None:
            for call in (call for node in root.walk() for call in node.llm_calls):
                call.diverged = ""
        else:
            header.forks = Forks(live.saved.root.trace_id, live.saved.root.span_id)
        write_portable(root, str(path), self.folders["rootdir"], self.folders)
        return root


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


def _tools_that_ran(live: LiveRun, root: Node) -> list[str]:
    assert isinstance(live.policy, Fork)
    undecorated = [asked.call.name for asked in ToolUse([root]).unseen.values()]
    names_by_heading = {
        "tools that really ran": [*live.policy.tools_that_ran, *undecorated],
        "tools that no replay can answer, as they aren't decorated": undecorated,
    }
    return [
        f"  {heading}: {', '.join(map(plain, dict.fromkeys(names)))}"
        for heading, names in names_by_heading.items()
        if names
    ]
