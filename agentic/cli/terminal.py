"""Output. Recorded text passes through `plain` or `block`, so that nothing in it drives the terminal."""

import functools
import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

import click

from agentic._render.outline import plain
from agentic._values import escape_unsafe

T = TypeVar("T")
COLOURS = {"success": "green", "error": "red", "killed": "red", "cancelled": "yellow", "running": "cyan"}
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Trouble(click.ClickException):
    """One line, and exit code 2: for `diff`, 1 means that the runs differ."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(plain(message, 1000))


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def warn(message: str) -> None:
    click.echo(f"Warning: {plain(message, 1000)}", err=True)


@functools.cache
def _is_coloured() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def style(text: str, **how: Any) -> str:
    return click.style(text, **how) if _is_coloured() else text


def width() -> int | None:
    """None in a pipe, where nothing is cut to fit."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def clip(text: str, room: int | None) -> str:
    if room is None or cells(text) <= room:
        return text
    from rich.cells import set_cell_size

    return set_cell_size(text, max(room - 1, 0)) + "…" if room > 0 else ""


def block(text: str, indent: str = "  ") -> str:
    return "\n".join(indent + line for line in escape_unsafe(text).split("\n"))


def emit(lines: Iterable[str]) -> None:
    lines = iter(lines)
    while chunk := list(islice(lines, 2000)):
        click.echo("\n".join(chunk))


def emit_json(data: Any) -> None:
    click.echo(json.dumps(data))


def table(header: Sequence[str], rows: list[list[str]], name: int, expendable: Sequence[str]) -> Iterator[str]:
    """Columns after `name` hold numbers. A narrow terminal loses the `expendable` ones, then the name's end."""
    sizes = [max(map(cells, column)) for column in zip(header, *rows, strict=True)]
    shown, room = list(range(len(header))), width()
    if room is not None:
        for title in expendable:
            if sum(sizes[n] + 2 for n in shown) - 2 - max(sizes[name] - 24, 0) > room:
                shown.remove(header.index(title))
        sizes[name] = max(min(sizes[name], room - sum(sizes[n] + 2 for n in shown if n != name)), 4)
    for row in (header, *rows):
        parts = []
        for n in shown:
            text = clip(row[n], sizes[n])
            padding = " " * (sizes[n] - cells(text))
            if header[n] == "STATUS" and text in COLOURS:
                text = style(text, fg=COLOURS[text])
            parts.append(text + padding if n <= name else padding + text)
        line = "  ".join(parts).rstrip()
        yield style(line, bold=True) if row is header else line


def counting(items: Sequence[T], doing: str) -> Iterator[T]:
    """Shows a bar on a terminal, once the work has taken half a second."""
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
    if is_long and sys.stderr.isatty():
        from rich.console import Console

        with Console(stderr=True).status(doing):
            yield
    else:
        yield
