"""Gives a recorded model call's reply or failure again: to a `Runtime`, or to an SDK as an HTTP response."""

from collections.abc import Callable, Iterator
from typing import Any

from agentic._formats.base import ReplyBytes
from agentic._formats.registry import write_reply
from agentic._formats.wire_replay import needs_logprobs, write_wire
from agentic._formats.writing import pieces_of
from agentic._integrations.exchange import HTTPError, ReplyError
from agentic._replay.errors import NotRestorable
from agentic._replay.media import media_parts, with_media_data
from agentic._replay.saved_errors import rebuild, was_cancelled
from agentic._runtime.intercept import Response, calling_sdk
from agentic._secrets import CUT, MARK
from agentic._tracing.spending import refuse_again, was_refused
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall, parts_of
from agentic._tree.messages import EMBEDDING, Answer, Message, Part, whole_reply
from agentic._tree.node import Node
from agentic._tree.usage import Reply, total
from agentic_exporters.support.interruptions import raise_if_interruption

Fail = Callable[[str], BaseException]
"""Makes the error with which a policy stops, from a description of the problem."""
_GRACE = 5.0  # seconds to wait for a cancellation, beyond the recorded call's duration
_MAX_SDK_DELAY = 120.0  # seconds. Asked to wait longer than this, an SDK may give up instead
_MEDIA_WITHOUT_WIRE = "the reply had media in it, and wasn't recorded in a form that gives those back"
_TRACER_FRAME = True


def await_cancelling(saved: Node | LLMCall) -> Waiting[None]:
    """Wait long enough for whatever cancelled a saved call, such as a timeout, to cancel the live one."""
    yield saved.end_time - saved.start_time + _GRACE


def tool_ending(saved: Node, turn: Waiting[None], fail: Fail) -> Waiting[None]:
    """Wait until an answered tool may end. Fail if the saved call never came to its end."""
    if was_cancelled(saved):
        yield from await_cancelling(saved)
        raise fail("the recorded call was cancelled, and this one was not")
    if saved.record.closed_early:
        raise fail("the recorded generator was closed here, so it has no more")
    yield from turn


def finish_reason(call: LLMCall) -> str | None:
    """Return why the model ended a saved reply, or None unless the whole reply came.

    A journal may have the whole reply of a stream that wasn't closed yet.
    """
    if call.status == "running" and "output" in call.snapshots:
        return next((message.get("finish_reason") for message in call.output if isinstance(message, dict)), None)
    return None if call.finish_reason == "abandoned" else call.finish_reason


def what_is_missing(call: LLMCall, caller: Node) -> str | None:
    """Return why a recorded reply can't stand for the real one, or None. A mask in the reply is judged elsewhere."""
    for text in (call.reply or "", call.json_of("output")):
        at = text.find(CUT)
        if at >= 0:
            return (
                "the recorded reply was cut; record it again with a higher max_value_bytes\n"
                f"-{text[max(at - 60, 0) : at + 60]}"
            )
    parts = [part for message in call.output for part in parts_of(message)]
    if call.source == "sdk" and media_parts(call.output):
        try:
            output = with_media_data(caller, call.output)
        except NotRestorable as problem:
            return f"the reply had media in it, and {problem}"
        if _needs_wire(output) and _from_wire(call, output) is None:
            return _MEDIA_WITHOUT_WIRE
    if _has_lost_logprobs(call):
        return (
            "its log probabilities weren't saved: they were over 8 MiB, or spelled a text that the reply doesn't have"
        )
    if any(part.get("arguments") == MARK for part in parts):
        return "it calls a tool whose arguments were left out of the record"
    if any(map(_has_masked_type, parts)):
        return "a part of the reply is masked whole, as when `redact` names the request that holds it"
    return None


def _logprobs_of(call: LLMCall) -> list[list[Any]]:
    """Return a call's log probabilities, if they were saved whole."""
    saved = call.snapshots.get("logprobs")
    return [] if saved is None or saved.has_gaps() or CUT in saved.json() else call.logprobs


def _has_lost_logprobs(call: LLMCall) -> bool:
    """Whether the request asked for log probabilities that the record lacks, although the reply isn't masked."""
    if "logprobs" not in call.json_of("settings").lower() or call.is_reply_masked():
        return False
    return needs_logprobs(call.wire) and not _logprobs_of(call)


def _has_masked_type(part: Part) -> bool:
    """Whether a part in the provider's own form has lost its `type`, without which no SDK can read it."""
    value = part.get("value")
    return isinstance(value, dict) and value.get("type") == MARK


def _needs_wire(output: list[Message]) -> bool:
    """Whether a reply has media that a format's writer would leave out. The writers give only vectors back."""
    return any(part.get("modality") != EMBEDDING for part in media_parts(output))


class Playback:
    """The `RecordedAnswer` that gives a recorded model call's outcome again.

    `caller` is the saved call that made it, `turn` waits until it may end, and `fail` makes the policy's error.
    """

    def __init__(self, call: LLMCall, caller: Node, turn: Waiting[None], fail: Fail) -> None:
        self._call = call
        self._caller = caller
        self._turn = turn
        self._fail = fail
        self._usage = call.usage
        for inner in caller.llm_calls:  # the calls that this one led to won't be made
            if inner.within == call.span_id:
                self._usage = total(self._usage, inner.usage)

    def reply(self) -> Waiting[Reply]:
        yield from self._ending()
        self._raise_failure()
        return self._reply(self._call.reply or "")

    def pieces(self) -> Iterator[str | Reply | float]:
        yield self._reply("")
        yield from pieces_of(self._call.reply or "", self._call.chunk_sizes or [])
        yield from self._ending()
        self._raise_failure()

    def response(self, url: str, is_stream: bool) -> Waiting[Response]:
        call = self._call
        try:
            output = with_media_data(self._caller, call.output)
        except NotRestorable as problem:
            raise self._fail(f"the reply had media in it, and {problem}") from None
        as_sent = _as_sent(call, output, url, is_stream)
        if as_sent is None and _needs_wire(output):
            raise self._fail(_MEDIA_WITHOUT_WIRE)
        has_reply = as_sent is not None or "output" in call.snapshots
        if not (is_stream and has_reply):
            yield from self._ending()
        if call.error_type == HTTPError.__name__ and call.http_status is not None:
            return self._error_response(call.http_status, call.error.partition(" ")[2])
        if not has_reply:
            if call.error_type == ReplyError.__name__:
                return self._error_response(200, call.error.partition(": ")[2])
            self._raise_failure()
        content_type, chunks = as_sent or self._written(output, url, is_stream)
        is_whole = finish_reason(call) is not None
        body = self._stream(chunks, is_whole) if is_stream and has_reply else iter(chunks)
        return Response(200, {**self._headers(), "content-type": content_type}, body)

    def _headers(self) -> dict[str, str]:
        """Return the recorded headers, without any that was masked."""
        return {name: value for name, value in self._call.response_headers if MARK not in value}

    def _error_response(self, status: int, text: str) -> Response:
        """Return an error's HTTP response, with a header by which an SDK that retries it needn't wait."""
        is_json = text.startswith(("{", "[")) and text.endswith(("}", "]"))
        headers = self._headers()
        headers["content-type"] = "application/json" if is_json else "text/plain"
        is_read_by_program = "retry-after-ms" in headers and not calling_sdk()
        if not is_read_by_program and not self._was_delay_refused(_retry_delay(headers)):
            headers["retry-after-ms"] = "1"
        return Response(status, headers, iter([text.encode()]))

    def _was_delay_refused(self, delay: float) -> bool:
        """Whether the server asked for a long delay, which the saved run didn't wait out. An SDK must see it again."""
        retry_time = self._call.end_time + delay
        return delay > _MAX_SDK_DELAY and all(call.start_time < retry_time for call in self._caller.llm_calls)

    def _written(self, output: list[Message], url: str, is_stream: bool) -> ReplyBytes:
        """Return the reply as its format's writer makes it from `output` alone."""
        call = self._call
        answer = Answer(output=output, usage=self._usage, model=call.response_model, id=call.response_id)
        answer.finish_reason = finish_reason(call)
        answer.error = call.error if answer.finish_reason == "error" else None
        return write_reply(call.api, url, answer, (call.chunk_sizes or []) if is_stream else None)

    def _stream(self, chunks: list[bytes], is_whole: bool) -> Iterator[bytes | float]:
        """Yield a stream's chunks. An SDK stops at the last event, so a whole stream takes its turn before that."""
        if is_whole:
            yield from chunks[:-1]
            yield from self._turn
            yield from chunks[-1:]
            return
        yield from chunks
        yield from self._ending()
        if self._call.error_type != ReplyError.__name__:
            self._raise_failure()

    def _reply(self, text: str) -> Reply:
        call = self._call
        answer = Answer(output=call.output, usage=self._usage, model=call.response_model, id=call.response_id)
        answer.finish_reason = call.finish_reason
        return whole_reply(text, answer)

    def _ending(self) -> Waiting[None]:
        """Wait until the call may end. Fail if the recorded call never came to an end."""
        call = self._call
        if was_cancelled(call):
            yield from await_cancelling(call)
            raise self._fail("the recorded call was cancelled, and this one was not")
        if call.status == "running" and not finish_reason(call):
            raise self._fail("the saved run stops during this call")
        if call.finish_reason == "abandoned":
            raise self._fail("the recorded stream was abandoned here, so it has no more")
        yield 0.0  # as a real call lets the other tasks run
        yield from self._turn

    def _raise_failure(self) -> None:
        if was_refused(self._call):
            raise refuse_again(self._call.error)
        if self._call.status not in ("success", "running"):
            raise rebuild(self._call)


def _from_wire(call: LLMCall, output: list[Message]) -> ReplyBytes | None:
    """Return the reply as the server sent it, or None if the call has no whole `wire`."""
    wire = call.snapshots.get("wire")
    if wire is None or wire.has_gaps() or CUT in wire.json():
        return None
    if call.error and call.error_type != ReplyError.__name__ and finish_reason(call):
        return None  # the connection broke after the model's last word, so the closing events are missing
    try:
        return write_wire(wire.value(), output, _logprobs_of(call))
    except (LookupError, TypeError, ValueError, AttributeError):
        raise_if_interruption()
        return None


def _as_sent(call: LLMCall, output: list[Message], url: str, is_stream: bool) -> ReplyBytes | None:
    """Return the reply as the server sent it, or None if the call has no whole `wire` that suits this request."""
    reply = _from_wire(call, output) if is_stream == (call.chunk_sizes is not None) else None
    if reply is None:
        return None
    # One format may be framed in several ways, as on Bedrock, and the URL says which the client expects.
    is_framed_for_url = reply.content_type == write_reply(call.api, url, Answer(), []).content_type
    return reply if is_framed_for_url or not is_stream else None


def _retry_delay(headers: dict[str, str]) -> float:
    """Return the seconds that a response asks its client to wait, or 0 if it gives no number."""
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        return float(headers.get("retry-after", 0))
    except ValueError:
        raise_if_interruption()
        return 0.0
