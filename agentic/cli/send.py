"""`agentic send`: sends saved runs, or the spans in the outbox, to a collector."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from agentic._analysis.join import find, read_part
from agentic._otel.provider import new_encoder
from agentic._otel.saved_spans import saved_spans
from agentic._settings import Settings, configuration
from agentic.cli.selection import Selection, dir_option
from agentic.cli.terminal import Trouble, counting, emit_json, json_option, warn
from agentic_exporters.otlp.destination import PROTOCOLS, Destination
from agentic_exporters.otlp.item import Limits
from agentic_exporters.support.guard import logger

if TYPE_CHECKING:  # the other commands shouldn't wait for the protocol's classes
    from agentic_exporters.otlp.queue import ExportQueue

_SPANS_PER_WAIT = 400  # the command waits for the queue after so many spans, which bounds its memory


@click.command(epilog="Example: agentic send agentic/logs/*.jsonl --endpoint http://127.0.0.1:4318")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@dir_option
@click.option("--endpoint", metavar="URL", help="The collector.  [default: $OTEL_EXPORTER_OTLP_ENDPOINT]")
@click.option("--protocol", type=click.Choice(PROTOCOLS), help="By default, gRPC for port 4317 and otherwise HTTP.")
@click.option("--header", "headers", multiple=True, metavar="NAME=VALUE", help="May be repeated.")
@click.option("--timeout", default=15.0, show_default=True, help="Give up after so many seconds without progress.")
@click.option(
    "--outbox", is_flag=True, help="Send the spans that wait in the outbox, or in the folder of it that is named."
)
@json_option
def send(
    runs: Sequence[str],
    folders: Sequence[str],
    endpoint: str | None,
    protocol: str | None,
    headers: Sequence[str],
    timeout: float,
    outbox: bool,
    as_json: bool,
) -> None:
    """Send saved runs (by default the latest) over OTLP, with their own ids and times."""
    from agentic_exporters.otlp.queue import ExportQueue

    destination = _destination(endpoint, protocol, headers)
    queue = ExportQueue(destination)
    queue.encoder = new_encoder(configuration.settings)
    limit = configuration.settings.max_attribute_bytes
    queue.limits = Limits(queue_bytes=1 << 40, attribute_bytes=limit)  # this command waits instead of dropping
    logger.addFilter(_not_about_export)
    if outbox:
        _send_outbox(queue, destination, runs, folders, timeout)
        spans_sent = int(queue.progress())
        if as_json:
            emit_json({"spans": spans_sent, "endpoint": str(destination)})
        else:
            click.echo(f"Sent {spans_sent} spans to {destination}.")
        return
    named: Sequence[str | None] = runs or [None]
    files = list(dict.fromkeys(file for run in named for file in find(run, folders, whole_trace=False)))
    selection = Selection(folders)
    sent: set[str] = set()  # the span ids of the roots
    count = 0
    troubled: list[str] = []  # the files at whose end some span had failed

    def is_sending() -> bool:
        """Whether there are spans to wait for. A span that fails alone doesn't hold up the later ones."""
        return queue.is_busy() and not queue.has_only_lone_failures()

    for part in selection.each(files, read_part):
        if part.is_live or not part.root.trace_id:
            selection.damaged += 1
            warn(f"{part.file} {'is still running' if part.is_live else 'has no ids'}")
        elif part.root.span_id not in sent:
            sent.add(part.root.span_id)
            spans = saved_spans(part.root, part.header, part.last_seen, limit)
            if len(files) == 1:
                spans = counting(list(spans), "Sending")
            for span in spans:
                queue.add(span)
                count += 1
                if count % _SPANS_PER_WAIT == 0:
                    _wait(queue, timeout, is_sending)
                    if is_sending():
                        _give_up(queue, troubled[0] if troubled else part.file)
            _wait(queue, timeout, is_sending)
            if queue.is_busy() or queue.dropped:
                troubled.append(part.file)
            if is_sending():
                _give_up(queue, troubled[0])
    _wait(queue, timeout, queue.is_busy)
    if troubled and (queue.is_busy() or queue.dropped):
        _give_up(queue, troubled[0])
    if as_json:
        emit_json({"runs": len(sent), "spans": count, "skipped": selection.damaged, "endpoint": str(destination)})
    else:
        noun = "run" if len(sent) == 1 else "runs"
        click.echo(f"Sent {count} spans of {len(sent)} {noun} to {destination}.")
    raise SystemExit(1 if selection.damaged else 0)


def _send_outbox(
    queue: "ExportQueue", destination: Destination, named: Sequence[str], folders: Sequence[str], timeout: float
) -> None:
    """Send the named folders, or else the endpoint's one. A folder doesn't tell its tenant, so never guess."""
    from agentic_exporters.otlp.outbox import Outbox, address_name

    tops = [Path(folder, "outbox") for folder in folders or [str(configuration.settings.log_dir)]]
    found = [Path(name) for name in named] or [
        folder
        for top in tops
        for folder in sorted(top.glob(f"{address_name(destination)}-*"))
        if any(folder.glob("*.otlp"))
    ]
    if len(found) > 1 and not named:
        raise Trouble(f"several sets of headers have spans for {destination}. Name one of {', '.join(map(str, found))}")
    if not found:
        others = ", ".join(sorted({str(file.parent) for top in tops for file in top.glob("*/*.otlp")}))
        if others:
            warn(f"no spans wait for this endpoint and protocol. To send those of another, name one of {others}")
    for folder in found:
        is_in_outbox = folder.resolve().parent.name == "outbox"
        if not folder.is_dir() or not (is_in_outbox or any(folder.glob("*.otlp"))):
            raise Trouble(f"{folder} is no folder of an outbox. Those are in `outbox` in the log folder")
        outbox = Outbox(str(folder.resolve().parent.parent), destination, None, folder)
        queue.set_outbox(outbox)
        _wait(queue, timeout, outbox.waiting)
        if outbox.waiting() or queue.dropped:
            _give_up(queue, str(folder))


def _not_about_export(record: logging.LogRecord) -> bool:
    """Whether to show a log record. Warnings about export promise retries, so this command reports in their place."""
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
    if not isinstance(destination, Destination):
        raise click.UsageError("name the collector with --endpoint or OTEL_EXPORTER_OTLP_ENDPOINT")
    return destination


def _wait(queue: "ExportQueue", timeout: float, is_busy: Callable[[], object]) -> None:
    """Wait until the queue isn't busy, or has made no progress for `timeout` seconds."""
    queue.start_draining(exiting=False)
    last_progress = queue.progress()
    changed_at = time.monotonic()
    while is_busy() and time.monotonic() - changed_at < timeout:
        time.sleep(0.001)
        if queue.progress() != last_progress:
            last_progress = queue.progress()
            changed_at = time.monotonic()


def _give_up(queue: "ExportQueue", what: str) -> NoReturn:
    """Close the queue, and fail the command with the name of what didn't arrive."""
    cause = queue.last_loss or queue.last_error or "no answer"
    queue.set_outbox(None)
    queue.close()
    raise Trouble(f"{what} did not reach {queue.name} whole ({cause}). What came before it did")
