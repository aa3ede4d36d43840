"""`agentic explain`, which says what happened in a run and what went wrong, for a person or a coding assistant."""

import os
from collections.abc import Sequence
from dataclasses import asdict

import click

from agentic._analysis import explanation, join
from agentic._analysis.explanation import Explanation, Stop
from agentic._values import decode
from agentic.cli import terminal
from agentic.cli.explain.commands import Commands
from agentic.cli.explain.sections import exchange_texts, markdown
from agentic.cli.selection import dir_option, read_parts


@click.command(epilog="Example: agentic explain 3a39")
@click.argument("run", required=False)
@dir_option
@terminal.json_option
def explain(run: str | None, folders: Sequence[str], as_json: bool) -> None:
    """Say what went wrong in a RUN (by default the latest), as Markdown of at most 8 kB."""
    explained = explanation.explain(read_parts(join.find(run, folders)))
    named_file = run if run is not None and os.path.isfile(run) else None
    commands = Commands(explained, named_file, folders)
    if as_json:
        terminal.emit_json(_data(explained, commands))
    else:
        click.echo(markdown(explained, commands), nl=False)


def _data(explained: Explanation, commands: Commands) -> dict[str, object]:
    root = explained.roots[0]
    return {
        "trace_id": root.trace_id,
        "name": root.name,
        "status": explained.main.status,
        "duration_ms": root.duration_ms if root.end_time else None,
        "usage": None if root.record.usage is None else asdict(root.record.usage),
        "stop": None if explained.stop is None else _stop_data(explained.stop),
        "open_calls": [{"path": node.path, "span_id": node.span_id} for node in explained.open_calls],
        "findings": [finding.as_data() for finding in explained.findings],
        "commands": [command.line for command in commands.to_see_more(explained.findings)],
        "fork_command": None if commands.fork is None else commands.fork.line,
        "recover_command": None if commands.recover is None else commands.recover.line,
    }


def _stop_data(stop: Stop) -> dict[str, object]:
    record = stop.node.record
    exchange = None
    if stop.exchange is not None:
        request, reply = exchange_texts(stop.exchange)
        call = stop.exchange.call
        exchange = {"path": stop.exchange.node.path, "span_id": call.span_id, "request": request, "reply": reply}
    return {
        "path": record.path,
        "span_id": record.span_id,
        "status": stop.status,
        "params": decode(record.params.preview()) if record.captured else None,
        "error_type": record.error_type,
        "error": record.error,
        "stacktrace": record.stacktrace,
        "exchange": exchange,
    }
