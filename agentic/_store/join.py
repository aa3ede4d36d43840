"""From a RUN on the command line to its files, and from those to one tree."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentic import Context, LoadError
from agentic._render.outline import is_origin
from agentic._store import catalog as folder
from agentic._store import read as loading
from agentic._store.write import Origin
from agentic._tree.usage import total
from agentic.cli.terminal import Trouble, busy, describe, warn


@dataclass
class Part:
    """One file's share of a trace."""

    file: str
    root: Context
    status: str
    is_live: bool

    @property
    def last_seen(self) -> float:
        return folder.last_seen(self.root, self.file)

    @property
    def origin(self) -> Origin:
        return self.root._origin or Origin()


def find(run: str | None, folders: Sequence[str], whole_trace: bool = True) -> list[str]:
    """The files that RUN names, the named one first."""
    if run is None:
        named = _latest(folders)
    elif os.path.isfile(run):
        named = os.path.realpath(
            run[:-3] + ".jsonl" if run.endswith(".md") and os.path.isfile(run[:-3] + ".jsonl") else run
        )
        folders = [os.path.dirname(named), *folders]
    elif re.fullmatch("[0-9a-fA-F]{1,32}", run):
        return _by_prefix(run.lower(), folders)
    else:
        raise Trouble(f"{run} is neither a file nor the start of a trace id")
    if not whole_trace:
        return [named]
    trace_id = loading.first_record(named).trace_id
    others = [file for file in folder.files(folders) if file != named and _trace_id(file) == trace_id != ""]
    return [named, *sorted(others)]


def _latest(folders: Sequence[str]) -> str:
    files = folder.files(folders)
    own = [file for file in files if folder.OWN_NAME.fullmatch(os.path.basename(file))]
    if not files:
        raise Trouble("no runs have been saved in that folder")
    return max(own, key=os.path.basename) if own else max(files, key=os.path.getmtime)


def _by_prefix(prefix: str, folders: Sequence[str]) -> list[str]:
    found = {file: trace for file in folder.files(folders) if (trace := _trace_id(file)).startswith(prefix)}
    traces = sorted(set(found.values()))
    if not traces:
        raise Trouble(f"no saved run has a trace id that starts with {prefix}")
    if len(traces) > 1:
        some = ", ".join(trace[: len(prefix) + 6] for trace in traces[:4])
        raise Trouble(f"{prefix} is ambiguous: {len(traces)} traces start with it, such as {some}")
    return sorted(found)


def _trace_id(file: str) -> str:
    if own := folder.OWN_NAME.fullmatch(os.path.basename(file)):
        return own["trace"]
    with suppress(LoadError, OSError):
        return loading.first_record(file).trace_id
    return ""


def is_live(file: str) -> bool:
    return folder.is_live(loading.first_record(file).run or Origin(), file)


def load(files: list[str]) -> list[Part]:
    """Each run once, even if a copy of it has been saved. Only the first file has to be readable."""
    parts: dict[str, Part] = {}
    with busy("Reading", sum(map(os.path.getsize, files)) > 10 << 20):
        for file in files:
            try:
                live = is_live(file)
                root = loading.read(file, strict=True)
            except (LoadError, OSError) as error:
                if not parts:
                    raise
                warn(describe(error))
                continue
            parts.setdefault(root.span_id, Part(file, root, folder.status(root, file), live))
    return sorted(parts.values(), key=lambda part: part.root.start_time)


def join(parts: list[Part]) -> list[Context]:
    """Hang each part under the call that caused it. Returns the roots that are left."""
    if len(parts) == 1:
        return [parts[0].root]
    own = {node.span_id for part in parts for node in part.root.walk() if node is not part.root}
    parts = [part for part in parts if part.root.span_id not in own]  # a saved subtree of another part
    anchors = {
        span_id: node
        for part in parts
        for node in part.root.walk()
        for span_id in (node.span_id, *(node._outgoing or ()), *(call.span_id for call in node.llm_calls))
        if span_id
    }
    tops: list[Context] = []
    for part in parts:
        root = part.root
        caller = anchors.get(root.parent_span_id) or anchors.get(root._remote_parent) or _around(root, parts)
        if caller is None or _top(caller) is root:
            tops.append(root)
        else:
            _graft(root, caller)
    names = [top.name for top in tops]
    for number, top in enumerate(tops):
        earlier = names[:number].count(top.name)
        _repath(top, f"{top.name}#{earlier + 1}" if earlier else top.name)
    return tops


def _around(root: Context, parts: list[Part]) -> Context | None:
    """For want of ids: the one call of another process that had a request out while this part ran."""
    callers = [
        node
        for part in parts
        if (part.origin.host, part.origin.pid) != ((origin := root._origin or Origin()).host, origin.pid)
        for node in part.root.walk()
        if node._outgoing and node.start_time <= root.start_time <= (node.end_time or root.start_time)
    ]
    return callers[0] if len(callers) == 1 else None


def culprit(top: Context) -> Context | None:
    """Where the root's error arose; or, if the root didn't fail, the last error that something recovered from."""
    if top.status != "error":
        return next((node for node in reversed(list(top.walk())) if node.status == "error" and is_origin(node)), None)
    node = top
    while same := [
        child for child in node.children if (child.error, child.error_type) == (node.error, node.error_type)
    ]:
        node = same[-1]
    return node


def _top(node: Context) -> Context:
    while node.parent is not None:
        node = node.parent
    return node


def _graft(root: Context, caller: Context) -> None:
    root.parent = caller
    caller.children.append(root)
    caller.children.sort(key=lambda child: child.start_time)
    above: Context | None = caller
    while above is not None:
        above._usage, above = total(above._usage, root._usage), above.parent


def _repath(top: Context, path: str) -> None:
    top._path, top._depth = path, 0
    for node in top.walk():
        counts: dict[str, int] = {}
        for child in node.children:
            counts[child.name] = (index := counts.get(child.name, 0)) + 1
            child._path, child._depth = f"{node._path}/{child.name}_{index}", node._depth + 1
