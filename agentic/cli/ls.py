"""`agentic ls`"""

import click

from agentic._analysis.catalog import Entry
from agentic._render.outline import plain, rating
from agentic._render.units import clock, dollars, duration
from agentic._tree.marks import latest
from agentic.cli.selection import Selection, with_selection
from agentic.cli.terminal import clip, emit, emit_json, json_option, table

_HEADER = ("TRACE", "STARTED", "STATUS", "NAME", "TOOK", "CALLS", "ERRORS", "TOKENS", "COST")


@click.command(epilog="Example: agentic ls --status error --since 2h")
@with_selection
@click.option("--limit", "-n", type=click.IntRange(min=1), help="Only the newest so many.")
@json_option
def ls(selection: Selection, limit: int | None, as_json: bool) -> None:
    """List runs, newest first."""
    runs = selection.newest_first()[:limit]
    if as_json:
        emit_json([_data(run) for run in runs])
    elif runs:
        expendable = ["ERRORS", "COST", "TOKENS", "CALLS", "STARTED", "TOOK"]
        header, rows = list(_HEADER), [_row(run) for run in runs]
        if any(run.scores for run in runs):
            header.append("SCORES")
            expendable.insert(4, "SCORES")
            rows = [[*row, _scores(run)] for row, run in zip(rows, runs, strict=True)]
        emit(table(header, rows, header.index("NAME"), expendable))
    else:
        click.echo("No runs.", err=True)


def _row(run: Entry) -> list[str]:
    tokens = run.usage.total_tokens
    counts = [str(count or "-") for count in (run.calls, run.errors, tokens)]
    named = [run.trace_id[:8], clock(run.start_time), run.status, plain(run.name, 60)]
    return [*named, duration(run.duration_ms), *counts, dollars(run.usage.cost, tokens)]


def _scores(run: Entry) -> str:
    return clip(" ".join(rating(name, value) for name, value in latest(run.scores).items()), 40) or "-"


def _data(run: Entry) -> dict[str, object]:
    left_out = ("usage", "origin", "labels", "scores", "caller_trace_id")
    data = {name: value for name, value in vars(run).items() if name not in left_out}
    more = {"service": run.origin.service, "sessions": run.origin.sessions}
    marks = {"users": run.users, "metadata": run.metadata, "annotations": run.annotations, "scores": latest(run.scores)}
    return {**data, "tokens": run.usage.total_tokens, "cost": run.usage.cost, **more, **marks}
