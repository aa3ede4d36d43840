"""A span as it waits for export: small in memory, quick to encode, and of known size."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

_OVERHEAD = 96  # ids, times and framing
_PER_ATTRIBUTE = 12


class _Hashed(Resource):
    """A resource that knows its hash.

    The encoder hashes each span's resource, and the SDK serialises the whole resource to do that.
    """

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource.attributes, resource.schema_url)
        self._original = resource  # kept alive, so that no other takes its id
        self._known_hash = hash(resource)

    def __hash__(self) -> int:
        return self._known_hash


def compact(span: ReadableSpan, resources: dict[int, Resource]) -> tuple[ReadableSpan, int]:
    """The span without the SDK's locks and buffers, which are most of its memory; and its size when sent.

    `resources` is the caller's cache of the resources seen so far.
    """
    attributes: Any = span.attributes
    attributes = attributes.copy() if hasattr(attributes, "copy") else dict(attributes or {})
    name, events, links, status = span.name, span.events, span.links, span.status
    size = _OVERHEAD + len(name) + _size(attributes)
    if status.description:
        size += len(status.description.encode(errors="replace"))
    if events or links:
        size += sum(_OVERHEAD + _size(each.attributes or {}) for part in (events, links) for each in part)
        if span.dropped_events or span.dropped_links:
            return span, size
    if span.dropped_attributes:  # a copy would lose the count
        return span, size
    resource = resources.get(id(span.resource))
    if resource is None:
        if len(resources) > 64:
            resources.clear()
        resource = resources[id(span.resource)] = _Hashed(span.resource)
    copy = ReadableSpan(
        name, span.context, span.parent, resource, attributes, events, links, span.kind,
        None, status, span.start_time, span.end_time, span.instrumentation_scope,
    )  # fmt: skip
    return copy, size


def _size(attributes: Mapping[str, Any]) -> int:
    size = len("".join(attributes)) + _PER_ATTRIBUTE * len(attributes)
    for value in attributes.values():
        if type(value) is str:
            size += len(value) if value.isascii() else len(value.encode(errors="replace"))
        else:
            size += 4 if type(value) is int else 2 * len(ascii(value))
    return size
