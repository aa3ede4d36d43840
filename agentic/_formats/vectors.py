"""Takes the vectors out of a reply of embeddings, packed into one media part, and puts them back exactly.

In the JSON that remains, `{"$vector": [form, length]}` stands for a vector, and `{"$repeat": [item, count]}` for a
list whose items differ only in their vector and their `index`. So a batch of any size leaves a few lines.
"""

import base64
import io
import struct
from typing import Any

from agentic._formats.base import Json
from agentic._formats.fields import as_object
from agentic._tree.messages import Part, media_part

_VECTOR = "$vector"
_REPEAT = "$repeat"
_POSITION = "$position"  # stands for an `index` that is the item's position in its list
_VECTOR_FIELDS = ("embedding", "values", "float", "binary")
_STRUCT_CODES = {"float64": "d", "int64": "q"}


def take_out(body: Json) -> tuple[Part, object]:
    """Return the media part with a reply's vectors, and the rest of the reply. Raise `ValueError` if it has none."""
    packed: list[bytes] = []
    rest = _without_vectors(body, packed)
    if not packed:
        raise ValueError("the server's answer has no embeddings")
    return media_part("embedding", "application/octet-stream", base64.b64encode(b"".join(packed)).decode()), rest


def put_back(part: Part, rest: object) -> Json:
    """Return the reply that `take_out` was given. A replay has put the part's bytes under `data`."""
    return as_object(_with_vectors(rest, io.BytesIO(base64.b64decode(part["data"]))))


def _without_vectors(value: object, packed: list[bytes]) -> Any:
    if isinstance(value, list):
        return _collapsed([_without_vectors(item, packed) for item in value])
    if not isinstance(value, dict):
        return value
    rest = {}
    for name, item in value.items():
        if name in _VECTOR_FIELDS and _is_vector(item):
            form, data = _pack(item)
            packed.append(data)
            rest[name] = {_VECTOR: [form, len(item) if isinstance(item, list) else len(data)]}
        else:
            rest[name] = _without_vectors(item, packed)
    return rest


def _is_vector(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], int | float)
    return isinstance(value, str)


def _pack(vector: str | list[float]) -> tuple[str, bytes]:
    """Return a vector's form and its bytes. JSON's decimals take 64 bits each, as fewer would change them."""
    if isinstance(vector, str):
        return "base64", base64.b64decode(vector)
    form = "int64" if all(isinstance(number, int) for number in vector) else "float64"
    return form, struct.pack(f"<{len(vector)}{_STRUCT_CODES[form]}", *vector)


def _collapsed(items: list[Any]) -> object:
    """Return a `$repeat` for a list whose items are alike, or else the list."""
    general = [
        {**item, "index": _POSITION} if as_object(item).get("index") == position else item
        for position, item in enumerate(items)
    ]
    if len(general) > 1 and all(item == general[0] for item in general):
        return {_REPEAT: [general[0], len(general)]}
    return items


def _with_vectors(value: object, packed: io.BytesIO, position: int = 0) -> object:
    if value == _POSITION:
        return position
    if isinstance(value, list):
        return [_with_vectors(item, packed, index) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if _REPEAT in value:
        item, count = value[_REPEAT]
        return _with_vectors([item] * count, packed)
    if _VECTOR in value:
        return _unpack(packed, *value[_VECTOR])
    return {name: _with_vectors(item, packed, position) for name, item in value.items()}


def _unpack(packed: io.BytesIO, form: str, length: int) -> str | list[float]:
    """Read the next vector. `length` counts its numbers, or its bytes if its form is base64."""
    if form == "base64":
        return base64.b64encode(packed.read(length)).decode()
    layout = struct.Struct(f"<{length}{_STRUCT_CODES[form]}")
    return list(layout.unpack(packed.read(layout.size)))
