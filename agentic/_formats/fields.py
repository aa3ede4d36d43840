"""Helpers for JSON whose fields may be missing or null, and for JSON that a stream delivers in pieces."""

import base64
from typing import Any

import msgspec

from agentic._formats.base import Json
from agentic_exporters.support.interruptions import raise_if_interruption

# Made once: on Python 3.10, looking a type up anew may swallow the exception of a signal handler.
decode_object = msgspec.json.Decoder(Json).decode


def as_object(value: object) -> Json:
    """Return the value if it is an object, or else an empty object."""
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    """Return the objects in the value if it is a list, or else an empty list."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def as_text(value: object) -> str:
    """Return the value if it is a string, or else an empty string."""
    return value if isinstance(value, str) else ""


def as_count(*values: Any) -> int:
    """Return the first value that is a number above zero, or else zero."""
    for value in values:
        if type(value) in (int, float) and 0 < value < 2**53:
            return int(value)
    return 0


def without_nulls(source: Json) -> Json:
    """Return a copy without the fields that are null."""
    return {name: value for name, value in source.items() if value is not None}


class Pieces(list[str]):
    """A streamed text, kept as a list of its pieces. Adding to a string would copy all of it at each event."""


def add_text(target: Json, name: str, text: str) -> None:
    """Append a piece to the text in a field. The field becomes a `Pieces`."""
    pieces = target.get(name)
    if not isinstance(pieces, Pieces):
        pieces = Pieces([as_text(pieces)])
        target[name] = pieces
    pieces.append(text)


def joined(value: object) -> Any:
    """Return a deep copy of any JSON, with each `Pieces` joined into a string."""
    if isinstance(value, Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {name: joined(item) for name, item in value.items()}
    if isinstance(value, list):
        return [joined(item) for item in value]
    return value


def joined_base64(pieces: list[str]) -> str:
    """Return the base64 of all the pieces' bytes. Each piece has its own padding, so it is decoded first."""
    try:
        data = b"".join(base64.urlsafe_b64decode(piece + "==") for piece in pieces)
    except ValueError:
        raise_if_interruption()
        return "".join(pieces)
    return base64.b64encode(data).decode()
