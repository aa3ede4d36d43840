"""A run that this process is tracing."""

import weakref
from typing import Any

from agentic._otel.metrics import application_meters
from agentic._otel.provider import Pipeline
from agentic._store.saving import SavableRun
from agentic._tree.node import Node
from agentic_exporters.support.process import process


class TracedRun(SavableRun):
    """A run with the pipeline that it started with."""

    def __init__(self, pipeline: Pipeline, is_saved: bool = True) -> None:
        is_captured = pipeline.on_root is not None
        is_saved = is_saved and pipeline.settings.save != "never" and not is_captured
        super().__init__(pipeline.settings, pipeline.service, is_saved)
        self.pipeline = pipeline
        self.meters = None if is_captured else application_meters()
        self.answering: dict[str, weakref.ref[Any]] = {}
        """The `ModelCall`s whose answers are being read off the wire, by span id."""

    def record_open_streams(self) -> None:
        for reference in list(self.answering.values()):
            if (model_call := reference()) is not None:
                model_call.record_so_far()

    def tool_call_id(self, node: Node) -> str:
        """Of the model's tool call that this tool answers. An SDK may run a tool before the reply's stream is over."""
        if not (found := self.asked_tools.take(node.name, node.recorded.args)) and self.answering:
            self.record_open_streams()
            found = self.asked_tools.take(node.name, node.recorded.args)
        return found


def run_of(node: Node | None) -> TracedRun | None:
    """The node's run, if it can still be added to. In a forked child it can't: it and its lock are the parent's."""
    run = node and node.live.run
    return run if isinstance(run, TracedRun) and run.pid == process.pid else None
