"""The options by which commands pick runs, and the reading of those runs with a progress bar and warnings."""

import functools
import os
import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import click

from agentic._analysis import catalog, join, traces
from agentic._analysis.catalog import Entry
from agentic._analysis.join import TraceFile
from agentic._analysis.run_filter import STATUSES, Filter
from agentic._analysis.where import Term, parse_term
from agentic._values import LoadError
from agentic.cli.parallel import outcomes
from agentic.cli.terminal import busy, counting, describe, warn

S = TypeVar("S")
T = TypeVar("T")
dir_option = click.option(
    "--dir",
    "-d",
    "folders",
    multiple=True,
    metavar="FOLDER",
    help="Where the runs are; may be repeated.  [default: $AGENTIC_LOG_DIR or agentic/logs]",
)


class Amount(click.ParamType):  # type: ignore[type-arg]
    """The type of an option that takes a number with a unit, such as 30m or 2GB."""

    def __init__(self, name: str, example: str, units: dict[str, int]) -> None:
        self.name = name
        self._example = example
        self._units = units

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", str(value).lower())
        if match is None or match[2] not in self._units:
            self.fail(f"write it like {self._example}. The units are {', '.join(self._units)}", param, ctx)
        return float(match[1]) * self._units[match[2]]


AGE = Amount("age", "30m or 7d", {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800})


@dataclass
class Selection:
    """The runs that a command's filters pick. A damaged file is named, and passed over."""

    folders: Sequence[str]
    wanted: Filter = field(default_factory=Filter)
    damaged: int = 0
    """How many files were passed over."""

    def traces(self, limit: int | None = None, needs_figures: bool = True) -> list[Entry]:
        """Return one entry for each picked trace, newest first. With a `limit`, older files aren't opened."""
        read = functools.partial(catalog.entry, needs_figures=needs_figures or self.wanted.has_errors)
        return traces.newest(self.folders, self.wanted, limit, lambda files: self.each(files, read))

    def runs_of_traces(self) -> list[Entry]:
        """Return every run of the picked traces, the newest trace's first, for a command that goes on to read them."""
        return [run for trace in self.traces(needs_figures=False) for run in trace.runs]

    def each(self, files: Sequence[S], read: Callable[[S], T], in_parallel: bool = False) -> Generator[T, None, None]:
        """Yield `read(file)` for each file that can be read, and warn of the others."""
        with outcomes(read, files, in_parallel) as results:
            for _, result in zip(counting(files, "Reading"), results, strict=True):
                if not isinstance(result, Exception):
                    yield result
                elif not isinstance(result, FileNotFoundError):  # a missing file has been pruned meanwhile
                    self.report_damage(result)

    def report_damage(self, error: Exception) -> None:
        """Warn of a file that is passed over, and count it for the exit code."""
        self.damaged += 1
        warn(describe(error))


def _parse_terms(ctx: click.Context, option: click.Parameter, texts: Sequence[str]) -> list[Term]:
    try:
        return [parse_term(text) for text in texts]
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def with_selection(command: Callable[..., None]) -> Callable[..., None]:
    """Add the filter options to a command, which gets a `Selection` first. A damaged file makes the exit code 1."""

    @dir_option
    @click.option(
        "--status", "statuses", multiple=True, type=click.Choice(STATUSES), help="The root's; may be repeated."
    )
    @click.option("--errors", "has_errors", is_flag=True, help="Runs with an error, even one that was caught.")
    @click.option("--name", metavar="PATTERN", help="The root's name; * is a wildcard.")
    @click.option("--session", metavar="ID", help="Runs with a call in this session.")
    @click.option("--user", metavar="ID", help="Runs with a session of this user.")
    @click.option(
        "--where",
        multiple=True,
        metavar="TERM",
        callback=_parse_terms,
        help="By session metadata, annotations and scores: tenant=acme, 'helpful<0.5'. May be repeated.",
    )
    @click.option("--since", type=AGE, help="Runs that started within this time, such as 2h.")
    @click.option("--older-than", type=AGE, help="Runs that started before that.")
    @functools.wraps(command)
    def run(**options: Any) -> None:
        wanted = Filter(**{condition.name: options.pop(condition.name) for condition in fields(Filter)})
        selection = Selection(options.pop("folders"), wanted)
        command(selection, **options)
        if selection.damaged:
            raise SystemExit(1)

    return run


def read_parts(files: list[str]) -> list[TraceFile]:
    """Load the runs in some files, oldest first and without copies. Only the first file has to be readable."""
    parts: list[TraceFile] = []
    with busy("Reading", sum(map(os.path.getsize, files)) > 10 << 20):
        for file in files:
            try:
                parts.append(join.read_part(file))
            except (LoadError, OSError) as error:
                if not parts:
                    raise
                warn(describe(error))
    return join.without_copies(parts)
