"""One exchange with a model: its request, its `chat` span and its record on the calling node."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
from opentelemetry import context, trace

from agentic._otel import metrics
from agentic._otel import provider as wiring
from agentic._otel import to_spans as spans
from agentic._render import summary
from agentic._snapshot import Camera, Redactor, Yields, decode, encode
from agentic._tracing.current import EXCHANGE, NODE, SESSION, current
from agentic._tracing.prices import priced
from agentic._tracing.scope import Scope
from agentic._tree.usage import LLMCall, Reply, Usage
from agentic_exporters.support import process as lifetime
from agentic_exporters.support.guard import Guard

if TYPE_CHECKING:
    from agentic.context import Context

Block = dict[str, Any]
_BLOCK_KEYS = {"text": "text", "image": "path", "audio": "path", "file": "path"}
_MAX_CHUNKS = 50_000
_NOTHING = Usage(cost=0.0)
_summarizing = Guard("make the context for a model")
_recording = Guard("record a model call")


@dataclass
class Request:
    """What the application asked of a `Runtime`."""

    content: list[Block]
    context: str
    model: str
    response_format: Any
    node: Context | None = None
    is_summary: bool = False
    """The context came from `summarize()`."""
    recorded_context: str | None = None
    """The context without the values of `capture=False` calls, if that differs."""
    ends_seen: int = 0

    @classmethod
    def make(cls, content: Any, text: Any, model: str, response_format: Any) -> Request:
        if not isinstance(text, str | None):
            raise TypeError(f"context must be a string or None, not a {type(text).__name__}")
        request = cls(_blocks(content), text or "", model, response_format, current())
        node = request.node
        if node is not None and node._run is not None and node._run.pid != lifetime.pid:
            request.node = None  # the call is the forked parent's, and so is its run's lock
        elif text is None and node is not None and node._run is not None and node._query is not None:
            with _summarizing, node._run.lock:
                request.is_summary, request.ends_seen = True, node._run.ended
                request.context = summary.summarize(node, node._query)
                if node._run.has_hidden:
                    request.recorded_context = ""
                    request.recorded_context = summary.summarize(node, node._query, for_record=True)
        return request

    def blocks(self) -> list[Block]:
        return [{"type": "text", "text": self.context}, *self.content] if self.context else list(self.content)


def _blocks(content: Any) -> list[Block]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if not isinstance(content, list | tuple) or not all(isinstance(block, dict) for block in content):
        raise TypeError("content must be a string, or a list of blocks such as {'type': 'text', 'text': '…'}")
    for block in content:
        kind = block.get("type")
        if not isinstance(kind, str) or kind not in _BLOCK_KEYS:
            raise ValueError(f"a block's type must be one of {', '.join(map(repr, _BLOCK_KEYS))}, not {kind!r}")
        if _BLOCK_KEYS[kind] not in block:
            raise ValueError(f"a block of type {kind!r} needs the key {_BLOCK_KEYS[kind]!r}")
    return [dict(block) for block in content]


def record_request(camera: Camera, request: Request, call: LLMCall) -> None:
    content = decode(camera.value(request.content))
    blocks = content if isinstance(content, list) else [content]
    call.content = [each if isinstance(each, dict) else {"type": "text", "text": each} for each in blocks]
    schema = getattr(request.response_format, "model_json_schema", None)
    call.response_format = decode(camera.schema(schema() if schema else request.response_format))
    text = request.context if request.recorded_context is None else request.recorded_context
    # A summary is made of snapshots, so only its size is left to see to.
    call.context = decode(camera.redacted(text) if request.is_summary else camera.value(text))


def begin(request: Request, provider: str, streaming: bool = False) -> Exchange | None:
    """None if it can't be traced, in which case the model is just called."""
    with _recording:
        return Exchange(request, provider, streaming)
    return None


def report(reply: Reply) -> None:
    """Tell the exchange in progress what is known of a reply that won't be returned."""
    exchange: Any = context.get_value(EXCHANGE)
    if exchange is not None:
        exchange.reported(reply)


def conceal(*keys: object) -> None:
    """Keep a client's keys out of the record, should a server's error quote them."""
    exchange: Any = context.get_value(EXCHANGE)
    for key in keys:
        if exchange is not None and isinstance(key, str):
            exchange._camera.redactor.learn(key)


class Exchange(Scope):
    def __init__(self, request: Request, provider: str, streaming: bool) -> None:
        outer = context.get_current()
        ambient: Any = outer
        self.node = node = request.node
        run = node and node._run
        super().__init__(run.wire if run else wiring.current())
        settings = self.wire.settings
        self._camera = camera = (node and node._camera) or Camera(settings.limits, Redactor(settings.rules))
        self._session, self._outer = ambient.get(SESSION), ambient.get(EXCHANGE)
        self._chunks = Yields(camera) if streaming else None
        self._reply: Reply | None = None
        self._covered = self.delegated = self.is_drained = False
        self.observed: Usage | None = None
        """What other instrumentation reports from inside this call."""

        self.call = call = LLMCall(
            model=camera.text(str(request.model), 200),
            provider=provider,
            start_time=self._start,
            ends_seen=request.ends_seen,
            chunk_sizes=[] if streaming else None,
        )
        if self._outer is not None and self._outer.node is node:
            call.within = self._outer.call.within or self._outer.call.span_id
        with _recording:
            record_request(camera, request, call)
        name, attributes = spans.chat_opening(call)
        _, span_id, above = self._open(outer, name, trace.SpanKind.CLIENT, attributes)
        call.span_id = f"{span_id:016x}"
        call.parent_span_id = f"{above:016x}" if above else node.span_id if node else ""
        self.context = context.set_value(EXCHANGE, self, self.context)
        if node is None and ambient.get(NODE) is not None:
            self.context = context.set_value(NODE, None, self.context)
        if node and run:
            node.llm_calls.append(call)
            run.weight += len(call.context)
            run.touch(node)
            run.count_chat(+1)

    def cover(self) -> None:
        """Something inside this call has counted its tokens on the tree already."""
        exchange: Exchange | None = self
        while exchange is not None:
            exchange._covered, exchange = True, exchange._outer

    def reported(self, reply: Reply) -> None:
        """What a stream has said of itself so far. Its counts are cumulative."""
        self._reply = reply

    def yielded(self, item: Any) -> None:
        call = self.call
        with _recording:
            if call.first_chunk_ms is None:
                call.first_chunk_ms = round((self._now() - self._start) * 1000, 3)
            if call.chunk_sizes is not None and len(call.chunk_sizes) < _MAX_CHUNKS:
                call.chunk_sizes.append(len(item))
            if self._chunks is not None:
                self._chunks.add(item)

    def _finish(self, result: Any, error: BaseException | None) -> None:
        call, node, settings = self.call, self.node, self.wire.settings
        call.end_time = self._now()
        status = self._status(error)
        try:
            with _recording:
                self._record_reply(result, status == "success")
            if error is not None and status != "success":
                with _recording:
                    call.error, call.error_type = self._camera.error(error)
                    code = vars(error).get("status_code")
                    call.http_status = code if type(code) is int else None
            with _recording:
                self._record_usage(result if isinstance(result, Reply) else self._reply)
        finally:
            call.status = status
            if node is not None and node._run is not None:
                node._block_key = None
                node._run.count_chat(-1)
                node._run.spend(node, call.counted())
            is_counted_below = self._covered or self.observed is not None or call.usage is _NOTHING
            with _recording:
                if self.span.is_recording():
                    content = settings.capture == "all" and not (node and node._hidden)
                    limit = settings.max_attribute_bytes
                    spans.describe_chat(self.span, call, self._session, content, limit, not is_counted_below)
            self._close(call.end_time)
            if node is not None and node._run is not None:
                node._run.save_if_closed()
        if not is_counted_below and self.wire.on_root is None and (meters := metrics.current()) is not None:
            meters.chat(call)

    def _record_reply(self, result: Any, succeeded: bool) -> None:
        if self._chunks is not None:
            text, json = self._chunks.result()
            if not text:
                text, json = ("", '""') if succeeded else (None, "null")
            if succeeded and not (self._reply and self._reply.finish_reason) and not self.is_drained:
                self.call.finish_reason = "abandoned"
        else:
            text = result.text if isinstance(result, Reply) else result
            json = self._camera.value(text)
        if isinstance(text, str):
            self.call.reply = decode(json)
            if self.node is not None:
                self.node.raw_reply, self.node._reply = text, json

    def _record_usage(self, reply: Reply | None) -> None:
        call = self.call
        if reply is not None:
            details = (reply.model, reply.id, reply.finish_reason or call.finish_reason)
            call.response_model, call.response_id, call.finish_reason = (
                self._camera.text(str(text), 200) if text else None for text in details
            )
        if self._covered:
            call.usage = _NOTHING
        elif reply is not None and reply.usage is not None:
            # Checked here, or a count of the wrong type would be saved in a file that can't be loaded.
            usage = msgspec.convert(_known(reply.usage), Usage)
            models = [model for model in (call.response_model, call.model) if model]
            call.usage = usage
            call.usage = priced(usage, call.provider, models, self.wire.settings.prices)
        else:
            call.usage = self.observed or (_NOTHING if self.delegated else None)
        if self._outer is not None:
            self._outer.delegated = True  # a `Runtime` that hands on to another spends nothing itself


def _known(usage: Usage) -> Any:
    return decode(encode({name: value for name, value in dataclasses.asdict(usage).items() if value is not None}))
