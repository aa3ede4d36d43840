"""A run that this process is tracing."""

import functools
import weakref
from typing import Any

from agentic._otel.metrics import application_meters
from agentic._otel.provider import Pipeline
from agentic._store.saving import SavableRun
from agentic._tracing.blame import Blame
from agentic._tracing.current import AskedCall
from agentic._tree.node import Node
from agentic._values.digests import Digester
from agentic.context import Context
from agentic_exporters.otlp.item import Hold
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.process import process

_deciding = Guard("ask export_if about a run")


class TracedRun(SavableRun):
    """A run with the pipeline that it started with. One that isn't whole has no root, and only carries a model call."""

    def __init__(self, pipeline: Pipeline, is_whole: bool = True) -> None:
        is_captured = pipeline.on_root is not None
        is_saved = is_whole and pipeline.settings.save != "never" and not is_captured
        super().__init__(pipeline.settings, pipeline.resource, is_saved)
        self.pipeline = pipeline
        self.export_hold = Hold() if is_whole and pipeline.settings.export_if is not None else None
        """Where its spans wait for `export_if`."""
        self.meters = None if is_captured else application_meters()
        self.interceptor: Any = None
        """One that answers its calls to the end, whether or not its block is still open."""
        self.answering: dict[str, weakref.ref[Any]] = {}
        """The `ModelCall`s whose answers are being read off the wire, by span id."""

    @functools.cached_property
    def blame(self) -> Blame:
        return Blame()

    @functools.cached_property
    def digester(self) -> Digester:
        return Digester()

    def root_ended(self) -> None:
        """Have its spans sent soon, unless `export_if` doesn't want them."""
        queue, is_wanted = self.pipeline.forwarder and self.pipeline.forwarder.queue, True
        if not queue:
            return
        if self.export_hold is not None and self.settings.export_if is not None:
            with _deciding:
                is_wanted = bool(self.settings.export_if(self.root))
            queue.decide(self.export_hold, is_wanted)
        queue.send_soon()

    def record_open_streams(self) -> None:
        for reference in list(self.answering.values()):
            if (model_call := reference()) is not None:
                model_call.record_so_far()

    def tool_call_id(self, node: Context, asked: AskedCall | None) -> str:
        """Of the model's tool call that this tool answers. An SDK may run a tool before the reply's stream is over."""
        if asked is not None and asked.node is None:
            asked.node = node
            self.asked_tools.take(node.name, node.recorded.args)  # so that no later call gets its id
            return self.snapshotter.label(asked.id)
        found = self.asked_tools.take(node.name, node.recorded.args)
        if found is None and self.answering:
            self.record_open_streams()
            found = self.asked_tools.take(node.name, node.recorded.args)
        return "" if found is None else found.id

    def answers_tool_call(self, node: Context) -> bool:
        """Whether a call that isn't of `kind="tool"` may be running one of the model's tool calls."""
        if not self.asked_tools.has_any:
            return False
        found = self.asked_tools.take(node.name, node.recorded.args)
        if found is not None:
            node.recorded.tool_call_id = found.id
        return found is not None or self.asked_tools.may_be_answered_by(node.name, node.recorded.args)


def run_of(node: Node | None) -> TracedRun | None:
    """The node's run, if it can still be added to. In a forked child it can't: it and its lock are the parent's."""
    run = node and node.live.run
    return run if isinstance(run, TracedRun) and run.pid == process.pid else None
