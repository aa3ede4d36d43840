"""`agentic stats`"""

from typing import Any

import click

from agentic._analysis.stats import by_function, by_model
from agentic._render.outline import plain
from agentic._render.units import dollars, duration
from agentic._store.read import read_lines
from agentic.cli.selection import Selection, with_selection
from agentic.cli.terminal import emit, emit_json, json_option, table

_FUNCTIONS = ("FUNCTION", "CALLS", "ERRORS", "MEDIAN", "P95", "OWN", "TOKENS", "COST")
_MODELS = ("MODEL", "CALLS", "ERRORS", "MEDIAN", "P95", "INPUT", "CACHED", "OUTPUT", "COST")


@click.command(epilog="Example: agentic stats --by model --where tenant=acme --since 1d")
@with_selection
@click.option(
    "--by", type=click.Choice(["function", "model"]), default="function", show_default=True, help="What a row is."
)
@json_option
def stats(selection: Selection, by: str, as_json: bool) -> None:
    """Sum up the calls of each function, those with the most time of their own first; or of each model.

    Own time, tokens and cost leave out a call's children, so each column adds up.
    """
    runs = selection.each([run.file for run in selection.newest_first()], read_lines)
    rows = by_model(runs) if by == "model" else by_function(runs)
    if as_json:
        emit_json(rows)
    elif not rows:
        click.echo("No model calls." if by == "model" else "No runs.", err=True)
    elif by == "model":
        emit(table(_MODELS, [_model_row(row) for row in rows], 0, ("P95", "MEDIAN", "CACHED", "ERRORS")))
    else:
        emit(table(_FUNCTIONS, [_function_row(row) for row in rows], 0, ("COST", "TOKENS", "MEDIAN", "P95", "OWN")))


def _function_row(row: dict[str, Any]) -> list[str]:
    spent = [duration(row["own_ms"]), str(row["tokens"] or "-"), dollars(row["cost"], row["tokens"])]
    return [plain(row["function"], 60), *_outcomes(row), *spent]


def _model_row(row: dict[str, Any]) -> list[str]:
    tokens = [str(row[key] or "-") for key in ("input_tokens", "cache_read_tokens", "output_tokens")]
    return [plain(row["model"], 60), *_outcomes(row), *tokens, dollars(row["cost"], row["tokens"])]


def _outcomes(row: dict[str, Any]) -> list[str]:
    times = ["-" if row[key] is None else duration(row[key]) for key in ("median_ms", "p95_ms")]
    return [str(row["calls"]), f"{row['error_rate']:.1%}" if row["errors"] else "-", *times]
