"""`agentic grep`, which finds a text in saved runs."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import TypeVar

import click
import msgspec

from agentic._analysis.search import Hit, Search
from agentic._render.outline import plain
from agentic.cli.selection import Selection, with_selection
from agentic.cli.terminal import emit, emit_json, json_option, style

T = TypeVar("T")


@click.command(epilog='Example: agentic grep "order 4711" --since 7d')
@click.argument("text")
@with_selection
@click.option("--ignore-case", "-i", is_flag=True, help="Match capitals and small letters alike.")
@click.option("--limit", "-n", type=click.IntRange(min=1), help="Stop after so many matches.")
@json_option
def grep(selection: Selection, text: str, ignore_case: bool, limit: int | None, as_json: bool) -> None:
    """Find TEXT in values, prompts, replies, errors, logs and models' names, in the newest runs first.

    TEXT is plain text, not a pattern. Each line has the run, the call's path, the field and an excerpt. The exit
    code is 1 if nothing matches.
    """
    try:
        search = Search(text, ignore_case)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="TEXT") from None
    runs = [(run.file, run.trace_id) for run in selection.runs_of_traces()]
    find = partial(_find, search, msgspec.to_builtins if as_json else _line)
    with closing(selection.each(runs, find, in_parallel=True)) as by_run:
        hits = list(islice(chain.from_iterable(by_run), limit))  # closing takes the progress bar away
    if as_json:
        emit_json(hits)
    elif hits:
        emit(hits)
    else:
        click.echo("No matches.", err=True)
    if not hits:
        raise SystemExit(1)


def _find(search: Search, present: Callable[[Hit], T], run: tuple[str, str]) -> list[T]:
    """Return the hits in a run, ready to print. `run` is its file and trace id. This may run in another process."""
    return [present(hit) for hit in search.hits(*run)]


def _line(hit: Hit) -> str:
    run = hit.trace_id[:8] or plain(hit.file, 4096)
    return f"{run}  {style(plain(hit.path, 2000), bold=True)}  {style(hit.field, dim=True)}  {plain(hit.excerpt, 1000)}"
