"""`agentic send`"""

import logging
import time
from collections.abc import Sequence
from typing import Any

import click

from agentic._otel.saved_spans import saved_spans
from agentic._settings import Settings, configuration
from agentic._store.join import find, read_part
from agentic.cli.selection import Selection, dir_option
from agentic.cli.terminal import Trouble, counting, emit_json, json_option, warn
from agentic_exporters.otlp.destination import PROTOCOLS, Destination
from agentic_exporters.otlp.queue import ExportQueue
from agentic_exporters.support.guard import logger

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
    queue = ExportQueue(destination, **({} if destination.grpc else {"session": _checking_session(refusals)}))
    queue.max_queue_bytes = 1 << 40  # this command waits instead of dropping
    logger.addFilter(_not_about_export)
    named: Sequence[str | None] = runs or [None]
    files = list(dict.fromkeys(file for run in named for file in find(run, folders, whole_trace=False)))
    selection, sent, count = Selection(folders), set[str](), 0
    for part in selection.each(files, read_part):
        if part.is_live or not part.root.trace_id:
            selection.damaged += 1
            warn(f"{part.file} {'is still running' if part.is_live else 'has no ids'}")
        elif part.root.span_id not in sent:
            sent.add(part.root.span_id)
            limit = configuration.settings.max_attribute_bytes
            spans = saved_spans(part.root, part.origin.service, part.last_seen, limit)
            for span in counting(list(spans), "Sending") if len(files) == 1 else spans:
                queue.add(span)
                count += 1
                if count % _IN_FLIGHT == 0:
                    _wait(queue, timeout, refusals, part.file)
            _wait(queue, timeout, refusals, part.file)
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
    given: dict[str, Any] = {"endpoint": endpoint or None, "protocol": protocol, "headers": pairs}
    try:
        destination = Settings(**given).destination
    except (TypeError, ValueError) as error:
        raise click.BadParameter(str(error), param_hint="--endpoint") from None
    if destination is None:
        raise click.UsageError("name the collector with --endpoint or OTEL_EXPORTER_OTLP_ENDPOINT")
    return destination


def _wait(queue: ExportQueue, timeout: float, refusals: list[str], file: str) -> None:
    queue.start_draining(exiting=False)
    seen, since = queue.delivered, time.monotonic()
    while queue.is_busy() and not refusals and time.monotonic() - since < timeout:
        time.sleep(0.001)
        if queue.delivered != seen:
            seen, since = queue.delivered, time.monotonic()
    if queue.is_busy() or queue.dropped or refusals:
        queue.close()
        cause = refusals[0] if refusals else queue.last_error or "no answer"
        raise Trouble(f"{file} did not reach {queue.destination} ({cause}). The runs before it did")
