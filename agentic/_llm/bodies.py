"""From the bytes of a reply, whole or not, to what the model has answered."""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from agentic._llm.apis.base import Api
from agentic._tree.llm_call import MAX_CHUNKS
from agentic._tree.messages import Answer

_BEDROCK_EVENT = re.compile(rb'"bytes" ?: ?"([A-Za-z0-9+/=]+)"')
_DONE = b"[DONE]"
_ENDING = re.compile(rb'(?:(?:finish|stop)_reason|finishReason)" ?: ?"|\.(?:completed?|incomplete)"')


@dataclass
class Reading:
    """An answer, whether the bytes were in its format at all, and whether they say that it is over."""

    answer: Answer
    is_readable: bool = False
    has_ended: bool = False
    sizes: list[int] = field(default_factory=list)
    """Of the pieces in which a stream brought the text."""


def read(api: Api, chunks: list[bytes], decompress: Callable[[bytes], bytes]) -> Reading:
    """A server's reply is data from outside: whatever can't be read of it is left out."""
    reading = Reading(Answer())
    with suppress(Exception):
        body = decompress(b"".join(chunks)).lstrip()
        if body.startswith(b"{"):
            return Reading(api.read_response(msgspec.json.decode(body)), is_readable=True, has_ended=True)
        reader = api.stream_reader()
        for data in _events(body):
            reading.has_ended |= data == _DONE
            with suppress(Exception):
                if (piece := reader.feed(msgspec.json.decode(data, type=dict))) and len(reading.sizes) < MAX_CHUNKS:
                    reading.sizes.append(len(piece))
                reading.is_readable = True
        reading.answer = reader.answer()
        reading.has_ended |= reading.answer.finish_reason is not None
    return reading


def may_end(chunks: list[bytes], decompress: Callable[[bytes], bytes]) -> bool:
    """Whether the latest chunks of a stream have a finish reason, by a look that is cheap enough for every chunk."""
    return decompress is bytes and _ENDING.search(b"".join(chunks[-2:])) is not None


def text(chunks: list[bytes], decompress: Callable[[bytes], bytes]) -> str:
    """A body that is no answer, for an error's message."""
    with suppress(Exception):
        return decompress(b"".join(chunks)).decode(errors="replace")
    return ""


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
