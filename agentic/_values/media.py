"""Recognizes media among values: pictures, sounds, videos and PDFs, as bytes, as base64 or as a `data:` URL.

A snapshot holds only a description of such a value, with its hash. A `MediaKeeper` is given the bytes.
"""

import base64
import hashlib
import itertools
import re
from typing import Literal, Protocol

import msgspec
from msgspec.structs import replace

from agentic._secrets.patterns import regex
from agentic_exporters.support.interruptions import raise_if_interruption, suppress
from agentic_exporters.support.locks import new_lock
from agentic_exporters.support.process import process

MIN_TEXT = 512
"""A text with fewer characters is recorded as any other, even if it is a tiny picture."""
HEAD = 32
"""How many of a file's first bytes tell its type."""

Spelling = Literal["bytes", "bytearray", "base64", "base64url", "data URL"]
"""The form in which a program holds media."""

# Each pattern has enough of the header that no ordinary text starts with it.
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/bmp": rb"BM....\0\0\0\0",
    "image/tiff": rb"II\*\0|MM\0\*",
    "image/avif": rb"\0...ftypavi[fs]",
    "image/heic": rb"\0...ftyp(?:hei[cx]|m[is]f1)",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/aac": rb"\xff[\xf1\xf9]",
    "audio/aiff": rb"FORM\0...AIF[FC]",
    "audio/flac": rb"fLaC[\0\x80]",
    "audio/ogg": rb"OggS\0",
    "audio/mp4": rb"\0...ftypM4A ",
    "video/quicktime": rb"\0...ftypqt  ",
    "video/mp4": rb"\0...ftyp",
    "video/webm": rb"\x1a\x45\xdf\xa3",
    "video/x-msvideo": rb"RIFF....AVI ",
    "application/pdf": rb"%PDF-",
}
_TYPES = tuple(_SIGNATURES)
_SIGNATURE = regex(b"|".join(b"(%s)" % pattern for pattern in _SIGNATURES.values()), re.DOTALL)
_MIME_TYPE = r"[a-z]{1,20}/[a-z0-9.+-]{1,40}"
_ENCODED_START = regex(rf"(?:data:(?P<type>{_MIME_TYPE});base64,)?(?P<head>[A-Za-z0-9+/_-]{{44}})")
DESCRIPTION = regex(
    rf"<(?P<type>{_MIME_TYPE}) as (?P<spelling>bytes|bytearray|base64|base64url|data URL): "
    r"\d+ bytes, sha256 (?P<sha256>[0-9a-f]{64})>"
)
"""What stands for media in a snapshot."""
_PROBE_STEP = 1024
_PROBE = regex(r"[A-Za-z0-9+/_-]{256}")
# Base64 that a probe is sure to find, after a JSON escape too, with its end if a snapshot has cut out its middle.
_EMBEDDED = regex(
    r"(?:(?<=\\[nrt])|(?<![A-Za-z0-9+/_\\-]))[A-Za-z0-9+/_-]{1280,}(?:…\[cut: \d+ chars\]…?[A-Za-z0-9+/_-]*)*=*"
)
_MAX_REMEMBERED = 2000
_MAX_OFFERED_BYTES = 64 << 20
_MAX_TAKEN_BYTES = 8 << 20


class Media(msgspec.Struct, frozen=True):
    """One piece of media that the program has handled."""

    sha256: str
    size: int
    mime_type: str
    spelling: Spelling
    source: bytes | str
    """The bytes, or the text that encodes them, which is decoded only if they have to be written."""

    def data(self) -> bytes:
        """Return the bytes."""
        if isinstance(self.source, bytes):
            return self.source
        return decoded(self.source.partition(",")[2] if self.spelling == "data URL" else self.source)

    def description(self) -> str:
        """Return the text that stands for the media in a snapshot. It is the same in every process."""
        return f"<{self.mime_type} as {self.spelling}: {self.size} bytes, sha256 {self.sha256}>"


class MediaKeeper(Protocol):
    """Takes the media that a run's snapshots describe."""

    def keep(self, media: Media) -> None:
        """Keep media that a saved value refers to."""

    def withhold(self, media: Media) -> None:
        """Never keep this media, as the program has marked it as secret."""


class _Discarding:
    """The `MediaKeeper` of snapshots that no file gets."""

    def keep(self, media: Media) -> None:
        pass

    def withhold(self, media: Media) -> None:
        pass


DISCARDING: MediaKeeper = _Discarding()


def type_of(data: bytes | bytearray) -> str | None:
    """Return the MIME type that a file's first bytes show, or None if they are not those of media."""
    match = _SIGNATURE.match(data)
    return None if match is None or match.lastindex is None else _TYPES[match.lastindex - 1]


def decoded(encoded: str) -> bytes:
    """Decode base64 in either alphabet, with or without padding. Raise `ValueError` if it is no base64."""
    return base64.b64decode(encoded.replace("-", "+").replace("_", "/") + "==")


def spelled(data: bytes, spelling: str, mime_type: str) -> bytes | bytearray | str:
    """Return media's bytes in the form in which a program held them."""
    match spelling:
        case "bytes":
            return data
        case "bytearray":
            return bytearray(data)
        case "base64":
            return base64.b64encode(data).decode()
        case "base64url":
            return base64.urlsafe_b64encode(data).decode()
        case _:
            return f"data:{mime_type};base64,{base64.b64encode(data).decode()}"


def in_bytes(value: bytes | bytearray) -> Media | None:
    """Return the media that these bytes are, or None."""
    mime_type = type_of(value)
    if mime_type is None:
        return None
    data = bytes(value)
    spelling: Spelling = "bytes" if type(value) is bytes else "bytearray"
    return Media(hashlib.sha256(data).hexdigest(), len(data), mime_type, spelling, data)


_remembered: dict[tuple[int, int], Media | None] = {}  # by a text's length and hash, without the text


def in_text(text: str) -> Media | None:
    """Return the media that a whole text encodes, or None. `spelled()` gives exactly that text back."""
    start = _ENCODED_START.match(text)
    mime_type = None if start is None else type_of(decoded(start["head"]))
    if start is None or mime_type is None:
        return None
    key = (len(text), hash(text))  # a conversation passes its pictures again at each turn
    try:
        media = _remembered[key]
    except KeyError:
        raise_if_interruption()
        media = _read_text(text, start["type"], mime_type)
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        _remembered[key] = media
    return None if media is None else replace(media, source=text)


def _read_text(text: str, type_in_url: str | None, mime_type: str) -> Media | None:
    """Decode and hash a text that starts as media does. Return None unless all of it is regular base64."""
    spelling: Spelling = "base64"
    encoded = text
    if type_in_url is not None:
        spelling = "data URL"
        mime_type = type_in_url
        encoded = text.partition(",")[2]
    elif "-" in text or "_" in text:
        spelling = "base64url"
    with suppress(ValueError):
        data = decoded(encoded)
        if spelled(data, spelling, mime_type) == text:
            return Media(hashlib.sha256(data).hexdigest(), len(data), mime_type, spelling, b"")
    return None


def without_embedded(text: str) -> str:
    """Return a text with a short note in place of each piece of media that is in it as base64. JSON stays valid."""
    probes = range(0, len(text), _PROBE_STEP)  # looking at every character would slow down each long span
    if not any(map(_PROBE.match, itertools.repeat(text), probes)):
        return text

    def note(match: re.Match[str]) -> str:
        mime_type = type_of(decoded(match[0][:44]))
        return match[0] if mime_type is None else f"<{mime_type} as base64, left out>"

    return _EMBEDDED.sub(note, text)


class _Latest:
    """The latest media by their hash, up to a number of bytes. The very latest stays whatever its size."""

    def __init__(self, max_bytes: int) -> None:
        self.by_hash: dict[str, Media] = {}  # oldest first
        self._bytes = 0
        self._max_bytes = max_bytes

    def add(self, media: Media) -> None:
        self.pop(media.sha256)
        while self.by_hash and self._bytes + media.size > self._max_bytes:
            self.pop(next(iter(self.by_hash)))
        self.by_hash[media.sha256] = media
        self._bytes += media.size

    def pop(self, sha256: str) -> Media | None:
        media = self.by_hash.pop(sha256, None)
        if media is not None:
            self._bytes -= media.size
        return media


class Offers:
    """The media of requests and replies, between the reading of a message and the recording of its model call.

    A message's part has only the hash, and its reader knows no run. So the reader offers the bytes here, and the run
    that records the part takes them. Offers that nobody takes make room for newer ones.
    """

    def __init__(self) -> None:
        self._reset()
        process.after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = new_lock()
        self._open = _Latest(_MAX_OFFERED_BYTES)
        self._taken = _Latest(_MAX_TAKEN_BYTES)  # another thread may have offered the same media for its own run

    def add(self, media: Media) -> None:
        with self._lock:
            self._open.add(media)

    def take(self, sha256: str) -> Media | None:
        """Return the media that was offered with this hash, or None."""
        with self._lock:
            media = self._open.pop(sha256)
            if media is None:
                return self._taken.by_hash.get(sha256)
            if media.size <= _MAX_TAKEN_BYTES:
                self._taken.add(media)
            return media


offers = Offers()
