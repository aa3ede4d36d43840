"""The one form of a conversation, whichever provider it was held with. It follows the GenAI conventions.

A message is `{"role": "system" | "user" | "assistant" | "tool", "parts": [...]}`, and a reply's has a
`finish_reason` too. A part is one of these:

    {"type": "text", "content": ...}
    {"type": "reasoning", "content": ...}
    {"type": "tool_call", "id": ..., "name": ..., "arguments": ...}
    {"type": "tool_call_response", "id": ..., "response": ...}
    {"type": "media", "modality": ..., "mime_type": ..., "size": ..., "sha256": ...}
    {"type": "uri", "modality": ..., "uri": ...}
    {"type": "other", "value": ...}

Whatever else the provider put on a message or a part, such as the signature of its reasoning, is under `extra`.
The bytes of a media part are in a file of their own. A replay puts them under `data`, in base64, for the writers.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agentic._tree.usage import Reply, Usage
from agentic._values import media
from agentic_exporters.support.interruptions import raise_if_interruption

Part = dict[str, Any]
Message = dict[str, Any]
_MAX_DIGESTS = 2000
# The size, the hash and the type of base64 texts, as a conversation sends its pictures again at each turn.
_digests: dict[tuple[int, int], tuple[int, str, str | None]] = {}
EMBEDDING = "embedding"
"""The modality of packed vectors, which are kept as media though their first bytes show no type."""


@dataclass(kw_only=True)
class Prompt:
    """A request to a model in the provider-neutral form, before it is masked."""

    model: str = ""
    system: list[Part] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    tools: list[dict[str, Any]] = field(default_factory=list)
    """A function is `{"type": "function", "name", "description", "parameters"}`. A provider's own is as it was sent."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The rest of the request. Those that the conventions name have that name, such as `max_tokens`."""
    response_format: Any = None
    is_stream: bool = False


@dataclass(kw_only=True)
class Answer:
    """A model's answer so far in the provider-neutral form, before it is masked."""

    output: list[Message] = field(default_factory=list)
    """A message for each choice."""
    usage: Usage | None = None
    model: str | None = None
    id: str | None = None
    finish_reason: str | None = None
    """`stop`, `length`, `tool_call`, `content_filter`, `error`, or the provider's own word. None until it ends."""
    refusal: str | None = None
    """The reason, or an empty string, if the model or a filter declined to answer."""
    error: str | None = None
    """Why the reply is unusable, though its HTTP status was a success."""
    billing: dict[str, Any] = field(default_factory=dict)
    """What else decides the price. Each key is optional.

    - `service_tier` and `speed`: the provider's words for them.
    - `charged`: the cost that the server reports, in its own unit.
    - `advisors`: a list of `Advisor`. `usage` includes their tokens.
    - `web_searches`, `storage_searches` and `image_generations`: how often the provider ran these tools of its own.
    - Parts of `usage` with a rate of their own, as `genai-prices` names them: `output_image_tokens`, for example.
    """
    make_wire: Callable[[], dict[str, Any] | None] | None = field(default=None, compare=False, repr=False)
    """Returns the reply as the server sent it, for `LLMCall.wire`. Only an answer that was read from bytes has it."""

    @property
    def has_begun(self) -> bool:
        """Whether the model has produced anything. A stream's opening event, with only ids and a role, is nothing."""
        return self.finish_reason is not None or any(message["parts"] for message in self.output)

    @property
    def text(self) -> str:
        """The text of the first choice."""
        return text_of(self.output[0]["parts"]) if self.output else ""


@dataclass(frozen=True)
class WholeReply(Reply):
    """A reply with the message that it came in, whose reasoning the provider may want back."""

    message: Message = field(default_factory=dict, compare=False, repr=False)


def whole_reply(text: str, answer: Answer) -> WholeReply:
    """Make the `Reply` that a provider's `Runtime` returns for an answer."""
    message = answer.output[0] if answer.output else {}
    calls = [
        {name: part.get(name) for name in ("id", "name", "arguments")}
        for part in message.get("parts", ())
        if part.get("type") == "tool_call"
    ]
    return WholeReply(text, answer.usage, answer.model, answer.finish_reason, answer.id, tuple(calls), message)


def message_of(reply: Reply) -> Message:
    """Return a `Runtime`'s reply as an assistant's message."""
    if isinstance(reply, WholeReply) and reply.message:
        return reply.message
    parts = [text_part(reply.text)] if reply.text else []
    parts += (tool_call_part(call.get("id"), call["name"], call.get("arguments", {})) for call in reply.tool_calls)
    reason = reply.finish_reason or ("tool_call" if reply.tool_calls else "stop")
    return {"role": "assistant", "parts": parts, "finish_reason": reason}


def text_part(text: str) -> Part:
    return {"type": "text", "content": text}


def text_of(parts: list[Part]) -> str:
    """Return the text parts joined together."""
    return "".join(str(part.get("content", "")) for part in parts if part.get("type") == "text")


def tool_call_part(id: str | None, name: str | None, arguments: Any) -> Part:
    """Make the part for a tool call. JSON text is parsed, so that a secret among the arguments is known by its name."""
    return {"type": "tool_call", "id": id, "name": name, "arguments": parsed_arguments(arguments)}


def parsed_arguments(arguments: Any) -> Any:
    """Parse JSON text. Anything else, such as a text that was cut short, is returned as it is."""
    try:
        return msgspec.json.decode(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise_if_interruption()
        return arguments


def media_part(modality: str, mime_type: str | None, encoded: str) -> Part:
    """Make the part for inline media in base64. It has only the type, the size and a hash.

    If the bytes are really media, they are offered to the run that records the part. Anything else could hold a secret.
    """
    key = (len(encoded), hash(encoded))
    known = _digests.get(key)
    if known is None:
        if len(_digests) >= _MAX_DIGESTS:
            _digests.clear()
        known = _digests[key] = _measured(encoded)
    size, digest, real_type = known
    if real_type is not None or (modality == EMBEDDING and size):
        media.offers.add(media.Media(digest, size, real_type or "", "base64", encoded))
    return {"type": "media", "modality": modality, "mime_type": mime_type, "size": size, "sha256": digest}


def _measured(encoded: str) -> tuple[int, str, str | None]:
    """Return the size and the hash of a base64 text's bytes, and their MIME type if they are media."""
    try:
        data = media.decoded(encoded)
    except ValueError:
        raise_if_interruption()
        data = encoded.encode(errors="replace")
        return len(data), hashlib.sha256(data).hexdigest(), None
    is_whole = "=" not in encoded.rstrip("=\r\n")  # decoding may stop at padding
    return len(data), hashlib.sha256(data).hexdigest(), media.type_of(data) if is_whole else None


def url_part(modality: str, url: str) -> Part:
    """Make the part for a link, or for the media in a `data:` URL."""
    if not url.startswith("data:"):
        return {"type": "uri", "modality": modality, "uri": url}
    head, _, encoded = url.partition(",")
    part = media_part(modality, head.removeprefix("data:").partition(";")[0] or None, encoded)
    if head.endswith(";base64"):
        return part
    # Read as base64, two texts that differ in punctuation have one hash.
    return with_more_extra(part, {"url_sha256": hashlib.sha256(url.encode(errors="replace")).hexdigest()})


def with_more_extra(part: Part, extra: dict[str, Any]) -> Part:
    """Return the part with these fields added to its `extra`."""
    return {**part, "extra": {**part.get("extra", {}), **extra}} if extra else part
