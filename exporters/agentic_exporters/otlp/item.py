"""A span on its way out, and what became of a request. Nothing here needs the protocol's classes."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Status

NAME_BYTES = 1024
"""The limit on the name of a span or an attribute."""


@dataclass(slots=True)
class Item:
    """One span, encoded."""

    envelope: bytes
    """A `ResourceSpans` with its resource and its scope, and no spans."""
    span: bytes
    """A `ScopeSpans` with nothing but this span. Several of them joined are one with all their spans."""
    original: ReadableSpan | None = None
    """Kept only for a `SpanExporter`, which takes no bytes."""


@dataclass(eq=False)
class Hold:
    """Spans that go or stay together, and wait until that has been decided."""

    items: list[Item] = field(default_factory=list)
    is_wanted: bool | None = None


@dataclass(frozen=True)
class Limits:
    """The bytes of one request, of the spans that may wait in memory, and of one attribute."""

    request_bytes: int = 3 << 20
    queue_bytes: int = 64 << 20
    attribute_bytes: int = 60_000


def cut_text(text: str, limit: int) -> str:
    """At most `limit` bytes of a text, with a mark at the end if it was longer."""
    if len(text) * 4 <= limit:
        return text
    start = text[: limit + 1].encode(errors="backslashreplace")
    if len(start) <= limit:
        return text
    mark = f"…[cut: {len(text)} chars]"
    return start[: max(limit - len(mark.encode()), 0)].decode(errors="ignore") + mark


class Draft:
    """Takes what would be written to a span, at a fraction of the SDK's cost."""

    __slots__ = ("attributes", "constants", "events", "status")

    def __init__(self) -> None:
        self.attributes: dict[str, Any] = {}
        self.constants: tuple[tuple[str, Any], ...] = ()
        """More attributes, which many spans have in common, and which are encoded once for them all."""
        self.events: list[Event] = []
        self.status: Status | None = None

    def set_attributes(self, attributes: dict[str, Any]) -> None:
        self.attributes.update(attributes)

    def set_status(self, status: Status) -> None:
        self.status = status

    def add_event(self, name: str, attributes: dict[str, Any], timestamp: int) -> None:
        self.events.append(Event(name, attributes, timestamp))


class Verdict(Enum):
    """What came of a request."""

    ACCEPTED = auto()
    FAILED = auto()
    TOO_LARGE = auto()  # a failure that also tells the size of later requests


@dataclass
class Outcome:
    """What came of one request. `cause` has no header's value."""

    verdict: Verdict
    cause: str = ""
    wait: float | None = None
    """The seconds that the collector asked for."""
    rejected: int = 0
    """Of an accepted request."""


class Transport(Protocol):
    """One way to a collector. Only the queue's thread calls `send`."""

    def send(self, items: list[Item]) -> Outcome: ...

    def disconnect(self, close: bool) -> None:
        """Start afresh at the next request. A forked child mustn't close what is its parent's."""
