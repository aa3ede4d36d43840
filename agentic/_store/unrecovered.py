"""Which saved runs a recovery may still need: a killed run that has tool calls, and the rest of its chain."""

import functools
import os
from dataclasses import dataclass

from agentic._store.chain import list_file, parse_list
from agentic._store.liveness import is_live
from agentic._store.read import first_record, read
from agentic._tree.llm_call import parts_of
from agentic._tree.node import Node
from agentic._tree.record import RunHeader
from agentic._values import LoadError, decode
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

_STOPS = ("agentic.RecoveryError", "agentic.NewCallError")


@dataclass(frozen=True)
class _Attempt:
    """One run in a chain of recoveries, as its first line describes it."""

    file: str
    changed: float
    is_open: bool
    is_killed: bool
    has_succeeded: bool


@dataclass(frozen=True)
class _Content:
    """The facts about a run for which its whole file must be read."""

    has_tool_calls: bool
    is_caught_up: bool


def needed_since(file: str, header: RunHeader, key: str) -> float | None:
    """Return when a run's chain was last active, or None if no recovery needs the run. `key` is its `run_key`."""
    if header.forks is not None:
        return None
    try:
        listed = _listed(os.path.dirname(file), header.recovers.first if header.recovers else key)
    except PermissionError:  # on Windows, a recovery's lock keeps readers out
        return os.path.getmtime(file)
    if not (listed or header.open or header.recovers):
        return None
    files = listed if file in listed else [file, *listed]
    attempts = _unsettled([attempt for attempt in map(_attempt, files) if attempt is not None])
    if not any(attempt.file == file for attempt in attempts):
        return None
    has_lost_list = header.recovers is not None and not listed  # so it may be the recovery of a killed run
    if not (has_lost_list or any(attempt.is_open for attempt in attempts)):
        return None
    if not any(_content(attempt).has_tool_calls for attempt in attempts):
        return None
    return max(attempt.changed for attempt in attempts)


def is_recovered(file: str, header: RunHeader, key: str) -> bool:
    """Whether a later run of a run's chain has brought it to a successful end. `key` is its `run_key`."""
    with suppress(OSError, LoadError):
        listed = _listed(os.path.dirname(file), header.recovers.first if header.recovers else key)
        return any(_has_completed(other) for other in reversed(listed) if disk.exists(other))
    return False


def _has_completed(file: str) -> bool:
    """Whether a run is a recovery that has succeeded, and not just by catching the error that stopped it."""
    first = first_record(file)
    header = first.run or RunHeader()
    if first.status != "success" or header.recovers is None or not header.recovers.is_caught_up:
        return False
    return not header.errors or not any(node.error_type in _STOPS for node in read(file, Node).walk())


def _unsettled(attempts: list[_Attempt]) -> list[_Attempt]:
    """Return the runs at the end of a chain that the next recovery must read. It won't start if one is gone."""
    for index, attempt in reversed(list(enumerate(attempts))):
        if attempt.has_succeeded:
            return attempts[index + 1 :]
        # A failed recovery may have caught up too, but it is kept only for as long as a killed run is.
        if attempt.is_killed and _content(attempt) == _Content(has_tool_calls=True, is_caught_up=True):
            return attempts[index:]
    return attempts


def _listed(folder: str, first: str) -> list[str]:
    """Return the files in a chain's list, oldest first. No lock is taken, as that would turn a recovery away."""
    try:
        paths = parse_list(list_file(folder, first).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return []
    files = []
    for path in paths:
        here = os.path.join(folder, path.name)  # the folder may have been moved
        files.append(here if disk.exists(here) else str(path))
    return files


def _attempt(file: str) -> _Attempt | None:
    """Return what a run's first line says, or None if the line can't be read."""
    try:
        first = first_record(file)
        header = first.run or RunHeader()
        return _Attempt(
            file,
            changed=os.path.getmtime(file),
            is_open=header.open > 0,
            is_killed=header.open > 0 and not is_live(header, file),
            has_succeeded=header.open == 0 and first.status == "success",
        )
    except (OSError, LoadError):
        raise_if_interruption()
        return None


@functools.lru_cache(1024)
def _content(attempt: _Attempt) -> _Content:
    try:
        root = read(attempt.file, Node)
        recovers = (root.record.run or RunHeader()).recovers
        return _Content(any(map(_has_tool_call, root.walk())), recovers is not None and recovers.is_caught_up)
    except (OSError, LoadError):  # an unreadable run may have tool calls
        raise_if_interruption()
        return _Content(has_tool_calls=True, is_caught_up=False)


def _has_tool_call(node: Node) -> bool:
    """Whether a call is a tool's, or has a model call whose reply asks for a tool."""
    if node.kind == "tool":
        return True
    for call in node.llm_calls:
        for message in decode(call.json_of("output") or "[]") or []:
            if any(part.get("type") == "tool_call" for part in parts_of(message)):
                return True
    return False
