"""What the writers of all wire formats share: taking an answer apart, cutting its text, and encoding events."""

import base64
import json
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, pairwise

from agentic._formats.base import Json, ReplyBytes
from agentic._formats.fields import as_object
from agentic._tree.messages import Answer, Message, Part, parsed_arguments

DONE_EVENT = b"data: [DONE]\n\n"
_CONTENT_PARTS = ("text", "media", "uri", "other")
_BEDROCK_HEADERS = b"".join(
    struct.pack(">B", len(name)) + name + struct.pack(">BH", 7, len(value)) + value  # 7 is the type of a string
    for name, value in (
        (b":event-type", b"chunk"),
        (b":content-type", b"application/json"),
        (b":message-type", b"event"),
    )
)


class TextCutter:
    """Cuts a series of texts, taken as one text, into pieces of the given sizes. The last piece takes the rest."""

    def __init__(self, sizes: list[int]) -> None:
        self._cuts = sorted(set(accumulate(sizes[:-1])))
        self._position = 0

    def cut(self, text: str) -> list[str]:
        """Return the pieces of the next text. There is at least one."""
        start = self._position
        end = start + len(text)
        self._position = end
        cuts = self._cuts[bisect_right(self._cuts, start) : bisect_left(self._cuts, end)]
        return [text[low - start : high - start] for low, high in pairwise([start, *cuts, end])]


def pieces_of(text: str, sizes: list[int]) -> Iterator[str]:
    """Yield a text in pieces of these sizes. The last has the rest, as a mask may have changed the text's length."""
    at = 0
    for size in sizes[:-1]:
        yield text[at : at + size]
        at += size
    yield text[at:]


def first_message(answer: Answer) -> Message:
    """Return the answer's first choice, or an empty message if it has none."""
    if answer.output:
        return answer.output[0]
    return {"parts": [], "finish_reason": answer.finish_reason}


def writable_parts(message: Message) -> list[Part]:
    """Return a message's parts without its inline media, of which only a hash is recorded."""
    return [part for part in message["parts"] if part["type"] != "media"]


def extra_of(holder: Message | Part) -> Json:
    """Return a copy of the `extra` fields of a message or a part."""
    return dict(as_object(holder.get("extra")))


def pop_fields(fields: Json, *names: str) -> Json:
    """Remove the named fields, and return the ones that were present."""
    return {name: fields.pop(name) for name in names if name in fields}


def provider_finish_reason(message: Message, field: str, reasons: Mapping[str, str]) -> str | None:
    """Return a message's finish reason in the provider's words. This reverses `set_finish_reason`."""
    reason = message.get("finish_reason")
    return extra_of(message).get(field) or next((word for word in reasons if reasons[word] == reason), reason)


def arguments_text(arguments: object) -> str | None:
    """Return a tool call's arguments as JSON text. This reverses `parsed_arguments`."""
    if arguments is None:
        return None
    if isinstance(arguments, str) and parsed_arguments(arguments) == arguments:
        return arguments
    return json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))


def result_of(part: Part, write_block: Callable[[Part], Json]) -> object:
    """Return a tool's result, as a list of blocks if it was recorded as parts. This reverses `result_part`."""
    result = part["response"]
    if isinstance(result, list) and all(as_object(item).get("type") in _CONTENT_PARTS for item in result):
        return [write_block(item) for item in writable_parts({"parts": result})]
    return result


def ascii_json(value: Json) -> bytes:
    """Return compact JSON in ASCII, as some clients end a line at Unicode's own line breaks."""
    return json.dumps(value, separators=(",", ":")).encode()


def server_sent_event(name: str | None, data: Json | str) -> bytes:
    """Return one server-sent event. A string, such as `[DONE]`, is sent as it is."""
    name_line = f"event: {name}\n".encode() if name else b""
    return name_line + b"data: " + (data.encode() if isinstance(data, str) else ascii_json(data)) + b"\n\n"


def server_sent_events(events: list[Json], last_chunk: bytes | None = None) -> ReplyBytes:
    """Return a stream of server-sent events, each named after its type if it has one, and then `last_chunk`."""
    chunks = [server_sent_event(event.get("type") or event.get("event_type"), event) for event in events]
    if last_chunk is not None:
        chunks.append(last_chunk)
    return ReplyBytes("text/event-stream", chunks)


def json_list(events: list[Json]) -> ReplyBytes:
    """Return a stream as one JSON list with a chunk for each item, as Gemini sends it without `alt=sse`."""
    chunks = [(b",\r\n" if index else b"[") + ascii_json(event) for index, event in enumerate(events)] or [b"["]
    chunks[-1] += b"]"
    return ReplyBytes("application/json", chunks)


def aws_event_stream(events: list[Json]) -> ReplyBytes:
    """Return a stream as Bedrock's `InvokeModel` sends it, with a chunk for each event."""
    return ReplyBytes("application/vnd.amazon.eventstream", [_bedrock_frame(event) for event in events])


def _bedrock_frame(event: Json) -> bytes:
    """Return an event as a message of AWS's event stream: two lengths, headers and a payload, with checksums."""
    payload = ascii_json({"bytes": base64.b64encode(ascii_json(event)).decode()})
    total_length = len(_BEDROCK_HEADERS) + len(payload) + 16  # the lengths and checksums take 4 bytes each
    prelude = _with_checksum(struct.pack(">II", total_length, len(_BEDROCK_HEADERS)))
    return _with_checksum(prelude + _BEDROCK_HEADERS + payload)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
