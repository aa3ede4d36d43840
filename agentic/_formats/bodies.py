"""Reads the model's answer from the bytes of an HTTP reply, streamed or not, complete or not."""

import json
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import msgspec

from agentic._formats import event_stream, wire
from agentic._formats.base import Json, WireFormat
from agentic._formats.events import SLOT, EventLog
from agentic._formats.fields import decode_object
from agentic._tree.llm_call import MAX_CHUNKS
from agentic._tree.messages import Answer
from agentic_exporters.support.interruptions import raise_if_interruption, suppress
from agentic_exporters.support.locks import new_lock

MAX_REPLY = 64 << 20
MAX_STREAMED_TEXT = 16 << 20
_PIECE_BYTES = 56  # what Python needs to keep a piece of text, beside its characters
_BATCH = 1 << 18  # a long stream's events are read whenever this many bytes have arrived
_LAST_EVENTS = 8
_GZIP = b"\x1f\x8b"
_EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
_FINITE = {"Infinity": sys.float_info.max, "-Infinity": -sys.float_info.max, "NaN": None}
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_DONE = b"[DONE]"
_SLOT_KEY = f'"{SLOT}"'.encode()


class _Event(NamedTuple):
    """One event of a stream: its data, and the name that a server-sent event may have."""

    data: bytes
    name: str = ""


@dataclass
class Reading:
    """The result of reading a reply's body."""

    answer: Answer
    is_readable: bool = False
    """Whether any of the body was in the expected format."""
    has_ended: bool = False
    """Whether the body says that the reply is over."""
    is_cut: bool = False
    """Whether part of the body was dropped for being too long."""
    sizes: list[int] = field(default_factory=list)
    """The lengths of the pieces in which a stream delivered the text."""


def read(api: WireFormat, chunks: list[bytes], decompress: Callable[[bytes], bytes]) -> Reading:
    """Read a body that is all in memory. A server may send anything, so whatever can't be read is left out."""
    reading = Reading(Answer())
    with suppress(Exception):
        body = decompress(b"".join(chunks)).lstrip()
        if body.startswith(b"{"):
            fields = _object_in(body)
            answer = api.read_response(fields)
            answer.make_wire = partial(wire.of_body, fields, answer.output)
            return Reading(answer, is_readable=True, has_ended=True)
        stream = _Stream(api, _framing_of(body))
        reading = stream.reading
        for event in _events(body):
            stream.add(event)
        stream.read()
    return reading


def _object_in(data: bytes) -> Json:
    """Parse a JSON object. SDKs also accept infinite numbers and half surrogate pairs, which no file can hold."""
    try:
        return decode_object(data)
    except msgspec.DecodeError:
        raise_if_interruption()
        fields = json.loads(data, parse_constant=_FINITE.get)
        return decode_object(json.dumps(fields, ensure_ascii=False).encode(errors="replace"))


class _Stream:
    """Feeds a stream's events to its reader. Past the size limits it keeps only the last few, which have the usage."""

    def __init__(self, api: WireFormat, framing: wire.Framing) -> None:
        self.reading = Reading(Answer())
        self._framing = framing
        self._log = EventLog()
        self._reader = api.stream_reader()
        self._text_bytes = 0
        self._other_bytes = 0
        self._held_back: deque[_Event] = deque(maxlen=_LAST_EVENTS)

    def add(self, event: _Event) -> None:
        if self._text_bytes < MAX_STREAMED_TEXT and self._other_bytes < MAX_REPLY:
            self._feed(event)
        else:
            self.reading.is_cut |= len(self._held_back) == _LAST_EVENTS
            self._held_back.append(event)
            self._log.give_up()

    def read(self) -> Reading:
        """Feed the events that were held back, and return the reading so far."""
        while self._held_back:
            self._feed(self._held_back.popleft())
        reading = self.reading
        reading.answer = self._reader.answer()
        reading.answer.make_wire = partial(wire.of_stream, self._log, self._framing, reading.answer.output)
        reading.has_ended |= reading.answer.finish_reason is not None
        return reading

    def _feed(self, event: _Event) -> None:
        reading = self.reading
        data = event.data
        if data == _DONE:
            reading.has_ended = True
            self._log.add(event.name, data.decode())
            return
        if _SLOT_KEY in data:
            self._log.give_up()
        with suppress(Exception):
            fields = _object_in(data)
            self._log.add(event.name, fields)
            piece = self._reader.feed(fields)
            reading.is_readable = True
            if not piece:
                self._other_bytes += len(data)
                return
            self._text_bytes += len(piece) + _PIECE_BYTES
            if len(reading.sizes) < MAX_CHUNKS:
                reading.sizes.append(len(piece))


class Body:
    """Collects a reply's body as it arrives. A long stream is read in batches, so that its bytes can be dropped.

    `is_reply` is False for the body of an HTTP error, which is kept only for its text.
    """

    def __init__(self, api: WireFormat, decompress: Callable[[bytes], bytes] = bytes, is_reply: bool = True) -> None:
        self._api = api
        self._decompress = decompress
        self._may_be_events = is_reply
        self._lock = new_lock()
        self._chunks: list[bytes] = []
        self._size = 0
        self._is_cut = False
        self._first_batch = b""  # kept for `text()`
        self._last_read = b""  # the end of the latest batch, kept for `may_end()`
        self._stream: _Stream | None = None
        self._gzip: zlib._Decompress | None = None

    def add(self, chunk: bytes) -> None:
        """Add the next bytes. Gzip is decompressed as it arrives, and any other coding when the body is read."""
        with self._lock:
            if self._gzip is None and not self._size and self._decompress is not bytes and chunk.startswith(_GZIP):
                self._gzip = zlib.decompressobj(16 + zlib.MAX_WBITS)
                self._decompress = bytes
            if self._gzip is None:
                self._keep(chunk)
                return
            with suppress(zlib.error):
                plain = self._gzip.decompress(chunk, _BATCH)
                while plain:
                    self._keep(plain)
                    plain = self._gzip.decompress(self._gzip.unconsumed_tail, _BATCH)

    def may_end(self) -> bool:
        """Whether the latest bytes seem to have a finish reason. The test is cheap enough for every chunk."""
        if self._decompress is not bytes:
            return False
        latest = self._last_read + b"".join(self._chunks[-2:])
        if self._chunks and self._chunks[0].startswith(b"\0"):
            latest += event_stream.wrapped_text(latest)
        return self._api.end_of_stream.search(latest) is not None

    def read(self) -> Reading:
        """Read what has arrived so far."""
        with self._lock:
            if self._stream is None:
                reading = read(self._api, self._chunks, self._decompress) if self._chunks else Reading(Answer())
            else:
                self._read_whole_events()
                reading = self._stream.reading
                with suppress(Exception):
                    self._stream.read()
            reading.is_cut |= self._is_cut
            return reading

    def close(self) -> None:
        """Note that no more bytes will come, so the last event is whole even with no blank line after it."""
        with self._lock:
            if self._stream is not None:
                self._chunks.append(b"\n\n")

    def text(self) -> str:
        """Return the body, or the start of a long stream, as text for an error's message."""
        with suppress(Exception):
            return self._decompress(self._first_batch or b"".join(self._chunks)).decode(errors="replace")
        return ""

    def _keep(self, chunk: bytes) -> None:
        """Store a chunk. If it completes a batch of server-sent events, read them."""
        if self._size >= MAX_REPLY:
            self._is_cut = True
            return
        batches = self._size // _BATCH
        self._chunks.append(chunk)
        self._size += len(chunk)
        if self._size // _BATCH == batches or not self._may_be_events:
            return
        if self._stream is None:
            start = b"".join(self._chunks)[:_BATCH]
            self._may_be_events = self._decompress is bytes and start.lstrip().startswith(_EVENT_STARTS)
            if not self._may_be_events:
                return
            self._first_batch = start
            self._stream = _Stream(self._api, "sse")
        self._read_whole_events()

    def _read_whole_events(self) -> None:
        """Read the stored bytes up to the last blank line, and keep only the rest."""
        pending = b"".join(self._chunks)
        blank_lines = [blank for blank in (b"\n\n", b"\n\r\n") if blank in pending]
        end = max((pending.rfind(blank) + len(blank) for blank in blank_lines), default=0)
        self._chunks = [pending[end:]]
        self._size = len(pending) - end
        if end and self._stream is not None:
            self._last_read = pending[max(end - 4096, 0) : end]
            for event in _events(pending[:end].lstrip()):
                self._stream.add(event)


def _framing_of(body: bytes) -> wire.Framing:
    """Return how the body of a stream holds its events."""
    if body.startswith(b"["):
        return "json_list"
    return "aws" if body.startswith(b"\0") else "sse"


def _events(body: bytes) -> Iterator[_Event]:
    """Yield each event in a stream: server-sent events, Bedrock's frames, or Gemini's JSON list."""
    framing = _framing_of(body)
    if framing == "json_list":
        yield from (_Event(bytes(item)) for item in _decode_items(body))
    elif framing == "aws":
        yield from map(_Event, event_stream.read_events(body))
    else:
        yield from _server_sent_events(body)


def _server_sent_events(body: bytes) -> Iterator[_Event]:
    data = []
    name = ""
    for line in [*body.splitlines(), b""]:
        if line.startswith(b"data:"):
            data.append(line[5:].strip())
        elif line.startswith(b"event:"):
            name = line[6:].strip().decode(errors="replace")
        elif not line:
            if data:
                yield _Event(b"\n".join(data), name)
            data = []
            name = ""
