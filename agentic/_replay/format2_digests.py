"""The digests of a durable tool's arguments as format 2 has them, for recovering a run in that format."""

import hashlib
import pathlib
from typing import Any

import msgspec

from agentic._snapshot.readers import is_pydantic_model, stored_attribute, type_name
from agentic_exporters.support.interruptions import suppress


def _content(value: Any) -> Any:
    kind = type(value)
    if is_pydantic_model(kind):
        return [vars(value), value.model_extra]
    if type_name(kind) in ("SecretStr", "SecretBytes"):
        return stored_attribute(value, "_secret_value")
    if issubclass(kind, pathlib.PurePath):
        return str(value)
    raise TypeError


_encode = msgspec.msgpack.Encoder(enc_hook=_content, order="deterministic").encode


def digests(params: dict[str, Any], key: bytes) -> dict[str, str]:
    """By name. An argument that can't be read whole, such as a connection, has none."""
    found = {}
    for name, value in params.items():
        with suppress(Exception):
            found[name] = hashlib.blake2s(_encode((name, value)), digest_size=12, key=key).hexdigest()
    return found
