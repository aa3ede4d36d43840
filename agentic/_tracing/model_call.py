"""One call of a model: its `chat` span, and its record on the calling node."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import msgspec
from opentelemetry import context, trace

from agentic._otel import to_spans
from agentic._snapshot import Snapshotter, Yields, decode, encode
from agentic._tracing.current import MODEL_CALL, NODE, SESSION
from agentic._tracing.prices import priced
from agentic._tracing.run import TracedRun, run_of
from agentic._tracing.scope import Scope
from agentic._tracing.tracer import tracer
from agentic._tree.node import Live, Node, Recorded
from agentic._tree.usage import LLMCall, Reply, Usage
from agentic_exporters.support.guard import Guard

_MAX_CHUNKS = 50_000
_NOTHING = Usage(cost=0.0)
recording = Guard("record a model call")


def current_model_call() -> ModelCall | None:
    """The model call in progress, for a provider to tell it what won't be in the reply."""
    found: Any = context.get_value(MODEL_CALL)
    return found  # type: ignore[no-any-return]


class ModelCall(Scope):
    """One call of a model that is in progress. `describe` fills in its record with the request."""

    def __init__(self, call: LLMCall, describe: Callable[[Snapshotter, LLMCall], None]) -> None:
        ambient: Any = context.get_current()
        run = run_of(ambient.get(NODE))
        self.caller: Node | None = ambient.get(NODE) if run else None
        super().__init__(run := run or TracedRun(tracer.pipeline(), is_saved=False))
        self._node = node = self.caller or _stand_in(run)
        self.snapshotter = snapshotter = node.live.snapshotter or run.snapshotter
        self._session = ambient.get(SESSION)
        if self._session is not None and node.session is not self._session.marks:
            snapshotter.redactor.inherit(self._session.redactor)
        self.outer: ModelCall | None = ambient.get(MODEL_CALL)
        self._chunks = None if call.chunk_sizes is None else Yields(snapshotter)
        self._reply: Reply | None = None
        self.is_counted_below = self.has_delegated = self.is_drained = False
        self.observed: Usage | None = None
        """What other instrumentation reports from inside this call."""

        self.call = call
        call.model, call.start_time = snapshotter.text(str(call.model), 200), self._micros / 1e6
        if self.outer is not None and self.outer.caller is self.caller:
            call.within = self.outer.call.within or self.outer.call.span_id
        with recording:
            describe(snapshotter, call)
        name, attributes = to_spans.chat_opening(call)
        _, span_id, parent_id = self._open(ambient, name, trace.SpanKind.CLIENT, attributes)
        call.span_id, call.parent_span_id = f"{span_id:016x}", f"{parent_id:016x}" if parent_id else node.span_id
        self.context = context.Context({**self.context, MODEL_CALL: self, NODE: self.caller})
        run.add_model_call(node, call)

    def count_below(self) -> None:
        """Something inside this call has counted its tokens on the tree already."""
        each: ModelCall | None = self
        while each is not None:
            each.is_counted_below, each = True, each.outer

    def reported(self, reply: Reply) -> None:
        """What a stream has said of itself so far. Its counts are cumulative."""
        self._reply = reply

    def yielded(self, item: Any) -> None:
        call = self.call
        with recording:
            if call.first_chunk_ms is None:
                call.first_chunk_ms = round((self._now() - call.start_time) * 1000, 3)
            if call.chunk_sizes is not None and len(call.chunk_sizes) < _MAX_CHUNKS:
                call.chunk_sizes.append(len(item))
            if self._chunks is not None:
                self._chunks.add(item)

    def _finish(self, result: Any, error: BaseException | None) -> None:
        call, run = self.call, self._run
        call.end_time = self._now()
        status = self._status(error)
        try:
            with recording:
                self._record_reply(result, status == "success")
            if error is not None and status != "success":
                with recording:
                    call.error, call.error_type = self.snapshotter.error(error)
                    code = vars(error).get("status_code")
                    call.http_status = code if type(code) is int else None
            with recording:
                self._record_usage(result if isinstance(result, Reply) else self._reply)
        finally:
            call.status = status
            is_due = run.finish_model_call(self._node, call)
            has_tokens = not self.is_counted_below and self.observed is None and call.usage is not _NOTHING
            with recording:
                if self.span.is_recording():
                    marks, limit = self._session and self._session.marks, run.settings.max_attribute_bytes
                    to_spans.describe_chat(self.span, self._node, call, marks, limit, has_tokens)
            self._close(call.end_time, is_due)
        if has_tokens and run.meters is not None:
            run.meters.chat(call)

    def _record_reply(self, result: Any, succeeded: bool) -> None:
        if self._chunks is not None:
            text, json = self._chunks.result()
            if not text:
                text, json = ("", '""') if succeeded else (None, "null")
            if succeeded and not (self._reply and self._reply.finish_reason) and not self.is_drained:
                self.call.finish_reason = "abandoned"
        else:
            text = result.text if isinstance(result, Reply) else result
            json = self.snapshotter.value(text)
        if isinstance(text, str):
            self.call.reply = decode(json)
            self._run.set_reply(self._node, text, json)

    def _record_usage(self, reply: Reply | None) -> None:
        call = self.call
        if reply is not None:
            details = (reply.model, reply.id, reply.finish_reason or call.finish_reason)
            call.response_model, call.response_id, call.finish_reason = (
                self.snapshotter.text(str(text), 200) if text else None for text in details
            )
        if self.is_counted_below:
            call.usage = _NOTHING
        elif reply is not None and reply.usage is not None:
            # Checked here, or a count of the wrong type would be saved in a file that can't be loaded.
            usage = msgspec.convert(_known(reply.usage), Usage)
            models = [model for model in (call.response_model, call.model) if model]
            call.usage = usage
            call.usage = priced(usage, call.provider, models, self._run.settings.prices)
        else:
            call.usage = self.observed or (_NOTHING if self.has_delegated else None)
        if self.outer is not None:
            self.outer.has_delegated = True  # a `Runtime` that hands on to another spends nothing itself


def _stand_in(run: TracedRun) -> Node:
    """A node that nobody sees, for a call outside any decorated function: it has a span, but no file."""
    node = Node()
    node.recorded, node.live = Recorded(path="", capture=run.settings.capture), Live(run=run)
    return node


def _known(usage: Usage) -> Any:
    return decode(encode({name: value for name, value in dataclasses.asdict(usage).items() if value is not None}))
