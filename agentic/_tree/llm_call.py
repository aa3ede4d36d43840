"""The record of one call of a model."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from agentic._tree.messages import Message, Part, text_part
from agentic._tree.usage import Usage
from agentic._values import decode, encode
from agentic._values.parts import Stored, whole

MAX_CHUNKS = 50_000
RUNTIME_OPTIONS = "runtime_options"
"""The key under which the `settings` of an SDK's request keep the options of the `Runtime` call that made it."""
Snapshots = dict[str, Stored]
"""A call's content by the name of its field. An empty field isn't listed."""


@dataclass(kw_only=True)
class LLMCall:
    """One call of a model, as it was recorded: bounded and redacted.

    The request and the answer are kept as snapshots, so each reading of such a field makes a new value.
    """

    model: str = ""
    provider: str = ""
    context: str = ""
    content: list[dict[str, Any]] = field(default_factory=list)
    """The blocks that a `Runtime` was given; for another call, the text of the last user message."""
    response_format: Any = None
    reply: str | None = None
    status: str = "running"
    error: str = ""
    error_type: str = ""
    http_status: int | None = None
    usage: Usage | None = None
    response_model: str | None = None
    response_id: str | None = None
    finish_reason: str | None = None
    start_time: float = 0.0
    end_time: float = 0.0
    first_chunk_ms: float | None = None
    chunk_sizes: list[int] | None = None
    span_id: str = ""
    parent_span_id: str = ""
    within: str = ""
    """The span id of the outermost call of the same node whose `Runtime` led to this one."""
    ends_seen: int = 0
    """How many calls of the run had ended when the context was made."""
    turn: int = 0
    """Its number, from 1, among the requests of a `Runtime`'s call with tools or a history. Otherwise 0."""
    source: Literal["runtime", "sdk", "span"] = "runtime"
    """What saw it: a `Runtime`, `instrument()`, or other instrumentation."""
    api: str = ""
    server_address: str = ""
    server_port: int | None = None
    reused: str = ""
    """In a replay or a recovery, the span id of the call that it was answered from. It is then no spending."""
    decorated_tools: list[str] | None = None
    """The names, among the reply's tool calls, for which the process had a decorated function."""
    hidden_digest: str = ""
    """The digests of what the record masks or cuts of the request, with spaces between. That of a secret is sealed."""
    system: list[Any] = field(default_factory=list)
    messages: list[Any] = field(default_factory=list)
    tools: list[Any] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    output: list[Any] = field(default_factory=list)

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle has no tie to the live run."""
        state = vars(self).copy()
        if (current_digest := state.pop("_current_digest", None)) is not None:
            state["hidden_digest"] = current_digest()
        return state

    def counted(self) -> Usage | None:
        """What it adds to a total, which is nothing if it was answered from a record."""
        return Usage(cost=0.0) if self.reused else spent(self)


def spent(call: LLMCall) -> Usage | None:
    """What a call took when it was really made. A reply that came with no counts makes the cost unknown."""
    return call.usage or (Usage() if call.status == "success" or call.first_chunk_ms is not None else None)


def snapshots(call: LLMCall) -> Snapshots:
    """Never changed in place, so that a reader on another thread needs no lock."""
    found: Snapshots = vars(call).get("_snapshots", {})
    return found


def set_snapshots(call: LLMCall, new: Snapshots) -> None:
    vars(call)["_snapshots"] = new


def follow_hidden_digest(call: LLMCall, current_digest: Callable[[], str]) -> None:
    """Have each copy of the call take its `hidden_digest` from this function.

    A view makes a copy once the run has learnt another secret, which the digest may cover.
    """
    vars(call)["_current_digest"] = current_digest


def with_snapshots(call: LLMCall, new: Snapshots, error: str) -> LLMCall:
    """A copy with other content."""
    other = copy.copy(call)
    set_snapshots(other, new)
    other.error = error
    if not new:
        other.hidden_digest = ""
    return other


def snapshot(call: LLMCall, name: str) -> str:
    """One field of its content, as JSON."""
    stored = snapshots(call).get(name)
    return encode(getattr(call, name)) if stored is None else whole(stored)


def _messages_from_blocks(call: LLMCall) -> list[Message]:
    blocks = call.content if "content" in snapshots(call) else []
    parts = [text_part(context)] if (context := call.context) else []
    parts += map(_part, blocks)
    return [{"role": "user", "parts": parts}] if parts else []


def _part(block: dict[str, Any]) -> Part:
    if block.get("type") == "text":
        return text_part(block.get("text", ""))
    if "path" in block:
        return {"type": "uri", "modality": block.get("type"), "uri": block["path"]}
    return block


def _blocks_from_messages(call: LLMCall) -> list[dict[str, Any]]:
    for message in reversed(call.messages if "messages" in snapshots(call) else []):
        if isinstance(message, dict) and message.get("role") == "user":
            texts = [part for part in parts_of(message) if part.get("type") == "text"]
            return [{"type": "text", "text": part.get("content", "")} for part in texts]
    return []


def parts_of(message: Any) -> list[Part]:
    """The parts of a recorded message. A cut or a mask may have left a text in place of either."""
    parts = message.get("parts", []) if isinstance(message, dict) else message
    listed = parts if isinstance(parts, list) else [parts]
    return [part if isinstance(part, dict) else text_part(str(part)) for part in listed]


def _output_from_reply(call: LLMCall) -> list[Message]:
    if (reply := call.reply) is None:
        return []
    reason = call.finish_reason or ("stop" if call.status == "success" else "error")
    return [{"role": "assistant", "parts": [text_part(reply)], "finish_reason": reason}]


class _Content:
    """A field that is kept as a snapshot. Where there is none, it is empty or follows from the others."""

    def __init__(self, name: str, empty: Callable[[], Any], derive: Callable[[LLMCall], Any] | None = None) -> None:
        self._name, self._empty, self._derive, self._nothing = name, empty, derive, empty()

    def __get__(self, call: LLMCall | None, owner: type | None = None) -> Any:
        if call is not None and (stored := snapshots(call).get(self._name)) is not None:
            return decode(whole(stored))
        return self._empty() if call is None or self._derive is None else self._derive(call)

    def __set__(self, call: LLMCall, value: Any) -> None:
        if value != self._nothing:
            set_snapshots(call, {**snapshots(call), self._name: encode(value)})
        elif self._name in vars(call).get("_snapshots", ()):
            set_snapshots(call, {name: kept for name, kept in snapshots(call).items() if name != self._name})


CONTENT: dict[str, Any] = {
    "context": (str, None),
    "content": (list, _blocks_from_messages),
    "response_format": (type(None), None),
    "reply": (type(None), None),
    "system": (list, None),
    "messages": (list, _messages_from_blocks),
    "tools": (list, None),
    "settings": (dict, None),
    "output": (list, _output_from_reply),
}
"""The fields that may hold the application's values: how each is empty, and how it follows from the others."""
for _name, _declared in CONTENT.items():
    setattr(LLMCall, _name, _Content(_name, *_declared))
