"""Another library's span as it may leave through our exporter: masked, cut, and without content if that is withheld."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from agentic._otel import content_free
from agentic._secrets import CUT, MARK
from agentic._values import Snapshotter, decode, fit
from agentic_exporters.otlp.item import NAME_BYTES, cut_text
from agentic_exporters.support.interruptions import suppress


def scrubbed(span: ReadableSpan, snapshotter: Snapshotter, with_content: bool, limit: int) -> ReadableSpan:
    """The span itself if nothing has to change. `snapshotter` learns the secrets in it.

    `limit` bounds each value. Values are cut after they are masked, since half a secret wouldn't be recognized.
    """

    def text(value: str, limit: int) -> str:
        return cut_text(snapshotter.redactor.scrub(value, snapshotter.names), limit)

    def attributes(given: Mapping[str, Any] | None) -> dict[str, Any]:
        kept = (given or {}) if with_content else content_free.attributes(given or {})
        masked = {key: _value(key, value, snapshotter) for key, value in kept.items()}
        # Once more, as a later attribute may name a secret that an earlier one holds.
        return {
            cut_text(key, NAME_BYTES): _cut(_known_masked(value, snapshotter), limit) for key, value in masked.items()
        }

    own = attributes(span.attributes)
    events = [
        Event(text(event.name, max(limit, NAME_BYTES)), attributes(event.attributes), event.timestamp)
        for event in span.events
        if with_content or event.name in content_free.EVENTS
    ]
    links = [Link(link.context, attributes(link.attributes)) for link in span.links]
    name = text(span.name if with_content else content_free.span_name(span.name, span.attributes or {}), NAME_BYTES)
    cause = span.status.description
    description = text(cause, limit) if cause and with_content else None
    before = (span.name, cause or None, dict(span.attributes or {}), _contents(span.events, span.links))
    if before == (name, description, own, _contents(events, links)):
        return span
    return ReadableSpan(
        name=name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=own,
        events=events,
        links=links,
        kind=span.kind,
        status=Status(span.status.status_code, description),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def _contents(events: Any, links: Any) -> list[Any]:
    return [(getattr(each, "name", ""), dict(each.attributes or {})) for each in (*events, *links)]


def _value(key: str, value: Any, snapshotter: Snapshotter) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(_value(key, item, snapshotter) for item in value)
    if isinstance(value, Mapping):
        return {name: _value(str(name), item, snapshotter) for name, item in value.items()}
    if not isinstance(value, str):
        return value
    if snapshotter.names[key] and snapshotter.walk().named(key, value) == MARK:
        return MARK
    if value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            plain = decode(value)
            is_schema = key.startswith(("llm.tools", "gen_ai.tool.definitions"))
            masked = snapshotter.schema(plain) if is_schema else snapshotter.value(plain)
            if masked.count(CUT) <= value.count(CUT):  # else it is past our limits, which aren't for it
                return value if decode(masked) == plain else masked
    return snapshotter.redactor.scrub(value, snapshotter.names)


def _known_masked(value: Any, snapshotter: Snapshotter) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(_known_masked(item, snapshotter) for item in value)
    return snapshotter.redactor.mask_known(value) if isinstance(value, str) else value


def _cut(value: object, limit: int) -> object:
    """A value of at most `limit` bytes. JSON stays valid, and a list or a mapping that is too long becomes JSON."""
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
