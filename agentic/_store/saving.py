"""A live run as its files see it."""

import functools
import os
import re
import time
from collections.abc import Iterable

from agentic._render.outline import markdown
from agentic._settings import Settings
from agentic._store import write
from agentic._tree.node import Node, Origin
from agentic._tree.run import Run
from agentic._tree.view import view_session
from agentic_exporters.files.journal import Lines, RunFiles
from agentic_exporters.files.processor import saving
from agentic_exporters.support import disk
from agentic_exporters.support.process import process

_LARGE_NODES = 300
_LARGE_BYTES = 2 << 20


class SavableRun(Run):
    """A run with files. `agentic_exporters.files.journal.Savable` explains the methods that a processor calls."""

    def __init__(self, settings: Settings, service: str, is_saved: bool) -> None:
        super().__init__(settings)
        self.files = RunFiles()
        self.pid, self.service, self.is_saved = process.pid, service, is_saved
        self.evict_at = settings.max_nodes

    def evict(self) -> None:
        """Let the oldest finished nodes go, a tenth of the limit at a time, once the journal has them."""
        limit = self.settings.max_nodes
        with self.files.lock:
            if len(self.nodes) <= self.evict_at:
                return
            count = len(self.nodes) - limit + limit // 10
            oldest = [node for node in list(self.nodes.values()) if node.status != "running"][:count]
            is_on_disk = False
            if self.is_saved:
                with saving:
                    self.files.journal(self)
                    is_on_disk = True
            self.forget(oldest, is_on_disk)
            # If little could go, as when most calls are running, don't try again at once.
            self.evict_at = max(limit, len(self.nodes) + limit // 20)

    def stem(self) -> str:
        root = self.root
        seconds, micros = divmod(round(root.start_time * 1e6), 1_000_000)
        when = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
        name = f"{when}.{micros:06}Z_{_file_safe(root.name)}_{root.trace_id}_{root.span_id[:8]}"
        return os.path.join(self.settings.log_dir, name)

    def is_large(self) -> bool:
        return self.started > _LARGE_NODES or self.size > _LARGE_BYTES

    def is_wanted(self) -> bool:
        return self.settings.save == "always" or self.errors > 0 or self.root.status != "success"

    def lines(self) -> Lines:
        origin = self._origin()  # before the nodes are listed, so that it never counts more than there are
        for node in list(self.nodes.values()):
            yield node.recorded.number, write.line(node, origin if node is self.root else None, refer=True)

    def changes(self) -> Lines:
        line = functools.partial(write.line, journal=True, refer=True)
        return (
            (node.recorded.number, line(node, self._origin() if node is self.root else None))
            for node in self.take_changed()
        )

    def revise(self, line: bytes) -> bytes:
        return write.masked_again(line, self)

    def markdown(self) -> Iterable[bytes]:
        return markdown(self.root)

    def _origin(self) -> Origin:
        return Origin(
            calls=self.started,
            errors=self.errors,
            open=self.started - self.ended + self.open_model_calls,
            lost=self.lost,
            service=self.service,
            host=host(),
            pid=self.pid,
            capture=self.settings.capture,
            sessions=[view_session(session, self)["id"] for session in list(self.sessions.values())],
        )


def save(root: Node, path: str | os.PathLike[str]) -> None:
    """Write any tree, live, loaded or built by hand, as `.md` or `.jsonl`."""
    path = os.path.abspath(path)
    if not path.lower().endswith((".jsonl", ".md")):
        raise ValueError(f"cannot save as {os.path.basename(path)!r}: the name must end in .md or .jsonl")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    run = root.live.run
    if path.lower().endswith(".md"):
        disk.replace(path, markdown(root))
    elif isinstance(run, SavableRun) and run.root is root:  # some of it may be only in its journal
        with run.files.lock:
            disk.replace(path, write.without_references(lambda: (line for _, line in run.files.whole(run))))
    else:
        disk.replace(path, write.lines(root))


@functools.lru_cache(256)
def _file_safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60] or "run"


@functools.cache
def host() -> str:
    return os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
