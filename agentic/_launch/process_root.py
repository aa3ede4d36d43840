"""`ProcessRoot`: the root that stands for a whole process, and is named after its script."""

import os
import sys

from opentelemetry import trace
from opentelemetry.context import Context

from agentic._otel.provider import ids
from agentic._secrets import encodable
from agentic._tracing.outer_root import Description, OuterRoot
from agentic._tree.record import PROCESS_CODE
from agentic_exporters.support.process import process


class Script:
    """What the interpreter was told to run. Make it before the program starts, which may change `sys.argv`."""

    def __init__(self) -> None:
        first = sys.argv[0]
        self.arguments = [encodable(argument) for argument in sys.argv[1:]]
        self.file = ""
        if first == "-m":
            name = sys.orig_argv[-len(sys.argv)]
            if name.startswith("-"):  # as in `python -mpytest`
                name = name.partition("m")[2]
        elif first in ("-c", "-", ""):
            name = "python"
        else:
            self.file = encodable(os.path.abspath(first))
            name = os.path.basename(self.file)
        self.name = "".join(filter(str.isprintable, encodable(name))) or "python"
        self.is_multiprocessing_child = "--multiprocessing-fork" in self.arguments


class ProcessRoot(OuterRoot):
    """The root of this process's run. Its ids are chosen at once, so that child processes can join its trace."""

    def __init__(self, base: Context, script: Script, is_wanted: bool) -> None:
        super().__init__(base, is_wanted)
        self.name = script.name
        self._script = script
        above = trace.get_current_span(base).get_span_context()
        self.reserved_ids = (above.trace_id or ids.generate_trace_id(), ids.generate_span_id())
        flags = above.trace_flags if above.is_valid else trace.TraceFlags.SAMPLED
        self.traceparent = f"00-{self.reserved_ids[0]:032x}-{self.reserved_ids[1]:016x}-{flags:02x}"

    def start(self, current_span: trace.Span = trace.INVALID_SPAN) -> None:
        if not process.has_no_exit_hook() or process.has_exited:  # a pool's worker is killed, so nothing would end it
            super().start(current_span)

    def describe(self) -> Description:
        script = self._script
        code = (PROCESS_CODE, script.file, 1)
        multiprocessing = sys.modules.get("multiprocessing")
        if multiprocessing is not None and multiprocessing.parent_process() is not None:
            return Description("worker", code, {})
        return Description(self.name, code, {"arguments": script.arguments})
