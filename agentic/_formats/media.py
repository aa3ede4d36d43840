"""The content blocks that a program gives to a `Runtime`: how they are checked, sent and recorded."""

from __future__ import annotations

import base64
import hashlib
import mimetypes
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentic._tree.messages import Part, media_part, text_part, url_part, with_more_extra
from agentic._values import media
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import raise_if_interruption

Block = dict[str, Any]
"""A piece of content, such as `{"type": "image", "path": "chart.png"}`."""
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"
# For each type of block, the keys that may hold its content.
_SOURCES = {"text": ("text",), "image": ("path", "data", "url"), "audio": ("path",), "file": ("path",)}
_MAX_KEPT_FILE = 256 << 20


@dataclass(frozen=True)
class File:
    """The name, bytes and type of an image, a sound or a document that is sent to a model."""

    name: str
    data: bytes
    media_type: str

    @classmethod
    def of_block(cls, block: Block) -> File:
        """Read a block's file. Its bytes decide its type before its name does: a JPEG may be called `.png`."""
        path = Path(block.get("path", "the image"))
        data = path.read_bytes() if "path" in block else bytes(block["data"])
        media_type = media.type_of(data)
        return cls(path.name, data, media_type or mimetypes.guess_type(path.name)[0] or "application/octet-stream")

    @classmethod
    def of_part(cls, part: Part) -> File | None:
        """Return the file in a part's `data:` URL, or None if the part only links to a file."""
        if not part["uri"].startswith("data:"):
            return None
        head, _, encoded = part["uri"].removeprefix("data:").partition(",")
        return cls(part.get("name", f"the {part['modality']}"), base64.b64decode(encoded), head.partition(";")[0])

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"

    def require(self, media_types: Sequence[str], runtime: str) -> None:
        """Raise `ValueError`, naming the runtime, unless the file has one of these types."""
        if self.media_type not in media_types:
            raise ValueError(f"{self.name} is {self.media_type}; {runtime} takes {', '.join(media_types)} here")

    def text(self, runtime: str) -> str:
        """Return the file's text. Raise `ValueError`, naming the runtime, if it is not UTF-8."""
        try:
            return self.data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"{self.name} is neither a PDF nor UTF-8 text, the files that {runtime} takes") from None


def checked_blocks(content: object) -> list[Block]:
    """Return a copy of a program's content as a list of blocks. Raise if it is not valid content."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if not isinstance(content, list | tuple) or not all(isinstance(block, dict) for block in content):
        raise TypeError("content must be a string, or a list of blocks such as {'type': 'text', 'text': '…'}")
    for block in content:
        kind = block.get("type")
        if not isinstance(kind, str) or kind not in _SOURCES:
            raise ValueError(f"a block's type must be one of {', '.join(map(repr, _SOURCES))}, not {kind!r}")
        source = next((key for key in _SOURCES[kind] if key in block), None)
        if source is None:
            raise ValueError(f"a block of type {kind!r} needs the key {' or '.join(map(repr, _SOURCES[kind]))}")
        if source == "data" and not isinstance(block["data"], bytes | bytearray | memoryview):
            raise TypeError(f"an image's data must be bytes, not a {type(block['data']).__name__}")
        if source == "url" and not str(block["url"]).lower().startswith(("http://", "https://", "data:")):
            raise ValueError("an image's url must begin with https://, http:// or data:. For a file, give its path")
    return [dict(block) for block in content]


def part_of(block: Block) -> Part:
    """Return the part to send for a block. A file is read, and becomes a `data:` URL, which JSON can hold."""
    if block["type"] == "text":
        return text_part(block["text"])
    modality = "document" if block["type"] == "file" else block["type"]
    if "path" not in block and "data" not in block:
        return {"type": "uri", "modality": modality, "uri": str(block["url"])}
    file = File.of_block(block)
    return {"type": "uri", "modality": modality, "uri": file.url, "name": file.name}


def recorded_block(block: Block) -> Block:
    """Return a block as it is recorded: a file as its path and current hash, bytes as their type, size and hash."""
    if block["type"] == "text":
        return block
    if "path" in block:
        digest = _file_digest(block["path"])
        return block if digest is None else {**block, "sha256": digest}
    if "data" in block:
        file = File.of_block(block)
        recorded = media_part("image", file.media_type, file.base64)
    else:
        recorded = url_part("image", str(block["url"]))
    extra = {name: value for name, value in block.items() if name not in ("type", "data", "url")}
    return with_more_extra(recorded, extra)


def _file_digest(path: object) -> str | None:
    """Return the SHA-256 of a readable, regular file, or else None. Reading a pipe would leave the model nothing.

    Media is offered to the run as it is now, since the program may write over the file at its next step.
    """
    if not isinstance(path, str | os.PathLike) or not disk.is_file(path):
        return None
    digest = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            is_media = media.type_of(file.read(media.HEAD)) is not None
            file.seek(0)
            if is_media and os.path.getsize(path) <= _MAX_KEPT_FILE:
                found = media.in_bytes(file.read())
                if found is not None:
                    media.offers.add(found)
                    return found.sha256
                file.seek(0)
            for chunk in iter(lambda: file.read(1 << 20), b""):
                digest.update(chunk)
    except OSError:
        raise_if_interruption()
        return None
    return digest.hexdigest()
