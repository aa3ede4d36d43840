"""What a node or a model call says as a span. Live export and `agentic send` both go through here."""

from typing import Any, Protocol

from opentelemetry.trace import Status, StatusCode

from agentic._otel import semconv
from agentic._snapshot import decode, encode, fit
from agentic._tree.node import Code, Node
from agentic._tree.usage import LLMCall
from agentic._tree.view import shows_values, view, view_model_call, view_session

Attributes = dict[str, Any]
_JSON = "application/json"
_OPERATIONS = {"agent": ("invoke_agent", semconv.AGENT), "tool": ("execute_tool", semconv.TOOL)}


class Writable(Protocol):
    """The part of a span that is needed here."""

    def set_attributes(self, attributes: Attributes, /) -> None: ...
    def set_status(self, status: Status, /) -> None: ...
    def add_event(self, name: str, attributes: Attributes, timestamp: int, /) -> None: ...


def nanoseconds(seconds: float) -> int:
    """Whole microseconds, which is what a float keeps of a Unix time."""
    return round(seconds * 1e6) * 1000


def bounded(text: str, limit: int) -> str:
    return text if len(text) * 4 <= limit else str(decode(fit(encode(text), limit)))


def opening(name: str, kind: str) -> tuple[str, Attributes | None]:
    """A span's name, and what a sampler should see. The rest is set at the end, in one go, which is cheaper."""
    if kind not in _OPERATIONS:
        return name, None
    operation, key = _OPERATIONS[kind]
    return f"{operation} {name}", {semconv.OPERATION: operation, key: name}


def constants(kind: str, code: Code | None) -> Attributes:
    """The attributes that are the same for every call of a function."""
    attributes: Attributes = dict(zip((semconv.FUNCTION, semconv.FILE, semconv.LINE), code or (), strict=False))
    if kind not in _OPERATIONS:
        attributes[semconv.SPAN_KIND] = "CHAIN"  # Phoenix works the other kinds out by itself
    return attributes


def session_attributes(session: dict[str, Any], limit: int) -> Attributes:
    attributes = dict.fromkeys((semconv.CONVERSATION, semconv.SESSION), bounded(str(session.get("id")), limit))
    if session.get("user") is not None:
        attributes[semconv.USER] = bounded(str(session["user"]), limit)
    # The SDK keeps 128 attributes, and drops the rest.
    for key, value in list((session.get("metadata") or {}).items())[:64]:
        is_simple = type(value) in (bool, float) or (type(value) is int and abs(value) < 1 << 63)
        text = value if type(value) is str else encode(value)
        attributes[semconv.METADATA + key] = value if is_simple else bounded(text, limit)
    return attributes


def describe_call(span: Writable, node: Node, limit: int, constant: Attributes) -> None:
    shown = view(node, "span")
    attributes = constant.copy()
    attributes[semconv.PATH] = bounded(node.path, limit)
    if shown.doc:
        attributes[semconv.DOCSTRING] = bounded(shown.doc, limit)
    if shown.args is not None:
        attributes[semconv.INPUT], attributes[semconv.INPUT_TYPE] = fit(shown.args, limit), _JSON
    if shown.result is not None and (node.status == "success" or shown.result != "null"):
        attributes[semconv.OUTPUT], attributes[semconv.OUTPUT_TYPE] = fit(shown.result, limit), _JSON
    if shown.session is not None:
        attributes.update(session_attributes(shown.session, limit))
    span.set_attributes(attributes)
    if node.status != "success":
        _describe_failure(span, node, shown.error, shown.stack, limit)


def chat_opening(call: LLMCall) -> tuple[str, Attributes]:
    attributes = {semconv.OPERATION: "chat", semconv.PROVIDER: call.provider, semconv.REQUEST_MODEL: call.model}
    return f"chat {call.model}", attributes


def describe_chat(
    span: Writable, node: Node, call: LLMCall, session: dict[str, Any] | None, limit: int, tokens: bool = True
) -> None:
    """No `input.value` or `output.value` here: in Langfuse they would hide the messages."""
    is_stream, is_json = call.chunk_sizes is not None, call.response_format is not None
    call = view_model_call(node, call, "span")
    known: Attributes = {
        semconv.RESPONSE_MODEL: call.response_model,
        semconv.RESPONSE_ID: call.response_id,
        semconv.FINISH_REASONS: call.finish_reason and (call.finish_reason,),
        semconv.STREAM: is_stream or None,
        semconv.FIRST_CHUNK: None if call.first_chunk_ms is None else call.first_chunk_ms / 1000,
        semconv.OUTPUT_KIND: "json" if is_json else None,
        semconv.COST: call.usage and call.usage.cost,
    }
    attributes = {key: value for key, value in known.items() if value is not None}
    if call.usage is not None and tokens:
        for field, (names, _) in semconv.USAGE.items():
            if (count := getattr(call.usage, field)) or field in ("input_tokens", "output_tokens"):
                attributes.update(dict.fromkeys(names, count))
    if shows_values(node, "span"):
        parts = ([_text_part(call.context)] if call.context else []) + [_part(block) for block in call.content]
        attributes[semconv.INPUT_MESSAGES] = _messages({"role": "user", "parts": parts}, limit)
        if call.reply is not None:
            reason = call.finish_reason or ("stop" if call.status == "success" else "error")
            answer = {"role": "assistant", "parts": [_text_part(call.reply)], "finish_reason": reason}
            attributes[semconv.OUTPUT_MESSAGES] = _messages(answer, limit)
    if session is not None:
        attributes.update(session_attributes(view_session(session, node.live.run), limit))
    span.set_attributes(attributes)
    if call.status != "success":
        _describe_failure(span, call, call.error, "", limit)


def _text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "content": text}


def _part(block: dict[str, Any]) -> dict[str, Any]:
    if block.get("type") == "text":
        return _text_part(block.get("text", ""))
    if "path" in block:
        return {"type": "uri", "modality": block.get("type"), "uri": block["path"]}
    return block


def _messages(message: dict[str, Any], limit: int) -> str:
    return fit(encode([message]), limit, lambda mark, depth: _text_part(mark) if depth == 2 else mark)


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
