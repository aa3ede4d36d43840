"""`agentic stats`"""

from typing import Any

import click

from agentic._render.outline import plain
from agentic._render.units import dollars, duration
from agentic._store.read import read
from agentic._store.stats import by_function
from agentic._tree.node import Node
from agentic.cli.selection import Selection, with_selection
from agentic.cli.terminal import emit, emit_json, json_option, table

_HEADER = ("FUNCTION", "CALLS", "ERRORS", "MEDIAN", "P95", "OWN", "TOKENS", "COST")


@click.command(epilog="Example: agentic stats --name survey --since 1d")
@with_selection
@json_option
def stats(selection: Selection, as_json: bool) -> None:
    """Sum up the calls of each function, those with the most time of their own first.

    Own time, tokens and cost leave out a call's children, so each column adds up.
    """
    files = [run.file for run in selection.newest_first()]
    rows = by_function(selection.each(files, lambda file: read(file, Node)))
    if as_json:
        emit_json(rows)
    elif rows:
        emit(table(_HEADER, [_row(row) for row in rows], 0, ("COST", "TOKENS", "MEDIAN", "P95", "OWN")))
    else:
        click.echo("No runs.", err=True)


def _row(row: dict[str, Any]) -> list[str]:
    times = ["-" if row[key] is None else duration(row[key]) for key in ("median_ms", "p95_ms", "own_ms")]
    errors = f"{row['error_rate']:.1%}" if row["errors"] else "-"
    spent = [str(row["tokens"] or "-"), dollars(row["cost"], row["tokens"])]
    return [plain(row["function"], 60), str(row["calls"]), errors, *times, *spent]
