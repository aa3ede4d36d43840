"""The runs in a log folder, as far as their first lines tell."""

import fnmatch
import os
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from agentic._settings import configuration
from agentic._store.liveness import is_live
from agentic._store.read import first_record, read
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node, Origin
from agentic._tree.usage import Usage

OWN_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z_[\w-]+_(?P<trace>[0-9a-f]{32})_[0-9a-f]{8}\.jsonl")
STATUSES = ("success", "error", "cancelled", "running", "killed")
_START = 1 << 16
_NO_USAGE = Usage()


class NotFoundError(LookupError):
    """No folder or run answers to a name. The message says what to do."""


@dataclass
class Entry:
    """One run in a listing."""

    file: str
    trace_id: str
    span_id: str
    name: str
    status: str
    start_time: float
    duration_ms: float
    calls: int
    errors: int
    usage: Usage
    origin: Origin


def files(folders: Sequence[str]) -> list[str]:
    """The `.jsonl` files in these folders, or in the log folder."""
    found = []
    for folder in dict.fromkeys(map(os.path.realpath, folders or [os.fspath(configuration.settings.log_dir)])):
        if not os.path.isdir(folder):
            raise NotFoundError(f"there is no folder {folder}. Name the runs' folder with --dir or AGENTIC_LOG_DIR")
        with os.scandir(folder) as listing:
            found += [each.path for each in listing if each.name.lower().endswith(".jsonl") and each.is_file()]
    return found


def entry(file: str) -> Entry:
    """A finished run's first line has all that is needed, so only a journal is read whole."""
    start, end = _start_and_end(file)
    first = first_record(file, start)
    origin = first.run or Origin()
    looks_whole = end == b"\n" and (len(start) == _START or start.count(b"\n") >= origin.calls)
    if first.run is not None and not origin.open and looks_whole:
        usage = first.usage or _NO_USAGE
        totals = (first.status, first.start_time, first.duration_ms, origin.calls, origin.errors, usage)
        return Entry(file, first.trace_id, first.span_id, first.name, *totals, origin)
    root = read(file, Node)
    statuses = [node.status for node in root.walk()]
    sessions = [str(node.session.get("id")) for node in root.walk() if node.session]
    origin.sessions = list(dict.fromkeys(origin.sessions + sessions))
    lasted = root.duration_ms or (last_seen(root, file) - root.start_time) * 1000
    so_far = (status(root, file), root.start_time, lasted, len(statuses), statuses.count("error"), root.usage)
    return Entry(file, root.trace_id, root.span_id, root.name, *so_far, origin)


def status(root: Node, file: str) -> str:
    is_dead = root.status == "running" and not is_live(root.recorded.origin or Origin(), file)
    return "killed" if is_dead else root.status


def _start_and_end(file: str) -> tuple[bytes, bytes]:
    with open(file, "rb", buffering=0) as opened:
        start = opened.read(_START)
        if len(start) < _START:
            return start, start[-1:]
        opened.seek(-1, os.SEEK_END)
        return start, opened.read()


def last_seen(root: Node, file: str) -> float:
    """The run's latest known moment. An open run's journal is touched for as long as its process lives."""
    if root.status == "running":
        return max(os.path.getmtime(file), root.start_time)
    timed: list[Node | LLMCall] = [*root.walk(), *(call for node in root.walk() for call in node.llm_calls)]
    return max(max(each.start_time, each.end_time) for each in timed)


@dataclass
class Filter:
    """Which runs are wanted. Ages are in seconds."""

    statuses: Sequence[str] = ()
    name: str | None = None
    session: str | None = None
    since: float | None = None
    older_than: float | None = None

    def newest_first(self, entries: Iterable[Entry]) -> list[Entry]:
        # A copy that `save()` made under another name is the same run.
        runs = {each.span_id or each.file: each for each in entries if self._picks(each)}
        return sorted(runs.values(), key=lambda each: (each.start_time, each.file), reverse=True)

    def _picks(self, run: Entry) -> bool:
        age = time.time() - run.start_time
        return (
            (not self.statuses or run.status in self.statuses)
            and (self.name is None or fnmatch.fnmatchcase(run.name, self.name))
            and (self.session is None or self.session in run.origin.sessions)
            and (self.since is None or age <= self.since)
            and (self.older_than is None or age > self.older_than)
        )
