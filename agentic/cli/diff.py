"""`agentic diff`, which prints the differences between two runs."""

import webbrowser
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from agentic._analysis.compare import Change, compare, json_lines
from agentic._analysis.join import find, join
from agentic._render.entries import shared_length
from agentic._render.outline import plain
from agentic._render.request_diff import unified
from agentic._viewer.comparison import of_files
from agentic.cli.page_file import MAX_MARKDOWN, check_page_name, media_option, write_page
from agentic.cli.selection import dir_option, read_parts
from agentic.cli.terminal import Trouble, block, emit, emit_json, first_few, json_option, style, warn

_MAX_LINE = 240
_LEAD_IN = 40  # characters of a long line that are shown before its first difference
_CONTEXT = 2  # unchanged lines that are shown on each side of a changed one
_COLOURS = {"+": "green", "-": "red"}


@click.command(epilog="Example: agentic diff worked.jsonl 3a39")
@click.argument("a")
@click.argument("b")
@dir_option
@json_option
@click.option("--output", "-o", metavar="FILE", help="Write the runs side by side, as one HTML page.")
@click.option("--open", "opens", is_flag=True, help="Open that page in a browser.  [default FILE: diff.html]")
@media_option
def diff(a: str, b: str, folders: Sequence[str], as_json: bool, output: str | None, opens: bool, media: bool) -> None:
    """Compare two runs call by call, the first divergence first. Times don't count.

    Exits with 0 if they are the same, 1 if they differ, and 2 on trouble.
    """
    if opens:
        output = output or "diff.html"
    if output is not None:
        if as_json or (opens and output == "-"):
            raise Trouble("choose one of --json, a page on standard output, and a page in a file")
        check_page_name(output)
    old = read_parts(find(a, folders, whole_trace=False))
    new = read_parts(find(b, folders, whole_trace=False))
    if output is not None:
        side_by_side = of_files(old, new, MAX_MARKDOWN)
        write_page(side_by_side, output, [*old, *new] if media else [])
        if opens:
            webbrowser.open(Path(output).resolve().as_uri())
        raise SystemExit(1 if side_by_side.differences else 0)

    comparison = compare(join(old), join(new))
    changes = comparison.changes
    if as_json:
        emit_json(
            [{"path": change.path, "change": change.what, "a": change.old, "b": change.new} for change in changes]
        )
    else:
        shown: Counter[str] = Counter()
        emit(line for change in changes for line in _lines(change, shown))
    if comparison.withheld:
        warn(f"values that a run didn't capture weren't compared, in {first_few(comparison.withheld)}")
    raise SystemExit(1 if changes else 0)


def _lines(change: Change, shown: Counter[str]) -> Iterator[str]:
    """Yield the lines that show one change. `shown` has the changed lines of the prompts so far."""
    heading = f"{plain(change.path, 2000)}: {change.what}"
    summary = change.old or change.new
    if change.what in ("added", "gone") and isinstance(summary, dict):
        below = f", with {summary['calls'] - 1} below it" if summary["calls"] > 1 else ""
        yield style(f"{heading} ({summary['status']}{below})", bold=True)
        return
    lines = _diff_lines(change.old, change.new)
    if change.what.startswith("prompt ") and change.old is not None and change.new is not None:
        new_lines = _without_repeats(lines, shown)
        if new_lines != lines:
            heading += " (as above, and also)" if new_lines else " (as above)"
        lines = new_lines
    yield style(heading, bold=True)

    removed = [line for line in lines if line[0] == "-"]
    added = [line for line in lines if line[0] == "+"]
    starts = {}
    for old_line, new_line in zip(removed, added, strict=False):
        starts[old_line] = starts[new_line] = max(shared_length(old_line[1:], new_line[1:]) - _LEAD_IN, 0)
    for line in lines:
        yield style(block(_shortened(line, starts.get(line, 0))), fg=_COLOURS.get(line[0]))


def _without_repeats(lines: list[str], shown: Counter[str]) -> list[str]:
    """Return a prompt's diff without the changes that an earlier prompt had, and add its own to `shown`."""
    counts: Counter[str] = Counter()
    new_places = set()
    for place, line in enumerate(lines):
        if line[0] in "+-":
            counts[line] += 1
            is_cut = line[1:] == "…"  # what follows is unknown
            if is_cut or counts[line] > shown[line]:
                new_places.add(place)
    shown |= counts
    if len(new_places) == counts.total():
        return lines
    nearby = {place + step for place in new_places for step in range(-_CONTEXT, _CONTEXT + 1)}
    return [line for place, line in enumerate(lines) if place in (new_places if line[0] in "+-" else nearby)]


def _diff_lines(old: object, new: object) -> list[str]:
    """Return the lines of a unified diff, without its headers. Texts are compared as they are, the rest as JSON."""
    if isinstance(old, str | None) and isinstance(new, str | None) and old != "":
        old_lines = [] if old is None else old.split("\n")
        new_lines = [] if new is None else new.split("\n")
    else:
        old_lines = json_lines(old)
        new_lines = json_lines(new)
    return [line for line in unified(old_lines, new_lines, ("a", "b"))[2:] if not line.startswith("@@")]


def _shortened(line: str, start: int) -> str:
    """Cut a long line of a diff to its sign and the stretch from `start` on."""
    if len(line) > _MAX_LINE and start:
        line = f"{line[0]}…{line[1 + start :]}"
    return f"{line[:_MAX_LINE]}…" if len(line) > _MAX_LINE else line
