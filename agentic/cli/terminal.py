"""The command's output: colours, tables, warnings and progress.

Recorded text must pass through `plain` or `block`, so that no escape sequence in it reaches the terminal.
"""

import functools
import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import click

from agentic._render.outline import plain
from agentic._render.units import usage_notes
from agentic._tree.usage import Usage
from agentic._values import escape_unsafe

T = TypeVar("T")
COLOURS = {"success": "green", "error": "red", "killed": "red", "cancelled": "yellow", "running": "cyan"}
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_GAP = "  "  # between the columns of a table
_ENOUGH_FOR_NAME = 24  # other columns are dropped until a name has this width
_LEAST_FOR_NAME = 4


class Trouble(click.ClickException):
    """An error that ends the command with one line and exit code 2. For `diff`, 1 means that the runs differ."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(plain(message, 1000))


def describe(error: Exception) -> str:
    """Return an error's message, which starts with the file if the error names one."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def first_few(names: Sequence[str]) -> str:
    """Return the first five names as a list in a sentence, with a count of the rest."""
    listed = ", ".join(plain(name) for name in names[:5])
    return f"{listed} and {len(names) - 5} more" if len(names) > 5 else listed


def warn(message: str) -> None:
    """Print a warning on standard error."""
    click.echo(f"Warning: {plain(message, 1000)}", err=True)


@functools.cache
def _is_coloured() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def style(text: str, fg: str | None = None, bold: bool | None = None, dim: bool | None = None) -> str:
    """Return a text with a colour or weight, if the output is a terminal that shows them."""
    return click.style(text, fg=fg, bold=bold, dim=dim) if _is_coloured() else text


def width() -> int | None:
    """Return the terminal's width. None in a pipe, where nothing is cut to fit."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def cells(text: str) -> int:
    """Return how many columns a text takes on a terminal."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def clip(text: str, columns: int | None) -> str:
    """Cut a text to so many columns, with an ellipsis. None means no limit."""
    if columns is None or cells(text) <= columns:
        return text
    from rich.cells import set_cell_size

    return set_cell_size(text, columns - 1) + "…" if columns > 0 else ""


def block(text: str, indent: str = "  ") -> str:
    """Return recorded text of several lines, indented and with its control characters escaped."""
    return "\n".join(indent + line for line in escape_unsafe(text).split("\n"))


def emit(lines: Iterable[str]) -> None:
    """Print lines, many in each write."""
    lines = iter(lines)
    while chunk := list(islice(lines, 2000)):
        click.echo("\n".join(chunk))


def emit_usage_notes(usages: Iterable[Usage]) -> None:
    """Say why the totals that were printed are not exact, if they aren't. It goes to stderr, apart from the data."""
    for note in usage_notes(sum(usages, Usage())):
        click.echo(plain(note, 1000), err=True)


def emit_json(data: object) -> None:
    click.echo(json.dumps(data))


def table(header: Sequence[str], rows: list[list[str]], name_column: int, expendable: Sequence[str]) -> Iterator[str]:
    """Yield the lines of a table.

    Args:
        header: the columns' titles.
        rows: the cells.
        name_column: the index of the column that may be cut. The columns after it are aligned to the right.
        expendable: the titles of the columns that a narrow terminal loses, in that order.
    """
    widths = _column_widths(header, rows, name_column, expendable)
    for row in (header, *rows):
        padded = []
        for column, column_width in widths.items():
            text = clip(row[column], column_width)
            padding = " " * (column_width - cells(text))
            if header[column] == "STATUS" and text in COLOURS:
                text = style(text, fg=COLOURS[text])
            padded.append(text + padding if column <= name_column else padding + text)
        line = _GAP.join(padded).rstrip()
        yield style(line, bold=True) if row is header else line


def _column_widths(
    header: Sequence[str], rows: list[list[str]], name_column: int, expendable: Sequence[str]
) -> dict[int, int]:
    """Return the width of each column that fits on the terminal, by its index."""
    widths = {index: max(map(cells, column)) for index, column in enumerate(zip(header, *rows, strict=True))}
    available = width()
    if available is None:
        return widths

    def left_for_name() -> int:
        return available - sum(size + len(_GAP) for index, size in widths.items() if index != name_column)

    for title in expendable:
        if left_for_name() < min(widths[name_column], _ENOUGH_FOR_NAME):
            del widths[header.index(title)]
    widths[name_column] = max(min(widths[name_column], left_for_name()), _LEAST_FOR_NAME)
    return widths


def counting(items: Sequence[T], doing: str) -> Iterator[T]:
    """Yield the items, with a progress bar on a terminal once the work has taken half a second."""
    started = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - started > 0.5 and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
                yield from bar.track(items[done:], description=doing)
            return
        yield item


@contextmanager
def busy(doing: str, is_long: bool) -> Iterator[None]:
    """Show a spinner on a terminal during a block, if the block will take long."""
    if is_long and sys.stderr.isatty():
        from rich.console import Console

        with Console(stderr=True).status(doing):
            yield
    else:
        yield
