"""One run while it happens: its nodes, their numbering, and the bound on their memory."""

from __future__ import annotations

import functools
import os
import re
import threading
import time
from bisect import insort
from collections import deque
from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING

from agentic._otel import metrics
from agentic._render import outline as views
from agentic._snapshot import Camera, Redactor
from agentic._store import write as records
from agentic._tree.usage import Usage, total
from agentic_exporters.files.journal import Lines, RunFiles
from agentic_exporters.files.writer import writer
from agentic_exporters.support import process as lifetime

if TYPE_CHECKING:
    from agentic._otel.provider import Wire
    from agentic.context import Context, Status

_number = attrgetter("_number")
_MAX_SESSIONS = 50
_LARGE_NODES = 300
_LARGE_BYTES = 2 << 20


class Run:
    """The writer calls in without taking `lock`, so its methods read only what can be read in one step."""

    root: Context

    def __init__(self, wire: Wire) -> None:
        self.wire, self.settings = wire, wire.settings
        self.camera = Camera(self.settings.limits, Redactor(self.settings.rules))
        self.files = RunFiles()
        self.meters = metrics.current() if wire.on_root is None else None
        self.lock = threading.RLock()  # a collected generator can end while this thread holds it
        self.pid = lifetime.pid
        self.nodes: dict[int, Context] = {}
        self.open: dict[int, Context] = {}
        self.started = self.ended = self.errors = self.lost = self.weight = self.chats = 0
        self.is_saved = self.settings.save != "never" and wire.on_root is None
        self.has_hidden = False
        self.sessions: dict[str, None] = {}
        self._changed: deque[Context] | None = None  # None until the journal starts
        self._evict_at = self.settings.max_nodes

    def caller(self, node: Context) -> Context | None:
        """The parent for a call that starts under `node`, or None if that call is a new root."""
        if self.pid != lifetime.pid:
            return None
        if node.status == "running":
            return node
        ancestors = [node]
        while ancestors[-1].parent is not None:
            ancestors.append(ancestors[-1].parent)
        if not any(ancestor.status == "running" for ancestor in ancestors):
            return None
        return next(ancestor for ancestor in ancestors if ancestor._number in self.nodes)

    def add(self, node: Context) -> None:
        parent, name = node.parent, node.name
        node._run = self
        with self.lock:
            node._number = number = self.started
            self.started = number + 1
            if parent is None:
                self.root, node._path = node, name
            else:
                counts = parent._counts
                if counts is None:
                    counts = parent._counts = {}
                index = counts.get(name, 0)
                counts[name] = index + 1
                node._path, node._depth = f"{parent._path}/{name}_{index}", parent._depth + 1
                parent.children.append(node)
                if parent._names is not None:
                    parent._names.append(name)
            if node.session is not None and len(self.sessions) < _MAX_SESSIONS:
                self.sessions[node.session["id"]] = None
            self.nodes[number] = self.open[number] = node
            if self._changed is not None:
                self._changed.append(node)
        if parent is None and self.is_saved:
            writer.watch(self, self.files)

    def finish(self, node: Context, status: Status) -> bool:
        """True if the run is now due to be saved."""
        with self.lock:
            self.ended += 1
            self.errors += status == "error"
            node._ended, node.status = self.ended, status
            del self.open[node._number]
            if node.parent is not None:
                _list_as_done(node, node.parent)
            self.touch(node)
            return node is self.root or not self.is_open()

    def count_chat(self, change: int) -> None:
        """A model call keeps the run open too: a stream can outlive the call that returned it."""
        with self.lock:
            self.chats += change

    def save_if_closed(self) -> None:
        if not self.is_open() and self.is_saved:
            writer.save(self, self.files)

    def touch(self, node: Context) -> None:
        if self._changed is not None:
            self._changed.append(node)

    def spend(self, node: Context, usage: Usage | None) -> None:
        ancestor: Context | None = node
        with self.lock:
            while ancestor is not None and usage is not None:
                ancestor._usage = total(ancestor._usage, usage)
                ancestor = ancestor.parent
            self.touch(node)

    def is_crowded(self) -> bool:
        return len(self.nodes) > self._evict_at

    def evict(self) -> None:
        """Let the oldest finished nodes go, a tenth of the limit at a time, once the journal has them."""
        limit = self.settings.max_nodes
        with self.files.lock:
            if not self.is_crowded():
                return
            count = len(self.nodes) - limit + limit // 10
            oldest = [node for node in list(self.nodes.values()) if node.status != "running"][:count]
            on_disk = self.is_saved and writer.journal(self, self.files)
            before = len(self.nodes)
            with self.lock:
                self._forget(oldest)
            self.lost += 0 if on_disk else before - len(self.nodes)
            # If little could go, as when most calls are running, don't try again at once.
            self._evict_at = max(limit, len(self.nodes) + limit // 20)

    def _forget(self, oldest: list[Context]) -> None:
        nodes, parents = self.nodes, {}
        for node in reversed(oldest):
            in_use = any(child._number in nodes for child in node.children) or any(
                call.status == "running" for call in node.llm_calls
            )
            if node.parent is not None and not in_use:
                del nodes[node._number]
                parents[node.parent._number] = node.parent
        for number, parent in parents.items():
            if number not in nodes:
                parent.children, parent._done, parent._audible = [], None, None  # no cycle is left for the collector
                continue
            parent._names = parent._names or [child.name for child in parent.children]
            parent.children = [child for child in parent.children if child._number in nodes]
            for listed in filter(None, (parent._done, parent._audible)):
                listed[:] = [child for child in listed if child._number in nodes]

    # What the writer asks of a run.

    def stem(self) -> str:
        root = self.root
        seconds, micros = divmod(round(root.start_time * 1e6), 1_000_000)
        when = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
        name = f"{when}.{micros:06}Z_{_file_safe(root.name)}_{root.trace_id}_{root.span_id[:8]}"
        return os.path.join(self.settings.log_dir, name)

    def is_open(self) -> bool:
        return bool(self.open or self.chats)

    def is_large(self) -> bool:
        return self.started > _LARGE_NODES or self.weight > _LARGE_BYTES

    def is_wanted(self) -> bool:
        return self.settings.save == "always" or self.errors > 0 or self.root.status != "success"

    def lines(self) -> Lines:
        origin = self._origin()  # before the nodes are listed, so that it never counts more than there are
        for node in list(self.nodes.values()):
            yield node._number, records.line(node, origin if node is self.root else None)

    def changes(self) -> Lines:
        queue = self._changed
        if queue is None:
            self._changed = deque()
            return self.lines()
        changed = dict.fromkeys([queue.popleft() for _ in range(len(queue))])
        return (
            (node._number, records.line(node, self._origin() if node is self.root else None, journal=True))
            for node in changed
            if node._number in self.nodes
        )

    def revise(self, line: bytes) -> bytes:
        return records.masked_again(line, self.camera) if self.camera.redactor.version else line

    def markdown(self) -> Iterable[bytes]:
        return views.markdown(self.root)

    def _origin(self) -> records.Origin:
        return records.Origin(
            self.started,
            self.errors,
            len(self.open) + self.chats,
            self.lost,
            self.wire.service,
            host(),
            self.pid,
            self.settings.capture,
            list(self.sessions),
        )


def _list_as_done(node: Context, parent: Context) -> None:
    """So that a summary never has to step over running or silent siblings."""
    if parent._done is None:
        parent._done = []
    if node.render == "silent":
        if parent._audible is None:
            parent._audible = list(parent._done)
    elif parent._audible is not None:
        insort(parent._audible, node, key=_number)
    done = parent._done
    if done and done[-1]._number > node._number:
        insort(done, node, key=_number)
    else:
        done.append(node)


@functools.lru_cache(256)
def _file_safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60] or "run"


@functools.cache
def host() -> str:
    return os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
