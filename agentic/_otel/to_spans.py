"""Writes a node or a model call to a span. Live export and `agentic send` both go through here."""

from collections.abc import Callable
from typing import Any, Protocol

from opentelemetry.trace import Link, SpanContext, Status, StatusCode

from agentic._otel import conventions, semconv
from agentic._tree.llm_call import LLMCall
from agentic._tree.marks import Marks, Score
from agentic._tree.messages import text_part
from agentic._tree.node import Node
from agentic._tree.record import Code
from agentic._tree.usage import Usage
from agentic._tree.view import shows_values, view, view_error, view_model_call, view_session
from agentic._values import Snapshot, decode, encode, fit, items_mark
from agentic._values.media import MIN_TEXT, without_embedded
from agentic_exporters.otlp.item import Draft

Attributes = dict[str, Any]
Constants = tuple[tuple[str, Any], ...]
_INPUT_IS_JSON = ((semconv.INPUT_TYPE, "application/json"),)
_OUTPUT_IS_JSON = ((semconv.OUTPUT_TYPE, "application/json"),)
_FEW_MESSAGES = 4
_MANY_MESSAGES = 256
_OPERATIONS = {
    "agent": ("invoke_agent", semconv.AGENT),
    "tool": ("execute_tool", semconv.TOOL),
    "retriever": ("retrieval", semconv.DATA_SOURCE),
}
_OPENINFERENCE_KINDS = {"function": "CHAIN", "retriever": "RETRIEVER"}  # Phoenix works the others out by itself


class Writable(Protocol):
    """The methods of a span that this module calls. A `Draft` has them too."""

    def set_attributes(self, attributes: Attributes, /) -> None: ...
    def set_status(self, status: Status, /) -> None: ...
    def add_event(self, name: str, attributes: Attributes, timestamp: int, /) -> None: ...


def nanoseconds(seconds: float) -> int:
    """Return a Unix time in nanoseconds, rounded to the microseconds that a float keeps of it."""
    return round(seconds * 1e6) * 1000


def bounded(text: str, limit: int) -> str:
    """Return the text cut to `limit` bytes."""
    if len(text) >= MIN_TEXT:
        text = without_embedded(text)
    return text if len(text) * 4 <= limit else str(decode(fit(encode(text), limit)))


def _fitted(json: str, limit: int, *filler: Callable[[str, int], Any]) -> str:
    """Return JSON as an attribute may have it: within the limit, and with no media, which can't be masked."""
    return fit(json if len(json) < MIN_TEXT else without_embedded(json), limit, *filler)


def link_to(trace_id: str, span_id: str) -> Link:
    return Link(SpanContext(int(trace_id or "0", 16), int(span_id or "0", 16), is_remote=False))


def opening(name: str, kind: str) -> tuple[str, Attributes | None]:
    """Return a span's name, and the attributes that a sampler should see. It is cheaper to set the rest at the end."""
    if kind not in _OPERATIONS:
        return name, None
    operation, key = _OPERATIONS[kind]
    return f"{operation} {name}", {semconv.OPERATION: operation, key: name}


def constants(kind: str, code: Code | None) -> Constants:
    """Return the attributes that are the same for every call of a function."""
    pairs = tuple(zip((semconv.FUNCTION, semconv.FILE, semconv.LINE), code or (), strict=False))
    if kind not in _OPENINFERENCE_KINDS:
        return pairs
    return (*pairs, (semconv.SPAN_KIND, _OPENINFERENCE_KINDS[kind]))


def session_attributes(session: dict[str, Any], limit: int, is_gen_ai: bool) -> Attributes:
    """Return the attributes of a session.

    Jaeger draws any span with a `gen_ai.*` attribute as a GenAI span, so only GenAI spans get the conversation's id.
    """
    names = (semconv.CONVERSATION, semconv.SESSION) if is_gen_ai else (semconv.SESSION,)
    attributes: Attributes = dict.fromkeys(names, bounded(str(session.get("id")), limit))
    if session.get("user") is not None:
        attributes[semconv.USER] = bounded(str(session["user"]), limit)
    # The SDK keeps 128 attributes, and drops the rest.
    for key, value in list((session.get("metadata") or {}).items())[:64]:
        attributes[semconv.METADATA + key] = _attribute(value, limit)
    return attributes


def _attribute(value: object, limit: int) -> object:
    """Return a JSON value in a form that a backend can search by: a number, a bool or a text."""
    if type(value) in (bool, float) or (type(value) is int and abs(value) < 1 << 63):
        return value
    return bounded(value if type(value) is str else encode(value), limit)


def describe_call(span: Writable, node: Node, limit: int, constant: Constants) -> None:
    """Write a finished call to its span. `limit` bounds each attribute, and `constant` comes from `constants()`."""
    shown = view(node, "span")
    short = min(MIN_TEXT, limit // 4)  # a shorter text has no media, and needs no cut
    path = shown.path or node.path
    attributes: Attributes = {semconv.PATH: path if len(path) < short else bounded(path, limit)}
    if shown.prompt:
        docstring = shown.prompt if len(shown.prompt) < short else bounded(shown.prompt, limit)
        constant += ((semconv.DOCSTRING, docstring),)
    if shown.captured:
        arguments = shown.params.json()
        attributes[semconv.INPUT] = arguments if len(arguments) < short else _fitted(arguments, limit)
        constant += _INPUT_IS_JSON
        result = shown.output.json()
        if shown.status == "success" or result != "null":
            attributes[semconv.OUTPUT] = result if len(result) < short else _fitted(result, limit)
            constant += _OUTPUT_IS_JSON
    if shown.kind == "tool":
        tool_call = {
            semconv.TOOL_CALL_ID: bounded(shown.tool_call_id, limit),
            semconv.TOOL_ARGUMENTS: attributes.get(semconv.INPUT),
            semconv.TOOL_RESULT: attributes.get(semconv.OUTPUT),
        }
        attributes.update({key: value for key, value in tool_call.items() if value})
    if shown.reused:
        attributes[semconv.REUSED] = shown.reused
    if shown.session is not None:
        attributes.update(session_attributes(shown.session, limit, shown.kind in _OPERATIONS))
    if type(span) is Draft:
        span.constants = constant
        span.attributes = attributes
    else:
        span.set_attributes({**dict(constant), **attributes})
    if shown.marks is not None:
        _describe_marks(span, shown.marks, limit)
    if shown.status != "success":
        _describe_failure(span, node, view_error(node, "span"), shown.stacktrace, limit)


def _describe_marks(span: Writable, marks: Marks, limit: int) -> None:
    attributes = {semconv.ANNOTATION + name: _attribute(value, limit) for name, value in marks.annotations.items()}
    if marks.dropped_logs:
        attributes[semconv.DROPPED_LOGS] = marks.dropped_logs
    span.set_attributes(attributes)
    for line in marks.logs:
        event = {semconv.LOG_LEVEL: line.level, semconv.LOG_LOGGER: line.logger}
        event[semconv.LOG_MESSAGE] = bounded(line.message, limit)
        span.add_event(semconv.LOG_EVENT, event, nanoseconds(line.time))
    for score in marks.scores:
        span.add_event(semconv.SCORE_EVENT, _score_attributes(score, limit), nanoseconds(score.time))


def describe_later_score(span: Writable, score: Score, limit: int) -> None:
    """Write a score that came after its run to a span of its own: as an event, and for some backends as attributes."""
    attributes = _score_attributes(score, limit)
    span.set_attributes({**attributes, semconv.SPAN_KIND: "EVALUATOR"})
    span.add_event(semconv.SCORE_EVENT, attributes, nanoseconds(score.time))


def _score_attributes(score: Score, limit: int) -> Attributes:
    """Return the attributes of a score. A bool is both a number and a label."""
    attributes: Attributes = {semconv.SCORE_NAME: score.name}
    if not isinstance(score.value, str):
        attributes[semconv.SCORE_VALUE] = float(score.value)
    if isinstance(score.value, str | bool):
        attributes[semconv.SCORE_LABEL] = score.value if isinstance(score.value, str) else encode(score.value)
    if score.comment:
        attributes[semconv.SCORE_COMMENT] = bounded(score.comment, limit)
    return attributes


def chat_opening(call: LLMCall) -> tuple[str, Attributes]:
    """Return the name of a model call's span, and the attributes that a sampler should see."""
    attributes = {semconv.OPERATION: call.operation, semconv.PROVIDER: call.provider, semconv.REQUEST_MODEL: call.model}
    return f"{call.operation} {call.model}".rstrip(), attributes


def describe_chat(
    span: Writable, node: Node, call: LLMCall, session: dict[str, Any] | None, limit: int, tokens: bool = True
) -> None:
    """Write a model call to its span. It gets no `input.value` or `output.value`: Langfuse would hide the messages."""
    is_stream = call.chunk_sizes is not None
    output_type = conventions.output_type(call)
    finish_reasons = tuple(bounded(reason, 256) for reason in conventions.finish_reasons(call))
    call = view_model_call(node, call, "span")
    known: Attributes = {
        semconv.RESPONSE_MODEL: call.response_model,
        semconv.RESPONSE_ID: call.response_id,
        semconv.FINISH_REASONS: finish_reasons or None,
        semconv.STREAM: is_stream or None,
        semconv.FIRST_CHUNK: None if call.first_chunk_ms is None else call.first_chunk_ms / 1000,
        semconv.OUTPUT_KIND: output_type,
        semconv.SERVER: call.server_address or None,
        semconv.PORT: call.server_port,
        semconv.REUSED: call.reused or None,
    }
    attributes = {key: value for key, value in known.items() if value is not None}
    if call.usage is not None and not call.reused:
        attributes.update(_usage_attributes(call.usage, tokens))
    if shows_values(node, "span"):
        attributes.update(_conversation(call, limit))
    if session is not None:
        attributes.update(session_attributes(view_session(session, node.live.run), limit, is_gen_ai=True))
    span.set_attributes(attributes)
    if call.status != "success":
        _describe_failure(span, call, call.error, "", limit)


def _usage_attributes(usage: Usage, is_ours_to_report: bool) -> Attributes:
    """Return a model call's cost, and its `gen_ai.usage.*` unless another span has those. Backends add them up."""
    attributes: Attributes = {}
    if usage.cost is not None:
        attributes[semconv.COST] = usage.cost
        if usage.is_estimate:
            attributes[semconv.COST_IS_ESTIMATE] = True
    if not is_ours_to_report:
        return attributes
    if usage.cost is not None:
        attributes[semconv.USAGE_COST] = usage.cost
    for field, names in semconv.USAGE.items():
        count = getattr(usage, field)
        if count or field in ("input_tokens", "output_tokens"):
            attributes[names[0]] = count
    return attributes


def _conversation(call: LLMCall, limit: int) -> Attributes:
    """Return the attributes that hold a model call's settings, prompt and reply."""
    attributes: Attributes = {}
    kept = call.snapshots
    settings = call.settings if "settings" in kept else {}
    for name, value in settings.items():
        if name in semconv.SETTINGS and (type(value) is float or (type(value) is int and abs(value) < 1 << 63)):
            attributes[semconv.SETTINGS[name]] = value
        elif name == "stop_sequences" and isinstance(value, list):
            attributes[semconv.SETTINGS[name]] = [bounded(str(stop), 256) for stop in value[:16]]
    if settings:
        attributes.update({name: bounded(text, 256) for name, text in conventions.text_settings(settings).items()})
    if "system" in kept:
        attributes[semconv.SYSTEM] = _fitted(
            kept["system"].json(), limit, lambda mark, depth: text_part(mark) if depth == 0 else mark
        )
    if "tools" in kept:
        attributes[semconv.TOOLS] = _fitted(conventions.named_tools(kept["tools"].json()), limit, _tool_filler)
    json = _input_messages(call, limit)
    if json != "[]":
        attributes[semconv.INPUT_MESSAGES] = json
    if call.source == "sdk" and call.finish_reason not in (None, "abandoned") and "output" in kept:
        attributes[semconv.OUTPUT_MESSAGES] = _fitted(conventions.messages(kept["output"].json()), limit, _filler)
        return attributes
    output = call.output
    if output:
        # Phoenix drops a message with no reason, such as that of an abandoned stream.
        reason = call.finish_reason or "error"
        messages = [message for message in output if type(message) is dict]
        ended = [message | {"finish_reason": message.get("finish_reason") or reason} for message in messages]
        attributes[semconv.OUTPUT_MESSAGES] = _fitted(conventions.messages(encode(ended)), limit, _filler)
    return attributes


def _filler(mark: str, depth: int) -> object:
    """Return the placeholder for what was cut from a conversation: a message, a part or plain text, by its depth."""
    if depth == 0:
        return {"role": "user", "parts": [text_part(mark)]}
    if depth == 2:
        return text_part(mark)
    return mark


def _tool_filler(mark: str, depth: int) -> object:
    """Return the placeholder for what was cut from a list of tools. One for whole tools needs a name, as they do."""
    return {"type": "function", "name": mark} if depth == 0 else mark


def _input_messages(call: LLMCall, limit: int) -> str:
    """Return a call's conversation, cut to the limit. Of a very long one, only the two ends are read."""
    kept = call.snapshots.get("messages")
    count = kept.item_count() if kept is not None and kept.is_long() else 0
    wanted = _MANY_MESSAGES
    while kept is not None and wanted < count:
        latest = _shortened(kept.items_between(count - wanted, count), limit)
        if sum(map(len, latest)) > limit:
            return _first_and_latest(_shortened(kept.items_between(0, 1), limit) + latest, count, limit)
        wanted *= 2

    json = call.json_of("messages")
    if len(json) <= limit:
        whole = conventions.messages(json)
        if len(whole) <= limit:
            return _fitted(whole, limit, _filler)
    messages = Snapshot(json).items()
    if len(messages) <= _FEW_MESSAGES:
        return _fitted(conventions.messages(json), limit, _filler)
    return _first_and_latest(_shortened(messages, limit), len(messages), limit)


def _shortened(messages: list[str], limit: int) -> list[str]:
    """Return each message cut to a quarter of the limit, as items of a list. One may have become several."""
    json = f"[{','.join(messages)}]"
    if max(map(len, messages)) * 4 <= limit // 4 and conventions.messages(without_embedded(json)) == json:
        return messages
    cut = (_fitted(message, limit // 4, lambda mark, depth: _filler(mark, depth + 1)) for message in messages)
    return [conventions.messages(f"[{message}]")[1:-1] for message in cut]


def _first_and_latest(messages: list[str], count: int, limit: int) -> str:
    """Return the message that set the task, and as many of the latest as fit. The conversation has `count` in all."""
    first = messages[0]
    gap = encode(_filler(items_mark(count), 0))
    free_bytes = limit - len(f"[{first},{gap}]".encode())
    latest = []
    for message in reversed(messages[1:]):
        free_bytes -= len(message.encode()) + 1
        if free_bytes < 0:
            break
        latest.append(message)
    start = [first] if len(latest) == count - 1 else [first, gap]
    return _fitted(f"[{','.join(start + latest[::-1])}]", limit, _filler)


def _describe_failure(span: Writable, failed: Node | LLMCall, message: str, stack: str, limit: int) -> None:
    if failed.status != "error":
        span.set_attributes({semconv.STATUS: failed.status})
        return
    message = bounded(message, limit)
    span.set_attributes({semconv.ERROR_TYPE: failed.error_type})
    span.set_status(Status(StatusCode.ERROR, message))
    event = {"exception.type": failed.error_type, "exception.message": message}
    if stack:
        event["exception.stacktrace"] = bounded(stack, limit)
    span.add_event("exception", event, nanoseconds(failed.end_time))
