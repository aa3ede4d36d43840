"""Scores that come after their run. They lie beside it, in `scores/<trace id>.jsonl`, which is only appended to.

So a score needs no lock and never touches the run's own file. It may even be written before that file exists.
"""

import codecs
import errno
import os
import re

import msgspec

from agentic._tree.marks import Score
from agentic_exporters.support import disk
from agentic_exporters.support.guard import logger
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

FOLDER = "scores"
_NAME = re.compile(r"[0-9a-f]{32}\.jsonl")
_MAX_BYTES = 1 << 20
_decode = msgspec.json.Decoder(Score).decode


def file_of(folder: str, trace_id: str) -> str:
    """Return the path of a trace's later scores in a log folder."""
    return os.path.join(folder, FOLDER, f"{trace_id}.jsonl")


def listing(folder: str) -> dict[str, os.stat_result]:
    """Return the `stat` of each file of later scores in a log folder, by trace id."""
    found = {}
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in filter(_NAME.fullmatch, os.listdir(os.path.join(folder, FOLDER))):
            with suppress(FileNotFoundError):
                found[name.removesuffix(".jsonl")] = os.stat(os.path.join(folder, FOLDER, name))
    return found


def append(folder: str, trace_id: str, score: Score) -> int:
    """Save a later score, and return its size in bytes."""
    path = file_of(folder, trace_id)
    line = msgspec.json.encode(score) + b"\n"
    disk.prepare_folder(folder)
    disk.prepare_folder(os.path.dirname(path))
    with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size = file.seek(0, os.SEEK_END)
        if size + len(line) >= _MAX_BYTES:
            raise OSError(errno.EFBIG, f"a run's scores may take {_MAX_BYTES >> 20} MiB", path)
        file.seek(max(size - 1, 0))
        is_torn = file.read(1) not in (b"", b"\n")  # by a writer that was killed, or met a full disk
        disk.write_out(file.fileno(), bytearray(b"\n" + line if is_torn else line))
    return len(line)


def with_later(scores: list[Score], run_file: str, trace_id: str) -> list[Score]:
    """Return a run's own scores and its later ones, oldest first. Each counts once, as a saved copy has both."""
    later = _read(file_of(os.path.dirname(run_file), trace_id))
    return sorted(dict.fromkeys(scores + later), key=lambda score: score.time) if later else scores


def _read(path: str) -> list[Score]:
    """Return the scores in a file. What can't be read is left out with a warning, so that the run still opens."""
    try:
        with open(path, "rb") as file:
            content = file.read(2 * _MAX_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise_if_interruption()
        logger.warning("agentic: %s: %s. Its scores were left out.", path, error.strerror)
        return []
    scores = []
    damaged = []
    for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if not line.strip():
            continue
        try:
            scores.append(_decode(line))
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            damaged.append(f"line {number}: not a score ({error})")
    if damaged:
        logger.warning("agentic: %s, %s. Lines left out: %d.", path, damaged[0], len(damaged))
    return scores
