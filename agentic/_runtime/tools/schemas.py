"""A tool's JSON schema as a model is shown it."""

from collections.abc import Iterator
from typing import Any

from agentic._secrets import MARK
from agentic._values import Snapshotter, decode, encode

Schema = dict[str, Any]


def offered(schema: Schema, snapshotter: Snapshotter) -> Schema:
    """A copy that providers take, without the defaults that are secrets."""
    copy: Schema = decode(encode(schema))
    for name, each in _schemas(copy):
        if each.get("type") == "array":
            each.setdefault("items", {})  # OpenAI refuses an array without, such as pydantic makes of a tuple
        if "default" in each and MARK in snapshotter.value({name: each["default"]}):
            del each["default"]
    return copy


def secret_names(schema: Schema) -> list[str]:
    """Of the properties that are declared as secrets, as by pydantic's `SecretStr`."""
    return sorted({name for name, each in _schemas(schema) if each.get("format") == "password"})


def _schemas(schema: Schema) -> Iterator[tuple[str, Schema]]:
    """It and all the schemas in it, each with the name of the nearest property that it is in."""
    pending: list[tuple[str, Any]] = [("", schema)]
    while pending:
        name, each = pending.pop()
        if not isinstance(each, dict):
            continue
        yield name, each
        pending += each.get("properties", {}).items()
        pending += (("", inner) for inner in each.get("$defs", {}).values())
        pending += ((name, each.get(key)) for key in ("items", "additionalProperties"))
        pending += ((name, inner) for key in ("anyOf", "oneOf", "allOf", "prefixItems") for inner in each.get(key, ()))
