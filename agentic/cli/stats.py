"""`agentic stats`, which prints totals by function or by model."""

from collections.abc import Iterator

import click

from agentic._analysis.catalog import breakdown_in
from agentic._analysis.stats import FunctionRow, ModelRow, Outcomes, Spending, by_function, by_model
from agentic._render.outline import plain
from agentic._render.units import dollars, duration, token_count
from agentic._tree.tally import Breakdown
from agentic._tree.usage import Usage
from agentic.cli.selection import Selection, with_selection
from agentic.cli.terminal import emit, emit_json, emit_usage_notes, json_option, table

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
    runs = _breakdowns(selection)
    rows: list[ModelRow] | list[FunctionRow]
    if by == "model":
        rows = by_model(runs)
        lines = _model_table(rows)
    else:
        rows = by_function(runs)
        lines = _function_table(rows)
    if as_json:
        emit_json(rows)
    elif rows:
        emit(lines)
        emit_usage_notes(map(_usage, rows))
    else:
        click.echo("No model calls." if by == "model" else "No runs.", err=True)


def _breakdowns(selection: Selection) -> Iterator[Breakdown]:
    """Yield each run's totals. Most runs have them in their first line, and the other files are read in parallel."""
    runs = selection.runs_of_traces()
    yield from (run.known_breakdown for run in runs if run.known_breakdown is not None)
    others = [run.file for run in runs if run.known_breakdown is None]
    yield from selection.each(others, breakdown_in, in_parallel=True)


def _function_table(rows: list[FunctionRow]) -> Iterator[str]:
    cells = []
    for row in rows:
        usage = _usage(row)
        spent = [duration(row["own_ms"]), token_count(row["tokens"], usage), dollars(usage)]
        cells.append([plain(row["function"], 60), *_outcomes(row), *spent])
    yield from table(_FUNCTIONS, cells, 0, expendable=("COST", "TOKENS", "MEDIAN", "P95", "OWN"))


def _model_table(rows: list[ModelRow]) -> Iterator[str]:
    cells = []
    for row in rows:
        usage = _usage(row)
        counts = (row["input_tokens"], row["cache_read_tokens"], row["output_tokens"])
        tokens = [token_count(count, usage) for count in counts]
        cells.append([plain(row["model"], 60), *_outcomes(row), *tokens, dollars(usage)])
    yield from table(_MODELS, cells, 0, expendable=("P95", "MEDIAN", "CACHED", "ERRORS"))


def _usage(row: Spending) -> Usage:
    """Return a row's totals in the form that is formatted. All its tokens count as input."""
    return Usage(
        input_tokens=row["tokens"],
        cost=row["cost"],
        known_cost=row["known_cost"],
        is_estimate=row["is_estimate"],
        missing_prices=row["missing_prices"],
        missing_tokens=row["missing_tokens"],
    )


def _outcomes(row: Outcomes) -> list[str]:
    """Return the cells that both tables have: calls, error rate, median and p95."""
    error_rate = f"{row['error_rate']:.1%}" if row["errors"] else "-"
    times = ["-" if time is None else duration(time) for time in (row["median_ms"], row["p95_ms"])]
    return [str(row["calls"]), error_rate, *times]
