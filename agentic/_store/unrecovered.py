"""Which saved runs a recovery may still need: a killed run that has tool calls, and the rest of its chain."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

from agentic._snapshot import decode
from agentic._store.keys import FOLDER
from agentic._store.liveness import is_live
from agentic._store.read import first_record, read
from agentic._tree.llm_call import parts_of, snapshot
from agentic._tree.node import Node, Origin
from agentic._tree.stored import LoadError
from agentic_exporters.support.interruptions import raise_if_interruption


@dataclass(frozen=True)
class _Attempt:
    """One run of a chain."""

    file: str
    changed: float
    is_open: bool
    is_killed: bool
    has_succeeded: bool


@dataclass(frozen=True)
class _Content:
    """What only the whole file of a run tells."""

    has_tool_calls: bool
    is_caught_up: bool


def needed_since(file: str, origin: Origin, key: str) -> float | None:
    """When the run's chain was last at work, if a recovery may need this file. `key` is the run's `run_key`."""
    try:
        listed = _listed(os.path.dirname(file), origin.recovers.first if origin.recovers else key)
    except PermissionError:  # on Windows, a recovery's lock keeps readers out
        return os.path.getmtime(file)
    if not (listed or origin.open or origin.recovers):
        return None
    files = listed if file in listed else [file, *listed]
    attempts = _unsettled([attempt for attempt in map(_attempt, files) if attempt is not None])
    if not any(attempt.file == file for attempt in attempts):
        return None
    has_lost_list = origin.recovers is not None and not listed  # so it may be the recovery of a killed run
    if not (has_lost_list or any(attempt.is_open for attempt in attempts)):
        return None
    if not any(_content(attempt).has_tool_calls for attempt in attempts):
        return None
    return max(attempt.changed for attempt in attempts)


def _unsettled(attempts: list[_Attempt]) -> list[_Attempt]:
    """The end of a chain that the next recovery would have to read. It refuses to start if one of these is gone."""
    for index, attempt in reversed(list(enumerate(attempts))):
        if attempt.has_succeeded:
            return attempts[index + 1 :]
        # A failed recovery may have caught up too, but it is kept only for as long as a killed run is.
        if attempt.is_killed and _content(attempt) == _Content(has_tool_calls=True, is_caught_up=True):
            return attempts[index:]
    return attempts


def _listed(folder: str, first: str) -> list[str]:
    """The files in a chain's list, oldest first. It isn't locked, as that would turn a recovery away."""
    try:
        lines = Path(folder, FOLDER, f"{os.path.basename(first)}.txt").read_bytes().split(b"\n")[:-1]
    except (FileNotFoundError, NotADirectoryError):
        return []
    files = []
    for path in map(os.fsdecode, lines):
        here = os.path.join(folder, os.path.basename(path))  # the folder may have been moved
        files.append(here if os.path.exists(here) else path)
    return files


def _attempt(file: str) -> _Attempt | None:
    try:
        first = first_record(file)
        origin = first.run or Origin()
        return _Attempt(
            file,
            changed=os.path.getmtime(file),
            is_open=origin.open > 0,
            is_killed=origin.open > 0 and not is_live(origin, file),
            has_succeeded=origin.open == 0 and first.status == "success",
        )
    except (OSError, LoadError):
        raise_if_interruption()
        return None


@functools.lru_cache(1024)
def _content(attempt: _Attempt) -> _Content:
    try:
        root = read(attempt.file, Node)
        recovers = (root.recorded.origin or Origin()).recovers
        return _Content(any(map(_has_tool_call, root.walk())), recovers is not None and recovers.is_caught_up)
    except (OSError, LoadError):  # it can't be shown to have none
        raise_if_interruption()
        return _Content(has_tool_calls=True, is_caught_up=False)


def _has_tool_call(node: Node) -> bool:
    if node.kind == "tool":
        return True
    for call in node.llm_calls:
        for message in decode(snapshot(call, "output") or "[]") or []:
            if any(part.get("type") == "tool_call" for part in parts_of(message)):
                return True
    return False
