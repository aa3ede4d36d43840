"""Files, schemas and the context's entries, in the form that any provider starts from."""

from __future__ import annotations

import base64
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentic._llm.request import Block
from agentic._render.entries import split_stable

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"
_MAGIC = {
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"(?s)RIFF....WEBP": "image/webp",
    rb"(?s)RIFF....WAVE": "audio/wav",
    rb"ID3[\x02-\x04]": "audio/mpeg",
    rb"%PDF-": PDF,
}


@dataclass(frozen=True)
class File:
    """The file that a block names, read."""

    name: str
    data: bytes
    media_type: str

    @classmethod
    def of(cls, block: Block) -> File:
        """The content decides the type before the name does: providers reject a JPEG that is called `.png`."""
        path = Path(block["path"])
        data = path.read_bytes()
        found = next((kind for magic, kind in _MAGIC.items() if re.match(magic, data)), None)
        return cls(path.name, data, found or mimetypes.guess_type(path.name)[0] or "application/octet-stream")

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    def require(self, media_types: Sequence[str], runtime: str) -> None:
        if self.media_type not in media_types:
            raise ValueError(f"{self.name} is {self.media_type}; {runtime} takes {', '.join(media_types)} here")

    def text(self, runtime: str) -> str:
        try:
            return self.data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"{self.name} is neither a PDF nor UTF-8 text, the files that {runtime} takes") from None


def schema_of(response_format: Any) -> dict[str, Any]:
    """The JSON schema in a pydantic model, a schema, or OpenAI's wrapping of one."""
    if hasattr(response_format, "model_json_schema"):
        return dict(response_format.model_json_schema())
    if not isinstance(response_format, dict):
        raise TypeError("response_format must be a JSON schema, as a dict, or a pydantic model class")
    if response_format.get("type") == "json_schema":
        return dict(response_format.get("json_schema", response_format)["schema"])
    return response_format


def split_context(blocks: list[Block]) -> tuple[list[str], list[Block]]:
    """The context's entries that the next prompt will repeat, and all that comes after them.

    A cache matches whole blocks. With a block for each entry, the next prompt has a boundary wherever this one has.
    """
    stable, rest = split_stable(blocks[0].get("text", "") if blocks else "")
    if not stable:
        return [], blocks
    return stable, [{"type": "text", "text": rest}, *blocks[1:]] if rest else blocks[1:]
