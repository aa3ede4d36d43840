"""The runs in a log folder, as far as their first lines tell."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

from agentic import Context, LoadError, Usage
from agentic import _settings as config
from agentic._store import read as loading
from agentic._store.write import Origin
from agentic._tree.run import host
from agentic._tree.usage import LLMCall
from agentic.cli.terminal import Trouble, counting, describe, warn

OWN_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z_[\w-]+_(?P<trace>[0-9a-f]{32})_[0-9a-f]{8}\.jsonl")
STATUSES = ("success", "error", "cancelled", "running", "killed")
_START = 1 << 16
_NO_USAGE = Usage()
_HEARTBEAT = 30.0  # a live run's journal is touched every 0.4 s
dir_option = click.option(
    "--dir",
    "-d",
    "folders",
    multiple=True,
    metavar="FOLDER",
    help="Where the runs are; may be repeated.  [default: $AGENTIC_LOG_DIR or agentic/logs]",
)


class Amount(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, example: str, units: dict[str, int]) -> None:
        self.name, self._example, self._units = name, example, units

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", str(value).lower())
        if match is None or match[2] not in self._units:
            self.fail(f"write it like {self._example}. The units are {', '.join(self._units)}", param, ctx)
        return float(match[1]) * self._units[match[2]]


AGE = Amount("age", "30m or 7d", {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800})


@dataclass
class Entry:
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
    found = []
    for folder in dict.fromkeys(map(os.path.realpath, folders or [config.current().log_dir])):
        if not os.path.isdir(folder):
            raise Trouble(f"there is no folder {folder}. Name the runs' folder with --dir or AGENTIC_LOG_DIR")
        with os.scandir(folder) as listing:
            found += [each.path for each in listing if each.name.lower().endswith(".jsonl") and each.is_file()]
    return found


def entry(file: str) -> Entry:
    start, end = _start_and_end(file)
    first = loading.first_record(file, start)
    origin = first.run or Origin()
    looks_whole = end == b"\n" and (len(start) == _START or start.count(b"\n") >= origin.calls)
    if first.run is not None and not origin.open and looks_whole:
        usage = first.usage or _NO_USAGE
        totals = (first.status, first.start_time, first.duration_ms, origin.calls, origin.errors, usage)
        return Entry(file, first.trace_id, first.span_id, first.name, *totals, origin)
    root = loading.read(file, strict=True)  # a journal's first line is out of date
    statuses = [node.status for node in root.walk()]
    sessions = [str(node.session.get("id")) for node in root.walk() if node.session]
    origin.sessions = list(dict.fromkeys(origin.sessions + sessions))
    lasted = root.duration_ms or (last_seen(root, file) - root.start_time) * 1000
    counts = (len(statuses), statuses.count("error"))
    return Entry(
        file,
        root.trace_id,
        root.span_id,
        root.name,
        status(root, file),
        root.start_time,
        lasted,
        *counts,
        root.usage,
        origin,
    )


def status(root: Context, file: str) -> str:
    is_dead = root.status == "running" and not is_live(root._origin or Origin(), file)
    return "killed" if is_dead else root.status


def _start_and_end(file: str) -> tuple[bytes, bytes]:
    with open(file, "rb", buffering=0) as opened:
        start = opened.read(_START)
        if len(start) < _START:
            return start, start[-1:]
        opened.seek(-1, os.SEEK_END)
        return start, opened.read()


def last_seen(root: Context, file: str) -> float:
    """The run's latest known moment. An open run's journal is touched for as long as its process lives."""
    if root.status == "running":
        return max(os.path.getmtime(file), root.start_time)
    timed: list[Context | LLMCall] = [*root.walk(), *(call for node in root.walk() for call in node.llm_calls)]
    return max(max(each.start_time, each.end_time) for each in timed)


def has_process(origin: Origin) -> bool | None:
    """None if that can't be told from here."""
    if origin.host != host() or not 0 < origin.pid < 1 << 31 or os.name != "posix":
        return None
    try:
        os.kill(origin.pid, 0)  # signal 0 only asks
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def has_heartbeat(file: str) -> bool:
    return time.time() - os.path.getmtime(file) < _HEARTBEAT


def is_live(origin: Origin, file: str) -> bool:
    """A paused process has no heartbeat, so the process decides where it can be asked."""
    exists = has_process(origin) if origin.open else False
    return has_heartbeat(file) if exists is None else exists


@dataclass
class Selection:
    """The runs that a command's filters pick. A damaged file is named, and passed over."""

    folders: Sequence[str]
    statuses: Sequence[str] = ()
    name: str | None = None
    session: str | None = None
    since: float | None = None
    older_than: float | None = None
    damaged: int = 0

    def newest_first(self) -> list[Entry]:
        # A copy that `save()` made under another name is the same run.
        entries = filter(self._picks, self.each(sorted(files(self.folders), reverse=True), entry))
        return sorted(
            {each.span_id or each.file: each for each in entries}.values(),
            key=lambda each: (each.start_time, each.file),
            reverse=True,
        )

    def each(self, paths: Sequence[str], read: Callable[[str], Any]) -> Iterator[Any]:
        for path in counting(paths, "Reading"):
            try:
                yield read(path)
            except FileNotFoundError:
                continue  # pruned meanwhile
            except (LoadError, OSError) as error:
                self.damaged += 1
                warn(describe(error))

    def _picks(self, run: Entry) -> bool:
        age = time.time() - run.start_time
        return (
            (not self.statuses or run.status in self.statuses)
            and (self.name is None or fnmatch.fnmatchcase(run.name, self.name))
            and (self.session is None or self.session in run.origin.sessions)
            and (self.since is None or age <= self.since)
            and (self.older_than is None or age > self.older_than)
        )


def with_selection(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the filters to a command, which gets them as its first argument. It exits with 1 after a damaged file."""

    @dir_option
    @click.option(
        "--status", "statuses", multiple=True, type=click.Choice(STATUSES), help="The root's; may be repeated."
    )
    @click.option("--name", metavar="PATTERN", help="The root's name; * is a wildcard.")
    @click.option("--session", metavar="ID", help="Runs with a call in this session.")
    @click.option("--since", type=AGE, help="Runs that started within this time, such as 2h.")
    @click.option("--older-than", type=AGE, help="Runs that started before that.")
    @functools.wraps(command)
    def run(**options: Any) -> None:
        names = ("folders", "statuses", "name", "session", "since", "older_than")
        selection = Selection(*(options.pop(name) for name in names))
        command(selection, **options)
        if selection.damaged:
            raise SystemExit(1)

    return run
