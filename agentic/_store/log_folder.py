"""The files of saved runs in a log folder, and their ids."""

import os
import re
from collections.abc import Sequence

import msgspec

from agentic._settings import configuration
from agentic._store.read import first_record, numbered_lines
from agentic._tree.record import CallRecord
from agentic._values import LoadError
from agentic_exporters.support.interruptions import suppress

OWN_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z_[\w-]+_(?P<trace>[0-9a-f]{32})_[0-9a-f]{8}\.jsonl")
_START = 1 << 16


class NotFoundError(LookupError):
    """No folder or run answers to a name. The message says what to do."""


def named_folders(folders: Sequence[str]) -> list[str]:
    """These folders, each once; or the log folder."""
    return list(dict.fromkeys(map(os.path.realpath, folders or [os.fspath(configuration.settings.log_dir)])))


def files(folders: Sequence[str]) -> list[str]:
    """The `.jsonl` files in these folders, or in the log folder."""
    found = []
    for folder in named_folders(folders):
        if not os.path.isdir(folder):
            raise NotFoundError(f"there is no folder {folder}. Name the runs' folder with --dir or AGENTIC_LOG_DIR")
        with os.scandir(folder) as listing:
            found += [each.path for each in listing if each.name.lower().endswith(".jsonl") and each.is_file()]
    return found


def trace_id_of(file: str) -> str:
    if own := OWN_NAME.fullmatch(os.path.basename(file)):
        return own["trace"]
    return ids_of(file).trace_id


class Ids(msgspec.Struct):
    """Those of a run's root. They are empty for a file that is no run."""

    trace_id: str = ""
    span_id: str = ""


def ids_of(file: str) -> Ids:
    """It reads no values, and doesn't look into what is wrong with a damaged file."""
    with (
        suppress(LoadError, OSError, msgspec.MsgspecError, UnicodeDecodeError, RecursionError),
        open(file, "rb") as opened,
    ):
        for _, line in numbered_lines(opened, file):
            return msgspec.json.decode(line, type=Ids)
    return Ids()


def first_of_trace(folder: str, trace_id: str) -> CallRecord | None:
    """The first line of the trace's earliest run in a folder, if one can be read there."""
    with suppress(OSError, LoadError):
        if names := [name for name in os.listdir(folder) if trace_id in name and OWN_NAME.fullmatch(name)]:
            return first_record(os.path.join(folder, min(names)))
    return None


def peek(file: str) -> tuple[CallRecord, bool]:
    """A run's first line, and whether the file looks like a finished run with nothing missing. It reads little."""
    with open(file, "rb", buffering=0) as opened:
        start = end = opened.read(_START)
        if len(start) == _START:
            opened.seek(-1, os.SEEK_END)
            end = opened.read()
    first = first_record(file, start)
    if first.run is None or first.run.open or not end.endswith(b"\n"):
        return first, False
    return first, len(start) == _START or start.count(b"\n") >= first.run.calls
