"""One trace, for the page that shows it and keeps asking whether it has changed."""

import hashlib
import itertools
import os
from contextlib import suppress
from typing import Any

from agentic._analysis import join
from agentic._analysis.join import TraceFile
from agentic._secrets import encodable
from agentic._store import log_folder, scores
from agentic._store.read import build_tree, checked_line, first_record, numbered_lines
from agentic._tree.node import Node
from agentic._tree.record import RunHeader
from agentic._values import LoadError, References
from agentic._viewer import trace
from agentic._viewer.trace import Trace

_LARGE_RUN = 20_000
_FIRST_CALLS = 500


def answer(files: list[str], known_version: str) -> dict[str, Any]:
    """The trace, unless the page has this version. Of a large run, a page that has nothing gets the start first."""
    version = _version(files)  # taken first: a file may change while it is read
    if version == known_version:
        return {"version": version}
    if not known_version and (start := _start_of_large_run(files)):
        return {"version": "start", "trace": start, "is_partial": True}
    return {"version": version, "trace": _whole(files)}


def _version(files: list[str]) -> str:
    facts: list[object] = []
    for file in files:
        with suppress(OSError, LoadError):
            stat = os.stat(file)
            facts += [file, stat.st_mtime_ns, stat.st_size, join.is_live(file)]
            facts.append(os.path.getsize(scores.file_of(os.path.dirname(file), log_folder.trace_id_of(file))))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _whole(files: list[str]) -> Trace:
    """Each run once, even if a copy of it has been saved. One readable file is enough."""
    parts: dict[str, TraceFile] = {}
    problems = []
    for file in files:
        try:
            part = join.read_part(file)
        except (LoadError, OSError) as error:
            problems.append(error)
            continue
        parts.setdefault(part.root.span_id, part)
    if not parts:
        raise problems[0]
    joined = trace.of_files(sorted(parts.values(), key=lambda part: part.root.start_time))
    joined.notices += [encodable(f"A part of this trace is left out: {problem}") for problem in problems]
    return joined


def _start_of_large_run(files: list[str]) -> Trace | None:
    """The first calls of a finished run in one file. Whatever is wrong with that, reading it whole will say."""
    with suppress(LoadError, OSError):
        origin = first_record(files[0]).run or RunHeader()
        if len(files) == 1 and origin.calls > _LARGE_RUN and not origin.open:
            root = _first_calls(files[0])
            start = trace.of_files([TraceFile(files[0], root, root.status, is_live=False)])
            start.notices.append(f"These are the first {_FIRST_CALLS} of {origin.calls:,} calls. Reading the rest…")
            return start
    return None


def _first_calls(file: str) -> Node:
    references = References()
    lines = []
    with open(file, "rb") as opened:
        for number, raw in itertools.islice(numbered_lines(opened, file), _FIRST_CALLS):
            lines.append(checked_line(raw, references, f"{file}, line {number}"))
    return build_tree(lines, Node)
