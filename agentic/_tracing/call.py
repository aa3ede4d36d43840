"""`Call`: the life of one decorated call.

It makes a node, opens a span, lets the function run, records the outcome, and has the run saved if that is due.
The wrappers in `_wrapping/` drive it. What only tools and roots need is in `observers.py`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from opentelemetry import context, trace

from agentic._otel import to_spans
from agentic._otel.provider import ids
from agentic._tracing import background, interception
from agentic._tracing.bindings import Bindings
from agentic._tracing.current import NODE, SESSION, TOOL_CALL, NodeRef, Session, current_context, held, reference_to
from agentic._tracing.observers import Arguments, CallObserver, observers_for
from agentic._tracing.outcome import Outcome
from agentic._tracing.run import Run, run_of
from agentic._tracing.scope import Scope
from agentic._tracing.spec import CallSpec
from agentic._tracing.tracer import tracer
from agentic._tracing.waiting import Waiting
from agentic._tree.node import Live
from agentic._tree.record import CallRecord, Returns
from agentic._values import Snapshotter
from agentic._values.flat import flat_snapshot
from agentic.context import Context
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import interruption_in

_TRACER_FRAME = True
_INTERNAL = trace.SpanKind.INTERNAL
_capturing = Guard("capture a value")
_describing = Guard("describe a span")
_freeing = Guard("free memory")


class Call(Scope):
    """One call that is running. Making it adds a node below the current one, or starts a run.

    Args:
        spec: what is the same for every call of the function.
        params: the arguments by name.
        owner: the `self` of a method.
        on_root: it is given the node if that ends as a root.
        bindings: the data that the callable carries with it, such as a closure's.
        begun: the call adds itself to this list as soon as there is something to end. So its maker can end it after
            an interruption, even one that comes before the constructor has returned.
        start_time: when the call began, if that isn't now.
    """

    __slots__ = (
        "_argument_bytes",
        "_carried",
        "_end_time",
        "_has_flat_arguments",
        "_is_due",
        "_is_recorded",
        "_observers",
        "_on_root",
        "_outcome",
        "_owner",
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
        start_time: float = 0.0,
    ) -> None:
        ambient: Any = current_context()
        if tracer.enclose is not None and not spec.options["root"]:
            ambient = tracer.enclose(ambient, spec)
        run, parent = _find_run(ambient, spec)
        super().__init__(run, start_time)
        self._spec = spec
        self._owner = owner
        may_carry = bindings and (
            owner is not None or bindings.has_data or bindings.global_reads(run.snapshotter.names)
        )
        self._carried = bindings if may_carry else None
        self._on_root = on_root
        self._observers: Sequence[CallObserver] = ()
        self._argument_bytes = 0
        self._has_flat_arguments = False
        self._end_time = 0.0
        self._is_recorded = False
        self._is_due = False

        self.node = node = self._make_node(params, parent, ambient.get(SESSION))
        snapshotter = node.live.snapshotter or run.snapshotter
        self._outcome = Outcome(node, run, snapshotter, spec.has_secret_result)
        try:
            if self._carried is not None:
                self._learn_carried_secrets(self._carried)
            self._record_arguments(params, snapshotter, bindings, ambient)
            node.live.masked_at = run.snapshotter.redactor.version
            self._start_span(ambient)
            self.context = context.set_value(NODE, reference_to(node, ambient.get(NODE)), self.context)
            run.tree.add(node)
            if begun is not None:
                begun.append(self)
        except BaseException as error:
            if not isinstance(error, Exception) or interruption_in(error) is not None:
                self._end_unstarted(error, ambient)
            raise
        self.is_plain = interception.runs_at_once(node, run)
        """Its function can simply be called. Otherwise `body()` says what to call."""
        if run.memory.is_over_limit():
            with _freeing:
                run.memory.limit_nodes()

    # 1. Make a node

    def _make_node(self, params: dict[str, Any], parent: Context | None, session: Session | None) -> Context:
        """Make the call's node and record. The node isn't in the tree yet."""
        run = self._run
        spec = self._spec
        options = spec.options
        record = CallRecord(
            name=spec.name,
            prompt=spec.doc,
            kind=options["kind"],
            code=spec.code,
            render=options["render"],
            compress=options["compress"],
            start_time=self._micros / 1e6,
        )
        if session is not None:
            record.session = session.marks
            if parent is None or parent.record.session is not session.marks:
                run.snapshotter.redactor.inherit(session.redactor)
        node = Context.of_record(record, parent, run.settings.capture if options["capture"] else "none")
        node.params = params
        node.output = None
        snapshotter = run.snapshotter.with_names(spec.secret_names)
        if node.capture == "none":
            snapshotter = snapshotter.without_keeping()
        node.live = Live(run=run, snapshotter=snapshotter, query=spec.query, is_tool=record.kind == "tool")
        return node

    def _learn_carried_secrets(self, bindings: Bindings) -> None:
        with _capturing:
            self._run.carried_secrets.learn(bindings.variables(self._owner))
            reads = bindings.global_reads(self._run.snapshotter.names)
            if reads is not None:
                self._run.carried_secrets.learn_globals(reads)

    def _record_arguments(
        self, params: dict[str, Any], snapshotter: Snapshotter, bindings: Bindings | None, ambient: Any
    ) -> None:
        """Take the snapshot of the arguments, and show them to the call's observers."""
        node = self.node
        run = self._run
        json = None
        is_json = True
        with _capturing:
            json = flat_snapshot(params, snapshotter)
            if json is None:
                walk = snapshotter.walk()
                json = snapshotter.arguments(params, walk)
                is_json = walk.is_json
                self._argument_bytes = walk.size()
            else:
                self._argument_bytes = len(json)
                self._has_flat_arguments = True
            node.record.params = run.keep(node, json)
        self._observers = observers_for(node, run, self._spec, ambient.get(TOOL_CALL))
        for observer in self._observers:
            with _capturing:
                if json is not None:
                    observer.before_start(Arguments(json, is_json, self._owner, bindings))

    # 2. Open a span

    def _start_span(self, outer: context.Context) -> None:
        """Start the span, and give the node its ids. They are made up if no span is recorded."""
        record = self.node.record
        spec = self._spec
        caller: Any = outer.get(NODE)
        links = []
        if spec.options["root"]:  # a new trace, linked to the span that it would have been under
            links = self._link_to_caller(outer, caller)
            outer = trace.set_span_in_context(trace.INVALID_SPAN, outer)
            caller = None
        is_root = self.node.parent is None
        if is_root:
            links += self._run.links_of_root()
        trace_id, span_id, parent_id = self._open(
            outer, spec.span_name, _INTERNAL, spec.opening_attributes, links, is_root
        )
        if self.span is trace.INVALID_SPAN and caller is not None:
            trace_id = int(caller.trace_id, 16)
            parent_id = int(caller.span_id, 16)
        record.trace_id = (trace_id or ids.generate_trace_id()).to_bytes(16, "big").hex()
        record.span_id = span_id.to_bytes(8, "big").hex()
        if parent_id:
            record.parent_span_id = parent_id.to_bytes(8, "big").hex()
            if is_root:
                self._note_span_above_root(outer, parent_id)

    def _link_to_caller(self, outer: context.Context, caller: NodeRef | None) -> list[trace.Link]:
        """Link a `root=True` call to the span or the call in which it was made."""
        above = trace.get_current_span(outer).get_span_context()
        if above.is_valid:
            self.node.record.link = (f"{above.trace_id:032x}", f"{above.span_id:016x}")
            return [trace.Link(above)]
        if caller is not None:
            self.node.record.link = (caller.trace_id, caller.span_id)
        return []

    def _note_span_above_root(self, outer: context.Context, span_id: int) -> None:
        """Note the span of another library, such as a server's, under which a root starts."""
        if tracer.other_spans is not None:
            tracer.other_spans.run_began(self._run, span_id)
        remote = getattr(trace.get_current_span(outer), "parent", None)
        if isinstance(remote, trace.SpanContext) and remote.is_remote:
            self.node.record.remote_parent = f"{remote.span_id:016x}"

    def _end_unstarted(self, interruption: BaseException, ambient: context.Context) -> None:
        """Record a call that was interrupted before its function could run."""
        with _capturing:
            if not self.node.span_id:
                self._start_span(ambient)
            self.node.record.has_run = False
            self._run.tree.add(self.node)
            self._observers = ()
            self.end(None, interruption)

    # 3. Run. The wrapper calls the function, and reports here what that returns or yields.

    def body(self, fn: Callable[..., Any], is_async: bool = False) -> Waiting[Callable[..., Any]]:
        """The function to call: `fn`, or what a replay or a recovery has to stand in for it."""
        return interception.function_to_run(self.node, self._run, fn, is_async)

    def has_returned(self, returns: Returns) -> None:
        """Note that the function has returned a coroutine or a generator, in which the call goes on."""
        self.node.record.returns = returns
        if returns != "coroutine":
            self.node.record.closed_early = True  # until it is seen to end
            with _capturing:
                self._outcome.expect_items()

    def has_returned_response(self) -> None:
        """Note that the call goes on in a streaming response. Its result is the body, so no rerun can restore it."""
        self.has_returned("async_generator")
        self._outcome.lose_return_value()

    def yielded(self, item: Any) -> None:
        with _capturing:
            self._outcome.add_item(item)

    def exhausted(self, has_value: bool = False) -> None:
        self.node.record.closed_early = False
        if has_value:
            self._outcome.lose_return_value()

    # 4. Record the outcome. `Scope.end` calls `_record`, then `_settle`, then `_report`.

    def _record(self, result: Any, error: BaseException | None) -> None:
        self._end_time = self._now()
        status = self._status(error)
        if self._carried is not None:  # the call may have fetched a new token
            self._learn_carried_secrets(self._carried)
        with _capturing:
            self._outcome.record_result(result, has_raised=error is not None)
        if error is not None and status != "success":
            with _capturing:
                self._outcome.record_error(error, status, self._owner)
        for observer in self._observers:
            with _capturing:
                observer.before_end(status)
        self._is_recorded = True

    # 5. Save. Ending the span makes the processor write the files, if the run is *due*: its root has ended, or
    # its last open call has.

    def _settle(self, error: BaseException | None) -> None:
        node = self.node
        run = self._run
        outcome = self._outcome
        end_time = self._end_time or self._now()
        status = "success" if error is None else self._status(error)
        if status != "success" or not self._is_recorded:
            outcome.fill_gaps(error, status, self._is_recorded)
        if run.has_background_work:
            with _capturing:
                background.call_ended(node, run)
        self._owner = self._carried = None
        self._is_due = run.tree.finish(node, status, end_time, outcome.result, outcome.snapshot)
        for observer in self._observers:
            with _capturing:
                observer.after_end(self._is_due)
        if not (self._has_flat_arguments and outcome.is_flat):
            with _capturing:
                node.hold_values_weakly()
        with _describing:
            span = self._writable()
            if span is not None:
                to_spans.describe_call(span, node, run.settings.max_attribute_bytes, self._spec.attributes)
        self._close(end_time, self._is_due)
        if self._is_due:
            self._hand_over_run()

    def _hand_over_run(self) -> None:
        """Give a saved run to those who wait for its root: `fn.context`, `testing.capture()` and the exporter."""
        run = self._run
        run.key.remove_if_succeeded()
        if self.node.parent is None:
            self._on_root(self.node)
            if run.pipeline.on_root is not None:
                run.pipeline.on_root(self.node)
            run.export()
            if tracer.on_run_ended is not None:
                tracer.on_run_ended(run)

    def _report(self) -> None:
        run = self._run
        if self._is_due:
            tracer.flush_if_due(run.pipeline)
        else:
            with _freeing:
                run.memory.hold_call(self.node, self._argument_bytes + self._outcome.size)
        if self.node.parent is not None and self.node.parent.live.is_outer_root:
            self._on_root(self.node)  # the program takes this call for a root
        if run.meters is not None:
            run.meters.call(self.node)


def _find_run(ambient: Any, spec: CallSpec) -> tuple[Run, Context | None]:
    """The run and the parent of a call that starts in this context. A root gets a new run."""
    caller: Context | None = held(ambient, NODE)
    run = run_of(caller)
    if run is not None and caller is not None and not spec.options["root"]:
        parent = run.tree.parent_for(caller)
        if parent is not None:
            return run, parent
    return tracer.start_run(spec.name, ambient.get(NODE)), None
