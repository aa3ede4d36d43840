"""The ways in which servers frame the events of a stream."""

import base64
import json
import struct
import zlib

from agentic._formats.base import Json

DONE = b"data: [DONE]\n\n"
_BEDROCK_HEADERS = b"".join(
    struct.pack(">B", len(name)) + name + struct.pack(">BH", 7, len(value)) + value  # 7 is the type of a string
    for name, value in (
        (b":event-type", b"chunk"),
        (b":content-type", b"application/json"),
        (b":message-type", b"event"),
    )
)


def encoded(value: Json) -> bytes:
    """In ASCII, as some clients end a line at Unicode's own line breaks."""
    return json.dumps(value, separators=(",", ":")).encode()


def server_sent(event: Json) -> bytes:
    """An event that has a type is named after it."""
    name = event.get("type") or event.get("event_type")
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + encoded(event) + b"\n\n"


def json_list(events: list[Json]) -> list[bytes]:
    chunks = [(b",\r\n" if index else b"[") + encoded(event) for index, event in enumerate(events)] or [b"["]
    chunks[-1] += b"]"
    return chunks


def bedrock_frame(event: Json) -> bytes:
    """A message of AWS's event stream: two lengths and their checksum, headers, a payload, and a checksum of all."""
    rest = _BEDROCK_HEADERS + encoded({"bytes": base64.b64encode(encoded(event)).decode()})
    return _with_checksum(_with_checksum(struct.pack(">II", len(rest) + 16, len(_BEDROCK_HEADERS))) + rest)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
