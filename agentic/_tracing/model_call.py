"""A model call in progress: its `chat` span, and its record on the calling node.

A `RuntimeCall` is made by a `Runtime`, and a `WireCall` is an HTTP request that `instrument()` sees.
Both collect observations while they run. When they end, they record what `reconcile()` decides.
"""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Protocol, cast

import msgspec
from opentelemetry import context, trace

from agentic._otel import to_spans
from agentic._tracing import conversation, registry
from agentic._tracing.current import MODEL_CALL, NODE, SESSION, Session, held
from agentic._tracing.prices import priced
from agentic._tracing.reconcile import (
    InnerRequest,
    InnerRuntimeCall,
    Inside,
    TokensCountedInside,
    WireObservation,
    is_split,
    reconcile,
    usage_handed_on,
)
from agentic._tracing.run import Run, run_of
from agentic._tracing.scope import Scope
from agentic._tracing.spending import Charge, budgets_in, note_started
from agentic._tracing.tracer import tracer
from agentic._tree.llm_call import MAX_CHUNKS, RUNTIME_OPTIONS, LLMCall, is_free_api
from agentic._tree.messages import Answer, Prompt
from agentic._tree.node import Live, Node
from agentic._tree.record import CallRecord
from agentic._tree.usage import Reply, Usage, total
from agentic._values import GrowingList, Snapshotter, Yields, decode, encode
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import suppress

recording = Guard("record a model call")
Describe = Callable[[Snapshotter], Mapping[str, str | GrowingList]]
"""A function that takes the snapshots of a request: JSON, by the name of a field of `LLMCall`."""

_UNOBSERVED = reconcile()


def current_model_call() -> ModelCall | None:
    """Return the model call in progress, or None outside one."""
    return cast("ModelCall | None", held(context.get_current(), MODEL_CALL))


class ModelCall(Scope):
    """One call of a model that is in progress. It starts now, unless its record has a `start_time` already.

    Args:
        call: the record to fill in.
        describe: takes the snapshots of the request.
        ambient: the OpenTelemetry context in which the call is made.
        begun: as for a `Call`. This constructor may end the call, so a subclass sets its own fields first.
    """

    hides_request = False
    """Whether the model is sent values that must stay out of files."""
    charge: Charge | None = None
    """The call's account with its budgets, if it has any."""
    task_id: int | None = None
    """The id of the asyncio task that makes the call, if the call has a budget."""
    _tool_secrets: conversation.ToolSecrets = {}  # noqa: RUF012
    _enclosing_library = ""
    """The name of another library that has a span open around the same request."""
    _latest_reply: Reply | None = None
    """What a `Runtime`'s stream has last reported of itself."""

    def __init__(self, call: LLMCall, describe: Describe, ambient: context.Context, begun: list[Scope]) -> None:
        caller: Node | None = held(ambient, NODE)
        run = run_of(caller)
        if run is None:
            caller = None
            run = Run(tracer.pipeline(), is_whole=False)
        super().__init__(run, call.start_time)
        self.call = call
        self.caller = caller
        """The node of the decorated call that makes this call, if there is one."""
        self._node = node = caller or _placeholder_node(run)
        self._outer: ModelCall | None = held(ambient, MODEL_CALL)
        budgets = [] if is_free_api(call.api) else budgets_in(ambient)
        if budgets:
            self.charge = Charge(budgets, None if self._outer is None else self._outer.charge)
        self._session = cast("Session | None", ambient.get(SESSION))
        self.snapshotter = snapshotter = node.live.snapshotter or run.snapshotter
        if self._session is not None and node.session is not self._session.marks:
            snapshotter.redactor.inherit(self._session.redactor)
            call.session = self._session.marks

        self._get_answer: Callable[[], Answer] | None = None
        self._inside: list[Inside] = []
        self._reconciled = _UNOBSERVED
        self._is_exhausted = False
        self._is_reply_recorded = False

        call.model = snapshotter.label(call.model)
        call.start_time = self._micros / 1e6
        if self._outer is not None and self._outer.caller is caller:
            call.within = self._outer.call.within or self._outer.call.span_id
        with recording:
            run.describe_model_call(node, call, describe(snapshotter))
        name, attributes = to_spans.chat_opening(call)
        _, span_id, parent_id = self._open(ambient, name, trace.SpanKind.CLIENT, attributes)
        call.span_id = f"{span_id:016x}"
        call.parent_span_id = f"{parent_id:016x}" if parent_id else node.span_id
        node_reference = ambient.get(NODE) if caller else None
        self.context = context.Context({**self.context, MODEL_CALL: weakref.ref(self), NODE: node_reference})
        try:
            run.tree.add_model_call(node, call)
            begun.append(self)
            note_started(budgets, self)
        except BaseException as error:
            if any(added is call for added in node.llm_calls):
                self.end(None, error)
            raise

    # While the call runs

    def observe(self, observation: Inside) -> None:
        """Keep something that was observed inside this call, for `reconcile()`. Any thread may call this."""
        self._inside.append(observation)

    def follow(self, get_answer: Callable[[], Answer]) -> None:
        """Take the provider's answer from this function, however the call ends."""
        self._get_answer = get_answer
        if self.call.chunk_sizes is not None:
            self._run.open_streams[self.call.span_id] = weakref.ref(self)

    def set_server(self, host: str, port: int | None) -> None:
        self.call.server_address = self.snapshotter.label(host)
        self.call.server_port = port

    def exhausted(self, has_value: bool = False) -> None:
        """Note that the answer was read to its end, so that a stream doesn't count as abandoned."""
        self._is_exhausted = True

    def record_so_far(self) -> None:
        """Record what has come of a stream that is still open."""
        if self.is_open and self._get_answer is not None:
            with recording:
                snapshots = conversation.of_answer(self.snapshotter, self._get_answer(), self._tool_secrets)
                self._run.describe_model_call(self._node, self.call, snapshots, is_lasting=False)
                self._note_tool_calls(snapshots.get("output", "[]"))
                self._run.tree.touch(self._node)

    # The ending. `Scope.end` calls `_record`, `_settle` and `_report` in order.

    def _record(self, result: object, error: BaseException | None) -> None:
        call = self.call
        call.end_time = call.end_time or self._now()
        status = self._status(error)
        wire = None
        with recording:
            wire = self._take_wire_answer()
        with recording:
            reply = result if isinstance(result, Reply) else self._latest_reply
            self._reconciled = reconcile(reply, wire, tuple(self._inside), self._enclosing_library, bool(call.reused))
        with recording:
            self._record_answer(result, status == "success")
        self._is_reply_recorded = True
        if error is not None and status != "success":
            with recording:
                call.error, call.error_type = self.snapshotter.error(error)
                code = vars(error).get("status_code")
                call.http_status = code if type(code) is int else None
        with recording:
            self._record_usage(status == "success")
            if self._outer is not None:
                self._outer.observe(self._as_seen_from(self._outer))
                if self._reconciled.has_tokens_inside:
                    self._outer.observe(TokensCountedInside())

    def _settle(self, error: BaseException | None) -> None:
        call = self.call
        run = self._run
        call.end_time = call.end_time or self._now()
        # A reply whose recording was interrupted has reached neither the record nor the application.
        status = self._status(error) if self._is_reply_recorded or error is not None else "cancelled"
        run.open_streams.pop(call.span_id, None)
        is_due = run.tree.finish_model_call(self._node, call, status, run.is_replay)
        charge = self.charge
        self.charge = None  # so that a repeat of this method adds nothing
        if charge is not None:
            charge.settle(call.counted())
        if run.journal.is_durable:
            run.journal.commit(is_due)
        with recording:
            span = self._writable()
            if span is not None:
                marks = None if self._session is None else self._session.marks
                limit = run.settings.max_attribute_bytes
                to_spans.describe_chat(span, self._node, call, marks, limit, self._reconciled.reports_on_span)
        self._close(call.end_time, is_due)

    def _report(self) -> None:
        run = self._run
        with recording:
            run.memory.hold_model_call(self._node, self.call)
            run.memory.limit_model_calls(self._node)
        if run.meters is not None and self._reconciled.reports_metrics:
            run.meters.chat(self.call)

    def _take_wire_answer(self) -> Answer | None:
        """Return the answer that the call has followed, if any, and let go of the response that it came from."""
        get_answer = self._get_answer
        self._get_answer = None
        return None if get_answer is None else get_answer()

    def _record_answer(self, result: object, has_succeeded: bool) -> None:
        call = self.call
        run = self._run
        snapshotter = self.snapshotter
        answer = self._reconciled.answer
        snapshots = conversation.of_answer(snapshotter, answer, self._tool_secrets)
        call.response_model = snapshotter.label(answer.model) or None
        call.response_id = snapshotter.label(answer.id) or None
        call.finish_reason = snapshotter.label(answer.finish_reason) or None
        text, json = self._reply_text(result, snapshots.pop("reply", None), has_succeeded)
        is_stream = call.chunk_sizes is not None
        if is_stream and has_succeeded and not call.finish_reason and not self._is_exhausted:
            call.finish_reason = "abandoned"
        if isinstance(text, str):
            run.describe_model_call(self._node, call, {"reply": json, **snapshots})
            run.tree.set_reply(self._node, text, run.keep(self._node, json, is_lasting=False))
        else:
            run.describe_model_call(self._node, call, snapshots)
        self._note_tool_calls(snapshots.get("output", "[]"))

    def _note_tool_calls(self, output: str) -> None:
        """Have the run expect the reply's tool calls, and record which of them a decorated function would take."""
        if '_call"' not in output:
            return
        asked = self._run.asked_tools.add(self.call.span_id, decode(output))
        if self.call.turn:  # a `Runtime` decorates its tools itself
            return
        decorated = {tool.name for tool in asked if registry.is_only_decorated(tool.name, tool.named_arguments)}
        self.call.decorated_tools = sorted(decorated) or None
        self.call.framework_tools = sorted({tool.name for tool in asked} & self._run.asked_tools.traced_names) or None

    def _record_usage(self, has_succeeded: bool) -> None:
        call = self.call
        reconciled = self._reconciled
        usage = reconciled.usage
        if usage is None or reconciled.usage_from != "answer":
            call.usage = usage
            return
        call.usage = usage = self._checked_usage(usage)  # the tokens stay, should pricing fail
        usage = priced(usage, call, self._run.settings.prices, reconciled.answer.billing)
        if usage.missing_prices:  # an advisor's name comes straight from the reply
            usage = dataclasses.replace(usage, missing_prices=tuple(map(self.snapshotter.label, usage.missing_prices)))
        has_broken_off = call.chunk_sizes is not None and not has_succeeded and not call.finish_reason
        if has_broken_off or call.finish_reason == "abandoned":  # a stream's final counts come at its end
            usage = dataclasses.replace(usage, cost=None, missing_tokens=(call.model_name,))
        call.usage = usage

    # What differs between the two kinds

    def _reply_text(self, result: object, answer_json: str | None, has_succeeded: bool) -> tuple[object, str]:
        """Return the reply as the application got it, and its snapshot. Only a string is recorded.

        `answer_json` is the snapshot of the reconciled answer's text, if that answer has any message.
        """
        raise NotImplementedError

    def _checked_usage(self, usage: Usage) -> Usage:
        """Return the answer's usage in a form that is safe to save."""
        raise NotImplementedError

    def _as_seen_from(self, outer: ModelCall) -> Inside:
        """Return this ended call as an observation for the model call around it."""
        raise NotImplementedError


class WireCall(ModelCall):
    """An HTTP request to a model that is recorded as a model call of its own."""

    def __init__(self, call: LLMCall, describe: Describe, ambient: context.Context, begun: list[Scope]) -> None:
        if tracer.other_spans is not None:
            self._enclosing_library = tracer.other_spans.note_request(ambient, call)
        self.response_headers: dict[str, str] = {}
        super().__init__(call, describe, ambient, begun)

    @property
    def is_durable(self) -> bool:
        """Whether the run commits each step to its journal."""
        return self._run.journal.is_durable

    def commit_so_far(self) -> None:
        """Put in the journal what has come of a stream that is still open."""
        self._record_headers()
        self.record_so_far()
        self._run.journal.commit()

    def _record_headers(self) -> None:
        if self.response_headers:
            headers = conversation.of_headers(self.snapshotter, self.response_headers)
            self._run.describe_model_call(self._node, self.call, headers)

    def _record_answer(self, result: object, has_succeeded: bool) -> None:
        super()._record_answer(result, has_succeeded)
        answer = self._reconciled.answer
        if not self.hides_request:  # a reply may repeat its request
            with suppress(RecursionError):
                wire = conversation.of_wire(self.snapshotter, answer, self.call.is_reply_masked())
                self._run.describe_model_call(self._node, self.call, wire)
        self._record_headers()
        answer.make_wire = None  # frees the events

    def _reply_text(self, result: object, answer_json: str | None, has_succeeded: bool) -> tuple[object, str]:
        if answer_json is None or self.call.operation != "chat":
            return None, "null"
        return self._reconciled.answer.text, answer_json

    def _checked_usage(self, usage: Usage) -> Usage:
        return usage  # the reader of its wire format has made it

    def _as_seen_from(self, outer: ModelCall) -> Inside:
        return InnerRequest(
            is_same_caller=outer.caller is self.caller,
            has_failed=bool(self.call.error),
            has_usage=self.call.usage is not None,
        )


class HeldRequest(Protocol):
    """The latest HTTP request inside a `Runtime`'s call. It has no record yet, as it may prove to be that call."""

    def observation(self) -> WireObservation:
        """Return what has gone over the wire so far."""

    def start_own_call(self) -> None:
        """Record the request as a model call of its own."""


class RuntimeCall(ModelCall):
    """A model call that a `Runtime` makes. See `ModelCall` for the first four arguments.

    Args:
        hides_request: whether the model is sent values that must stay out of files.
        tool_secrets: what is secret in the arguments of the tools that the model is offered.
    """

    def __init__(
        self,
        call: LLMCall,
        describe: Describe,
        ambient: context.Context,
        begun: list[Scope],
        hides_request: bool,
        tool_secrets: conversation.ToolSecrets,
    ) -> None:
        self.hides_request = hides_request
        self._tool_secrets = tool_secrets
        self._chunks: Yields | None = None
        self._held_request: HeldRequest | None = None
        super().__init__(call, describe, ambient, begun)

    def hold(self, request: HeldRequest) -> None:
        """Hold an HTTP request that begins inside this call. The request before it gets a record of its own."""
        earlier = self._held_request
        self._held_request = request
        if earlier is not None:
            earlier.start_own_call()

    def reported(self, reply: Reply) -> None:
        """Keep what a stream has said of itself so far. Its counts are cumulative."""
        self._latest_reply = reply
        with recording:
            self._note_first_chunk()

    def yielded(self, item: Any) -> None:
        sizes = self.call.chunk_sizes
        if sizes is None:
            return
        with recording:
            self._note_first_chunk()
            if len(sizes) < MAX_CHUNKS:
                sizes.append(len(item))
            if self._chunks is None:
                self._chunks = Yields(self.snapshotter.with_keeper(None))
            self._chunks.add(item)

    def _note_first_chunk(self) -> None:
        call = self.call
        if call.first_chunk_ms is None and call.chunk_sizes is not None:
            call.first_chunk_ms = round((self._now() - call.start_time) * 1000, 3)

    def _take_wire_answer(self) -> Answer | None:
        """Return the answer on the wire, after giving the held request its own record or making it this call's.

        A `Runtime` that follows the provider's answer itself needs nothing from the held request.
        """
        request = self._held_request
        self._held_request = None
        if request is not None and is_split(self._inside):
            request.start_own_call()
        elif request is not None and self._get_answer is None:
            observation = request.observation()
            self._record_request(observation)
            return observation.answer
        return super()._take_wire_answer()

    def _record_request(self, wire: WireObservation) -> None:
        """Add to this call's record what its HTTP request shows: the server, the wire format and the prompt."""
        call = self.call
        self.set_server(wire.host, wire.port)
        call.reused = wire.reused
        if call.api:  # the `Runtime` has described its request in full
            return
        call.api = wire.api
        if call.provider == "custom":
            call.provider = wire.provider
        if not self.hides_request:
            snapshots = conversation.of_prompt(self.snapshotter, self._additions(wire.prompt))
            self._run.describe_model_call(self._node, call, snapshots)

    def _additions(self, sent: Prompt) -> Prompt:
        """Return what to record of the prompt that was sent. The `Runtime`'s response format and conversation stay."""
        settings = sent.settings
        options = self.call.settings
        if options:  # a replay sends no request, so it has only these to compare
            settings = {**settings, RUNTIME_OPTIONS: options}
        additions = dataclasses.replace(sent, settings=settings, response_format=None)
        if self.call.turn:
            return dataclasses.replace(additions, messages=[], tools=[])
        return additions

    def _reply_text(self, result: object, answer_json: str | None, has_succeeded: bool) -> tuple[object, str]:
        if self.call.chunk_sizes is None:
            text = result.text if isinstance(result, Reply) else result
            return text, self.snapshotter.with_keeper(None).value(text)
        if self._chunks is not None:
            text, json = self._chunks.result()
            if text:
                return text, json
        return ("", '""') if has_succeeded else (None, "null")

    def _checked_usage(self, usage: Usage) -> Usage:
        """Validate the application's own usage. A count of the wrong type would make the saved file unreadable."""
        known = {name: value for name, value in vars(usage).items() if value is not None}
        decoded = msgspec.json.decode(encode(known), type=Usage)
        return dataclasses.replace(decoded)  # which sets the defaults too

    def _as_seen_from(self, outer: ModelCall) -> Inside:
        return InnerRuntimeCall(total(self.call.usage, usage_handed_on(self._inside)))


def _placeholder_node(run: Run) -> Node:
    """Make a node that nobody sees, for a call outside any decorated function. Such a call has a span, but no file."""
    node = Node.of_record(CallRecord(), None, run.settings.capture)
    node.live = Live(run=run)
    return node
