"""From the bytes of a reply, whole or not, to what the model has answered."""

import base64
import re
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec

from agentic._llm.apis.base import Api
from agentic._tree.llm_call import MAX_CHUNKS
from agentic._tree.messages import Answer
from agentic_exporters.support.interruptions import suppress

MAX_REPLY = 64 << 20
MAX_STREAMED_TEXT = 16 << 20
_PIECE_BYTES = 56  # what Python needs to keep a piece of text, beside its characters
_BATCH = 1 << 18
_LAST_EVENTS = 8
_GZIP = b"\x1f\x8b"
_EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BEDROCK_EVENT = re.compile(rb'"bytes" ?: ?"([A-Za-z0-9+/=]+)"')
_DONE = b"[DONE]"
_ENDING = re.compile(rb'(?:(?:finish|stop)_reason|finishReason)" ?: ?"|\.(?:completed?|incomplete)"')


@dataclass
class Reading:
    """An answer, whether the bytes were in its format at all, and whether they say that it is over."""

    answer: Answer
    is_readable: bool = False
    has_ended: bool = False
    is_cut: bool = False
    sizes: list[int] = field(default_factory=list)
    """Of the pieces in which a stream brought the text."""


def read(api: Api, chunks: list[bytes], decompress: Callable[[bytes], bytes]) -> Reading:
    """A server's reply is data from outside: whatever can't be read of it is left out."""
    reading = Reading(Answer())
    with suppress(Exception):
        body = decompress(b"".join(chunks)).lstrip()
        if body.startswith(b"{"):
            return Reading(api.read_response(msgspec.json.decode(body)), is_readable=True, has_ended=True)
        stream = _Stream(api)
        reading = stream.reading
        for data in _events(body):
            stream.add(data)
        stream.read()
    return reading


class _Stream:
    """The events of a streamed reply. Past the limits it keeps only the last few, which have the usage."""

    def __init__(self, api: Api) -> None:
        self.reading = Reading(Answer())
        self._reader = api.stream_reader()
        self._text_bytes = 0
        self._other_bytes = 0
        self._last: deque[bytes] = deque(maxlen=_LAST_EVENTS)

    def add(self, data: bytes) -> None:
        if self._text_bytes < MAX_STREAMED_TEXT and self._other_bytes < MAX_REPLY:
            self._feed(data)
        else:
            self.reading.is_cut |= len(self._last) == _LAST_EVENTS
            self._last.append(data)

    def read(self) -> Reading:
        while self._last:
            self._feed(self._last.popleft())
        reading = self.reading
        reading.answer = self._reader.answer()
        reading.has_ended |= reading.answer.finish_reason is not None
        return reading

    def _feed(self, data: bytes) -> None:
        reading = self.reading
        reading.has_ended |= data == _DONE
        with suppress(Exception):
            piece = self._reader.feed(msgspec.json.decode(data, type=dict))
            reading.is_readable = True
            if not piece:
                self._other_bytes += len(data)
                return
            self._text_bytes += len(piece) + _PIECE_BYTES
            if len(reading.sizes) < MAX_CHUNKS:
                reading.sizes.append(len(piece))


class Body:
    """A reply's body as it arrives. Long server-sent events are read in batches, so that their bytes needn't stay."""

    def __init__(self, api: Api, decompress: Callable[[bytes], bytes] = bytes, is_reply: bool = True) -> None:
        self._api = api
        self._decompress = decompress
        self._may_be_events = is_reply
        self._lock = threading.RLock()
        self._chunks: list[bytes] = []
        self._size = 0
        self._is_cut = False
        self._start = b""
        self._latest = b""
        self._stream: _Stream | None = None
        self._gzip: zlib._Decompress | None = None

    def add(self, chunk: bytes) -> None:
        with self._lock:
            if self._gzip is None and not self._size and self._decompress is not bytes and chunk.startswith(_GZIP):
                self._gzip = zlib.decompressobj(16 + zlib.MAX_WBITS)
                self._decompress = bytes
            if self._gzip is None:
                self._keep(chunk)
                return
            with suppress(zlib.error):
                while plain := self._gzip.decompress(chunk, _BATCH):
                    self._keep(plain)
                    chunk = self._gzip.unconsumed_tail

    def may_end(self) -> bool:
        """Whether the latest bytes have a finish reason, by a look that is cheap enough for every chunk."""
        return self._decompress is bytes and _ENDING.search(self._latest + b"".join(self._chunks[-2:])) is not None

    def read(self) -> Reading:
        """What has come so far."""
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
        """No more will come, so the last event is whole even with no blank line after it."""
        with self._lock:
            if self._stream is not None:
                self._chunks.append(b"\n\n")

    def text(self) -> str:
        """A body that is no answer, for an error's message."""
        with suppress(Exception):
            return self._decompress(self._start or b"".join(self._chunks)).decode(errors="replace")
        return ""

    def _keep(self, chunk: bytes) -> None:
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
            self._start = start
            self._stream = _Stream(self._api)
        self._read_whole_events()

    def _read_whole_events(self) -> None:
        pending = b"".join(self._chunks)
        end = max(pending.rfind(blank) + len(blank) if blank in pending else 0 for blank in (b"\n\n", b"\n\r\n"))
        self._chunks = [pending[end:]]
        self._size = len(pending) - end
        if end and self._stream is not None:
            self._latest = pending[max(end - 4096, 0) : end]
            for data in _events(pending[:end].lstrip()):
                self._stream.add(data)


def _events(body: bytes) -> Iterator[bytes]:
    """The data of each server-sent event; or of each of Bedrock's frames, or each item of Gemini's JSON list."""
    if body.startswith(b"["):
        yield from map(bytes, msgspec.json.decode(body, type=list[msgspec.Raw]))
    elif body.startswith(b"\0"):
        yield from map(base64.b64decode, _BEDROCK_EVENT.findall(body))
    else:
        data = []
        for line in [*body.splitlines(), b""]:
            if line.startswith(b"data:"):
                data.append(line[5:].strip())
            elif data and not line:
                yield b"\n".join(data)
                data = []
