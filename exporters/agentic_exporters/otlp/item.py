"""The plain types that the parts of export share. Importing them doesn't load the protocol's classes."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import msgspec
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Status
from opentelemetry.util.types import AttributeValue

NAME_BYTES = 1024
"""The limit on the name of a span or an attribute."""


class History(msgspec.Struct, frozen=True, eq=False):
    """How the spans of one request have failed so far. It goes to the outbox with them, and they share one object."""

    failures: int
    strikes: int
    """How often a lone span has failed although another request had passed since its previous try."""
    failures_since_strike: int
    passes_since_failure: int
    """How many other requests have passed since the last failure."""


class Item(msgspec.Struct):
    """One encoded span that waits to be sent."""

    envelope: bytes
    """A `ResourceSpans` with its resource and its scope, and no spans."""
    span: bytes
    """A `ScopeSpans` with nothing but this span. Several of them joined are one with all their spans."""
    original: ReadableSpan | None = None
    """The span as an object. It is kept only for a `SpanExporter`, which takes no bytes."""
    history: History | None = None
    """Set on a span that has failed, on its way to or from the outbox."""
    is_plain: bool = False
    """Whether the span is known to hold only texts and numbers, which a backend stores at their own size."""


class Hold(msgspec.Struct, eq=False):
    """The spans of one run, which wait until `export_if` has decided whether to send them all."""

    items: list[Item] = []
    is_wanted: bool | None = None


@dataclass(frozen=True)
class Limits:
    """The most bytes of one request, of the spans that may wait in memory, and of one attribute."""

    request_bytes: int = 3 << 20
    queue_bytes: int = 64 << 20
    attribute_bytes: int = 60_000


def cut_text(text: str, limit: int) -> str:
    """Return at most `limit` bytes of a text, with a mark at the end if it was longer."""
    if len(text) * 4 <= limit:  # a character takes at most four bytes
        return text
    start = text[: limit + 1].encode(errors="backslashreplace")
    if len(start) <= limit:
        return text
    mark = f"…[cut: {len(text)} chars]"
    return start[: max(limit - len(mark.encode()), 0)].decode(errors="ignore") + mark


class Draft(msgspec.Struct, eq=False):
    """A stand-in for a span that collects its attributes, events and status, at a fraction of the SDK's cost."""

    attributes: dict[str, AttributeValue] = {}
    constants: tuple[tuple[str, AttributeValue], ...] = ()
    """More attributes, which many spans have in common, and which are encoded once for them all."""
    events: tuple[Event, ...] = ()
    status: Status | None = None

    def set_attributes(self, attributes: dict[str, AttributeValue]) -> None:
        self.attributes.update(attributes)

    def set_status(self, status: Status) -> None:
        self.status = status

    def add_event(self, name: str, attributes: dict[str, AttributeValue], timestamp: int) -> None:
        self.events += (Event(name, attributes, timestamp),)


class Verdict(Enum):
    """Whether the collector accepted a request."""

    ACCEPTED = auto()
    FAILED = auto()
    TOO_LARGE = auto()  # a failure that also tells the size of later requests


class Outcome(msgspec.Struct):
    """The result of one request. `cause` never quotes the value of a header."""

    verdict: Verdict
    cause: str = ""
    wait: float | None = None
    """The seconds of pause that the collector asked for."""
    rejected: int = 0
    """How many spans of an accepted request the collector rejected."""


class Transport(Protocol):
    """A connection to a collector. Only the queue's threads call `send`."""

    def send(self, items: list[Item]) -> Outcome: ...

    def disconnect(self, close: bool) -> None:
        """Start afresh at the next request. A forked child mustn't close what is its parent's."""
