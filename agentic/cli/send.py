"""`agentic send`"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Sequence
from typing import Any

import click
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, TraceFlags

from agentic import Context
from agentic import _settings as config
from agentic._otel import semconv
from agentic._otel import to_spans as spans
from agentic._store import join as traces
from agentic._store.catalog import Selection, dir_option
from agentic._store.join import Part
from agentic._tree.usage import LLMCall
from agentic.cli.terminal import Trouble, counting, emit_json, json_option, warn
from agentic_exporters.otlp.destination import PROTOCOLS, Destination
from agentic_exporters.otlp.queue import Delivery
from agentic_exporters.support.guard import logger

_SCOPE = InstrumentationScope(semconv.SCOPE, "")
_IN_FLIGHT = 400  # at 60 kB an attribute, this many still fit the queue


@click.command(epilog="Example: agentic send agentic/logs/*.jsonl --endpoint http://127.0.0.1:4318")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@dir_option
@click.option("--endpoint", metavar="URL", help="The collector.  [default: $OTEL_EXPORTER_OTLP_ENDPOINT]")
@click.option("--protocol", type=click.Choice(PROTOCOLS), help="By default, gRPC for port 4317 and otherwise HTTP.")
@click.option("--header", "headers", multiple=True, metavar="NAME=VALUE", help="May be repeated.")
@click.option("--timeout", default=15.0, show_default=True, help="Give up after so many seconds without progress.")
@json_option
def send(
    runs: Sequence[str],
    folders: Sequence[str],
    endpoint: str | None,
    protocol: str | None,
    headers: Sequence[str],
    timeout: float,
    as_json: bool,
) -> None:
    """Send saved runs (by default the latest) over OTLP, with their own ids and times."""
    destination, refusals = _destination(endpoint, protocol, headers), list[str]()
    delivery = Delivery(destination, **({} if destination.grpc else {"session": _checking_session(refusals)}))
    delivery.max_queue_bytes = 1 << 40  # this command waits instead of dropping
    logger.addFilter(_not_about_export)
    named: Sequence[str | None] = runs or [None]
    files = list(dict.fromkeys(file for run in named for file in traces.find(run, folders, whole_trace=False)))
    selection, sent, count = Selection(folders), set[str](), 0
    for (part,) in selection.each(files, lambda file: traces.load([file])):
        if part.is_live or not part.root.trace_id:
            selection.damaged += 1
            warn(f"{part.file} {'is still running' if part.is_live else 'has no ids'}")
        elif part.root.span_id not in sent:
            sent.add(part.root.span_id)
            for span in counting(list(_spans(part)), "Sending") if len(files) == 1 else _spans(part):
                delivery.add(span)
                count += 1
                if count % _IN_FLIGHT == 0:
                    _wait(delivery, timeout, refusals, part.file)
            _wait(delivery, timeout, refusals, part.file)
    if as_json:
        emit_json({"runs": len(sent), "spans": count, "skipped": selection.damaged, "endpoint": str(destination)})
    else:
        click.echo(f"Sent {count} spans of {len(sent)} run{'s' * (len(sent) != 1)} to {destination}.")
    raise SystemExit(1 if selection.damaged else 0)


def _checking_session(refusals: list[str]) -> Any:
    """The exporter takes any answer below 400 for success: a login page, say, or a count of rejected spans."""
    import requests
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    def check(response: Any, **_: Any) -> None:
        kind = response.headers.get("content-type", "")
        if response.status_code in (301, 302, 303) or (response.ok and "html" in kind):
            refusals.append(f"it answers like a web page, with status {response.status_code}")
        elif response.ok and "protobuf" in kind:
            partial = ExportTraceServiceResponse.FromString(response.content).partial_success
            if partial.rejected_spans:
                refusals.append(f"it rejected {partial.rejected_spans} spans: {partial.error_message}")

    session = requests.Session()
    session.max_redirects = 0
    session.hooks["response"].append(check)
    return session


def _not_about_export(record: logging.LogRecord) -> bool:
    """The library's warnings promise retries; this command has its own last word."""
    return "spans" not in record.getMessage().partition("://")[0]


def _destination(endpoint: str | None, protocol: str | None, headers: Sequence[str]) -> Destination:
    if any("=" not in header for header in headers):
        raise click.BadParameter("write it as NAME=VALUE", param_hint="--header")
    pairs = {name.strip(): value for name, _, value in (header.partition("=") for header in headers)}
    given = {"endpoint": endpoint, "protocol": protocol, "headers": pairs}
    try:
        destination = config.use({name: value for name, value in given.items() if value}).destination
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--endpoint") from None
    if destination is None:
        raise click.UsageError("name the collector with --endpoint or OTEL_EXPORTER_OTLP_ENDPOINT")
    return destination


def _wait(delivery: Delivery, timeout: float, refusals: list[str], file: str) -> None:
    delivery.hurry(exiting=False)
    seen, since = delivery.delivered, time.monotonic()
    while delivery.busy() and not refusals and time.monotonic() - since < timeout:
        time.sleep(0.001)
        if delivery.delivered != seen:
            seen, since = delivery.delivered, time.monotonic()
    if delivery.busy() or delivery.dropped or refusals:
        delivery.close()
        cause = refusals[0] if refusals else delivery.complaint or "no answer"
        raise Trouble(f"{file} did not reach {delivery.destination} ({cause}). The runs before it did")


class _Draft:
    """Takes what `spans` writes to a live span."""

    def __init__(self, name: str, attributes: dict[str, Any] | None) -> None:
        self.name, self.attributes, self.status = name, attributes or {}, Status()
        self.events: list[Event] = []

    def set_attributes(self, attributes: dict[str, Any]) -> None:
        self.attributes.update(attributes)

    def set_status(self, status: Status) -> None:
        self.status = status

    def add_event(self, name: str, attributes: dict[str, Any], timestamp: int) -> None:
        self.events.append(Event(name, attributes, timestamp))


def _ids(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id or "0", 16), int(span_id or "0", 16), False, TraceFlags(TraceFlags.SAMPLED))


def _spans(part: Part) -> Iterator[ReadableSpan]:
    settings = config.current()
    resource = Resource.create({"service.name": part.origin.service or "agentic"})
    stopped, limit = part.last_seen, settings.max_attribute_bytes

    def finished(draft: _Draft, of: Context | LLMCall, kind: SpanKind, links: Sequence[Link] = ()) -> ReadableSpan:
        parent = _ids(part.root.trace_id, of.parent_span_id) if of.parent_span_id else None
        start, end = spans.nanoseconds(of.start_time), spans.nanoseconds(of.end_time or stopped)
        return ReadableSpan(
            draft.name, _ids(part.root.trace_id, of.span_id), parent, resource, draft.attributes, draft.events, links,
            kind, None, draft.status, start, end, _SCOPE,
        )  # fmt: skip

    for node in part.root.walk():
        # What was kept out of the live spans stays out of these.
        content = part.origin.capture == settings.capture == "all" and not node._hidden
        draft = _Draft(*spans.opening(node.name, node.kind))
        spans.describe_call(draft, node, content, limit, spans.constants(node.kind, node._code))
        yield finished(draft, node, SpanKind.INTERNAL, [Link(_ids(*node._link))] if node._link else ())
        for call in node.llm_calls:
            draft = _Draft(*spans.chat_opening(call))
            spans.describe_chat(draft, call, node.session, content, limit)
            yield finished(draft, call, SpanKind.CLIENT)
