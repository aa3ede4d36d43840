"""One call's life: its node and its span open together and close together."""

import functools
from collections.abc import Callable
from typing import Any

from opentelemetry import context, trace

from agentic._otel import to_spans
from agentic._otel.provider import ids
from agentic._tracing import background, concurrency
from agentic._tracing.bindings import Bindings
from agentic._tracing.current import (
    NODE,
    SESSION,
    TOOL_CALL,
    AskedCall,
    NodeRef,
    Session,
    current_context,
    held,
    reference_to,
)
from agentic._tracing.inputs import Inputs
from agentic._tracing.outcome import Outcome
from agentic._tracing.run import TracedRun, run_of
from agentic._tracing.scope import Scope
from agentic._tracing.spec import CallSpec
from agentic._tracing.tracer import tracer
from agentic._tracing.waiting import Waiting
from agentic._tree.folding import MIN_PART
from agentic._tree.node import Live, Recorded, Returns
from agentic._tree.values import hold_weakly
from agentic.context import Context
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import interruption_in

_TRACER_FRAME = True
_INTERNAL = trace.SpanKind.INTERNAL
_capturing = Guard("capture a value")
_describing = Guard("describe a span")
_evicting = Guard("free memory")


class Call(Scope):
    """One call that is running. Making it adds a node below the current one, or starts a run.

    `owner` is the `self` of a method, and `on_root` is given the node if it ends as a root.
    The call adds itself to `begun` as soon as there is something to end. So its maker can end it after an
    interruption, even one that comes before the constructor has returned.
    """

    __slots__ = (
        "_end_time",
        "_inputs",
        "_is_due",
        "_is_recorded",
        "_on_root",
        "_outcome",
        "_owner",
        "_size",
        "_spec",
        "is_plain",
        "node",
    )

    def __init__(
        self,
        spec: CallSpec,
        params: dict[str, Any],
        owner: Any,
        on_root: Callable[[Context], None],
        bindings: Bindings | None = None,
        begun: list[Scope] | None = None,
    ) -> None:
        ambient: Any = current_context()
        above: NodeRef | None = ambient.get(NODE)
        caller: Context | None = held(ambient, NODE)
        session: Session | None = ambient.get(SESSION)
        options, run, parent = spec.options, run_of(caller), None
        if run is not None and caller is not None and not options["root"]:
            parent = run.parent_for(caller)
        if run is None or parent is None:
            run = TracedRun(tracer.pipeline())
            for interceptor in tracer.interceptors_of(None):
                interceptor.run_begins(run, spec.name)
            if above is not None and above.redactor is not None:
                run.snapshotter.redactor.inherit(above.redactor)
        if session is not None and (parent is None or parent.session is not session.marks):
            run.snapshotter.redactor.inherit(session.redactor)
        super().__init__(run)
        self._spec, self._owner, self._on_root = spec, owner, on_root
        snapshotter = run.snapshotter.with_names(spec.secret_names)
        self._size = 0  # of its real values, roughly
        self.node = node = Context(
            name=spec.name,
            prompt=spec.doc,
            params=params,
            parent=parent,
            render=options["render"],
            compress=options["compress"],
            start_time=self._micros / 1e6,
            kind=options["kind"],
            session=session.marks if session else None,
        )
        node.recorded = Recorded(code=spec.code, capture=run.settings.capture if options["capture"] else "none")
        node.live = Live(run=run, snapshotter=snapshotter, query=spec.query, is_tool=node.kind == "tool")
        self._inputs: Inputs | None = None
        self._end_time = 0.0
        self._is_due = False
        self._is_recorded = False
        self._outcome = Outcome(node, run, snapshotter, spec.has_secret_result)
        try:
            with _capturing:
                self._record_inputs(params, bindings, ambient.get(TOOL_CALL))
            node.live.masked_at = snapshotter.redactor.version
            if node.live.is_tool and run.recovers is not None:
                node.recorded.has_run = False  # until the recovery lets it
            self._start_span(ambient, above)
            self.context = context.set_value(NODE, reference_to(node, above), self.context)
            run.add(node)
            if begun is not None:
                begun.append(self)
        except BaseException as error:
            if not isinstance(error, Exception) or interruption_in(error) is not None:
                self._end_unstarted(error, ambient, above)
            raise
        self.is_plain = not ((node.live.is_tool and run.is_durable) or tracer.interceptors.open or run.interceptor)
        """Its function is just called. Otherwise `body()` says what to call."""
        with _evicting:
            if run.is_over_limit():
                run.evict()

    def _end_unstarted(self, interruption: BaseException, ambient: context.Context, above: NodeRef | None) -> None:
        """Record a call that was interrupted before its function could run."""
        with _capturing:
            if not self.node.span_id:
                self._start_span(ambient, above)
            self.node.recorded.has_run = False
            self._run.add(self.node)
            self._inputs = None
            self.end(None, interruption)

    def _record_inputs(self, params: dict[str, Any], bindings: Bindings | None, asked: AskedCall | None) -> None:
        """Take the snapshot of the arguments. A tool and a root get the digests that a rerun compares, too."""
        node, run = self.node, self._run
        snapshotter = node.live.snapshotter or run.snapshotter
        walk = snapshotter.walk()
        snapshot = snapshotter.arguments(params, walk)
        node.recorded.args = run.keep(node, snapshot)
        self._size = walk.size()
        if node.live.is_tool:
            node.recorded.tool_call_id = run.tool_call_id(node, asked)
        elif run.asked_tools.has_any or run.interceptor or tracer.interceptors.open:
            is_known = any(each.knows_as_tool(node) for each in tracer.interceptors_of(run))
            node.live.is_tool = run.answers_tool_call(node) or is_known
        if not (node.live.is_tool or node.parent is None):
            return
        bound = None if bindings is None else functools.partial(bindings.values, self._owner, node.live.is_tool)
        self._inputs = inputs = Inputs(params, bound, snapshotter, self._spec.application)
        inputs.read_arguments(run.digester, snapshot, walk.is_json, is_withheld=node.recorded.capture == "none")
        inputs.read_bound_data(run.digester)
        if node.live.is_tool:
            inputs.watch_arguments()
            concurrency.install()  # the run may have imported asyncio since it began
        node.live.digests = inputs.digests

    def _start_span(self, outer: context.Context, caller: NodeRef | None) -> None:
        """Start the span, and give the node its ids; made-up ones if no span is recorded."""
        node, spec, links = self.node, self._spec, []
        if spec.options["root"]:  # a new trace, linked to the span that it would have been under
            above = trace.get_current_span(outer).get_span_context()
            if above.is_valid:
                node.recorded.link, links = (f"{above.trace_id:032x}", f"{above.span_id:016x}"), [trace.Link(above)]
            elif caller is not None:
                node.recorded.link = (caller.trace_id, caller.span_id)
            outer, caller = trace.set_span_in_context(trace.INVALID_SPAN, outer), None
        if node.parent is None and self._run.recovers is not None:
            links.append(to_spans.link_to(self._run.recovers.trace_id, self._run.recovers.span_id))
        trace_id, span_id, parent_id = self._open(outer, spec.span_name, _INTERNAL, spec.opening_attributes, links)
        if self.span is trace.INVALID_SPAN and caller is not None:
            trace_id, parent_id = int(caller.trace_id, 16), int(caller.span_id, 16)
        node.trace_id, node.span_id = f"{trace_id or ids.generate_trace_id():032x}", f"{span_id:016x}"
        if parent_id:
            node.parent_span_id = f"{parent_id:016x}"
            if node.parent is None:
                tracer.other_spans.run_began(self._run, parent_id)
            remote = None if node.parent else getattr(trace.get_current_span(outer), "parent", None)
            if remote and isinstance(remote, trace.SpanContext) and remote.is_remote:
                node.recorded.remote_parent = f"{remote.span_id:016x}"

    def body(self, fn: Callable[..., Any], is_async: bool = False) -> Waiting[Callable[..., Any]]:
        """The function itself, or what an interceptor has to stand in for it. This may raise the latter's errors."""
        run, stand_in = self._run, None
        if interceptors := tracer.interceptors_of(run):
            stand_in = yield from interceptors[-1].stand_in(self.node, fn, is_async, len(interceptors) > 1)
        elif self.node.parent is None and self.node.kind == "tool":
            for interceptor in list(tracer.interceptors.open):
                interceptor.allow_stray_tool(self.node)
        if stand_in is None and run.is_durable and self.node.live.is_tool:
            run.commit()
        return stand_in or fn

    def has_returned(self, returns: Returns) -> None:
        """The call goes on in what its function has returned. A generator's result is what it yields."""
        self.node.recorded.returns = returns
        if returns != "coroutine":
            self.node.recorded.closed_early = True  # until it is seen to end
            with _capturing:
                self._outcome.expect_items()

    def has_returned_response(self) -> None:
        """The call goes on in a streaming response. Its result is the body, from which no rerun can make a response."""
        self.has_returned("async_generator")
        self._outcome.lose_return_value()

    def yielded(self, item: Any) -> None:
        with _capturing:
            self._outcome.add_item(item)

    def exhausted(self, has_value: bool = False) -> None:
        self.node.recorded.closed_early = False
        if has_value:
            self._outcome.lose_return_value()

    def _record(self, result: Any, error: BaseException | None) -> None:
        node, run, outcome = self.node, self._run, self._outcome
        self._end_time = self._now()
        status = self._status(error)
        with _capturing:
            outcome.record_result(result, has_raised=error is not None)
        if error is not None and status != "success":
            with _capturing:
                outcome.record_error(error, status, self._owner)
        with _capturing:
            if self._inputs is not None and (node.live.is_tool or status != "success"):
                node.recorded.changed = self._inputs.changed() or None
        with _capturing:
            if node.live.is_tool:
                node.recorded.left_running = background.has_work_running(node, self._spec.application)
        if run.answering and node.parent is None:
            run.record_open_streams()  # they may never be read again
        self._is_recorded = True

    def _settle(self, error: BaseException | None) -> None:
        node, run, outcome = self.node, self._run, self._outcome
        end_time = self._end_time or self._now()
        status = "success" if error is None else self._status(error)
        if status != "success" and not node.error_type:
            run.fail(node, type(error).__name__, type(error).__name__)
        if not self._is_recorded and node.recorded.fidelity == "exact":
            run.judge(node, "described", None)  # what else it did is unknown, so no rerun may skip it
        if node.live.work is not None:
            with _capturing:
                background.call_ended(node)
        self._owner = self._inputs = None
        self._is_due = is_due = run.finish(node, status, end_time, outcome.result, outcome.snapshot)
        if run.is_durable and node.live.is_tool:
            run.commit(is_due)
        with _capturing:
            hold_weakly(node)
        with _describing:
            if (span := self._writable()) is not None:
                to_spans.describe_call(span, node, run.settings.max_attribute_bytes, self._spec.attributes)
        self._close(end_time, is_due)
        if is_due:
            self._after_run()

    def _report(self) -> None:
        node, run = self.node, self._run
        size = self._size + self._outcome.size
        if self._is_due:
            tracer.flush_if_due(run.pipeline)
        elif size >= MIN_PART:
            with _evicting:
                run.hold(node, node, size)
        if run.meters is not None:
            run.meters.call(node)

    def _after_run(self) -> None:
        pipeline = self._run.pipeline
        self._run.drop_digest_key()
        if self.node.parent is None:
            self._on_root(self.node)
            if pipeline.on_root is not None:
                pipeline.on_root(self.node)
            self._run.root_ended()
