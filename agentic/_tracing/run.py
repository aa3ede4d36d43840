"""`Run`: a root call and all below it, while this process traces them."""

import functools
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from opentelemetry.trace import Link

from agentic._otel.metrics import application_meters
from agentic._otel.provider import Pipeline
from agentic._otel.to_spans import link_to
from agentic._store.journal import Journal
from agentic._tracing.blame import Blame
from agentic._tracing.digest_key import DigestKey
from agentic._tracing.memory import MemoryLimits
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.tool_calls import AskedTools
from agentic._tree.tree import Tree
from agentic._values import GrowingList, Snapshot, ValueStore
from agentic._values.carried import CarriedSecrets
from agentic._values.digests import Digester
from agentic_exporters.otlp.item import Hold
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.process import process

_deciding = Guard("ask export_if about a run")


class OpenStream(Protocol):
    """A model call whose answer is still being read off the wire."""

    def record_so_far(self) -> None:
        """Record what has come of the answer."""


class CallInterceptor(Protocol):
    """A replay or a recovery, as the tracer sees it: a handler that may answer decorated calls in place of their code.

    `agentic._runtime.intercept.Interceptor` adds the methods for model calls.
    """

    def run_begins(self, run: "Run", name: str) -> None:
        """Note that a root of this name is about to start."""

    def knows_as_tool(self, node: Node) -> bool:
        """Whether the saved run has this call's function as a tool, whatever its kind."""

    def allow_stray_tool(self, node: Node) -> None:
        """Raise, unless this tool may run. The tool has no caller, and its thread is in no block."""

    def allow_other_process(self, caller: Node | None, function: str) -> None:
        """Raise, unless the function of this name may be handed to another process."""

    def stand_in(
        self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool
    ) -> Waiting[Callable[..., Any] | None]:
        """Return what to call in place of a decorated function, or None if the function is to run.

        `is_ambiguous` says that the call could as well belong to another open block.
        """


class Run:
    """One live run. It has a part for each job, and the pipeline that it started with.

    A run that isn't whole has no root. It only carries a model call that is made outside any decorated function.
    """

    def __init__(self, pipeline: Pipeline, is_whole: bool = True) -> None:
        settings = pipeline.settings
        is_captured = pipeline.on_root is not None  # by `testing.capture()`
        self.pipeline = pipeline
        self.settings = settings
        self.pid = process.pid
        self.snapshotter = settings.new_snapshotter()

        self.tree = Tree(settings.max_run_bytes, self._prepare_to_save)
        self.lock = self.tree.lock
        self.tables = self.tree.tables
        self.values = ValueStore()
        is_saved = is_whole and settings.save != "never" and not is_captured
        self.journal = Journal(self, self.tree, self.values, pipeline.resource, is_saved)
        self.journal.media.stays_in_memory = is_captured and is_whole
        self.snapshotter.keeper = self.journal.media
        self.memory = MemoryLimits(settings, self.tree, self.values, self.journal)
        self.key = DigestKey(settings, self.tree, self.journal)

        self.asked_tools = AskedTools()
        self.open_streams: dict[str, weakref.ref[OpenStream]] = {}  # by span id
        self.export_hold = Hold() if is_whole and settings.export_if is not None else None
        """Where its spans wait for `export_if`."""
        self.meters = None if is_captured or pipeline.is_diverted else application_meters()
        self.interceptor: CallInterceptor | None = None
        """A recovery or a fork that answers this run's calls to the end, whether or not its block is still open."""
        self.is_replay = False
        self.has_background_work = False
        """Whether any of its calls has handed work to a thread, a pool or a task."""

    @functools.cached_property
    def blame(self) -> Blame:
        return Blame()

    @functools.cached_property
    def digester(self) -> Digester:
        return Digester()

    @functools.cached_property
    def carried_secrets(self) -> CarriedSecrets:
        return CarriedSecrets(self.snapshotter.redactor)

    def digest_key(self) -> bytes:
        """The key that seals the digests of this run's secrets."""
        return self.key.get()

    def has_in_memory(self, node: Node) -> bool:
        """Whether a node of this run hasn't been evicted."""
        return self.tree.nodes.get(node.number) is node

    def has_lost_calls(self) -> bool:
        """Whether some calls have left memory without reaching the run's file."""
        return self.tree.lost > 0

    def forked_trace_id(self) -> str:
        """The trace id of the saved run that this run is a fork of. Empty if it is no fork."""
        return self.journal.forks.trace_id if self.journal.forks else ""

    def keep(self, node: Node, json: str | GrowingList, is_lasting: bool = True) -> Snapshot:
        """The snapshot of one of a node's values. A value that will be replaced isn't lasting."""
        return self.values.add(json, node.capture == "none", is_lasting)

    def describe_model_call(
        self, node: Node, call: LLMCall, content: Mapping[str, str | GrowingList], is_lasting: bool = True
    ) -> None:
        """Add to a model call's request or answer. `content` has JSON by the name of each field."""
        added = {name: self.keep(node, json, is_lasting) for name, json in content.items()}
        for json in content.values():
            new_json = json if isinstance(json, str) else json.added
            self.journal.media.keep_parts(new_json, is_withheld=node.capture == "none")
        call.snapshots = {**call.snapshots, **added}

    def record_open_streams(self) -> None:
        """Record what has come of each answer that is still being read."""
        for reference in list(self.open_streams.values()):
            stream = reference()
            if stream is not None:
                stream.record_so_far()

    def links_of_root(self) -> list[Link]:
        """The root span of a recovery or a fork links to the root of the saved run."""
        saved = self.journal.recovers or self.journal.forks
        return [] if saved is None else [link_to(saved.trace_id, saved.span_id)]

    def export(self) -> None:
        """The root has ended. Have the run's spans sent soon, unless `export_if` doesn't want them."""
        forwarder = self.pipeline.forwarder
        if forwarder is None or forwarder.queue is None:
            return
        if self.export_hold is not None and self.settings.export_if is not None:
            is_wanted = True
            with _deciding:
                is_wanted = bool(self.settings.export_if(self.tree.root))
            forwarder.queue.decide(self.export_hold, is_wanted)
        forwarder.queue.send_soon()

    def _prepare_to_save(self) -> None:
        self.values.drop_caches()
        if self.snapshotter.redactor.version:
            self.tree.mask_public_fields()


def run_of(node: Node | None) -> Run | None:
    """The node's run, if it can still be added to. In a forked child it can't: it and its lock are the parent's."""
    run = node and node.live.run
    return run if isinstance(run, Run) and run.pid == process.pid else None
