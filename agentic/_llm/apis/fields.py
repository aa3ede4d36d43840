"""Lenient reading of JSON whose fields may be missing or null, and building of it from a stream's pieces."""

import base64
from typing import Any

from agentic._llm.apis.base import Json
from agentic_exporters.support.interruptions import raise_if_interruption


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_count(*values: Any) -> int:
    """The first of the values that is a number above zero, else zero."""
    for value in values:
        if type(value) in (int, float) and 0 < value < 2**53:
            return int(value)
    return 0


def present(source: Json) -> Json:
    """A copy without the fields that are null."""
    return {name: value for name, value in source.items() if value is not None}


class Pieces(list[str]):
    """A text that is still arriving. Adding to a string would copy all of it at each event."""


def add_text(target: Json, name: str, text: str) -> None:
    pieces = target.get(name)
    if not isinstance(pieces, Pieces):
        pieces = target[name] = Pieces([as_text(pieces)])
    pieces.append(text)


def joined(value: Any) -> Any:
    """A deep copy, in which every `Pieces` is a string."""
    if isinstance(value, Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {name: joined(each) for name, each in value.items()}
    if isinstance(value, list):
        return [joined(each) for each in value]
    return value


def joined_base64(pieces: list[str]) -> str:
    """Each piece has its own padding, so the texts can't just be joined."""
    try:
        return base64.b64encode(b"".join(base64.urlsafe_b64decode(piece + "==") for piece in pieces)).decode()
    except ValueError:
        raise_if_interruption()
        return "".join(pieces)
