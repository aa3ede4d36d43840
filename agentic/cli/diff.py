"""`agentic diff`, which prints the differences between two runs."""

from collections.abc import Iterator, Sequence

import click

from agentic._analysis.compare import Change, compare, json_lines
from agentic._analysis.join import find, join
from agentic._render.entries import shared_length
from agentic._render.outline import plain
from agentic._render.request_diff import unified
from agentic._tree.node import Node
from agentic.cli.selection import dir_option, read_parts
from agentic.cli.terminal import block, emit, emit_json, first_few, json_option, style, warn

_MAX_LINE = 240
_LEAD_IN = 40  # characters of a long line that are shown before its first difference
_COLOURS = {"+": "green", "-": "red"}


@click.command(epilog="Example: agentic diff worked.jsonl 3a39")
@click.argument("a")
@click.argument("b")
@dir_option
@json_option
def diff(a: str, b: str, folders: Sequence[str], as_json: bool) -> None:
    """Compare two runs call by call, the first divergence first. Times don't count.

    Exits with 0 if they are the same, 1 if they differ, and 2 on trouble.
    """
    comparison = compare(_load(a, folders), _load(b, folders))
    changes = comparison.changes
    if as_json:
        emit_json(
            [{"path": change.path, "change": change.what, "a": change.old, "b": change.new} for change in changes]
        )
    else:
        emit(line for change in changes for line in _lines(change))
    if comparison.withheld:
        warn(f"values that a run didn't capture weren't compared, in {first_few(comparison.withheld)}")
    raise SystemExit(1 if changes else 0)


def _load(run: str, folders: Sequence[str]) -> list[Node]:
    return join(read_parts(find(run, folders, whole_trace=False)))


def _lines(change: Change) -> Iterator[str]:
    """Yield the lines that show one change."""
    heading = f"{plain(change.path, 2000)}: {change.what}"
    summary = change.old or change.new
    if change.what in ("added", "gone") and isinstance(summary, dict):
        below = f", with {summary['calls'] - 1} below it" if summary["calls"] > 1 else ""
        yield style(f"{heading} ({summary['status']}{below})", bold=True)
        return
    yield style(heading, bold=True)

    lines = _diff_lines(change.old, change.new)
    removed = [line for line in lines if line[0] == "-"]
    added = [line for line in lines if line[0] == "+"]
    starts = {}
    for old_line, new_line in zip(removed, added, strict=False):
        starts[old_line] = starts[new_line] = max(shared_length(old_line[1:], new_line[1:]) - _LEAD_IN, 0)
    for line in lines:
        yield style(block(_shortened(line, starts.get(line, 0))), fg=_COLOURS.get(line[0]))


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
