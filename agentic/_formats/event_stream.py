"""AWS's event stream, the binary framing of Bedrock's streamed replies: reading it to events, and writing it from them.

A frame has its length, its headers' length, a checksum, the headers, a payload of JSON, and another checksum.
botocore can only read frames, and a program that streams from Bedrock over plain HTTP needn't have botocore.

An event is a JSON object, in one of two forms:

- `InvokeModel` wraps each of the model's own events in a frame of the type `chunk`. The event is the model's.
- Any other frame is `{its type: its payload}`, as boto3 shows it. An error's type ends in "Exception".
"""

import base64
import re
import struct
import zlib
from collections.abc import Iterator

import msgspec

from agentic._formats.base import Json, ReplyBytes
from agentic._formats.fields import as_object, decode_object
from agentic._formats.writing import ascii_json
from agentic_exporters.support.interruptions import suppress

ERROR_HEADER = b":exception-type"
"""The name of a header that only an error's frame has."""
_PRELUDE_SIZE = 12
_CHECKSUM_SIZE = 4
_STRING = 7
# The size of a header's value, by its type. A string and a byte array have their size in front of them instead.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_WRAPPED = re.compile(rb'"bytes" ?: ?"((?:[A-Za-z0-9+/]{4})+)')
_PADDING = "p"  # a field of random length, with which Bedrock hides the length of a piece


def read_events(body: bytes) -> Iterator[bytes]:
    """Yield the JSON of each event. A frame that is cut short or can't be read is left out."""
    start = 0
    while start + _PRELUDE_SIZE <= len(body):
        frame_size, headers_size = struct.unpack_from(">II", body, start)
        end = start + frame_size
        if frame_size < _PRELUDE_SIZE or end > len(body):
            return
        headers_start = start + _PRELUDE_SIZE
        payload_start = headers_start + headers_size
        event = None
        with suppress(ValueError, LookupError, TypeError, msgspec.DecodeError):
            headers = _read_headers(body[headers_start:payload_start])
            event = _read_event(headers, body[payload_start : end - _CHECKSUM_SIZE])
        if event is not None:
            yield event
        start = end


def _read_headers(data: bytes) -> dict[bytes, bytes]:
    headers = {}
    position = 0
    while position < len(data):
        name_end = position + 1 + data[position]
        name = data[position + 1 : name_end]
        size = _VALUE_SIZES.get(data[name_end])
        position = name_end + 1
        if size is None:
            size = int.from_bytes(data[position : position + 2], "big")
            position += 2
        headers[name] = data[position : position + size]
        position += size
    return headers


def _read_event(headers: dict[bytes, bytes], payload: bytes) -> bytes:
    kind = headers.get(b":event-type") or headers[ERROR_HEADER]
    fields = decode_object(payload)
    if kind == b"chunk":
        return base64.b64decode(fields["bytes"])
    fields.pop(_PADDING, None)
    return msgspec.json.encode({kind.decode(): fields})


def wrapped_text(data: bytes) -> bytes:
    """Return the text of the model's own events in any stretch of a stream, which needn't start at a frame."""
    return b"".join(base64.b64decode(encoded) for encoded in _WRAPPED.findall(data))


def error_in(event: Json) -> Json | None:
    """Return the `code` and `message` of an event that is an error of AWS's, or None for any other event."""
    for kind, payload in event.items():
        if is_error_type(kind):
            return {"code": kind, "message": as_object(payload).get("message")}
    return None


def is_error_type(kind: object) -> bool:
    """Whether this is the type of an error of AWS's, such as "throttlingException"."""
    return isinstance(kind, str) and kind.endswith("Exception")


def write_events(events: list[Json]) -> ReplyBytes:
    """Return a stream with a frame for each event."""
    return ReplyBytes("application/vnd.amazon.eventstream", [_write_event(event) for event in events])


def _write_event(event: Json) -> bytes:
    if len(event) != 1 or "type" in event:  # a model's own event
        event = {"chunk": {"bytes": base64.b64encode(ascii_json(event)).decode()}}
    ((kind, payload),) = event.items()
    message_type = "exception" if is_error_type(kind) else "event"
    headers = {f":{message_type}-type": kind, ":content-type": "application/json", ":message-type": message_type}
    return _frame(b"".join(_write_header(*header) for header in headers.items()), ascii_json(payload))


def _write_header(name: str, value: str) -> bytes:
    encoded = value.encode()
    return struct.pack(">B", len(name)) + name.encode() + struct.pack(">BH", _STRING, len(encoded)) + encoded


def _frame(headers: bytes, payload: bytes) -> bytes:
    size = _PRELUDE_SIZE + len(headers) + len(payload) + _CHECKSUM_SIZE
    prelude = _with_checksum(struct.pack(">II", size, len(headers)))
    return _with_checksum(prelude + headers + payload)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
