"""`LLMCall`, the record of one call of a model."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Annotated, Any, Literal

from typing_extensions import Self

from agentic._secrets import CUT, MARK
from agentic._tree.fields import Fact, fact, policies_of, user_text
from agentic._tree.messages import Message, Part, text_part
from agentic._tree.usage import Usage
from agentic._values import Snapshot, encode

PENDING_REASONS = ("queued", "in_progress")
"""The finish reasons of a background request whose answer and tokens come with a later fetch."""
MAX_CHUNKS = 50_000
RUNTIME_OPTIONS = "runtime_options"
"""The key under which the `settings` of an SDK's request keep the options of the `Runtime` call that made it."""

_FREE_OPERATIONS = ("moderation", "count_tokens")
_PROMPT = user_text("prompt", is_masked_when_set=True)
_REPLY = user_text("reply", is_masked_when_set=True)
_NOT_SEARCHED = user_text(None, is_masked_when_set=True)


@dataclass(kw_only=True)
class ModelCallFields:
    """The fields of an `LLMCall`, each with its policy (see `fields.py`). All of them are saved."""

    model: Annotated[str, fact(searched_as="model")] = ""
    provider: Fact[str] = ""

    # The request and the answer. `LLMCall` keeps these as snapshots.
    system: Annotated[list[Any], _PROMPT] = field(default_factory=list)
    context: Annotated[str, _PROMPT] = ""
    content: Annotated[list[dict[str, Any]], _PROMPT] = field(default_factory=list)
    response_format: Annotated[Any, _NOT_SEARCHED] = None
    reply: Annotated[str | None, _REPLY] = None
    settings: Annotated[dict[str, Any], _NOT_SEARCHED] = field(default_factory=dict)
    tools: Annotated[list[Any], _NOT_SEARCHED] = field(default_factory=list)
    messages: Annotated[list[Any], _PROMPT] = field(default_factory=list)
    output: Annotated[list[Any], _REPLY] = field(default_factory=list)
    wire: Annotated[dict[str, Any], _NOT_SEARCHED] = field(default_factory=dict)
    """What the server sent beyond `output`, from which a rerun gives an SDK the same reply. See `_formats/wire.py`."""
    logprobs: Annotated[list[list[Any]], _NOT_SEARCHED] = field(default_factory=list)
    """The log probabilities that the slots of `wire` stand for. See `_formats/tokens.py`."""
    response_headers: Annotated[list[list[str]], _NOT_SEARCHED] = field(default_factory=list)
    """The name and value of each recorded header of the response. See `_formats/response_headers.py`."""

    session: Annotated[dict[str, Any] | None, user_text(None, is_masked_when_set=True, is_withheld=False)] = None
    """The `session()` around the call, if that isn't its node's."""
    status: Fact[str] = "running"
    error: Annotated[str, user_text(is_masked_when_set=True)] = ""
    error_type: Fact[str] = ""
    http_status: Fact[int | None] = None
    usage: Fact[Usage | None] = None
    response_model: Annotated[str | None, fact(searched_as="model")] = None
    response_id: Fact[str | None] = None
    finish_reason: Fact[str | None] = None
    start_time: Fact[float] = 0.0
    end_time: Fact[float] = 0.0
    first_chunk_ms: Fact[float | None] = None
    chunk_sizes: Annotated[list[int] | None, fact(is_withheld=True)] = None
    span_id: Fact[str] = ""
    parent_span_id: Fact[str] = ""
    within: Fact[str] = ""
    """The span id of the outermost call of the same node whose `Runtime` led to this one."""
    ends_seen: Fact[int] = 0
    """How many calls of the run had ended when the context was made."""
    turn: Fact[int] = 0
    """Its number, from 1, among the requests of a `Runtime`'s call with tools or a history. Otherwise 0."""
    source: Fact[Literal["runtime", "sdk", "span"]] = "runtime"
    """What saw the call: a `Runtime`, `instrument()`, or other instrumentation."""
    api: Fact[str] = ""
    server_address: Fact[str] = ""
    server_port: Fact[int | None] = None
    reused: Fact[str] = ""
    """In a replay or a recovery, the span id of the saved call that answered it. Its tokens then count nowhere."""
    diverged: Fact[str] = ""
    """In a fork, how the call differs from the saved run."""
    decorated_tools: Fact[list[str] | None] = None
    """The names, among the reply's tool calls, for which the process had a decorated function."""
    framework_tools: Fact[list[str] | None] = None
    """The names, among the reply's tool calls, of which a framework's integration would make a node."""
    hidden_digest: Annotated[str, fact(is_withheld=True)] = ""
    """The digests of what the record masks or cuts of the request, with spaces between. That of a secret is sealed."""


def _kept_as_snapshot(name: str, empty: Callable[[], Any]) -> Any:
    """A property that reads and writes the snapshot of this name. `empty` makes its value where there is none."""

    def read(call: "LLMCall") -> Any:
        return call.snapshots[name].value() if name in call.snapshots else empty()

    def write(call: "LLMCall", value: Any) -> None:
        call.set_snapshot(name, None if value == empty() else Snapshot.of(value))

    return property(read, write)


class LLMCall(ModelCallFields):
    """One call of a model, as it was recorded: bounded and redacted.

    The request and the answer are kept as snapshots, so each reading of such a field makes a new value.
    """

    snapshots: Mapping[str, Snapshot] = MappingProxyType({})
    """Those of the fields that aren't empty. The mapping is replaced and never changed, so a reader needs no lock."""

    system = _kept_as_snapshot("system", list)
    context = _kept_as_snapshot("context", str)
    tools = _kept_as_snapshot("tools", list)
    settings = _kept_as_snapshot("settings", dict)
    response_format = _kept_as_snapshot("response_format", lambda: None)
    reply = _kept_as_snapshot("reply", lambda: None)
    wire = _kept_as_snapshot("wire", dict)
    logprobs = _kept_as_snapshot("logprobs", list)
    response_headers = _kept_as_snapshot("response_headers", list)

    @property
    def messages(self) -> list[Any]:
        """The conversation that was sent. For a plain `Runtime` call, one message of its `context` and `content`."""
        if "messages" in self.snapshots:
            return self._list("messages")
        parts = [text_part(self.context)] if self.context else []
        parts += map(_part_of_block, self._list("content"))
        return [{"role": "user", "parts": parts}] if parts else []

    @messages.setter
    def messages(self, messages: list[Any]) -> None:
        self._set_list("messages", messages)

    @property
    def content(self) -> list[dict[str, Any]]:
        """The blocks that a `Runtime` was given. For any other call, the text of the last user message."""
        if "content" in self.snapshots:
            return self._list("content")
        for message in reversed(self._list("messages")):
            if isinstance(message, dict) and message.get("role") == "user":
                texts = [part for part in parts_of(message) if part.get("type") == "text"]
                return [{"type": "text", "text": part.get("content", "")} for part in texts]
        return []

    @content.setter
    def content(self, blocks: list[dict[str, Any]]) -> None:
        self._set_list("content", blocks)

    @property
    def output(self) -> list[Message]:
        """The model's messages. Where only the text is known, one message of its `reply`."""
        if "output" in self.snapshots:
            return self._list("output")
        reply = self.reply
        if reply is None:
            return []
        reason = self.finish_reason or ("stop" if self.status == "success" else "error")
        return [{"role": "assistant", "parts": [text_part(reply)], "finish_reason": reason}]

    @output.setter
    def output(self, messages: list[Message]) -> None:
        self._set_list("output", messages)

    @classmethod
    def of_saved(cls, plain_fields: Mapping[str, Any], snapshots: Mapping[str, Snapshot]) -> Self:
        """A call from a file. It skips `__init__`, which would encode each empty field."""
        call = cls.__new__(cls)
        vars(call).update(plain_fields)
        call.snapshots = snapshots
        return call

    @classmethod
    def without_content(cls, **plain_fields: Any) -> Self:
        """A call that has no request and no answer yet. It skips `__init__`, as `of_saved` does."""
        return cls.of_saved(_PLAIN_DEFAULTS | plain_fields, {})

    def json_of(self, name: str) -> str:
        """One field of the request or the answer, as JSON."""
        return self.snapshots[name].json() if name in self.snapshots else encode(getattr(self, name))

    def is_reply_masked(self) -> bool:
        """Whether the record masks or cuts any of the model's messages."""
        json = self.json_of("output")
        return MARK in json or CUT in json

    def set_snapshot(self, name: str, snapshot: Snapshot | None) -> None:
        """Set the snapshot of one field. None empties the field."""
        if snapshot is not None:
            self.snapshots = {**self.snapshots, name: snapshot}
        elif name in self.snapshots:
            self.snapshots = {other: kept for other, kept in self.snapshots.items() if other != name}

    def with_snapshots(self, snapshots: Mapping[str, Snapshot]) -> Self:
        """A copy with another request and answer."""
        other = copy.copy(self)
        other.snapshots = dict(snapshots)
        return other

    def follow_hidden_digest(self, current_digest: Callable[[], str]) -> None:
        """Have each copy of the call take its `hidden_digest` from this function.

        A view makes a copy once the run has learnt another secret, which the digest may cover.
        """
        vars(self)["_current_digest"] = current_digest

    @property
    def operation(self) -> str:
        """What was asked of the model: "chat", "embeddings", "moderation" or "count_tokens"."""
        return operation_of(self.api)

    @property
    def model_name(self) -> str:
        """The name by which a total refers to this call's model."""
        return self.model or self.response_model or "a model"

    def spent(self) -> Usage | None:
        """What the call took when it was really made. Where the cost is unknown, the result says why."""
        usage = self.usage
        if usage is None:
            if is_free_api(self.api):
                return None
            if self.finish_reason in PENDING_REASONS and self.api.startswith("openai.responses"):
                return None  # a background response is counted when it is fetched
            has_opened_stream = self.chunk_sizes is not None and self.response_id is not None
            has_answer = self.status == "success" or self.first_chunk_ms is not None or has_opened_stream
            return Usage(missing_tokens=(self.model_name,)) if has_answer else None
        if usage.cost is None and not usage.missing_prices and not usage.missing_tokens:
            return replace(usage, missing_prices=(self.model_name,))
        return usage

    def counted(self) -> Usage | None:
        """What the call adds to a total, which is nothing if it was answered from a saved run."""
        return Usage(cost=0.0) if self.reused else self.spent()

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle has no tie to the live run."""
        state = vars(self).copy()
        current_digest = state.pop("_current_digest", None)
        if current_digest is not None:
            state["hidden_digest"] = current_digest()
        return state

    def _list(self, name: str) -> list[Any]:
        items: list[Any] = self.snapshots[name].value() if name in self.snapshots else []
        return items

    def _set_list(self, name: str, items: list[Any]) -> None:
        self.set_snapshot(name, Snapshot.of(items) if items else None)


MODEL_CALL_POLICIES = policies_of(ModelCallFields)
CONTENT_FIELDS = tuple(name for name in MODEL_CALL_POLICIES if isinstance(vars(LLMCall).get(name), property))
"""The fields that are kept as snapshots."""
EMPTY_CALL = LLMCall()
"""It has each field's default."""
_PLAIN_DEFAULTS = vars(LLMCall())


def parts_of(message: Any) -> list[Part]:
    """The parts of a recorded message. A cut or a mask may have left a text in place of the message or of a part."""
    parts = message.get("parts", []) if isinstance(message, dict) else message
    listed = parts if isinstance(parts, list) else [parts]
    return [part if isinstance(part, dict) else text_part(str(part)) for part in listed]


def _part_of_block(block: dict[str, Any]) -> Part:
    if block.get("type") == "text":
        return text_part(block.get("text", ""))
    if "path" in block:
        return {"type": "uri", "modality": block.get("type"), "uri": block["path"]}
    return block


def is_free_api(api: str) -> bool:
    """Whether a provider charges nothing for requests in a wire format, so that no total and no budget counts them."""
    return api.endswith(_FREE_OPERATIONS)


def operation_of(api: str) -> str:
    """Return what a wire format asks of a model, by the GenAI conventions' name where they have one."""
    ending = api.rpartition(".")[2]
    return ending if ending == "embeddings" or ending in _FREE_OPERATIONS else "chat"
