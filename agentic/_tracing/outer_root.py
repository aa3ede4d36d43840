"""`OuterRoot`: the root that stands for a process, a request or a test, around the calls that the program makes.

It starts only with the first call below it. So where nothing is traced, nothing is saved or sent, and the run has the
settings that the program has chosen by then.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace.id_generator import IdGenerator

from agentic._tracing.call import Call
from agentic._tracing.clock import clock
from agentic._tracing.current import NODE, OUTER_ROOT, attached, held
from agentic._tracing.run import run_of
from agentic._tracing.scope import Scope
from agentic._tracing.spec import CallSpec, checked_options
from agentic._tracing.step import block
from agentic._tracing.tracer import tracer
from agentic._tracing.waiting import wait
from agentic._tree.record import PROCESS_CODE, REQUEST_CODE, TEST_CODE, CallRecord, Code, RootKind
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.locks import new_lock
from agentic_exporters.support.process import process

_TRACER_FRAME = True
_starting = Guard("start the run of a process or a request")


def kind_of_root(root: CallRecord) -> RootKind:
    """Return what a saved run's root stands for."""
    function = root.code[0] if root.code else ""
    if function == PROCESS_CODE:
        return "process"
    return "request" if function == REQUEST_CODE else "call"


def is_outer(root: CallRecord) -> bool:
    """Whether a saved root stands for a process, a request or a test, and not for a call."""
    return root.code is not None and root.code[0] in (PROCESS_CODE, REQUEST_CODE, TEST_CODE)


def is_inside_run(ambient: Context) -> bool:
    """Whether a call that starts in this context joins a run, and so needs no outer root."""
    caller = held(ambient, NODE)
    run = run_of(caller)
    return run is not None and run.tree.parent_for(caller) is not None


@dataclass(frozen=True)
class Description:
    """The name, the code and the arguments of an outer root."""

    name: str
    code: Code
    params: dict[str, object]

    @classmethod
    def of_saved(cls, root: CallRecord) -> "Description":
        """Return the description of a saved outer root."""
        assert root.code is not None
        return cls(root.name, root.code, root.params.value())


class OuterRoot:
    """A root that starts when the first call needs it. A subclass describes it.

    Args:
        base: the context in which the root starts.
        is_wanted: if not, no root starts. Each outermost call is then a run of its own, below the span of `base`.
    """

    reserved_ids: tuple[int, int] | None = None
    """The ids of the trace and of the root's span, if other processes know them before the root starts."""
    parent_span: trace.Span | None = None
    """The span to start below. By default it is the one that is current at the first call, or else that of `base`."""

    def __init__(self, base: Context, is_wanted: bool = True) -> None:
        self.call: Call | None = None
        self.pid = process.pid
        self._base = base
        self._may_start = is_wanted
        self._start_time = clock.seconds()
        self._lock = new_lock()
        self._refusal: Exception | None = None

    def describe(self) -> Description:
        """Return the description of the root, which is about to start."""
        raise NotImplementedError

    def enclose(self, ambient: Context) -> Context:
        """Return the context for an outermost call, which is below this root unless the root has ended."""
        span = trace.get_current_span(ambient)
        if self.call is None:
            self.start(span)
        call = self.call
        is_in_own_span = span.get_span_context().is_valid and span is not self.parent_span
        if not is_in_own_span:
            above = trace.get_current_span(self._base if call is None else call.context)
            if above.get_span_context().is_valid:
                ambient = trace.set_span_in_context(above, ambient)
        if call is None or not call.is_open:
            return ambient
        return context.set_value(NODE, call.context[NODE], ambient)

    def start(self, current_span: trace.Span = trace.INVALID_SPAN) -> None:
        """Start the root, unless that has been tried already."""
        with self._lock:
            if not self._may_start:
                return
            self._may_start = False
            if self.parent_span is None and current_span.get_span_context().is_valid:
                self.parent_span = current_span
            begun: list[Scope] = []
            try:
                with _starting:
                    self._start(begun)
            finally:  # only now may another thread, which reads this without the lock, add a call below the root
                self.call = cast(Call, begun[0]) if begun else None

    def _start(self, begun: list[Scope]) -> None:
        outer = context.set_value(OUTER_ROOT, False, self._base)
        if self.parent_span is not None:
            outer = trace.set_span_in_context(self.parent_span, outer)
        with attached(outer), _using_ids(self.reserved_ids):
            described = self.describe()
            spec = CallSpec(described.name, "", described.code, checked_options({}))
            call = Call(spec, described.params, None, lambda root: None, begun=begun, start_time=self._start_time)
        call.node.live.is_outer_root = True
        call.node.live.query = None  # a `Runtime` that is called outside any function gets no summary
        if call.is_plain:
            return
        try:
            with attached(call.context):
                wait(call.body(block))
        except Exception as error:  # the rerun has stopped, and raises at each tool and model call
            raise_if_interruption()
            self._refusal = error

    def end(self, result: object = None, error: BaseException | None = None) -> None:
        """End the root, if it has started. Later calls are runs of their own."""
        with self._lock:
            self._may_start = False
        if self.call is not None:
            self.call.end(result, self._refusal or error)


class _ReservedIds(IdGenerator):
    """Gives one thread the reserved ids, and all others those of the usual generator."""

    def __init__(self, usual: IdGenerator, trace_id: int, span_id: int) -> None:
        self._usual = usual
        self._thread = threading.get_ident()
        self._trace_id = trace_id
        self._span_id = span_id

    def generate_trace_id(self) -> int:
        return self._trace_id if threading.get_ident() == self._thread else self._usual.generate_trace_id()

    def generate_span_id(self) -> int:
        return self._span_id if threading.get_ident() == self._thread else self._usual.generate_span_id()


@contextmanager
def _using_ids(reserved: tuple[int, int] | None) -> Iterator[None]:
    """Give these ids to the span of ours that this thread starts in the block. The SDK has no argument for that."""
    members = vars(tracer.pipeline().tracer)
    usual = members.get("id_generator")
    if reserved is None or not isinstance(usual, IdGenerator):
        yield
        return
    members["id_generator"] = _ReservedIds(usual, *reserved)
    try:
        yield
    finally:
        members["id_generator"] = usual
