"""Converts an SDK's arguments and reply objects to the JSON that a wire format reads."""

from collections.abc import Mapping
from typing import Any

from agentic._formats.base import Json

Shape = Mapping[str, Any]
"""The attributes to read from an object. Each maps to None for a plain value, to a shape, or to a list of one shape."""

# Arguments of `create` that are no field of the body. Anthropic's SDK sends the last two as headers.
_TRANSPORT_ARGUMENTS = ("timeout", "extra_headers", "extra_query", "extra_body", "user_profile_id", "workspace_id")


def request_json(arguments: Mapping[str, Any]) -> Json:
    """Return the body that an SDK makes of the arguments of its `create`."""
    body = {name: value for name, value in arguments.items() if name not in _TRANSPORT_ARGUMENTS}
    return dict(_plain({**body, **(arguments.get("extra_body") or {})}))


def _plain(value: object) -> Any:
    """Return a copy made of dicts and lists, without the fields that the SDK's sentinels leave out."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items() if type(item).__name__ not in ("NotGiven", "Omit")}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def reply_json(value: Any, shape: Shape) -> Json:
    """Return a reply or an event as JSON.

    An SDK's own object is read whole. Any other is read by `shape`, since a mock has every attribute.
    """
    if isinstance(value, dict):
        return value
    if hasattr(type(value), "model_dump"):
        return dict(value.model_dump(by_alias=True, exclude_unset=True, warnings=False))
    fields = {name: _field(getattr(value, name, None), inner) for name, inner in shape.items()}
    return {name: field for name, field in fields.items() if field is not None}


def _field(value: Any, shape: Shape | list[Shape] | None) -> object:
    """Return an attribute's value as JSON, or None if it doesn't fit its shape."""
    if value is None or isinstance(value, str | int | float):
        return value
    if shape is None:
        return None
    if not isinstance(shape, list):
        return reply_json(value, shape)
    if not isinstance(value, list | tuple):
        value = [value[0]] if hasattr(type(value), "__getitem__") else []  # a mock that was set up as `choices[0]`
    return [reply_json(item, shape[0]) for item in value]
