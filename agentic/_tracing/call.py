"""One call's life: its node and its span open together and close together."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace

from agentic._otel import provider as wiring
from agentic._otel import to_spans as spans
from agentic._snapshot import Yields
from agentic._tracing.current import NODE, SESSION
from agentic._tracing.scope import Scope
from agentic._tree.run import Run
from agentic._tree.weak import loosen
from agentic.context import Context
from agentic_exporters.files.processor import save_at_end, save_if_due
from agentic_exporters.support import process as lifetime
from agentic_exporters.support.guard import Guard

if TYPE_CHECKING:
    from agentic._wrapping.target import Target

_INTERNAL = trace.SpanKind.INTERNAL
_UNCAPTURED = '"<not captured>"'
_beginning = Guard("trace a call")
_capturing = Guard("capture a value")
_describing = Guard("describe a span")
_evicting = Guard("free memory")


def begin(target: Target, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """None if the call can't be traced, in which case it just runs."""
    with _beginning:
        return Call(target, target.params(args, kwargs), args[0] if args and target.is_method else None)
    return None


class Call(Scope):
    __slots__ = ("_camera", "_ids", "_owner", "_run", "_target", "_yields", "node")

    def __init__(self, target: Target, params: dict[str, Any], owner: Any) -> None:
        outer = context.get_current()
        ambient: Any = outer
        caller: Context | None = ambient.get(NODE)
        run = caller._run if caller is not None else None
        parent = run.caller(caller) if run is not None and caller is not None and not target.root else None
        if run is None or parent is None:
            earlier, run = run, Run(wiring.current())
            if earlier is not None:
                run.camera.redactor.inherit(earlier.camera.redactor)
        super().__init__(run.wire)
        self._run, self._target, self._owner = run, target, owner
        self._camera = camera = target.camera(run.camera)
        self._yields: Yields | None = None

        self.node = node = Context(
            target.name, target.doc, params, parent, [], target.render, target.compress, self._start,
            target.kind, ambient.get(SESSION),
        )  # fmt: skip
        node._code, node._args, node._query, node._camera = target.code, "{}", target.query, camera
        with _capturing:
            node._args = camera.arguments(params)
        node._masked = camera.redactor.version
        if not target.capture or run.settings.capture == "none":
            node._hidden = run.has_hidden = True

        links = ()
        if target.root:
            outer, links = self._detach(outer, caller)
        trace_id, span_id, above = self._open(outer, target.span_name, _INTERNAL, target.opening, links)
        if self.span is trace.INVALID_SPAN and caller is not None and not target.root:
            trace_id, above = int(caller.trace_id, 16), int(caller.span_id, 16)
        trace_id = trace_id or wiring.ids.generate_trace_id()
        self._ids = (trace_id, span_id)
        node.trace_id, node.span_id = f"{trace_id:032x}", f"{span_id:016x}"
        if above:
            node.parent_span_id = f"{above:016x}"
            if parent is None:
                remote = getattr(trace.get_current_span(outer), "parent", None)
                if isinstance(remote, trace.SpanContext) and remote.is_remote:
                    node._remote_parent = f"{remote.span_id:016x}"
        self.context = context.set_value(NODE, node, self.context)
        run.add(node)
        if run.is_crowded():
            with _evicting:
                run.evict()

    def _detach(self, outer: context.Context, caller: Context | None) -> tuple[context.Context, Any]:
        """The context for a new trace, and a link to the span that it would have been under."""
        above = trace.get_current_span(outer).get_span_context()
        if above.is_valid:
            self.node._link = (f"{above.trace_id:032x}", f"{above.span_id:016x}")
        elif caller is not None:
            self.node._link = (caller.trace_id, caller.span_id)
        return trace.set_span_in_context(trace.INVALID_SPAN, outer), [trace.Link(above)] if above.is_valid else ()

    def expect_yields(self) -> None:
        with _capturing:
            self._yields = Yields(self._camera, self._target.secret_result)

    def yielded(self, item: Any) -> None:
        if self._yields is not None:
            with _capturing:
                self._yields.add(item)

    def _finish(self, result: Any, error: BaseException | None) -> None:
        node, run, camera = self.node, self._run, self._camera
        settings = run.settings
        node.end_time = self._now()
        status = "success" if error is None else self._status(error)
        try:
            node.output, node._result = result, _UNCAPTURED
            with _capturing:
                if self._yields is not None:
                    node.output, node._result = self._yields.result()
                else:
                    node._result = camera.value(result, self._target.secret_result)
            if error is not None and status != "success":
                node.error = node.error_type = type(error).__name__
                with _capturing:
                    camera.learn_from(self._owner)  # the message may quote `self.api_key`
                    node.error, node.error_type = camera.error(error)
                    node._stack = camera.stack(error) if status == "error" else ""
        finally:  # even on Ctrl-C, nothing stays running
            self._owner = None
            if "<" in node._result or "<" in (node._args or ""):  # something was only described
                with _capturing:
                    loosen(node)
            run.weight += len(node._args or "") + len(node._result)
            due = run.finish(node, status)
            if self.span.is_recording():
                with _describing:
                    content = settings.capture == "all" and not node._hidden
                    spans.describe_call(self.span, node, content, settings.max_attribute_bytes, self._target.attributes)
            if due and run.is_saved:
                save_at_end(self._ids, run, run.files)
            self._close(node.end_time)
            if due:
                self._after_run()
        if run.meters is not None:
            run.meters.call(node)

    def _after_run(self) -> None:
        save_if_due(self._ids)  # no processor hears of a span that was sampled out
        if self.node.parent is None:
            self._target.last_run = self.node
            if self.wire.on_root is not None:
                self.wire.on_root(self.node)
        if self.wire.settings.flush_on_root or lifetime.exited or lifetime.may_be_killed():
            wiring.settle()
