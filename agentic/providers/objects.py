"""An SDK's arguments and objects, as the JSON that its wire format reads."""

from collections.abc import Mapping
from typing import Any

from agentic._llm.apis.base import Json
from agentic_exporters.support.interruptions import suppress

Shape = Mapping[str, Any]
"""The fields of an object. Each is None for a plain value, a shape for an object, or a list of one shape."""

# The last two are headers of Anthropic's.
_TRANSPORT = ("timeout", "extra_headers", "extra_query", "extra_body", "user_profile_id", "workspace_id")


def request_json(arguments: Mapping[str, Any]) -> Json:
    """The body that an SDK makes of the arguments of its `create`."""
    body = {name: value for name, value in arguments.items() if name not in _TRANSPORT}
    return dict(_plain({**body, **(arguments.get("extra_body") or {})}))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items() if type(each).__name__ not in ("NotGiven", "Omit")}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value


def reply_json(value: Any, shape: Shape) -> Json:
    """All of an SDK's own object. Of any other, the fields of the shape, since a mock has every attribute."""
    if isinstance(value, dict):
        return value
    if hasattr(type(value), "model_dump"):
        with suppress(ValueError):  # under pydantic 1, the SDKs refuse `warnings`
            return dict(value.model_dump(by_alias=True, exclude_unset=True, warnings=False))
    fields = {name: _field(getattr(value, name, None), inner) for name, inner in shape.items()}
    return {name: field for name, field in fields.items() if field is not None}


def _field(value: Any, shape: Shape | list[Shape] | None) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if shape is None:
        return None
    if not isinstance(shape, list):
        return reply_json(value, shape)
    if not isinstance(value, list | tuple):
        value = [value[0]] if hasattr(type(value), "__getitem__") else []  # a mock that was set up as `choices[0]`
    return [reply_json(each, shape[0]) for each in value]
