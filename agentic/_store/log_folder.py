"""The files of saved runs in a log folder, and their ids."""

import heapq
import os
import re
from collections.abc import Iterable, Sequence

import msgspec

from agentic._settings import configuration
from agentic._store.read import first_record, numbered_lines
from agentic._tree.record import CallRecord
from agentic._values import LoadError
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import suppress

OWN_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z_[\w-]+_(?P<trace>[0-9a-f]{32})_[0-9a-f]{8}\.jsonl")
"""The name that agentic gives a run's file: its start time, name, trace id and the start of its span id."""
_TIME_END = slice(22, 24)  # where such a name has "Z_"
_TRACE_ID = slice(-47, -15)
_PEEK_BYTES = 1 << 16


class NotFoundError(LookupError):
    """A named folder or run doesn't exist. The message says what to do."""


def named_folders(folders: Sequence[str]) -> list[str]:
    """Return the real paths of these folders, each once. With no folders, return the log folder's."""
    return list(dict.fromkeys(map(disk.real_path, folders or [os.fspath(configuration.settings.log_dir)])))


def files(folders: Sequence[str]) -> list[str]:
    """Return the `.jsonl` files in these folders, or in the log folder."""
    found = []
    for folder in named_folders(folders):
        _check_folder(folder)
        with os.scandir(folder) as listing:
            found += [item.path for item in listing if item.name.lower().endswith(".jsonl") and item.is_file()]
    return found


def _check_folder(folder: str) -> None:
    if not disk.is_folder(folder):
        raise NotFoundError(f"there is no folder {folder}. Name the runs' folder with --dir or AGENTIC_LOG_DIR")


class Index:
    """The names of the runs in some folders, from which the newest are taken without opening or sorting the rest."""

    def __init__(self, folders: Sequence[str]) -> None:
        self.other_files: list[str] = []
        """The `.jsonl` files whose names don't tell their time and trace, such as copies made by `save()`."""
        self._names: dict[str, list[str]] = {}  # by folder
        for folder in named_folders(folders):
            _check_folder(folder)
            names = [name for name in os.listdir(folder) if name[-1] in "lL"]
            # Matching `OWN_NAME` would take as long as reading the folder does.
            others = {name for name in names if name[_TIME_END] != "Z_" or name[-48:-47] != "_"}
            self._names[folder] = [name for name in names if name not in others] if others else names
            self.other_files += _files_among(folder, sorted(others))

    def __len__(self) -> int:
        return sum(map(len, self._names.values()))

    def newest_name(self) -> str | None:
        """Return the name of the newest run that hasn't been taken."""
        return max((max(names) for names in self._names.values() if names), default=None)

    def take_newest(self, count: int, trace_ids: Iterable[str] = ()) -> list[str]:
        """Remove and return the files of the newest runs, of their traces' other runs, and of these traces."""
        candidates = [name for names in self._names.values() for name in heapq.nlargest(count, names)]
        wanted = {*trace_ids, *(name[_TRACE_ID] for name in heapq.nlargest(count, candidates))}
        taken = []
        for folder, names in self._names.items():
            found = {name for name in names if name[_TRACE_ID] in wanted}
            self._names[folder] = [name for name in names if name not in found]
            taken += _files_among(folder, sorted(found, reverse=True))
        return taken


def _files_among(folder: str, names: Iterable[str]) -> list[str]:
    """Return the paths of those names in a folder that are `.jsonl` files."""
    prefix = os.path.join(folder, "")
    return [prefix + name for name in names if name.lower().endswith(".jsonl") and disk.is_file(prefix + name)]


def has_own_name(file: str) -> bool:
    """Whether a file is named as agentic names the runs that it saves by itself."""
    return OWN_NAME.fullmatch(os.path.basename(file)) is not None


def trace_id_of(file: str) -> str:
    """Return a run's trace id, from its file's name if that has it."""
    match = OWN_NAME.fullmatch(os.path.basename(file))
    return match["trace"] if match else ids_of(file).trace_id


class Ids(msgspec.Struct):
    """The ids of a run's root. They are empty for a file that is no run."""

    trace_id: str = ""
    span_id: str = ""


def ids_of(file: str) -> Ids:
    """Return the ids on a file's first line. No value is parsed, and a damaged file raises nothing."""
    with (
        suppress(LoadError, OSError, msgspec.MsgspecError, UnicodeDecodeError, RecursionError),
        open(file, "rb") as opened,
    ):
        for _, line in numbered_lines(opened, file):
            return msgspec.json.decode(line, type=Ids)
    return Ids()


def first_of_trace(folder: str, trace_id: str) -> CallRecord | None:
    """Return the root's record of a trace's earliest run in a folder, or None if none can be read there."""
    with suppress(OSError, LoadError):
        names = [name for name in os.listdir(folder) if trace_id in name and OWN_NAME.fullmatch(name)]
        if names:
            return first_record(os.path.join(folder, min(names)))
    return None


def peek(file: str) -> tuple[CallRecord, bool]:
    """Return a run's first record, and whether the run looks finished and whole. Only the file's ends are read."""
    with open(file, "rb", buffering=0) as opened:
        start = end = opened.read(_PEEK_BYTES)
        if len(start) == _PEEK_BYTES:
            opened.seek(-1, os.SEEK_END)
            end = opened.read()
    first = first_record(file, start)
    if first.run is None or first.run.open or not end.endswith(b"\n"):
        return first, False
    return first, len(start) == _PEEK_BYTES or start.count(b"\n") >= first.run.calls
