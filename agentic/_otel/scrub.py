"""Prepares another library's span for our exporter: masks its secrets, cuts long values, and withholds its content."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from agentic._otel import content_free
from agentic._secrets import CUT, MARK
from agentic._values import Snapshotter, decode, fit, media
from agentic_exporters.otlp.item import NAME_BYTES, cut_text
from agentic_exporters.support.interruptions import suppress

Attributes = Mapping[str, Any]
# A flattened pair, such as `env.0.name` and `env.0.value`: by the ending of the value's key, those of the name's key.
_PAIR_ENDINGS = {"value": ("name", "key"), "Value": ("Name", "Key")}
_SCHEMAS = ("llm.tools", "gen_ai.tool.definitions")


def scrubbed(span: ReadableSpan, snapshotter: Snapshotter, with_content: bool, limit: int) -> ReadableSpan:
    """Return the span as it may leave the process, which is the span itself if nothing has to change.

    `snapshotter` learns the secrets in it. `limit` bounds each value. Values are cut after they are masked, since
    half a secret wouldn't be recognized.
    """
    redactor = snapshotter.redactor

    # The first pass reads the whole span, since any part may name a secret that another part holds.
    attributes = _mask_by_rules(span.attributes, snapshotter)
    event_attributes = [_mask_by_rules(event.attributes, snapshotter) for event in span.events]
    link_attributes = [_mask_by_rules(link.attributes, snapshotter) for link in span.links]
    event_names = [redactor.scrub(event.name, snapshotter.names) for event in span.events]
    description = redactor.scrub(span.status.description or "", snapshotter.names)
    name = redactor.scrub(span.name if with_content else content_free.span_name(span), snapshotter.names)

    # The second pass masks every secret that the first has learnt.
    def final_text(text: str, limit: int) -> str:
        return cut_text(redactor.mask_known(text), limit)

    def final_attributes(masked: Attributes) -> dict[str, Any]:
        kept = masked if with_content else content_free.attributes(masked)
        return {final_text(key, NAME_BYTES): _cut(_mask_known(kept[key], snapshotter), limit) for key in kept}

    name = final_text(name, NAME_BYTES)
    description = final_text(description, limit) if with_content else ""
    attributes = final_attributes(attributes)
    events = [
        Event(final_text(event_name, max(limit, NAME_BYTES)), final_attributes(masked), event.timestamp)
        for event, event_name, masked in zip(span.events, event_names, event_attributes, strict=True)
        if with_content or event.name in content_free.EVENTS
    ]
    links = [
        Link(link.context, final_attributes(masked)) for link, masked in zip(span.links, link_attributes, strict=True)
    ]
    before = (span.name, span.status.description or "", dict(span.attributes or {}), _contents(span.events, span.links))
    if before == (name, description, attributes, _contents(events, links)):
        return span
    return ReadableSpan(
        name=name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,  # the encoder masks it, once for all spans
        attributes=attributes,
        events=events,
        links=links,
        kind=span.kind,
        status=Status(span.status.status_code, description or None),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def scrubbed_resource(attributes: Attributes, snapshotter: Snapshotter, with_content: bool) -> dict[str, Any]:
    """Return the attributes of a resource or an instrumentation scope as they may leave the process."""
    masked = _mask_by_rules(attributes, snapshotter)
    kept = masked if with_content else content_free.resource(masked)
    return {key: _mask_known(value, snapshotter) for key, value in kept.items()}


def _contents(events: Sequence[Event], links: Sequence[Link]) -> list[object]:
    """Return what the events and links say, in a form that can be compared."""
    contents: list[object] = [(event.name, dict(event.attributes or {})) for event in events]
    contents += [dict(link.attributes or {}) for link in links]
    return contents


def _mask_by_rules(attributes: Attributes | None, snapshotter: Snapshotter) -> dict[str, Any]:
    """Mask the secrets that the attributes' names and texts give away, and learn them."""
    if not attributes:
        return {}
    return {
        key: _mask_value(_name_of(str(key), attributes, snapshotter), value, snapshotter)
        for key, value in attributes.items()
    }


def _name_of(key: str, attributes: Attributes, snapshotter: Snapshotter) -> str:
    """Return the name that an attribute is judged by: its key, or the secret name that it forms a pair with."""
    for value_ending, name_endings in _PAIR_ENDINGS.items():
        if key.endswith(value_ending) and not snapshotter.names[key]:
            for name_ending in name_endings:
                name = attributes.get(key.removesuffix(value_ending) + name_ending)
                if isinstance(name, str) and snapshotter.names[name]:
                    return name
    return key


def _mask_value(name: str, value: object, snapshotter: Snapshotter) -> object:
    if isinstance(value, str):
        return _mask_text(name, value, snapshotter)
    if isinstance(value, bytes):
        found = media.in_bytes(value) if len(value) >= media.MIN_TEXT else None
        if found is not None:
            return found.description()
        text, encoding = _as_text(value)
        return _mask_text(name, text, snapshotter).encode(encoding, errors="replace")
    if isinstance(value, Mapping):
        if snapshotter.names[name] and snapshotter.walk().named(name, dict(value)) == MARK:
            return MARK
        return _mask_by_rules(value, snapshotter)
    if isinstance(value, tuple | list):
        return type(value)(_mask_value(name, item, snapshotter) for item in _mask_by_neighbours(value, snapshotter))
    is_number = type(value) is int and not content_free.is_measure(name, value)
    if is_number and snapshotter.names[name]:
        return snapshotter.walk().named(name, value)
    return value


def _mask_by_neighbours(items: Sequence[object], snapshotter: Snapshotter) -> Sequence[object]:
    """Mask the items of a list that an earlier item names, as in `["mysql", "--password", …]`."""
    if not any(isinstance(item, str | bytes) for item in items):
        return items
    texts = [_as_text(item)[0] if isinstance(item, bytes) else item for item in items]
    texts = [text if isinstance(text, str) else None for text in texts]
    walk = snapshotter.walk()
    walk.items = len(texts)
    result = []
    for item, text, masked in zip(items, texts, walk.value(texts), strict=True):
        if masked == text:
            result.append(item)
        else:
            result.append(masked.encode() if isinstance(item, bytes) else masked)
    return result


def _mask_text(name: str, text: str, snapshotter: Snapshotter) -> str:
    if snapshotter.names[name] and snapshotter.walk().named(name, text) == MARK:
        return MARK
    text = media.without_embedded(text)
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            plain = decode(text)
            masked = snapshotter.schema(plain) if name.startswith(_SCHEMAS) else snapshotter.value(plain)
            if masked.count(CUT) <= text.count(CUT):  # else a snapshot's limits have cut it, and they aren't for spans
                return text if decode(masked) == plain else masked
    return snapshotter.redactor.scrub(text, snapshotter.names)


def _as_text(data: bytes) -> tuple[str, str]:
    """Return bytes as text, and the encoding that turns the text back into the same bytes."""
    try:
        return data.decode(), "utf-8"
    except UnicodeDecodeError:
        return data.decode("latin-1"), "latin-1"


def _mask_known(value: object, snapshotter: Snapshotter) -> object:
    """Mask the secrets that have been learnt, wherever they stand in a value."""
    if isinstance(value, str):
        return snapshotter.redactor.mask_known(value)
    if isinstance(value, bytes):
        text, encoding = _as_text(value)
        return snapshotter.redactor.mask_known(text).encode(encoding)
    if isinstance(value, Mapping):
        return {_mask_known(key, snapshotter): _mask_known(item, snapshotter) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(_mask_known(item, snapshotter) for item in value)
    return value


def _cut(value: object, limit: int) -> object:
    """Cut a value to `limit` bytes. JSON stays valid, and a list or a mapping that is too long becomes JSON."""
    if isinstance(value, bytes):
        return value[:limit]
    if isinstance(value, tuple | list | Mapping):
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
        return value if cut_text(text, limit) == text else _cut(text, limit)
    if not isinstance(value, str):
        return value
    short = cut_text(value, limit)
    if short != value and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            return fit(value, limit)
    return short
