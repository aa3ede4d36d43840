"""`agentic ls`, which lists saved runs."""

from collections.abc import Iterator

import click

from agentic._analysis.catalog import Entry
from agentic._analysis.stats import spending_of
from agentic._render.outline import plain, rating
from agentic._render.units import clock, dollars, duration, token_count
from agentic._tree.marks import latest
from agentic.cli.selection import Selection, with_selection
from agentic.cli.terminal import clip, emit, emit_json, emit_usage_notes, json_option, table

_HEADER = ("TRACE", "STARTED", "STATUS", "NAME", "TOOK", "CALLS", "ERRORS", "TOKENS", "COST")


@click.command(epilog="Example: agentic ls --status error --since 2h")
@with_selection
@click.option("--limit", "-n", type=click.IntRange(min=1), help="Only the newest so many.")
@json_option
def ls(selection: Selection, limit: int | None, as_json: bool) -> None:
    """List runs, newest first. The runs of one trace, as of several processes, are one row."""
    runs = selection.traces(limit)
    if as_json:
        emit_json([_data(run) for run in runs])
    elif runs:
        emit(_table(runs))
        emit_usage_notes(run.usage for run in runs)
    else:
        click.echo("No runs.", err=True)


def _table(runs: list[Entry]) -> Iterator[str]:
    """Return the lines of the listing. It has a column of scores only if a run has any."""
    header = list(_HEADER)
    rows = [_row(run) for run in runs]
    expendable = ["ERRORS", "COST", "TOKENS", "CALLS", "STARTED", "TOOK"]
    if any(run.scores for run in runs):
        header.append("SCORES")
        expendable.insert(expendable.index("STARTED"), "SCORES")
        for row, run in zip(rows, runs, strict=True):
            row.append(_scores(run))
    return table(header, rows, header.index("NAME"), expendable)


def _row(run: Entry) -> list[str]:
    return [
        run.trace_id[:8],
        clock(run.start_time),
        f"{run.status}, recovered" if run.is_recovered() else run.status,
        plain(run.name, 60),
        duration(run.duration_ms),
        str(run.calls or "-"),
        str(run.errors or "-"),
        token_count(run.usage.total_tokens, run.usage),
        dollars(run.usage),
    ]


def _scores(run: Entry) -> str:
    return clip(" ".join(rating(name, value) for name, value in latest(run.scores).items()), 40) or "-"


def _data(run: Entry) -> dict[str, object]:
    """Return what `--json` prints of a run."""
    return {
        "file": run.file,
        "files": [part.file for part in run.runs],
        "trace_id": run.trace_id,
        "span_id": run.span_id,
        "name": run.name,
        "status": run.status,
        "recovered": run.is_recovered(),
        "start_time": run.start_time,
        "duration_ms": run.duration_ms,
        "calls": run.calls,
        "errors": run.errors,
        **spending_of(run.usage),
        "service": run.header.service,
        "sessions": run.header.sessions,
        "users": run.users,
        "metadata": run.metadata,
        "annotations": run.annotations,
        "scores": latest(run.scores),
    }
