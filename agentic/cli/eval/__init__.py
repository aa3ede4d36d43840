"""`agentic eval`, which tries a change on many saved runs. `agentic._eval` does the work."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from agentic._analysis import join
from agentic._launch.flags import with_flags
from agentic._render.outline import plain
from agentic._replay.stubs import returning
from agentic.cli.eval.program import load, output_on_stderr
from agentic.cli.run import parse_pairs
from agentic.cli.selection import Selection, with_selection
from agentic.cli.terminal import Trouble, emit, emit_json, emit_usage_notes, json_option, warn

if TYPE_CHECKING:
    from agentic._eval.evaluator import Evaluator

_EXIT_CODES = {"interrupted": 130, "budget": 2}


@click.command("eval", epilog="Example: agentic eval --call app:support --check app:refunded --since 7d --jobs 16")
@click.argument("runs", nargs=-1)
@click.option("--call", required=True, metavar="MODULE:FUNCTION", help="The function whose saved runs are tried again.")
@click.option("--check", "checks", multiple=True, metavar="MODULE:FUNCTION", help="From a run to a bool or a number.")
@with_selection
@click.option("--limit", "-n", type=click.IntRange(min=1), help="Only the newest so many.")
@click.option("--tolerance", type=click.FloatRange(min=0), default=0.0, help="By how much a check's mean may fall.")
@click.option("--repeat", type=click.IntRange(min=1), default=1, help="How often each run is tried.")
@click.option("--jobs", "-j", type=click.IntRange(min=1), default=1, help="How many are tried at a time.")
@click.option("--max-cost", type=click.FloatRange(min=0), metavar="USD", help="Stop once this much is spent.")
@click.option("--at", metavar="PATH", help="The call from which the model is always asked.")
@click.option("--live", multiple=True, metavar="NAME", help="A tool that may really run.")
@click.option("--stub", multiple=True, metavar="NAME=JSON", help="A tool's result, where a run has none.")
@click.option("--ignore", multiple=True, metavar="NAME", help="An argument that changes by itself.")
@json_option
def evaluate(
    selection: Selection,
    runs: Sequence[str],
    call: str,
    checks: Sequence[str],
    limit: int | None,
    tolerance: float,
    repeat: int,
    jobs: int,
    max_cost: float | None,
    at: str | None,
    live: Sequence[str],
    stub: Sequence[str],
    ignore: Sequence[str],
    as_json: bool,
) -> None:
    """Try a change on the saved runs of a function, or on the RUNS named. The model is asked, and no tool runs.

    Exits with 0 if nothing got worse, 1 if something did or diverged, and 2 on trouble.
    --check, --live, --stub and --ignore may be repeated.
    """
    # Imported here, as the other commands needn't wait for pydantic and asyncio.
    from agentic._eval.evaluator import Evaluator, Options
    from agentic._eval.source import Source
    from agentic._replay.fork_options import ForkOptions
    from agentic.cli.eval import report

    stubs = {name: returning(result) for name, result in parse_pairs("--stub", stub).items()}
    with output_on_stderr():
        try:
            options = Options(ForkOptions(at, live, stubs, ignore), tolerance, repeat, jobs, max_cost)
            function = load("--call", call, options.fork)
            named = {name: load("--check", spec, options.fork) for name, spec in _by_name(checks).items()}
            files, folders = _files_and_folders(runs, selection.folders)
            source = Source(files, folders, selection.wanted, limit, next(iter(selection.folders), None))
            evaluator = Evaluator(function, named, source, options)
        except (TypeError, ValueError) as error:
            raise Trouble(with_flags(str(error))) from None
        except KeyboardInterrupt:
            raise SystemExit(_EXIT_CODES["interrupted"]) from None
        for note in evaluator.notes():
            warn(note)
        click.echo(plain(report.plan(evaluator, repeat), 1000), err=True)
        with _progress(evaluator) as advance:
            evaluation = evaluator.run(advance)
    if as_json:
        emit_json(report.data(evaluation))
    else:
        emit(report.lines(evaluation))
        emit_usage_notes([evaluator.picked.usage, evaluation.paid])
    raise SystemExit(_EXIT_CODES.get(evaluation.stopped, 0 if evaluation.passed else 1))


def _by_name(checks: Sequence[str]) -> dict[str, str]:
    """Name each check after its function, or by all of `MODULE:FUNCTION` if that name is taken."""
    names = ["succeeded", *(spec.rpartition(":")[2] for spec in dict.fromkeys(checks))]
    pairs = zip(names[1:], dict.fromkeys(checks), strict=True)
    return {name if names.count(name) == 1 else spec: spec for name, spec in pairs}


def _files_and_folders(runs: Sequence[str], folders: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the files and the folders that have the cases. With RUNS, `--dir` only says where trace ids are found."""
    if not runs:
        return [], list(folders)
    named = [run for run in runs if not os.path.isdir(run)]
    files = [file for run in named for file in join.find(run, folders, whole_trace=False)]
    return list(dict.fromkeys(files)), [run for run in runs if os.path.isdir(run)]


@contextmanager
def _progress(evaluator: "Evaluator") -> Iterator[Callable[[], None]]:
    """Give the function that counts a finished trial. On a terminal, it moves a progress bar."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Evaluating", total=evaluator.trial_count)
        yield lambda: bar.advance(task)
