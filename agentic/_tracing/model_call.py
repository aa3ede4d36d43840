"""One call of a model: its `chat` span, and its record on the calling node."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable
from typing import Any, Protocol, cast

import msgspec
from opentelemetry import context, trace

from agentic._otel import to_spans
from agentic._snapshot import Snapshotter, Yields, decode, encode
from agentic._tracing import conversation, registry
from agentic._tracing.current import MODEL_CALL, NODE, SESSION, held
from agentic._tracing.prices import priced
from agentic._tracing.run import TracedRun, run_of
from agentic._tracing.scope import Scope
from agentic._tracing.tracer import tracer
from agentic._tree.llm_call import MAX_CHUNKS, LLMCall
from agentic._tree.messages import Answer, Prompt, message_of
from agentic._tree.node import Live, Node, Recorded
from agentic._tree.usage import Reply, Usage, total
from agentic_exporters.support.guard import Guard

_NOTHING = Usage(cost=0.0)
recording = Guard("record a model call")
Describe = Callable[[Snapshotter], dict[str, str]]
"""Takes the snapshots of a request."""


class InnerRequest(Protocol):
    """A request that an SDK makes inside a `Runtime`'s call."""

    def record_apart(self) -> None:
        """Be a model call of your own."""

    def merge_into(self, call: ModelCall) -> None:
        """Tell the `Runtime`'s call what went over the wire."""


def current_model_call() -> ModelCall | None:
    """The model call in progress, for a provider to tell it what won't be in the reply."""
    return cast("ModelCall | None", held(context.get_current(), MODEL_CALL))


class ModelCall(Scope):
    """One call of a model that is in progress. It starts now, unless its record has a `start_time` already.

    `ambient` is the OpenTelemetry context in which it is made. `begun` is as for a `Call`.
    """

    def __init__(self, call: LLMCall, describe: Describe, ambient: Any, begun: list[Scope] | None = None) -> None:
        run = run_of(caller := held(ambient, NODE))
        self.caller: Node | None = caller if run else None
        super().__init__(run := run or TracedRun(tracer.pipeline(), is_whole=False), call.start_time)
        self._node = node = self.caller or _stand_in(run)
        self.snapshotter = snapshotter = node.live.snapshotter or run.snapshotter
        self._session = ambient.get(SESSION)
        if self._session is not None and node.session is not self._session.marks:
            snapshotter.redactor.inherit(self._session.redactor)
        self.outer: ModelCall | None = held(ambient, MODEL_CALL)
        self._chunks = Yields(snapshotter) if call.chunk_sizes is not None and call.source == "runtime" else None
        self._reply: Reply | None = None
        self._has_reply = False
        self._get_answer: Callable[[], Answer] | None = None
        self._request: InnerRequest | None = None
        self.is_counted_below = self.has_delegated = self.is_drained = False
        self.has_inner_calls = False
        """This `Runtime`'s call has made several requests that were answered, so each is a call of its own."""
        self.hides_request = False
        """What goes to the model has values in it that must stay out of files."""
        self.tool_secrets: conversation.ToolSecrets = {}
        self.observed: list[LLMCall] = []
        """What other instrumentation reports from inside this call."""
        self.spans_taken: dict[str, set[str]] = {}

        self.call = call
        call.model, call.start_time = snapshotter.label(call.model), self._micros / 1e6
        if self.outer is not None and self.outer.caller is self.caller:
            call.within = self.outer.call.within or self.outer.call.span_id
        with recording:
            run.describe_model_call(node, call, describe(snapshotter))
        self._enclosing = tracer.other_spans.cover(ambient, call) if call.source == "sdk" else None
        name, attributes = to_spans.chat_opening(call)
        _, span_id, parent_id = self._open(ambient, name, trace.SpanKind.CLIENT, attributes)
        call.span_id, call.parent_span_id = f"{span_id:016x}", f"{parent_id:016x}" if parent_id else node.span_id
        self.context = context.Context(
            {**self.context, MODEL_CALL: weakref.ref(self), NODE: ambient.get(NODE) if self.caller else None}
        )
        try:
            run.add_model_call(node, call)
            if begun is not None:
                begun.append(self)
        except BaseException as error:
            if any(each is call for each in node.llm_calls):
                self.end(None, error)
            raise

    def count_below(self) -> None:
        """Something inside this call has counted its tokens on the tree already."""
        each: ModelCall | None = self
        while each is not None:
            each.is_counted_below, each = True, each.outer

    def set_server(self, host: str, port: int | None) -> None:
        self.call.server_address, self.call.server_port = self.snapshotter.label(host), port

    def add_prompt(self, prompt: Prompt) -> None:
        """Add the request as it was sent. A response format, messages and tools that the `Runtime` had stay."""
        prompt = dataclasses.replace(prompt, response_format=None)
        if self.call.turn:
            prompt = dataclasses.replace(prompt, messages=[], tools=[])
        if not self.hides_request:
            self._run.describe_model_call(self._node, self.call, conversation.of_prompt(self.snapshotter, prompt))

    def follow(self, get_answer: Callable[[], Answer]) -> None:
        """Take the answer from this function, however the call ends."""
        self._get_answer = get_answer
        if self.call.chunk_sizes is not None:
            self._run.answering[self.call.span_id] = weakref.ref(self)

    def adopt(self, request: InnerRequest) -> None:
        """A request inside a `Runtime`'s call is that call, if any before it were failed attempts."""
        earlier, self._request = self._request, request
        if earlier is not None:
            earlier.record_apart()

    def reported(self, reply: Reply) -> None:
        """What a stream has said of itself so far. Its counts are cumulative."""
        self._reply = reply
        with recording:
            self._note_chunk()

    def yielded(self, item: Any) -> None:
        sizes = self.call.chunk_sizes
        with recording:
            self._note_chunk()
            if sizes is not None and len(sizes) < MAX_CHUNKS:
                sizes.append(len(item))
            if self._chunks is not None:
                self._chunks.add(item)

    def record_so_far(self) -> None:
        """Record what has come of a stream that is still open."""
        if self.is_open and self._get_answer is not None:
            with recording:
                content = conversation.of_answer(self.snapshotter, self._get_answer(), self.tool_secrets)
                self._run.describe_model_call(self._node, self.call, content, is_lasting=False)
                self._note_tool_calls(content.get("output", "[]"))
                self._run.touch(self._node)

    @property
    def is_durable(self) -> bool:
        return self._run.is_durable

    def commit_so_far(self) -> None:
        """Put in the journal what has come of a stream that is still open."""
        self.record_so_far()
        self._run.commit()

    def _note_chunk(self) -> None:
        call = self.call
        if call.first_chunk_ms is None and call.chunk_sizes is not None:
            call.first_chunk_ms = round((self._now() - call.start_time) * 1000, 3)

    def _record(self, result: Any, error: BaseException | None) -> None:
        call = self.call
        call.end_time = call.end_time or self._now()
        status, answer = self._status(error), Answer()
        with recording:
            answer = self._answer(result if isinstance(result, Reply) else self._reply)
        with recording:
            self._record_reply(result, answer, status == "success")
        self._has_reply = True
        if error is not None and status != "success":
            with recording:
                call.error, call.error_type = self.snapshotter.error(error)
                code = vars(error).get("status_code")
                call.http_status = code if type(code) is int else None
        with recording:
            self._record_usage(answer)

    def _settle(self, error: BaseException | None) -> None:
        call, run = self.call, self._run
        call.end_time = call.end_time or self._now()
        # A reply whose recording was interrupted has reached neither the record nor the application.
        status = self._status(error) if self._has_reply or error is not None else "cancelled"
        run.answering.pop(call.span_id, None)
        is_due = run.finish_model_call(self._node, call, status)
        if run.is_durable:
            run.commit(is_due)
        with recording:
            if (span := self._writable()) is not None:
                marks, limit = self._session and self._session.marks, run.settings.max_attribute_bytes
                to_spans.describe_chat(span, self._node, call, marks, limit, self._is_ours() and not self._enclosing)
        self._close(call.end_time, is_due)

    def _report(self) -> None:
        call, run = self.call, self._run
        with recording:
            run.hold(self._node, call, 0)
            run.limit_model_calls(self._node)
        # OpenTelemetry's instrumentations measure what they trace. An SDK's own spans come with no metrics.
        if run.meters is not None and self._is_ours() and not (self._enclosing or "").startswith("opentelemetry."):
            run.meters.chat(call)

    def _is_ours(self) -> bool:
        """Whether its tokens were spent now, and nothing else reports them."""
        if self.is_counted_below or self.call.reused or self.call.usage is _NOTHING:
            return False
        return not any(each.usage for each in self.observed)

    def _answer(self, reply: Reply | None) -> Answer:
        """What came over the wire, if that is known, with what the `Runtime` itself says of it."""
        request, self._request = self._request, None
        if request is not None and self.has_inner_calls:
            request.record_apart()
        elif request is not None and self._get_answer is None:
            request.merge_into(self)
        get_answer, self._get_answer = self._get_answer, None
        answer = get_answer() if get_answer is not None and not self.has_inner_calls else Answer()
        if reply is None:
            return answer
        return dataclasses.replace(
            answer,
            output=answer.output or ([message_of(reply)] if reply.tool_calls else []),
            usage=reply.usage or answer.usage,
            model=reply.model or answer.model,
            id=reply.id or answer.id,
            finish_reason=reply.finish_reason or answer.finish_reason,
        )

    def _record_reply(self, result: Any, answer: Answer, succeeded: bool) -> None:
        call, snapshotter = self.call, self.snapshotter
        content = conversation.of_answer(snapshotter, answer, self.tool_secrets)
        call.response_model = snapshotter.label(answer.model) or None
        call.response_id = snapshotter.label(answer.id) or None
        call.finish_reason = snapshotter.label(answer.finish_reason) or None
        if call.source == "sdk":
            text, json = answer.text if content else None, content.get("reply", "null")
        elif self._chunks is not None:
            text, json = self._chunks.result()
            if not text:
                text, json = ("", '""') if succeeded else (None, "null")
        else:
            text = result.text if isinstance(result, Reply) else result
            json = snapshotter.value(text)
        if succeeded and call.chunk_sizes is not None and not (call.finish_reason or self.is_drained):
            call.finish_reason = "abandoned"
        content.pop("reply", None)
        if isinstance(text, str):
            content = {"reply": json, **content}
        self._run.describe_model_call(self._node, call, content)
        if isinstance(text, str):
            self._run.set_reply(self._node, text, json)
        self._note_tool_calls(content.get("output", "[]"))

    def _note_tool_calls(self, output: str) -> None:
        """Have the run expect the reply's tool calls, and record which of them a decorated function would take."""
        if '_call"' not in output:
            return
        asked = self._run.asked_tools.add(self.call.span_id, decode(output))
        if self.call.turn:  # a `Runtime` decorates its tools itself
            return
        decorated = {each.name for each in asked if registry.is_only_decorated(each.name, each.named_arguments)}
        self.call.decorated_tools = sorted(decorated) or None

    def _record_usage(self, answer: Answer) -> None:
        call, outer = self.call, self.outer
        if self.is_counted_below or (self.has_inner_calls and answer.usage is None):
            call.usage = _NOTHING
        elif answer.usage is not None:
            call.usage = usage = _checked(answer.usage) if call.source == "runtime" else answer.usage
            models = [model for model in (call.response_model, call.model) if model]
            call.usage = priced(usage, call.provider, models, self._run.settings.prices, answer.billing)
        else:
            for each in self.observed:
                call.usage = total(call.usage, each.usage)
            call.usage = call.usage or (_NOTHING if self.has_delegated else None)
        if outer is None:
            return
        if call.source == "runtime":
            outer.has_delegated = True  # a `Runtime` that hands on to another spends nothing itself
            return
        outer.has_inner_calls |= outer.caller is self.caller and not call.error
        if call.usage is not None and (outer.has_inner_calls or outer.caller is not self.caller):
            outer.count_below()


def _stand_in(run: TracedRun) -> Node:
    """A node that nobody sees, for a call outside any decorated function: it has a span, but no file."""
    node = Node()
    node.recorded, node.live = Recorded(path="", capture=run.settings.capture), Live(run=run)
    return node


def _checked(usage: Usage) -> Usage:
    """The application's own. A count of the wrong type would be saved in a file that can't be loaded."""
    known = {name: value for name, value in vars(usage).items() if value is not None}
    return dataclasses.replace(msgspec.json.decode(encode(known), type=Usage))  # which sets the defaults too
