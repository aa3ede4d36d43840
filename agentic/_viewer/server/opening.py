"""Answers the page that shows one trace, and that keeps asking whether the trace has changed."""

import hashlib
import itertools
import os
from contextlib import suppress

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


def answer(files: list[str], known_version: str) -> dict[str, object]:
    """Return the trace, unless the page has its current version. A large run's first calls are sent first."""
    version = _version(files)  # taken first: a file may change while it is read
    if version == known_version:
        return {"version": version}
    if not known_version:
        start = _start_of_large_run(files)
        if start is not None:
            return {"version": "start", "trace": start, "is_partial": True}
    return {"version": version, "trace": _whole(files)}


def _version(files: list[str]) -> str:
    """Return a digest that changes when a file or its later scores change, or when its run stops being live."""
    facts: list[object] = []
    for file in files:
        with suppress(OSError, LoadError):
            stat = os.stat(file)
            facts += [file, stat.st_mtime_ns, stat.st_size, join.is_live(file)]
            facts.append(os.path.getsize(scores.file_of(os.path.dirname(file), log_folder.trace_id_of(file))))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _whole(files: list[str]) -> Trace:
    """Return the trace in some files, without copies of a run. One readable file is enough."""
    parts: list[TraceFile] = []
    problems = []
    for file in files:
        try:
            parts.append(join.read_part(file))
        except (LoadError, OSError) as error:
            problems.append(error)
    if not parts:
        raise problems[0]
    joined = trace.of_files(join.without_copies(parts))
    joined.notices += [encodable(f"A part of this trace is left out: {problem}") for problem in problems]
    return joined


def _start_of_large_run(files: list[str]) -> Trace | None:
    """Return the first calls of a large finished run in one file. None for any other trace, or a damaged file."""
    with suppress(LoadError, OSError):
        header = first_record(files[0]).run or RunHeader()
        if len(files) == 1 and header.calls > _LARGE_RUN and not header.open:
            root = _first_calls(files[0])
            start = trace.of_files([TraceFile(files[0], root, root.status, is_live=False)])
            start.findings = []  # a part of a run may seem to have trouble that the whole hasn't
            start.notices.append(f"These are the first {_FIRST_CALLS} of {header.calls:,} calls. Reading the rest…")
            return start
    return None


def _first_calls(file: str) -> Node:
    references = References()
    lines = []
    with open(file, "rb") as opened:
        for number, raw in itertools.islice(numbered_lines(opened, file), _FIRST_CALLS):
            lines.append(checked_line(raw, references, f"{file}, line {number}"))
    return build_tree(lines, Node)
