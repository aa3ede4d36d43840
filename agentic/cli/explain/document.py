"""Makes Markdown of a limited size from our own sentences and fenced recorded text."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from agentic._values import escape_unsafe

MAX_BYTES = 8000
_LEAST_SHARE = 60  # bytes for a text whose weight is 1
_GAP = " […] "
_BACKTICKS = re.compile("`+")
_MANY_BACKTICKS = re.compile("`{9,}")  # which would need as long a fence
_INVISIBLE = re.compile("[\ud800-\udfff\U000e0000-\U000e007f]")  # tags can spell out text that only a model sees


@dataclass(frozen=True)
class Data:
    """Recorded text. It is fenced, and loses its middle if room is short."""

    text: str
    weight: int = 2
    """Its claim on the room, against the other texts."""
    from_start: float = 0.7
    """How much of what is kept comes from the start."""


Block = str | Data
"""A paragraph of the document. A string is Markdown of our own, and is never cut."""


def printed_size(text: str) -> int:
    """Return the bytes that a text takes on standard output, where a character may have to be escaped."""
    text = text.replace("\n", os.linesep)
    return max(len(text.encode(name, "backslashreplace")) for name in ("utf-8", _output_encoding()))


def reaches_output_unchanged(text: str) -> bool:
    """Whether the encoding of standard output has each character of a text."""
    encoding = _output_encoding()
    return text.encode(encoding, "backslashreplace").decode(encoding) == text


def _output_encoding() -> str:
    return getattr(sys.stdout, "encoding", None) or "utf-8"


def fenced(text: str, language: str = "text") -> str:
    """Return a text in a code fence that no line of the text can close."""
    longest = max(map(len, _BACKTICKS.findall(text)), default=0)
    fence = "`" * max(longest + 1, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def fitted(blocks: Sequence[Block]) -> str | None:
    """Return the document with as much of each text as fits in `MAX_BYTES`, or None if too little would."""
    texts = {block: _harmless(block.text) for block in blocks if isinstance(block, Data)}

    def document(share: int) -> str:
        paragraphs = [
            block if isinstance(block, str) else fenced(_cut(texts[block], block.weight * share, block.from_start))
            for block in blocks
        ]
        return "\n\n".join(paragraphs) + "\n"

    best = None
    low = _LEAST_SHARE
    high = MAX_BYTES // 4  # so that one long value doesn't fill a short document
    share = high
    while low <= high:
        candidate = document(share)
        if printed_size(candidate) <= MAX_BYTES:
            best = candidate
            low = share + 1
        else:
            high = share - 1
        share = (low + high) // 2
    return best


def _harmless(text: str) -> str:
    """Return a text without what a terminal would act on. A very long one keeps its two ends."""
    if len(text) > 2 * MAX_BYTES:
        text = text[:MAX_BYTES] + _GAP + text[-MAX_BYTES:]
    text = _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], escape_unsafe(text.rstrip()))
    return _MANY_BACKTICKS.sub(lambda match: f"[{len(match[0])} backticks]", text)


def _cut(text: str, size: int, from_start: float) -> str:
    """Return a text's start and end, in about `size` bytes."""
    whole = printed_size(text)
    if whole <= size:
        return text
    kept = len(text) * size // whole
    head = int(kept * from_start)
    return text[:head] + _GAP + text[len(text) - (kept - head) :]
